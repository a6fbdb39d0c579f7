//! One seed: a storm of faults, and then the way back to every record being delivered.

use std::time::Duration;

use fastrand::Rng;
use siding_core::Fault;
use siding_core::engine::IfUnavailable;

use crate::cluster::Cluster;
use crate::plan::{Fate, Id, Plan, SinkKind, pick};
use crate::world::{LetterTopic, Weather, World};

/// No stage of a healthy run comes near this.
const WEDGED: Duration = Duration::from_secs(600);
/// Records of each partition that come only once every letter is resolved.
const LATE_RECORDS: usize = 4;

pub fn run(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let mut cluster = Cluster::new(Plan::random(&mut rng), rng);
    rage(&mut cluster);
    cluster.produce(usize::MAX, LATE_RECORDS);
    go_on_beside_what_stays_broken(&mut cluster);

    cluster.world.weather = Weather::default();
    cluster.run_until("every record has an ending", WEDGED, |cluster| {
        answer_pages(cluster);
        cluster.without_ending()
    });
    fix_and_replay(&mut cluster);
    deliver_late_records(&mut cluster);
    stop(&mut cluster);
}

fn rage(cluster: &mut Cluster) {
    let world = &mut cluster.world;
    if world.chance(0.1) {
        let start = world.rng.usize(..world.plan.partitions[0].len() - LATE_RECORDS - 2);
        world.logs[0].damaged = start..start + 2;
    }
    let pace = pick(&mut world.rng, &[2, 10, 1000]);
    if world.plan.fills_notes {
        world.weather.letters = LetterTopic::Missing;
        cluster.produce(usize::MAX, LATE_RECORDS);
        cluster.run_for(Duration::from_secs(3));
    }
    for _ in 0..cluster.world.rng.usize(5..50) {
        cluster.produce(pace, LATE_RECORDS);
        strike(cluster);
        let lull = pick(&mut cluster.world.rng, &[10, 10, 30, 30, 100, 100, 300, 1500]);
        cluster.run_for(Duration::from_millis(lull));
    }
}

fn strike(cluster: &mut Cluster) {
    let world = &mut cluster.world;
    let (process, partition) = (world.rng.usize(..world.plan.processes), world.rng.usize(..world.logs.len()));
    match world.rng.u8(..40) {
        0..3 => cluster.restart(process, false),
        3..5 => cluster.processes[process].evict(world, false),
        5..10 => {
            for log in &mut world.logs {
                log.heir = (world.rng.u8(..5) > 0).then(|| world.rng.usize(..world.plan.processes));
            }
        }
        10..12 => world.weather.sink = Some(pick(&mut world.rng, &[Fault::Outage, Fault::Unreachable])),
        12..14 => world.weather.flakiness = pick(&mut world.rng, &[0.05, 0.3]),
        14..18 => {
            let troubles = [LetterTopic::Missing, LetterTopic::Shaky, LetterTopic::TooSmall];
            world.weather.letters = pick(&mut world.rng, &troubles);
        }
        18 => world.weather.registry_down = true,
        19..21 => world.weather.commits_fail = true,
        21..25 => world.weather = Weather::default(),
        25..29 => world.weather = Weather { letters: world.weather.letters, ..Weather::default() },
        29..34 => request_replay(world, 0.7),
        34..36 => {
            // To an owner, a letter that has expired is as one that was discarded.
            if let Some(id) = world.rng.choice(world.unresolved()) {
                world.change_letter(id).resolved = true;
                world.model[id].given_up = true;
            }
        }
        36 => world.fixed |= world.rng.bool(),
        37 if world.logs[partition].damaged.is_empty() => {
            let (_, commit) = world.plan.find(partition, world.logs[partition].note.commit_offset());
            world.request_skip((partition, (commit + 2).min(world.logs[partition].stored.end - 1)));
        }
        38 if world.rng.bool() => {
            let stored = world.logs[partition].stored.clone();
            let first = world.rng.usize(stored.start..=stored.end);
            world.delete_below((partition, first));
        }
        _ => {}
    }
}

fn request_replay(world: &mut World, share: f64) {
    for id in world.unresolved() {
        if !world.logs[id.0].letters[&id.1].requested && world.chance(share) {
            world.change_letter(id).requested = true;
        }
    }
}

