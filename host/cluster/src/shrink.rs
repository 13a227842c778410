//! What is taken out of an object on entry: what no plugin may see, and what changes often and decides nothing.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

/// Annotations in which tools keep a copy of the whole manifest, environment values included.
const MANIFEST_COPIES: [&str; 3] =
    ["kubectl.kubernetes.io/last-applied-configuration", "kapp.k14s.io/original", "objectset.rio.cattle.io/applied"];

pub fn shrink(kind: &str, object: &mut Value) {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
        metadata.remove("resourceVersion");
    }
    match kind {
        crate::kind::POD => shrink_pod_status(object),
        crate::kind::NODE => {
            for condition in elements_mut(object, "/status/conditions") {
                condition.remove("lastHeartbeatTime");
            }
        }
        "ReplicaSet.apps" | "StatefulSet.apps" | "ReplicationController" | "Service" => {
            retain(object, |key| key != "status")
        }
        crate::kind::SECRET => {
            retain(object, |key| matches!(key, "apiVersion" | "kind" | "metadata"));
        }
        _ => {}
    }
    scrub(object);
    object.sort_all_objects();
}

/// Drops nulls, environment values and manifest copies at any depth, since pod templates stand in all sorts of kinds.
fn scrub(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|key, member| !member.is_null() && !MANIFEST_COPIES.contains(&key.as_str()));
            for (key, member) in members {
                if key == "env" {
                    for variable in elements_mut(member, "") {
                        variable.remove("value");
                    }
                }
                scrub(member);
            }
        }
        Value::Array(elements) => elements.iter_mut().for_each(scrub),
        _ => {}
    }
}

fn shrink_pod_status(pod: &mut Value) {
    let Some(mut status) = pod.as_object_mut().and_then(|pod| pod.remove("status")) else { return };
    retain_elements(&mut status, "conditions", &["type", "status", "reason"], |condition| {
        condition["type"] == "DisruptionTarget" || condition["type"] == "PodResizePending"
    });
    let resizing = status.get("conditions").is_some();
    for (statuses, containers) in [("containerStatuses", "containers"), ("initContainerStatuses", "initContainers")] {
        let specs = pod["spec"][containers].as_array().into_iter().flatten().filter(|_| status.get(statuses).is_some());
        let specs: BTreeMap<_, _> = specs.map(|spec| (spec["name"].as_str(), spec)).collect();
        // A container's status matters only while it holds something other than what its spec asks for.
        retain_elements(&mut status, statuses, &["name", "resources", "allocatedResources"], |held| {
            let asked = specs.get(&held["name"].as_str()).map(|spec| &spec["resources"]["requests"]);
            let differs = |amounts: &Value| !amounts.is_null() && Some(amounts) != asked;
            resizing || differs(&held["resources"]["requests"]) || differs(&held["allocatedResources"])
        });
    }
    const KEPT: [&str; 6] =
        ["phase", "startTime", "nominatedNodeName", "conditions", "containerStatuses", "initContainerStatuses"];
    retain(&mut status, |key| KEPT.contains(&key));
    pod["status"] = status;
}

fn retain(object: &mut Value, keep: impl Fn(&str) -> bool) {
    if let Some(members) = object.as_object_mut() {
        members.retain(|key, _| keep(key));
    }
}

/// Keeps the given members of the wanted elements of an array, and drops the array if that leaves none.
fn retain_elements(parent: &mut Value, key: &str, members: &[&str], wanted: impl Fn(&Value) -> bool) {
    let Some(elements) = parent.get_mut(key).and_then(Value::as_array_mut) else { return };
    elements.retain(wanted);
    for element in elements.iter_mut() {
        retain(element, |key| members.contains(&key));
    }
    if elements.is_empty() {
        retain(parent, |other| other != key);
    }
}

fn elements_mut<'a>(value: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Map<String, Value>> + use<'a> {
    value.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::Object;

    #[test]
    fn no_secret_survives_in_pods_templates_or_secrets() {
        let spec = json!({"initContainers": [{"name": "c", "env": [{"name": "PASSWORD", "value": "hunter2"}]}]});
        let metadata = json!({"name": "x", "annotations": {super::MANIFEST_COPIES[0]: "hunter2"}});
        let objects = [
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
            json!({"apiVersion": "x.io/v1", "kind": "Job", "metadata": metadata, "spec": {"tasks": [{"template": {"metadata": metadata, "spec": spec}}]}}),
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": "hunter2"}}),
        ];
        for json in objects {
            let kept = Object::from_json(json).unwrap().to_json().to_string();
            assert!(!kept.contains("hunter2"), "{kept}");
        }
    }

    #[test]
    fn routine_status_updates_change_nothing() {
        let pod = |restarts: u32| {
            let requests = json!({"requests": {"cpu": "1"}});
            let status = json!({
                "phase": "Running",
                "conditions": [{"type": "Ready", "status": restarts.to_string()}],
                "containerStatuses": [{"name": "c", "restartCount": restarts, "resources": requests}],
            });
            let spec = json!({"containers": [{"name": "c", "resources": requests}]});
            let metadata = json!({"name": "p", "resourceVersion": restarts.to_string()});
            Object::from_json(
                json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}),
            )
        };
        assert_eq!(pod(1).unwrap(), pod(2).unwrap());
    }
}
