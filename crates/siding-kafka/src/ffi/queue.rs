//! Queues and the events on them.

use std::marker::PhantomData;
use std::ptr;
use std::time::Duration;

use rdkafka_sys::{self as sys, rd_kafka_queue_t};
use siding_core::TopicPartition;

use super::client::on_queue_filled;
use super::{Client, Code, Entry, Owned, c_string, code, list, millis, text};
use crate::{Error, Result};

pub(crate) struct Queue {
    pub(super) handle: Owned<rd_kafka_queue_t>,
    client: Client,
}

// SAFETY: a queue has its own lock.
unsafe impl Send for Queue {}
// SAFETY: as above.
unsafe impl Sync for Queue {}

impl Client {
    pub fn new_queue(&self) -> Queue {
        // SAFETY: the client is live, and the reference that comes back is ours.
        unsafe { self.own_queue(sys::rd_kafka_queue_new(self.ptr())) }
    }

    /// Errors and delivery reports.
    pub fn main_queue(&self) -> Queue {
        // SAFETY: as in `new_queue`.
        unsafe { self.own_queue(sys::rd_kafka_queue_get_main(self.ptr())) }
    }

    /// A group's events, joined by those of the main queue. Polling it satisfies `max.poll.interval.ms`.
    pub fn group_queue(&self) -> Option<Queue> {
        // SAFETY: as in `new_queue`. A client with no group gives null.
        let queue = unsafe {
            sys::rd_kafka_poll_set_consumer(self.ptr());
            self.own_queue(sys::rd_kafka_queue_get_consumer(self.ptr()))
        };
        (!queue.handle.ptr.is_null()).then_some(queue)
    }

    /// # Safety
    /// `queue` is null, or a reference of ours to a queue of this client.
    unsafe fn own_queue(&self, queue: *mut rd_kafka_queue_t) -> Queue {
        // SAFETY: promised by the caller.
        Queue { handle: unsafe { Owned::new(queue, sys::rd_kafka_queue_destroy) }, client: self.clone() }
    }
}

impl Queue {
    /// Wakes the client's waker whenever this queue stops being empty.
    pub fn waking(self) -> Self {
        // SAFETY: the callback needs only the client, which outlives the queue.
        unsafe { sys::rd_kafka_queue_cb_event_enable(self.handle.ptr, Some(on_queue_filled), ptr::null_mut()) };
        self
    }

    /// Sends a partition's records here. librdkafka undoes this whenever the partition stops.
    pub fn capture(&self, partition: &TopicPartition) {
        let topic = c_string(&partition.topic);
        // SAFETY: both queues are live, and forwarding holds a reference of its own.
        unsafe {
            let source = sys::rd_kafka_queue_get_partition(self.client.ptr(), topic.as_ptr(), partition.partition);
            let source = self.client.own_queue(source);
            if !source.handle.ptr.is_null() {
                sys::rd_kafka_queue_forward(source.handle.ptr, self.handle.ptr);
            }
        }
    }

    pub fn poll(&self, timeout: Duration) -> Option<Event<'_>> {
        // SAFETY: the queue is live, and the event is ours.
        let handle = unsafe {
            Owned::new(sys::rd_kafka_queue_poll(self.handle.ptr, millis(timeout)), sys::rd_kafka_event_destroy)
        };
        (!handle.ptr.is_null()).then_some(Event { handle, queue: PhantomData })
    }

    /// Empties a main queue whose errors the observer has already heard.
    pub fn discard_events(&self) {
        while self.poll(Duration::ZERO).is_some() {}
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EventKind {
    Deliveries,
    Error,
    Rebalance,
    Commit,
    Record,
    Other,
}

pub(crate) struct Event<'queue> {
    pub(super) handle: Owned<sys::rd_kafka_event_t>,
    queue: PhantomData<&'queue Queue>,
}

impl Event<'_> {
    pub fn kind(&self) -> EventKind {
        // SAFETY: the event is live.
        match unsafe { sys::rd_kafka_event_type(self.handle.ptr) } {
            sys::RD_KAFKA_EVENT_DR => EventKind::Deliveries,
            sys::RD_KAFKA_EVENT_ERROR => EventKind::Error,
            sys::RD_KAFKA_EVENT_REBALANCE => EventKind::Rebalance,
            sys::RD_KAFKA_EVENT_OFFSET_COMMIT => EventKind::Commit,
            sys::RD_KAFKA_EVENT_FETCH => EventKind::Record,
            _ => EventKind::Other,
        }
    }

    pub fn code(&self) -> Code {
        // SAFETY: the event is live.
        unsafe { code::rd_kafka_event_error(self.handle.ptr) }
    }

    pub fn text(&self) -> String {
        // SAFETY: the event is live, and its text is copied.
        unsafe { text(sys::rd_kafka_event_error_string(self.handle.ptr)) }.into_owned()
    }

    pub fn result(&self) -> Result<()> {
        if self.code() == Code::NONE { Ok(()) } else { Err(Error::from_code(self.code(), &self.text())) }
    }

    /// The partitions of a rebalance or a commit.
    pub fn partitions(&self) -> Vec<Entry> {
        // SAFETY: the list is null or belongs to the event.
        unsafe { list::entries(sys::rd_kafka_event_topic_partition_list(self.handle.ptr)) }
    }
}
