//! The `VMPredicates` plugin.

mod capacity;
mod eligibility;
mod input;
mod properties;
mod resources;
mod sizing;
mod spreading;

use serde_json::{Value, json};

use crate::scene::{self, Scene, annotated, labelled, offering, on};

const UNBOUNDED: u64 = 256;
const MULTUS: &str = "k8s.v1.cni.cncf.io/networks";

fn cluster(objects: impl IntoIterator<Item = Value>) -> Scene {
    Scene::of_builtin("VMPredicates").with(objects)
}

/// Adds annotations under `wasched.io/`, unless they have a prefix. Values that are not strings become JSON.
fn described(object: Value, annotations: Value) -> Value {
    annotations.as_object().unwrap().iter().fold(object, |object, (key, value)| {
        let key = if key.contains('/') { key.clone() } else { format!("wasched.io/{key}") };
        annotated(object, &key, value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    })
}

/// A healthy `kvm` host with 16 cores and 64Gi.
fn host(name: &str, annotations: Value) -> Value {
    let mut host = labelled(scene::node(name), "wasched.io/hypervisor", "kvm");
    host["status"]["conditions"] =
        json!([{"type": "DiskPressure", "status": "False"}, {"type": "Ready", "status": "True"}]);
    described(host, annotations)
}

fn plain_host(name: &str) -> Value {
    host(name, json!({}))
}

fn untyped_host(name: &str) -> Value {
    let mut host = plain_host(name);
    host["metadata"]["labels"] = json!({});
    host
}

/// A `kvm` guest, unless the annotations say otherwise.
fn guest(name: &str, annotations: Value) -> Value {
    described(annotated(scene::pod(name), "wasched.io/hypervisor", "kvm"), annotations)
}

fn resident(name: &str, host: &str, annotations: Value) -> Value {
    let mut resident = on(guest(name, annotations), host);
    resident["status"] = json!({"phase": "Running"});
    resident
}

fn in_namespace(mut pod: Value, namespace: &str) -> Value {
    pod["metadata"]["namespace"] = namespace.into();
    pod
}

fn ask(cluster: &Scene, annotations: Value) -> scene::Explained {
    cluster.explain(guest("new", annotations))
}

/// What a placement recorded under `wasched.io/selected-<kind>`.
fn selection(placement: &scene::Placement, kind: &str) -> Option<Vec<String>> {
    placement.annotations.get(&format!("wasched.io/selected-{kind}")).map(|json| serde_json::from_str(json).unwrap())
}

/// Places one guest, and returns its selection of one kind.
fn select(cluster: &Scene, kind: &str, annotations: Value) -> Vec<String> {
    let placed = cluster.schedule(&[guest("new", annotations)]);
    selection(&placed[0], kind).unwrap_or_else(|| panic!("no {kind} were selected: {}", placed[0].message))
}
