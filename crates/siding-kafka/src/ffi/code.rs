//! Error codes, as integers. The bindings make them a closed enum, which a code from a newer broker would violate.

use std::ffi::{c_char, c_int};

use rdkafka_sys::rd_kafka_resp_err_t::{self as Known, *};
use rdkafka_sys::{self as sys, rd_kafka_error_t};

use super::{Owned, text};
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Code(c_int);

// The functions that can pass on a number from a broker, declared again with an integer in place of the enum.
unsafe extern "C" {
    safe fn rd_kafka_err2str(code: Code) -> *const c_char;
    fn rd_kafka_error_code(error: *const rd_kafka_error_t) -> Code;
    pub(super) fn rd_kafka_event_error(event: *mut sys::rd_kafka_event_t) -> Code;
    pub(super) fn rd_kafka_fatal_error(client: *mut sys::rd_kafka_t, text: *mut c_char, size: usize) -> Code;
    pub(super) fn rd_kafka_topic_result_error(result: *const sys::rd_kafka_topic_result_t) -> Code;
    pub(super) fn rd_kafka_ConfigResource_error(resource: *const sys::rd_kafka_ConfigResource_t) -> Code;
    pub(super) fn rd_kafka_ConfigEntry_source(entry: *const sys::rd_kafka_ConfigEntry_t) -> c_int;
    pub(super) fn rd_kafka_list_groups(
        client: *mut sys::rd_kafka_t,
        only: *const c_char,
        list: *mut *const sys::bindings::rd_kafka_group_list,
        timeout_ms: c_int,
    ) -> Code;
    pub(super) fn rd_kafka_metadata(
        client: *mut sys::rd_kafka_t,
        all_topics: c_int,
        only: *mut sys::rd_kafka_topic_t,
        metadata: *mut *const sys::bindings::rd_kafka_metadata,
        timeout_ms: c_int,
    ) -> Code;
}

impl Code {
    pub const NONE: Self = Self::of(RD_KAFKA_RESP_ERR_NO_ERROR);
    pub const END_OF_PARTITION: Self = Self::of(RD_KAFKA_RESP_ERR__PARTITION_EOF);
    pub const UNKNOWN_PARTITION: Self = Self::of(RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION);
    pub const UNKNOWN_TOPIC: Self = Self::of(RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC);
    pub const ASSIGN: Self = Self::of(RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS);
    pub const NO_CONNECTION: Self = Self::of(RD_KAFKA_RESP_ERR__TRANSPORT);
    pub const TIMED_OUT: Self = Self::of(RD_KAFKA_RESP_ERR__TIMED_OUT);
    pub const UNSUPPORTED: Self = Self::of(RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE);
    pub const TOPIC_DENIED: Self = Self::of(RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED);
    pub const GROUP_DENIED: Self = Self::of(RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED);

    pub(super) const fn of(known: Known) -> Self {
        Self(known as c_int)
    }

    /// # Safety
    /// `field` points to a live struct's error code.
    #[inline]
    pub(super) unsafe fn read(field: *const Known) -> Self {
        // SAFETY: the enum is an `int` in C.
        unsafe { field.cast::<Self>().read() }
    }

    pub fn check(self, text: &str) -> Result<()> {
        if self == Self::NONE { Ok(()) } else { Err(Error::from_code(self, text)) }
    }

    pub fn describe(self) -> String {
        // SAFETY: the text is static or belongs to this thread, and is copied at once.
        let text = unsafe { text(rd_kafka_err2str(self)) };
        let mut text = text.trim_start_matches("Broker: ").trim_start_matches("Local: ").to_owned();
        if let Some(initial) = text.get_mut(..1) {
            initial.make_ascii_lowercase();
        }
        text
    }

