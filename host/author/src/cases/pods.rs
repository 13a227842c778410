//! The pods of a case: one, several, or replicas of one.

use serde_json::{Map, Value, json};
use wasched_manifests::Problem;

/// More would make a slow test, and show nothing that fewer do not.
const MAX_PODS: usize = 1000;

/// A Pod's manifest as a case writes it, with any fields left out.
type PartialPod = Map<String, Value>;

/// The manifests of a case's `pod`, `replicas` and `pods`, in the order in which they are placed. There is at least one.
pub fn manifests(
    pod: Option<PartialPod>,
    replicas: Option<usize>,
    pods: Option<Vec<PartialPod>>,
) -> Result<Vec<Value>, Problem> {
    let check_count = |field: &str, count: usize| match count {
        1..=MAX_PODS => Ok(()),
        _ => Err(Problem::at(field, format!("must give from 1 to {MAX_PODS} pods"))),
    };
    match (pod, replicas, pods) {
        (pod, None, None) => Ok(vec![with_defaults(pod.unwrap_or_default(), "pod", "pod")?]),
        (pod, Some(replicas), None) => {
            check_count("replicas", replicas)?;
            let template = with_defaults(pod.unwrap_or_default(), "pod", "pod")?;
            Ok((1..=replicas).map(|number| replica(&template, number)).collect())
        }
        (None, None, Some(pods)) => {
            check_count("pods", pods.len())?;
            let complete = |(index, pod)| {
                let default_name = format!("pod-{}", index + 1);
                with_defaults(pod, &format!("pods[{index}]"), &default_name)
            };
            pods.into_iter().enumerate().map(complete).collect()
        }
        (.., Some(_)) => Err(Problem::at("pods", "give either this, or `pod` and `replicas`")),
    }
}

/// Replicas share a controller, which is a ReplicaSet of the pod's name unless the pod has its own.
fn replica(template: &Value, number: usize) -> Value {
    let name = template["metadata"]["name"].as_str().unwrap_or_default();
    let mut pod = template.clone();
    pod["metadata"]["name"] = format!("{name}-{number}").into();
    if pod["metadata"]["ownerReferences"].is_null() {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": true});
        pod["metadata"]["ownerReferences"] = json!([owner]);
    }
    pod
}

/// Fills in what a manifest needs and a case seldom cares about. `field` is the pod's path in the case, for errors.
fn with_defaults(written: PartialPod, field: &str, name: &str) -> Result<Value, Problem> {
    let mut pod = Value::from(written);
    let containers = json!([{"name": "main", "image": "image"}]);
    for (part, key, default) in [("metadata", "name", json!(name)), ("spec", "containers", containers)] {
        if !pod[part].is_null() && !pod[part].is_object() {
            return Err(Problem::invalid(format!("{field}.{part}"), pod[part].take(), "must be a map"));
        }
        if pod[part][key].is_null() {
            pod[part][key] = default;
        }
    }
    for (key, default) in [("apiVersion", "v1"), ("kind", "Pod")] {
        if pod[key].is_null() {
            pod[key] = default.into();
        }
    }
    Ok(pod)
}
