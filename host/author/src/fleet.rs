//! A made-up cluster of any size, for measuring a policy without a dump.

use serde_json::{Value, json};
use wasched_cluster::{Cluster, Object};

const RESIDENTS_PER_NODE: usize = 4;
const APPS: usize = 50;

/// Nodes in three zones, a third of them spot capacity and a tenth tainted, each with four pods, and one pending pod.
/// The pods are replicas of 50 workloads in the namespace `default`.
pub fn fleet(nodes: usize) -> Cluster {
    let residents = (0..nodes * RESIDENTS_PER_NODE).map(|index| pod(index, Some(index / RESIDENTS_PER_NODE)));
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}});
    let pending = pod(nodes * RESIDENTS_PER_NODE, None);
    let mut cluster = Cluster::default();
    for object in (0..nodes).map(node).chain(residents).chain([pending, namespace]) {
        cluster.apply(Object::from_json(object).expect("the objects above are well formed"));
    }
    cluster
}

fn node_name(index: usize) -> String {
    format!("node-{index:05}")
}

fn node(index: usize) -> Value {
    let cpus = [8, 16, 32, 64][index % 4];
    let taint = json!({"key": "example.com/dedicated", "value": "batch", "effect": "NoSchedule"});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": node_name(index),
            "labels": {
                "example.com/capacity": if (index / 3).is_multiple_of(3) { "spot" } else { "on-demand" },
                "kubernetes.io/arch": "amd64",
                "kubernetes.io/hostname": node_name(index),
                "kubernetes.io/os": "linux",
                "node.kubernetes.io/instance-type": format!("standard-{cpus}"),
                "topology.kubernetes.io/zone": (["zone-a", "zone-b", "zone-c"][index % 3]),
            },
        },
        "spec": {"taints": Vec::from_iter((index % 10 == 9).then_some(taint))},
        "status": {"allocatable": {"cpu": cpus.to_string(), "memory": format!("{}Gi", 4 * cpus), "pods": "110"}},
    })
}

fn pod(index: usize, node: Option<usize>) -> Value {
    let app = format!("app-{}", index % APPS);
    let requests =
        json!({"cpu": format!("{}m", 250 * (1 + index % 5)), "memory": format!("{}Mi", 512 * (1 + index % 7))});
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": true});
    let name = format!("{app}-{index}");
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "labels": {"app": app}, "ownerReferences": [owner]},
        "spec": {
            "nodeName": node.map(node_name),
            "containers": [{"name": "main", "image": format!("example.com/{app}:1"), "resources": {"requests": requests}}],
        },
    })
}
