//! The volume plugins over sequences of pods, where what one placement takes must show in the next.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Files, assert_contains, json, stderr, wasched};

const DRIVER: &str = "disk.example.com";
const HOSTNAME: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
const NO_VOLUME: &str = "node(s) didn't find available persistent volumes to bind";
const TOO_MANY: &str = "node(s) exceed max volume count";

fn object(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"], fields["metadata"]["name"]) = (api_version.into(), kind.into(), name.into());
    fields
}

fn storage(kind: &str, name: &str, fields: Value) -> Value {
    object("storage.k8s.io/v1", kind, name, fields)
}

fn node_with(name: &str, labels: Value) -> Value {
    let status = json!({"allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110"}});
    object("v1", "Node", name, json!({"metadata": {"labels": labels}, "status": status}))
}

fn node(name: &str) -> Value {
    node_with(name, json!({HOSTNAME: name}))
}

fn class(name: &str, provisioner: &str) -> Value {
    storage("StorageClass", name, json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}))
}

fn local_class() -> Value {
    class("local", "kubernetes.io/no-provisioner")
}

fn affinity(key: &str, value: &str) -> Value {
    json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]}})
}

fn local_volume(name: &str, host: &str, size: &str) -> Value {
    let spec = json!({
        "storageClassName": "local",
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": size},
        "local": {"path": "/mnt/disk"},
        "nodeAffinity": affinity(HOSTNAME, host),
    });
    object("v1", "PersistentVolume", name, json!({"spec": spec}))
}

fn claim_spec(class: &str, size: &str) -> Value {
    json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}})
}

fn claim(name: &str, class: &str, size: &str) -> Value {
    object("v1", "PersistentVolumeClaim", name, json!({"spec": claim_spec(class, size)}))
}

fn bound_claim(name: &str, volume: &str) -> Value {
    let mut claim = claim(name, "local", "1Gi");
    claim["spec"]["volumeName"] = volume.into();
    claim
}

fn csi_node(name: &str, driver: &str, limit: u32) -> Value {
    let drivers = json!([{"name": "other.example.com", "nodeID": name}, {"name": driver, "nodeID": name, "allocatable": {"count": limit}}]);
    storage("CSINode", name, json!({"spec": {"drivers": drivers}}))
}

fn pod_with(name: &str, volumes: Value) -> Value {
    let containers = json!([{"name": "main", "image": "app:1", "resources": {"requests": {"cpu": "1"}}}]);
    object("v1", "Pod", name, json!({"spec": {"containers": containers, "volumes": volumes}}))
}

fn pod(name: &str, claims: &[&str]) -> Value {
    let volume = |claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
    pod_with(name, claims.iter().map(volume).collect())
}

fn stateful_set(replicas: u32, class: &str, size: &str) -> Value {
    let labels = json!({"app": "db"});
    let spec = json!({
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "db:1"}]}},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec(class, size)}],
    });
    object("apps/v1", "StatefulSet", "db", json!({"spec": spec}))
}

fn run(args: &[&str], objects: &[Value]) -> Value {
    let files = Files::new();
    let path = files.write("cluster.json", json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string());
    json(wasched().args(args).arg("-f").arg(path))
}

/// What `wasched schedule` did with each pod.
struct Outcome(Vec<Value>);

fn schedule(objects: &[Value]) -> Outcome {
    Outcome(run(&["schedule"], objects)["results"].as_array().expect("a list of results").clone())
}

impl Outcome {
    fn of(&self, pod: &str) -> &Value {
        self.0.iter().find(|result| result["pod"] == format!("default/{pod}")).expect("a result for each pod")
    }

    fn node_of(&self, pod: &str) -> Option<&str> {
        self.of(pod)["node"].as_str()
    }

    /// The node of each placed pod, sorted.
    fn nodes(&self) -> Vec<&str> {
        let mut nodes: Vec<_> = self.0.iter().filter_map(|result| result["node"].as_str()).collect();
        nodes.sort_unstable();
        nodes
    }

    #[track_caller]
    fn assert_pending(&self, pods: usize, reason: &str) {
        let pending: Vec<_> = self.0.iter().filter(|result| result["node"].is_null()).collect();
        assert_eq!(pending.len(), pods, "{:#?}", self.0);
        pending.iter().for_each(|result| assert_contains(result["message"].as_str().unwrap_or_default(), reason));
    }
}

#[test]
fn two_pods_never_take_one_volume() {
    let mut objects = vec![node("a"), node("b"), local_class(), local_volume("disk", "b", "10Gi")];
    objects.extend([claim("one", "local", "5Gi"), claim("two", "local", "5Gi")]);
    objects.extend([pod("first", &["one"]), pod("second", &["two"])]);
    let outcome = schedule(&objects);
    assert_eq!(outcome.nodes(), ["b"]);
    outcome.assert_pending(1, &format!("2 {NO_VOLUME}"));
}

