//! Charts, as SVG that stretches to its box. Labels are HTML, so that they do not stretch with it.

use jiff::Timestamp;
use maud::{Markup, html};
use siding_core::letter::Timeline;

use crate::output::{count, counted, time};

const BARS: usize = 60;
const SPARK_BARS: usize = 24;
const SHORTEST_SPAN_MS: i64 = 60_000;

/// The time that a chart covers.
#[derive(Clone, Copy)]
pub struct Span {
    first: i64,
    last: i64,
}

impl Span {
    /// It reaches to now, so that a cause that has stopped looks it.
    pub fn until_now(timeline: &Timeline, now_ms: i64) -> Self {
        let last = timeline.last().unwrap_or(now_ms).max(now_ms);
        Self { first: timeline.first().unwrap_or(last).min(last.saturating_sub(SHORTEST_SPAN_MS)), last }
    }

    fn at(self, part: usize, parts: usize) -> i64 {
        (self.first as f64 + (self.last as f64 - self.first as f64) * part as f64 / parts as f64) as i64
    }

    fn label(self, epoch_ms: i64) -> String {
        let format = match self.last.saturating_sub(self.first) / 60_000 {
            ..30 => "%H:%M:%S",
            30..7200 => "%b %-d %H:%M",
            7200..400_000 => "%b %-d",
            _ => "%b %Y",
        };
        Timestamp::from_millisecond(epoch_ms).map(|time| time.strftime(format).to_string()).unwrap_or_default()
    }
}

pub fn merged<'a>(timelines: impl IntoIterator<Item = &'a Timeline>) -> Timeline {
    let mut all = Timeline::default();
    timelines.into_iter().for_each(|timeline| all.merge(timeline));
    all
}

/// Stacks the series, each in the colour of its place.
pub fn over_time(series: &[&Timeline], span: Span) -> Markup {
    let series: Vec<_> = series.iter().map(|timeline| timeline.counts(span.first, span.last, BARS)).collect();
    let below = |bar: usize, level: usize| series[..level].iter().map(|counts| counts[bar]).sum::<u64>();
    let highest = (0..BARS).map(|bar| below(bar, series.len())).max().unwrap_or(0);
    let step = 10_u64.pow(highest.max(10).ilog10() - 1) * 2;
    let top = highest.max(1).div_ceil(step) * step;
    html! {
        figure.chart {
            .scale aria-hidden="true" { span { (count(top)) } span { (count(top / 2)) } span { "0" } }
            svg viewBox={ "0 0 " (BARS * 10) " 100" }
            preserveAspectRatio="none" role="img" aria-label="Letters over time" {
                @for y in [0, 50, 100] { line x1="0" x2=(BARS * 10) y1=(y) y2=(y) {} }
                @for bar in 0..BARS { g {
                    title { (counted(below(bar, series.len()), "letter")) " from " (time(span.at(bar, BARS))) }
                    rect.hover x=(bar * 10) width="10" height="100" {}
                    @for (level, counts) in series.iter().enumerate() {
                        (column(bar, level, below(bar, level), counts[bar], top))
                    }
                } }
            }
            .axis aria-hidden="true" { @for part in 0..=4 { span { (span.label(span.at(part, 4))) } } }
        }
    }
}

pub fn spark(timeline: &Timeline, span: Span, colour: usize) -> Markup {
    let counts = timeline.counts(span.first, span.last, SPARK_BARS);
    let top = counts.iter().copied().max().unwrap_or(0).max(1);
    html! {
        svg.spark viewBox={ "0 0 " (SPARK_BARS * 10) " 100" } preserveAspectRatio="none" role="img" {
            title { "From " (time(span.first)) " until now" }
            line x1="0" x2=(SPARK_BARS * 10) y1="100" y2="100" {}
            @for (bar, &count) in counts.iter().enumerate() { (column(bar, colour, 0, count, top)) }
        }
    }
}

/// A few letters beside millions still get a mark.
fn column(bar: usize, colour: usize, below: u64, count: u64, top: u64) -> Markup {
    let share = |count: u64| 100.0 * count as f64 / top as f64;
    let height = share(count).max(1.5);
    html! {
        @if count > 0 {
            rect.{ "c" (colour) } x=(bar * 10 + 1) width="8"
                y=(format!("{:.1}", 100.0 - share(below) - height)) height=(format!("{height:.1}")) {}
        }
    }
}
