//! One alert: what is wrong, the evidence, and the next command to type.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::TopicPartition;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum AlertName {
    PartitionStuck,
    DeadLetterUnavailable,
    SinkUnavailable,
    DeadLetterRateElevated,
    DeadLetterShareHigh,
    VolumeDropped,
    DeadLettersUnresolved,
    DeadLettersExpiring,
    RecordsLost,
    MonitorBlind,
}

impl fmt::Display for AlertName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Page,
    Ticket,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Page => "page",
            Self::Ticket => "ticket",
        })
    }
}

pub type Labels = BTreeMap<String, String>;

/// An alert's texts hold no payload, since they reach chat rooms and logs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Alert {
    pub name: AlertName,
    pub severity: Severity,
    /// What it is about, such as `group`, `topic` and `partition`, and the user's own labels.
    pub labels: Labels,
    /// One line.
    pub summary: String,
    pub evidence: String,
    /// The next command to type.
    pub command: String,
    /// Another alert already speaks for the same cause, so this one goes on if it fires but does not start.
    #[serde(skip)]
    pub covered: bool,
}

impl Alert {
    pub fn page(name: AlertName, summary: String, evidence: String, command: String) -> Self {
        Self { name, severity: Severity::Page, labels: Labels::new(), summary, evidence, command, covered: false }
    }

    pub fn severity(mut self, severity: Severity) -> Self {
        self.severity = severity;
        self
    }

    pub fn label(mut self, name: &str, value: impl ToString) -> Self {
        self.labels.insert(name.to_owned(), value.to_string());
        self
    }

    pub fn on(self, partition: &TopicPartition) -> Self {
        self.label("topic", &partition.topic).label("partition", partition.partition)
    }

    /// Adds the user's labels, keeping any that it already has.
    pub fn labelled(mut self, labels: &Labels) -> Self {
        for (name, value) in labels {
            self.labels.entry(name.clone()).or_insert_with(|| value.clone());
        }
        self
    }

    pub fn get(&self, label: &str) -> Option<&str> {
        self.labels.get(label).map(String::as_str)
    }

    /// The segments of the path of its page in the console.
    pub fn console_path(&self) -> Vec<&str> {
        use AlertName::{DeadLetterRateElevated, DeadLetterShareHigh, MonitorBlind, VolumeDropped};
        let is_about_letters = matches!(self.name, DeadLetterRateElevated | DeadLetterShareHigh);
        match (self.get("group"), self.get("topic"), self.get("cause")) {
            _ if self.name == MonitorBlind => Vec::new(),
            (_, Some(topic), Some(cause)) => vec!["topics", topic, "causes", cause],
            (Some(group), ..) if !is_about_letters => vec!["groups", group],
            (_, Some(topic), None) if self.name != VolumeDropped => vec!["topics", topic],
            _ => Vec::new(),
        }
    }

    /// The labels with `alertname` and `severity`. They are what makes two alerts the same one.
    pub fn identity(&self) -> Labels {
        let own = [("alertname", self.name.to_string()), ("severity", self.severity.to_string())];
        self.labels.clone().into_iter().chain(own.map(|(name, value)| (name.to_owned(), value))).collect()
    }
}

/// A name as one word of a command that someone will paste into a shell. Group names can hold anything.
pub fn shell_word(name: &str) -> Cow<'_, str> {
    if !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-:/@".contains(c)) {
        return name.into();
    }
    format!("'{}'", name.replace('\'', r"'\''")).into()
}
