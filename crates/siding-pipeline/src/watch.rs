//! The file that says what `siding watch` follows.

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use siding::Connection;
use siding::letters::now_ms;
use siding::monitor::{self, Alerts, DeadLetterTopic, GroupFilter, Scope};
use siding_core::health::{Labels, check_labels};
use siding_core::letter::{HeaderName, Hints, Moment};
use siding_kafka::check_topic_name;

use crate::file::Kafka;
use crate::yaml::{Document, Error};

/// A watch file, checked. The default is what `siding watch` does with no file.
#[derive(Default)]
pub struct WatchFile {
    pub connection: Connection,
    pub scope: Scope,
    pub alerts: Alerts,
}

/// What `siding watch` follows, and whom it tells.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Written {
    kafka: Kafka,
    groups: GroupFilter,
    /// The dead-letter topics. Without this key, each is watched as it appears.
    dead_letters: Option<Vec<WrittenTopic>>,
    /// Topics, or groups, whose volume must not drop.
    volume: Vec<String>,
    alerts: Alerts,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenTopic {
    topic: String,
    /// The topic that its letters come from, if they do not say.
    source: Option<String>,
    /// Added to this topic's alerts.
    #[serde(default)]
    labels: Labels,
    /// The names of hand-rolled headers, as `--header` gives them.
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// Letters from before this time raise no alert.
    ignore_before: Option<String>,
}

impl WatchFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::new(&Document::read(path)?)
    }

    fn new(document: &Document) -> Result<Self, Error> {
        let Written { kafka, groups, dead_letters, volume, alerts } = document.parse()?;
        monitor::check_settings(&alerts).map_err(|error| document.error(&["alerts"], error))?;
        for (keys, names) in [(&["groups", "include"][..], &groups.include), (&["volume"], &volume)] {
            if names.iter().any(|name| name.is_empty() || name.contains('\0')) {
                return Err(document.error(keys, "a name cannot be empty or hold a NUL"));
            }
        }
        let check = |all: Vec<WrittenTopic>| {
            let each = all.iter().enumerate().map(|(index, written)| {
                let checked = match all[..index].iter().any(|earlier| earlier.topic == written.topic) {
                    true => Err(("topic", format!("`{}` is listed twice", written.topic))),
                    false => written.check(),
                };
                checked.map_err(|(key, why)| document.error(&["dead_letters", &index.to_string(), key], why))
            });
            each.collect()
        };
        let scope = Scope { groups, dead_letters: dead_letters.map(check).transpose()?, volume };
        Ok(Self { connection: kafka.connection(document)?, scope, alerts })
    }
}

impl WrittenTopic {
    /// An error names its key.
    fn check(&self) -> Result<DeadLetterTopic, (&'static str, String)> {
        for (key, name) in [("topic", Some(&self.topic)), ("source", self.source.as_ref())] {
            name.map_or(Ok(()), |name| check_topic_name(name)).map_err(|error| (key, error.to_string()))?;
        }
        check_labels(&self.labels).map_err(|why| ("labels", why))?;
        let headers = self.headers.iter().map(|(field, name)| HeaderName::new(field, name));
        let headers = headers.collect::<Result<_, _>>().map_err(|why| ("headers", why))?;
        let ignore_before = self.ignore_before.as_deref().map(str::parse::<Moment>).transpose();
        Ok(DeadLetterTopic {
            topic: self.topic.clone(),
            hints: Hints { assume_source: self.source.clone(), headers },
            labels: self.labels.clone(),
            ignore_before_ms: ignore_before.map_err(|why| ("ignore_before", why))?.map(|it| it.epoch_ms(now_ms())),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<WatchFile, String> {
        WatchFile::new(&Document::new("watch.yaml", text).unwrap()).map_err(|error| error.to_string())
    }

    #[test]
    fn topics_are_discovered_unless_they_are_listed() {
        assert!(read("volume: [a]").unwrap().scope.dead_letters.is_none());
        let listed = read("dead_letters:\n  - {topic: a.dlq, ignore_before: 1970-01-02}").unwrap().scope.dead_letters;
        assert_eq!(listed.unwrap()[0].ignore_before_ms, Some(86_400_000));
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, named) in [
            ("dead_letters: [{topic: a}, {topic: a}]", "listed twice"),
            ("dead_letters: [{topic: a, source: b c}]", "not a topic name"),
            ("dead_letters: [{topic: a, headers: {raison: x}}]", "raison"),
            ("dead_letters: [{topic: a, ignore_before: 01/11/2025}]", "01/11/2025"),
            ("dead_letters: [{topic: a, labels: {topic: x}}]", "set by the alerts"),
            ("groups: {include: ['']}", "empty"),
            ("alerts: {interval: 0s}", "alerts.interval"),
            ("alerts: {notify: [{webhook: 'http://a b'}]}", "not valid"),
        ] {
            let error = read(text).err().expect(text);
            assert!(error.contains(named), "{error}");
        }
    }
}
