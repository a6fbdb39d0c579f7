//! The headers in which each framework describes a failure.

use Field::*;

use crate::{Header, envelope};

pub const SIDING: &str = "Siding";

/// What a header says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Class,
    Message,
    /// An exception nearer to the root than `Class`.
    CauseClass,
    CauseMessage,
    Trace,
    Topic,
    Partition,
    Offset,
    Timestamp,
    Group,
    Attempts,
    /// The record's key, where the writer replaced it.
    Key,
    /// SmallRye's account of a failure to deserialize.
    DecodeReason,
    DecodeCause,
    DecodeTopic,
    DecodeFailedOnKey,
    DecodeValue,
}

pub const FIELDS: usize = DecodeValue as usize + 1;

/// What a writer does besides naming its headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quirk {
    /// Numbers are big-endian, not decimal text.
    BinaryNumbers,
    /// The latest hop's headers come first, not last.
    Prepends,
    /// Each pass through a retry topic repeats the source, and the last one is the main topic's.
    SourceComesLast,
    /// The count is that of the next attempt.
    CountsNextAttempt,
    /// The count is of retries, which leaves the first attempt out.
    CountsRetries,
    /// A null value may stand in for a payload that the writer did not have.
    NullMeansMissing,
    DropsHeaders,
    ReplacesKey,
    /// One of its clients writes the offset where the partition belongs.
    OffsetAsPartition,
}

pub struct Dialect {
    pub name: &'static str,
    /// Any one of these shows that the dialect is present.
    pub markers: &'static [&'static str],
    pub fields: &'static [(Field, &'static str)],
    /// What a replay removes besides the fields. A final `*` matches any ending.
    pub strip: &'static [&'static str],
    pub quirks: &'static [Quirk],
}

/// Spring's JSON serializer wrote raw bytes as a quoted Base64 string, and says so in this header.
pub const SPRING_VALUE_TYPE: &str = "__TypeId__";
pub const SPRING_KEY_TYPE: &str = "__Key_TypeId__";
pub const JAVA_BYTES: &[u8] = b"[B";

pub fn marks_base64(header: Header<'_>) -> bool {
    header.value == Some(JAVA_BYTES) && [SPRING_VALUE_TYPE, SPRING_KEY_TYPE].map(str::as_bytes).contains(&header.name)
}

const SPRING_STRIP: &[&str] = &[
    "kafka_dlt-*",
    "kafka_original-*",
    "kafka_exception-*",
    "kafka_key-exception-*",
    "kafka_deliveryAttempt",
    "retry_topic-*",
    "springDeserializerException*",
];
const SMALLRYE_STRIP: &[&str] = &["dead-letter-*", "delayed-retry-*", "deserialization-failure-*"];

