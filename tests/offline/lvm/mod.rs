//! The `lvm` plugin. Sizes are in GiB unless they have a unit.

mod accounting;
mod examples;
mod hidden_usage;
mod input;
mod properties;

use serde_json::{Value, json};

use crate::scene::{self, Scene};

const TOPOLVM_FREE: &str = "capacity.topolvm.io/00default";

/// A cluster with the classes `lvm-a` and `lvm-b` (thick, on groups of those names), `lvm-thin` and `topo`.
fn cluster(objects: impl IntoIterator<Item = Value>) -> Scene {
    let classes = [
        class("lvm-a", json!({"vgName": "lvm-a"})),
        class("lvm-b", json!({"vgName": "lvm-b"})),
        thin_class("lvm-thin", "20", "2"),
        topolvm_class("topo", "topolvm.io", json!({})),
    ];
    Scene::of_builtin("lvm").with(classes).with(objects)
}

fn class(name: &str, parameters: Value) -> Value {
    topolvm_class(name, "example.com/lvm", parameters)
}

fn thin_class(name: &str, minimum: &str, multiplier: &str) -> Value {
    class(
        name,
        json!({"vgName": "lvm-a", "thinpool": "thin", "storageMinAvaiER": minimum, "overProvisioningPer": multiplier}),
    )
}

fn topolvm_class(name: &str, provisioner: &str, parameters: Value) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name},
        "provisioner": provisioner, "parameters": parameters, "volumeBindingMode": "WaitForFirstConsumer",
    })
}

fn node(name: &str, labels: &[(&str, u64)]) -> Value {
    let mut node = scene::node(name);
    for (key, size) in labels {
        node["metadata"]["labels"][key] = format!("{size}Gi").into();
    }
    node
}

fn thin_node(name: &str, published: u64, total: u64) -> Value {
    node(name, &[("lvm-a/thin", published), ("lvm-a/thin-total", total)])
}

fn topolvm_node(name: &str, free: u64) -> Value {
    scene::annotated(scene::node(name), TOPOLVM_FREE, (free << 30).to_string())
}

fn claim(name: &str, class: &str, size: u64) -> Value {
    claim_of(name, class, &format!("{size}Gi"))
}

fn claim_of(name: &str, class: &str, size: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name, "namespace": scene::NAMESPACE},
        "spec": {
            "storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}},
        },
    })
}

fn selected(claim: Value, node: &str) -> Value {
    scene::annotated(claim, "volume.kubernetes.io/selected-node", node)
}

/// The claim, bound to a volume that nobody has mounted yet.
fn bound(mut claim: Value) -> [Value; 2] {
    let name = format!("pv-{}", claim["metadata"]["name"].as_str().unwrap());
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {
            "accessModes": ["ReadWriteOnce"], "capacity": claim["spec"]["resources"]["requests"],
            "storageClassName": claim["spec"]["storageClassName"],
            "csi": {"driver": "example.com", "volumeHandle": name},
        },
    });
    claim["spec"]["volumeName"] = name.into();
    [claim, volume]
}

fn mounted(claim: Value, node: &str) -> [Value; 2] {
    let [claim, volume] = bound(claim);
    [claim, scene::labelled(volume, "NodeName", node)]
}

/// The claim, with a volume that TopoLVM made `age` seconds ago.
fn provisioned(claim: Value, node: &str, age: i64) -> [Value; 2] {
    let [claim, mut volume] = bound(claim);
    volume["metadata"]["creationTimestamp"] = scene::seconds_ago(age).into();
    let expression = json!({"key": "topology.topolvm.io/node", "operator": "In", "values": [node]});
    volume["spec"]["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [expression]}]}});
    [claim, volume]
}

fn pod(name: &str, claims: &[&str]) -> Value {
    let volume = |(at, claim)| json!({"name": format!("v{at}"), "persistentVolumeClaim": {"claimName": claim}});
    let mut pod = scene::pod(name);
    pod["spec"]["volumes"] = claims.iter().enumerate().map(volume).collect();
    pod
}

/// Explains a pod with one new claim for each class and size.
fn ask(cluster: &Scene, claims: &[(&str, u64)]) -> scene::Explained {
    let names: Vec<String> = (0..claims.len()).map(|at| format!("new-{at}")).collect();
    let claims = names.iter().zip(claims).map(|(name, &(class, size))| claim(name, class, size));
    cluster.clone().with(claims).explain(pod("new", &names.iter().map(String::as_str).collect::<Vec<_>>()))
}
