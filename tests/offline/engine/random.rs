//! Random objects from a small vocabulary, so that they keep running into each other.

use fastrand::Rng;
use serde_json::{Value, json};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
const APPS: [&str; 3] = ["web", "db", "cache"];
const ZONES: [&str; 3] = ["x", "y", "z"];

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

fn one_in(rng: &mut Rng, times: u32) -> bool {
    rng.u32(..times) == 0
}

pub fn node_name(rng: &mut Rng) -> String {
    format!("n{}", rng.u8(..12))
}

pub fn node(rng: &mut Rng, name: &str) -> Value {
    let allocatable =
        json!({"cpu": pick(rng, &["4", "8"]), "memory": pick(rng, &["8Gi", "16Gi"]), "pods": pick(rng, &["4", "9"])});
    let mut node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name}},
        "spec": {"unschedulable": one_in(rng, 12)},
        "status": {"allocatable": allocatable},
    });
    if !one_in(rng, 10) {
        node["metadata"]["labels"]["zone"] = pick(rng, &ZONES).into();
    }
    if one_in(rng, 4) {
        node["spec"]["taints"] = json!([{"key": "special", "effect": pick(rng, &["NoSchedule", "PreferNoSchedule"])}]);
    }
    if one_in(rng, 3) {
        node["status"]["images"] = json!([{"names": ["app:1"], "sizeBytes": 900 << 20}]);
    }
    node
}

pub fn pod(rng: &mut Rng, name: &str) -> Value {
    let app = pick(rng, &APPS);
    let requests =
        json!({"cpu": format!("{}m", pick(rng, &[500, 500, 1500])), "memory": format!("{}Gi", pick(rng, &[1, 1, 3]))});
    let mut spec = json!({
        "priority": pick(rng, &[0, 0, 10, 20]),
        "containers": [{"name": "main", "image": "app:1", "resources": {"requests": requests}}],
    });
    let term = |rng: &mut Rng| json!({"labelSelector": {"matchLabels": {"app": pick(rng, &APPS)}}, "topologyKey": pick(rng, &[HOSTNAME, HOSTNAME, "zone"])});
    match rng.u8(..16) {
        0 => spec["tolerations"] = json!([{"key": "special", "operator": "Exists"}]),
        1 => spec["nodeSelector"] = json!({"zone": pick(rng, &ZONES)}),
        2 => spec["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]),
        3 => spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] = json!([term(rng)]),
        4 => spec["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] = json!([term(rng)]),
        5 => {
            let preferred = json!([{"weight": 50, "podAffinityTerm": term(rng)}]);
            spec["affinity"]["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] = preferred;
        }
        6 | 7 => {
            let action = pick(rng, &["DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"]);
            let own = json!({"matchLabels": {"app": app}});
            spec["topologySpreadConstraints"] =
                json!([{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": action, "labelSelector": own}]);
        }
        8 | 9 => {
            spec["volumes"] =
                json!([{"name": "data", "persistentVolumeClaim": {"claimName": format!("c{}", rng.u8(..6))}}])
        }
        _ => {}
    }
    let metadata = json!({"name": name, "namespace": pick(rng, &["t1", "t1", "t1", "t2"]), "labels": {"app": app}});
    let started = format!("2025-01-01T{:02}:{:02}:{:02}Z", rng.u8(..24), rng.u8(..60), rng.u8(..60));
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": {"startTime": started}})
}

pub fn storage_class() -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "static"},
        "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer",
    })
}

pub fn claim(rng: &mut Rng, number: u8) -> Value {
    let spec = json!({
        "storageClassName": "static",
        "accessModes": [pick(rng, &["ReadWriteOnce", "ReadWriteOnce", "ReadWriteOncePod"])],
        "resources": {"requests": {"storage": pick(rng, &["1Gi", "2Gi"])}},
    });
    let metadata = json!({"name": format!("c{number}"), "namespace": "t1"});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})
}

/// An available volume in one zone.
pub fn volume(rng: &mut Rng, number: u8) -> Value {
    let zone = pick(rng, &ZONES);
    let term = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]});
    let spec = json!({
        "storageClassName": "static",
        "accessModes": ["ReadWriteOnce", "ReadWriteOncePod"],
        "capacity": {"storage": "2Gi"},
        "csi": {"driver": "disk", "volumeHandle": format!("v{number}")},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    });
    let metadata = json!({"name": format!("v{number}"), "labels": {"zone": zone}});
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec, "status": {"phase": "Available"}})
}

/// An object that is neither a node nor a pod. Names repeat, so it often replaces another.
pub fn other(rng: &mut Rng) -> Value {
    let number = rng.u8(..6);
    match rng.u8(..7) {
        0 => claim(rng, number),
        1 => {
            let mut bound = claim(rng, number);
            bound["spec"]["volumeName"] = format!("v{}", rng.u8(..6)).into();
            bound["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
            bound
        }
        2 => volume(rng, number),
        3 => {
            let spec = json!({"attacher": "disk", "nodeName": node_name(rng), "source": {"persistentVolumeName": format!("v{number}")}});
            json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": format!("a{number}")}, "spec": spec})
        }
        4 => {
            let spec = json!({"drivers": [{"name": "disk", "allocatable": {"count": rng.u8(..3)}}]});
            json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": node_name(rng)}, "spec": spec})
        }
        5 => {
            let metadata = json!({"name": pick(rng, &["t1", "t2"]), "labels": {"team": pick(rng, &["red", "blue"])}});
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        }
        _ => {
            let metadata = json!({"name": "service", "namespace": "t1"});
            json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"selector": {"app": pick(rng, &APPS)}}})
        }
    }
}

/// Arguments for a puppet whose answers depend on a few random reads.
pub fn survey(rng: &mut Rng) -> Value {
    let mut one = || {
        let mut reads = |count: usize| (0..count).map(|_| rng.u8(..)).collect::<Vec<_>>();
        let batch = reads(2);
        let all = reads(1);
        let others = reads(1);
        let all = &all[..usize::from(one_in(rng, 4))];
        let others = &others[..usize::from(rng.bool())];
        let derived = Vec::from_iter(one_in(rng, 3).then(|| rng.u8(..8)));
        let by_part = if one_in(rng, 3) { vec![rng.u8(..8), rng.u8(..8)] } else { Vec::new() };
        json!({"survey": {"batch": batch, "all": all, "others": others, "derived": derived, "byPart": by_part,
            "independent": !one_in(rng, 4)}})
    };
    json!({"filter": one(), "score": one()})
}
