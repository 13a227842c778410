//! DaemonSets: a pod for each node that the template admits, tied to it by node affinity.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::{Value, json};
use wasched_cluster::{Cluster, Key, Object, kind};

use super::observed::Observed;
use super::plan::{Plan, Update, Workload};
use super::revisions::{Revision, has_resources_of, note_on_edits};
use crate::control_plane::{ControlPlane, OldPod, Pace, PodMaker};
use crate::matching::{keeps_daemon, wants_daemon};
use crate::templates::{pod_of, template_hash, tie_to_node};
use crate::values::{Rounding, count_or_share, list, push};

pub(super) fn plan(set: &Workload, observed: &Observed<'_>) -> Plan {
    let pod = daemon_pod(&set.object);
    let mut common_spec = set.spec()["template"]["spec"].clone();
    if let Some(affinity) = common_spec.pointer_mut("/affinity/nodeAffinity").and_then(Value::as_object_mut) {
        affinity.remove("requiredDuringSchedulingIgnoredDuringExecution");
    }
    let revision = Revision::of(set, observed, common_spec);
    // The controller waits for a terminating pod to be gone before it makes another.
    let unfinished = observed.pods_of(&set.identity).iter().filter(|pod| !pod.pod().finished);
    let by_node: HashMap<&str, _> = unfinished.filter_map(|pod| Some((pod.daemon_node()?, *pod))).collect();

    let mut surplus = Vec::new();
    let mut lacking = Vec::new();
    let mut old = Vec::new();
    let mut current = Vec::new();
    for (slot, node) in observed.nodes.iter().enumerate() {
        let is_wanted = wants_daemon(&pod["spec"], node);
        match by_node.get(node.name()) {
            None if is_wanted => lacking.push(slot),
            Some(own) if own.is_terminating() => {}
            Some(own) if is_wanted && revision.is_old(own) => old.push(OldPod { key: own.key().clone(), slot }),
            Some(own) if is_wanted => current.push(own.key().clone()),
            Some(own) if !set.is_dumped && !keeps_daemon(&pod["spec"], node) => surplus.push(own.key().clone()),
            _ => {}
        }
    }
    if lacking.is_empty() && by_node.is_empty() && !observed.nodes.is_empty() {
        return Plan::idle("no node matches its node selector, affinity and tolerations");
    }

    let strategy = &set.spec()["updateStrategy"];
    let pace = pace(strategy, lacking.len() + old.len() + current.len());
    let mut note = note_on_edits(set, &revision, &observed.active_pods_of(&set.identity));
    if strategy["type"] == "OnDelete" && !std::mem::take(&mut old).is_empty() {
        note = Some("its strategy is OnDelete, so its pods keep the old template".to_owned());
    }
    let nodes = observed.nodes.clone();
    let maker = PodMaker::new(set.source("spec.template"), move |slot| {
        let mut pod = pod.clone();
        tie_to_node(&mut pod, nodes[slot].name());
        pod.into()
    });
    Plan { surplus, note, ..Plan::of(maker, lacking).updating(Update { pace, old, current }) }
}

fn pace(strategy: &Value, nodes: usize) -> Pace {
    let bound = |field: &str| count_or_share(&strategy["rollingUpdate"][field], nodes, Rounding::Up);
    match bound("maxSurge") {
        Some(max_surge @ 1..) => Pace::NewFirst { max_surge },
        _ => Pace::OldFirst { max_unavailable: bound("maxUnavailable").unwrap_or(1).max(1), waits_for_old_pods: false },
    }
}

/// The set's pod for no node in particular, with the tolerations that the controller adds.
fn daemon_pod(set: &Value) -> Value {
    let mut pod = pod_of(set);
    pod["metadata"]["labels"]["controller-revision-hash"] = template_hash(set).into();
    pod["metadata"]["labels"]["pod-template-generation"] = "1".into();
    let spec = &mut pod["spec"];
    let network = (spec["hostNetwork"] == true).then_some(("network-unavailable", "NoSchedule"));
    let outages = ["not-ready", "unreachable"].map(|condition| (condition, "NoExecute"));
    let pressures = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"]
        .map(|condition| (condition, "NoSchedule"));
    for (condition, effect) in outages.into_iter().chain(pressures).chain(network) {
        let toleration =
            json!({"key": format!("node.kubernetes.io/{condition}"), "operator": "Exists", "effect": effect});
        if !list(&spec["tolerations"]).contains(&toleration) {
            push(&mut spec["tolerations"], toleration);
        }
    }
    pod
}

/// Returns a model pod for each DaemonSet that might run on a copy of `node`. The model is the node's own pod if that
/// has the template's resources, and otherwise a pod made from the template.
pub fn daemon_models(cluster: &Cluster, control_plane: &ControlPlane, node: &str) -> Vec<Arc<Object>> {
    let set_of = |pod: &Object| Key::new(pod.namespace(), pod.workload().1);
    let is_own = |pod: &&Arc<Object>| pod.daemon_node() == Some(node) && !pod.is_static() && !pod.pod().finished;
    let mut models: BTreeMap<Key, Arc<Object>> =
        cluster.objects(kind::POD).filter(is_own).map(|pod| (set_of(pod), pod.clone())).collect();
    for set in cluster.objects(kind::DAEMON_SET).filter(|set| !set.is_terminating()) {
        let json = set.to_json();
        if models.get(set.key()).is_some_and(|own| has_resources_of(&json["spec"]["template"], own)) {
            continue;
        }
        let mut pod = daemon_pod(&json);
        pod["metadata"]["name"] = set.name().into();
        // A live cluster's classes are not read. Priority has no bearing on a pod that is the first on its node.
        pod["spec"]["priority"] = models.get(set.key()).map(|own| own.pod().priority).into();
        let classless = || {
            let mut pod = pod.clone();
            pod["spec"]["priorityClassName"] = Value::Null;
            control_plane.admitted(pod)
        };
        models.extend(
            control_plane.admitted(pod.clone()).or_else(classless).map(|pod| (set.key().clone(), Arc::new(pod))),
        );
    }
    models.into_values().collect()
}

/// Whether the pod's DaemonSet would run a pod on `node`, which is a copy of the pod's own node. If the cluster lacks
/// the DaemonSet, only the pod's node selector is checked.
pub fn daemon_follows_to(cluster: &Cluster, pod: &Object, node: &Object) -> bool {
    let (_, name) = pod.workload();
    match cluster.get(kind::DAEMON_SET, &Key::new(pod.namespace(), name)) {
        Some(set) => wants_daemon(&daemon_pod(&set.to_json())["spec"], node),
        None => pod.pod().node_selector.iter().all(|(key, value)| node.labels().get(key) == Some(value)),
    }
}
