//! The dead letter that Siding writes, and what its topic must be like.

use crate::letter::Place;
use crate::{Header, Offset, Reason, Record, TopicPartition};

pub const REASON: &str = "dlq.reason";
pub const DETAIL: &str = "dlq.detail";
pub const SOURCE_TOPIC: &str = "dlq.source_topic";
pub const SOURCE_PARTITION: &str = "dlq.source_partition";
pub const SOURCE_OFFSET: &str = "dlq.source_offset";
pub const SOURCE_TIMESTAMP: &str = "dlq.source_timestamp";
pub const GROUP: &str = "dlq.group";
pub const ATTEMPTS: &str = "dlq.attempts";
pub const REPLAYS: &str = "dlq.replays";
pub const WRITER: &str = "dlq.writer";

/// Every header that a letter gains. They replace those of an earlier trip.
pub const HEADERS: [&str; 10] =
    [REASON, DETAIL, SOURCE_TOPIC, SOURCE_PARTITION, SOURCE_OFFSET, SOURCE_TIMESTAMP, GROUP, ATTEMPTS, REPLAYS, WRITER];

/// The value of [`WRITER`]: the format's version.
pub const FORMAT: &str = "siding/1";
/// On a record that a replay sent through Kafka: how many times it has been replayed.
pub const REPLAY_COUNT: &str = "siding.replay.count";
/// On a record that a replay sent through Kafka: the offset that it first had in its source.
pub const REPLAY_FIRST_OFFSET: &str = "siding.replay.first_offset";
/// On the repaired copy of a letter, which `replay --map` writes for a pipeline: that letter's `PARTITION:OFFSET`.
pub const REPAIR_OF: &str = "siding.replay.repair_of";

/// The detail of the records that a skip passes on its way to the one that it is about.
pub const BYSTANDER_DETAIL: &str = "a bystander: it lay between the commit and a record that was skipped";

pub const MAX_DETAIL_BYTES: usize = 1024;
/// More than the added headers can take, with the longest topic and group names.
pub const HEADER_ROOM_BYTES: i64 = 4096;
pub const MIN_RETENTION_MS: i64 = 30 * 24 * 3600 * 1000;

/// What a letter says of its record's failure.
#[derive(Clone, Copy, Debug)]
pub struct Envelope<'a> {
    pub reason: Reason,
    pub detail: &'a str,
    pub source: &'a TopicPartition,
    pub group: &'a str,
    pub attempts: u32,
}

impl Envelope<'_> {
    /// The letter for `record`, stamped with the time of failure so that retention starts then.
    pub fn seal(&self, record: &Record, now_ms: i64) -> Record {
        self.seal_replayed(record, number(record, REPLAY_COUNT).unwrap_or(0), now_ms)
    }

    /// The same for a record that has been replayed this many times.
    pub fn seal_replayed(&self, record: &Record, times: i64, now_ms: i64) -> Record {
        let [mut partition, mut offset, mut timestamp, mut attempts, mut replays] = [itoa::Buffer::new(); 5];
        let added = [
            Some((REASON, self.reason.name())),
            Some((DETAIL, &self.detail[..self.detail.floor_char_boundary(MAX_DETAIL_BYTES)])),
            Some((SOURCE_TOPIC, &*self.source.topic)),
            Some((SOURCE_PARTITION, partition.format(self.source.partition))),
            Some((SOURCE_OFFSET, offset.format(record.offset))),
            record.timestamp.map(|ms| (SOURCE_TIMESTAMP, timestamp.format(ms))),
            Some((GROUP, self.group)),
            Some((ATTEMPTS, attempts.format(self.attempts))),
            Some((REPLAYS, replays.format(times))),
            Some((WRITER, FORMAT)),
        ];
        let headers: Vec<_> = own_headers(record)
            .chain(added.into_iter().flatten().map(|(name, value)| Header::text(name, value)))
            .collect();
        Record::new(record.offset, Some(now_ms), record.key(), record.value(), &headers)
    }
}

/// The record of one of our own letters, under its source offset and timestamp.
pub fn unseal(letter: &Record) -> Record {
    let headers: Vec<_> = own_headers(letter).filter(|header| header.name != REPAIR_OF.as_bytes()).collect();
    let (offset, timestamp) = (number(letter, SOURCE_OFFSET), number(letter, SOURCE_TIMESTAMP));
    Record::new(offset.unwrap_or(letter.offset), timestamp, letter.key(), letter.value(), &headers)
}

pub fn repaired_copy(letter: &Record, place: Place, value: Option<&[u8]>, now_ms: i64) -> Record {
    let place = place.to_string();
    let headers: Vec<_> = letter.headers().chain([Header::text(REPAIR_OF, &place)]).collect();
    Record::new(letter.offset, Some(now_ms), letter.key(), value, &headers)
}

/// The letter that this is a repaired copy of. The header counts only in last place, where no source record can put it.
pub fn repair_of(letter: &Record) -> Option<Place> {
    let last = letter.headers().last().filter(|header| header.name == REPAIR_OF.as_bytes())?;
    let (partition, offset) = str::from_utf8(last.value?).ok()?.split_once(':')?;
    Some(Place { partition: partition.parse().ok()?, offset: offset.parse().ok()? })
}

/// A record's headers without those that a dead letter gains.
pub fn own_headers(record: &Record) -> impl Iterator<Item = Header<'_>> {
    record.headers().filter(|header| !HEADERS.iter().any(|name| name.as_bytes() == header.name))
}

/// A header that holds a decimal number.
pub fn number(record: &Record, name: &str) -> Option<Offset> {
    str::from_utf8(record.header(name)?).ok()?.parse().ok()
}

pub fn ledger_topic(dead_letter_topic: &str) -> String {
    format!("{dead_letter_topic}.ledger")
}

/// `retention.ms` for the letters of a source with this `retention.ms`. Both use -1 for no limit.
pub fn retention_ms_for(source_retention_ms: i64) -> i64 {
    if source_retention_ms < 0 { -1 } else { source_retention_ms.saturating_mul(2).max(MIN_RETENTION_MS) }
}

/// `max.message.bytes` for the letters of a source with this `max.message.bytes`.
pub fn max_message_bytes_for(source_max_message_bytes: i64) -> i64 {
    source_max_message_bytes.saturating_add(HEADER_ROOM_BYTES).min(i32::MAX.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_trip_replaces_the_first_and_keeps_the_rest() {
        let headers = [Header::text(REASON, "old"), Header::text("dlq.mine", "x"), Header::text(REPLAY_COUNT, "2")];
        let record = Record::new(7, Some(5), None, Some(b"\xff"), &headers);
        let source = TopicPartition::new("in", 3);
        let detail = "é".repeat(600);
        let letter = Envelope { reason: Reason::Panic, detail: &detail, source: &source, group: "g", attempts: 1 }
            .seal(&record, 9);

        assert_eq!((letter.timestamp, letter.key(), letter.value()), (Some(9), None, record.value()));
        assert_eq!(own_headers(&letter).collect::<Vec<_>>(), headers[1..]);
        assert_eq!(letter.headers().count(), 2 + HEADERS.len());
        assert_eq!(letter.header(REASON), Some(&b"Panic"[..]));
        assert_eq!(letter.header(DETAIL), Some("é".repeat(512).as_bytes()));
        assert_eq!([SOURCE_OFFSET, SOURCE_TIMESTAMP, REPLAYS].map(|name| number(&letter, name)), [7, 5, 2].map(Some));
    }
}
