//! Where a member stands in each of its partitions.
//!
//! The position is kept here and not left to librdkafka, which repeats records when a rebalance pauses a partition
//! in the middle of a batch, and refuses to seek one that has not started yet or has run out of range.

use std::time::Duration;

use siding_core::{Offset, TopicPartition};

use super::{Fetched, Source};
use crate::ffi::{Client, Code, List, Message, Queue, Topic};
use crate::{ErrorKind, Result};

pub(super) struct Partitions {
    topics: Vec<Subscribed>,
    records: Queue,
    client: Client,
    /// Some partition needs a call to librdkafka before it can go on.
    unsettled: bool,
}

struct Subscribed {
    handle: Topic,
    /// By partition number.
    slots: Vec<Option<Slot>>,
}

struct Slot {
    partition: TopicPartition,
    /// Nothing below this is handed over.
    next: Offset,
    state: State,
    paused: bool,
    /// librdkafka has stopped fetching, and only a new assignment starts it again.
    dead: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// The group has given it to this member, and the caller has yet to say where it starts.
    Offered,
    Flowing,
    /// librdkafka must be moved to `next`, and whatever it brings until then is stale.
    Moving,
    /// An error was handed over, and the caller must seek.
    Halted,
}

impl Partitions {
    pub fn new(client: &Client, topics: &[impl AsRef<str>]) -> Result<Self> {
        let subscribe = |name: &str| Ok(Subscribed { handle: client.topic(name)?, slots: Vec::new() });
        let topics = topics.iter().map(|name| subscribe(name.as_ref())).collect::<Result<_>>()?;
        Ok(Self { topics, records: client.new_queue().waking(), client: client.clone(), unsettled: false })
    }

    pub fn is_unsettled(&self) -> bool {
        self.unsettled
    }

    pub fn owns(&self, partition: &TopicPartition) -> bool {
        let topic = self.topics.iter().find(|topic| topic.handle.name == partition.topic);
        topic.and_then(|topic| topic.slots.get(partition.partition as usize)).is_some_and(Option::is_some)
    }

    pub fn topic_named_in(&self, text: &str) -> Option<&str> {
        let names = self.topics.iter().map(|topic| &*topic.handle.name);
        names.filter(|name| text.contains(name)).max_by_key(|name| name.len())
    }

    pub fn offer(&mut self, partitions: &[TopicPartition]) {
        for partition in partitions {
            self.insert(partition, 0, State::Offered);
        }
    }

    pub fn assign(&mut self, offsets: &[(TopicPartition, Offset)]) -> Result<()> {
        for (partition, offset) in offsets {
            self.insert(partition, *offset, State::Flowing);
        }
        self.start(offsets)
    }

    pub fn unassign(&mut self, partitions: &[TopicPartition]) -> Result<()> {
        let started: Vec<&TopicPartition> = (partitions.iter())
            .filter(|partition| {
                self.place(partition).and_then(Option::take).is_some_and(|slot| slot.state != State::Offered)
            })
            .collect();
        self.client.unassign(&List::of(started))
    }

    pub fn pause(&mut self, partition: &TopicPartition) {
        if self.slot(partition).is_some_and(|slot| !std::mem::replace(&mut slot.paused, true)) {
            self.client.pause(List::of([partition]));
        }
    }

    pub fn resume(&mut self, partition: &TopicPartition) {
        let Some(slot) = self.slot(partition).filter(|slot| slot.paused) else { return };
        slot.paused = false;
        // A seek also wakes the fetcher, which a resume alone leaves asleep for up to a second.
        if slot.state != State::Halted {
            slot.state = State::Moving;
            self.unsettled = true;
        }
    }

    pub fn seek(&mut self, partition: &TopicPartition, offset: Offset) {
        if let Some(slot) = self.slot(partition) {
            (slot.next, slot.state) = (offset, State::Moving);
            self.unsettled = true;
        }
    }

    #[inline]
    pub fn fetch(&mut self, max: usize, mut each: impl FnMut(Source<'_>, Fetched)) -> bool {
        let Self { topics, records, client, unsettled } = self;
        let mut topic_index = 0;
        let mut take = |message: &Message<'_>| {
            let is_its = |topic: &Subscribed| topic.handle.token() == message.topic_token();
            if !topics.get(topic_index).is_some_and(is_its) {
                topic_index = topics.iter().position(is_its).unwrap_or(usize::MAX);
            }
            let slot = topics.get_mut(topic_index).and_then(|topic| topic.slots.get_mut(message.partition() as usize));
            let Some(Some(slot)) = slot else { return };
            let fetched = if message.code() != Code::NONE {
                let fetched = slot.take_event(message, client);
                *unsettled |= slot.state == State::Moving;
                fetched
            } else if slot.state == State::Flowing && !slot.paused && message.offset() >= slot.next {
                slot.next = message.offset() + 1;
                Some(Fetched::Record(message.record()))
            } else {
                None
            };
            if let Some(fetched) = fetched {
                each(Source { partition: &slot.partition, topic_index }, fetched);
            }
        };
        let mut room = max;
        while room > 0 {
            let asked = room.min(Queue::BATCH);
            if records.consume(asked, Duration::ZERO, &mut take) < asked {
                return false;
            }
            room -= asked;
        }
        true
    }

