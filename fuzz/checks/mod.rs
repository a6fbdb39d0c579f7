//! What must hold of each parser, whatever bytes it is given. Each check says whether the parser accepted them.
//!
//! The fuzz targets run these, and so does `crates/siding-cli/tests/it/hostile.rs` on mutations of `fuzz/seeds`.

mod files;
mod letters;
mod note;

pub use files::{remove, template};
pub use letters::{archive, dialects, ledger};
pub use note::note;
