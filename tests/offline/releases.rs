//! The rules of Kubernetes 1.35 to 1.37. No kube-scheduler of those releases has been recorded, so the figures are
//! worked out by hand from their source.

use serde_json::{Value, json};

use crate::devices::{at_least, claim, class, gpu, slice, user};
use crate::scene::{node, on, pod};
use crate::support::{self, Files, assert_contains, stderr, wasched};

/// What `wasched explain` says of the pod `new`.
fn explain(version: Option<&str>, objects: &[Value]) -> Value {
    let mut command = wasched();
    command.args(["explain", "t1/new", "-f", "-"]).write_stdin(json!(objects).to_string());
    support::json(command.args(version.map(|version| format!("--kubernetes-version={version}"))))
}

/// A plugin's scores for the nodes `a` and `b`.
fn scores(version: &str, plugin: &str, objects: &[Value]) -> Value {
    let explained = explain(Some(version), objects);
    json!([explained["scores"]["a"][plugin], explained["scores"]["b"][plugin]])
}

fn feasible(version: &str, objects: &[Value]) -> Value {
    explain(Some(version), objects)["feasible"].take()
}

fn with(mut object: Value, path: &str, value: Value) -> Value {
    *path.split('/').fold(&mut object, |parent, key| &mut parent[key]) = value;
    object
}

fn small_node(name: &str) -> Value {
    with(node(name), "status/allocatable", json!({"cpu": "4", "memory": "8Gi", "pods": "110"}))
}

fn asking(name: &str, requests: Value) -> Value {
    with(pod(name), "spec/containers", json!([{"name": "main", "image": "main", "resources": {"requests": requests}}]))
}

fn storage(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "storage.k8s.io/v1", "kind": kind, "metadata": {"name": name}})
}

/// The pod `new` with a claim of 30Gi, and the class and driver that provision it.
fn needing_storage(driver_spec: Value) -> Vec<Value> {
    let spec = json!({"storageClassName": "disk", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "30Gi"}}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": "t1"}, "spec": spec});
    let class = with(storage("StorageClass", "disk"), "provisioner", json!("disk.example.com"));
    vec![
        with(pod("new"), "spec/volumes", json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])),
        claim,
        with(class, "volumeBindingMode", json!("WaitForFirstConsumer")),
        with(storage("CSIDriver", "disk.example.com"), "spec", driver_spec),
    ]
}

#[test]
fn balanced_allocation_scores_the_change_from_1_36_and_the_release_is_the_flags_or_the_newest_kubelets() {
    let resident = on(asking("old", json!({"cpu": "2", "memory": "1Gi"})), "a");
    let mut objects =
        [small_node("a"), small_node("b"), resident, asking("new", json!({"cpu": "500m", "memory": "3Gi"}))];
    const PLUGIN: &str = "NodeResourcesBalancedAllocation";
    assert_eq!(scores("1.35", PLUGIN, &objects), json!([93, 87]));
    assert_eq!(scores("1.36", PLUGIN, &objects), json!([81, 68]));

    assert_eq!(explain(None, &objects)["scores"]["a"][PLUGIN], 93);
    objects[0]["status"]["nodeInfo"] = json!({"kubeletVersion": "v1.34.2"});
    objects[1]["status"]["nodeInfo"] = json!({"kubeletVersion": "v1.36.1-eks-3"});
    assert_eq!(explain(None, &objects)["scores"]["a"][PLUGIN], 81);
    assert_eq!(scores("1.34", PLUGIN, &objects), json!([93, 87]));
    assert_contains(&stderr(wasched().args(["schedule", "--kubernetes-version=36"]), 2), "such as 1.36");
}

#[test]
fn image_volumes_count_from_1_36_and_raise_the_ceiling_from_1_37() {
    let holder = with(node("a"), "status/images", json!([{"names": ["example.com/model:1"], "sizeBytes": 1200 << 20}]));
    let new =
        with(pod("new"), "spec/volumes", json!([{"name": "model", "image": {"reference": "example.com/model:1"}}]));
    for (version, score) in [("1.35", 0), ("1.36", 59), ("1.37", 29)] {
        assert_eq!(scores(version, "ImageLocality", &[holder.clone(), node("b"), new.clone()]), json!([score, 0]));
    }
}

#[test]
fn a_node_must_declare_the_features_that_a_pod_needs_in_every_release() {
    let container = |fields: &str, value| {
        with(pod("new"), "spec/containers", json!([{"name": "main", "restartPolicy": "Never", fields: value}]))
    };
    let needs = [
        (
            "RestartAllContainersOnContainerExits",
            container("restartPolicyRules", json!([{"action": "RestartAllContainers"}])),
        ),
        (
            "UserNamespacesHostNetworkSupport",
            with(with(pod("new"), "spec/hostNetwork", json!(true)), "spec/hostUsers", json!(false)),
        ),
        (
            "VolumeBindMountOptions",
            container("volumeMounts", json!([{"name": "v", "mountPath": "/v", "bindMountOptions": ["noexec"]}])),
        ),
    ];
    for (feature, new) in needs {
        let declaring = with(node("a"), "status/declaredFeatures", json!([feature]));
        assert_eq!(feasible("1.34", &[declaring, node("b"), new.clone()]), json!(["a"]), "{feature}");
        let refused = explain(None, &[node("b"), new]);
        assert_contains(refused["message"].as_str().unwrap(), "1 node(s) didn't match Pod's required features");
    }
}

