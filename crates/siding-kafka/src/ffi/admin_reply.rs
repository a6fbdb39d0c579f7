//! Admin replies, copied out of their events. Each reader fails if the request did, or if it was of another kind.

use std::ffi::c_int;
use std::sync::Arc;

use rdkafka_sys::rd_kafka_AclOperation_t::*;
use rdkafka_sys::rd_kafka_ConfigSource_t::RD_KAFKA_CONFIG_SOURCE_DYNAMIC_TOPIC_CONFIG;
use rdkafka_sys::rd_kafka_consumer_group_state_t::{self as State, *};
use rdkafka_sys::rd_kafka_consumer_group_type_t::{self as Type, *};
use rdkafka_sys::{self as sys, rd_kafka_event_t};

use super::{Entry, Event, code, list, slice, text};
use crate::admin::{
    Group, GroupListing, GroupMember, GroupProtocol, GroupState, Operation, Setting, TopicConfig, TopicInfo,
};
use crate::{Error, ErrorKind, Result};

/// The array that `getter` gives for `owner`.
///
/// # Safety
/// `owner` lives for `'a`.
unsafe fn items<'a, O, T>(
    owner: *const O,
    getter: unsafe extern "C" fn(*const O, *mut usize) -> *mut *const T,
) -> impl Iterator<Item = *const T> + use<'a, O, T>
where
    T: 'a,
{
    let mut count = 0;
    // SAFETY: promised by the caller.
    let array: &'a [*const T] = unsafe { slice(getter(owner, &mut count), count) }.unwrap_or_default();
    array.iter().copied().filter(|item| !item.is_null())
}

fn empty_reply() -> Error {
    Error::new(ErrorKind::Other, "the broker's reply left it out")
}

