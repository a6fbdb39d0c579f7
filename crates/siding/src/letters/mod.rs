//! Finding, archiving and replaying the letters of any dead-letter topic.
