//! Progress on stderr: a bar on a terminal, and a line now and then in a log.

use std::cell::Cell;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::{count, safe};

/// Work that ends sooner than this shows no bar.
const QUIET_FOR: Duration = Duration::from_millis(300);
const LOG_EVERY: Duration = Duration::from_secs(10);

/// The bar is erased when this is dropped.
pub struct Progress {
    bar: ProgressBar,
    next_report: Cell<Instant>,
}

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len}, {eta} left");
        let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr_with_hz(10))
            .with_style(style.expect("the template is valid"));
        let wait = if bar.is_hidden() { LOG_EVERY } else { QUIET_FOR };
        Self { bar, next_report: Cell::new(Instant::now() + wait) }
    }

    /// This reads the clock, so call it once a batch and not once a record.
    pub fn update(&self, doing: &str, done: u64, total: u64) {
        let now = Instant::now();
        if now < self.next_report.get() {
            return;
        }
        if self.bar.is_hidden() {
            tracing::info!("{}: {} of {}", safe(doing), count(done), count(total));
            self.next_report.set(now + LOG_EVERY);
            return;
        }
        if done < self.bar.position() {
            self.bar.reset();
        }
        self.bar.set_message(safe(doing).into_owned());
        self.bar.set_length(total);
        self.bar.set_position(done);
    }

    /// Erases the bar, so that a report can be written.
    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
