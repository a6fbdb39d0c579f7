//! What happens to each record of a running pipeline.

pub mod note;
mod settings;
mod status;

pub use settings::{IfUnavailable, Order, Retry};
pub use status::{PartitionStatus, PipelineStatus, Trouble};

/// Names one try at one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(pub u64);
