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

/// Why a grouper makes a pod wait, in one printable line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delay {
    /// From `hold`: the pod waits for something that is expected to arrive.
    Held(String),
    /// From `refuse`: something about the group is invalid or not supported.
    Refused(String),
}

/// What one call to `propose` said.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Proposals {
    /// The domains, in the order in which to try them.
    pub domains: Vec<ProposedDomain>,
    /// The members that must be among those placed, as indexes into the pending members.
    pub required_members: Vec<u32>,
    /// From `reject-group`.
    pub rejection: Option<String>,
}

/// Nodes within which all pending members of a group may go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProposedDomain {
    /// The domain's name: one printable line, which may be empty.
    pub name: String,
    /// Rows of the batch.
    pub rows: Vec<u32>,
    /// The most members that fit in the domain without evicting pods.
    pub at_most: u32,
}
