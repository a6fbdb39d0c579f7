//! Durations and sizes as people write them.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer};

/// A duration written as `100ms`, `1h 30m` or `7d`. A day is 24 hours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HumanDuration(pub Duration);

impl FromStr for HumanDuration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = text.trim().to_lowercase().parse::<Span>();
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
            .ok()
            .and_then(|signed| Duration::try_from(signed).ok())
            .map(Self)
            .ok_or_else(|| {
                format!("{text:?} is not a duration; write a number and a unit, such as 100ms, 30s, 5m or 7d")
            })
    }
}

/// The two largest units, such as `3d 4h`.
impl fmt::Display for HumanDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [(u128, &str); 4] = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
        let ms = self.0.as_millis();
        let Some(largest) = UNITS.iter().position(|&(unit, _)| ms >= unit) else {
            return write!(f, "{ms}ms");
        };
        let (unit, name) = UNITS[largest];
        write!(f, "{}{name}", ms / unit)?;
        match UNITS.get(largest + 1) {
            Some(&(next, name)) if ms % unit >= next => write!(f, " {}{name}", ms % unit / next),
            _ => Ok(()),
        }
    }
}

/// A size written as `4096`, `512KB` or `1MiB`. A KB is 1,000 bytes and a KiB is 1,024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByteSize(pub u64);

impl FromStr for ByteSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_lowercase();
        let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
        let units = [("", 1e0), ("b", 1e0), ("kb", 1e3), ("mb", 1e6), ("gb", 1e9)].into_iter();
        let mut units = units.chain([("kib", 1024.0), ("mib", 1_048_576.0), ("gib", 1_073_741_824.0)]);
        match (number.trim().parse::<f64>(), units.find(|&(name, _)| name == unit)) {
            (Ok(number), Some((_, bytes))) if number >= 0.0 => Ok(Self((number * bytes) as u64)),
            _ => Err(format!("{text:?} is not a size; write bytes, or a number and a unit, such as 512KB or 1MiB")),
        }
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = self.0 as f64;
        match [(1e9, "GB"), (1e6, "MB"), (1e3, "KB")].into_iter().find(|&(unit, _)| bytes >= unit) {
            Some((unit, name)) => write!(f, "{:.1} {name}", bytes / unit),
            None => write!(f, "{bytes} bytes"),
        }
    }
}

macro_rules! written_as_text {
    ($name:ident, $types:tt, $description:literal) => {
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": $types, "description": $description})
            }
        }
    };
}

written_as_text!(HumanDuration, "string", "A duration, such as 100ms, 30s, 5m or 7d");
written_as_text!(ByteSize, ["string", "integer"], "A size, such as 4096, 512KB or 1MiB");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit_and_count_days() {
        for (text, shown) in
            [("100ms", "100ms"), ("90S", "1m 30s"), ("7d", "7d"), ("1h 30m", "1h 30m"), ("1.5h", "1h 30m")]
        {
            assert_eq!(text.parse::<HumanDuration>().unwrap().to_string(), shown);
        }
        for text in ["30", "-1s", "", "1 month"] {
            assert!(text.parse::<HumanDuration>().is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_tell_decimal_from_binary_units() {
        for (text, bytes) in [("4096", 4096), ("1 MB", 1_000_000), ("1mib", 1 << 20), ("1.5KB", 1500)] {
            assert_eq!(text.parse(), Ok(ByteSize(bytes)));
        }
        assert!("1 parsec".parse::<ByteSize>().is_err());
    }
}
