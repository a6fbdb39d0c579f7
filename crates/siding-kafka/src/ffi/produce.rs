//! Producer calls and delivery reports.

use std::ffi::c_void;
use std::ptr;
use std::time::Duration;

use rdkafka_sys::rd_kafka_vtype_t::*;
use rdkafka_sys::{self as sys, rd_kafka_vu_s__bindgen_ty_1 as Argument};
use siding_core::Header;

use super::{Client, Code, Event, Owned, Topic, code, millis, text};
use crate::{Error, Outgoing, Result, Written};

const BY_KEY: i32 = -1;
const _: () = assert!(size_of::<*mut c_void>() >= size_of::<u64>(), "a token travels as a pointer");

/// A null pointer for `None`, and never for an empty slice.
#[inline]
fn parts(bytes: Option<&[u8]>) -> (*mut c_void, usize) {
    bytes.map_or((ptr::null_mut(), 0), |bytes| (bytes.as_ptr().cast_mut().cast(), bytes.len()))
}

impl Client {
    #[inline]
    pub fn produce<'h>(
        &self,
        topic: &Topic,
        record: &Outgoing<'_>,
        headers: impl Iterator<Item = Header<'h>>,
        token: u64,
    ) -> Result<()> {
        let mut list = Owned { ptr: ptr::null_mut(), free: sys::rd_kafka_headers_destroy };
        for header in headers {
            let (name, (value, size)) = (header.name, parts(header.value));
            // SAFETY: the list is ours, and the name and value are copied.
            unsafe {
                if list.ptr.is_null() {
                    list.ptr = sys::rd_kafka_headers_new(8);
                }
                sys::rd_kafka_header_add(list.ptr, name.as_ptr().cast(), name.len() as isize, value, size as isize);
            }
        }
        let memory = |(ptr, size)| Argument { mem: sys::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 { ptr, size } };
        let argument = |vtype, u| sys::rd_kafka_vu_t { vtype, u };
        let arguments = [
            argument(RD_KAFKA_VTYPE_RKT, Argument { rkt: topic.handle.ptr }),
            argument(RD_KAFKA_VTYPE_PARTITION, Argument { i32_: record.partition.unwrap_or(BY_KEY) }),
            argument(RD_KAFKA_VTYPE_MSGFLAGS, Argument { i: sys::RD_KAFKA_MSG_F_COPY }),
            argument(RD_KAFKA_VTYPE_KEY, memory(parts(record.key))),
            argument(RD_KAFKA_VTYPE_VALUE, memory(parts(record.value))),
            argument(RD_KAFKA_VTYPE_TIMESTAMP, Argument { i64_: record.timestamp.unwrap_or(0).max(0) }),
            argument(RD_KAFKA_VTYPE_OPAQUE, Argument { ptr: ptr::without_provenance_mut(token as usize) }),
            argument(RD_KAFKA_VTYPE_HEADERS, Argument { headers: list.ptr }),
        ];
        // SAFETY: each argument matches its type, the key and value are copied, and the error is ours.
        unsafe { code::owned(sys::rd_kafka_produceva(self.ptr(), arguments.as_ptr(), arguments.len())) }?;
        // The message has taken the headers over.
        list.ptr = ptr::null_mut();
        Ok(())
    }

    /// Fails every record that has not been sent yet.
    pub fn purge_unsent(&self) {
        // SAFETY: the client is live.
        unsafe { sys::rd_kafka_purge(self.ptr(), sys::RD_KAFKA_PURGE_F_QUEUE | sys::RD_KAFKA_PURGE_F_NON_BLOCKING) };
    }

    pub fn init_transactions(&self, timeout: Duration) -> Step {
        // SAFETY: the client is live, and the error is ours.
        unsafe { Step::of(sys::rd_kafka_init_transactions(self.ptr(), millis(timeout))) }
    }

    pub fn begin_transaction(&self) -> Step {
        // SAFETY: as in `init_transactions`.
        unsafe { Step::of(sys::rd_kafka_begin_transaction(self.ptr())) }
    }

    pub fn commit_transaction(&self, timeout: Duration) -> Step {
        // SAFETY: as in `init_transactions`.
        unsafe { Step::of(sys::rd_kafka_commit_transaction(self.ptr(), millis(timeout))) }
    }

    pub fn abort_transaction(&self, timeout: Duration) -> Step {
        // SAFETY: as in `init_transactions`.
        unsafe { Step::of(sys::rd_kafka_abort_transaction(self.ptr(), millis(timeout))) }
    }
}

/// How a transactional call went.
pub(crate) enum Step {
    Ended(Result<()>),
    /// It goes on in the background, held up by this. The same call again resumes it.
    Pending(Error),
}

impl Step {
    /// # Safety
    /// `error` is null or ours to free.
    unsafe fn of(error: *mut sys::rd_kafka_error_t) -> Self {
        // SAFETY: promised by the caller.
        let (resumable, result) =
            unsafe { (!error.is_null() && sys::rd_kafka_error_is_retriable(error) != 0, code::owned(error)) };
        match result {
            Err(error) if resumable && error.is_transient() => Self::Pending(error),
            result => Self::Ended(result),
        }
    }
}

impl Event<'_> {
    /// Hands over the token and result of each delivery report. A failure comes with its topic's name.
    #[inline]
    pub fn deliveries(&self, mut each: impl FnMut(u64, Result<Written, (Error, &str)>)) {
        // SAFETY: the messages and their topics belong to the event.
        unsafe {
            loop {
                let message = sys::rd_kafka_event_message_next(self.handle.ptr);
                if message.is_null() {
                    return;
                }
                let token = (*message)._private.addr() as u64;
                match Code::read(&raw const (*message).err) {
                    Code::NONE => {
                        each(token, Ok(Written { partition: (*message).partition, offset: (*message).offset }));
                    }
                    code => {
                        // Not `rd_kafka_message_produce_errstr`: it points into a reply that is already freed.
                        let error = Error::from_code(code, "");
                        each(token, Err((error, &text(sys::rd_kafka_topic_name((*message).rkt)))));
                    }
                }
            }
        }
    }
}
