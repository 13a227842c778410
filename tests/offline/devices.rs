//! What `DynamicResources` does beyond kube-scheduler's, and devices in the offline commands.
//! The conformance corpus holds the rest.

use assert_cmd::Command;
use serde_json::{Value, json};

use crate::scene::{NAMESPACE, Scene, node, nodes_of, pod, urgent};
use crate::support::{self, Files, assert_contains, stderr, stdout, wasched};

const DRIVER: &str = "gpu.example.com";
const EXAMPLE: &str = "examples/clusters/gpus";

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": NAMESPACE});
    json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
}

pub fn class() -> Value {
    object("DeviceClass", "gpu", json!({}))
}

pub fn gpu(name: &str, gibibytes: u32, numa: u32) -> Value {
    json!({"name": name, "attributes": {"numa": {"int": numa}}, "capacity": {"memory": {"value": format!("{gibibytes}Gi")}}})
}

pub fn slice(node: &str, devices: impl IntoIterator<Item = Value>) -> Value {
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": DRIVER, "nodeName": node, "pool": pool, "devices": Value::from_iter(devices)});
    object("ResourceSlice", node, spec)
}

/// The fields of a request for `count` devices that have at least so much memory.
pub fn at_least(gibibytes: u32, count: u32) -> Value {
    let expression = format!("device.capacity['{DRIVER}'].memory.compareTo(quantity('{gibibytes}Gi')) >= 0");
    json!({"deviceClassName": "gpu", "count": count, "selectors": [{"cel": {"expression": expression}}]})
}

pub fn claim(name: &str, exactly: Value) -> Value {
    object("ResourceClaim", name, json!({"devices": {"requests": [{"name": "gpus", "exactly": exactly}]}}))
}

/// A pod that uses the claim of its own name.
pub fn user(name: &str) -> Value {
    let mut pod = pod(name);
    pod["spec"]["resourceClaims"] = json!([{"name": "gpus", "resourceClaimName": name}]);
    pod
}

/// A pod on node `a`, and its claim, which has the device.
fn holder(name: &str, device: &str) -> [Value; 2] {
    let mut pod = crate::scene::on(user(name), "a");
    pod["metadata"]["uid"] = name.into();
    let mut claim = claim(name, at_least(1, 1));
    claim["status"] = json!({
        "allocation": {"devices": {"results": [{"request": "gpus", "driver": DRIVER, "pool": "a", "device": device}]}},
        "reservedFor": [{"resource": "pods", "name": name, "uid": name}],
    });
    [pod, claim]
}

fn scene(devices: impl IntoIterator<Item = Value>) -> Scene {
    Scene::of_builtin("DynamicResources").with([node("a"), class(), slice("a", devices)])
}

fn devices_given(scene: &Scene, users: [&str; 2]) -> Vec<String> {
    scene.schedule(&users.map(user)).into_iter().flat_map(|placement| placement.devices).collect()
}

fn given(objects: impl IntoIterator<Item = Value>, words: &str) -> Command {
    let mut command = wasched();
    command.args(words.split_whitespace()).args(["-f", "-"]).write_stdin(Value::from_iter(objects).to_string());
    command
}

#[test]
fn a_rejection_names_the_claim_the_request_and_the_selector_and_counts_the_devices() {
    let scene = scene([gpu("small", 16, 0), gpu("taken", 80, 0), gpu("free", 80, 0)]).with(holder("old", "taken"));
    let explained = scene.with([claim("new", at_least(40, 2))]).explain(user("new"));
    assert_eq!(explained.reason("a"), "cannot allocate all claims");
    let detail = explained.detail("a");
    assert_contains(detail, "claim t1/new, request gpus needs 2: of 3 device(s), 2 matching and 1 free");
    assert_contains(detail, "(1 ruled out by selector #0 `device.capacity[");
    assert_contains(detail, ", 1 in use)");
}

#[test]
fn a_rejection_names_the_constraint_that_cannot_be_met() {
    let mut pair = claim("pair", at_least(1, 2));
    pair["spec"]["devices"]["constraints"] = json!([{"matchAttribute": format!("{DRIVER}/numa")}]);
    let explained = scene([gpu("left", 16, 0), gpu("right", 16, 1)]).with([pair]).explain(user("pair"));
    assert_contains(
        explained.detail("a"),
        "claim t1/pair: constraint #0 (matchAttribute gpu.example.com/numa) cannot be met",
    );
}

#[test]
fn a_search_that_runs_out_of_budget_says_so() {
    // No two devices are alike, and the 13 need more different NUMA nodes than the 12 that there are.
    let device = |index: u32| {
        let mut device = gpu(&format!("gpu-{index}"), 16, index % 12);
        device["attributes"]["serial"] = json!({"int": index});
        device
    };
    let mut many = claim("many", at_least(1, 13));
    many["spec"]["devices"]["constraints"] =
        json!([{"distinctAttribute": format!("{DRIVER}/serial")}, {"distinctAttribute": format!("{DRIVER}/numa")}]);
    let explained = scene((0..120).map(device)).with([many]).explain(user("many"));
    assert_eq!(explained.reason("a"), "node(s) may have the devices, but the search ran out of budget");
}

