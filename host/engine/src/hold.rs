//! The reasons for which a pod is not attempted at all.

use wasched_cluster::{ClaimState, Cluster, Object, PodClaim};
use wasched_sandbox::printable;

use crate::decision::{Pending, PendingKind};
use crate::policy_set::PolicySet;
use crate::wait::Wait;

/// `None` if the pod may be attempted.
pub fn hold(object: &Object, cluster: &Cluster, policies: &PolicySet) -> Option<Pending> {
    let pod = object.pod();
    let held = |kind, summary: String| Some(Pending::new(kind, printable(&summary), Wait::Edit));
    if object.is_terminating() {
        return held(PendingKind::Gated, "the pod is being deleted".into());
    }
    if !pod.scheduling_gates.is_empty() {
        return held(PendingKind::Gated, format!("waiting for scheduling gates: {}", pod.scheduling_gates.join(", ")));
    }
    // The controller usually takes a few milliseconds, which is no cause for a message in the pod's status.
    let awaits_controller =
        |claim: &PodClaim| claim.is_generated && matches!(claim.state, ClaimState::NotGenerated | ClaimState::Missing);
    if let Some(claim) = PodClaim::all_of(object, cluster).into_iter().find(awaits_controller) {
        return held(
            PendingKind::Gated,
            format!("waiting for its claim {:?} to be created from a ResourceClaimTemplate", claim.key.name),
        );
    }
    let awaited = policies.holding(object)?;
    let pending = Pending::new(PendingKind::PolicyNotLoaded, awaited.to_string(), Wait::Edit);
    Some(Pending { awaited: Some(awaited.name.clone()), ..pending })
}
