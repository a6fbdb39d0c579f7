//! The topics, settings and ACLs that a pipeline needs.

use std::collections::BTreeMap;

use serde::Serialize;
use siding_core::envelope::{self, ledger_topic};
use siding_kafka::admin::Operation;

use crate::file::PipelineFile;

#[derive(Debug, Serialize)]
pub struct Needs {
    /// The sources first.
    pub topics: Vec<Topic>,
    pub acls: Vec<Acl>,
}

#[derive(Debug, Serialize)]
pub struct Topic {
    pub name: String,
    pub role: Role,
    /// `None` until the cluster has told.
    pub state: Option<State>,
    pub partitions: Option<i32>,
    /// What to create it with. Those that follow from the source's settings are exact once the cluster has told them.
    pub settings: BTreeMap<&'static str, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Source,
    Output,
    DeadLetters,
    Ledger,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Exists,
    Missing,
    /// It is missing, and the pipeline may create it.
    CreatedAtStart,
}

#[derive(Debug, Serialize)]
pub struct Acl {
    /// `topic` or `group`.
    pub resource: &'static str,
    pub name: String,
    pub operations: Vec<String>,
}

impl Role {
    /// Kafka lets Read and Write imply Describe.
    pub(super) fn operations(self) -> &'static [Operation] {
        use Operation::{DescribeConfigs, Read, Write};
        match self {
            Self::Source => &[Read, DescribeConfigs],
            Self::Output => &[Write, DescribeConfigs],
            Self::DeadLetters => &[Read, Write, DescribeConfigs],
            Self::Ledger => &[Read, Write],
        }
    }

    pub(super) fn is_ours(self) -> bool {
        matches!(self, Self::DeadLetters | Self::Ledger)
    }
}

impl Needs {
    pub fn of(file: &PipelineFile) -> Self {
        let topic = |name: &str, role, retention_ms: Option<i64>| {
            let settings =
                retention_ms.map(|ms| [("cleanup.policy", "delete".into()), ("retention.ms", ms.to_string())]);
            let settings = settings.into_iter().flatten().collect();
            Topic { name: name.to_owned(), role, state: None, partitions: None, settings }
        };
        let letters = file.dead_letter_topic();
        let mut topics: Vec<_> = file.source.topics.iter().map(|name| topic(name, Role::Source, None)).collect();
        topics.extend(file.output_topic().map(|name| topic(name, Role::Output, None)));
        topics.push(topic(&letters, Role::DeadLetters, Some(envelope::MIN_RETENTION_MS)));
        topics.push(topic(&ledger_topic(&letters), Role::Ledger, Some(-1)));

        let on_topic = |topic: &Topic| {
            let create = (topic.role.is_ours() && file.dead_letter.settings().create).then_some(&Operation::Create);
            let operations = topic.role.operations().iter().chain(create).map(|it| format!("{it:?}")).collect();
            Acl { resource: "topic", name: topic.name.clone(), operations }
        };
        let group = Acl { resource: "group", name: file.group().to_owned(), operations: vec!["Read".into()] };
        Self { acls: topics.iter().map(on_topic).chain([group]).collect(), topics }
    }
}
