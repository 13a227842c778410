//! Counts the pods that have no node yet, for the metrics.

use std::collections::BTreeMap;

use wasched_engine::PendingKind;

use crate::lifecycle::Lifecycle;

/// How many pending pods are in each state.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodCounts {
    /// Pods that wait only for their turn.
    pub active: usize,
    /// Pods that wait for a backoff, for victims, or for their namespace's share of time.
    pub backing_off: usize,
    /// Parked pods without scheduling gates.
    pub unschedulable: usize,
    /// Parked pods with scheduling gates.
    pub gated: usize,
    /// Assumed pods that wait for volumes, for devices or for their gang.
    pub provisioning: usize,
    /// Assumed pods whose binding is unsettled.
    pub binding: usize,
    /// Parked pods, by the name of each policy that keeps them pending and by their profile.
    pub by_obstacle: BTreeMap<(String, String), usize>,
    /// Pods that wait for a policy that is not loaded, by that policy.
    pub held: BTreeMap<String, usize>,
}

impl PodCounts {
    pub(crate) fn of(pods: &Lifecycle) -> Self {
        let (active, backing_off) = pods.queue.pod_counts();
        let mut pod_counts = Self {
            active,
            backing_off,
            provisioning: pods.provisioning().len(),
            binding: pods.binding,
            ..Self::default()
        };
        for set in pods.parked.sets() {
            let members = set.members.len();
            if set.kind == PendingKind::Gated {
                pod_counts.gated += members;
            } else {
                pod_counts.unschedulable += members;
            }
            for policy in &set.policies {
                *pod_counts.by_obstacle.entry((policy.clone(), set.profile.to_string())).or_default() += members;
                if set.kind == PendingKind::PolicyNotLoaded {
                    *pod_counts.held.entry(policy.clone()).or_default() += members;
                }
            }
        }
        pod_counts
    }
}
