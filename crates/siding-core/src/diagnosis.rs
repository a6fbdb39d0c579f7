//! What is wrong with the bytes of a payload.