#[test]
fn a_pod_that_shrinks_at_pod_level_keeps_its_room_until_that_is_done() {
    let shrinking = with(on(pod("old"), "a"), "spec/resources", json!({"requests": {"cpu": "2"}}));
    let status = |cpu| json!({"allocatedResources": {"cpu": "2"}, "resources": {"requests": {"cpu": cpu}}});
    for (actual, nodes) in [("4", json!([])), ("2", json!(["a"]))] {
        let objects =
            [small_node("a"), with(shrinking.clone(), "status", status(actual)), asking("new", json!({"cpu": "1"}))];
        ["1.34", "1.37"].into_iter().for_each(|version| assert_eq!(feasible(version, &objects), nodes, "{version}"));
    }
}

#[test]
fn resizes_are_summed_before_the_greatest_is_taken_from_1_37() {
    let containers = |[left, right]: [&str; 2]| json!([{"name": "left", "resources": {"requests": {"cpu": left}}}, {"name": "right", "resources": {"requests": {"cpu": right}}}]);
    let swapping = with(on(pod("old"), "a"), "spec/containers", containers(["3", "1"]));
    let swapping = with(swapping, "status/containerStatuses", containers(["1", "3"]));
    let objects = [with(node("a"), "status/allocatable/cpu", json!("6")), swapping, asking("new", json!({"cpu": "2"}))];
    assert_eq!(feasible("1.36", &objects), json!([]));
    assert_eq!(feasible("1.37", &objects), json!(["a"]));
}

#[test]
fn gt_and_lt_tolerate_taints_that_are_strictly_greater_or_less() {
    let tainted = with(node("a"), "spec/taints", json!([{"key": "sla", "value": "950", "effect": "NoSchedule"}]));
    for (operator, value, fits) in
        [("Gt", "900", true), ("Gt", "950", false), ("Lt", "951", true), ("Lt", "950", false)]
    {
        let new = with(pod("new"), "spec/tolerations", json!([{"key": "sla", "operator": operator, "value": value}]));
        assert_eq!(feasible("1.34", &[tainted.clone(), new]) == json!(["a"]), fits, "{operator} {value}");
    }
}

#[test]
fn a_driver_can_keep_pods_off_the_nodes_that_lack_it() {
    let installed = with(storage("CSINode", "a"), "spec/drivers", json!([{"name": "disk.example.com", "nodeID": "a"}]));
    let nodes = [node("a"), node("b"), node("c"), installed, with(storage("CSINode", "b"), "spec/drivers", json!([]))];
    for (prevents, wanted) in [(true, json!(["a"])), (false, json!(["a", "b", "c"]))] {
        let objects = [&nodes[..], &needing_storage(json!({"preventPodSchedulingIfMissing": prevents}))].concat();
        assert_eq!(feasible("1.34", &objects), wanted);
    }
}

#[test]
fn storage_is_scored_from_1_37() {
    let mut objects = needing_storage(json!({"storageCapacity": true}));
    for (name, capacity) in [("a", "100Gi"), ("b", "40Gi")] {
        let offer = with(storage("CSIStorageCapacity", name), "nodeTopology", json!({"matchLabels": {"host": name}}));
        objects.push(with(with(offer, "storageClassName", json!("disk")), "capacity", json!(capacity)));
        objects.push(crate::scene::labelled(node(name), "host", name));
    }
    assert_eq!(scores("1.36", "VolumeBinding", &objects), json!([null, null]));
    assert_eq!(scores("1.37", "VolumeBinding", &objects), json!([70, 25]));
}

#[test]
fn a_node_with_an_earlier_alternative_scores_from_1_35() {
    let alternative = |name: &str, gibibytes| with(at_least(gibibytes, 1), "name", json!(name));
    let requests = json!([{"name": "gpus", "firstAvailable": [alternative("large", 40), alternative("small", 8)]}]);
    let choosy = with(claim("new", json!({})), "spec/devices/requests", requests);
    let objects = [
        node("a"),
        node("b"),
        class(),
        slice("a", [gpu("gpu", 16, 0)]),
        slice("b", [gpu("gpu", 80, 0)]),
        choosy,
        user("new"),
    ];
    assert_eq!(scores("1.34", "DynamicResources", &objects), json!([null, null]));
    // 7 and 8 points, scaled to 100 and then weighted.
    assert_eq!(scores("1.35", "DynamicResources", &objects), json!([174, 200]));
}

#[test]
fn an_incomplete_pool_serves_nobody_from_1_35() {
    let half = with(slice("a", [gpu("gpu", 16, 0)]), "spec/pool/resourceSliceCount", json!(2));
    let objects = [node("a"), class(), half, claim("new", at_least(8, 1)), user("new")];
    assert_eq!(feasible("1.34", &objects), json!(["a"]));
    assert_eq!(feasible("1.35", &objects), json!([]));
}

#[test]
fn the_additions_of_a_1_37_configuration_load() {
    let shape = json!([{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]);
    let profile = json!({
        "plugins": {
            "multiPoint": {"enabled": [{"name": "DynamicResources", "weight": 2}, {"name": "NodeDeclaredFeatures", "weight": 0}]},
            "placementGenerate": {}, "placementScore": {}, "podGroupPostFilter": {},
        },
        "pluginConfig": [
            {"name": "DynamicResources", "args": {"kind": "DynamicResourcesArgs", "bindingTimeout": "10m0s", "filterTimeout": "10s"}},
            {"name": "VolumeBinding", "args": {"kind": "VolumeBindingArgs", "bindTimeoutSeconds": 600, "shape": shape}},
        ],
    });
    let files = Files::new();
    let warnings = |profile: &Value| {
        let config = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "profiles": [profile]});
        let path = files.write("config.json", config.to_string());
        stderr(wasched().args(["schedule", "-f", "examples/clusters/gpus", "--config"]).arg(path), 0)
    };
    assert_eq!(warnings(&profile), "");
    let with_gangs = with(profile, "plugins/permit", json!({"enabled": [{"name": "GangScheduling"}]}));
    assert_eq!(warnings(&with_gangs), "");
}
