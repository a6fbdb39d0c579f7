//! What a pipeline needs of its cluster, whether it has it, and what it would do with a record.

mod cluster;
mod needs;
mod sample;

use siding_core::health::Finding;

pub use self::needs::{Acl, Needs, Role, State, Topic};
pub use self::sample::{Fate, Sampler, ShownRequest};
use crate::file::{PipelineFile, Sink};

/// What is wrong with a valid file, whatever the cluster is like.
pub fn findings_of_file(file: &PipelineFile) -> Vec<Finding> {
    file.alerts.unheard(file.listen.is_some()).into_iter().chain(slow_roll(file)).collect()
}

fn slow_roll(file: &PipelineFile) -> Option<Finding> {
    let Sink::File(sink) = &file.sink else { return None };
    let (age, stuck_after) = (sink.roll.unwrap_or_default().age, file.alerts.stuck_after);
    (sink.dir.is_some() && age >= stuck_after).then(|| {
        Finding::new(
            "sink.file.roll.age",
            format!(
                "offsets wait up to {age} for their file, so a quiet partition would page as stuck after {stuck_after}"
            ),
            "set `alerts.stuck_after` well above `roll.age`, here and wherever this group is watched",
        )
    })
}
