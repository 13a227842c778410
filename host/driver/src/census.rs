//! Counts the pods that have no node yet, for the metrics.

use std::collections::BTreeMap;

use wasched_engine::PendingKind;

use crate::lifecycle::Lifecycle;

/// How many pods are in each condition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Census {
    /// Those that wait only for their turn.
    pub active: usize,
    /// Those that wait for a backoff, for victims, or for their namespace's share of time.
    pub backing_off: usize,
    /// Those that are parked, apart from the gated.
    pub unschedulable: usize,
    /// Those with scheduling gates.
    pub gated: usize,
    /// Those that wait for their volumes.
    pub provisioning: usize,
    /// Those whose binding is not settled.
    pub binding: usize,
    /// Parked pods, by each policy that is in their way and by their profile.
    pub by_obstacle: BTreeMap<(String, String), usize>,
    /// Pods that wait for a policy that is not loaded, by that policy.
    pub held: BTreeMap<String, usize>,
}

impl Census {
    pub(crate) fn of(pods: &Lifecycle) -> Self {
        let (active, backing_off) = pods.queue.pod_counts();
        let mut census = Self {
            active,
            backing_off,
            provisioning: pods.provisioning().len(),
            binding: pods.binding,
            ..Self::default()
        };
        for group in pods.parked.groups() {
            let members = group.members.len();
            *if group.kind == PendingKind::Gated { &mut census.gated } else { &mut census.unschedulable } += members;
            for policy in &group.policies {
                *census.by_obstacle.entry((policy.clone(), group.profile.to_string())).or_default() += members;
                if group.kind == PendingKind::PolicyNotLoaded {
                    *census.held.entry(policy.clone()).or_default() += members;
                }
            }
        }
        census
    }
}
