//! A group on a simulated topic, sampled every ten seconds under the default settings.

use super::*;
use crate::engine::note::{Debt, Note, Open};
use crate::health::suspect::Search;
use crate::health::{AlertName, DAY_MS, Severity};
use crate::{Reason, Record};

const GOOD: Option<&[u8]> = Some(b"{}");
const POISON: Option<&[u8]> = Some(b"{}{}");
const MARKER: Option<&[u8]> = None;

struct World {
    groups: Groups,
    now_ms: i64,
    log: Vec<(i64, Option<&'static [u8]>)>,
    start: Offset,
    open_transaction: Option<Offset>,
    topic_id: u32,
    visible: bool,
    commit: Option<Offset>,
    note: Option<Note>,
    members: Option<Members>,
    kinds: Vec<Kind>,
}

fn holding(topic: &str) -> Option<Members> {
    Some(Members { count: 1, settled: true, assigned: vec![(TopicPartition::new(topic, 0), "app".into())] })
}

impl World {
    fn new(values: &[Option<&'static [u8]>], commit: Option<Offset>) -> Self {
        let now_ms = 100 * DAY_MS;
        Self {
            groups: Groups::default(),
            now_ms,
            log: values.iter().map(|&value| (now_ms, value)).collect(),
            start: 0,
            open_transaction: None,
            topic_id: 1,
            visible: true,
            commit,
            note: None,
            members: holding("in"),
            kinds: Vec::new(),
        }
    }

    fn produce(&mut self, value: Option<&'static [u8]>) {
        self.log.push((self.now_ms, value));
    }

    fn sample(&mut self) -> Vec<(AlertName, Severity)> {
        let settings = Alerts::default();
        self.now_ms += 10_000;
        let end = self.log.len() as Offset;
        let extent = Extent { start: self.start, stable: self.open_transaction.unwrap_or(end), end };
        let partitions = vec![if self.visible { Ok(extent) } else { Err("no leader".to_owned()) }];
        let topics = [("in".into(), Ok(TopicSample { id: Some(self.topic_id.to_string()), partitions }))].into();
        let note = self.note.clone().map(Box::new);
        let commit = self.commit.map(|offset| Commit { partition: TopicPartition::new("in", 0), offset, note });
        let group =
            GroupSample { name: "g".into(), members: self.members.clone(), commits: Ok(Vec::from_iter(commit)) };
        self.groups.observe(&Snapshot { at_ms: self.now_ms, topics, groups: vec![group] }, &settings);

        let read = |wanted: Wanted| {
            let mut search = Search::new(&[wanted.from]);
            for (offset, &(at_ms, value)) in (0..wanted.end).zip(&self.log).filter(|(_, record)| record.1.is_some()) {
                _ = search.push(&Record::new(offset, Some(at_ms), None, value, &[]));
            }
            let found = search.finish(Ok(wanted.end)).remove(0).1;
            (wanted, found)
        };
        let found = self.groups.wanted(&settings).into_iter().map(read).collect();
        self.groups.learn(&found, &settings);
        let report = self.groups.report(&settings);
        self.kinds =
            report.iter().flat_map(|it| &it.partitions).filter_map(|it| Some(it.stall.as_ref()?.kind)).collect();
        let alerts = report.iter().flat_map(|group| alerts(group, |_| None, self.now_ms, &settings));
        alerts.filter(|alert| !alert.covered).map(|alert| (alert.name, alert.severity)).collect()
    }

    /// Calls `step` before each of `samples` samples, none of which may alert.
    #[track_caller]
    fn stays_quiet(&mut self, samples: i64, mut step: impl FnMut(&mut Self, i64)) {
        for sample in 0..samples {
            step(self, sample);
            assert_eq!(self.sample(), [], "sample {sample}");
        }
    }

    #[track_caller]
    fn pages_after_a_minute(&mut self, kind: Kind, mut step: impl FnMut(&mut Self, i64)) {
        self.stays_quiet(6, &mut step);
        step(self, 6);
        assert_eq!((self.sample(), &self.kinds[..]), (vec![STUCK], &[kind][..]));
    }
}

const STUCK: (AlertName, Severity) = (AlertName::PartitionStuck, Severity::Page);
const LOST: (AlertName, Severity) = (AlertName::RecordsLost, Severity::Page);

fn nothing(_: &mut World, _: i64) {}

#[test]
fn a_poison_first_or_last_record_pages_and_progress_resolves_it() {
    World::new(&[POISON, GOOD], None).pages_after_a_minute(Kind::NeverCommitted, nothing);
    let mut world = World::new(&[GOOD, POISON], Some(1));
    world.pages_after_a_minute(Kind::BlockingRecord, nothing);
    world.commit = Some(2);
    assert_eq!(world.sample(), []);
}

#[test]
fn a_record_after_a_quiet_spell_or_a_marker_gets_its_own_minute() {
    for (last, quiet_samples) in [(GOOD, 50), (MARKER, 50), (MARKER, 5)] {
        let mut world = World::new(&[GOOD, last], Some(if last == MARKER { 1 } else { 2 }));
        world.stays_quiet(quiet_samples, nothing);
        world.produce(GOOD);
        world.pages_after_a_minute(Kind::BlockingRecord, nothing);
    }
}

#[test]
fn a_slow_consumer_that_still_moves_is_not_stuck() {
    World::new(&[GOOD; 99], Some(0)).stays_quiet(99, |world, sample| world.commit = Some(sample / 5));
}

#[test]
fn a_crash_loop_pages_though_members_come_and_go() {
    let flap = |world: &mut World, sample| {
        world.members = if sample % 3 == 0 { holding("in") } else { Some(Members::default()) };
    };
    for (commit, kind) in [(Some(0), Kind::BlockingRecord), (None, Kind::NeverCommitted)] {
        let mut world = World::new(&[GOOD, POISON], commit);
        world.pages_after_a_minute(kind, flap);
        flap(&mut world, 7);
        assert_eq!((world.sample(), world.kinds), (vec![STUCK], vec![kind]));
    }
}

#[test]
fn a_topic_that_was_left_or_only_looked_at_is_not_stuck() {
    let mut world = World::new(&[GOOD; 3], Some(0));
    world.stays_quiet(99, |world, sample| world.members = if sample < 50 { holding("other") } else { None });
    let mut world = World::new(&[GOOD; 3], None);
    world.stays_quiet(99, |world, sample| world.members = if sample < 2 { holding("in") } else { None });
    assert_eq!(world.groups.names().count(), 0);
}

#[test]
fn a_group_that_stopped_pages_and_one_found_abandoned_is_a_ticket() {
    let stopped = || World { members: Some(Members::default()), ..World::new(&[GOOD; 3], Some(1)) };
    stopped().pages_after_a_minute(Kind::NoConsumers, nothing);
    let mut world = stopped();
    world.now_ms += 2 * DAY_MS;
    world.stays_quiet(6, |world, sample| world.start = sample.min(2));
    assert_eq!(world.sample(), [(AlertName::PartitionStuck, Severity::Ticket)]);
    world.commit = None;
    world.sample();
    world.stays_quiet(5, nothing);
}

#[test]
fn an_open_transaction_pages_and_its_records_get_a_minute_once_it_commits() {
    let mut world = World { open_transaction: Some(2), ..World::new(&[GOOD, MARKER, GOOD], Some(1)) };
    world.pages_after_a_minute(Kind::OpenTransaction, |world, _| world.produce(GOOD));
    world.open_transaction = None;
    world.pages_after_a_minute(Kind::BlockingRecord, nothing);
}

#[test]
fn vanished_offsets_page_unless_the_topic_was_recreated() {
    for recreated in [false, true] {
        let mut world = World::new(&[GOOD; 3], Some(3));
        world.stays_quiet(2, |world, sample| world.commit = (sample == 0).then_some(3));
        world.topic_id += u32::from(recreated);
        assert_eq!(world.sample(), Vec::from_iter((!recreated).then_some(LOST)));
    }
}

#[test]
fn only_unread_records_are_lost() {
    let mut world = World::new(&[GOOD, MARKER], Some(1));
    world.stays_quiet(20, |world, sample| world.start = sample / 8);
    let mut world = World::new(&[GOOD; 9], Some(3));
    world.stays_quiet(2, |world, sample| world.start = 3 * sample);
    world.start = 5;
    assert_eq!(world.sample(), [LOST]);
}

#[test]
fn an_unseen_partition_neither_becomes_stuck_nor_recovers() {
    let mut world = World::new(&[POISON], Some(0));
    world.stays_quiet(25, |world, sample| world.visible = !(1..20).contains(&sample));
    assert_eq!(world.sample(), [STUCK]);
    world.visible = false;
    assert_eq!(world.sample(), [STUCK]);
}

#[test]
fn endings_in_a_note_are_progress_but_starts_and_fetches_are_not() {
    let pending = |offset| Open { offset, debt: None };
    World::new(&[GOOD; 99], Some(0)).stays_quiet(50, |world, sample| {
        world.note = Some(Note { frontier: sample + 1, open: vec![pending(0)], ..Note::default() });
    });
    World::new(&[GOOD; 99], Some(0)).pages_after_a_minute(Kind::BlockingRecord, |world, sample| {
        let open = (0..=sample).map(pending).collect();
        world.note =
            Some(Note { starts: sample as u32, running: Some(sample), died_on: None, frontier: sample + 1, open });
    });
}

#[test]
fn only_a_debt_that_lasts_pages_and_it_pages_once() {
    let owe = |world: &mut World, offset| {
        let debt = Some(Debt { reason: Reason::Rejected, status: None });
        world.commit = Some(offset);
        world.note = Some(Note { frontier: offset + 1, open: vec![Open { offset, debt }], ..Note::default() });
    };
    let mut world = World::new(&[GOOD; 99], None);
    world.stays_quiet(20, owe);
    for _ in 0..10 {
        assert_eq!(world.sample(), [(AlertName::DeadLetterUnavailable, Severity::Page)]);
        assert_eq!(world.kinds, [Kind::OwedDeadLetters]);
    }
}
