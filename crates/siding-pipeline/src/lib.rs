//! Pipeline files: their decoders, steps and sinks.
