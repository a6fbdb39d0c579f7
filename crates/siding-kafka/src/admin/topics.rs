//! Topics and their settings.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use siding_core::TopicPartition;

use super::{Admin, At, SETTLE_PATIENCE};
use crate::error::check_topic_name;
use crate::ffi::{Code, Event, Request};
use crate::{Error, ErrorKind, Result};

/// librdkafka matches a reply to its request in quadratic time.
const TOPICS_PER_REQUEST: usize = 200;

#[derive(Clone, Debug)]
pub struct TopicInfo {
    pub name: Arc<str>,
    /// New each time a topic of this name is created. Brokers before 2.8 have none.
    pub id: Option<u128>,
    pub partitions: i32,
    pub replicas: i32,
    /// The partitions that have no leader just now.
    pub leaderless: Vec<i32>,
    pub internal: bool,
    /// What this client may do to the topic, if the broker says.
    pub operations: Option<Vec<Operation>>,
}

impl TopicInfo {
    /// The id as commit notes and ledgers spell it.
    pub fn id_text(&self) -> Option<String> {
        self.id.map(|id| format!("{id:032x}"))
    }

    pub fn topic_partitions(&self) -> impl Iterator<Item = TopicPartition> + '_ {
        (0..self.partitions).map(|partition| TopicPartition::new(self.name.clone(), partition))
    }

    /// `None` if the broker does not say.
    pub fn allows(&self, operation: Operation) -> Option<bool> {
        self.operations.as_ref().map(|operations| operations.contains(&operation))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Read,
    Write,
    Create,
    Delete,
    Alter,
    Describe,
    DescribeConfigs,
    AlterConfigs,
}

#[derive(Clone, Debug, Default)]
pub struct TopicConfig {
    pub settings: BTreeMap<String, Setting>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub value: String,
    /// The topic does not set it: it comes from the brokers' settings or from Kafka's defaults.
    pub is_default: bool,
}

impl TopicConfig {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(|setting| setting.value.as_str())
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        self.get(name)?.parse().ok()
    }
}

#[derive(Clone, Debug)]
pub struct NewTopic {
    pub name: String,
    pub partitions: i32,
    /// The brokers' default unless set.
    pub replicas: Option<i32>,
    pub config: Vec<(String, String)>,
}

impl NewTopic {
    pub fn new(name: impl Into<String>, partitions: i32) -> Self {
        Self { name: name.into(), partitions, replicas: None, config: Vec::new() }
    }

    pub fn set(mut self, name: &str, value: impl ToString) -> Self {
        self.config.push((name.to_owned(), value.to_string()));
        self
    }
}

impl Admin {
    /// Every topic that this client may describe, sorted. Kafka's own are among them.
    pub fn topic_names(&self) -> Result<Vec<String>> {
        let metadata = self.client.metadata(None, self.timeout).map_err(|error| error.during("list topics"))?;
        let mut names: Vec<String> = metadata.topics.into_iter().map(|(name, _)| name).collect();
        names.sort_unstable();
        Ok(names)
    }

    pub fn topic(&self, name: &str) -> Result<TopicInfo> {
        self.topics(&[name])?.swap_remove(0)
    }

    pub fn topics(&self, names: &[impl AsRef<str>]) -> Result<Vec<Result<TopicInfo>>> {
        self.about_topics(names, "describe", "Describe", |names| Request::DescribeTopics(names), |reply| reply.topics())
    }

    pub fn topic_config(&self, name: &str) -> Result<TopicConfig> {
        self.topic_configs(&[name])?.swap_remove(0)
    }

    pub fn topic_configs(&self, names: &[impl AsRef<str>]) -> Result<Vec<Result<TopicConfig>>> {
        let action = "read the settings of";
        self.about_topics(names, action, "DescribeConfigs", |names| Request::DescribeConfigs(names), |r| r.configs())
    }

    /// Returns once the topic answers, or after a few seconds if it still does not.
    pub fn create_topic(&self, topic: &NewTopic) -> Result<()> {
        let name = &topic.name;
        check_topic_name(name)?;
        self.call(Request::CreateTopic(topic), |reply| reply.topic_created())
            .map_err(|error| about(error, "create", "Create", name))?;
        // The controller answers before the brokers have heard of the topic.
        let started = Instant::now();
        while started.elapsed() < SETTLE_PATIENCE {
            match self.topic(name) {
                Err(error) if error.kind() == ErrorKind::UnknownTopic => thread::sleep(Duration::from_millis(10)),
                Err(_) => break,
                Ok(info) => {
                    // This waits for each partition's leader.
                    let _ = self.offsets(&info.topic_partitions().collect::<Vec<_>>(), At::Earliest);
                    break;
                }
            }
        }
        Ok(())
    }

    /// Fails as [`create_topic`](Self::create_topic) would, and creates nothing.
    pub fn validate_topic(&self, topic: &NewTopic) -> Result<()> {
        check_topic_name(&topic.name)?;
        self.call(Request::ValidateTopic(topic), |reply| reply.topic_created())
            .map_err(|error| about(error, "create", "Create", &topic.name))
    }

    pub fn delete_topic(&self, name: &str) -> Result<()> {
        check_topic_name(name)?;
        self.call(Request::DeleteTopic(name), |reply| reply.topic_deleted())
            .map_err(|error| about(error, "delete", "Delete", name))
    }

    /// Changes the settings named, and no others.
    pub fn set_topic_config(&self, name: &str, settings: &[(&str, &str)]) -> Result<()> {
        check_topic_name(name)?;
        self.call(Request::SetConfig(name, settings), |reply| reply.config_set())
            .map_err(|error| about(error, "change the settings of", "AlterConfigs", name))
    }

    fn about_topics<T: Clone>(
        &self,
        names: &[impl AsRef<str>],
        action: &str,
        acl: &str,
        request: impl for<'a> Fn(&'a [&'a str]) -> Request<'a>,
        read: impl Fn(&Event<'_>) -> Result<Vec<(String, Result<T>)>>,
    ) -> Result<Vec<Result<T>>> {
        let mut asked: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
        asked.retain(|name| check_topic_name(name).is_ok());
        asked.sort_unstable();
        asked.dedup();
        let chunks: Vec<&[&str]> = asked.chunks(TOPICS_PER_REQUEST).collect();
        let replies = super::until_settled(&chunks, |chunks| {
            self.call_all(&chunks.iter().map(|chunk| request(chunk)).collect::<Vec<_>>(), &read)
        });
        let mut answers = HashMap::new();
        for (chunk, reply) in chunks.iter().zip(replies.map_err(|error| error.during("connect to Kafka"))?) {
            match reply {
                Ok(topics) => answers.extend(topics),
                Err(error) => answers.extend(chunk.iter().map(|&name| (name.to_owned(), Err(error.clone())))),
            }
        }
        let answer = |name: &str| {
            check_topic_name(name)?;
            let found = answers.get(name).cloned().unwrap_or_else(|| Err(Error::from_code(Code::UNKNOWN_TOPIC, "")));
            found.map_err(|error| about(error, action, acl, name))
        };
        Ok(names.iter().map(|name| answer(name.as_ref())).collect())
    }
}

fn about(error: Error, action: &str, acl: &str, topic: &str) -> Error {
    error.during(format_args!("{action} topic `{topic}`")).needing(format_args!("{acl} on topic `{topic}`"))
}
