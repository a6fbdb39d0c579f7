//! Times in records. They are counted as civil times, since 9999-12-31, a common "never", is past jiff's `Timestamp`.

use jiff::civil::{self, DateTime};
use jiff::fmt::temporal::Pieces;

pub const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

/// The instant that RFC 3339 text names. It must have a time and an offset.
pub fn nanos_since_1970(text: &str) -> Option<i128> {
    let pieces = Pieces::parse(text).ok()?;
    let local = pieces.date().to_datetime(pieces.time()?).duration_since(EPOCH).as_nanos();
    Some(local - i128::from(pieces.to_numeric_offset()?.seconds()) * 1_000_000_000)
}
