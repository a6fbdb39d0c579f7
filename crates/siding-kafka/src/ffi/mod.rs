//! Small owners of librdkafka's objects. Every function that this module exports is safe to call.
//!
//! Queues and topics keep their [`Client`] alive, and events and messages borrow their queue, which gives the order of
//! destruction that librdkafka demands.

mod admin_reply;
mod admin_request;
mod client;
mod code;
mod consume;
mod list;
mod message;
mod metadata;
mod mock;
mod produce;
mod queue;
mod token;

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int};
use std::time::Duration;

pub(crate) use admin_request::Request;
pub(crate) use client::{Client, Config, Refusal, Topic, WeakClient};
pub(crate) use code::Code;
pub(crate) use list::{Entry, List};
pub(crate) use message::Message;
pub(crate) use mock::Mock;
pub(crate) use produce::Step;
pub(crate) use queue::{Event, EventKind, Queue};

/// A C object and the function that frees it.
struct Owned<T> {
    ptr: *mut T,
    free: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// # Safety
    /// `ptr` is null, or is ours to pass to `free` once.
    unsafe fn new(ptr: *mut T, free: unsafe extern "C" fn(*mut T)) -> Self {
        Self { ptr, free }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.ptr.is_null() {
            // SAFETY: promised to `new`.
            unsafe { (self.free)(self.ptr) }
        }
    }
}

/// Room for a message that C writes.
struct ErrorText([u8; Self::SIZE]);

impl ErrorText {
    const SIZE: usize = 512;

    fn new() -> Self {
        Self([0; Self::SIZE])
    }

    fn ptr(&mut self) -> *mut c_char {
        self.0.as_mut_ptr().cast()
    }

    fn read(&self) -> String {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default().to_string_lossy().into_owned()
    }
}

/// Names are checked before they get here. One with a NUL would become empty, which no call accepts.
fn c_string(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

/// # Safety
/// `ptr` is null, or a C string that lives for `'a`.
unsafe fn text<'a>(ptr: *const c_char) -> Cow<'a, str> {
    // SAFETY: promised by the caller.
    if ptr.is_null() { Cow::Borrowed("") } else { unsafe { CStr::from_ptr(ptr) }.to_string_lossy() }
}

/// # Safety
/// `ptr` is null, or `len` items that live for `'a`.
#[inline]
unsafe fn slice<'a, T>(ptr: *const T, len: usize) -> Option<&'a [T]> {
    // SAFETY: promised by the caller.
    (!ptr.is_null()).then(|| unsafe { std::slice::from_raw_parts(ptr, len) })
}

fn millis(duration: Duration) -> c_int {
    duration.as_millis().try_into().unwrap_or(c_int::MAX)
}
