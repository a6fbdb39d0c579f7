//! Writing a batch's records together with their ledger entries.

use std::collections::{BTreeMap, BTreeSet};

use siding_core::letter::ledger::{Action, Entry, Signature};
use siding_core::letter::plan::Lineup;
use siding_core::letter::{LetterSet, Place};
use siding_core::{Header, Offset, envelope};
use siding_kafka::{Delivery, ErrorKind, Outgoing};

use super::batches::Parcel;
use super::pen::{Pen, stopped};
use super::{Options, Outcome};
use crate::letters::{Control, Error, Ledger, Result, now_ms, when_there_is_room};

/// A parcel with its address.
pub(super) struct Post<'a> {
    pub parcel: Parcel,
    pub topic: &'a str,
    pub partition: Option<i32>,
    /// Whether the topic may well refuse it, which would fail whatever is sent with it.
    pub goes_alone: bool,
}

impl Post<'_> {
    /// Where its record first stood in its source.
    pub fn first_offset(&self) -> Option<Offset> {
        envelope::number(&self.parcel.record, envelope::REPLAY_FIRST_OFFSET).or(self.parcel.rank)
    }
}

/// What goes into the ledger besides the letters.
pub(super) struct Books<'a> {
    /// Read to its end after fencing.
    pub ledger: Ledger,
    pub lineup: &'a Lineup,
    pub gaps: &'a LetterSet,
    pub repair: Option<&'a str>,
}

/// What one transaction has taken up.
#[derive(Default)]
struct Shipment<'a> {
    to: BTreeSet<&'a str>,
    letters: LetterSet,
    duplicates: LetterSet,
}

impl<'a> Books<'a> {
    #[inline]
    fn note(&self, post: &Post<'a>, shipment: &mut Shipment<'a>) {
        shipment.to.insert(post.topic);
        shipment.letters.insert(post.parcel.place);
        self.lineup.duplicates_of(post.parcel.place).for_each(|place| shipment.duplicates.insert(place));
    }

    fn entries(&self, shipment: &Shipment<'_>, signature: &Signature) -> Vec<Entry> {
        let to = shipment.to.iter().map(|&topic| topic.to_owned()).collect();
        let replayed = Action::Replayed { to, map: self.repair.map(str::to_owned) };
        let parts = [(replayed, &shipment.letters), (Action::Duplicate, &shipment.duplicates)];
        let parts = parts.iter().filter(|(_, letters)| !letters.is_empty());
        parts
            .flat_map(|(action, letters)| self.ledger.entries_bridging(action, letters, self.gaps, signature))
            .collect()
    }
}

pub(super) struct Courier<'a> {
    pen: Pen<'a>,
    books: Books<'a>,
    options: &'a Options,
    control: &'a Control,
    reports: Vec<Delivery>,
    /// By topic, the offsets that it has written since this was last taken. A token's low bits are a place in it.
    pub written: Vec<(&'a str, LetterSet)>,
}

const TOPIC_BITS: u32 = 16;

impl<'a> Courier<'a> {
    pub fn new(pen: Pen<'a>, books: Books<'a>, options: &'a Options, control: &'a Control) -> Self {
        Self { pen, books, options, control, reports: Vec::new(), written: Vec::new() }
    }

