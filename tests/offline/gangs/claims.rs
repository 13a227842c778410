//! Gangs whose members need volumes and devices.

use serde_json::{Value, json};
use wasched_engine::{Options, Outcome};

use super::{
    RACK, REQUIRED, Results, gang, gang_with, given, member, object, pod_group, rack, schedule, worker, workers,
};
use crate::devices::{self, at_least};
use crate::engine;
use crate::scene::{self, annotated, labelled, on, schedule_example, urgent};
use crate::support::{self, assert_contains};

const NO_VOLUME: &str = "node(s) didn't find available persistent volumes to bind";

/// A class that provisions in some racks, and its claim `shared`.
fn storage(access_mode: &str, racks: &[&str]) -> Vec<Value> {
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "files"},
        "provisioner": "example.com/files", "volumeBindingMode": "WaitForFirstConsumer",
        "allowedTopologies": [{"matchLabelExpressions": [{"key": RACK, "values": racks}]}],
    });
    let spec = json!({"storageClassName": "files", "accessModes": [access_mode], "resources": {"requests": {"storage": "1Gi"}}});
    vec![class, object("v1", "PersistentVolumeClaim", "shared", spec)]
}

fn mounting(mut pod: Value) -> Value {
    pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "shared"}}]);
    pod
}

fn sharing_gang(size: u32) -> Vec<Value> {
    [vec![pod_group("g", size)], workers("g", size, |pod| mounting(member(pod, "g")))].concat()
}

/// Four nodes with one GPU each.
fn two_racks() -> Vec<Value> {
    [rack("r1", &[1, 1]), rack("r2", &[1, 1])].concat()
}

#[test]
fn members_on_several_nodes_share_a_new_volume_that_is_asked_for_once() {
    let results = schedule(&[two_racks(), storage("ReadWriteMany", &["r2"]), sharing_gang(2)]);
    assert_eq!(results.nodes("g"), ["r2-0", "r2-1"]);
    assert_eq!(results.all("g").iter().filter(|result| result.get("claims").is_some()).count(), 1);
}

#[test]
fn a_shared_volume_keeps_members_to_the_nodes_that_it_could_serve() {
    let beyond_class = schedule(&[two_racks(), storage("ReadWriteMany", &["r2"]), sharing_gang(3)]);
    assert_contains(beyond_class.message("g"), "2 of 3 fit");
    let for_one_node = schedule(&[two_racks(), storage("ReadWriteOnce", &["r1", "r2"]), sharing_gang(2)]);
    assert_contains(for_one_node.message("g"), "1 of 2 fit");
}

#[test]
fn only_a_member_on_the_selected_node_lets_a_pod_go_elsewhere() {
    let mut storage = storage("ReadWriteMany", &["r1", "r2"]);
    storage[1] = annotated(storage[1].take(), "volume.kubernetes.io/selected-node", "r1-0");
    let stranger = on(mounting(worker("stranger")), "r1-0");
    let results = schedule(&[two_racks(), storage, vec![stranger, mounting(worker("plain"))], sharing_gang(2)]);
    assert_contains(results.message("plain"), NO_VOLUME);
    assert_contains(results.message("g"), "0 of 2 fit");
}

/// A rack of nodes with so many devices each.
fn device_rack(name: &str, counts: &[u32]) -> Vec<Value> {
    let with_slice = |(index, count): (usize, &u32)| {
        let node = format!("{name}-{index}");
        let slice = devices::slice(&node, (0..*count).map(|index| devices::gpu(&format!("gpu-{index}"), 16, 0)));
        [labelled(scene::node(&node), RACK, name), slice]
    };
    counts.iter().enumerate().flat_map(with_slice).collect()
}

/// The objects of a gang, whose pods now get their GPUs by this entry of `resourceClaims`.
fn claiming(mut objects: Vec<Value>, entry: &Value) -> Vec<Value> {
    for pod in &mut objects[1..] {
        pod["spec"]["containers"][0]["resources"] = json!({});
        pod["spec"]["resourceClaims"] = json!([entry]);
    }
    objects.push(devices::class());
    objects
}

/// As [`claiming`], where each pod has a claim of its own for two devices.
fn with_pairs(objects: Vec<Value>) -> Vec<Value> {
    let spec = json!({"spec": devices::claim("pair", at_least(1, 2))["spec"]});
    let template = object("resource.k8s.io/v1", "ResourceClaimTemplate", "pair", spec);
    [claiming(objects, &json!({"name": "gpus", "resourceClaimTemplateName": "pair"})), vec![template]].concat()
}

