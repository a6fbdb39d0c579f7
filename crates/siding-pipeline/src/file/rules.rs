//! What a file must satisfy beyond the types of its values.

use std::time::Duration;

use siding_core::envelope::ledger_topic;
use siding_core::units::HumanDuration;
use siding_kafka::check_topic_name;

use super::PipelineFile;
use crate::yaml::{Document, Error};

const SHORTEST: Duration = Duration::from_millis(1);
const DAY: Duration = Duration::from_secs(24 * 3600);

impl PipelineFile {
    pub(crate) fn check(&self, document: &Document) -> Result<(), Error> {
        self.check_names(document)?;
        self.check_durations(document)?;
        if let Some(conflict) = self.builder().conflict(self.output_topic()) {
            return Err(document.error(&conflict.setting.split('.').collect::<Vec<_>>(), conflict.problem));
        }
        siding::monitor::check_settings(&self.alerts).map_err(|problem| document.error(&["alerts"], problem))
    }

    fn check_names(&self, document: &Document) -> Result<(), Error> {
        let refuse = |keys: &[&str], problem: &str| Err(document.error(keys, problem));
        let topic_name =
            |keys: &[&str], name: &str| check_topic_name(name).map_err(|error| document.error(keys, error));

        for (keys, name) in [(&["name"][..], &*self.name), (&["source", "group"], self.group())] {
            if name.trim().is_empty() || name.len() > 249 || name.contains(char::is_control) {
                return refuse(keys, "a name has 1 to 249 bytes, and no control character");
            }
        }
        for (at, topic) in self.source.topics.iter().enumerate() {
            let keys = ["source", "topics", &at.to_string()];
            topic_name(&keys, topic)?;
            if self.source.topics[..at].contains(topic) {
                return refuse(&keys, "this topic is listed twice");
            }
        }
        if let Some(output) = self.output_topic() {
            topic_name(&["sink", "kafka", "topic"], output)?;
        }
        let letters = self.dead_letter_topic();
        let keys: &[&str] = if self.dead_letter.topic.is_some() { &["dead_letter", "topic"] } else { &["name"] };
        [&letters, &ledger_topic(&letters)].into_iter().try_for_each(|name| topic_name(keys, name))
    }

    fn check_durations(&self, document: &Document) -> Result<(), Error> {
        let backoff = &self.retry.backoff;
        check_duration(document, &["retry", "backoff", "initial"], backoff.initial)?;
        check_duration(document, &["retry", "backoff", "max"], backoff.max)?;
        check_duration(document, &["dead_letter", "timeout"], self.dead_letter.timeout)?;
        check_duration(document, &["shutdown_timeout"], self.shutdown_timeout)?;
        let retry = self.retry.settings();
        if retry.initial_backoff > retry.max_backoff {
            return Err(document.error(&["retry", "backoff", "max"], "`max` must not be shorter than `initial`"));
        }
        if retry.blame_after > 365 * DAY {
            return Err(document.error(&["retry", "blame_after"], "expected at most 365d"));
        }
        Ok(())
    }
}

pub fn check_duration(document: &Document, keys: &[&str], duration: Option<HumanDuration>) -> Result<(), Error> {
    match duration {
        Some(HumanDuration(duration)) if !(SHORTEST..=DAY).contains(&duration) => {
            Err(document.error(keys, "expected a duration from 1ms to 1d"))
        }
        _ => Ok(()),
    }
}
