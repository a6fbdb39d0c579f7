//! What a pipeline needs of its cluster, whether it has it, and what it would do with a record.

mod cluster;
mod needs;
mod sample;

use siding_core::health::Finding;

pub use self::needs::{Acl, Needs, Role, State, Topic};
pub use self::sample::{Fate, Sampler, ShownRequest};
use crate::file::PipelineFile;

/// What is wrong with a valid file, whatever the cluster is like.
pub fn findings_of_file(file: &PipelineFile) -> Vec<Finding> {
    file.alerts.unheard(file.listen.is_some()).into_iter().collect()
}
