//! How many records a topic got in a window: now, a day before and a week before.
//!
//! Kafka's timestamps give a history at once, but producers can back-date or disorder them. So the end offsets that
//! were seen while watching come first, and timestamps count only while they agree with those.

use std::collections::{BTreeMap, VecDeque};

use super::{Alert, AlertName, Alerts, DAY_MS, MINUTE_MS, millis};

const WEEK_MS: i64 = 7 * DAY_MS;

/// Where a topic stood at some time, going by its timestamps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark {
    /// The sum over its partitions of the first offset from that time on.
    pub offsets: i64,
    /// Retention may have deleted records from that time on.
    pub cut: bool,
}

/// Records in one window at each time. What is unknown is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub now: Option<u64>,
    pub day_before: Option<u64>,
    pub week_before: Option<u64>,
    /// Whether traffic had begun by the earliest window that the rate of dead letters is compared with.
    pub established: bool,
}

impl Counts {
    pub fn plus(self, other: Self) -> Self {
        let sum = |a: Option<u64>, b: Option<u64>| Some(a? + b?);
        Self {
            now: sum(self.now, other.now),
            day_before: sum(self.day_before, other.day_before),
            week_before: sum(self.week_before, other.week_before),
            established: self.established || other.established,
        }
    }
}

/// One topic's end offsets, as seen while watching.
#[derive(Default)]
pub struct Volume {
    /// Times with the sum of the ends then: about one a minute, and the latest.
    seen: VecDeque<(i64, i64)>,
}

impl Volume {
    /// Only a topic whose volume must not drop needs to be remembered for a week.
    pub fn observe(&mut self, now_ms: i64, ends: i64, for_a_week: bool) {
        if self.seen.back().is_some_and(|&(at_ms, before)| ends < before || now_ms < at_ms) {
            self.seen.clear();
        }
        if let Some(last) = self.seen.len().checked_sub(1).filter(|&last| last > 0)
            && self.seen[last].0 - self.seen[last - 1].0 < MINUTE_MS
        {
            self.seen.pop_back();
        }
        self.seen.push_back((now_ms, ends));
        let keep_ms = if for_a_week { WEEK_MS } else { DAY_MS } + DAY_MS / 2 + MINUTE_MS;
        while self.seen.pop_front_if(|(at_ms, _)| now_ms - *at_ms > keep_ms).is_some() {}
    }

    /// The times whose [`Mark`] is needed for [`counts`](Self::counts).
    pub fn times(&self, with_week: bool, settings: &Alerts) -> Vec<i64> {
        let Some((&(began_ms, _), &(now_ms, _))) = self.seen.front().zip(self.seen.back()) else { return Vec::new() };
        let window = millis(settings.window);
        let mut ends = vec![now_ms, now_ms - DAY_MS, now_ms - DAY_MS - millis(settings.rate.lasting)];
        ends.extend([now_ms - WEEK_MS, now_ms - WEEK_MS + window].into_iter().filter(|_| with_week));
        let unwatched: Vec<_> = ends.into_iter().filter(|end| end - window < began_ms).collect();
        let check = (!unwatched.is_empty()).then_some(began_ms.max(now_ms - window));
        let edges = unwatched.into_iter().flat_map(|end| [end - window, end]);
        edges.filter(|&time| time != now_ms).chain(check).collect()
    }

    /// Nothing is known from a single sample, which cannot show whether timestamps are to be believed.
    pub fn can_count(&self) -> bool {
        self.seen.len() > 1
    }

    pub fn counts(&self, marks: &BTreeMap<i64, Mark>, settings: &Alerts) -> Counts {
        let (Some(&(began_ms, ends_then)), Some(&(now_ms, ends)), true) =
            (self.seen.front(), self.seen.back(), self.can_count())
        else {
            return Counts::default();
        };
        let window = millis(settings.window);
        let checked_from = began_ms.max(now_ms - window);
        let believed = self
            .ends_at(checked_from)
            .zip(marks.get(&checked_from))
            .is_some_and(|(seen, mark)| (seen - mark.offsets).abs() <= (ends - seen) / 4 + 5);
        let watched = |end: i64| Some((self.ends_at(end)? - self.ends_at(end - window)?).max(0) as u64);
        let stamped = |end: i64, whole: bool| {
            let from = marks.get(&(end - window)).filter(|from| believed && !(whole && from.cut))?;
            Some((marks.get(&end)?.offsets - from.offsets).max(0) as u64)
        };
        let count = |end| watched(end).or_else(|| stamped(end, false));
        let partly_watched = || {
            let from = marks.get(&(now_ms - window)).filter(|_| believed)?;
            Some((ends - from.offsets.min(ends_then)).max(0) as u64)
        };
        // The default retention of a week may just have deleted that window, and the next is nearly as good.
        let week_ms = now_ms - WEEK_MS;
        let week = [week_ms, week_ms + window].into_iter().find_map(|end| Some((end, stamped(end, true)?)));
        // An empty window before the topic's first record says nothing of its rhythm.
        let week = week.filter(|&(end, count)| count > 0 || marks.get(&end).is_some_and(|mark| mark.offsets > 0));
        Counts {
            now: watched(now_ms).or_else(partly_watched),
            day_before: count(now_ms - DAY_MS),
            week_before: watched(week_ms).or(week.map(|(_, count)| count)),
            established: count(now_ms - DAY_MS - millis(settings.rate.lasting)).is_some_and(|count| count > 0),
        }
    }

