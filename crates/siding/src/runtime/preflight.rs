//! What is checked and learned before the group is joined, so that a wrong address, name or ACL fails at once.

use std::collections::BTreeMap;
use std::ops::Range;

use siding_core::{Offset, TopicPartition};
use siding_kafka::admin::{Operation, TopicInfo};
use siding_kafka::{Admin, ErrorKind, Isolation};

use super::Error;
use crate::Builder;
use crate::sink::Sink;

pub(super) struct Facts {
    pub admin: Admin,
    /// Every source partition, with the offsets that it held at the start where its leader said.
    pub extents: BTreeMap<TopicPartition, Option<Range<Offset>>>,
}

pub(super) fn run(settings: &Builder, sink: &Sink) -> Result<Facts, Error> {
    let admin = Admin::new(&settings.connection)?;
    admin.check()?;
    let sources = admin.topics(&settings.topics)?.into_iter().collect::<Result<Vec<_>, _>>()?;
    sources.iter().try_for_each(|topic| require(topic, Operation::Read))?;
    if let Sink::Kafka { topic } = sink {
        match admin.topic(topic) {
            Ok(topic) => require(&topic, Operation::Write)?,
            Err(error) if matches!(error.kind(), ErrorKind::Config | ErrorKind::Denied) => return Err(error.into()),
            // Like any other sink that is down, it is waited for.
            Err(error) => tracing::error!("{error}"),
        }
    }
    let partitions: Vec<_> = sources.iter().flat_map(TopicInfo::topic_partitions).collect();
    let bounds = admin.bounds(&partitions, Isolation::Committed)?;
    Ok(Facts { admin, extents: partitions.into_iter().zip(bounds.into_iter().map(Result::ok)).collect() })
}

fn require(topic: &TopicInfo, operation: Operation) -> Result<(), Error> {
    let name = &topic.name;
    match topic.allows(operation) {
        Some(false) => Err(Error::Failed(format!("not authorized for topic `{name}`; grant {operation:?} on it"))),
        _ => Ok(()),
    }
}