/// Where one header marks two dialects, the earlier one here is chosen.
#[rustfmt::skip]
pub const DIALECTS: &[Dialect] = &[
    Dialect {
        name: SIDING,
        markers: &[envelope::WRITER],
        fields: &[
            (Class, envelope::REASON), (Message, envelope::DETAIL), (Topic, envelope::SOURCE_TOPIC),
            (Partition, envelope::SOURCE_PARTITION), (Offset, envelope::SOURCE_OFFSET),
            (Timestamp, envelope::SOURCE_TIMESTAMP), (Group, envelope::GROUP), (Attempts, envelope::ATTEMPTS),
        ],
        strip: &envelope::HEADERS,
        quirks: &[],
    },
    Dialect {
        name: "Spring Kafka",
        markers: &["kafka_dlt-original-topic", "kafka_dlt-exception-fqcn"],
        fields: &[
            (Class, "kafka_dlt-exception-fqcn"), (Class, "kafka_dlt-key-exception-fqcn"),
            (CauseClass, "kafka_dlt-exception-cause-fqcn"),
            (Message, "kafka_dlt-exception-message"), (Message, "kafka_dlt-key-exception-message"),
            (Trace, "kafka_dlt-exception-stacktrace"), (Trace, "kafka_dlt-key-exception-stacktrace"),
            (Topic, "kafka_dlt-original-topic"), (Partition, "kafka_dlt-original-partition"),
            (Offset, "kafka_dlt-original-offset"), (Timestamp, "kafka_dlt-original-timestamp"),
            (Group, "kafka_dlt-original-consumer-group"), (Attempts, "kafka_deliveryAttempt"),
        ],
        strip: SPRING_STRIP,
        quirks: &[Quirk::BinaryNumbers],
    },
    Dialect {
        name: "Spring Kafka retry topics",
        markers: &["kafka_original-topic", "kafka_exception-fqcn"],
        fields: &[
            (Class, "kafka_exception-fqcn"), (Class, "kafka_key-exception-fqcn"),
            (CauseClass, "kafka_exception-cause-fqcn"),
            (Message, "kafka_exception-message"), (Message, "kafka_key-exception-message"),
            (Trace, "kafka_exception-stacktrace"), (Trace, "kafka_key-exception-stacktrace"),
            (Topic, "kafka_original-topic"), (Partition, "kafka_original-partition"),
            (Offset, "kafka_original-offset"), (Timestamp, "kafka_original-timestamp"),
            (Group, "kafka_dlt-original-consumer-group"), (Attempts, "retry_topic-attempts"),
        ],
        strip: SPRING_STRIP,
        quirks: &[Quirk::BinaryNumbers, Quirk::CountsNextAttempt],
    },
    Dialect {
        name: "Spring Cloud Stream",
        markers: &["x-exception-fqcn", "x-original-timestamp-type"],
        fields: &[
            (Class, "x-exception-fqcn"), (Message, "x-exception-message"), (Trace, "x-exception-stacktrace"),
            (Topic, "x-original-topic"), (Partition, "x-original-partition"), (Offset, "x-original-offset"),
            (Timestamp, "x-original-timestamp"),
        ],
        strip: &["x-original-timestamp-type"],
        quirks: &[Quirk::BinaryNumbers],
    },
    Dialect {
        name: "Kafka Connect",
        markers: &["__connect.errors.topic"],
        fields: &[
            (Class, "__connect.errors.exception.class.name"), (Message, "__connect.errors.exception.message"),
            (Trace, "__connect.errors.exception.stacktrace"), (Topic, "__connect.errors.topic"),
            (Partition, "__connect.errors.partition"), (Offset, "__connect.errors.offset"),
        ],
        strip: &["__connect.errors.*"],
        quirks: &[],
    },
    Dialect {
        name: "Kafka Streams",
        markers: &["__streams.errors.exception"],
        fields: &[
            (Class, "__streams.errors.exception"), (Message, "__streams.errors.message"),
            (Trace, "__streams.errors.stacktrace"), (Topic, "__streams.errors.topic"),
            (Partition, "__streams.errors.partition"), (Offset, "__streams.errors.offset"),
        ],
        strip: &["__streams.errors.*"],
        quirks: &[Quirk::NullMeansMissing],
    },
    Dialect {
        name: "bakdata",
        markers: &["__streams.errors.description"],
        fields: &[
            (Class, "__streams.errors.exception.class.name"), (Message, "__streams.errors.exception.message"),
            (Trace, "__streams.errors.exception.stack_trace"), (Topic, "__streams.errors.topic"),
            (Partition, "__streams.errors.partition"), (Offset, "__streams.errors.offset"),
            (Offset, "HEADER_PREFIX + offset"),
        ],
        strip: &["__streams.errors.*"],
        quirks: &[],
    },
    Dialect {
        name: "share group",
        markers: &["__dlq.errors.topic"],
        fields: &[
            (Message, "__dlq.errors.message"), (Topic, "__dlq.errors.topic"), (Partition, "__dlq.errors.partition"),
            (Offset, "__dlq.errors.offset"), (Group, "__dlq.errors.group"), (Attempts, "__dlq.errors.delivery.count"),
        ],
        strip: &["__dlq.errors.*"],
        quirks: &[Quirk::NullMeansMissing, Quirk::DropsHeaders],
    },
    Dialect {
        name: "SmallRye",
        markers: &["dead-letter-reason"],
        fields: &[
            (Class, "dead-letter-exception-class-name"), (Message, "dead-letter-reason"),
            (CauseClass, "dead-letter-cause-class-name"), (CauseMessage, "dead-letter-cause"),
            (Topic, "dead-letter-topic"), (Partition, "dead-letter-partition"), (Offset, "dead-letter-offset"),
            (DecodeReason, "deserialization-failure-reason"), (DecodeCause, "deserialization-failure-cause"),
            (DecodeTopic, "deserialization-failure-topic"), (DecodeFailedOnKey, "deserialization-failure-key"),
            (DecodeValue, "deserialization-failure-value-data"),
        ],
        strip: SMALLRYE_STRIP,
        quirks: &[Quirk::Prepends],
    },
    Dialect {
        name: "SmallRye delayed retry",
        markers: &["delayed-retry-reason"],
        fields: &[
            (Class, "delayed-retry-exception-class-name"), (Message, "delayed-retry-reason"),
            (CauseClass, "delayed-retry-cause-class-name"), (CauseMessage, "delayed-retry-cause"),
            (Topic, "delayed-retry-topic"), (Partition, "delayed-retry-partition"), (Offset, "delayed-retry-offset"),
            (Timestamp, "delayed-retry-original-timestamp"), (Attempts, "delayed-retry-count"),
            (DecodeReason, "deserialization-failure-reason"), (DecodeCause, "deserialization-failure-cause"),
            (DecodeTopic, "deserialization-failure-topic"), (DecodeFailedOnKey, "deserialization-failure-key"),
            (DecodeValue, "deserialization-failure-value-data"),
        ],
        strip: SMALLRYE_STRIP,
        quirks: &[Quirk::Prepends, Quirk::SourceComesLast, Quirk::CountsRetries],
    },
    Dialect {
        name: "Karafka Pro",
        markers: &["source_attempts"],
        fields: &[
            (Topic, "source_topic"), (Partition, "source_partition"), (Offset, "source_offset"),
            (Group, "source_consumer_group"), (Attempts, "source_attempts"),
        ],
        strip: &["source_trace_id"],
        quirks: &[],
    },
    Dialect {
        name: "Karafka Pro before 2.5",
        markers: &["original_consumer_group", "original_attempts", "original_key"],
        fields: &[
            (Topic, "original_topic"), (Partition, "original_partition"), (Offset, "original_offset"),
            (Group, "original_consumer_group"), (Attempts, "original_attempts"), (Key, "original_key"),
        ],
        strip: &[],
        quirks: &[Quirk::ReplacesKey],
    },
    Dialect {
        name: "Micronaut",
        markers: &["micronaut-kafka-original-topic"],
        fields: &[
            (Class, "micronaut-kafka-exception-class"), (Message, "micronaut-kafka-exception-message"),
            (Topic, "micronaut-kafka-original-topic"), (Partition, "micronaut-kafka-original-partition"),
            (Offset, "micronaut-kafka-original-offset"), (Attempts, "micronaut-kafka-retry-attempt"),
        ],
        strip: &["micronaut-kafka-*"],
        quirks: &[Quirk::NullMeansMissing, Quirk::CountsRetries],
    },
    Dialect {
        name: "Watermill",
        markers: &["reason_poisoned"],
        fields: &[(Message, "reason_poisoned"), (Topic, "topic_poisoned")],
        strip: &["handler_poisoned", "subscriber_poisoned"],
        quirks: &[],
    },
    Dialect {
        name: "Silverback",
        markers: &["x-source-consumer-group-id", "x-failed-attempts"],
        fields: &[
            (Message, "x-failure-reason"), (Topic, "x-source-topic"), (Partition, "x-source-partition"),
            (Offset, "x-source-offset"), (Group, "x-source-consumer-group-id"), (Attempts, "x-failed-attempts"),
        ],
        strip: &["x-source-timestamp"],
        quirks: &[],
    },
];

