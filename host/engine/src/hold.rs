//! The reasons for which a pod is not attempted at all.

use wasched_cluster::{ClaimState, Cluster, Object, PodClaim};
use wasched_sandbox::printable;

use crate::decision::{Pending, PendingKind};
use crate::policy_set::PolicySet;
use crate::wait::Wait;

/// Labels and annotations by which gang schedulers tell that pods must be placed all together or not at all.
const GANG_KEYS: [&str; 7] = [
    "scheduling.x-k8s.io/pod-group",
    "pod-group.scheduling.sigs.k8s.io",
    "pod-group.scheduling.sigs.k8s.io/name",
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/group-name",
    "gang.scheduling.koordinator.sh/name",
    "yunikorn.apache.org/task-group-name",
];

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
    let is_on_its_way =
        |claim: &PodClaim| claim.is_generated && matches!(claim.state, ClaimState::NotGenerated | ClaimState::Missing);
    if let Some(claim) = PodClaim::all_of(object, cluster).into_iter().find(is_on_its_way) {
        return held(
            PendingKind::Gated,
            format!("waiting for its claim {:?} to be created from a ResourceClaimTemplate", claim.key.name),
        );
    }
    let marks =
        |key: &&str| object.labels().get(key).or(object.annotations().get(key)).is_some_and(|group| !group.is_empty());
    if let Some(mark) = GANG_KEYS.into_iter().find(marks).or(pod.names_group.then_some("its spec")) {
        let why = format!("wasched does not implement gang scheduling, and the pod is a member of a group by {mark}");
        return held(PendingKind::Unsupported, why);
    }
    let awaited = policies.holding(object)?;
    let pending = Pending::new(PendingKind::PolicyNotLoaded, awaited.to_string(), Wait::Edit);
    Some(Pending { awaited: Some(awaited.name.clone()), ..pending })
}
