//! What a replay says before and after it runs.

use std::collections::BTreeSet;

use serde::Serialize;
use siding_core::letter::{Extents, Place};

use super::{Destination, Options};
use crate::letters::{Result, Unjudged};

const FAILURES_KEPT: usize = 20;

/// What a replay would do.
#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    pub topic: String,
    pub destination: Destination,
    /// The offsets that it looked at. No later letter is sent.
    pub within: Extents,
    /// Two letters for one failure count as one.
    pub selected: u64,
    /// The selected letters that could overwrite a newer record.
    pub superseded: u64,
    /// The part of `superseded` whose source no longer reaches back far enough to tell.
    pub cannot_tell: u64,
    pub superseded_example: Option<Place>,
    /// Selected letters that have no key or no known source, so that nothing can be said to be newer.
    pub unchecked: u64,
    /// Letters that repeat another. They are resolved with it, and not sent.
    pub duplicates: u64,
    /// Letters that match, and are left out because they are resolved.
    pub resolved: u64,
    pub tombstones: u64,
    /// Selected letters whose record comes from the source.
    pub fetched: u64,
    /// Selected letters that will not be sent.
    pub unsendable: Failures,
    pub repair: Option<Repair>,
    /// The topics that it writes to.
    pub targets: Vec<Target>,
    /// The groups that the letters name as the ones that failed.
    pub failed_groups: BTreeSet<String>,
    pub unjudged: Unjudged,
    pub warnings: Vec<String>,
}

/// What the repair makes of one letter. Long values are cut.
#[derive(Clone, Debug, Serialize)]
pub struct Repair {
    pub example: Place,
    pub before: String,
    pub after: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Target {
    pub topic: String,
    pub letters: u64,
    /// The consumer groups that will see them, if the cluster says.
    pub groups: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Failures {
    pub count: u64,
    /// The first few.
    pub examples: Vec<Failed>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Failed {
    #[serde(flatten)]
    pub place: Place,
    pub why: String,
}

impl Failures {
    pub(super) fn add(&mut self, place: Place, why: impl ToString) {
        self.count += 1;
        if self.examples.len() < FAILURES_KEPT {
            self.examples.push(Failed { place, why: why.to_string() });
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.examples.extend(other.examples.into_iter().take(FAILURES_KEPT - self.examples.len()));
    }
}

/// What a replay did. Only what it sent through Kafka or had delivered, and the duplicates of that, are resolved.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Outcome {
    pub sent: u64,
    /// Superseded letters that were left.
    pub skipped: u64,
    /// Letters that someone else resolved after the plan was made.
    pub taken: u64,
    pub failed: Failures,
    /// Records that a replay had sent and that became dead letters again while this one ran.
    pub came_back: u64,
    /// How the letters fared, if they went to a pipeline.
    #[serde(flatten)]
    pub endings: Option<Endings>,
    /// Why it did not do all that it was asked to.
    pub stopped: Option<String>,
}

/// The first three add up to [`Outcome::sent`].
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Endings {
    pub delivered: u64,
    /// A step dropped them. They stay unresolved.
    pub filtered: u64,
    /// Each stays one unresolved letter, with its new cause.
    pub failed_again: u64,
    /// Not run, since an earlier letter of their key is unresolved.
    pub still_held: u64,
}

impl Outcome {
    pub fn is_complete(&self) -> bool {
        let all_ran = self.endings.is_none_or(|endings| endings.failed_again + endings.still_held == 0);
        all_ran && self.failed.count == 0 && self.stopped.is_none()
    }

    /// How many of the selected letters it has dealt with.
    pub fn handled(&self) -> u64 {
        self.sent + self.skipped + self.taken + self.failed.count + self.endings.map_or(0, |endings| endings.still_held)
    }

    pub(super) fn ended(self, result: Result<()>, options: &Options) -> Self {
        let left = self.skipped > 0 && options.superseded.is_none();
        let left = left.then(|| "newer records arrived for some keys meanwhile, so their letters were left".into());
        Self { stopped: result.err().map(|error| error.to_string()).or(left), ..self }
    }
}
