//! The answers of a grouper and of a proposer.

use std::sync::Arc;

use wasched_cluster::Group;

/// What one call to `assign` said.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Membership {
    /// From `join`.
    pub group: Option<Arc<Group>>,
    /// From `hold` or `refuse`.
    pub delay: Option<Delay>,
}

/// Why a grouper has a pod wait, in one printable line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delay {
    /// Something is expected to come.
    Held(String),
    /// Something is wrong, or is not implemented.
    Refused(String),
}

/// What one call to `propose` said.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Proposals {
    /// In the order in which they are to be tried.
    pub domains: Vec<ProposedDomain>,
    /// Indexes into the pending members, of those that must be among the placed.
    pub required_members: Vec<u32>,
    /// From `reject-group`.
    pub rejection: Option<String>,
}

/// Nodes within which all pending members of a group may go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProposedDomain {
    /// One printable line, which may be empty.
    pub name: String,
    /// Rows of the batch.
    pub rows: Vec<u32>,
    /// No more members fit there unless pods leave.
    pub at_most: u32,
}
