//! Whose fault it is, under the default settings.

use std::time::Duration;

use fastrand::Rng;
use siding_core::engine::{Capacity, Order};
use siding_core::{Fault, Reason};

use crate::cluster::{Cluster, MINUTE};
use crate::plan::{Fate, Id, Plan, SinkKind, only};

const ORDERS: [Order; 3] = [Order::Partition, Order::Key, Order::None];

/// How long each letter took from its record's first failure.
fn delays(cluster: &Cluster) -> impl Iterator<Item = Duration> {
    let facts = cluster.world.unresolved().into_iter().map(|id| &cluster.world.model[id]);
    facts.map(|facts| facts.lettered.expect("a letter").1 - facts.first_failure.expect("a failure"))
}

#[test]
fn a_sink_that_is_down_is_waited_for_and_not_flooded() {
    let outages = [(Fault::Unreachable, 20 * MINUTE), (Fault::Outage, 20 * MINUTE), (Fault::Unclear, MINUTE)];
    for (order, (fault, lasts)) in ORDERS.into_iter().flat_map(|order| outages.map(|outage| (order, outage))) {
        let mut cluster = Cluster::loaded(Plan::plain(order, 30, 60, |_| Fate::Good));
        cluster.run_for(Duration::from_millis(100));
        cluster.world.weather.sink = Some(fault);
        cluster.run_for(MINUTE / 2);
        let (calls, waiting) = (cluster.world.calls, cluster.without_ending());
        cluster.run_for(lasts - MINUTE / 2);
        let probes = cluster.world.calls - calls;
        assert!(fault == Fault::Unclear || probes < 50, "{probes} calls to a sink that is down, in {order:?} order");
        assert!(waiting.is_some() && cluster.statuses()[0].sink.as_ref().is_some_and(|down| down.lasted > lasts / 2));

        cluster.world.weather.sink = None;
        cluster.finish(MINUTE);
        assert_eq!(cluster.world.unresolved(), [], "{order:?} order, {fault:?}");
    }
}

#[test]
fn a_long_outage_does_not_count_against_records_that_fail_as_it_ends() {
    for (partitions, lingering) in [(1, Fault::Unclear), (2, Fault::Outage)] {
        let mut cluster = Cluster::loaded(Plan::plain(Order::Partition, partitions, 200, |_| Fate::Good));
        cluster.world.weather.sink = Some(Fault::Outage);
        cluster.run_for(10 * MINUTE);
        (cluster.world.weather.sink, cluster.world.weather.shard) = (None, Some((0, lingering)));
        cluster.run_for(2 * MINUTE);
        cluster.world.weather.shard = None;
        cluster.finish(MINUTE);
        assert_eq!(cluster.world.unresolved(), []);
    }
}

#[test]
fn a_sink_that_fails_three_calls_in_ten_causes_no_letter() {
    for (order, batch) in ORDERS.into_iter().flat_map(|order| [(order, 1), (order, 100)]) {
        let plan = Plan::plain(order, 30, 400, |_| Fate::Good);
        let mut cluster = Cluster::loaded(Plan { sink: SinkKind::Service { batch }, ..plan });
        cluster.world.weather.flakiness = 0.3;
        cluster.finish(5 * MINUTE);
        assert_eq!(cluster.world.unresolved(), [], "{order:?} order, batches of {batch}");
    }
}

#[test]
fn records_that_always_get_500_leave_within_seconds_while_others_succeed() {
    for (share, records) in [(0.001, 400), (0.31, 40)] {
        for (order, batch) in ORDERS.into_iter().flat_map(|order| [(order, 1), (order, 100)]) {
            let mut rng = Rng::with_seed(1);
            let fate = |id: Id| if id.0 > 0 && rng.f64() < share { Fate::Always500 } else { Fate::Good };
            let plan = Plan::plain(order, 30, records, fate);
            let bad: Vec<_> = plan.ids().filter(|&id| plan.at(id).fate == Fate::Always500).collect();
            let mut cluster = Cluster::loaded(Plan { sink: SinkKind::Service { batch }, ..plan });
            // One partition's records trickle in, so that some are still succeeding when the last bad one fails.
            cluster.world.logs[0].stored.end = 0;
            let mut polls = 0..;
            cluster.run_until("every record has an ending", 2 * MINUTE, |cluster| {
                cluster.world.produce(0, usize::from(polls.next().is_some_and(|poll| poll % 8 == 0)), 0);
                cluster.without_ending()
            });
            assert!(cluster.world.unresolved() == bad && !bad.is_empty());
            let slowest = delays(&cluster).max().unwrap();
            assert!(slowest < MINUTE / 3, "{slowest:?} at {share} in {order:?} order, batches of {batch}");
        }
    }
}

#[test]
fn with_no_evidence_one_record_is_blamed_for_each_blame_after() {
    let mut cluster = Cluster::loaded(Plan::plain(Order::Partition, 3, 5, |_| Fate::Always500));
    for (minutes, blamed) in [(4, 0), (2, 1), (3, 1), (2, 2)] {
        cluster.run_for(minutes * MINUTE);
        assert_eq!(cluster.world.unresolved().len(), blamed);
    }
}

#[test]
fn a_record_that_always_draws_504_leaves_only_with_evidence_and_after_blame_after() {
    let mut cluster = Cluster::loaded(Plan::plain(Order::Partition, 1, 50, only(&[(0, 5)], Fate::Always504)));
    cluster.run_for(20 * MINUTE);
    assert_eq!(cluster.world.unresolved(), []);
    assert_eq!(cluster.statuses()[0].partitions[0].waiting.as_ref().map(|(offset, _)| *offset), Some(5));

    let mut cluster = Cluster::loaded(Plan::plain(Order::Partition, 2, 50, only(&[(0, 5)], Fate::Always504)));
    cluster.finish(6 * MINUTE);
    assert_eq!(cluster.world.unresolved(), [(0, 5)]);
    assert!(delays(&cluster).all(|delay| delay >= 5 * MINUTE));
}

#[test]
fn a_failed_batch_is_halved_until_only_the_bad_record_is_left() {
    let plan = Plan::plain(Order::Partition, 1, 1000, only(&[(0, 20)], Fate::Rejected));
    let mut cluster = Cluster::loaded(Plan { sink: SinkKind::Service { batch: 1000 }, ..plan });
    cluster.finish(MINUTE);
    assert_eq!(cluster.world.unresolved(), [(0, 20)]);
    assert!(cluster.world.calls < 100, "{} calls", cluster.world.calls);
}

#[test]
fn a_record_that_kills_the_process_is_found_and_no_other_is_blamed() {
    for (order, sink) in ORDERS
        .map(|order| (order, SinkKind::Service { batch: 1 }))
        .into_iter()
        .chain([(Order::Partition, SinkKind::Topic)])
    {
        for killers in [&[(2, 300)][..], &[(0, 0), (0, 1), (1, 0), (3, 399)]] {
            let mut plan = Plan { sink, ..Plan::plain(order, 4, 400, only(killers, Fate::Killer)) };
            if sink == SinkKind::Topic {
                plan.settings.capacity = Capacity::Bytes(1 << 20);
            }
            let mut cluster = Cluster::loaded(plan);
            cluster.finish(5 * MINUTE);
            assert_eq!(cluster.world.unresolved(), killers);
            assert!(killers.iter().all(|&id| matches!(cluster.world.model[id].lettered, Some((Reason::Crash, _)))));
            assert!(cluster.deaths <= 7 * killers.len(), "{} deaths in {order:?} order", cluster.deaths);
        }
    }
}
