//! The objects that histories are made of, and how to read their storage fields.
//!
//! Clusters are small and tight, so that pods compete for every node, volume and pool.

use fastrand::Rng;
use serde_json::{Value, json};
use wasched_cluster::Key;

use super::server::{annotation, elements, name_of, namespace_of, uid_of};
use crate::engine::random::HOSTNAME;

pub const OUR_SCHEDULER: &str = "wasched";
pub const OTHER_SCHEDULER: &str = "other";
pub const NAMESPACES: [&str; 2] = ["t1", "t2"];
pub const APPS: [&str; 3] = ["web", "db", "cache"];
const ZONES: [&str; 2] = ["x", "y"];

/// Its volumes are made by hand, each on one node.
pub const STATIC_CLASS: &str = "static";
/// Its volumes are carved out of a node's thick pool.
pub const LVM_CLASS: &str = "lvm-fast";
/// The labels in which a node publishes its pool's free space and size.
pub const POOL_FREE: &str = "fast";
pub const POOL_SIZE: &str = "total/fast";
/// The label that names the node of a volume.
pub const VOLUME_NODE: &str = "NodeName";
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";

pub fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

pub fn one_in(rng: &mut Rng, times: u32) -> bool {
    rng.u32(..times) == 0
}

pub fn node(rng: &mut Rng, name: &str) -> Value {
    let pool = pick(rng, &["3Gi", "5Gi"]);
    let labels = json!({
        HOSTNAME: name,
        "zone": pick(rng, &ZONES),
        "disk": pick(rng, &["ssd", "ssd", "hdd"]),
        POOL_FREE: pool,
        POOL_SIZE: pool,
    });
    let taints = json!([{"key": "special", "effect": "NoSchedule"}]);
    let allocatable = json!({"cpu": pick(rng, &["4", "6"]), "memory": pick(rng, &["6Gi", "8Gi"]), "pods": pick(rng, &["3", "9", "9"])});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": one_in(rng, 8).then_some(taints)},
        "status": {"allocatable": allocatable},
    })
}

pub fn tolerations() -> Value {
    json!([{"key": "special", "operator": "Exists"}])
}

/// A pod with nothing but requests and a priority.
pub fn plain_pod(rng: &mut Rng, name: &str, scheduler: &str) -> Value {
    let requests = json!({"cpu": pick(rng, &["1", "1", "2", "3"]), "memory": pick(rng, &["1Gi", "1Gi", "3Gi"])});
    let spec = json!({
        "schedulerName": scheduler,
        "priority": pick(rng, &[0, 0, 10, 20]),
        "containers": [{"name": "main", "resources": {"requests": requests}}],
    });
    let metadata = json!({"name": name, "namespace": pick(rng, &NAMESPACES), "labels": {"app": pick(rng, &APPS)}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": "Pending"}})
}

/// A pod for wasched, with at most one constraint.
pub fn pod(rng: &mut Rng, name: &str) -> Value {
    let mut pod = plain_pod(rng, name, OUR_SCHEDULER);
    let own_app = json!({"matchLabels": pod["metadata"]["labels"]});
    match rng.u8(..14) {
        0 => pod["spec"]["tolerations"] = tolerations(),
        1 => pod["spec"]["nodeSelector"] = json!({"zone": pick(rng, &ZONES)}),
        2 => {
            let terms = json!([{"labelSelector": own_app, "topologyKey": HOSTNAME}]);
            pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] = terms;
        }
        3 => {
            pod["spec"]["topologySpreadConstraints"] = json!([
                {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own_app}
            ]);
        }
        4 => pod["spec"]["schedulingGates"] = json!([{"name": "example.com/quota"}]),
        5 => pod["spec"]["preemptionPolicy"] = "Never".into(),
        6 => pod["metadata"]["finalizers"] = json!(["example.com/cleanup"]),
        _ => {}
    }
    pod
}

/// The object as its author wrote it, under `name`.
pub fn copy_of(object: &Value, name: &str) -> Value {
    let mut copy = object.clone();
    let metadata = &object["metadata"];
    copy["metadata"] = json!({"name": name, "namespace": metadata["namespace"], "labels": metadata["labels"]});
    copy["spec"]["nodeName"] = Value::Null;
    copy["spec"]["volumeName"] = Value::Null;
    copy["status"] = json!({"phase": "Pending"});
    copy
}

pub fn storage_class(name: &str) -> Value {
    let is_lvm = name == LVM_CLASS;
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name},
        "provisioner": if is_lvm { "example.com/lvm" } else { "kubernetes.io/no-provisioner" },
        "parameters": is_lvm.then(|| json!({"vgName": POOL_FREE})),
        "volumeBindingMode": "WaitForFirstConsumer",
    })
}

pub fn claim(key: &Key, class: &str, gibibytes: u64) -> Value {
    let spec = json!({
        "storageClassName": class,
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": format!("{gibibytes}Gi")}},
    });
    let metadata = json!({"name": *key.name, "namespace": *key.namespace});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})
}

pub fn volume(name: &str, class: &str, gibibytes: u64, node: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]});
    let spec = json!({
        "storageClassName": class,
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": format!("{gibibytes}Gi")},
        "csi": {"driver": "example.com/disk", "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    });
    let metadata = json!({"name": name, "labels": {VOLUME_NODE: node}});
    let status = json!({"phase": "Available"});
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec, "status": status})
}

/// A quantity of these objects: cores, pods or GiB.
pub fn amount(quantity: &Value) -> u64 {
    quantity.as_str().and_then(|text| text.trim_end_matches("Gi").parse().ok()).expect("a whole number")
}

/// The GiB that a claim requests, or that a volume has.
pub fn size_of(storage: &Value) -> u64 {
    let spec = &storage["spec"];
    amount(spec["capacity"].get("storage").unwrap_or(&spec["resources"]["requests"]["storage"]))
}

pub fn is_lvm(storage: &Value) -> bool {
    storage["spec"]["storageClassName"] == LVM_CLASS
}

pub fn claims_of(pod: &Value) -> impl Iterator<Item = Key> {
    let names = elements(&pod["spec"]["volumes"]).iter().map(|volume| &volume["persistentVolumeClaim"]["claimName"]);
    names.filter_map(|name| Some(Key::new(namespace_of(pod), name.as_str()?)))
}

pub fn selected_node(claim: &Value) -> Option<&str> {
    annotation(claim, SELECTED_NODE)
}

/// The volume that a claim is bound to.
pub fn volume_of(claim: &Value) -> Option<Key> {
    claim["spec"]["volumeName"].as_str().map(|name| Key::new("", name))
}

pub fn reference_to(claim: &Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "namespace": namespace_of(claim),
        "name": name_of(claim),
        "uid": uid_of(claim),
    })
}

/// The claim that a volume's `claimRef` names.
pub fn claim_of(volume: &Value) -> Option<Key> {
    let reference = &volume["spec"]["claimRef"];
    Some(Key::new(reference["namespace"].as_str()?, reference["name"].as_str()?))
}

pub fn is_reserved_for(volume: &Value, claim: &Value) -> bool {
    volume["spec"]["claimRef"]["uid"] == uid_of(claim)
}
