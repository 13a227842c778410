//! The objects that Kubernetes' controllers would make for a workload or a pod.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::kinds::Kind;
use crate::values::{default, entries, list, push, text};
use crate::{matching, names};

/// What the DaemonSet controller needs to know of a node.
pub(crate) struct Node {
    name: String,
    labels: Value,
    taints: Value,
}

impl Node {
    pub fn of(node: &Value) -> Self {
        let metadata = &node["metadata"];
        Self {
            name: text(&metadata["name"]).to_owned(),
            labels: metadata["labels"].clone(),
            taints: node["spec"]["taints"].clone(),
        }
    }
}

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn count(field: &Value) -> usize {
    field.as_u64().map_or(1, |count| count as usize)
}

fn template_hash(workload: &Value) -> String {
    names::suffix(&workload["spec"]["template"].to_string(), 10)
}

/// An object of `kind` with the labels, annotations and spec of `template`, in the namespace of `parent`.
fn from_template(kind: Kind, template: &Value, parent: &Value) -> Value {
    let mut object = json!({
        "apiVersion": kind.api_version(),
        "kind": kind.name(),
        "metadata": {"namespace": parent["metadata"]["namespace"]},
        "spec": template["spec"],
    });
    for field in ["labels", "annotations"] {
        if let Some(map) = template["metadata"].get(field) {
            object["metadata"][field] = map.clone();
        }
    }
    object
}

fn owned_by(mut object: Value, owner: &Value) -> Value {
    object["metadata"]["ownerReferences"] = json!([{
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": name(owner),
        "uid": owner["metadata"]["uid"],
        "controller": true,
        "blockOwnerDeletion": true,
    }]);
    object
}

/// A pod of the workload that has a `generateName` and no name yet.
fn pod_of(workload: &Value) -> Value {
    let mut pod = owned_by(from_template(Kind::Pod, &workload["spec"]["template"], workload), workload);
    pod["metadata"]["generateName"] = format!("{}-", name(workload)).into();
    pod
}

/// The node that a pod is on or, for a DaemonSet's pod that is still pending, is meant for; else empty.
pub(crate) fn node_of(pod: &Value) -> &str {
    let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    pod["spec"]["nodeName"].as_str().unwrap_or(text(&required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]))
}

/// The ReplicaSet for the pods that a Deployment lacks, unless it lacks none or is paused.
pub(crate) fn replica_set(deployment: &Value, existing: usize) -> Option<Value> {
    let spec = &deployment["spec"];
    let replicas = count(&spec["replicas"]).saturating_sub(existing);
    if replicas == 0 || spec["paused"] == true {
        return None;
    }
    let hash = template_hash(deployment);
    let (mut selector, mut template) = (spec["selector"].clone(), spec["template"].clone());
    selector["matchLabels"]["pod-template-hash"] = hash.as_str().into();
    template["metadata"]["labels"]["pod-template-hash"] = hash.as_str().into();
    let set = json!({
        "metadata": {"labels": template["metadata"]["labels"]},
        "spec": {"replicas": replicas, "selector": selector, "template": template},
    });
    let mut set = owned_by(from_template(Kind::ReplicaSet, &set, deployment), deployment);
    set["metadata"]["name"] = format!("{}-{hash}", name(deployment)).into();
    Some(set)
}

/// The pods that a ReplicaSet or ReplicationController lacks.
pub(crate) fn replicas(set: &Value, existing: usize) -> impl Iterator<Item = Value> {
    std::iter::repeat_n(pod_of(set), count(&set["spec"]["replicas"]).saturating_sub(existing))
}

/// The pods that a Job starts with.
pub(crate) fn job_pods(job: &Value, existing: usize) -> impl Iterator<Item = Value> {
    let spec = &job["spec"];
    let completions = spec.get("completions").map_or(usize::MAX, count);
    let wanted = if spec["suspend"] == true { 0 } else { count(&spec["parallelism"]).min(completions) };
    let mut pod = pod_of(job);
    if spec["manualSelector"] != true {
        for prefix in ["", "batch.kubernetes.io/"] {
            let labels = &mut pod["metadata"]["labels"];
            default(&mut labels[format!("{prefix}job-name")], name(job));
            default(&mut labels[format!("{prefix}controller-uid")], job["metadata"]["uid"].clone());
        }
    }
    (existing..wanted).map(move |index| {
        let mut pod = pod.clone();
        if spec["completionMode"] == "Indexed" {
            pod["metadata"]["generateName"] = format!("{}-{index}-", name(job)).into();
            for field in ["labels", "annotations"] {
                pod["metadata"][field]["batch.kubernetes.io/job-completion-index"] = index.to_string().into();
            }
        }
        pod
    })
}

