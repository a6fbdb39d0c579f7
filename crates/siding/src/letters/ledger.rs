//! Reading and writing `<topic>.ledger`.

use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};
use std::{env, fs, slice, thread};

use siding_core::letter::LetterSet;
use siding_core::letter::ledger::{Action, Entry, Resolutions, Signature};
use siding_core::{Offset, TopicPartition, envelope};
use siding_kafka::admin::NewTopic;
use siding_kafka::{Admin, Delivery, ErrorKind, Isolation, Outgoing, Producer, Reader};

use super::{Control, Error, Result, now_ms};

/// A broker looks for transactions that have timed out every ten seconds, and ours time out in ten.
const OPEN_TRANSACTION_PATIENCE: Duration = Duration::from_secs(30);

/// Signs one run of a command as `$SIDING_USER`, or else as the user and host that run it.
pub fn signature(why: Option<String>) -> Signature {
    let variable = |name| env::var(name).ok().filter(|value: &String| !value.is_empty());
    let by = variable("SIDING_USER").unwrap_or_else(|| {
        // A container often sets none of these.
        let uid = || fs::metadata("/proc/self").map_or("unknown".into(), |process| format!("uid{}", process.uid()));
        let user = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(variable).unwrap_or_else(uid);
        let host = fs::read_to_string("/proc/sys/kernel/hostname").ok().or_else(|| variable("HOSTNAME"));
        host.map_or_else(|| user.clone(), |host| format!("{user}@{}", host.trim()))
    });
    Signature { run: format!("{:016x}", fastrand::u64(..)), by, why }
}

/// The ledger of one dead-letter topic, as far as it has been read.
#[derive(Clone, Debug)]
pub struct Ledger {
    pub resolutions: Resolutions,
    /// How many of its records are not entries that this version can read.
    pub unreadable: u64,
    /// Whether some of those are a later version's, which may resolve letters.
    pub has_later_version: bool,
    partition: TopicPartition,
    topic_id: Option<String>,
    next: Offset,
}

impl Ledger {
    /// The token of an entry's [`Delivery`].
    pub const TOKEN: u64 = u64::MAX;

    /// Entries about another topic id are passed over. With none, all count.
    pub fn new(dead_letter_topic: &str, topic_id: Option<String>) -> Self {
        let partition = TopicPartition::new(envelope::ledger_topic(dead_letter_topic), 0);
        Self {
            resolutions: Resolutions::default(),
            unreadable: 0,
            has_later_version: false,
            partition,
            topic_id,
            next: 0,
        }
    }

    pub fn name(&self) -> &str {
        &self.partition.topic
    }

    pub fn topic_id(&self) -> Option<&str> {
        self.topic_id.as_deref()
    }

    /// Every entry below this offset has been read.
    pub fn position(&self) -> Offset {
        self.next
    }

    /// Hands over the entries written since the last call. A ledger that does not exist has none.
    ///
    /// The reader must be [`Isolation::Committed`], so an open transaction hides what follows it.
    pub fn read(&mut self, reader: &mut Reader, each: impl FnMut(Offset, &Entry)) -> Result<()> {
        let end = self.end(reader.admin())?;
        self.read_below(end, reader, each)
    }

    /// Like [`read`](Self::read), but waits for open transactions to end, so that it misses nothing written before.
    pub fn read_to_end(
        &mut self,
        reader: &mut Reader,
        control: &Control,
        mut each: impl FnMut(Offset, &Entry),
    ) -> Result<()> {
        let (end, started) = (self.end(reader.admin())?, Instant::now());
        loop {
            self.read_below(end, reader, &mut each)?;
            if self.next >= end {
                return Ok(());
            }
            control.check()?;
            if started.elapsed() > OPEN_TRANSACTION_PATIENCE {
                let (name, at) = (self.name(), self.next);
                return Err(Error::Refused(format!(
                    "an open transaction hides the entries of `{name}` from offset {at} on; try again once it has ended"
                )));
            }
            thread::sleep((started.elapsed() / 4).clamp(Duration::from_millis(2), Duration::from_millis(250)));
        }
    }

