//! What the offline commands simulate, held against kube-apiserver and kube-controller-manager themselves.

mod admission;
mod budgets_and_volumes;
mod rollouts;

use wasched_cluster::Cluster;
use wasched_manifests::{Loaded, Loader, Origin};

use crate::support::*;

/// What the loader makes of these objects.
fn load(objects: &[Value]) -> (Cluster, Loaded) {
    let mut cluster = Cluster::default();
    let mut loader = Loader::new("default", &mut cluster);
    loader.add(&Origin::file("input"), objects.into()).unwrap();
    let loaded = loader.finish().unwrap();
    drop(loader);
    (cluster, loaded)
}

/// A workload whose pods have the label `app: NAME`, and one container that requests `cpu`.
fn workload(kind: &str, name: &str, cpu: &str) -> Value {
    let labels = json!({"app": name.rsplit('/').next()});
    let spec = pod("any", cpu)["spec"].take().with(json!({"schedulerName": null}));
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    object(kind, name).with(json!({"spec": {"selector": {"matchLabels": labels}, "template": template}}))
}

/// Does a kubelet's part: pods that have a node become ready, unless `stays_unready` says so. Returns all pods.
fn start_bound_pods(api: &Api, stays_unready: impl Fn(&Value) -> bool) -> Vec<Value> {
    let pods = api.list("Pod");
    for pod in pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string() && pod["status"]["phase"] == "Pending") {
        let ready = if stays_unready(pod) { "False" } else { "True" };
        let condition = json!({"type": "Ready", "status": ready, "lastTransitionTime": "2020-01-01T00:00:00Z"});
        let status = json!({"status": {"phase": "Running", "conditions": [condition]}});
        // It may have been deleted meanwhile.
        let _ = api.request("PATCH", &format!("{}/status", Api::path("Pod", &key_of(pod))), Some(&status));
    }
    pods
}

fn key_of(object: &Value) -> String {
    let [namespace, name] = ["namespace", "name"].map(|field| object["metadata"][field].as_str().unwrap());
    format!("{namespace}/{name}")
}