/// Every pod of a StatefulSet, each with the claims that the set's templates give it.
pub(crate) fn stateful_pods(set: &Value) -> impl Iterator<Item = (Value, Vec<Value>)> {
    let spec = &set["spec"];
    let first = spec["ordinals"]["start"].as_u64().unwrap_or_default() as usize;
    let revision = format!("{}-{}", name(set), template_hash(set));
    (first..first + count(&spec["replicas"])).map(move |ordinal| {
        let pod_name = format!("{}-{ordinal}", name(set));
        let mut pod = pod_of(set);
        pod["metadata"]["name"] = pod_name.as_str().into();
        let labels = &mut pod["metadata"]["labels"];
        labels["controller-revision-hash"] = revision.as_str().into();
        labels["statefulset.kubernetes.io/pod-name"] = pod_name.as_str().into();
        labels["apps.kubernetes.io/pod-index"] = ordinal.to_string().into();

        let templates = list(&spec["volumeClaimTemplates"]);
        let (mut claims, mut volumes) = (Vec::new(), Vec::new());
        for template in templates {
            let claim_name = format!("{}-{pod_name}", name(template));
            volumes.push(json!({"name": name(template), "persistentVolumeClaim": {"claimName": claim_name}}));
            let mut claim = from_template(Kind::Claim, template, set);
            claim["metadata"]["name"] = claim_name.into();
            for (key, value) in entries(&spec["selector"]["matchLabels"]) {
                claim["metadata"]["labels"][key] = value.clone();
            }
            claims.push(claim);
        }
        if !templates.is_empty() {
            let is_kept = |volume: &&Value| templates.iter().all(|template| volume["name"] != name(template));
            volumes.extend(list(&pod["spec"]["volumes"]).iter().filter(is_kept).cloned());
            pod["spec"]["volumes"] = volumes.into();
        }
        (pod, claims)
    })
}

/// A pod for each node that the DaemonSet wants one on and that is not among `served`, tied to it by node affinity.
pub(crate) fn daemon_pods(set: &Value, nodes: &[Node], served: &[String]) -> impl Iterator<Item = Value> + use<> {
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

    let served: HashSet<&String> = served.iter().collect();
    let wanted: Vec<String> = nodes
        .iter()
        .filter(|node| {
            !served.contains(&node.name) && matching::wants_daemon(spec, &node.name, &node.labels, &node.taints)
        })
        .map(|node| node.name.clone())
        .collect();
    wanted.into_iter().map(move |node| {
        let mut pod = pod.clone();
        pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
            json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]});
        pod
    })
}

/// The claims of a pod's `ephemeral` volumes. The pod must have its name and uid.
pub fn ephemeral_claims(pod: &Value) -> Vec<Value> {
    let claim = |volume: &Value| {
        let template = volume["ephemeral"].get("volumeClaimTemplate")?;
        let mut claim = owned_by(from_template(Kind::Claim, template, pod), pod);
        claim["metadata"]["name"] = format!("{}-{}", name(pod), text(&volume["name"])).into();
        Some(claim)
    };
    list(&pod["spec"]["volumes"]).iter().filter_map(claim).collect()
}

/// The claim for an entry of a pod's `resourceClaims`, with a `generateName`. The pod must have its name and uid.
pub(crate) fn resource_claim(pod: &Value, entry: &Value, template: &Value) -> Value {
    let mut claim = owned_by(from_template(Kind::ResourceClaim, template, pod), pod);
    claim["metadata"]["generateName"] = format!("{}-{}-", name(pod), text(&entry["name"])).into();
    claim["metadata"]["annotations"]["resource.kubernetes.io/pod-claim-name"] = entry["name"].clone();
    claim
}
