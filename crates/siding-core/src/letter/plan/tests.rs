use super::*;
use crate::letter::{Parser, Place};
use crate::{Header, Offset, Record, envelope};

/// A letter at `offset` for a record of the topic `in`.
fn letter(offset: Offset, source: (i32, Offset), key: &str, value: &str, reason: &str) -> Record {
    let (partition, source_offset) = (source.0.to_string(), source.1.to_string());
    let headers = [
        Header::text(envelope::REASON, reason),
        Header::text(envelope::SOURCE_TOPIC, "in"),
        Header::text(envelope::SOURCE_PARTITION, &partition),
        Header::text(envelope::SOURCE_OFFSET, &source_offset),
        Header::text(envelope::WRITER, envelope::FORMAT),
    ];
    Record::new(offset, Some(1000), Some(key.as_bytes()), Some(value.as_bytes()), &headers)
}

fn gather(letters: &[(i32, Record)]) -> Candidates {
    let (mut parser, mut candidates) = (Parser::default(), Candidates::default());
    for (partition, record) in letters {
        candidates.add(&parser.read(*partition, record), false);
    }
    candidates
}

#[test]
fn letters_come_out_in_source_order_however_they_lie_and_however_little_may_wait() {
    let mut rng = fastrand::Rng::with_seed(4);
    for round in 0..60 {
        let mut sources: Vec<_> = (0..200).map(|offset| (rng.i32(0..3), (1 << 32) - 100 + offset)).collect();
        match round % 3 {
            0 => rng.shuffle(&mut sources),
            1 => sources.reverse(),
            _ => sources.rotate_left(1),
        }
        let letters: Vec<_> = (sources.iter().zip(0..))
            .map(|(&source, offset)| (rng.i32(0..2), letter(offset, source, "k", "v", "Bad")))
            .collect();
        let lineup = gather(&letters).line_up(None);
        let deleted = rng.i64(0..200);

        let (mut sequencer, mut sent) = (Sequencer::new(0, rng.usize(..20_000)), Vec::new());
        while !sequencer.is_done(&lineup) {
            let wanted = sequencer.wanted(&lineup);
            let mut read: Vec<_> = letters.iter().filter(|(_, record)| record.offset != deleted).collect();
            read.retain(|(partition, record)| {
                wanted.get(partition).is_some_and(|extent| extent.contains(&record.offset))
            });
            read.sort_by_key(|(partition, _)| *partition);
            let read_all = read.into_iter().all(|(partition, record)| {
                let goes_on = sequencer.offer(&lineup, *partition, record.clone());
                sent.extend(std::iter::from_fn(|| sequencer.pop(&lineup)));
                goes_on
            });
            if read_all {
                sequencer.exhaust();
                sent.extend(std::iter::from_fn(|| sequencer.pop(&lineup)));
            }
        }
        assert!(sent.iter().all(|(place, record)| record.is_none() == (place.offset == deleted)));
        let mut sent: Vec<_> = sent.iter().map(|(place, _)| sources[place.offset as usize]).collect();
        sent.sort_by_key(|&(partition, _)| partition);
        sources.sort();
        assert_eq!(sent, sources);
    }
}

#[test]
fn two_letters_for_one_failure_are_one_but_a_reused_offset_is_not() {
    let letters = [(5, "a"), (5, "a"), (5, "re-created"), (6, "b")];
    let letters: Vec<_> =
        letters.iter().zip(0..).map(|(&(at, value), n)| (0, letter(n, (0, at), "k", value, "Bad"))).collect();
    let mut candidates = gather(&letters);
    candidates.add_replayed(&Parser::default().read(1, &letter(0, (0, 6), "k", "b", "Bad")));
    let lineup = candidates.line_up(None);

    let place = |offset| Place { partition: 0, offset };
    assert_eq!(lineup.places().collect::<Vec<_>>(), [place(0), place(2)]);
    assert_eq!(lineup.duplicates_of(place(0)).collect::<Vec<_>>(), [place(1)]);
    assert_eq!((lineup.duplicates(), lineup.already_sent.contains(place(3))), (2, true));
}

#[test]
fn only_a_record_that_is_really_newer_supersedes() {
    use Standing::*;
    let keys = ["newer", "copied", "held", "deleted", "moved", "moved before"];
    let letters: Vec<_> = keys.iter().zip(0..).map(|(key, n)| (0, letter(n, (0, 10 + n), key, "v", "Bad"))).collect();
    let mut candidates = gather(&letters);
    candidates.keys.note_held(&Parser::default().read(0, &letter(9, (0, 22), "held", "v", "HeldBehind")));
    candidates.line_up(None);
    assert_eq!(candidates.reaches()["in"], Reach { offsets: [(Some(0), 10)].into(), since: Some(1000) });

    let mut observe = |partition, offset, time, key: &str, headers: &[Header<'_>]| {
        let record = Record::new(offset, Some(time), Some(key.as_bytes()), None, headers);
        candidates.keys.observe("in", partition, 0, &record);
    };
    keys.iter().zip(10..).filter(|(key, _)| **key != "deleted").for_each(|(key, at)| observe(0, at, 0, key, &[]));
    observe(0, 20, 0, "newer", &[]);
    observe(0, 21, 0, "copied", &[Header::text(envelope::REPLAY_FIRST_OFFSET, "3")]);
    observe(0, 22, 0, "held", &[]);
    observe(1, 0, 2000, "moved", &[]);
    observe(1, 99, 500, "moved before", &[]);

    let standings: Vec<_> = candidates.chosen().map(|chosen| chosen.standing).collect();
    assert_eq!(standings, [Superseded, Current, Current, CannotTell, Superseded, Current]);
}

#[test]
fn returns_are_set_against_what_the_consumer_has_reached() {
    for (every, expected) in [(1, true), (3, false)] {
        let (mut returns, mut parser) = (Returns::default(), Parser::default());
        for batch in 0..50 {
            returns.sent((batch * 100..batch * 100 + 100).map(|n| Returns::fingerprint(None, None, Some(n))));
        }
        for first in (0..200).step_by(every).map(|n| n.to_string()) {
            let headers =
                [Header::text(envelope::REPLAY_COUNT, "1"), Header::text(envelope::REPLAY_FIRST_OFFSET, &first)];
            returns.observe(&parser.read(0, &Record::new(0, None, None, Some(b"again"), &headers)));
        }
        assert_eq!(returns.most_come_back(), expected);
    }
}
