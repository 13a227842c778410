//! Picks the pods on which a new version is tried.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};
use wasched_cluster::{Object, kind};
use wasched_engine::Scope;
use wasched_kube::ClusterCopy;

const MAX_PODS: usize = 16;

/// Returns the newest pod of each workload in `scope`, recently deleted ones included, as it was before it had a node.
/// Namespaces take turns, so that one with many short-lived pods does not fill the sample.
pub fn recent_pods(copy: &ClusterCopy, scope: &Scope) -> Vec<Object> {
    let is_ours = |pod: &Object| copy.profiles.iter().any(|profile| *profile.name == *pod.pod().scheduler_name);
    let present = copy.objects.iter().filter(|object| object.kind() == kind::POD);
    let mut pods: Vec<_> = present.chain(&copy.deleted_pods).filter(|pod| is_ours(pod) && scope.covers(pod)).collect();
    pods.retain(|pod| pod.pod().scheduling_gates.is_empty());
    pods.sort_by_key(|pod| (Reverse(pod.created()), pod.key()));
    let mut workloads = HashSet::new();
    pods.retain(|pod| workloads.insert((pod.namespace(), pod.workload())));
    let mut counts = HashMap::<&str, usize>::new();
    let mut with_turns = Vec::from_iter(pods.into_iter().map(|pod| {
        let turn = counts.entry(pod.namespace()).or_default();
        *turn += 1;
        (*turn, pod)
    }));
    with_turns.sort_by_key(|(turn, _)| *turn);
    with_turns.into_iter().filter_map(|(_, pod)| as_created(pod)).take(MAX_PODS).collect()
}

fn as_created(pod: &Object) -> Option<Object> {
    let pod = pod.on_node(None).with_field(&["status"], json!({"phase": "Pending"})).ok()?;
    pod.with_field(&["metadata", "deletionTimestamp"], Value::Null).ok()
}

/// Makes up a minimal pod in `scope`, for a policy that selects no real one.
pub fn plain_pod(copy: &ClusterCopy, scope: &Scope) -> Object {
    let required = scope.selector.requirements().iter().filter(|one| matches!(&*one.operator, "In" | "Exists"));
    let labels: Map<_, _> =
        required.map(|one| (one.key.clone(), one.values.first().cloned().unwrap_or_default().into())).collect();
    let container =
        json!({"name": "main", "image": "trial", "resources": {"requests": {"cpu": "1m", "memory": "1Mi"}}});
    let pod = Object::from_json(json!({
        "apiVersion": "v1",
        "kind": kind::POD,
        "metadata": {"name": "wasched-trial", "namespace": scope.namespace.as_deref().unwrap_or("default"), "labels": labels},
        "spec": {"schedulerName": copy.profiles.first().map(|profile| &profile.name), "containers": [container]},
    }));
    pod.expect("a selector's keys and values are a label's")
}