#[test]
fn many_paired_requests_that_lack_one_device_are_short_and_not_out_of_budget() {
    let requests = Vec::from_iter((0..16).map(|index| json!({"name": format!("r{index}"), "exactly": at_least(1, 1)})));
    let pair = |index: u32| json!({"requests": [format!("r{}", 2 * index), format!("r{}", 2 * index + 1)], "matchAttribute": format!("{DRIVER}/numa")});
    let mut pairs = claim("pairs", json!({}));
    pairs["spec"]["devices"] = json!({"requests": requests, "constraints": Vec::from_iter((0..8).map(pair))});
    let scene = scene((0..16).map(|index| gpu(&format!("gpu-{index}"), 16, index / 2))).with([pairs]);
    assert_eq!(scene.explain(user("pairs")).feasible(), ["a"]);
    assert_eq!(scene.with(holder("old", "gpu-3")).explain(user("pairs")).reason("a"), "cannot allocate all claims");
}

#[test]
fn a_pool_that_spans_nodes_serves_each_with_its_own_slice_and_odd_slices_harm_no_other_pod() {
    let part = |node: &str| {
        let mut part = slice(node, [gpu(&format!("on-{node}"), 16, 0)]);
        part["spec"]["pool"] = json!({"name": "fabric", "generation": 1, "resourceSliceCount": 2});
        part
    };
    let mut odd = slice("c", []);
    odd["spec"]["pool"]["resourceSliceCount"] = 5_000_000_000_i64.into();
    let scene = Scene::of_builtin("DynamicResources").with([
        node("a"),
        node("b"),
        node("c"),
        class(),
        part("a"),
        part("b"),
        odd,
    ]);
    let scene = scene.with(["first", "second", "third"].map(|name| claim(name, at_least(1, 1))));
    let mut placed = Vec::from_iter(
        scene.schedule(&["first", "second", "third"].map(user)).into_iter().map(|one| (one.node, one.devices)),
    );
    placed.sort();
    let on = |node: &str| (Some(node.to_owned()), vec![format!("on-{node}")]);
    assert_eq!(placed, [(None, Vec::new()), on("a"), on("b")]);
}

#[test]
fn more_of_an_extended_resource_than_a_claim_can_hold_goes_to_a_device_plugin() {
    let mut class = class();
    class["spec"]["extendedResourceName"] = "example.com/gpu".into();
    let with_plugin = crate::scene::offering(node("b"), "example.com/gpu", 10_000_000_000);
    let scene = Scene::of_builtin("DynamicResources").with([node("a"), with_plugin, class]);
    for amount in ["40", "5G"] {
        assert_eq!(scene.explain(crate::scene::requesting(pod("many"), "example.com/gpu", amount)).feasible(), ["b"]);
    }
}

#[test]
fn a_pod_preempts_only_the_holder_of_the_device_that_it_needs_and_only_if_that_is_asked_for() {
    let scene = scene([gpu("small", 16, 0), gpu("large", 80, 0)]).with(holder("keeps", "small"));
    let scene = scene.with(holder("loses", "large")).with([claim("urgent", at_least(40, 1))]);
    assert_eq!(scene.explain(urgent(user("urgent"))).victims(), [""; 0]);
    let scene = scene.args(json!({"preemptForDevices": true}));
    assert_eq!(scene.explain(urgent(user("urgent"))).victims(), ["t1/loses"]);
    assert_eq!(nodes_of(&scene.schedule(&[urgent(user("urgent"))])), ["a"]);
}

#[test]
fn tight_packing_takes_the_smallest_device_and_leaves_the_large_one() {
    let scene = scene([gpu("large", 80, 0), gpu("small", 16, 0)]);
    let scene = scene.with([claim("first", at_least(8, 1)), claim("second", at_least(40, 1))]);
    let placed = |scene: Scene| devices_given(&scene, ["first", "second"]);
    assert_eq!(placed(scene.clone()), ["large"]);
    assert_eq!(placed(scene.args(json!({"packing": "Tight"}))), ["small", "large"]);
}

#[test]
fn tight_packing_fills_a_shared_device_before_it_begins_another() {
    let shared = |name| {
        let mut device = gpu(name, 80, 0);
        device["allowMultipleAllocations"] = true.into();
        device
    };
    let share =
        |name, memory| claim(name, json!({"deviceClassName": "gpu", "capacity": {"requests": {"memory": memory}}}));
    let [holder, mut held] = holder("old", "begun");
    let result = &mut held["status"]["allocation"]["devices"]["results"][0];
    result["shareID"] = "8b7f2f4e-1d0c-4a57-9d0e-3f1a5c6b7d8e".into();
    result["consumedCapacity"] = json!({"memory": "40Gi"});
    let scene =
        scene([shared("whole"), shared("begun")]).with([holder, held, share("half", "40Gi"), share("all", "80Gi")]);
    let placed = |scene: Scene| devices_given(&scene, ["half", "all"]);
    assert_eq!(placed(scene.clone()), ["whole"]);
    assert_eq!(placed(scene.args(json!({"packing": "Tight"}))), ["begun", "whole"]);
}

