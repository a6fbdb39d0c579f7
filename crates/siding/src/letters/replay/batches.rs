//! Reading a replay's letters again, in its order, as batches of the records to send.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use siding_core::letter::plan::{Lineup, Sequencer};
use siding_core::letter::{Parser, Payload, Place};
use siding_core::{Offset, Record};
use siding_kafka::{Connection, Isolation, Reader};

use super::originals::{NOT_IN_SOURCE, Originals, Wanted};
use super::{Failures, Request};
use crate::letters::store::Shelf;
use crate::letters::topic::GO_ON;
use crate::letters::{Control, Error, Result};

/// Batches start small, so that little is sent before a consumer that still fails can show it.
const FIRST_BATCH: usize = 100;
pub(super) const LARGEST_BATCH: usize = 1000;
const BATCH_BYTES: usize = 512 << 10;
const FETCH_BYTES: usize = 1_500_000;
/// For letters that are read before their turn.
const WAITING_BYTES: usize = 8 << 20;

/// A letter's record, ready to go.
pub(super) struct Parcel {
    pub place: Place,
    pub record: Record,
    pub source_topic: Option<Arc<str>>,
    pub source_partition: Option<i32>,
    pub rank: Option<Offset>,
    /// Whether it waits for its record from the source.
    is_missing: bool,
}

#[derive(Default)]
pub(super) struct Batch {
    pub parcels: Vec<Parcel>,
    pub failed: Failures,
    /// How many turns of the lineup it takes up.
    pub turns: u32,
}

pub(super) struct Packer<'a> {
    pub connection: &'a Connection,
    pub request: &'a Request,
    pub topic: &'a str,
    pub lineup: &'a Lineup,
    pub largest_fetched: usize,
    pub most_letters: usize,
    pub control: &'a Control,
}

impl Packer<'_> {
    /// Packs on another thread, from a turn of the lineup on and some batches `ahead` of `take`. Packing ends with
    /// `Cancelled` if `take` returns early.
    pub fn feed<T>(&self, first_turn: u32, ahead: usize, take: impl FnOnce(Receiver<Batch>) -> T) -> (T, Result<()>) {
        let (packed, batches) = sync_channel(ahead);
        thread::scope(|scope| {
            let packing = scope.spawn(move || self.run(first_turn, packed));
            (take(batches), packing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    fn run(&self, first_turn: u32, out: SyncSender<Batch>) -> Result<()> {
        // Small fetches keep the partitions abreast, so that few letters wait for their turn.
        let (mut connection, partitions) = (self.connection.clone(), self.lineup.extents().len().max(1));
        connection.prefer("max.partition.fetch.bytes", (FETCH_BYTES / partitions).max(32 << 10));
        connection.prefer("fetch.max.bytes", FETCH_BYTES);
        connection.prefer("queued.min.messages", 4000);
        let mut reader = Reader::new(&connection, Isolation::Committed)?;
        let mut shelf = self.request.archive.clone().map_or(Shelf::Kafka(&mut reader), Shelf::Archive);
        let mut open = Open {
            packer: self,
            out,
            parser: Parser::new(self.request.query.hints.clone()),
            originals: Originals::new(self.connection),
            batch: Batch::default(),
            wanted: Vec::new(),
            bytes: 0,
            room: FIRST_BATCH.min(self.most_letters),
            source_topic: None,
        };
        let (lineup, mut sequencer) = (self.lineup, Sequencer::new(first_turn, WAITING_BYTES));
        while !sequencer.is_done(lineup) {
            let mut read_all = true;
            shelf.scan(self.topic, &sequencer.wanted(lineup), |partition, record| {
                self.control.check()?;
                read_all = sequencer.offer(lineup, partition, record);
                while let Some((place, record)) = sequencer.pop(lineup) {
                    open.add(place, record)?;
                }
                read_all &= !sequencer.pass_is_over();
                if read_all { GO_ON } else { Ok(ControlFlow::Break(())) }
            })?;
            if read_all {
                sequencer.exhaust();
                while let Some((place, record)) = sequencer.pop(lineup) {
                    open.add(place, record)?;
                }
            }
        }
        open.close()
    }
}

/// The batch that is being filled.
struct Open<'a> {
    packer: &'a Packer<'a>,
    out: SyncSender<Batch>,
    parser: Parser,
    originals: Originals<'a>,
    batch: Batch,
    /// By the place of their parcels in the batch.
    wanted: Vec<(usize, Wanted)>,
    bytes: usize,
    room: usize,
    /// That of the letter before, which is usually that of the next.
    source_topic: Option<Arc<str>>,
}

impl Open<'_> {
    fn add(&mut self, place: Place, record: Option<Record>) -> Result<()> {
        self.batch.turns += 1;
        let Some(record) = record else {
            self.batch.failed.add(place, "Kafka deleted the letter after the plan was made");
            return Ok(());
        };
        let letter = self.parser.read(place.partition, &record);
        if self.source_topic.as_deref() != letter.source.topic {
            self.source_topic = letter.source.topic.map(Arc::from);
        }
        if let Some(wanted) = Wanted::by(&letter) {
            self.wanted.push((self.batch.parcels.len(), wanted));
            self.bytes += self.packer.largest_fetched;
        }
        let record = letter.original();
        self.bytes += record.size();
        self.batch.parcels.push(Parcel {
            place,
            record,
            source_topic: self.source_topic.clone(),
            source_partition: letter.source.partition,
            rank: letter.rank(),
            is_missing: letter.payload == Payload::Missing,
        });
        if self.batch.parcels.len() < self.room && self.bytes < BATCH_BYTES { Ok(()) } else { self.close() }
    }

    fn close(&mut self) -> Result<()> {
        let Batch { mut parcels, mut failed, turns } = std::mem::take(&mut self.batch);
        self.originals.fetch(&std::mem::take(&mut self.wanted), |&at, record| {
            (parcels[at].record, parcels[at].is_missing) = (record, false);
            Ok(())
        })?;
        parcels.extract_if(.., |parcel| parcel.is_missing).for_each(|parcel| failed.add(parcel.place, NOT_IN_SOURCE));
        if let Some(program) = &self.packer.request.repair {
            for mut parcel in std::mem::take(&mut parcels) {
                let record = &parcel.record;
                let run = |_| program.run(parcel.source_topic.as_deref(), parcel.source_partition, record);
                match record.value().map(run).transpose()?.transpose() {
                    Ok(value) => {
                        let headers: Vec<_> = record.headers().collect();
                        parcel.record = Record::new(record.offset, None, record.key(), value.as_deref(), &headers);
                        parcels.push(parcel);
                    }
                    Err(why) => failed.add(parcel.place, format_args!("--map failed: {why}")),
                }
            }
        }
        (self.bytes, self.room) = (0, (self.room * 2).min(self.packer.most_letters));
        self.batch.parcels.reserve(self.room.min(2 * parcels.len()));
        self.out.send(Batch { parcels, failed, turns }).map_err(|_| Error::Cancelled)
    }
}
