//! Writing reports to a terminal or a script.
