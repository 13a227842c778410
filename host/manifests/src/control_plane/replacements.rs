//! Why a controller would make no pod in the place of one that is evicted.

use wasched_cluster::{Cluster, Key, Object};

use crate::values::count;

fn controller_of<'a>(cluster: &'a Cluster, pod: &Object) -> Option<&'a Object> {
    let owner = pod.pod().controller.as_ref()?;
    cluster.get(&owner.kind, &Key::new(pod.namespace(), &owner.name)).map(AsRef::as_ref)
}

/// Whether the pod's controller would give its replacement the same node, without any scheduler.
pub fn is_pinned(cluster: &Cluster, pod: &Object) -> bool {
    let node_name = controller_of(cluster, pod).and_then(|controller| controller.field("/spec/template/spec/nodeName"));
    node_name.is_some_and(|name| name != r#""""#)
}

/// Whether the pod belongs to a Job that fails after `evictions` more evictions. Without a `podFailurePolicy`, an
/// eviction counts as a failed pod.
pub fn would_fail_its_job(cluster: &Cluster, pod: &Object, evictions: usize) -> bool {
    let Some(job) = controller_of(cluster, pod).filter(|controller| controller.kind() == "Job.batch") else {
        return false;
    };
    let job = job.to_json();
    let spec = &job["spec"];
    let failures = count(&job["status"]["failed"]).unwrap_or_default() + evictions;
    match count(&spec["backoffLimitPerIndex"]) {
        _ if !spec["podFailurePolicy"].is_null() => false,
        Some(limit) => limit == 0,
        None => failures > count(&spec["backoffLimit"]).unwrap_or(6),
    }
}