#[test]
fn a_claim_takes_the_smallest_volume_that_fits_and_leaves_the_larger() {
    let mut objects = vec![node("a"), local_class(), claim("modest", "local", "5Gi"), claim("large", "local", "50Gi")];
    objects.extend(
        [("big", "100Gi"), ("small", "10Gi"), ("tiny", "1Gi")].map(|(name, size)| local_volume(name, "a", size)),
    );
    objects.extend([pod("first", &["modest"]), pod("second", &["large"])]);
    assert_eq!(schedule(&objects).nodes(), ["a", "a"]);
}

#[test]
fn pods_that_share_a_claim_follow_the_volume_that_the_first_took() {
    let mut objects = vec![local_class(), claim("shared", "local", "5Gi")];
    for name in ["a", "b", "c"] {
        objects.extend([node(name), local_volume(&format!("disk-{name}"), name, "10Gi"), pod(name, &["shared"])]);
    }
    let outcome = schedule(&objects);
    assert_eq!(outcome.nodes(), [outcome.node_of("a").expect("the first pod is placed"); 3]);
}

#[test]
fn the_node_selected_for_a_claim_binds_the_next_pod_that_uses_it() {
    let mut objects = vec![node("a"), node("b"), node("c"), class("fast", DRIVER), claim("shared", "fast", "5Gi")];
    objects.extend((0..9).map(|index| pod(&format!("pod-{index}"), &["shared"])));
    let outcome = schedule(&objects);
    // Eight pods fill the node's CPU, and the ninth may not go to an empty one.
    assert_eq!(outcome.nodes(), [outcome.node_of("pod-0").expect("the first pod is placed"); 8]);
    outcome.assert_pending(1, &format!("1 Insufficient cpu, 2 {NO_VOLUME}"));
}

#[test]
fn a_pod_that_mounts_one_claim_twice_takes_one_volume() {
    let twice = ["data", "again"].map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": "one"}}));
    let mut objects = vec![node("a"), local_class(), local_volume("x", "a", "10Gi"), local_volume("y", "a", "10Gi")];
    objects.extend([claim("one", "local", "5Gi"), claim("two", "local", "5Gi")]);
    objects.extend([pod_with("first", json!(twice)), pod("second", &["two"])]);
    assert_eq!(schedule(&objects).nodes(), ["a", "a"]);
}

#[test]
fn a_stateful_set_gets_one_replica_per_local_volume_that_is_large_enough() {
    let mut objects = vec![node("a"), node("b"), node("c"), node("d"), local_class(), stateful_set(6, "local", "20Gi")];
    let disks = [("a", "20Gi"), ("a", "50Gi"), ("a", "1Ti"), ("b", "19Gi"), ("d", "20Gi"), ("gone", "20Gi")];
    objects.extend((0..).zip(disks).map(|(index, (host, size))| local_volume(&format!("disk-{index}"), host, size)));
    let outcome = schedule(&objects);
    assert_eq!(outcome.nodes(), ["a", "a", "a", "d"]);
    outcome.assert_pending(2, &format!("4 {NO_VOLUME}"));
}

#[test]
fn volumes_of_a_zone_run_out_for_all_its_nodes_together() {
    let mut objects = vec![local_class(), stateful_set(4, "local", "1Gi"), local_volume("disk", "c", "1Gi")];
    objects.extend(
        [("a", "east"), ("b", "east"), ("c", "west")]
            .map(|(name, zone)| node_with(name, json!({HOSTNAME: name, ZONE: zone}))),
    );
    for name in ["east-1", "east-2"] {
        let mut volume = local_volume(name, "", "1Gi");
        volume["spec"]["nodeAffinity"] = affinity(ZONE, "east");
        objects.push(volume);
    }
    let outcome = schedule(&objects);
    assert_eq!(outcome.nodes().iter().map(|&node| node == "c").collect::<Vec<_>>(), [false, false, true]);
    outcome.assert_pending(1, &format!("3 {NO_VOLUME}"));
}

#[test]
fn attach_limits_fill_up_with_volumes_that_are_yet_to_be_made() {
    let mut objects = vec![node("a"), node("b"), class("fast", DRIVER), stateful_set(7, "fast", "1Gi")];
    objects.extend([csi_node("a", DRIVER, 2), csi_node("b", DRIVER, 3)]);
    let outcome = schedule(&objects);
    assert_eq!(outcome.nodes(), ["a", "a", "b", "b", "b"]);
    outcome.assert_pending(2, &format!("2 {TOO_MANY}"));
}

#[test]
fn an_in_tree_disk_counts_once_against_its_driver_however_it_is_written() {
    const EBS: &str = "ebs.csi.aws.com";
    let inline = |name, id| pod_with(name, json!([{"name": "disk", "awsElasticBlockStore": {"volumeID": id}}]));
    let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "csi": {"driver": EBS, "volumeHandle": "vol-1"}});
    let mut objects = vec![node("a"), csi_node("a", EBS, 1), bound_claim("data", "migrated")];
    objects.push(object("v1", "PersistentVolume", "migrated", json!({"spec": spec})));
    objects.extend([inline("first", "aws://us-east-1a/vol-1"), pod("second", &["data"]), inline("third", "vol-2")]);
    let outcome = schedule(&objects);
    assert_eq!(["first", "second"].map(|pod| outcome.node_of(pod)), [Some("a"); 2]);
    outcome.assert_pending(1, TOO_MANY);
}

