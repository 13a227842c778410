//! The objects that Kubernetes' controllers make from templates.

use serde_json::{Value, json};

use crate::kinds::Kind;
use crate::names;
use crate::values::{list, name, text};

/// Stands in for the hash by which a controller tells the revisions of a workload apart.
pub(crate) fn template_hash(workload: &Value) -> String {
    names::suffix(&workload["spec"]["template"].to_string(), 10)
}

/// An object of `kind` with the labels, annotations and spec of `template`, in the namespace of `parent`.
pub(crate) fn from_template(kind: Kind, template: &Value, parent: &Value) -> Value {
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

pub(crate) fn owned_by(mut object: Value, owner: &Value) -> Value {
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
pub(crate) fn pod_of(workload: &Value) -> Value {
    let mut pod = owned_by(from_template(Kind::Pod, &workload["spec"]["template"], workload), workload);
    pod["metadata"]["generateName"] = format!("{}-", name(workload)).into();
    pod
}

/// Sets the node affinity of a DaemonSet's pod so that it fits only `node`.
pub(crate) fn tie_to_node(pod: &mut Value, node: &str) {
    pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
        json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]});
}

/// The claims of a pod's `ephemeral` volumes. The pod must have its name and uid.
pub(crate) fn ephemeral_claims(pod: &Value) -> Vec<Value> {
    let claim = |volume: &Value| {
        let template = volume["ephemeral"].get("volumeClaimTemplate")?;
        let mut claim = owned_by(from_template(Kind::Claim, template, pod), pod);
        claim["metadata"]["name"] = format!("{}-{}", name(pod), text(&volume["name"])).into();
        Some(claim)
    };
    list(&pod["spec"]["volumes"]).iter().filter_map(claim).collect()
}

/// Whether a pod's status says that the claim for this entry of its `resourceClaims` has been made.
pub(crate) fn has_resource_claim(pod: &Value, entry: &Value) -> bool {
    list(&pod["status"]["resourceClaimStatuses"]).iter().any(|made| made["name"] == entry["name"])
}

/// The claim for an entry of a pod's `resourceClaims`, with a `generateName`. The pod must have its name and uid.
pub(crate) fn resource_claim(pod: &Value, entry: &Value, template: &Value) -> Value {
    let mut claim = owned_by(from_template(Kind::ResourceClaim, template, pod), pod);
    claim["metadata"]["generateName"] = format!("{}-{}-", name(pod), text(&entry["name"])).into();
    claim["metadata"]["annotations"]["resource.kubernetes.io/pod-claim-name"] = entry["name"].clone();
    claim
}