    fn end(&self, admin: &Admin) -> Result<Offset> {
        // The longest topic names leave no room for a ledger's.
        let is_absent = |kind| matches!(kind, ErrorKind::UnknownTopic | ErrorKind::Config);
        match admin.bounds(slice::from_ref(&self.partition), Isolation::Uncommitted)?.swap_remove(0) {
            Err(error) if is_absent(error.kind()) => Ok(0),
            bounds => Ok(bounds?.end),
        }
    }

    fn read_below(&mut self, end: Offset, reader: &mut Reader, mut each: impl FnMut(Offset, &Entry)) -> Result<()> {
        if end < self.next {
            // It was deleted, and perhaps made anew.
            (self.next, self.resolutions, self.unreadable, self.has_later_version) = Default::default();
        }
        let scanned = reader.scan(&[(self.partition.clone(), self.next..end)], |_, record| {
            self.next = record.offset + 1;
            match record.value().and_then(Entry::decode) {
                Some(entry) if entry.is_about(self.topic_id.as_deref()) => {
                    self.resolutions.apply(&entry);
                    each(record.offset, &entry);
                }
                Some(_) => {}
                None => {
                    self.unreadable += 1;
                    self.has_later_version |= record.value().is_some_and(Entry::is_of_later_version);
                }
            }
            ControlFlow::Continue(())
        })?;
        self.next = scanned[0].next;
        Ok(())
    }

    /// Creates the ledger's topic unless it exists.
    pub fn create(&self, admin: &Admin) -> Result<()> {
        if admin.topic(self.name()).is_ok() {
            return Ok(());
        }
        let topic = NewTopic::new(self.name(), 1).set("cleanup.policy", "delete");
        match admin.create_topic(&topic.set("retention.ms", -1).set("retention.bytes", -1)) {
            Err(error) if error.kind() == ErrorKind::Denied => {
                Err(Error::Refused(format!("{error}, or have it created with one partition and retention.ms=-1")))
            }
            Err(error) if error.kind() != ErrorKind::TopicExists => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// The entries that record an action now, each small enough for one message.
    pub fn entries(&self, action: &Action, letters: &LetterSet, signature: &Signature) -> Vec<Entry> {
        self.entries_bridging(action, letters, &LetterSet::default(), signature)
    }

    /// Like [`entries`](Self::entries), with the neighbouring offsets that hold no letter.
    pub fn entries_bridging(
        &self,
        action: &Action,
        letters: &LetterSet,
        gaps: &LetterSet,
        signature: &Signature,
    ) -> Vec<Entry> {
        Entry::recording(action, letters, gaps, signature, self.topic_id.as_deref(), now_ms())
    }

    /// Queues an entry without blocking, in the producer's transaction if one is open.
    pub fn send(&self, producer: &mut Producer, entry: &Entry) -> siding_kafka::Result<()> {
        let value = entry.encode();
        let record = Outgoing { topic: self.name(), partition: Some(0), value: Some(&value), ..Outgoing::default() };
        producer.send(record, [], Self::TOKEN)
    }

    /// Writes entries and waits until the broker has them. The producer must have nothing else in flight.
    pub fn append(&self, producer: &mut Producer, entries: &[Entry]) -> Result<()> {
        let mut reports = Vec::new();
        for entry in entries {
            when_there_is_room(producer, &mut reports, |producer| self.send(producer, entry))?;
        }
        producer.flush(&mut reports)?;
        Ok(reports.into_iter().try_for_each(|report| report.result.map(drop))?)
    }
}

/// Calls `send` until the producer's queue takes the record.
#[inline]
pub(crate) fn when_there_is_room(
    producer: &mut Producer,
    reports: &mut Vec<Delivery>,
    mut send: impl FnMut(&mut Producer) -> siding_kafka::Result<()>,
) -> siding_kafka::Result<()> {
    loop {
        match send(producer) {
            Err(error) if error.kind() == ErrorKind::QueueFull => producer.wait(reports, Duration::from_millis(100)),
            sent => return sent,
        }
    }
}
