//! A cause is a reason and a detail with its variable parts masked: the one thing that someone has to fix.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub use super::mask::{MASK, mask};

/// Ten hex digits that are the same for a cause in every run, on every machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CauseId(u64);

impl CauseId {
    const DIGITS: usize = 10;

    #[inline]
    pub fn of(reason: &str, pattern: &str) -> Self {
        Self(xxh3_64_with_seed(pattern.as_bytes(), xxh3_64(reason.as_bytes())) >> (64 - 4 * Self::DIGITS))
    }

    /// Checks an id as it was typed: all of it, or its first digits.
    pub fn check_prefix(text: &str) -> Result<String, String> {
        let fits = (4..=Self::DIGITS).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        fits.then(|| text.to_ascii_lowercase())
            .ok_or_else(|| format!("{text:?} is not a cause's id; `siding summarize` lists them"))
    }

    pub fn starts_with(self, prefix: &str) -> bool {
        let spare_digits = Self::DIGITS.checked_sub(prefix.len());
        spare_digits.is_some_and(|spare| u64::from_str_radix(prefix, 16) == Ok(self.0 >> (4 * spare)))
    }
}

impl FromStr for CauseId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let id = u64::from_str_radix(&Self::check_prefix(text)?, 16).ok().filter(|_| text.len() == Self::DIGITS);
        id.map(Self).ok_or_else(|| format!("{text:?} is only part of a cause's id"))
    }
}

impl fmt::Display for CauseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:01$x}", self.0, Self::DIGITS)
    }
}

impl Serialize for CauseId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
