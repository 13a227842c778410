//! One of the runs that a report shows.

use crate::run::Run;

/// A run, and what the page calls it.
pub struct Side<'a> {
    pub name: &'a str,
    /// The files that set it apart.
    pub description: String,
    pub run: &'a Run,
}

/// The resources of which some side has requested any.
pub fn requested<'a>(sides: &'a [Side<'_>]) -> impl Iterator<Item = &'a String> {
    let is_requested = |name: &&String| sides.iter().any(|side| side.run.summary.allocation[*name].requested > 0);
    sides[0].run.summary.allocation.keys().filter(is_requested)
}
