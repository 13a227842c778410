//! Checks a running pod against its policies, on the node that it already has.

use wasched_cluster::{Cluster, Row};
use wasched_sandbox::Hook;

use crate::answer::Filtered;
use crate::cycle::Cycle;
use crate::rows::Rows;

/// A policy that would not let a running pod onto its node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// The policy's name.
    pub plugin: String,
    /// The policy's reasons. If a required policy fails or is not loaded, the reason says so.
    pub reasons: Vec<String>,
    /// The policy is in shadow mode, and so rejects nothing yet.
    pub is_shadow: bool,
}

/// Asks every predicate, so that one rejection does not hide another. `cluster` must not contain the pod.
///
/// Pods that are nominated for the node do not count, since they came after the audited pod.
pub fn violations(cycle: &mut Cycle, cluster: &Cluster, row: Row) -> Vec<Violation> {
    let all = Rows::all(cluster);
    let mut violations = Vec::new();
    for &runner in cycle.plan.predicates.iter().chain(&cycle.plan.shadows) {
        let policy = cycle.policy(runner).clone();
        if !policy.plugin.has(Hook::Filter) {
            continue;
        }
        let reply = cycle.ask::<Filtered>(cluster, runner, &all, None);
        let reasons = match cycle.tolerate(reply) {
            Ok(reply) => {
                let cause =
                    reply.and_then(|reply| reply.answer.rejection_of(&policy.name, row, cluster.node(row).name()));
                cause.map(|cause| cause.reasons.clone())
            }
            Err(halt) => Some(vec![cycle.message_of(&halt)]),
        };
        violations.extend(reasons.map(|reasons| Violation {
            plugin: policy.name.clone(),
            reasons,
            is_shadow: policy.shadow,
        }));
    }
    violations
}
