//! Holds a pipeline's needs against a cluster. It changes nothing there.

use siding::monitor::settings_of;
use siding_core::envelope;
use siding_core::health::{Finding, TopicSettings, audit};
use siding_kafka::admin::{NewTopic, TopicInfo};
use siding_kafka::{Admin, Error, ErrorKind, Result};

use super::needs::{Needs, Role, State, Topic};
use crate::Definition;
use crate::file::PipelineFile;
use crate::suggest::did_you_mean;

impl Needs {
    /// Fills in each topic's state and adds what is wrong to `findings`. An error means that the check is incomplete.
    pub fn compare(&mut self, definition: &Definition, findings: &mut Vec<Finding>) -> Result<()> {
        let admin = Admin::new(&definition.connection)?;
        admin.check()?;
        let mut comparison = Comparison { admin, file: &definition.file, sources: Vec::new(), findings };
        self.topics.iter_mut().try_for_each(|topic| comparison.topic(topic))?;
        comparison.group()
    }
}

struct Comparison<'a> {
    admin: Admin,
    file: &'a PipelineFile,
    sources: Vec<TopicSettings>,
    findings: &'a mut Vec<Finding>,
}

impl Comparison<'_> {
    fn topic(&mut self, topic: &mut Topic) -> Result<()> {
        if topic.role == Role::DeadLetters {
            topic.settings.insert("retention.ms", audit::wanted_retention_ms(&self.sources).to_string());
            let largest = self.sources.iter().filter_map(|source| source.max_message_bytes).max();
            let room = largest.map(|bytes| envelope::max_message_bytes_for(bytes).to_string());
            topic.settings.extend(room.map(|room| ("max.message.bytes", room)));
        }
        match self.admin.topic(&topic.name) {
            Ok(info) => {
                (topic.state, topic.partitions) = (Some(State::Exists), Some(info.partitions));
                self.existing(topic.role, &info)
            }
            Err(error) if error.kind() == ErrorKind::UnknownTopic => {
                topic.state = Some(self.missing(topic)?);
                Ok(())
            }
            Err(error) => self.denied(&topic.name, error),
        }
    }

    fn existing(&mut self, role: Role, info: &TopicInfo) -> Result<()> {
        let name = &*info.name;
        let lacking = role.operations().iter().filter(|&&operation| info.allows(operation) == Some(false));
        let lacking = lacking.map(|operation| format!("{operation:?}")).collect::<Vec<_>>().join(" and ");
        if !lacking.is_empty() {
            let problem = format!("this client lacks the ACL for {lacking}");
            self.findings.push(Finding::new(name, problem, format!("grant {lacking} on topic `{name}`")));
        }
        let settings = match settings_of(&self.admin, &[name])?.swap_remove(0) {
            // That is found above where the right is needed.
            Err(error) if error.kind() == ErrorKind::Denied => None,
            settings => settings?,
        };
        match (role, settings) {
            (Role::Source, settings) => self.sources.extend(settings),
            (Role::DeadLetters, Some(it)) => self.findings.extend(audit::dead_letter_topic(&it, &self.sources)),
            (Role::Ledger, Some(settings)) => self.findings.extend(audit::ledger_topic(&settings)),
            _ => {}
        }
        Ok(())
    }

    fn missing(&mut self, topic: &Topic) -> Result<State> {
        let name = &*topic.name;
        let mut refusal = None;
        if topic.role.is_ours() && self.file.dead_letter.settings().create {
            match self.admin.validate_topic(&NewTopic::new(name, 1)) {
                Ok(()) => return Ok(State::CreatedAtStart),
                Err(error) if error.is_transient() || error.kind() == ErrorKind::Unreachable => return Err(error),
                Err(error) => refusal = Some(error),
            }
        }
        let mut finding = match topic.role {
            Role::DeadLetters => audit::missing_dead_letter_topic(name, &self.sources),
            // The first replay or discard creates it.
            Role::Ledger if !self.file.dead_letter.hold_key => return Ok(State::Missing),
            Role::Ledger => {
                let remedy = "create it with one partition and retention.ms=-1";
                Finding::new(name, "the ledger is missing, and `hold_key` needs it", remedy)
            }
            Role::Source | Role::Output => {
                let existing = self.admin.topic_names()?;
                let guess = did_you_mean(name, existing.iter().map(String::as_str));
                let problem =
                    format!("the {} topic is missing", if topic.role == Role::Source { "source" } else { "output" });
                Finding::new(name, problem, guess.map_or("create it".into(), |guess| format!("create it, or {guess}")))
            }
        };
        if let Some(error) = refusal {
            finding.problem += &format!(", and this client cannot create it ({})", error.reason());
            finding.remedy += &error.remedy().map_or_else(String::new, |remedy| format!(", or {remedy}"));
        }
        self.findings.push(finding);
        Ok(State::Missing)
    }

    /// Reading commits shows only that the group may be described. To test Read, we would have to join or commit.
    fn group(&mut self) -> Result<()> {
        let group = self.file.group();
        self.admin.commits_of(group).map(drop).or_else(|error| self.denied(group, error))
    }

    fn denied(&mut self, subject: &str, error: Error) -> Result<()> {
        if error.kind() != ErrorKind::Denied {
            return Err(error);
        }
        let problem = format!("this client has no ACL for it ({})", error.reason());
        self.findings.push(Finding::new(subject, problem, "grant the operations that this report lists for it"));
        Ok(())
    }
}
