//! Finds the *mark* that puts a pod in a gang. Each project's way of marking pods is a *dialect*.

mod annotations;
mod kubernetes;
mod pod_groups;

use support::gangs::{COSCHEDULING, OLD_COSCHEDULING};
use wasched_sdk::prelude::*;

use crate::gang::{Gang, GangResult, Mark};
use crate::spec::Spec;

/// Reads the gang of the pod's first mark. The host checks each of these reads for every pod, so each mark costs only
/// one.
pub fn read(pod: &Pod, ignored_queues: &[String]) -> GangResult<Option<Gang>> {
    if let Some(mark) = Mark::label(pod, "scheduling.x-k8s.io/pod-group") {
        return pod_groups::coscheduling(pod, mark, COSCHEDULING).map(Some);
    }
    if let Some(gang) = kubernetes::by_scheduling_group(pod)? {
        return Ok(Some(gang));
    }
    if let Some(gang) = kubernetes::by_workload(pod)? {
        return Ok(Some(gang));
    }
    let volcano = ["scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name"];
    if let Some(mark) = volcano.into_iter().find_map(|key| Mark::annotation(pod, key)) {
        return pod_groups::volcano(pod, mark, ignored_queues).map(Some);
    }
    if let Some(mark) = Mark::label(pod, "pod-group.scheduling.sigs.k8s.io") {
        return pod_groups::coscheduling(pod, mark, OLD_COSCHEDULING).map(Some);
    }
    let koordinator = Mark::label(pod, "pod-group.scheduling.sigs.k8s.io/name")
        .or_else(|| Mark::annotation(pod, "gang.scheduling.koordinator.sh/name"));
    if let Some(mark) = koordinator {
        return annotations::koordinator(pod, mark).map(Some);
    }
    if let Some(mark) = Mark::annotation(pod, "pod-group-name") {
        return pod_groups::kai(pod, mark, ignored_queues).map(Some);
    }
    annotations::yunikorn(pod)
}

/// Refuses a gang whose priority class differs from the pod's. Queueing and preemption use only the members' own
/// priority.
fn check_priority_class(pod: &Pod, class: &str, spec: &mut Spec) {
    let own = pod.field("/spec/priorityClassName").unwrap_or_default();
    if own != class {
        let own = if own.is_empty() { "none".to_owned() } else { format!("{own:?}") };
        spec.refuse("priorityClassName", &format!("is {class:?}, but the pod has {own}; give its pods the same class"));
    }
}
