//! The result of a case, with the policy's reads if it failed.

use serde::Serialize;
use wasched_sandbox::TracedRead;

use super::expect::Facts;

/// The result of one case.
#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    /// The case's name.
    pub name: String,
    /// Each way in which the answers differ from `expect`. Empty if the case passed.
    pub differences: Vec<String>,
    /// All that the policy said.
    pub found: Facts,
    /// What the policy logged or printed.
    pub log: Vec<String>,
    /// If the case failed: for the last pod that was asked about, each hook's reads with their answers.
    pub trace: Vec<HookTrace>,
}

/// The reads of one call.
#[derive(Debug, Serialize)]
pub struct HookTrace {
    pub(super) hook: &'static str,
    pub(super) reads: Vec<TracedRead>,
}

impl Outcome {
    /// What the policy read, and the details that it gave, as lines for the author of a case that has failed.
    pub fn evidence(&self) -> impl Iterator<Item = String> {
        let reads =
            self.trace.iter().flat_map(|call| call.reads.iter().map(|read| format!("{} read {read}", call.hook)));
        reads.chain(self.found.details().map(|(node, text)| format!("detail for {node}: {text}")))
    }
}
