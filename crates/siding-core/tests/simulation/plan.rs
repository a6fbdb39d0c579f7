//! What a run is made of: the settings, and every record with its fate.

use std::time::Duration;

use fastrand::Rng;
use siding_core::engine::{Capacity, IfUnavailable, Memory, Order, Retry, Settings};
use siding_core::{Offset, Record};

/// What happens whenever a record is tried, until the pipeline is fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Good,
    Filtered,
    /// The steps fail it.
    Invalid,
    /// The sink refuses it.
    Rejected,
    /// The sink refuses all that was written with it.
    Spoiler,
    Always500,
    Always504,
    Killer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SinkKind {
    /// Answers calls of up to this many records, in any order.
    Service { batch: usize },
    /// Keeps order, and can fail a record after taking it.
    Topic,
    /// Keeps order, and takes charge of each record until it is flushed.
    File,
}

impl SinkKind {
    pub fn keeps_order(self) -> bool {
        !matches!(self, Self::Service { .. })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Planned {
    pub offset: Offset,
    pub key: Option<u8>,
    pub size: usize,
    pub fate: Fate,
}

/// A partition, and a record's place in its list.
pub type Id = (usize, usize);

/// The sink cannot tell a replay from a live record, but the model has to.
pub const REPLAYED: Option<i64> = Some(1);

impl Planned {
    pub fn record(&self, timestamp: Option<i64>) -> Record {
        Record::new(self.offset, timestamp, self.key.as_ref().map(std::slice::from_ref), Some(&vec![0; self.size]), &[])
    }
}

pub struct Plan {
    pub settings: Settings,
    pub sink: SinkKind,
    pub processes: usize,
    pub partitions: Vec<Vec<Planned>>,
    /// Offsets lie so far apart that a few hundred records fill a note.
    pub fills_notes: bool,
}

impl Plan {
    /// One process with the default settings, calling a service.
    pub fn plain(order: Order, partitions: usize, records: Offset, mut fate: impl FnMut(Id) -> Fate) -> Self {
        let mut keys = Rng::with_seed(0);
        let mut planned = |partition, offset| Planned {
            offset,
            key: Some(keys.u8(..)),
            size: 8,
            fate: fate((partition, offset as usize)),
        };
        let partitions =
            (0..partitions).map(|partition| (0..records).map(|offset| planned(partition, offset)).collect());
        let settings = Settings {
            order,
            capacity: Capacity::Calls(256),
            retry: Retry::default(),
            if_unavailable: IfUnavailable::Keep,
            hold_key: false,
            memory: Memory::default(),
            seed: 0,
        };
        Self {
            settings,
            sink: SinkKind::Service { batch: 1 },
            processes: 1,
            partitions: partitions.collect(),
            fills_notes: false,
        }
    }

    pub fn random(rng: &mut Rng) -> Self {
        let service = |batch| SinkKind::Service { batch };
        let sink = pick(rng, &[service(1), service(1), service(3), service(50), SinkKind::Topic, SinkKind::File]);
        let hold_key = rng.u8(..3) == 0;
        let small = Memory { backlog: rng.usize(500..3000), lanes: rng.usize(200..1500), owed: rng.usize(100..800) };
        let settings = Settings {
            order: pick(rng, &[Order::Partition, Order::Key, Order::None]),
            capacity: match sink {
                SinkKind::Service { .. } => Capacity::Calls(pick(rng, &[1, 4, 256])),
                _ => Capacity::Bytes(pick(rng, &[1, 1000, 1 << 20])),
            },
            retry: Retry {
                attempts: 3,
                initial_backoff: Duration::from_millis(30),
                max_backoff: Duration::from_millis(300),
                blame_after: Duration::from_secs(3),
            },
            if_unavailable: if rng.u8(..4) == 0 && !hold_key { IfUnavailable::Drop } else { IfUnavailable::Keep },
            hold_key,
            memory: pick(rng, &[small, Memory::default()]),
            seed: rng.u64(..),
        };

        let mut bad = vec![Fate::Invalid, Fate::Rejected];
        let mut rare = if rng.u8(..6) == 0 { vec![Fate::Killer] } else { Vec::new() };
        // A topic that fails a record late may have taken its successors, so it cannot hold a key for that.
        if sink != SinkKind::File && !(hold_key && sink == SinkKind::Topic) {
            bad.push(Fate::Spoiler);
            rare.extend([Fate::Always500, Fate::Always504].into_iter().filter(|_| rng.bool()));
        }
        let fills_notes = rng.u8(..20) == 0;
        let bad_share = if fills_notes { pick(rng, &[0.02, 0.9]) } else { pick(rng, &[0.0, 0.03, 0.31]) };
        let (keys, widest_gap) = (pick(rng, &[2, 8, 200]), pick(rng, &[1, 4, 30_000]));
        let partitions = (0..if fills_notes { 1 } else { rng.usize(1..=4) }).map(|_| {
            let (mut offset, records) = (0, if fills_notes { 600 } else { pick(rng, &[10, 40, 100]) });
            let planned = (0..records).map(|_| {
                offset += if fills_notes { 1 << 50 } else { rng.i64(1..=widest_gap) };
                let fate = match rng.f64() {
                    _ if !rare.is_empty() && rng.usize(..records) == 0 => pick(rng, &rare),
                    share if share < bad_share => pick(rng, &bad),
                    share if share > 0.95 => Fate::Filtered,
                    _ => Fate::Good,
                };
                Planned { offset, key: (rng.u8(..10) > 0).then(|| rng.u8(..keys)), size: rng.usize(1..=MAX_SIZE), fate }
            });
            planned.collect()
        });
        Self { partitions: partitions.collect(), settings, sink, processes: rng.usize(1..=2), fills_notes }
    }

    /// Only what a stream has pending can overflow a note, which is then cut short.
    pub fn may_overflow_notes(&self) -> bool {
        self.fills_notes && self.sink.keeps_order()
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> + use<> {
        let counts: Vec<_> = self.partitions.iter().map(Vec::len).collect();
        counts.into_iter().enumerate().flat_map(|(partition, count)| (0..count).map(move |index| (partition, index)))
    }

    pub fn at(&self, (partition, index): Id) -> &Planned {
        &self.partitions[partition][index]
    }

    /// The first record at or after `offset`.
    pub fn find(&self, partition: usize, offset: Offset) -> Id {
        (partition, self.partitions[partition].partition_point(|planned| planned.offset < offset))
    }

    /// Records of one partition must keep their order where this is equal, and not `None`.
    pub fn lane(&self, id: Id) -> Option<u8> {
        match self.settings.order {
            Order::Partition => Some(0),
            Order::None if !self.settings.hold_key => None,
            _ => self.at(id).key,
        }
    }

    /// The records before this one that have its key.
    pub fn predecessors(&self, id: Id) -> impl Iterator<Item = Id> {
        let key = self.at(id).key;
        (0..id.1).map(move |index| (id.0, index)).filter(move |&earlier| key.is_some() && self.at(earlier).key == key)
    }
}

pub const MAX_SIZE: usize = 200;

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// These records have this fate, and the rest are good.
pub fn only(bad: &[Id], fate: Fate) -> impl Fn(Id) -> Fate {
    move |id| if bad.contains(&id) { fate } else { Fate::Good }
}