/// Neither a broken dead-letter topic nor one partition's dead shard holds up other records, and both are reported.
fn go_on_beside_what_stays_broken(cluster: &mut Cluster) {
    let world = &mut cluster.world;
    world.logs.iter_mut().for_each(|log| log.heir = log.heir.or(Some(0)));
    world.weather = Weather::default();
    let (plan, settings) = (world.plan.clone(), world.plan.settings);
    let has_dead_shard = plan.sink != SinkKind::File && world.rng.bool();
    if has_dead_shard {
        world.weather.shard = Some((0, Fault::Unreachable));
    } else if !settings.hold_key && !plan.fills_notes {
        world.weather.letters = pick(&mut world.rng, &[LetterTopic::Missing, LetterTopic::TooSmall]);
    }
    cluster.run_until("the good records are delivered", WEDGED, |cluster| {
        answer_pages(cluster);
        let model = &cluster.world.model;
        let must_end = |id: Id| !(has_dead_shard && id.0 == 0 || model.may_be_set_aside(id));
        cluster.world.produced().find(|&id| !model[id].has_ending() && must_end(id))
    });
    if cluster.world.weather.letters == LetterTopic::Missing && settings.if_unavailable == IfUnavailable::Keep {
        cluster.run_until("owed records are reported", WEDGED, |cluster| {
            answer_pages(cluster);
            let is_reported = cluster.statuses().iter().any(|status| {
                status.dead_letters.is_some() && status.partitions.iter().any(|partition| partition.owed > 0)
            });
            cluster.without_ending().filter(|_| !is_reported)
        });
    }
}

/// Skips the record that a stuck partition names, but only where the design has it wait for a person.
fn answer_pages(cluster: &mut Cluster) {
    for status in cluster.statuses().into_iter().flat_map(|status| status.partitions) {
        let world = &mut cluster.world;
        let Some((offset, _)) = status.waiting else { continue };
        let id = world.plan.find(status.partition.partition as usize, offset);
        let log = &world.logs[id.0];
        if status.stalled < 2 * world.plan.settings.retry.blame_after || id.1 >= log.stored.end {
            continue;
        }
        if log.damaged.contains(&id.1) || (world.fate(id) == Fate::Always504 && !world.model[id].skipped) {
            world.request_skip(id);
        }
        // A letter that is being replayed cannot be skipped, so the sink has to be fixed.
        world.fixed |= status.stalled > WEDGED / 20 && world.fate(id) == Fate::Always504;
    }
}

fn fix_and_replay(cluster: &mut Cluster) {
    cluster.world.fixed = true;
    cluster.run_until("every letter is resolved", WEDGED, |cluster| {
        request_replay(&mut cluster.world, 1.0);
        if cluster.world.chance(0.2) {
            strike_process(cluster);
        }
        answer_pages(cluster);
        cluster.world.unresolved().first().copied().or_else(|| behind(&cluster.world))
    });
    for id in cluster.world.produced() {
        assert!(cluster.world.model[id].is_cleared() || cluster.world.model[id].dropped, "{id:?} is lost");
    }
}

fn strike_process(cluster: &mut Cluster) {
    let world = &mut cluster.world;
    let (process, partition) = (world.rng.usize(..world.plan.processes), world.rng.usize(..world.logs.len()));
    match world.rng.u8(..20) {
        0 => cluster.restart(process, false),
        1..5 => world.logs[partition].heir = Some(process),
        _ => {}
    }
}

/// The last record of a partition whose commit is not at the end of its log.
fn behind(world: &World) -> Option<Id> {
    let mut ends = world.logs.iter().enumerate().map(|(partition, log)| (partition, log.stored.end));
    let end = ends.find(|&end| world.logs[end.0].note.commit_offset() < world.offset(end))?;
    Some((end.0, end.1 - 1))
}

/// No key is held any more.
fn deliver_late_records(cluster: &mut Cluster) {
    cluster.run_for(Duration::from_secs(2));
    let was_quiet = cluster.world.unresolved().is_empty();
    let late: Vec<_> = cluster.world.plan.ids().filter(|id| id.1 >= cluster.world.logs[id.0].stored.end).collect();
    cluster.produce(usize::MAX, 0);
    cluster.run_until("the commit is at the end", WEDGED, |cluster| behind(&cluster.world));
    // A key whose owed record Kafka deleted is freed only by its next record.
    for id in late.into_iter().filter(|id| was_quiet && cluster.world.logs[id.0].stored.start == 0) {
        assert_eq!(cluster.world.model[id].lettered, None, "{id:?} came after its key was freed");
    }
}

fn stop(cluster: &mut Cluster) {
    cluster.world.logs.iter_mut().for_each(|log| log.heir = None);
    cluster.run_until("every partition is released", WEDGED, |cluster| {
        cluster.statuses().iter().find_map(|status| Some((status.partitions.first()?.partition.partition as usize, 0)))
    });
    for process in &mut cluster.processes {
        assert_eq!(process.check_memory(&cluster.world), 0, "records are kept after their partition has gone");
    }
}
