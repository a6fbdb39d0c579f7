//! Fetched messages.

use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr;
use std::time::Duration;

use rdkafka_sys::{self as sys, rd_kafka_headers_t, rd_kafka_message_t};
use siding_core::{Header, Offset, Record};

use super::{Code, Queue, millis, slice, text};
use crate::{Error, wire};

/// Headers up to this many are gathered on the stack.
const FEW_HEADERS: usize = 24;

impl Queue {
    /// The most that one call of `consume` hands over.
    pub const BATCH: usize = 512;

    /// Hands over up to `max` messages and says how many. It waits all of `timeout` unless it gets that many.
    #[inline]
    pub fn consume(&self, max: usize, timeout: Duration, mut each: impl FnMut(&Message<'_>)) -> usize {
        let mut batch = [MaybeUninit::<*mut rd_kafka_message_t>::uninit(); Self::BATCH];
        let (into, max) = (batch.as_mut_ptr().cast(), max.min(Self::BATCH));
        // SAFETY: the queue is live and holds only a consumer's messages, and `batch` has room for `max`.
        let count = unsafe { sys::rd_kafka_consume_batch_queue(self.handle.ptr, millis(timeout), into, max) };
        let count = usize::try_from(count).unwrap_or(0);
        // SAFETY: that many were written, and each is ours.
        let mut messages = batch[..count].iter().map(|raw| Message(unsafe { raw.assume_init() }, PhantomData));
        // Should `each` panic, the rest must still be freed, or the client could never be destroyed.
        let rest = Drain(&mut messages);
        for message in &mut *rest.0 {
            each(&message);
        }
        count
    }
}

struct Drain<'a, I: Iterator>(&'a mut I);

impl<I: Iterator> Drop for Drain<'_, I> {
    fn drop(&mut self) {
        self.0.for_each(drop);
    }
}

/// A record, or with a code other than `NONE` an event of its partition.
pub(crate) struct Message<'queue>(*mut rd_kafka_message_t, PhantomData<&'queue Queue>);

impl Message<'_> {
    #[inline]
    pub fn code(&self) -> Code {
        // SAFETY: the message is live.
        unsafe { Code::read(&raw const (*self.0).err) }
    }

    #[inline]
    pub fn topic_token(&self) -> usize {
        // SAFETY: the message is live.
        unsafe { (*self.0).rkt.addr() }
    }

    #[inline]
    pub fn partition(&self) -> i32 {
        // SAFETY: the message is live.
        unsafe { (*self.0).partition }
    }

    #[inline]
    pub fn offset(&self) -> Offset {
        // SAFETY: the message is live.
        unsafe { (*self.0).offset }
    }

    pub fn error(&self) -> Error {
        // SAFETY: the message is live, and its text is copied.
        Error::from_code(self.code(), &unsafe { text(sys::rd_kafka_message_errstr(self.0)) })
    }

    #[inline]
    pub fn record(&self) -> Record {
        let raw = self.0;
        // SAFETY: the key, the value and the headers belong to the message, and are copied before this returns.
        unsafe {
            let key = slice((*raw).key.cast::<u8>(), (*raw).key_len);
            let value = slice((*raw).payload.cast::<u8>(), (*raw).len);
            let timestamp = Some(sys::rd_kafka_message_timestamp(raw, ptr::null_mut())).filter(|&time| time != -1);
            let record = |headers: &[Header<'_>]| Record::new(self.offset(), timestamp, key, value, headers);

            let mut few = [Header { name: &[], value: None }; FEW_HEADERS];
            if let Some(count) = value.and_then(|value| wire::headers(unparsed_headers(raw, value)?, &mut few)) {
                return record(&few[..count]);
            }
            let mut headers = ptr::null_mut();
            if Code::of(sys::rd_kafka_message_headers(raw, &mut headers)) != Code::NONE {
                return record(&[]);
            }
            let count = sys::rd_kafka_header_cnt(headers);
            if count > FEW_HEADERS {
                return record(&(0..count).map(|index| header(headers, index)).collect::<Vec<_>>());
            }
            for (index, slot) in few[..count].iter_mut().enumerate() {
                *slot = header(headers, index);
            }
            record(&few[..count])
        }
    }
}

impl Drop for Message<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the message is ours.
        unsafe { sys::rd_kafka_message_destroy(self.0) }
    }
}

/// How `rd_kafka_msg_t` begins for a fetched message. The whole is larger.
#[repr(C)]
struct Fetched {
    message: rd_kafka_message_t,
    link: [usize; 2],
    flags_and_time_type: [i32; 2],
    timestamp: i64,
    parsed_headers: usize,
    status_and_broker: [i32; 2],
    headers_len: i32,
    headers: *const u8,
}

/// A message's headers as they came. librdkafka's own parser allocates for each one, which is a fifth of a scan's time.
///
/// # Safety
/// `raw` is a fetched message that lives for `'a`, and `value` is its value.
#[inline]
unsafe fn unparsed_headers<'a>(raw: *const rd_kafka_message_t, value: &[u8]) -> Option<&'a [u8]> {
    let raw = raw.cast::<Fetched>();
    // SAFETY: promised by the caller. Headers follow the value on the wire, so the struct is believed only if it says so.
    unsafe {
        let (start, len) = ((*raw).headers, usize::try_from((*raw).headers_len).ok()?);
        (start == value.as_ptr_range().end).then(|| std::slice::from_raw_parts(start, len))
    }
}

/// The fields of `rd_kafka_header_t` that lie just before its name.
#[repr(C)]
struct BeforeName {
    value_size: usize,
    name_size: usize,
    value: *const c_void,
}

/// # Safety
/// `headers` lives for `'a` and has more than `index` entries.
#[inline]
unsafe fn header<'a>(headers: *const rd_kafka_headers_t, index: usize) -> Header<'a> {
    let (mut name, mut value, mut size) = (ptr::null::<c_char>(), ptr::null(), 0);
    // SAFETY: promised by the caller. The getter gives no length for a name, which would cut it at a NUL, so that is
    // read from the struct that the name ends. The struct is believed only if its other fields match the getter's.
    unsafe {
        sys::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size);
        let before = name.cast::<BeforeName>().sub(1).read_unaligned();
        let name = if before.value == value && before.value_size == size {
            std::slice::from_raw_parts(name.cast(), before.name_size)
        } else {
            CStr::from_ptr(name).to_bytes()
        };
        Header { name, value: slice(value.cast::<u8>(), size) }
    }
}