    pub fn kind(self) -> ErrorKind {
        let Ok(known) = Known::try_from(self.0) else { return ErrorKind::Other };
        match known {
            RD_KAFKA_RESP_ERR__INVALID_ARG
            | RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION
            | RD_KAFKA_RESP_ERR_INVALID_CONFIG
            | RD_KAFKA_RESP_ERR_INVALID_PARTITIONS
            | RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR
            | RD_KAFKA_RESP_ERR_INVALID_GROUP_ID
            | RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT
            | RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT
            | RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL => ErrorKind::Config,
            RD_KAFKA_RESP_ERR__TRANSPORT | RD_KAFKA_RESP_ERR__RESOLVE | RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN => {
                ErrorKind::Unreachable
            }
            RD_KAFKA_RESP_ERR__SSL
            | RD_KAFKA_RESP_ERR__AUTHENTICATION
            | RD_KAFKA_RESP_ERR_SASL_AUTHENTICATION_FAILED
            | RD_KAFKA_RESP_ERR_UNSUPPORTED_SASL_MECHANISM => ErrorKind::Authentication,
            RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED
            | RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED
            | RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED
            | RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED => ErrorKind::Denied,
            RD_KAFKA_RESP_ERR__TIMED_OUT
            | RD_KAFKA_RESP_ERR__TIMED_OUT_QUEUE
            | RD_KAFKA_RESP_ERR__MSG_TIMED_OUT
            | RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT => ErrorKind::Timeout,
            RD_KAFKA_RESP_ERR__WAIT_COORD
            | RD_KAFKA_RESP_ERR__NOENT
            | RD_KAFKA_RESP_ERR__DESTROY_BROKER
            | RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE
            | RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION
            | RD_KAFKA_RESP_ERR_BROKER_NOT_AVAILABLE
            | RD_KAFKA_RESP_ERR_REPLICA_NOT_AVAILABLE
            | RD_KAFKA_RESP_ERR_NETWORK_EXCEPTION
            | RD_KAFKA_RESP_ERR_KAFKA_STORAGE_ERROR
            | RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE
            | RD_KAFKA_RESP_ERR_FENCED_LEADER_EPOCH
            | RD_KAFKA_RESP_ERR_UNKNOWN_LEADER_EPOCH
            | RD_KAFKA_RESP_ERR_NOT_CONTROLLER
            | RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS
            | RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS_AFTER_APPEND
            | RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS
            | RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE
            | RD_KAFKA_RESP_ERR_NOT_COORDINATOR
            | RD_KAFKA_RESP_ERR_ILLEGAL_GENERATION
            | RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS
            | RD_KAFKA_RESP_ERR_STALE_MEMBER_EPOCH
            | RD_KAFKA_RESP_ERR_UNSTABLE_OFFSET_COMMIT
            | RD_KAFKA_RESP_ERR_CONCURRENT_TRANSACTIONS
            | RD_KAFKA_RESP_ERR_THROTTLING_QUOTA_EXCEEDED => ErrorKind::Unavailable,
            RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE | RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION => ErrorKind::Unsupported,
            RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC
            | RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION
            | RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART
            | RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_ID => ErrorKind::UnknownTopic,
            RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS => ErrorKind::TopicExists,
            RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET
            | RD_KAFKA_RESP_ERR__LOG_TRUNCATION
            | RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE => ErrorKind::OutOfRange,
            RD_KAFKA_RESP_ERR__BAD_MSG
            | RD_KAFKA_RESP_ERR__BAD_COMPRESSION
            | RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED
            | RD_KAFKA_RESP_ERR_INVALID_MSG => ErrorKind::UndecodableBatch,
            RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE | RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE => ErrorKind::TooLarge,
            RD_KAFKA_RESP_ERR_INVALID_RECORD | RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP => ErrorKind::InvalidRecord,
            RD_KAFKA_RESP_ERR__INVALID_DIFFERENT_RECORD
            | RD_KAFKA_RESP_ERR__PURGE_QUEUE
            | RD_KAFKA_RESP_ERR__PURGE_INFLIGHT => ErrorKind::NotSent,
            RD_KAFKA_RESP_ERR__QUEUE_FULL => ErrorKind::QueueFull,
            RD_KAFKA_RESP_ERR_NON_EMPTY_GROUP => ErrorKind::GroupNotEmpty,
            RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID
            | RD_KAFKA_RESP_ERR_FENCED_MEMBER_EPOCH
            | RD_KAFKA_RESP_ERR__ASSIGNMENT_LOST
            | RD_KAFKA_RESP_ERR__MAX_POLL_EXCEEDED => ErrorKind::MembershipLost,
            RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE | RD_KAFKA_RESP_ERR_INVALID_COMMIT_OFFSET_SIZE => {
                ErrorKind::MetadataTooLarge
            }
            RD_KAFKA_RESP_ERR__FENCED
            | RD_KAFKA_RESP_ERR_PRODUCER_FENCED
            | RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH
            | RD_KAFKA_RESP_ERR_TRANSACTION_COORDINATOR_FENCED
            | RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID
            | RD_KAFKA_RESP_ERR_UNRELEASED_INSTANCE_ID => ErrorKind::Fenced,
            RD_KAFKA_RESP_ERR__FATAL | RD_KAFKA_RESP_ERR__GAPLESS_GUARANTEE => ErrorKind::Fatal,
            _ => ErrorKind::Other,
        }
    }
}

/// # Safety
/// `error` is null or live.
pub(super) unsafe fn borrowed(error: *const rd_kafka_error_t) -> Result<()> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: promised by the caller.
    unsafe { rd_kafka_error_code(error).check(&text(sys::rd_kafka_error_string(error))) }
}

/// # Safety
/// `error` is null or ours to free.
#[inline]
pub(super) unsafe fn owned(error: *mut rd_kafka_error_t) -> Result<()> {
    // SAFETY: promised by the caller.
    unsafe { borrowed(Owned::new(error, sys::rd_kafka_error_destroy).ptr) }
}
