//! One scan: a cursor for each partition, which works through that partition's ranges.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use siding_core::{Offset, Record, TopicPartition};

use super::{METADATA_TIMEOUT, Reader, Scanned};
use crate::ffi::{Code, Message, Queue, Topic};
use crate::{Error, ErrorKind, Result};

/// A gap between ranges up to this many offsets is read through, since its records have probably been fetched already.
const NEAR: Offset = 2000;
/// After this long with nothing, the scan asks whether there is anything left to wait for.
const QUIET: Duration = Duration::from_millis(500);
const GIVE_UP_AFTER: Duration = Duration::from_secs(30);

pub(super) struct Scan<'a> {
    reader: &'a Reader,
    queue: &'a Queue,
    ranges: &'a [(TopicPartition, Range<Offset>)],
    progress: Vec<Scanned>,
    cursors: Vec<Cursor<'a>>,
    unfinished: usize,
    /// Cursors that must be started, or started again, before the next batch.
    to_start: Vec<usize>,
    /// Cursors that were told that their offset is out of range.
    to_check: Vec<usize>,
    /// The latest error that librdkafka may yet get over.
    setback: Option<Error>,
}

struct Cursor<'a> {
    partition: &'a TopicPartition,
    topic: &'a Topic,
    /// The ranges still to read, the current one last.
    ranges: Vec<usize>,
    /// While this is false, whatever arrives for the partition is left over from an earlier start.
    fetching: bool,
}

impl Cursor<'_> {
    fn stop(&mut self) {
        if std::mem::take(&mut self.fetching) {
            self.topic.stop(self.partition.partition);
        }
    }
}

impl Drop for Cursor<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}

impl<'a> Scan<'a> {
    pub fn new(reader: &'a Reader, queue: &'a Queue, ranges: &'a [(TopicPartition, Range<Offset>)]) -> Self {
        let progress: Vec<_> =
            ranges.iter().map(|(_, range)| Scanned { next: range.start.max(0), deleted: 0 }).collect();
        let mut order: Vec<usize> = (0..ranges.len()).filter(|&at| progress[at].next < ranges[at].1.end).collect();
        order.sort_by_key(|&at| (&ranges[at].0, ranges[at].1.start));
        let cursor = |same: &[usize]| {
            let partition = &ranges[same[0]].0;
            let topic = &reader.topics[&partition.topic].handle;
            Cursor { partition, topic, ranges: same.iter().rev().copied().collect(), fetching: false }
        };
        let cursors: Vec<_> = order.chunk_by(|&a, &b| ranges[a].0 == ranges[b].0).map(cursor).collect();
        let (unfinished, to_start) = (cursors.len(), (0..cursors.len()).collect());
        Self { reader, queue, ranges, progress, cursors, unfinished, to_start, to_check: Vec::new(), setback: None }
    }