/// Writers that give a source and nothing more, under names that applications also use.
#[rustfmt::skip]
pub const LAST_RESORTS: &[Dialect] = &[
    Dialect {
        name: "Karafka Pro before 2.5",
        markers: &["original_topic", "original-topic"],
        fields: &[
            (Topic, "original_topic"), (Partition, "original_partition"), (Offset, "original_offset"),
            (Topic, "original-topic"), (Partition, "original-partition"), (Offset, "original-offset"),
        ],
        strip: &[],
        quirks: &[Quirk::ReplacesKey],
    },
    Dialect {
        name: "arroyo",
        markers: &["original_offset"],
        fields: &[(Partition, "original_partition"), (Offset, "original_offset")],
        strip: &[],
        quirks: &[Quirk::OffsetAsPartition],
    },
];

/// What hand-rolled headers start with, once case and punctuation are gone.
pub const HAND_ROLLED_PREFIXES: [&str; 6] = ["xdlq", "dlq", "xdlt", "dlt", "xdeadletter", "deadletter"];

/// Hand-rolled names without case and punctuation. Those after the bar count only behind one of the prefixes.
#[rustfmt::skip]
pub const HAND_ROLLED: [(Field, &str); 9] = [
    (Class, "errorreason errortype errorclass exceptionclass exceptiontype failurereason | reason exception class type"),
    (Message, "error errormessage errormsg errordetail exceptionmessage failuremessage | detail details message"),
    (Trace, "stacktrace errorstacktrace exceptionstacktrace exceptionstack traceback | trace stack"),
    (Topic, "sourcetopic originaltopic origintopic | topic source"),
    (Partition, "sourcepartition originalpartition originpartition | partition"),
    (Offset, "sourceoffset originaloffset originoffset | offset"),
    (Timestamp, "sourcetimestamp originaltimestamp |"),
    (Group, "consumergroup sourcegroup | group groupid"),
    (Attempts, "attempts retrycount | attempt retries"),
];