    /// Moves librdkafka to where each partition should be. What it refuses is tried again at the next call.
    pub fn settle(&mut self, may_restart: bool) -> Result<()> {
        if !std::mem::take(&mut self.unsettled) {
            return Ok(());
        }
        let (mut to_seek, mut to_restart) = (Vec::new(), Vec::new());
        let slots = self.topics.iter_mut().flat_map(|topic| &mut topic.slots).flatten();
        for slot in slots.filter(|slot| slot.state == State::Moving && !slot.paused) {
            if !slot.dead {
                to_seek.push((slot.partition.clone(), slot.next));
            } else if may_restart {
                (slot.state, slot.dead) = (State::Flowing, false);
                to_restart.push((slot.partition.clone(), slot.next));
            } else {
                self.unsettled = true;
            }
        }
        if !to_restart.is_empty() {
            self.client.unassign(&names(&to_restart))?;
            self.start(&to_restart)?;
        }
        if !to_seek.is_empty() {
            self.client.resume(names(&to_seek));
            let mut list = positions(&to_seek);
            let answered = self.client.seek(&mut list).is_ok();
            for entry in list.entries() {
                match self.slot(&entry.partition) {
                    Some(slot) if answered && entry.code == Code::NONE => slot.state = State::Flowing,
                    _ => self.unsettled = true,
                }
            }
        }
        Ok(())
    }

    fn start(&self, offsets: &[(TopicPartition, Offset)]) -> Result<()> {
        // Before, so that no record reaches the group's queue. After, since a stop still under way undoes it.
        let capture = || offsets.iter().for_each(|(partition, _)| self.records.capture(partition));
        capture();
        // librdkafka would keep a pause from an earlier assignment.
        self.client.resume(names(offsets));
        self.client.assign(&positions(offsets))?;
        capture();
        Ok(())
    }

    fn insert(&mut self, partition: &TopicPartition, next: Offset, state: State) {
        if let Some(place) = self.place(partition) {
            *place = Some(Slot { partition: partition.clone(), next, state, paused: false, dead: false });
        }
    }

    fn slot(&mut self, partition: &TopicPartition) -> Option<&mut Slot> {
        self.place(partition)?.as_mut().filter(|slot| slot.state != State::Offered)
    }

    fn place(&mut self, partition: &TopicPartition) -> Option<&mut Option<Slot>> {
        let slots = &mut self.topics.iter_mut().find(|topic| topic.handle.name == partition.topic)?.slots;
        let number = usize::try_from(partition.partition).ok()?;
        if slots.len() <= number {
            slots.resize_with(number + 1, || None);
        }
        Some(&mut slots[number])
    }
}

impl Slot {
    #[cold]
    fn take_event(&mut self, message: &Message<'_>, client: &Client) -> Option<Fetched> {
        let offset = message.offset();
        let flowing = self.state == State::Flowing && !self.paused;
        if message.code() == Code::END_OF_PARTITION {
            if !flowing || offset < self.next {
                return None;
            }
            self.next = offset;
            return Some(Fetched::End(offset));
        }
        let offset = if offset < 0 { self.next } else { offset };
        let error = message.error().reading(&self.partition, offset);
        match error.kind() {
            ErrorKind::OutOfRange if self.state != State::Offered => {
                self.dead = true;
                // This error outlives a seek, so it may be about an older position. If not, it will come again.
                if !flowing || (offset != self.next && !error.reason().contains("truncation")) {
                    if self.state == State::Flowing {
                        self.state = State::Moving;
                    }
                    return None;
                }
                self.state = State::Halted;
            }
            _ if !flowing => return None,
            ErrorKind::UndecodableBatch => {
                // librdkafka would fetch it twice a second for ever, or go on from the wrong place.
                client.pause(List::of([&self.partition]));
                self.state = State::Halted;
            }
            _ => {}
        }
        Some(Fetched::Error(offset, error))
    }
}

fn names(offsets: &[(TopicPartition, Offset)]) -> List {
    List::of(offsets.iter().map(|(partition, _)| partition))
}

fn positions(offsets: &[(TopicPartition, Offset)]) -> List {
    List::at(offsets.iter().map(|(partition, offset)| (partition, *offset)))
}
