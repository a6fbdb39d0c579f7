//! The note in a commit's metadata: what lies above the committed offset.
//!
//! `siding/1 OFFSET TOPIC_ID STARTS RUNNING DIED_ON FRONTIER ENTRIES CRC`, with `-` for a field that is absent. The
//! entries list each record below the frontier that lacks an ending, so everything else below it has one.

use crate::{Offset, Reason};

/// Brokers refuse longer metadata by default.
pub const MAX_BYTES: usize = 4096;
/// What is left for entries beside the longest fields.
pub(super) const ENTRY_BYTES: usize = MAX_BYTES - 160;

/// No log gets beyond these, and within them no sum or difference overflows.
const OFFSETS: std::ops::Range<Offset> = 0..1 << 62;
const VERSION: &str = "siding/1";
const ABSENT: &str = "-";

/// What outlives a restart of a record that is owed to the dead-letter topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Debt {
    pub reason: Reason,
    pub status: Option<u16>,
}

/// A record with no ending: owed if it has a debt, and otherwise still to be delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Open {
    pub offset: Offset,
    pub debt: Option<Debt>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Note {
    /// Starts since the last progress or clean handover.
    pub starts: u32,
    /// The record that was being tried alone when this was committed.
    pub running: Option<Offset>,
    /// The record that was running when an earlier owner died.
    pub died_on: Option<Offset>,
    /// The note says nothing of records from here on.
    pub frontier: Offset,
    /// In ascending order, all below the frontier.
    pub open: Vec<Open>,
}

impl Note {
    /// The offset to commit with this note: the lowest that lacks an ending.
    pub fn commit_offset(&self) -> Offset {
        self.open.first().map_or(self.frontier, |open| open.offset)
    }

    /// The first record that is still to be delivered.
    pub fn resume_offset(&self) -> Offset {
        self.open.iter().find(|open| open.debt.is_none()).map_or(self.frontier, |open| open.offset)
    }

    pub fn owed(&self) -> impl Iterator<Item = (Offset, Debt)> + '_ {
        self.open.iter().filter_map(|open| Some((open.offset, open.debt?)))
    }

    /// A note that does not fit first loses its sinks' reasons. Then the frontier is drawn back to the first entry
    /// left out, which costs repeats but no loss.
    pub fn encode(&self, topic_id: Option<&str>) -> String {
        let offset = self.commit_offset();
        let (entries, left_out) = match write_entries(self.open.iter().copied(), Spelling::Full) {
            (_, Some(_)) => write_entries(self.open.iter().copied(), Spelling::None),
            whole => whole,
        };
        let field = |value: Option<Offset>| value.map_or(ABSENT.to_owned(), |value| value.to_string());
        let body = format!(
            "{VERSION} {offset} {} {} {} {} {} {entries}",
            topic_id.unwrap_or(ABSENT),
            self.starts,
            field(self.running),
            field(self.died_on),
            left_out.unwrap_or(self.frontier),
        );
        format!("{body} {:08x}", crc32fast::hash(body.as_bytes()))
    }

    /// `None` for metadata that is not ours, is damaged, or was written for another offset or topic. Topic ids are
    /// compared only where both are known.
    pub fn decode(metadata: &[u8], committed: Offset, topic_id: Option<&str>) -> Option<Self> {
        let (body, crc) = str::from_utf8(metadata).ok()?.rsplit_once(' ')?;
        let fields: Vec<_> = body.split(' ').collect();
        let [VERSION, offset, written_for, starts, running, died_on, frontier, entries] = fields[..] else {
            return None;
        };
        let intact = crc == format!("{:08x}", crc32fast::hash(body.as_bytes()));
        let same_topic = written_for == ABSENT || topic_id.is_none_or(|id| id == written_for);
        if !intact || !same_topic || offset.parse() != Ok(committed) {
            return None;
        }
        let field = |text: &str| if text == ABSENT { Some(None) } else { text.parse().ok().map(Some) };
        let note = Self {
            starts: starts.parse().ok()?,
            running: field(running)?,
            died_on: field(died_on)?,
            frontier: frontier.parse().ok()?,
            open: read_entries(entries.as_bytes(), committed)?,
        };
        let consistent =
            note.commit_offset() == committed && note.open.last().is_none_or(|last| last.offset < note.frontier);
        (consistent && OFFSETS.contains(&committed) && OFFSETS.contains(&note.frontier)).then_some(note)
    }
}

