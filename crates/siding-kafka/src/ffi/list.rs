//! Lists of partitions.

use std::ptr;
use std::sync::Arc;

use rdkafka_sys::{self as sys, rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_t};
use siding_core::{Offset, TopicPartition};

use super::{Code, Owned, c_string, slice, text};

pub(crate) struct List(Owned<rd_kafka_topic_partition_list_t>);

pub(crate) struct Entry {
    pub partition: TopicPartition,
    pub offset: Offset,
    pub metadata: Vec<u8>,
    pub code: Code,
}

impl List {
    pub fn of<'a>(partitions: impl IntoIterator<Item = &'a TopicPartition>) -> Self {
        Self::at(partitions.into_iter().map(|partition| (partition, sys::RD_KAFKA_OFFSET_INVALID.into())))
    }

    pub fn at<'a>(offsets: impl IntoIterator<Item = (&'a TopicPartition, Offset)>) -> Self {
        Self::noted(offsets.into_iter().map(|(partition, offset)| (partition, offset, &[][..])))
    }

    pub fn noted<'a>(commits: impl IntoIterator<Item = (&'a TopicPartition, Offset, &'a [u8])>) -> Self {
        // SAFETY: a new list is ours.
        let list = Self(unsafe {
            Owned::new(sys::rd_kafka_topic_partition_list_new(8), sys::rd_kafka_topic_partition_list_destroy)
        });
        for (partition, offset, metadata) in commits {
            let topic = c_string(&partition.topic);
            // SAFETY: the entry is valid until the next is added. The list frees its metadata, so librdkafka allocates it.
            unsafe {
                let entry = sys::rd_kafka_topic_partition_list_add(list.ptr(), topic.as_ptr(), partition.partition);
                (*entry).offset = offset;
                if !metadata.is_empty() {
                    (*entry).metadata = sys::rd_kafka_mem_malloc(ptr::null_mut(), metadata.len());
                    (*entry).metadata_size = metadata.len();
                    ptr::copy_nonoverlapping(metadata.as_ptr(), (*entry).metadata.cast(), metadata.len());
                }
            }
        }
        list
    }

    pub fn entries(&self) -> Vec<Entry> {
        // SAFETY: the list is live.
        unsafe { entries(self.ptr()) }
    }

    pub(super) fn ptr(&self) -> *mut rd_kafka_topic_partition_list_t {
        self.0.ptr
    }
}

/// # Safety
/// `list` is null or live.
pub(super) unsafe fn entries(list: *const rd_kafka_topic_partition_list_t) -> Vec<Entry> {
    if list.is_null() {
        return Vec::new();
    }
    let mut topic = Arc::from("");
    // SAFETY: a list has `cnt` live entries.
    unsafe { (0..(*list).cnt as usize).map(|index| entry((*list).elems.add(index), &mut topic)).collect() }
}

/// `topic` is the previous entry's, which this one shares if it can.
///
/// # Safety
/// `raw` is live.
pub(super) unsafe fn entry(raw: *const rd_kafka_topic_partition_t, topic: &mut Arc<str>) -> Entry {
    // SAFETY: promised by the caller. Everything is copied.
    unsafe {
        let name = text((*raw).topic);
        if **topic != *name {
            *topic = name.into();
        }
        Entry {
            partition: TopicPartition::new(topic.clone(), (*raw).partition),
            offset: (*raw).offset,
            metadata: slice((*raw).metadata.cast::<u8>(), (*raw).metadata_size).unwrap_or_default().to_vec(),
            code: Code::read(&raw const (*raw).err),
        }
    }
}
