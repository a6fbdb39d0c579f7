//! Situations that random faults seldom bring about.

use std::time::Duration;

use siding_core::Fault;
use siding_core::engine::note::Note;
use siding_core::engine::{Capacity, Memory, Order};

use crate::cluster::{Cluster, MINUTE};
use crate::plan::{Fate, MAX_SIZE, Plan, SinkKind, only};
use crate::world::LetterTopic;

#[test]
fn a_partition_whose_note_is_full_waits_says_why_and_resumes_by_itself() {
    let mut cluster = Cluster::loaded(Plan::plain(Order::Key, 1, 5000, |_| Fate::Invalid));
    cluster.world.weather.letters = LetterTopic::Missing;
    cluster.run_for(Duration::from_secs(20));
    let status = cluster.statuses().remove(0).partitions.remove(0);
    assert!((3500..4000).contains(&status.owed) && status.waiting.is_some_and(|(_, why)| why.contains("note is full")));

    cluster.restart(0, false);
    cluster.world.weather.letters = LetterTopic::Fine;
    cluster.finish(MINUTE);
}

#[test]
fn a_killer_is_found_while_the_note_condemns_a_record_that_never_comes() {
    let mut cluster = Cluster::loaded(Plan::plain(Order::Partition, 1, 20, only(&[(0, 10)], Fate::Killer)));
    cluster.world.logs[0].note = Note { running: Some(99), died_on: Some(99), ..Note::default() };
    cluster.world.logs[0].murdered = true;
    cluster.finish(MINUTE);
    assert_eq!(cluster.world.unresolved(), [(0, 10)]);
}

#[test]
fn a_held_keys_letter_waits_for_the_record_before_it_that_the_last_owner_left() {
    let mut plan = Plan { sink: SinkKind::File, ..Plan::plain(Order::Partition, 1, 2, only(&[(0, 1)], Fate::Invalid)) };
    (plan.settings.capacity, plan.settings.hold_key) = (Capacity::Bytes(1 << 20), true);
    plan.partitions[0].iter_mut().for_each(|planned| planned.key = Some(0));
    let mut cluster = Cluster::loaded(plan);
    cluster.world.weather.sink = Some(Fault::Unreachable);
    cluster.run_for(Duration::from_secs(3));
    assert_eq!(cluster.world.unresolved(), [(0, 1)]);

    cluster.restart(0, false);
    (cluster.world.weather.sink, cluster.world.fixed) = (None, true);
    cluster.world.change_letter((0, 1)).requested = true;
    cluster.run_until("the replay", MINUTE, |cluster| cluster.world.unresolved().pop());
}

#[test]
fn retries_that_could_fill_the_sink_leave_room_for_other_partitions() {
    for fate in [Fate::Always500, Fate::Always504] {
        let mut plan =
            Plan::plain(Order::None, 2, 100, |(partition, _)| if partition == 0 { fate } else { Fate::Good });
        plan.settings.capacity = Capacity::Calls(1);
        plan.settings.retry.max_backoff = plan.settings.retry.initial_backoff;
        let mut cluster = Cluster::loaded(plan);
        cluster.world.logs[1].stored.end = 0;
        cluster.run_for(Duration::from_secs(5));
        cluster.produce(usize::MAX, 0);
        cluster.run_until("the other partition", MINUTE, |cluster| {
            Some((1, 9)).filter(|&id| !cluster.world.model[id].delivered)
        });
    }
}

#[test]
fn stuck_partitions_of_large_records_do_not_keep_the_others_from_being_fetched() {
    let fate = |(partition, index)| if partition > 0 && index == 0 { Fate::Always504 } else { Fate::Good };
    let mut plan = Plan::plain(Order::Partition, 12, 100, fate);
    plan.settings.memory = Memory { backlog: 2400, ..Memory::default() };
    plan.partitions[1..9].iter_mut().flatten().for_each(|planned| planned.size = MAX_SIZE);
    // These stay within their share, so they are never paused.
    plan.partitions[9..].iter_mut().for_each(|records| records.truncate(2));
    plan.partitions[9..].iter_mut().flatten().for_each(|planned| planned.size = 3);
    let mut cluster = Cluster::loaded(plan);
    for log in &mut cluster.world.logs {
        log.stored.end = 1;
    }
    cluster.run_for(Duration::from_secs(10));
    (1..12).for_each(|partition| cluster.world.produce(partition, usize::MAX, 0));
    cluster.run_for(Duration::from_secs(10));
    cluster.produce(usize::MAX, 0);
    cluster.run_until("the healthy partition", MINUTE, |cluster| {
        Some((0, 99)).filter(|&id| !cluster.world.model[id].delivered)
    });
}
