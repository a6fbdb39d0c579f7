//! Writing a batch's records together with their ledger entries.

use std::collections::{BTreeMap, BTreeSet};

use siding_core::letter::ledger::{Action, Entry};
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

pub(super) struct Courier<'a> {
    pen: Pen<'a>,
    books: Books<'a>,
    options: &'a Options,
    control: &'a Control,
    reports: Vec<Delivery>,
    /// By topic, the offsets that it has written since this was last taken.
    pub written: BTreeMap<&'a str, LetterSet>,
}

impl<'a> Courier<'a> {
    pub fn new(pen: Pen<'a>, books: Books<'a>, options: &'a Options, control: &'a Control) -> Self {
        Self { pen, books, options, control, reports: Vec::new(), written: BTreeMap::new() }
    }

    /// Records letters as repeats of ones that an earlier replay sent.
    pub fn settle(&mut self, duplicates: &LetterSet) -> Result<()> {
        let entries = self.entries(&Action::Duplicate, duplicates);
        match self.options.at_least_once || entries.is_empty() {
            true => self.books.ledger.append(&mut self.pen.producer, &entries),
            false => self.transact(&[], &entries).map_err(stopped),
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
        self.control.check()?;
        let error = match self.transact(posts, &self.entries_for(posts.iter())) {
            Ok(()) => {
                outcome.sent += posts.len() as u64;
                return Ok(());
            }
            Err(error) if is_refusal(&error) => error,
            Err(error) => return Err(stopped(error)),
        };
        self.pen.renew(&mut self.books.ledger, &self.options.signature.run, self.control)?;
        if let [post] = posts {
            outcome.failed.add(post.parcel.place, error);
            return Ok(());
        }
        let (first, second) = posts.split_at(posts.len() / 2);
        self.deliver_atomically(first, outcome)?;
        self.deliver_atomically(second, outcome)
    }

    fn transact(&mut self, posts: &[Post<'a>], entries: &[Entry]) -> siding_kafka::Result<()> {
        self.pen.producer.begin()?;
        let mut write = || {
            // The entries go first, so that the ledger joins the transaction in the same request as the rest.
            for entry in entries {
                when_there_is_room(&mut self.pen.producer, &mut self.reports, |it| self.books.ledger.send(it, entry))?;
            }
            let now = now_ms();
            posts.iter().zip(0..).try_for_each(|(post, token)| self.queue(post, token, now))?;
            self.pen.producer.commit()
        };
        let written = write();
        // A producer that has been fenced can abort nothing, and need not.
        let _ = written.is_err().then(|| self.pen.producer.abort());
        self.pen.producer.poll(&mut self.reports);
        let refusal = self.take_reports(posts).into_values().find(is_refusal);
        written.map_err(|error| refusal.filter(|_| error.kind() != ErrorKind::Fenced).unwrap_or(error))
    }

    fn deliver_plainly(&mut self, posts: &[Post<'a>], outcome: &mut Outcome) -> Result<()> {
        self.control.check()?;
        let (now, mut unsent) = (now_ms(), BTreeMap::new());
        for (at, post) in posts.iter().enumerate() {
            unsent.extend(self.queue(post, at as u64, now).err().map(|error| (at, error)));
        }
        self.pen.producer.flush(&mut self.reports)?;
        unsent.append(&mut self.take_reports(posts));
        let sent = posts.iter().enumerate().filter(|(at, _)| !unsent.contains_key(at)).map(|(_, post)| post);
        let entries = self.entries_for(sent);
        outcome.sent += (posts.len() - unsent.len()) as u64;
        self.books.ledger.append(&mut self.pen.producer, &entries).map_err(|error| {
            Error::Refused(format!("the last batch was sent but not recorded, so another run would repeat it: {error}"))
        })?;
        for (at, error) in unsent {
            match is_refusal(&error) || error.kind() == ErrorKind::NotSent {
                true if posts.len() > 1 => self.deliver_plainly(&posts[at..=at], outcome)?,
                true => outcome.failed.add(posts[at].parcel.place, error),
                false => return Err(error.into()),
            }
        }
        Ok(())
    }

    #[inline]
    fn queue(&mut self, post: &Post<'_>, token: u64, now_ms: i64) -> siding_kafka::Result<()> {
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

    /// Notes where the posts were written, and gives the errors of those that were not.
    fn take_reports(&mut self, posts: &[Post<'a>]) -> BTreeMap<usize, siding_kafka::Error> {
        let mut errors = BTreeMap::new();
        for Delivery { token, result } in self.reports.drain(..) {
            match (posts.get(token as usize), result) {
                (Some(post), Ok(at)) if at.offset >= 0 => {
                    let place = Place { partition: at.partition, offset: at.offset };
                    self.written.entry(post.topic).or_default().insert(place);
                }
                (Some(_), Err(error)) => drop(errors.insert(token as usize, error)),
                _ => {}
            }
        }
        errors
    }

    fn entries_for<'p>(&self, posts: impl Iterator<Item = &'p Post<'p>>) -> Vec<Entry> {
        let (mut to, mut sent, mut duplicates) = (BTreeSet::new(), LetterSet::default(), LetterSet::default());
        for post in posts {
            to.insert(post.topic);
            sent.insert(post.parcel.place);
            self.books.lineup.duplicates_of(post.parcel.place).for_each(|place| duplicates.insert(place));
        }
        let (to, map) = (to.into_iter().map(str::to_owned).collect(), self.books.repair.map(str::to_owned));
        [self.entries(&Action::Replayed { to, map }, &sent), self.entries(&Action::Duplicate, &duplicates)].concat()
    }

    fn entries(&self, action: &Action, letters: &LetterSet) -> Vec<Entry> {
        match letters.is_empty() {
            true => Vec::new(),
            false => self.books.ledger.entries_bridging(action, letters, self.books.gaps, &self.options.signature),
        }
    }
}

fn is_refusal(error: &siding_kafka::Error) -> bool {
    matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::InvalidRecord)
}
