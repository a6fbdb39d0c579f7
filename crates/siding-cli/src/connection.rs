//! The options that say which cluster to talk to.
