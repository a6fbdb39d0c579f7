//! When a dead-letter topic's letters arrived, by source, reason and group.

use std::collections::BTreeMap;

use super::{Alerts, DAY_MS, MINUTE_MS, millis};

/// Headers come from outside, so there is a limit to the streams that are told apart and to the length of their names.
const MAX_STREAMS: usize = 500;
const MAX_NAME_BYTES: usize = 249;

/// Letters with one source topic, reason and group, counted by the minute.
pub(super) struct Stream {
    pub source: Option<String>,
    pub reason: String,
    group: Option<String>,
    minutes: BTreeMap<i64, u64>,
    /// It also counts the minutes that were forgotten.
    total: u64,
}

impl Stream {
    /// Letters in the window that ends `ago_ms` before now, to the nearest minute.
    pub fn in_window(&self, ago_ms: i64, now_ms: i64, settings: &Alerts) -> u64 {
        let minute = |ms: i64| (ms + MINUTE_MS / 2).div_euclid(MINUTE_MS);
        let end = minute(now_ms - ago_ms) + i64::from(ago_ms == 0);
        self.minutes.range(minute(now_ms - ago_ms - millis(settings.window))..end).map(|(_, count)| count).sum()
    }
}

/// When a topic's letters arrived, as far back as the rules look.
#[derive(Default)]
pub struct Arrivals {
    pub(super) streams: Vec<Stream>,
    /// The stream of the letter before, which is usually that of the next.
    latest: usize,
    keep_from_ms: i64,
    pub(super) oldest_ms: Option<i64>,
}

impl Arrivals {
    /// Forgets what no rule looks at any more.
    pub fn advance(&mut self, now_ms: i64, settings: &Alerts) {
        self.keep_from_ms = now_ms - DAY_MS - millis(settings.window) - millis(settings.rate.lasting) - 2 * MINUTE_MS;
        for stream in &mut self.streams {
            stream.minutes = stream.minutes.split_off(&(self.keep_from_ms / MINUTE_MS));
        }
        self.streams.retain(|stream| !stream.minutes.is_empty());
    }

    pub fn add(&mut self, at_ms: i64, source: Option<&str>, reason: &str, group: Option<&str>) {
        fn cut(name: &str) -> &str {
            &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
        }
        self.oldest_ms = Some(self.oldest_ms.map_or(at_ms, |oldest| oldest.min(at_ms)));
        if at_ms < self.keep_from_ms {
            return;
        }
        let (source, mut reason, mut group) = (source.map(cut), cut(reason), group.map(cut));
        let find = |reason: &str, group| {
            let same =
                |it: &Stream| it.reason == reason && it.source.as_deref() == source && it.group.as_deref() == group;
            self.streams
                .get(self.latest)
                .filter(|it| same(it))
                .map(|_| self.latest)
                .or_else(|| self.streams.iter().position(same))
        };
        let mut found = find(reason, group);
        if found.is_none() && self.streams.len() >= MAX_STREAMS {
            (reason, group) = ("other", None);
            found = find(reason, group).or((self.streams.len() >= 2 * MAX_STREAMS).then_some(MAX_STREAMS));
        }
        self.latest = found.unwrap_or_else(|| {
            let (source, group) = (source.map(str::to_owned), group.map(str::to_owned));
            self.streams.push(Stream { source, reason: reason.to_owned(), group, minutes: BTreeMap::new(), total: 0 });
            self.streams.len() - 1
        });
        let stream = &mut self.streams[self.latest];
        stream.total += 1;
        *stream.minutes.entry(at_ms / MINUTE_MS).or_default() += 1;
    }

    /// Counters by source and reason, with repeats. One ends when a day has passed with no letter.
    pub fn totals(&self) -> impl Iterator<Item = (Option<&str>, &str, u64)> {
        self.streams.iter().map(|stream| (stream.source.as_deref(), &*stream.reason, stream.total))
    }

    /// The source topics of recent letters, with repeats.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.streams.iter().filter_map(|stream| stream.source.as_deref())
    }

    /// A group's letters from one source, now and a day before. Those that name no group count as its own.
    pub fn of_group(&self, group: &str, source: &str, now_ms: i64, settings: &Alerts) -> [u64; 2] {
        let ours =
            |it: &&Stream| it.source.as_deref() == Some(source) && it.group.as_ref().is_none_or(|it| it == group);
        [0, DAY_MS]
            .map(|ago_ms| self.streams.iter().filter(ours).map(|it| it.in_window(ago_ms, now_ms, settings)).sum())
    }
}
