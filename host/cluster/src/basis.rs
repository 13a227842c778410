//! Tracks whether a tenant's call, or its answer, is still valid while the cluster changes.
//!
//! The call is valid while everything that it read of nodes and of its own namespace is unchanged. Changes to other
//! namespaces' pods are ignored: a tenant sees those pods only in nodes' totals, and on a busy cluster the totals
//! change during every call.
//!
//! Changes in uncommitted transactions are ignored too. If the call is meant to see such changes, such as the
//! placements of the other members of its pod's gang, the caller applies them again for each read.

use std::sync::Arc;

use fixedbitset::FixedBitSet;

use crate::{Change, Cluster, Key, Object, PodClaim, Reads, Row, Tick, Touch, kind};

/// The pod and the nodes that a call is about, and how much of the journal has been checked against the call's reads.
#[derive(Clone, Debug)]
pub struct Basis {
    pod: Key,
    rows: FixedBitSet,
    /// The journal has been checked up to this tick. `None` once a change has outdated the call.
    checked: Option<Tick>,
}

impl Basis {
    /// Starts tracking a call about `pod` and `rows` that was valid at `tick`.
    pub fn new(pod: &Key, rows: FixedBitSet, tick: Tick) -> Self {
        Self { pod: pod.clone(), rows, checked: Some(tick) }
    }

    /// Checks the journal's new changes against `reads`, and returns whether the call is still valid.
    pub fn holds(&mut self, cluster: &Cluster, reads: &Reads) -> bool {
        self.holds_with(cluster, reads, |_| true)
    }

    /// Whether so much has changed since the last check that the journal may soon drop changes that are still
    /// unchecked.
    pub fn is_far_behind(&self, cluster: &Cluster) -> bool {
        self.checked.is_some_and(|checked| cluster.journal.is_far_behind(checked))
    }

    /// As [`holds`](Self::holds). Each change that leaves the reads valid is also passed to `allows`, which outdates
    /// the call by returning false.
    pub(crate) fn holds_with(
        &mut self,
        cluster: &Cluster,
        reads: &Reads,
        mut allows: impl FnMut(&Change) -> bool,
    ) -> bool {
        let reads = reads.without_clock();
        let changes = self.checked.and_then(|checked| cluster.journal.committed_since(checked));
        let holds = changes
            .is_some_and(|mut changes| changes.all(|change| self.survives(cluster, &reads, change) && allows(change)));
        self.checked = holds.then(|| cluster.journal.last_committed());
        holds
    }

    /// Whether a change affects only pods or objects of other namespaces.
    pub(crate) fn is_elsewhere(&self, change: &Change) -> bool {
        let is_other = |namespace: &str| !namespace.is_empty() && *namespace != *self.pod.namespace;
        match change {
            Change::Resident { old, new, .. } | Change::Object { old, new } => {
                old.iter().chain(new).all(|object| is_other(object.namespace()))
            }
            Change::ClaimInUse { namespace, .. } => is_other(namespace),
            // A tenant reads claims only as objects.
            Change::Devices { .. } => true,
            Change::Node { .. } | Change::Membership { .. } | Change::Nominee { .. } | Change::Release => false,
        }
    }

    /// Whether the call is still valid after `change`.
    fn survives(&self, cluster: &Cluster, reads: &Reads, change: &Change) -> bool {
        // A pod that waits for its volumes is taken off its node for each of its own reads, and put back afterwards.
        let is_the_pod = |pod: &Object| *pod.key() == self.pod;
        let is_own_claim = |object: &Arc<Object>| {
            let pod = cluster.get(kind::POD, &self.pod);
            object.kind() == kind::RESOURCE_CLAIM
                && pod.is_none_or(|pod| PodClaim::keys_of(pod).any(|claim| claim == *object.key()))
        };
        match change {
            Change::Membership { row } if self.rows.contains(*row as usize) => false,
            Change::Resident { old, new, .. } if old.iter().chain(new).all(|pod| is_the_pod(pod)) => true,
            Change::Nominee { .. } => true,
            _ if self.is_elsewhere(change) => true,
            Change::Object { old, new } if reads.saw_own_claims() && old.iter().chain(new).any(is_own_claim) => false,
            _ => {
                let mut touches_batch = false;
                let touch = reads.touch(cluster, change, |row: Row| touches_batch |= self.rows.contains(row as usize));
                touch != Touch::Everything && !touches_batch
            }
        }
    }
}
