//! A proposer's question and answer.

use crate::Objects;
use crate::bindings::wasched::policy::proposer_types;

/// The members that are to be placed, and the *domains*, or sets of nodes, that are proposed for them.
///
/// ```no_run
/// # use wasched_sdk::prelude::*;
/// # fn propose(nodes: &Nodes, proposals: &Proposals) {
/// let pool = nodes.label("pool");
/// for name in ["reserved", "spot"] {
///     let rows = pool.rows_where(|value| value.as_deref() == Some(name));
///     proposals.domain(&format!("pool {name}"), &rows, None);
/// }
/// # }
/// ```
pub struct Proposals<'a>(&'a proposer_types::Proposals);

impl<'a> Proposals<'a> {
    pub(crate) fn new(out: &'a proposer_types::Proposals) -> Self {
        Self(out)
    }

    /// The members that are to be placed.
    pub fn pending(&self) -> Objects {
        Objects(self.0.pending())
    }

    /// How many pending members must fit for the group to be placed. It is at least 1.
    pub fn needed(&self) -> u32 {
        self.0.needed()
    }

    /// Proposes rows of the batch within which all pending members go. The host tries domains in the order given.
    ///
    /// `name` is for messages, as in `rack r3`. `at_most` promises that no more members fit there unless pods leave, so
    /// that the host can pass the domain over. Propose full domains too, for preemption.
    pub fn domain(&self, name: &str, rows: &[u32], at_most: Option<u32>) {
        self.0.domain(name, rows, at_most.unwrap_or(u32::MAX));
    }

    /// These rows of [`pending`](Self::pending) must be among the members that are placed.
    pub fn require_members(&self, rows: &[u32]) {
        self.0.require_members(rows);
    }

    /// No member is placed, and nobody is evicted. The reason is shown once, so it may hold names and numbers.
    pub fn reject_group(&self, reason: &str) {
        self.0.reject_group(reason);
    }
}
