//! What a replay sends and in which order, whatever its destination.
//!
//! [`Candidates`] gathers the selected letters in 16 bytes each. [`Keys`] learns from the source which of them newer
//! records supersede. The [`Lineup`] fixes their order, and a [`Sequencer`] restores it as they are read again.

mod candidates;
mod keys;
mod lineup;
mod returns;

pub use candidates::{Candidate, Candidates, Chosen, MOST_LETTERS};
pub use keys::{Keys, Reach, Standing};
pub use lineup::{Lineup, Sequencer};
pub use returns::Returns;

#[cfg(test)]
mod tests;