    fn ends_at(&self, time_ms: i64) -> Option<i64> {
        let next = self.seen.partition_point(|&(at_ms, _)| at_ms <= time_ms);
        let (at_ms, ends) = *self.seen.get(next.checked_sub(1)?)?;
        Some(self.seen.get(next).map_or(ends, |&(next_ms, next_ends)| {
            ends + ((next_ends - ends) as f64 * (time_ms - at_ms) as f64 / (next_ms - at_ms) as f64) as i64
        }))
    }
}

/// `label` is `topic` or `group`. For a group, `letters` are its dead letters now and a day before.
pub fn dropped(label: &str, name: &str, counts: Counts, letters: [u64; 2], settings: &Alerts) -> Option<Alert> {
    let now = counts.now?.saturating_sub(letters[0]);
    let before = counts.day_before?.saturating_sub(letters[1]);
    // Four standard deviations between two Poisson counts: chance gives that about once in a hundred days.
    let far_below = |then: u64| {
        let (now, then) = (now as f64, then as f64);
        now < then * (1.0 - settings.volume.drop_percent / 100.0) && then - now > 4.0 * (then + now).sqrt()
    };
    if !far_below(before) || !counts.week_before.is_none_or(far_below) {
        return None;
    }
    let drop = 100.0 * (1.0 - now as f64 / before as f64);
    let week = counts.week_before.map(|count| format!(" and {count} a week before")).unwrap_or_default();
    let (cause, command) = match letters[0] > letters[1] {
        true => (format!("{} more went to the dead-letter topic.", letters[0]), "siding summarize"),
        false => ("Look at what produces them.".to_owned(), "siding stuck"),
    };
    let summary = format!("The volume of {name} is {drop:.0}% below the same time a day before");
    let evidence =
        format!("{now} records in the last {}, against {before} a day before{week}. {cause}", settings.window);
    Some(Alert::page(AlertName::VolumeDropped, summary, evidence, command.to_owned()).label(label, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 100 * DAY_MS;

    /// Watches for `minutes` a topic that got `rate(minutes ago)` records each minute for `days`, stamped `late`.
    fn counts(days: i64, minutes: i64, late: i64, rate: impl Fn(i64) -> i64) -> Counts {
        let settings = Alerts::default();
        let ends_at = |time: i64| (((NOW - time) / MINUTE_MS).max(0)..days * 1440).map(&rate).sum();
        let mut volume = Volume::default();
        for at in (0..=minutes).rev().map(|ago| NOW - ago * MINUTE_MS) {
            volume.observe(at, ends_at(at), true);
        }
        let mark = |time| (time, Mark { offsets: ends_at(time + late * MINUTE_MS), cut: false });
        volume.counts(&volume.times(true, &settings).into_iter().map(mark).collect(), &settings)
    }

    fn fires(counts: Counts) -> bool {
        dropped("topic", "t", counts, [0, 0], &Alerts::default()).is_some()
    }

    #[test]
    fn a_drop_fires_from_timestamps_alone_unless_chance_explains_it() {
        assert!(fires(counts(2, 1, 0, |ago| if ago < 60 { 69 } else { 100 })));
        assert!(!fires(counts(2, 1, 0, |ago| if ago < 60 { 80 } else { 100 })));
        assert!(!fires(counts(2, 1, 0, |ago| if ago < 60 { 1 } else { 2 })));
    }

    #[test]
    fn a_weekly_rhythm_is_not_a_drop() {
        assert!(!fires(counts(9, 1, 0, |ago| if ago % (7 * 1440) < 60 { 10 } else { 100 })));
        assert!(fires(counts(9, 1, 0, |ago| if ago < 60 { 10 } else { 100 })));
    }

    #[test]
    fn timestamps_that_disagree_with_what_was_seen_leave_the_baseline_unknown() {
        assert_eq!(counts(2, 1, 10, |_| 100), Counts::default());
        assert_eq!(counts(2, 20, 10, |_| 100), Counts { now: Some(1500), ..Counts::default() });
    }

    #[test]
    fn a_day_of_watching_needs_no_timestamps() {
        let counts = counts(2, 1500, 600, |ago| if ago < 60 { 50 } else { 100 });
        assert_eq!((counts.now, counts.day_before), (Some(750), Some(1500)));
    }
}