    /// Records letters as repeats of ones that an earlier replay sent.
    pub fn settle(&mut self, duplicates: &LetterSet) -> Result<()> {
        let shipment = Shipment { duplicates: duplicates.clone(), ..Shipment::default() };
        if self.options.at_least_once || duplicates.is_empty() {
            let entries = self.books.entries(&shipment, &self.options.signature);
            return self.books.ledger.append(&mut self.pen.producer, &entries);
        }
        self.transact(shipment, std::iter::empty::<&[Post<'a>]>()).map(drop).map_err(stopped)
    }

    /// Sends batches in one transaction, keeping none, and says how many letters that was. The inner error means that
    /// the broker refused a record, and so nothing was sent.
    pub fn stream(
        &mut self,
        batches: impl Iterator<Item = impl AsRef<[Post<'a>]>>,
    ) -> Result<siding_kafka::Result<u64>> {
        self.control.check()?;
        match self.transact(Shipment::default(), batches) {
            Err(error) if error.is_refusal() => {
                self.pen.renew(&mut self.books.ledger, &self.options.signature.run, self.control)?;
                Ok(Err(error))
            }
            sent => sent.map(Ok).map_err(stopped),
        }
    }

    /// Sends the posts in order. One that the broker refuses is counted as failed, and the rest go on.
    pub fn deliver(&mut self, posts: &[Post<'a>], outcome: &mut Outcome) -> Result<()> {
        for together in posts.chunk_by(|one, next| !one.goes_alone && !next.goes_alone) {
            match self.options.at_least_once {
                true => self.deliver_plainly(together, outcome)?,
                false => self.deliver_atomically(together, outcome)?,
            }
        }
        Ok(())
    }

    fn deliver_atomically(&mut self, posts: &[Post<'a>], outcome: &mut Outcome) -> Result<()> {
        match (self.stream([posts].into_iter())?, posts) {
            (Ok(sent), _) => outcome.sent += sent,
            (Err(error), [post]) => outcome.failed.add(post.parcel.place, error),
            (Err(_), _) => {
                let (first, second) = posts.split_at(posts.len() / 2);
                self.deliver_atomically(first, outcome)?;
                self.deliver_atomically(second, outcome)?;
            }
        }
        Ok(())
    }

    fn transact(
        &mut self,
        mut shipment: Shipment<'a>,
        batches: impl Iterator<Item = impl AsRef<[Post<'a>]>>,
    ) -> siding_kafka::Result<u64> {
        self.pen.producer.begin()?;
        let mut errors = Vec::new();
        let write = || {
            for posts in batches {
                let now = now_ms();
                for post in posts.as_ref() {
                    self.queue(post, 0, now)?;
                    self.books.note(post, &mut shipment);
                }
                errors.extend(self.take_reports().map(|(_, error)| error));
            }
            for entry in self.books.entries(&shipment, &self.options.signature) {
                when_there_is_room(&mut self.pen.producer, &mut self.reports, |it| self.books.ledger.send(it, &entry))?;
            }
            self.pen.producer.commit()
        };
        let written = write();
        // A producer that has been fenced can abort nothing, and need not.
        let _ = written.is_err().then(|| self.pen.producer.abort());
        errors.extend(self.take_reports().map(|(_, error)| error));
        let refusal = errors.into_iter().find(siding_kafka::Error::is_refusal);
        written.map_err(|error| refusal.filter(|_| error.kind() != ErrorKind::Fenced).unwrap_or(error))?;
        Ok(shipment.letters.len())
    }

    fn deliver_plainly(&mut self, posts: &[Post<'a>], outcome: &mut Outcome) -> Result<()> {
        self.control.check()?;
        let (now, mut unsent) = (now_ms(), BTreeMap::new());
        for (at, post) in posts.iter().enumerate() {
            unsent.extend(self.queue(post, at, now).err().map(|error| (at, error)));
        }
        self.pen.producer.flush(&mut self.reports)?;
        unsent.extend(self.take_reports());
        let mut shipment = Shipment::default();
        let sent = posts.iter().enumerate().filter(|(at, _)| !unsent.contains_key(at));
        sent.for_each(|(_, post)| self.books.note(post, &mut shipment));
        let entries = self.books.entries(&shipment, &self.options.signature);
        outcome.sent += (posts.len() - unsent.len()) as u64;
        self.books.ledger.append(&mut self.pen.producer, &entries).map_err(|error| {
            Error::Refused(format!("the last batch was sent but not recorded, so another run would repeat it: {error}"))
        })?;
        for (at, error) in unsent {
            match error.is_refusal() || error.kind() == ErrorKind::NotSent {
                true if posts.len() > 1 => self.deliver_plainly(&posts[at..=at], outcome)?,
                true => outcome.failed.add(posts[at].parcel.place, error),
                false => return Err(error.into()),
            }
        }
        Ok(())
    }

    #[inline]
    fn queue(&mut self, post: &Post<'a>, at: usize, now_ms: i64) -> siding_kafka::Result<()> {
        let topic = self.written.iter().position(|(topic, _)| *topic == post.topic).unwrap_or_else(|| {
            self.written.push((post.topic, LetterSet::default()));
            self.written.len() - 1
        });
        let token = (at << TOPIC_BITS | topic) as u64;
        let (record, [mut trips, mut first_offset]) = (&post.parcel.record, [itoa::Buffer::new(); 2]);
        let trips = trips.format(envelope::number(record, envelope::REPLAY_COUNT).unwrap_or(0).saturating_add(1));
        let first_offset = post.first_offset().map(|offset| first_offset.format(offset));
        let added = [(envelope::REPLAY_COUNT, Some(trips)), (envelope::REPLAY_FIRST_OFFSET, first_offset)];
        let own = record.headers().filter(|header| added.iter().all(|(name, _)| name.as_bytes() != header.name));
        let headers = own.chain(added.into_iter().filter_map(|(name, value)| Some(Header::text(name, value?))));
        let outgoing =
            Outgoing { partition: post.partition, timestamp: Some(now_ms), ..Outgoing::copy_of(record, post.topic) };
        when_there_is_room(&mut self.pen.producer, &mut self.reports, |it| it.send(outgoing, headers.clone(), token))
    }

    /// Notes where records were written, and gives the errors of those that were not, by their places in their batch.
    fn take_reports(&mut self) -> impl Iterator<Item = (usize, siding_kafka::Error)> {
        self.pen.producer.poll(&mut self.reports);
        self.reports.drain(..).filter_map(|Delivery { token, result }| {
            let (_, written) = self.written.get_mut(token as usize % (1 << TOPIC_BITS))?;
            if let Some(at) = result.as_ref().ok().filter(|at| at.offset >= 0) {
                written.insert(Place { partition: at.partition, offset: at.offset });
            }
            Some((token as usize >> TOPIC_BITS, result.err()?))
        })
    }
}