impl Event<'_> {
    pub fn tag(&self) -> usize {
        // SAFETY: the event is live.
        unsafe { sys::rd_kafka_event_opaque(self.handle.ptr) }.addr()
    }

    fn reply(&self, kind: c_int) -> Result<*const rd_kafka_event_t> {
        self.result()?;
        // SAFETY: the event is live.
        let matches = unsafe { sys::rd_kafka_event_type(self.handle.ptr) } == kind;
        // Every result type is the event under another name.
        if matches { Ok(self.handle.ptr) } else { Err(empty_reply()) }
    }

    /// In the order asked.
    pub fn topics(&self) -> Result<Vec<(String, Result<TopicInfo>)>> {
        let reply = self.reply(sys::RD_KAFKA_EVENT_DESCRIBETOPICS_RESULT)?;
        // SAFETY: the reply is of this kind, and owns all that is read here.
        unsafe {
            let topics = items(reply, sys::rd_kafka_DescribeTopics_result_topics);
            Ok(topics.map(|raw| (text(sys::rd_kafka_TopicDescription_name(raw)).into_owned(), topic(raw))).collect())
        }
    }

    pub fn configs(&self) -> Result<Vec<(String, Result<TopicConfig>)>> {
        let reply = self.reply(sys::RD_KAFKA_EVENT_DESCRIBECONFIGS_RESULT)?;
        // SAFETY: as in `topics`.
        unsafe {
            let topics = items(reply, sys::rd_kafka_DescribeConfigs_result_resources);
            Ok(topics.map(|raw| (text(sys::rd_kafka_ConfigResource_name(raw)).into_owned(), config(raw))).collect())
        }
    }

    pub fn config_set(&self) -> Result<()> {
        let reply = self.reply(sys::RD_KAFKA_EVENT_INCREMENTALALTERCONFIGS_RESULT)?;
        // SAFETY: as in `topics`.
        unsafe {
            let mut topics = items(reply, sys::rd_kafka_IncrementalAlterConfigs_result_resources);
            config(topics.next().ok_or_else(empty_reply)?).map(drop)
        }
    }

    pub fn topic_created(&self) -> Result<()> {
        let reply = self.reply(sys::RD_KAFKA_EVENT_CREATETOPICS_RESULT)?;
        // SAFETY: as in `topics`.
        unsafe { topic_result(items(reply, sys::rd_kafka_CreateTopics_result_topics).next()) }
    }

    pub fn topic_deleted(&self) -> Result<()> {
        let reply = self.reply(sys::RD_KAFKA_EVENT_DELETETOPICS_RESULT)?;
        // SAFETY: as in `topics`.
        unsafe { topic_result(items(reply, sys::rd_kafka_DeleteTopics_result_topics).next()) }
    }

    pub fn records_deleted(&self) -> Result<Vec<Entry>> {
        let reply = self.reply(sys::RD_KAFKA_EVENT_DELETERECORDS_RESULT)?;
        // SAFETY: as in `topics`.
        Ok(unsafe { list::entries(sys::rd_kafka_DeleteRecords_result_offsets(reply)) })
    }

    /// Each with its timestamp.
    pub fn offsets(&self) -> Result<Vec<(Entry, i64)>> {
        let reply = self.reply(sys::RD_KAFKA_EVENT_LISTOFFSETS_RESULT)?;
        let mut topic = Arc::from("");
        // SAFETY: as in `topics`.
        unsafe {
            let found = items(reply, sys::rd_kafka_ListOffsets_result_infos).map(|raw| {
                let entry = list::entry(sys::rd_kafka_ListOffsetsResultInfo_topic_partition(raw), &mut topic);
                (entry, sys::rd_kafka_ListOffsetsResultInfo_timestamp(raw))
            });
            Ok(found.collect())
        }
    }

    /// Fails if any broker did, since a part of the list would pass for all of it.
    pub fn group_listings(&self) -> Result<Vec<GroupListing>> {
        let reply = self.reply(sys::RD_KAFKA_EVENT_LISTCONSUMERGROUPS_RESULT)?;
        // SAFETY: as in `topics`.
        unsafe {
            items(reply, sys::rd_kafka_ListConsumerGroups_result_errors).try_for_each(|error| code::borrowed(error))?;
            let groups = items(reply, sys::rd_kafka_ListConsumerGroups_result_valid).map(|raw| GroupListing {
                name: text(sys::rd_kafka_ConsumerGroupListing_group_id(raw)).into_owned(),
                state: state(sys::rd_kafka_ConsumerGroupListing_state(raw)),
                protocol: protocol(sys::rd_kafka_ConsumerGroupListing_type(raw)),
            });
            Ok(groups.collect())
        }
    }

    pub fn group(&self) -> Result<Group> {
        let reply = self.reply(sys::RD_KAFKA_EVENT_DESCRIBECONSUMERGROUPS_RESULT)?;
        // SAFETY: as in `topics`.
        unsafe {
            let raw =
                items(reply, sys::rd_kafka_DescribeConsumerGroups_result_groups).next().ok_or_else(empty_reply)?;
            code::borrowed(sys::rd_kafka_ConsumerGroupDescription_error(raw))?;
            let members = (0..sys::rd_kafka_ConsumerGroupDescription_member_count(raw))
                .map(|index| member(sys::rd_kafka_ConsumerGroupDescription_member(raw, index)));
            Ok(Group {
                name: text(sys::rd_kafka_ConsumerGroupDescription_group_id(raw)).into_owned(),
                state: state(sys::rd_kafka_ConsumerGroupDescription_state(raw)),
                protocol: protocol(sys::rd_kafka_ConsumerGroupDescription_type(raw)),
                members: members.collect(),
            })
        }
    }

    pub fn commits_listed(&self) -> Result<Vec<Entry>> {
        let reply = self.reply(sys::RD_KAFKA_EVENT_LISTCONSUMERGROUPOFFSETS_RESULT)?;
        // SAFETY: as in `topics`.
        unsafe { group_result(items(reply, sys::rd_kafka_ListConsumerGroupOffsets_result_groups).next()) }
    }

    pub fn commits_made(&self) -> Result<Vec<Entry>> {
        let reply = self.reply(sys::RD_KAFKA_EVENT_ALTERCONSUMERGROUPOFFSETS_RESULT)?;
        // SAFETY: as in `topics`.
        unsafe { group_result(items(reply, sys::rd_kafka_AlterConsumerGroupOffsets_result_groups).next()) }
    }
}

unsafe fn topic(raw: *const sys::rd_kafka_TopicDescription_t) -> Result<TopicInfo> {
    // SAFETY: the caller holds the event that owns `raw`. Operations are read as integers, since brokers add new ones.
    unsafe {
        code::borrowed(sys::rd_kafka_TopicDescription_error(raw))?;
        let id = sys::rd_kafka_TopicDescription_topic_id(raw);
        let id = u128::from(sys::rd_kafka_Uuid_most_significant_bits(id) as u64) << 64
            | u128::from(sys::rd_kafka_Uuid_least_significant_bits(id) as u64);
        let partitions: Vec<_> = items(raw, sys::rd_kafka_TopicDescription_partitions).collect();
        let leaderless = partitions.iter().filter(|&&info| sys::rd_kafka_TopicPartitionInfo_leader(info).is_null());
        let mut count = 0;
        let operations = sys::rd_kafka_TopicDescription_authorized_operations(raw, &mut count).cast::<c_int>();
        Ok(TopicInfo {
            name: text(sys::rd_kafka_TopicDescription_name(raw)).into(),
            id: (id != 0).then_some(id),
            partitions: partitions.len() as i32,
            replicas: partitions
                .first()
                .map_or(0, |&info| items(info, sys::rd_kafka_TopicPartitionInfo_replicas).count() as i32),
            leaderless: leaderless.map(|&info| sys::rd_kafka_TopicPartitionInfo_partition(info)).collect(),
            internal: sys::rd_kafka_TopicDescription_is_internal(raw) != 0,
            operations: slice(operations, count).map(|all| all.iter().copied().filter_map(operation).collect()),
        })
    }
}

