//! How far a value may grow when it is decoded. A few bytes of Avro can claim a billion nulls.

use siding_core::diagnosis::MAX_DEPTH;
use siding_core::units::ByteSize;

pub const MAX_BYTES: usize = 100_000_000;

/// The most JSON that a body of this length may become.
pub fn json_bytes(body: usize) -> usize {
    body.saturating_mul(200).clamp(1_000_000, MAX_BYTES)
}

pub fn too_large(limit: usize) -> String {
    format!("the value grows past {}", ByteSize(limit as u64))
}

pub fn too_deep() -> String {
    format!("the value is nested more than {MAX_DEPTH} levels deep")
}
