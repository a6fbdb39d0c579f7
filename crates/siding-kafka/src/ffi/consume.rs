//! Consumer calls. Those that wait do so only for librdkafka's main thread, never for the network.

use std::ptr;

use rdkafka_sys as sys;
use siding_core::Offset;

use super::{Client, Code, List, Queue, Topic, code};
use crate::{Error, Result};

const MAIN_THREAD_TIMEOUT_MS: i32 = 5000;

/// The consumer that needs no group.
impl Topic {
    pub fn start(&self, partition: i32, offset: Offset, queue: &Queue) -> Result<()> {
        // SAFETY: the topic and the queue are live.
        match unsafe { sys::rd_kafka_consume_start_queue(self.handle.ptr, partition, offset, queue.handle.ptr) } {
            0 => Ok(()),
            _ => Err(Error::from_code(Code::UNKNOWN_PARTITION, "")),
        }
    }

    /// Must follow each `start` once.
    pub fn stop(&self, partition: i32) {
        // SAFETY: the topic is live.
        unsafe { sys::rd_kafka_consume_stop(self.handle.ptr, partition) };
    }
}

impl Client {
    pub fn subscribe(&self, topics: &List) -> Result<()> {
        // SAFETY: the client is live, and the list is copied.
        Code::of(unsafe { sys::rd_kafka_subscribe(self.ptr(), topics.ptr()) }).check("")
    }

    pub fn assign(&self, offsets: &List) -> Result<()> {
        // SAFETY: as in `subscribe`, and the error is ours.
        unsafe { code::owned(sys::rd_kafka_incremental_assign(self.ptr(), offsets.ptr())) }
    }

    pub fn unassign(&self, partitions: &List) -> Result<()> {
        // SAFETY: as in `assign`.
        unsafe { code::owned(sys::rd_kafka_incremental_unassign(self.ptr(), partitions.ptr())) }
    }

    pub fn assignment_lost(&self) -> bool {
        // SAFETY: the client is live.
        unsafe { sys::rd_kafka_assignment_lost(self.ptr()) != 0 }
    }

    pub fn pause(&self, partitions: List) {
        // SAFETY: the client is live, and the list is ours to have written to.
        unsafe { sys::rd_kafka_pause_partitions(self.ptr(), partitions.ptr()) };
    }

    pub fn resume(&self, partitions: List) {
        // SAFETY: as in `pause`.
        unsafe { sys::rd_kafka_resume_partitions(self.ptr(), partitions.ptr()) };
    }

    /// Leaves each partition's result in the list.
    pub fn seek(&self, offsets: &mut List) -> Result<()> {
        // SAFETY: as in `pause`, and the error is ours.
        unsafe { code::owned(sys::rd_kafka_seek_partitions(self.ptr(), offsets.ptr(), MAIN_THREAD_TIMEOUT_MS)) }
    }

    /// The result comes as an event on `queue`.
    pub fn commit(&self, offsets: &List, queue: &Queue) -> Result<()> {
        // SAFETY: the client and the queue are live, and the list is copied.
        let code =
            unsafe { sys::rd_kafka_commit_queue(self.ptr(), offsets.ptr(), queue.handle.ptr, None, ptr::null_mut()) };
        Code::of(code).check("")
    }

    pub fn start_close(&self, queue: &Queue) -> Result<()> {
        // SAFETY: the client and the queue are live, and the error is ours.
        unsafe { code::owned(sys::rd_kafka_consumer_close_queue(self.ptr(), queue.handle.ptr)) }
    }

    pub fn is_closed(&self) -> bool {
        // SAFETY: the client is live.
        unsafe { sys::rd_kafka_consumer_closed(self.ptr()) != 0 }
    }
}
