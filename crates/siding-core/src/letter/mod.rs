//! One model for the dead letters of every framework.
