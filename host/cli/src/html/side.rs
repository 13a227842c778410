//! One of the runs that a report shows.

use crate::run_result::RunResult;

/// A run, and what the page calls it.
pub struct Side<'a> {
    pub name: &'a str,
    /// The configuration and policy files that the run used.
    pub description: String,
    pub run: &'a RunResult,
}

/// The resources that pods request on at least one side.
pub fn requested<'a>(sides: &'a [Side<'_>]) -> impl Iterator<Item = &'a String> {
    let is_requested = |name: &&String| sides.iter().any(|side| side.run.summary.allocation[*name].requested > 0);
    sides[0].run.summary.allocation.keys().filter(is_requested)
}
