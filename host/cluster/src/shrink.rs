//! Removes fields from an incoming object: those that no plugin may see, and those that change often and affect no
//! decision.

use std::collections::BTreeMap;

use crate::json::Json;
use crate::kind;

/// Annotations in which tools keep a copy of the whole manifest, environment values included.
const MANIFEST_COPIES: [&str; 3] =
    ["kubectl.kubernetes.io/last-applied-configuration", "kapp.k14s.io/original", "objectset.rio.cattle.io/applied"];

pub fn shrink(kind: &str, object: &mut Json) {
    if let Some(metadata) = object.get_mut("metadata") {
        metadata.remove("managedFields");
        metadata.remove("resourceVersion");
    }
    match kind {
        kind::POD => shrink_pod_status(object),
        kind::NODE => {
            if let Some(conditions) = object.get_mut("status").and_then(|status| status.get_mut("conditions")) {
                remove_from_elements(conditions, "lastHeartbeatTime");
            }
        }
        "ReplicaSet.apps" | "StatefulSet.apps" | "ReplicationController" | "Service" => {
            object.remove("status");
        }
        kind::SECRET => keep_members(object, &["apiVersion", "kind", "metadata"]),
        _ => {}
    }
    scrub(object, matches!(kind, kind::RESOURCE_CLAIM | kind::DEVICE_CLASS));
}

/// Drops nulls, environment values and manifest copies at any depth, since many kinds embed pod templates.
///
/// With `has_driver_config`, values under `opaque` are left unchanged, because they are copied into allocations for a
/// driver to read.
fn scrub(value: &mut Json, has_driver_config: bool) {
    value.elements_mut().iter_mut().for_each(|element| scrub(element, has_driver_config));
    value.retain(|key, member| {
        if key == "env" {
            remove_from_elements(member, "value");
        }
        if matches!(member, Json::Array(_) | Json::Object(_)) && !(has_driver_config && key == "opaque") {
            scrub(member, has_driver_config);
        }
        !member.is_null() && !MANIFEST_COPIES.contains(&key)
    });
}

fn shrink_pod_status(pod: &mut Json) {
    const KEPT: [&str; 10] = [
        "allocatedResources",
        "conditions",
        "containerStatuses",
        "extendedResourceClaimStatus",
        "initContainerStatuses",
        "nominatedNodeName",
        "phase",
        "resourceClaimStatuses",
        "resources",
        "startTime",
    ];
    let Some(mut status) = pod.remove("status") else { return };
    keep_members(&mut status, &KEPT);
    keep_elements(&mut status, "conditions", &["type", "status", "reason"], |condition| {
        matches!(condition["type"].as_str(), Some("DisruptionTarget" | "PodResizePending"))
    });
    let resizing = status.get("conditions").is_some();
    for (statuses, containers) in [("containerStatuses", "containers"), ("initContainerStatuses", "initContainers")] {
        if status.get(statuses).is_none() {
            continue;
        }
        let specs = pod["spec"][containers].elements();
        let specs: BTreeMap<_, _> = specs.iter().map(|spec| (spec["name"].as_str(), spec)).collect();
        // A container's status matters only while its resources differ from what its spec requests.
        keep_elements(&mut status, statuses, &["name", "resources", "allocatedResources"], |held| {
            let asked = specs.get(&held["name"].as_str()).map(|spec| &spec["resources"]["requests"]);
            let differs = |amounts: &Json| !amounts.is_null() && Some(amounts) != asked;
            resizing || differs(&held["resources"]["requests"]) || differs(&held["allocatedResources"])
        });
    }
    pod.insert("status", status);
}

fn keep_members(object: &mut Json, keys: &[&str]) {
    object.retain(|key, _| keys.contains(&key));
}

/// Keeps the given members of the wanted elements of an array, and drops the array if that leaves none.
fn keep_elements(parent: &mut Json, key: &str, members: &[&str], wanted: impl Fn(&Json) -> bool) {
    let Some(Json::Array(elements)) = parent.get_mut(key) else { return };
    elements.retain(wanted);
    for element in elements.iter_mut() {
        keep_members(element, members);
    }
    if elements.is_empty() {
        parent.remove(key);
    }
}

fn remove_from_elements(array: &mut Json, key: &str) {
    for element in array.elements_mut() {
        element.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::Object;
    use crate::json::Json;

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
    fn text_and_values_shrink_to_the_same_bytes() {
        let text = concat!(
            r#"{"kind":"Pod","apiVersion":"v1","metadata":{"name":"p","resourceVersion":"7","managedFields":[{}]},"#,
            r#""spec":{"nodeName":"a","overhead":null,"containers":[{"name":"c","env":[{"name":"A","value":"1"}],"#,
            r#""args":["\u003c\n",null]}]},"status":{"podIP":"10.0.0.1","phase":"Running","conditions":[]}}"#,
        );
        let expected = concat!(
            r#"{"apiVersion":"v1","kind":"Pod","metadata":{"name":"p"},"#,
            r#""spec":{"containers":[{"args":["<\n",null],"env":[{"name":"A"}],"name":"c"}]},"#,
            r#""status":{"phase":"Running"}}"#,
        );
        let object = Object::from_tree(Json::parse_object(text).unwrap()).unwrap();
        assert_eq!(object.text(), expected);
        assert_eq!(object, Object::from_json(serde_json::from_str(text).unwrap()).unwrap());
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
