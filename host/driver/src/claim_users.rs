//! An index from each ResourceClaim to the pending pods that use it.
//!
//! A `Wait` does not cover a pod's own claims, so the driver uses this index to wake the pod when one changes.

use std::collections::BTreeSet;

use foldhash::HashMap;
use wasched_cluster::{Key, Object, PodClaim, ResourceClaim};

#[derive(Default)]
pub struct ClaimUsers(HashMap<Key, BTreeSet<Key>>);

impl ClaimUsers {
    pub fn add(&mut self, pod: &Object) {
        for claim in PodClaim::keys_of(pod) {
            self.0.entry(claim).or_default().insert(pod.key().clone());
        }
    }

    pub fn remove(&mut self, pod: &Object) {
        for claim in PodClaim::keys_of(pod) {
            if self.0.get_mut(&claim).is_some_and(|users| users.remove(pod.key()) && users.is_empty()) {
                self.0.remove(&claim);
            }
        }
    }

    pub fn of(&self, claim: &Key) -> Vec<Key> {
        self.0.get(claim).into_iter().flatten().cloned().collect()
    }
}

/// Whether a change to a claim could alter the decision for a pod that uses it. The consumers of a shared claim change
/// all the time, and that is ignored while there are at least two and room for another.
pub fn differs_for_users(old: Option<&Object>, new: Option<&Object>) -> bool {
    let Some((old, new)) = old.zip(new) else { return old.is_some() != new.is_some() };
    let is_shared_with_room =
        |claim: &Object| (2..ResourceClaim::MAX_CONSUMERS).contains(&claim.resource_claim().reserved_for.len());
    let before = old.resource_claim();
    let after = new.resource_claim();
    old.uid() != new.uid()
        || old.is_terminating() != new.is_terminating()
        || before.allocation != after.allocation
        || before.controller != after.controller
        || before.reserved_for != after.reserved_for && !(is_shared_with_room(old) && is_shared_with_room(new))
}