// An entry is one number: the offsets skipped since the entry before, times `KINDS`, plus its kind.
const PENDING: u64 = 0;
/// Kinds 1 to 3 are the reasons that steps give, which have no status.
const STEP_REASONS: [Reason; 3] = [Reason::DeserializationError, Reason::ValidationError, Reason::TransformError];
const SAME_AS_LAST_SPELLED: u64 = 4;
/// Followed by the reason's number and the status plus one.
const SPELLED: u64 = 5;
/// Owed, with no room to say why.
const UNSPELLED: u64 = 6;
const KINDS: u64 = 7;

// A number is written low digit first, in printable ASCII; the upper half of the alphabet means that more follow.
// The radix is a multiple of `KINDS`, so that an entry keeps its length when its record becomes owed.
const RADIX: u64 = 42;
const FIRST_DIGIT: u8 = b'(';

/// The most that any entry takes, spelled out.
pub(super) const MAX_ENTRY_BYTES: usize = 16;

/// What an entry takes that skips this many offsets and spells nothing.
#[inline]
pub(super) fn entry_bytes(skipped: u64) -> usize {
    skipped.saturating_mul(KINDS).max(1).ilog(RADIX) as usize + 1
}

/// What these entries take, spelled out.
pub(super) fn entries_bytes(open: impl Iterator<Item = Open>) -> usize {
    match write_entries(open, Spelling::Full) {
        (text, None) => text.len(),
        (_, Some(_)) => ENTRY_BYTES,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    Full,
    None,
}

/// The entries that fit, and the offset of the first that did not.
fn write_entries(open: impl Iterator<Item = Open>, spelling: Spelling) -> (String, Option<Offset>) {
    let mut text = String::new();
    let (mut next, mut last_spelled) = (None, None);
    for Open { offset, debt } in open {
        let kind = debt.map_or(PENDING, |debt| match STEP_REASONS.iter().position(|&reason| reason == debt.reason) {
            Some(index) if debt.status.is_none() => index as u64 + 1,
            _ if spelling == Spelling::None => UNSPELLED,
            _ if last_spelled.replace(debt) == Some(debt) => SAME_AS_LAST_SPELLED,
            _ => SPELLED,
        });
        let before = text.len();
        let skipped = offset.abs_diff(next.unwrap_or(offset));
        let Some(number) = skipped.checked_mul(KINDS).and_then(|number| number.checked_add(kind)) else {
            return (text, Some(offset));
        };
        write_number(&mut text, number);
        if let (SPELLED, Some(debt)) = (kind, debt) {
            write_number(&mut text, debt.reason as u64);
            write_number(&mut text, debt.status.map_or(0, |status| u64::from(status) + 1));
        }
        if text.len() > ENTRY_BYTES {
            text.truncate(before);
            return (text, Some(offset));
        }
        next = Some(offset + 1);
    }
    (text, None)
}

fn read_entries(mut text: &[u8], first: Offset) -> Option<Vec<Open>> {
    let mut open = Vec::new();
    let (mut next, mut last_spelled) = (first, None);
    while !text.is_empty() {
        let number = read_number(&mut text)?;
        let debt = match number % KINDS {
            PENDING => None,
            SAME_AS_LAST_SPELLED => Some(last_spelled?),
            UNSPELLED => Some(Debt { reason: Reason::Undeliverable, status: None }),
            SPELLED => {
                let reason = *Reason::ALL.get(usize::try_from(read_number(&mut text)?).ok()?)?;
                let status = read_number(&mut text)?.checked_sub(1).map(u16::try_from).transpose().ok()?;
                Some(*last_spelled.insert(Debt { reason, status }))
            }
            kind => Some(Debt { reason: STEP_REASONS[kind as usize - 1], status: None }),
        };
        let offset = next.checked_add_unsigned(number / KINDS)?;
        open.push(Open { offset, debt });
        next = offset.checked_add(1)?;
    }
    Some(open)
}

fn write_number(text: &mut String, mut number: u64) {
    while number >= RADIX {
        text.push(char::from(FIRST_DIGIT + (RADIX + number % RADIX) as u8));
        number /= RADIX;
    }
    text.push(char::from(FIRST_DIGIT + number as u8));
}

fn read_number(text: &mut &[u8]) -> Option<u64> {
    let (mut number, mut scale) = (0u64, 1u64);
    loop {
        let digit = u64::from(text.split_off_first()?.checked_sub(FIRST_DIGIT)?);
        number = number.checked_add(scale.checked_mul(digit % RADIX)?)?;
        match digit / RADIX {
            0 => return Some(number),
            1 => scale = scale.checked_mul(RADIX)?,
            _ => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_note(rng: &mut fastrand::Rng, entries: usize) -> Note {
        let mut offset = rng.i64(0..1 << 50);
        let open = (0..entries).map(|_| {
            offset += 1 << rng.u32(0..20);
            let reason = Reason::ALL[rng.usize(..Reason::ALL.len())];
            let status = rng.bool().then(|| rng.u16(..));
            Open { offset, debt: rng.bool().then_some(Debt { reason, status }) }
        });
        let open = open.collect();
        Note { starts: rng.u32(..), running: Some(offset), died_on: None, frontier: offset + rng.i64(1..99), open }
    }

    #[test]
    fn a_note_reads_back_whole_or_with_its_frontier_drawn_back() {
        for seed in 0..200 {
            let note = random_note(&mut fastrand::Rng::with_seed(seed), seed as usize * 10);
            let text = note.encode(Some("Zm9vYmFyYmF6cXV4MTIzNA"));
            assert!(text.is_ascii() && text.len() <= MAX_BYTES, "seed {seed}");
            let read = Note::decode(text.as_bytes(), note.commit_offset(), None).unwrap();
            let shape =
                |note: &Note| note.open.iter().map(|open| (open.offset, open.debt.is_some())).collect::<Vec<_>>();
            assert!(shape(&note).starts_with(&shape(&read)), "seed {seed}");
            assert!(note.open.len() > 500 || read == note, "seed {seed}");
            let frontier = note.open.get(read.open.len()).map_or(note.frontier, |left_out| left_out.offset);
            assert_eq!(
                (read.frontier, read.starts, read.running),
                (frontier, note.starts, note.running),
                "seed {seed}"
            );
        }
    }

    #[test]
    fn the_first_format_reads_the_same_for_ever() {
        let owed = |offset, reason, status| Open { offset, debt: Some(Debt { reason, status }) };
        let open = vec![
            owed(10, Reason::ValidationError, None),
            owed(12, Reason::Rejected, Some(413)),
            owed(500, Reason::Rejected, Some(413)),
            Open { offset: 501, debt: None },
        ];
        let note = Note { starts: 3, running: Some(501), died_on: None, frontier: 900, open };
        let text = "siding/1 10 id 3 501 - 900 *4+v1]y)( 09cfa24d";
        assert_eq!(note.encode(Some("id")), text);
        assert_eq!(Note::decode(text.as_bytes(), 10, Some("id")), Some(note));
    }

    #[test]
    fn a_note_for_another_offset_or_topic_or_cut_short_is_ignored() {
        let note = random_note(&mut fastrand::Rng::with_seed(1), 20);
        let (text, offset) = (note.encode(Some("id")), note.commit_offset());
        assert_eq!(Note::decode(text.as_bytes(), offset, Some("id")), Some(note));
        assert_eq!(Note::decode(text.as_bytes(), offset + 1, Some("id")), None);
        assert_eq!(Note::decode(text.as_bytes(), offset, Some("other")), None);
        for length in 0..text.len() {
            assert_eq!(Note::decode(&text.as_bytes()[..length], offset, Some("id")), None);
        }
    }
}
