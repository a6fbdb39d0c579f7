//! The letters that a page is about. An address's parameters are the command line's filters, and are read as those.

use clap::{Args, FromArgMatches};
use jiff::Timestamp;
use siding::letters::Query;
use siding::monitor::WatchedTopic;

use super::Visit;
use super::address::{Params, link};
use super::layout::Problem;
use crate::letters::FilterArgs;
use crate::output::shell_word;

const FILTERS: &[&str] = &[
    "reason",
    "cause",
    "since",
    "until",
    "key",
    "source-topic",
    "group",
    "partition",
    "offsets",
    "where",
    "limit",
    "all",
];

pub struct Selection {
    pub topic: String,
    pub filters: Params,
    /// What the watch file says of the topic, as options.
    settings: Vec<(&'static str, String)>,
}

impl Selection {
    pub fn new(name: &str, topic: &WatchedTopic, params: &Params) -> Self {
        let filters = params.only(FILTERS);
        // The letters that the watcher's counts leave out are left out of its replays too.
        let ignored = topic.ignore_before_ms.filter(|_| filters.get("since").or(filters.get("offsets")).is_none());
        let since = ignored.and_then(|ms| Timestamp::from_millisecond(ms).ok()).map(|it| ("since", it.to_string()));
        let source = topic.hints.assume_source.iter().map(|topic| ("assume-source", topic.clone()));
        let headers = topic.hints.headers.iter().map(|header| ("header", header.to_string()));
        Self { topic: name.to_owned(), filters, settings: since.into_iter().chain(source).chain(headers).collect() }
    }

    fn options(&self) -> impl Iterator<Item = (&str, &str)> {
        self.filters.iter().chain(self.settings.iter().map(|(name, value)| (*name, &**value)))
    }

    pub fn query(&self, visit: &Visit) -> Result<Query, Problem> {
        let words = self.options().map(|(name, value)| match name {
            "all" => "--all".to_owned(),
            _ => format!("--{name}={value}"),
        });
        let matches = FilterArgs::augment_args(clap::Command::new("filters").no_binary_name(true));
        let filters = matches.try_get_matches_from(words).and_then(|matches| FilterArgs::from_arg_matches(&matches));
        let filters = filters.map_err(|error| {
            let text = error.to_string();
            Problem::bad_request(text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default())
        })?;
        filters.query(&visit.console.payloads).map_err(Problem::bad_request)
    }

    /// The words of a command about these letters.
    pub fn words(&self, verb: &str) -> String {
        format!("{verb} {}{}", self.topic, self.options().map(|(name, value)| option(name, value)).collect::<String>())
    }

    /// The topic's page of this name, about these letters.
    pub fn link(&self, page: &str) -> String {
        format!("{}{}", link(&["topics", &self.topic, page]), self.filters)
    }
}

/// As it is typed, with a space before it.
pub fn option(name: &str, value: &str) -> String {
    match name {
        "all" => " --all".to_owned(),
        _ => format!(" --{name}{}{}", if value.starts_with('-') { '=' } else { ' ' }, shell_word(value)),
    }
}