unsafe fn config(raw: *const sys::rd_kafka_ConfigResource_t) -> Result<TopicConfig> {
    // SAFETY: the caller holds the event that owns `raw`.
    unsafe {
        code::rd_kafka_ConfigResource_error(raw).check(&text(sys::rd_kafka_ConfigResource_error_string(raw)))?;
        let entries = items(raw, sys::rd_kafka_ConfigResource_configs);
        let settings = entries.filter(|&entry| !sys::rd_kafka_ConfigEntry_value(entry).is_null()).map(|entry| {
            let value = text(sys::rd_kafka_ConfigEntry_value(entry)).into_owned();
            let source = code::rd_kafka_ConfigEntry_source(entry);
            let setting = Setting { value, is_default: source != RD_KAFKA_CONFIG_SOURCE_DYNAMIC_TOPIC_CONFIG as c_int };
            (text(sys::rd_kafka_ConfigEntry_name(entry)).into_owned(), setting)
        });
        Ok(TopicConfig { settings: settings.collect() })
    }
}

unsafe fn member(raw: *const sys::rd_kafka_MemberDescription_t) -> GroupMember {
    // SAFETY: the caller holds the event that owns `raw`.
    unsafe {
        let assigned = sys::rd_kafka_MemberAssignment_partitions(sys::rd_kafka_MemberDescription_assignment(raw));
        GroupMember {
            id: text(sys::rd_kafka_MemberDescription_consumer_id(raw)).into_owned(),
            client_id: text(sys::rd_kafka_MemberDescription_client_id(raw)).into_owned(),
            host: text(sys::rd_kafka_MemberDescription_host(raw)).trim_start_matches('/').to_owned(),
            assignment: list::entries(assigned).into_iter().map(|entry| entry.partition).collect(),
        }
    }
}

unsafe fn topic_result(raw: Option<*const sys::rd_kafka_topic_result_t>) -> Result<()> {
    let raw = raw.ok_or_else(empty_reply)?;
    // SAFETY: the caller holds the event that owns `raw`.
    unsafe { code::rd_kafka_topic_result_error(raw).check(&text(sys::rd_kafka_topic_result_error_string(raw))) }
}

unsafe fn group_result(raw: Option<*const sys::rd_kafka_group_result_t>) -> Result<Vec<Entry>> {
    let raw = raw.ok_or_else(empty_reply)?;
    // SAFETY: the caller holds the event that owns `raw`.
    unsafe {
        code::borrowed(sys::rd_kafka_group_result_error(raw))?;
        Ok(list::entries(sys::rd_kafka_group_result_partitions(raw)))
    }
}

fn operation(number: c_int) -> Option<Operation> {
    let known = [
        (RD_KAFKA_ACL_OPERATION_READ, Operation::Read),
        (RD_KAFKA_ACL_OPERATION_WRITE, Operation::Write),
        (RD_KAFKA_ACL_OPERATION_CREATE, Operation::Create),
        (RD_KAFKA_ACL_OPERATION_DELETE, Operation::Delete),
        (RD_KAFKA_ACL_OPERATION_ALTER, Operation::Alter),
        (RD_KAFKA_ACL_OPERATION_DESCRIBE, Operation::Describe),
        (RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS, Operation::DescribeConfigs),
        (RD_KAFKA_ACL_OPERATION_ALTER_CONFIGS, Operation::AlterConfigs),
    ];
    known.into_iter().find(|(raw, _)| *raw as c_int == number).map(|(_, operation)| operation)
}

fn state(raw: State) -> GroupState {
    match raw {
        RD_KAFKA_CONSUMER_GROUP_STATE_STABLE => GroupState::Stable,
        RD_KAFKA_CONSUMER_GROUP_STATE_PREPARING_REBALANCE | RD_KAFKA_CONSUMER_GROUP_STATE_COMPLETING_REBALANCE => {
            GroupState::Rebalancing
        }
        RD_KAFKA_CONSUMER_GROUP_STATE_EMPTY => GroupState::Empty,
        RD_KAFKA_CONSUMER_GROUP_STATE_DEAD => GroupState::Dead,
        _ => GroupState::Unknown,
    }
}

fn protocol(raw: Type) -> GroupProtocol {
    match raw {
        RD_KAFKA_CONSUMER_GROUP_TYPE_CLASSIC => GroupProtocol::Classic,
        RD_KAFKA_CONSUMER_GROUP_TYPE_CONSUMER => GroupProtocol::Consumer,
        _ => GroupProtocol::Unknown,
    }
}
