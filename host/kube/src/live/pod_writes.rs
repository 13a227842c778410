//! The requests that bind a pod and that write its status. Each is conditional on the version that the driver saw.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;
use wasched_cluster::Object;
use wasched_driver::{StatusWrite, WriteError};

use crate::api::{Api, now_as_time, pod_path, version_of};

#[derive(Serialize)]
struct Binding<'a> {
    metadata: Metadata<'a>,
    target: Target<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    name: &'a str,
    uid: &'a str,
    resource_version: &'a str,
    /// The API server copies these to the pod, in the same write as its node.
    annotations: &'a BTreeMap<String, String>,
}

#[derive(Serialize)]
struct Target<'a> {
    name: &'a str,
}

pub async fn bind(
    api: &Api,
    pod: &Object,
    version: &str,
    node: &str,
    annotations: &BTreeMap<String, String>,
) -> Result<(), WriteError> {
    let metadata = Metadata { name: pod.name(), uid: pod.uid(), resource_version: version, annotations };
    api.post(&pod_path(pod.key(), "/binding"), &Binding { metadata, target: Target { name: node } }).await?;
    Ok(())
}

/// Patches the pod's condition or nomination. Returns whether the pod got a new version.
pub async fn write_status(api: &Api, write: &StatusWrite) -> Result<bool, WriteError> {
    let mut status = json!({});
    if let Some(new) = &write.condition {
        let mut condition =
            json!({"type": "PodScheduled", "status": "False", "reason": new.reason, "message": new.message});
        if write.is_fence {
            condition["lastProbeTime"] = now_as_time().into();
        }
        if write.is_first_condition {
            condition["lastTransitionTime"] = now_as_time().into();
        }
        status["conditions"] = json!([condition]);
    }
    if let Some(node) = &write.nomination {
        status["nominatedNodeName"] = node.as_deref().into();
    }
    let patch = json!({"metadata": {"resourceVersion": write.version}, "status": status});
    let version = version_of(&api.patch(&pod_path(&write.pod, "/status"), &patch).await?)?;
    Ok(version != *write.version)
}
