//! Decodes an object from the API server into the form that the scheduler keeps, or into a placeholder if it is
//! unreadable.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use wasched_cluster::json::Json;
use wasched_cluster::{Object, kind};
use wasched_driver::{Observed, Unscheduled};
use wasched_sandbox::printable;

use super::unknown_fields;
use crate::watch::{Decode, Resource};

/// The metadata that the API server validates in an object of any kind, and that can therefore always be read.
#[derive(Deserialize)]
struct Header {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: String,
    uid: String,
    resource_version: String,
    labels: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    spec: PodSpec,
    status: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    node_name: String,
    scheduler_name: String,
    priority: i32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Claim {
    status: ClaimStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimStatus {
    allocation: Option<Allocation>,
    reserved_for: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Allocation {
    devices: AllocatedDevices,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AllocatedDevices {
    results: Value,
}

impl Decode for Observed {
    /// An error means that `text` is no Kubernetes object at all.
    fn decode(text: &str, resource: &Resource) -> serde_json::Result<Self> {
        let mut json = match Json::parse_object(text) {
            Ok(json) => json,
            Err(error) => return placeholder(text, resource, &error),
        };
        // The items of a list lack `apiVersion` and `kind`.
        if json.get("kind").is_none() {
            json.insert("apiVersion", Json::String(resource.api_version.clone().into()));
            json.insert("kind", Json::String(resource.kind.clone().into()));
        }
        let version = json["metadata"]["resourceVersion"].as_str().unwrap_or_default().into();
        let unscheduled = find_unscheduled(&json["status"]);
        let is_pod = resource.kind == kind::POD && resource.api_version == "v1";
        let is_pending = is_pod && json["spec"].get("nodeName").is_none();
        let unknown_fields = is_pending.then(|| unknown_fields::find(&json["spec"], text)).flatten();
        match Object::from_tree(json) {
            Ok(object) => Ok(Self { object: Arc::new(object), version, unscheduled, problem: None, unknown_fields }),
            Err(error) => placeholder(text, resource, &error),
        }
    }

    fn resource_version(&self) -> &str {
        &self.version
    }
}

/// Builds a minimal object in place of one that cannot be read. It keeps only what is needed to account for it safely.
fn placeholder(text: &str, resource: &Resource, problem: &dyn fmt::Display) -> serde_json::Result<Observed> {
    let Header { metadata: Metadata { name, namespace, uid, resource_version, labels } } = serde_json::from_str(text)?;
    let is_pod = resource.kind == kind::POD && resource.api_version == "v1";
    let Pod { spec, status } = if is_pod { serde_json::from_str(text)? } else { Pod::default() };
    let mut object = json!({
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"name": name, "namespace": namespace, "uid": uid, "labels": labels},
        "spec": {"nodeName": spec.node_name, "schedulerName": spec.scheduler_name, "priority": spec.priority},
    });
    if resource.qualified_kind() == kind::RESOURCE_CLAIM {
        // Anybody can nest a driver's parameters too deeply. The claim keeps its devices, and gets no new ones.
        let Claim { status: ClaimStatus { allocation, reserved_for } } = serde_json::from_str(text)?;
        let allocation = allocation.map(|allocation| json!({"devices": {"results": allocation.devices.results}}));
        object["spec"] = json!({"nestedTooDeeplyOrMalformed": true});
        object["status"] = json!({"allocation": allocation, "reservedFor": reserved_for});
        // A selector without terms matches no node, so no further pod joins the claim.
        if let Some(allocation) = object["status"]["allocation"].as_object_mut() {
            allocation.insert("nodeSelector".to_owned(), json!({"nodeSelectorTerms": []}));
        }
    }
    let object = Object::from_json(object);
    Ok(Observed {
        object: Arc::new(object.map_err(serde::de::Error::custom)?),
        version: resource_version.into(),
        unscheduled: unscheduled(&status),
        problem: Some(printable(&problem.to_string()).into()),
        unknown_fields: None,
    })
}

/// A pod's `PodScheduled` condition, if that is false.
pub fn unscheduled(status: &Value) -> Option<Arc<Unscheduled>> {
    find_unscheduled(&status.clone().into())
}

fn find_unscheduled(status: &Json) -> Option<Arc<Unscheduled>> {
    let found = status["conditions"].elements().iter().find(|condition| {
        condition["type"].as_str() == Some("PodScheduled") && condition["status"].as_str() == Some("False")
    })?;
    let text = |field: &str| found[field].as_str().unwrap_or_default().to_owned();
    Some(Arc::new(Unscheduled { reason: text("reason"), message: text("message") }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_of_a_list_gets_its_kind_and_keeps_its_version_and_condition() {
        let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no"});
        let metadata = json!({"name": "p", "namespace": "n", "resourceVersion": "7", "managedFields": [{}]});
        let text = json!({"metadata": metadata, "status": {"conditions": [condition]}}).to_string();
        let observed = Observed::decode(&text, &Resource::built_in(kind::POD).unwrap()).unwrap();
        assert_eq!((observed.object.kind(), &*observed.version, observed.problem), ("Pod", "7", None));
        assert_eq!(
            *observed.unscheduled.unwrap(),
            Unscheduled { reason: "Unschedulable".into(), message: "no".into() }
        );
    }

    #[test]
    fn unknown_fields_are_named_at_any_depth_of_a_pending_pods_spec() {
        let unknown_fields = |spec: Value| {
            let text = json!({"metadata": {"name": "p"}, "spec": spec}).to_string();
            Observed::decode(&text, &Resource::built_in(kind::POD).unwrap()).unwrap().unknown_fields
        };
        let spec = json!({"containers": [{"name": "c", "cooling": "water"}], "rackAffinity": {}});
        assert_eq!(unknown_fields(spec).as_deref(), Some("spec.containers[0].cooling, spec.rackAffinity"));
        assert_eq!(unknown_fields(json!({"containers": [{"name": "c"}], "nodeSelector": {"rack": "1"}})), None);
        let gang = json!({"workloadRef": {"name": "w", "podGroup": "g"}, "schedulingGroup": {"podGroupName": "g"}});
        assert_eq!(unknown_fields(gang), None);
        assert_eq!(unknown_fields(json!({"nodeName": "a", "rackAffinity": {}})), None);
    }

    #[test]
    fn a_claim_too_deep_to_parse_keeps_its_devices() {
        let result = json!({"request": "r", "driver": "d", "pool": "p", "device": "gpu-0"});
        let devices = json!({"results": [result], "config": "DEEP"});
        let text = json!({"metadata": {"name": "c"}, "status": {"allocation": {"devices": devices}}}).to_string();
        let text = text.replace(r#""DEEP""#, &("[".repeat(500) + &"]".repeat(500)));
        let observed = Observed::decode(&text, &Resource::built_in(kind::RESOURCE_CLAIM).unwrap()).unwrap();
        assert!(observed.problem.is_some());
        assert_eq!(observed.object.resource_claim().devices()[0].device, "gpu-0");
    }

    #[test]
    fn an_object_too_deep_to_parse_gets_a_stand_in() {
        let deep = "[".repeat(5000) + &"]".repeat(5000);
        let text = format!(r#"{{"metadata": {{"name": "p"}}, "spec": {{"nodeName": "a", "future": {deep}}}}}"#);
        let observed = Observed::decode(&text, &Resource::built_in(kind::POD).unwrap()).unwrap();
        assert_eq!(observed.object.resident_of(), Some("a"));
        assert!(observed.problem.unwrap().contains("recursion limit"));
    }
}
