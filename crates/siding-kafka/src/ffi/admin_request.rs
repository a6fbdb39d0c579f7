//! Admin requests.

use std::ffi::{CString, c_char};
use std::ptr;
use std::time::Duration;

use rdkafka_sys::rd_kafka_AlterConfigOpType_t::RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET;
use rdkafka_sys::rd_kafka_IsolationLevel_t::*;
use rdkafka_sys::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
use rdkafka_sys::{self as sys, rd_kafka_admin_op_t};

use super::{Client, ErrorText, List, Owned, Queue, c_string, code, millis};
use crate::admin::NewTopic;
use crate::{Error, Isolation, Result};

/// For requests that librdkafka must not time out itself: see `admin::coordinators`.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);

/// No request may be empty or name a thing twice.
pub(crate) enum Request<'a> {
    DescribeTopics(&'a [&'a str]),
    DescribeConfigs(&'a [&'a str]),
    CreateTopic(&'a NewTopic),
    /// Answered like `CreateTopic`, but creates nothing.
    ValidateTopic(&'a NewTopic),
    DeleteTopic(&'a str),
    SetConfig(&'a str, &'a [(&'a str, &'a str)]),
    DeleteRecords(List),
    ListOffsets(List, Isolation),
    /// Those that this broker coordinates.
    ListGroups(i32),
    /// Naming the coordinator, here and in `Committed`, saves a request to find it.
    DescribeGroup(&'a str, Option<i32>),
    /// With no list, every partition that has a commit.
    Committed(&'a str, Option<i32>, Option<&'a List>),
    Commit(&'a str, &'a List),
}

impl Client {
    /// Starts a request. Its reply comes on `queue`, with `tag` as [`super::Event::tag`].
    pub fn submit(&self, request: &Request<'_>, tag: usize, timeout: Duration, queue: &Queue) -> Result<()> {
        let (client, queue, mut why) = (self.ptr(), queue.handle.ptr, ErrorText::new());
        let finds_coordinator =
            matches!(request, Request::DescribeGroup(_, None) | Request::Committed(_, None, _) | Request::Commit(..));
        let patience = if finds_coordinator { LONGEST_TIMEOUT } else { timeout };
        // SAFETY: each object made here is ours and lives to the end of its arm. Every call copies its arguments, and is
        // given each array with its length.
        unsafe {
            let options = sys::rd_kafka_AdminOptions_new(client, rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
            let options = Owned::new(options, sys::rd_kafka_AdminOptions_destroy);
            let options = options.ptr;
            sys::rd_kafka_AdminOptions_set_opaque(options, ptr::without_provenance_mut(tag));
            sys::rd_kafka_AdminOptions_set_request_timeout(options, millis(patience), why.ptr(), ErrorText::SIZE);
            sys::rd_kafka_AdminOptions_set_operation_timeout(options, millis(timeout), why.ptr(), ErrorText::SIZE);
            if let Request::ListGroups(broker)
            | Request::DescribeGroup(_, Some(broker))
            | Request::Committed(_, Some(broker), _) = request
            {
                code::Code::of(sys::rd_kafka_AdminOptions_set_broker(options, *broker, why.ptr(), ErrorText::SIZE))
                    .check("")?;
            }
            match request {
                Request::DescribeTopics(names) => {
                    let names: Vec<CString> = names.iter().map(|name| c_string(name)).collect();
                    let mut pointers: Vec<*const c_char> = names.iter().map(|name| name.as_ptr()).collect();
                    let topics = sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
                    let topics = Owned::new(topics, sys::rd_kafka_TopicCollection_destroy);
                    code::owned(sys::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1))?;
                    sys::rd_kafka_DescribeTopics(client, topics.ptr, options, queue);
                }
                Request::DescribeConfigs(names) => {
                    let topics: Vec<_> = names.iter().map(|name| topic_resource(name)).collect::<Result<_>>()?;
                    let mut pointers: Vec<_> = topics.iter().map(|topic| topic.ptr).collect();
                    sys::rd_kafka_DescribeConfigs(client, pointers.as_mut_ptr(), pointers.len(), options, queue);
                }
                Request::CreateTopic(new) | Request::ValidateTopic(new) => {
                    let validate_only = matches!(request, Request::ValidateTopic(_)).into();
                    code::Code::of(sys::rd_kafka_AdminOptions_set_validate_only(
                        options,
                        validate_only,
                        why.ptr(),
                        ErrorText::SIZE,
                    ))
                    .check("")?;
                    let (name, replicas) = (c_string(&new.name), new.replicas.unwrap_or(-1));
                    let topic =
                        sys::rd_kafka_NewTopic_new(name.as_ptr(), new.partitions, replicas, why.ptr(), ErrorText::SIZE);
                    let mut topic = Owned::new(topic, sys::rd_kafka_NewTopic_destroy);
                    if topic.ptr.is_null() {
                        return Err(Error::config(why.read()));
                    }
                    for (name, value) in &new.config {
                        sys::rd_kafka_NewTopic_set_config(topic.ptr, c_string(name).as_ptr(), c_string(value).as_ptr());
                    }
                    sys::rd_kafka_CreateTopics(client, &mut topic.ptr, 1, options, queue);
                }
                Request::DeleteTopic(name) => {
                    let topic = sys::rd_kafka_DeleteTopic_new(c_string(name).as_ptr());
                    let mut topic = Owned::new(topic, sys::rd_kafka_DeleteTopic_destroy);
                    sys::rd_kafka_DeleteTopics(client, &mut topic.ptr, 1, options, queue);
                }
                Request::SetConfig(name, settings) => {
                    let mut topic = topic_resource(name)?;
                    for (name, value) in *settings {
                        code::owned(sys::rd_kafka_ConfigResource_add_incremental_config(
                            topic.ptr,
                            c_string(name).as_ptr(),
                            RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET,
                            c_string(value).as_ptr(),
                        ))?;
                    }
                    sys::rd_kafka_IncrementalAlterConfigs(client, &mut topic.ptr, 1, options, queue);
                }
                Request::DeleteRecords(before) => {
                    let records = sys::rd_kafka_DeleteRecords_new(before.ptr());
                    let mut records = Owned::new(records, sys::rd_kafka_DeleteRecords_destroy);
                    sys::rd_kafka_DeleteRecords(client, &mut records.ptr, 1, options, queue);
                }
                Request::ListOffsets(queries, isolation) => {
                    let level = match isolation {
                        Isolation::Committed => RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED,
                        Isolation::Uncommitted => RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED,
                    };
                    code::owned(sys::rd_kafka_AdminOptions_set_isolation_level(options, level))?;
                    sys::rd_kafka_ListOffsets(client, queries.ptr(), options, queue);
                }
                Request::ListGroups(_) => sys::rd_kafka_ListConsumerGroups(client, options, queue),
                Request::DescribeGroup(group, _) => {
                    let group = c_string(group);
                    sys::rd_kafka_DescribeConsumerGroups(client, &mut group.as_ptr(), 1, options, queue);
                }
                Request::Committed(group, _, partitions) => {
                    let partitions = partitions.map_or(ptr::null_mut(), List::ptr);
                    let query = sys::rd_kafka_ListConsumerGroupOffsets_new(c_string(group).as_ptr(), partitions);
                    let mut query = Owned::new(query, sys::rd_kafka_ListConsumerGroupOffsets_destroy);
                    sys::rd_kafka_ListConsumerGroupOffsets(client, &mut query.ptr, 1, options, queue);
                }
                Request::Commit(group, offsets) => {
                    let commit = sys::rd_kafka_AlterConsumerGroupOffsets_new(c_string(group).as_ptr(), offsets.ptr());
                    let mut commit = Owned::new(commit, sys::rd_kafka_AlterConsumerGroupOffsets_destroy);
                    sys::rd_kafka_AlterConsumerGroupOffsets(client, &mut commit.ptr, 1, options, queue);
                }
            }
        }
        Ok(())
    }
}

fn topic_resource(name: &str) -> Result<Owned<sys::rd_kafka_ConfigResource_t>> {
    // SAFETY: the name is copied, and the resource is ours.
    let resource = unsafe {
        let resource = sys::rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, c_string(name).as_ptr());
        Owned::new(resource, sys::rd_kafka_ConfigResource_destroy)
    };
    if resource.ptr.is_null() { Err(Error::config("a topic needs a name")) } else { Ok(resource) }
}