    pub fn run(mut self, mut each: impl FnMut(&TopicPartition, Record) -> ControlFlow<()>) -> Result<Vec<Scanned>> {
        let source = |cursor: &Cursor<'_>| (cursor.topic.token(), cursor.partition.partition);
        let index: HashMap<_, _> = self.cursors.iter().map(source).zip(0..).collect();
        let queue = self.queue;
        let (mut latest_source, mut latest_cursor) = ((0, -1), None);
        let mut outcome = None;
        let mut quiet_since = None;
        while self.unfinished > 0 {
            self.start_cursors()?;
            let mut advanced = false;
            let mut take = |message: &Message<'_>| {
                let source = (message.topic_token(), message.partition());
                if source != latest_source {
                    (latest_source, latest_cursor) = (source, index.get(&source).copied());
                }
                if let (None, Some(cursor)) = (&outcome, latest_cursor) {
                    advanced |= message.code() == Code::NONE;
                    outcome = self.take(cursor, message, &mut each).break_value();
                }
            };
            // A batch call waits until it is full, so the waiting is done for one message.
            let silent =
                queue.consume(Queue::BATCH, Duration::ZERO, &mut take) == 0 && queue.consume(1, QUIET, &mut take) == 0;
            if let Some(outcome) = outcome {
                return outcome.map(|()| self.progress);
            }
            if advanced {
                quiet_since = None;
            } else if quiet_since.get_or_insert_with(Instant::now).elapsed() > GIVE_UP_AFTER {
                return Err(self.stalled());
            }
            if silent {
                self.check_all()?;
            } else if !self.to_check.is_empty() {
                let cursors = std::mem::take(&mut self.to_check);
                self.check(&cursors)?;
            }
        }
        Ok(self.progress)
    }

    #[inline]
    fn take(
        &mut self,
        cursor: usize,
        message: &Message<'_>,
        each: &mut impl FnMut(&TopicPartition, Record) -> ControlFlow<()>,
    ) -> ControlFlow<Result<()>> {
        if message.code() != Code::NONE {
            return self
                .take_event(cursor, message)
                .map_or_else(|error| ControlFlow::Break(Err(error)), ControlFlow::Continue);
        }
        let offset = message.offset();
        let Some(range) = self.reach(cursor, offset) else { return ControlFlow::Continue(()) };
        if offset < self.progress[range].next {
            return ControlFlow::Continue(());
        }
        let flow = each(self.cursors[cursor].partition, message.record());
        self.progress[range].next = offset + 1;
        self.reach(cursor, offset + 1);
        flow.map_break(Ok)
    }

    fn take_event(&mut self, cursor: usize, message: &Message<'_>) -> Result<()> {
        let offset = message.offset();
        if message.code() == Code::END_OF_PARTITION {
            while let Some(range) = self.reach(cursor, offset) {
                self.progress[range].next = self.progress[range].next.max(offset);
                self.finish_range(cursor, offset);
            }
            return Ok(());
        }
        let Some(&current) = self.cursors[cursor].ranges.last().filter(|_| self.cursors[cursor].fetching) else {
            return Ok(());
        };
        let error = message.error().reading(self.cursors[cursor].partition, offset);
        match error.kind() {
            ErrorKind::OutOfRange => {
                self.cursors[cursor].stop();
                self.to_check.push(cursor);
            }
            // The batch lies past this range. What follows it cannot be trusted, so any later range starts afresh.
            ErrorKind::UndecodableBatch if offset >= self.ranges[current].1.end => {
                self.progress[current].next = self.ranges[current].1.end;
                self.finish_range(cursor, Offset::MAX);
            }
            ErrorKind::UndecodableBatch => {
                return Err(error.advise("the batch that starts there is damaged, so read from past its end"));
            }
            ErrorKind::Denied => return Err(error),
            _ => self.setback = Some(error),
        }
        Ok(())
    }

    /// Notes that nothing below `offset` is still to come, and gives the range that is then being fetched.
    #[inline]
    fn reach(&mut self, cursor: usize, offset: Offset) -> Option<usize> {
        while self.cursors[cursor].fetching {
            let range = *self.cursors[cursor].ranges.last()?;
            let end = self.ranges[range].1.end;
            if offset < end {
                return Some(range);
            }
            self.progress[range].next = end;
            self.finish_range(cursor, end.min(offset));
        }
        None
    }

    /// Moves on to the next range. `position` is the lowest offset that the running fetch can still bring.
    #[cold]
    fn finish_range(&mut self, index: usize, position: Offset) {
        let cursor = &mut self.cursors[index];
        cursor.ranges.pop();
        match cursor.ranges.last() {
            Some(&range) if (0..=NEAR).contains(&(self.progress[range].next - position)) => {}
            Some(_) => {
                cursor.stop();
                self.to_start.push(index);
            }
            None => {
                cursor.stop();
                self.unfinished -= 1;
            }
        }
    }

    fn start_cursors(&mut self) -> Result<()> {
        for index in self.to_start.drain(..) {
            let cursor = &mut self.cursors[index];
            if let (false, Some(&range)) = (cursor.fetching, cursor.ranges.last()) {
                cursor.topic.start(cursor.partition.partition, self.progress[range].next, self.queue)?;
                cursor.fetching = true;
            }
        }
        Ok(())
    }

    /// Silence has causes that librdkafka never reports: the cluster or the topic is gone, or the offset lies inside an
    /// open transaction.
    fn check_all(&mut self) -> Result<()> {
        let waiting: Vec<usize> = (0..self.cursors.len()).filter(|&at| self.cursors[at].fetching).collect();
        self.check(&waiting)?;
        let mut topics: Vec<&Topic> = waiting.iter().map(|&at| self.cursors[at].topic).collect();
        topics.dedup_by_key(|topic| topic.token());
        topics.into_iter().try_for_each(|topic| self.reader.client.metadata(Some(topic), METADATA_TIMEOUT).map(drop))
    }

    /// Passes over what lies outside these cursors' partitions.
    fn check(&mut self, cursors: &[usize]) -> Result<()> {
        let partitions: Vec<_> = cursors.iter().map(|&at| self.cursors[at].partition.clone()).collect();
        for (&cursor, bounds) in cursors.iter().zip(self.reader.admin.bounds(&partitions, self.reader.isolation)?) {
            let bounds = match bounds {
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    self.setback = Some(error);
                    self.to_start.push(cursor);
                    continue;
                }
                bounds => bounds?,
            };
            while let Some(&range) = self.cursors[cursor].ranges.last() {
                let (progress, end) = (&mut self.progress[range], self.ranges[range].1.end);
                let first = bounds.start.min(end);
                // A running fetch may have brought records from before the deletion, and will say so if it has not.
                if first > progress.next && !self.cursors[cursor].fetching {
                    progress.deleted += first - progress.next;
                    progress.next = first;
                }
                if progress.next < end.min(bounds.end) {
                    self.to_start.push(cursor);
                    break;
                }
                self.finish_range(cursor, Offset::MAX);
            }
        }
        Ok(())
    }

    fn stalled(&mut self) -> Error {
        let error = self.setback.take().unwrap_or_else(|| self.reader.client.timed_out(GIVE_UP_AFTER));
        match self.cursors.iter().find_map(|cursor| Some((cursor.partition, *cursor.ranges.last()?))) {
            Some((partition, range)) if error.position().is_none() => {
                error.reading(partition, self.progress[range].next)
            }
            _ => error,
        }
    }
}