#[test]
fn a_third_partys_policy_reads_the_devices_that_the_pod_would_get() {
    let policy = json!({
        "apiVersion": "wasched.io/v1alpha1", "kind": "ClusterSchedulingPolicy", "metadata": {"name": "spare-large"},
        "spec": {"source": *crate::guests::PUPPET, "args": {"filter": {"shun": ["devices", "large"]}}},
    });
    let slices = [slice("a", [gpu("large", 80, 0)]), slice("b", [gpu("small", 16, 0), gpu("large", 80, 0)])];
    let claims = ["first", "second"].map(|name| claim(name, at_least(8, 1)));
    let objects = [node("a"), node("b"), class(), policy, user("first"), user("second"), pod("plain")];
    let run = support::json(&mut given(objects.into_iter().chain(slices).chain(claims), "schedule"));
    let result = |pod: &str| run["results"].as_array().unwrap().iter().find(|one| one["pod"] == pod).unwrap();
    let devices = json!({"t1/first": [{"request": "gpus", "driver": DRIVER, "pool": "b", "device": "small"}]});
    assert_eq!(result("t1/first")["devices"], devices);
    assert_contains(result("t1/second")["message"].as_str().unwrap(), "2 node(s) published what the puppet shuns");
    assert!(result("t1/plain")["node"].is_string());
}

#[test]
fn a_profile_without_the_plugin_places_no_pod_that_needs_devices() {
    let files = Files::new();
    let profile = json!({"plugins": {"multiPoint": {"disabled": [{"name": "DynamicResources"}]}}});
    let config = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "profiles": [profile]});
    let mut class = class();
    class["spec"]["extendedResourceName"] = "example.com/gpu".into();
    let extended = crate::scene::requesting(pod("extended"), "example.com/gpu", "1");
    let devices = slice("a", [gpu("one", 16, 0), gpu("two", 16, 0)]);
    let objects = [node("a"), class, devices, claim("named", at_least(1, 1)), user("named"), extended];
    assert_eq!(support::json(&mut given(objects.clone(), "schedule"))["summary"]["placed"], 2);
    let mut command = given(objects, "schedule");
    let command = command.args(["--config".as_ref(), files.write("config.json", config.to_string()).as_os_str()]);
    assert_eq!(support::json(command)["summary"]["placed"], 0);
}

#[test]
fn workloads_get_claims_from_templates_and_reports_show_their_devices() {
    let files = Files::new();
    let run = support::json(wasched().args(["schedule", "-f", EXAMPLE, "--html"]).arg(files.path("report.html")));
    assert_eq!((&run["summary"]["placed"], &run["summary"]["pending"]), (&json!(2), &json!(1)));
    assert_eq!(run["summary"]["devices"], json!({DRIVER: {"allocated": 2, "total": 4}}));
    let report = std::fs::read_to_string(files.path("report.html")).unwrap();
    ["<h2>Devices</h2>", "2 of 4", "<td>large-0</td>"].into_iter().for_each(|part| assert_contains(&report, part));

    let capacity = |flags: &[&str]| support::json(wasched().args(["capacity", "inference", "-f", EXAMPLE]).args(flags));
    assert_eq!(capacity(&[])["count"], 4);
    assert_eq!(capacity(&["--after-pending"])["count"], 2);
    assert_contains(
        &stdout(wasched().args(["capacity", "training", "-f", EXAMPLE])),
        "1 more like default/training fits",
    );
}

#[test]
fn flawed_devices_and_claims_are_refused_or_warned_of_by_field() {
    let refusal = |object: Value| stderr(&mut given([node("a"), object], "schedule"), 2);
    let twins = slice("a", [gpu("twin", 16, 0), gpu("twin", 16, 1)]);
    assert_contains(&refusal(twins), r#"ResourceSlice a: spec.devices[1].name"#);
    assert_contains(
        &refusal(claim("c", json!({"count": 1}))),
        "spec.devices.requests[0].exactly.deviceClassName: is required",
    );
    let mut old = claim("c", at_least(1, 1));
    old["apiVersion"] = "resource.k8s.io/v1beta1".into();
    assert_contains(&refusal(old), "has other fields than resource.k8s.io/v1");

    let warnings = |objects: &[Value]| {
        let cluster = [node("a"), class(), slice("a", [gpu("only", 16, 0)])];
        stderr(&mut given(cluster.into_iter().chain(objects.to_vec()), "schedule"), 0)
    };
    assert_eq!(warnings(&holder("one", "only")), "warning: the input yields no pod to place\n");
    let doubled = [holder("one", "only"), holder("two", "only")].concat();
    assert_contains(&warnings(&doubled), "device gpu.example.com/a/only is allocated to both t1/one and t1/two");
    assert_contains(&warnings(&holder("one", "only")[..1]), "its ResourceClaim one is missing");
    let mut orphan = pod("orphan");
    orphan["spec"]["resourceClaims"] = json!([{"name": "gpus", "resourceClaimTemplateName": "absent"}]);
    assert_contains(&warnings(&[orphan]), "the input has no ResourceClaimTemplate of this name");
}
