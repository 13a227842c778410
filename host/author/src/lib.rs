//! Tools for plugin authors: scaffolding, building, testing and measuring.
//!
//! This program carries every SDK and the WIT, and writes them into a project, so an author installs nothing of ours
//! but the program.

mod bench;
mod build;
mod cases;
mod contract;
mod fleet;
mod language;
mod scaffold;
mod vendor;

use std::fmt::Display;
use std::path::Path;

pub use bench::{Bench, Cost};
pub use build::{build, is_stale, replace};
pub use cases::{Case, Facts, Outcome, read_cases};
pub use fleet::fleet;
pub use language::Language;
pub use scaffold::scaffold;

/// A path that cannot be used as the user asked, as opposed to a failure along the way.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

impl Refusal {
    fn of(path: &Path, why: impl Display) -> Self {
        Self(format!("{}: {why}", path.display()))
    }
}