#[test]
fn devices_decide_which_domain_leaves_least_waste() {
    // The racks have pairs for 4, 2 and 3 members.
    let nodes = [device_rack("r1", &[4, 4]), device_rack("r2", &[3, 3]), device_rack("r3", &[2, 5])].concat();
    for (size, expected) in [(2, "r2"), (3, "r3"), (4, "r1")] {
        let results = schedule(&[nodes.clone(), with_pairs(gang_with("g", size, &[(REQUIRED, RACK)]))]);
        assert_eq!(results.racks("g"), [expected]);
    }
}

#[test]
fn devices_are_counted_for_members_with_claims_of_their_own() {
    let capacity = |objects: Vec<Value>| {
        let explained = support::json(&mut given("explain t1/g-0", &[device_rack("r1", &[5]), objects]));
        explained["capacity"]["r1-0"].as_u64()
    };
    assert_eq!(capacity(with_pairs(gang("g", 2))), Some(2));
    // A gang of one is no gang.
    assert_eq!(capacity(with_pairs(gang("g", 1))), None);
    let sharing = claiming(gang("g", 2), &json!({"name": "gpus", "resourceClaimName": "shared"}));
    assert_eq!(capacity([sharing, vec![devices::claim("shared", at_least(1, 2))]].concat()), None);
}

#[test]
fn members_share_one_claim_and_a_gang_that_fails_takes_no_device() {
    let sharing = claiming(gang("g", 3), &json!({"name": "gpus", "resourceClaimName": "shared"}));
    let results = schedule(&[device_rack("r1", &[1, 2]), sharing, vec![devices::claim("shared", at_least(1, 2))]]);
    assert_eq!(results.nodes("g"), ["r1-1"; 3]);

    let later = vec![devices::claim("later", at_least(1, 2)), devices::user("later")];
    let mut first = gang("g", 2);
    first[1..].iter_mut().for_each(|pod| *pod = urgent(pod.take()));
    let results = schedule(&[device_rack("r1", &[2]), with_pairs(first), later]);
    assert_contains(results.message("g"), "the rest: cannot allocate all claims");
    assert_eq!(results.nodes("later"), ["r1-0"]);
}

#[test]
fn devices_of_a_node_are_kept_for_a_gang_that_holds_room_there() {
    let outcome = |mut nominee: Value, pod: Value| {
        nominee["status"]["nominatedNodeName"] = "r1-0".into();
        let mut class = devices::class();
        let mut nodes = device_rack("r1", &[2]);
        for global in [&mut class, &mut nodes[1]] {
            global["metadata"].as_object_mut().unwrap().remove("namespace");
        }
        let claims = ["held", "new"].map(|name| devices::claim(name, at_least(1, 1)));
        let mut cluster = engine::cluster(nodes.into_iter().chain(claims).chain([class, nominee]));
        match engine::scheduler([], Options::default()).decide(&mut cluster, &engine::object(pod), 0).outcome {
            Outcome::Placed(placement) => placement.node,
            Outcome::Pending(pending) => pending.message,
        }
    };
    let holding = |pod| annotated(pod, "wasched.io/holds-room", "true");
    assert_contains(
        &outcome(holding(devices::user("held")), devices::user("new")),
        "held their devices for a waiting gang",
    );
    assert_eq!(outcome(holding(devices::user("held")), urgent(devices::user("new"))), "r1-0");
    assert_eq!(outcome(holding(devices::user("held")), scene::pod("new")), "r1-0");
    assert_eq!(outcome(holding(scene::pod("held")), devices::user("new")), "r1-0");
    // As in kube-scheduler, a pod that preemption has nominated keeps no device.
    assert_eq!(outcome(devices::user("held"), devices::user("new")), "r1-0");
}

#[test]
fn the_example_places_one_gang_with_its_devices_and_says_why_the_other_waits() {
    let results = Results(schedule_example("training"));
    assert_eq!(results.nodes("finetune"), ["r1-a", "r1-b"]);
    assert_eq!(results.field("finetune", "domain"), "rack r1");
    for result in results.all("finetune") {
        let devices = result["devices"].as_object().unwrap().values().flat_map(|claim| claim.as_array().unwrap());
        assert_eq!(Vec::from_iter(devices.map(|device| &device["pool"])), [&result["node"]; 2]);
    }
    let expected = "gang ml/pretrain: 3 of 4 fit; rack r2 came closest with 3; the rest: cannot allocate all claims";
    assert_contains(results.message("pretrain"), expected);
}
