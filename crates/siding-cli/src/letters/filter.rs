//! The options that select letters.

use siding::letters::{Query, now_ms};
use siding_core::letter::{CauseId, Filter, HeaderName, Hints, Moment, OffsetRange, is_topic_name};
use siding_pipeline::jq;

use super::Payloads;
use crate::exit::usage;
use crate::output::{shell_word, time};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Letters with this reason, or whose exception class ends in this name. Like most filters, it may be repeated
    #[arg(long)]
    reason: Vec<String>,
    /// Letters with this cause, as `siding summarize` lists them
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = CauseId::check_prefix)]
    cause: Vec<String>,
    /// Letters written from this time on: 2025-11-01, RFC 3339, or 2h or 7d ago. With no zone it is UTC
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,
    /// Letters written before this time
    #[arg(long, value_name = "TIME")]
    until: Option<Moment>,
    /// Letters with this key
    #[arg(long)]
    key: Vec<String>,
    /// Letters whose record came from this topic
    #[arg(long, value_name = "TOPIC")]
    source_topic: Vec<String>,
    /// Letters that this consumer group wrote
    #[arg(long)]
    group: Vec<String>,
    /// Letters in this partition of the dead-letter topic
    #[arg(long, value_name = "N", value_delimiter = ',')]
    partition: Vec<i32>,
    /// Letters at these offsets of the dead-letter topic, both included
    #[arg(long, value_name = "A-B", value_delimiter = ',')]
    offsets: Vec<OffsetRange>,
    /// Letters whose payload passes this jq test
    #[arg(long = "where", value_name = "JQ")]
    condition: Option<jq::Program>,
    /// At most this many letters
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Resolved letters too
    #[arg(long)]
    all: bool,

    /// The source of letters that name none
    #[arg(long, value_name = "TOPIC", help_heading = "Hand-rolled letters")]
    assume_source: Option<String>,
    /// The header that holds reason, detail, trace, source_topic, source_partition, source_offset, source_timestamp,
    /// group or attempts, as in reason=x-error
    #[arg(long, value_name = "FIELD=NAME", help_heading = "Hand-rolled letters")]
    header: Vec<HeaderName>,
}

impl FilterArgs {
    pub fn query(&self, payloads: &Payloads) -> anyhow::Result<Query> {
        let now = now_ms();
        let [since, until] = [self.since, self.until].map(|moment| moment.map(|moment| moment.epoch_ms(now)));
        if let Some((since, until)) = since.zip(until).filter(|(since, until)| since >= until) {
            let (since, until) = (time(since), time(until));
            return Err(usage(format!("no time is from {since} (--since) and before {until} (--until)")));
        }
        if let Some(name) = self.assume_source.as_ref().filter(|name| !is_topic_name(name)) {
            return Err(usage(format!("--assume-source takes a topic's name, and {name:?} is not one")));
        }
        let filter = Filter {
            reasons: self.reason.clone(),
            causes: self.cause.clone(),
            since,
            until,
            keys: self.key.clone(),
            source_topics: self.source_topic.clone(),
            groups: self.group.clone(),
            partitions: self.partition.clone(),
            offsets: self.offsets.clone(),
            limit: self.limit,
            all: self.all,
        };
        let hints = Hints { assume_source: self.assume_source.clone(), headers: self.header.clone() };
        let condition = self.condition.clone().map(|program| payloads.condition(program));
        Ok(Query { filter, condition, hints, within: None })
    }

    /// The options that say how letters are read, for a command that is suggested.
    pub fn hints_as_typed(&self) -> String {
        let source = self.assume_source.iter().map(|topic| format!(" --assume-source {topic}"));
        source.chain(self.header.iter().map(|name| format!(" --header {}", shell_word(&name.to_string())))).collect()
    }

    /// A query in words, with its times in UTC.
    pub fn describe(query: &Query) -> String {
        fn listed(name: &str, items: &[impl ToString]) -> Option<String> {
            let items: Vec<_> = items.iter().map(|item| shell_word(&item.to_string()).into_owned()).collect();
            (!items.is_empty()).then(|| format!("{name} {}", items.join(" or ")))
        }
        let filter = &query.filter;
        let parts = [
            Some(if filter.all { "resolved or not" } else { "unresolved" }.to_owned()),
            listed("reason", &filter.reasons),
            listed("cause", &filter.causes),
            filter.since.map(|since| format!("from {}", time(since))),
            filter.until.map(|until| format!("before {}", time(until))),
            listed("key", &filter.keys),
            listed("source", &filter.source_topics),
            listed("group", &filter.groups),
            listed("partition", &filter.partitions),
            listed("offsets", &filter.offsets),
            query.condition.as_ref().map(|program| format!("where {}", shell_word(&program.text))),
            filter.limit.map(|limit| format!("at most {limit}")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}
