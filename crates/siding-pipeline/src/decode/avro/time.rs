//! Avro's dates and times, which are counts since 1970 or since midnight, as ISO 8601 text.

use jiff::civil;
use jiff::fmt::StdIoWrite;
use jiff::fmt::temporal::DateTimePrinter;

use crate::time::{EPOCH, nanos_since_1970};

const DAY_NANOS: i128 = 86_400_000_000_000;

#[derive(Clone, Copy)]
pub struct Time {
    kind: Kind,
    unit_nanos: i128,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Date,
    OfDay,
    Instant,
    Local,
}

impl Time {
    pub fn of(primitive: &str, logical: &str) -> Option<Self> {
        let (kind, unit_nanos) = match (primitive, logical) {
            ("int", "date") => (Kind::Date, DAY_NANOS),
            ("int", "time-millis") => (Kind::OfDay, 1_000_000),
            ("long", "time-micros") => (Kind::OfDay, 1000),
            ("long", "timestamp-millis") => (Kind::Instant, 1_000_000),
            ("long", "timestamp-micros") => (Kind::Instant, 1000),
            ("long", "timestamp-nanos") => (Kind::Instant, 1),
            ("long", "local-timestamp-millis") => (Kind::Local, 1_000_000),
            ("long", "local-timestamp-micros") => (Kind::Local, 1000),
            ("long", "local-timestamp-nanos") => (Kind::Local, 1),
            _ => return None,
        };
        Some(Self { kind, unit_nanos })
    }

    /// Whether Avro holds it in an `int`.
    pub fn is_narrow(self) -> bool {
        self.kind == Kind::Date || (self.kind == Kind::OfDay && self.unit_nanos == 1_000_000)
    }

    /// Appends a JSON string, or the count itself if no calendar reaches that far.
    pub fn write(self, out: &mut Vec<u8>, count: i64) {
        let Some(moment) = self.moment(count) else {
            return out.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
        };
        let printer = DateTimePrinter::new();
        out.push(b'"');
        // Writing to memory cannot fail.
        let _ = match self.kind {
            Kind::Date => printer.print_date(&moment.date(), StdIoWrite(&mut *out)),
            Kind::OfDay => printer.print_time(&moment.time(), StdIoWrite(&mut *out)),
            Kind::Instant | Kind::Local => printer.print_datetime(&moment, StdIoWrite(&mut *out)),
        };
        out.extend_from_slice(if self.kind == Kind::Instant { b"Z\"" } else { b"\"" });
    }

    fn moment(self, count: i64) -> Option<civil::DateTime> {
        let nanos = i128::from(count) * self.unit_nanos;
        if self.kind == Kind::OfDay && !(0..DAY_NANOS).contains(&nanos) {
            return None;
        }
        let seconds = i64::try_from(nanos.div_euclid(1_000_000_000)).ok()?;
        let since = jiff::SignedDuration::new(seconds, nanos.rem_euclid(1_000_000_000) as i32);
        EPOCH.checked_add(since).ok()
    }

    /// The count that `text` stands for, unless it is finer than the unit.
    pub fn parse(self, text: &str) -> Option<i64> {
        let moment = match self.kind {
            Kind::Date | Kind::Local => text.parse().ok()?,
            Kind::OfDay => EPOCH.date().to_datetime(text.parse().ok()?),
            Kind::Instant => return self.count(nanos_since_1970(text)?),
        };
        self.count(moment.duration_since(EPOCH).as_nanos())
    }

    fn count(self, nanos: i128) -> Option<i64> {
        (nanos % self.unit_nanos == 0).then(|| (nanos / self.unit_nanos).try_into().ok())?
    }
}