#[test]
fn only_one_pod_gets_a_read_write_once_pod_claim() {
    let mut exclusive = claim("data", "fast", "1Gi");
    exclusive["spec"]["accessModes"] = json!(["ReadWriteOncePod"]);
    let objects =
        [node("a"), node("b"), class("fast", DRIVER), exclusive, pod("first", &["data"]), pod("second", &["data"])];
    schedule(&objects).assert_pending(1, "2 node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod");
}

#[test]
fn writers_of_one_inline_disk_get_a_node_each() {
    let disk = json!([{"name": "disk", "gcePersistentDisk": {"pdName": "orders"}}]);
    let mut objects = vec![node("a"), node("b")];
    objects.extend(["first", "second", "third"].map(|name| pod_with(name, disk.clone())));
    let outcome = schedule(&objects);
    assert_eq!(outcome.nodes(), ["a", "b"]);
    outcome.assert_pending(1, "2 node(s) had no available disk");
}

#[test]
fn a_local_volume_goes_by_the_hostname_label_and_not_by_the_name_of_a_node() {
    let feasible = |labels: [&str; 3]| {
        let mut objects = vec![local_volume("disk", "a", "1Gi"), bound_claim("data", "disk"), pod("app", &["data"])];
        objects
            .extend(["a", "b", "c"].iter().zip(labels).map(|(name, label)| node_with(name, json!({HOSTNAME: label}))));
        serde_json::from_value::<BTreeSet<String>>(run(&["explain", "default/app"], &objects)["feasible"].take())
            .unwrap()
    };
    assert_eq!(Vec::from_iter(feasible(["b", "a", "c"])), ["b"]);
    assert_eq!(Vec::from_iter(feasible(["a", "b", "a"])), ["a", "c"]);
}

#[test]
fn explain_names_the_claim_or_volume_behind_each_rejection() {
    let mut zonal = local_volume("zonal", "", "1Gi");
    zonal["metadata"]["labels"] = json!({ZONE: "east"});
    zonal["spec"]["nodeAffinity"] = affinity("rack", "1");
    let place = |name: &str, zone: &str, rack: &str| node_with(name, json!({HOSTNAME: name, ZONE: zone, "rack": rack}));
    let mut objects = vec![place("far", "east", "2"), place("west", "west", "1"), place("full", "east", "1")];
    objects.extend([place("small", "east", "1"), csi_node("full", DRIVER, 0), class("fast", DRIVER), zonal]);
    objects.push(storage("CSIDriver", DRIVER, json!({"spec": {"storageCapacity": true}})));
    for (host, size) in [("far", "1Ti"), ("west", "1Ti"), ("small", "4Gi")] {
        let fields =
            json!({"storageClassName": "fast", "capacity": size, "nodeTopology": {"matchLabels": {HOSTNAME: host}}});
        objects.push(storage("CSIStorageCapacity", host, fields));
    }
    objects.extend([bound_claim("old", "zonal"), claim("new", "fast", "5Gi"), pod("app", &["old", "new"])]);

    let rejected = &run(&["explain", "default/app"], &objects)["rejected"];
    for (node, plugin, detail) in [
        ("far", "VolumeBinding", "volume zonal of claim old cannot be reached from this node"),
        ("small", "VolumeBinding", "claim new has no volume here, and class fast reports no room for 5Gi"),
        ("west", "VolumeZone", "volume zonal of claim old needs topology.kubernetes.io/zone to be east"),
        (
            "full",
            "NodeVolumeLimits",
            "disk.example.com allows 0 volume(s) and has 0; the pod adds a volume for claim default/new",
        ),
    ] {
        assert_eq!((&rejected[node]["plugin"], &rejected[node]["detail"]), (&json!(plugin), &json!(detail)));
    }
}

#[test]
fn arguments_that_volume_binding_cannot_honour_are_refused() {
    let files = Files::new();
    let cluster = files.write("cluster.json", node("a").to_string());
    for (args, problem) in [
        (json!({"bindTimeoutSeconds": -1}), "bindTimeoutSeconds: must not be negative"),
        (json!({"shape": [{"utilization": 0, "score": 11}]}), "shape[0].score: 11 is not from 0 to 10"),
    ] {
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "profiles": [{"pluginConfig": [{"name": "VolumeBinding", "args": args}]}],
        });
        let config = files.write("config.json", config.to_string());
        assert_contains(
            &stderr(wasched().args(["schedule", "-f"]).arg(&cluster).arg("--config").arg(config), 2),
            problem,
        );
    }
}
