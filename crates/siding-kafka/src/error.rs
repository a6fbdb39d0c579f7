//! What went wrong, sorted by what a caller can do about it.

use std::fmt;

use siding_core::{Offset, TopicPartition};

use crate::ffi::Code;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A client property, a file that one names, or an argument is wrong.
    Config,
    /// No broker could be reached.
    Unreachable,
    /// The TLS handshake or the login failed.
    Authentication,
    /// An ACL is missing.
    Denied,
    /// No answer came in time. A write may still have happened.
    Timeout,
    /// Kafka is moving a leader or a coordinator, is short of replicas, or is rebalancing the group. Try again.
    Unavailable,
    /// The broker lacks the call, as the embedded one often does.
    Unsupported,
    /// The topic, or that partition of it, does not exist.
    UnknownTopic,
    TopicExists,
    /// The offset is below the partition's first or above its last.
    OutOfRange,
    /// A batch fails its checksum or does not decompress.
    UndecodableBatch,
    /// From `send`, this record is too large. In a delivery report, its whole batch was.
    TooLarge,
    /// The broker refused this record, or its whole batch without naming a record.
    InvalidRecord,
    /// The record was not written because of another one, or because it was withdrawn. Send it again.
    NotSent,
    QueueFull,
    /// An outside commit was refused because the group has members.
    GroupNotEmpty,
    /// The group no longer counts this member as the partition's owner.
    MembershipLost,
    /// A commit's metadata is over the broker's `offset.metadata.max.bytes`.
    MetadataTooLarge,
    /// Another client took over the transactional id or the static member id, or the transaction timed out.
    Fenced,
    /// The client is dead. Make a new one.
    Fatal,
    Other,
}

/// Reads as "cannot ACTION: CAUSE; REMEDY".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    action: Option<String>,
    cause: String,
    remedy: Option<String>,
    position: Option<(TopicPartition, Offset)>,
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause alone, without the object or the remedy.
    pub fn reason(&self) -> &str {
        &self.0.cause
    }

    pub fn remedy(&self) -> Option<&str> {
        self.0.remedy.as_deref()
    }

    /// Where a read failed.
    pub fn position(&self) -> Option<(&TopicPartition, Offset)> {
        self.0.position.as_ref().map(|(partition, offset)| (partition, *offset))
    }

    /// Whether the same call may work later with nobody changing anything.
    pub fn is_transient(&self) -> bool {
        use ErrorKind::*;
        matches!(self.kind(), Unreachable | Timeout | Unavailable | QueueFull | NotSent)
    }

    /// Whether the topic will not take a record that was written, or one of its batch.
    pub fn is_refusal(&self) -> bool {
        matches!(self.kind(), ErrorKind::TooLarge | ErrorKind::InvalidRecord)
    }

    pub(crate) fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, action: None, cause: cause.into(), remedy: None, position: None }))
    }

    pub(crate) fn config(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, cause)
    }

    /// `text` is librdkafka's or the broker's own account, and may be empty.
    pub(crate) fn from_code(code: Code, text: &str) -> Self {
        let kind = code.kind();
        let cause = match kind {
            ErrorKind::UnknownTopic if code == Code::UNKNOWN_PARTITION => "the partition does not exist".into(),
            ErrorKind::UnknownTopic => "the topic does not exist".into(),
            ErrorKind::Denied => "not authorized".into(),
            ErrorKind::Unsupported => "this broker does not support the request".into(),
            _ if text.is_empty() => code.describe(),
            _ => text.trim_end_matches('.').to_owned(),
        };
        let error = Self::new(kind, cause);
        match kind {
            ErrorKind::UnknownTopic => error.advise("check the name, or create it"),
            ErrorKind::TooLarge => error.advise("raise the topic's `max.message.bytes`"),
            ErrorKind::InvalidRecord => error.advise("a compacted topic needs keys, and a topic may limit timestamps"),
            ErrorKind::MetadataTooLarge => error.advise("raise the brokers' `offset.metadata.max.bytes` to 4096"),
            _ => error,
        }
    }

    /// Names what was attempted, as in "describe topic `orders`".
    pub(crate) fn during(mut self, action: impl fmt::Display) -> Self {
        self.0.action = Some(action.to_string());
        self
    }

    pub(crate) fn advise(mut self, remedy: impl Into<String>) -> Self {
        self.0.remedy = Some(remedy.into());
        self
    }

    /// Names the ACL that the call takes, if it was denied.
    pub(crate) fn needing(self, acl: impl fmt::Display) -> Self {
        if self.kind() == ErrorKind::Denied { self.advise(format!("grant {acl}")) } else { self }
    }

    pub(crate) fn reading(mut self, partition: &TopicPartition, offset: Offset) -> Self {
        self.0.position = Some((partition.clone(), offset));
        self.during(format_args!("read {partition}:{offset}"))
            .needing(format_args!("Read on topic `{}`", partition.topic))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(action) = &self.0.action {
            write!(f, "cannot {action}: ")?;
        }
        f.write_str(&self.0.cause)?;
        self.remedy().map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
    }
}

impl std::error::Error for Error {}

/// Kafka's own rule. librdkafka would take a name that starts with `^` as a pattern.
pub fn check_topic_name(name: &str) -> Result<()> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=249).contains(&name.len()) && name.bytes().all(legal) && name != "." && name != ".." {
        return Ok(());
    }
    let shown: String = name.escape_debug().take(260).collect();
    Err(Error::config(format!("`{shown}` is not a topic name"))
        .advise("a name has 1 to 249 letters, digits, dots, dashes and underscores"))
}

pub(crate) fn check_group_name(name: &str) -> Result<()> {
    if (1..=i16::MAX as usize).contains(&name.len()) && !name.contains('\0') {
        return Ok(());
    }
    Err(Error::config("a group's name has 1 to 32,767 bytes, and no NUL"))
}
