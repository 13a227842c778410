//! `schedule --grow`.

use serde_json::{Value, json};

use super::{apart, fields, given, labelled, node, owned, pod, puppet, replicas, totals, workload};
use crate::support::{assert_contains, json, stderr};

/// The node `a`, whose 4 cores are taken.
fn full() -> String {
    labelled(node("a", 4), "rack: r1") + &pod("resident", "4", "nodeName: a")
}

fn grow(input: String) -> Value {
    json(&mut given(input, "schedule --grow a"))
}

fn added(input: String) -> Value {
    grow(input)["summary"]["nodes_added"].clone()
}

fn web(replicas: usize, cpu: &str, pod_spec: &str) -> String {
    workload("Deployment", "web", cpu, &format!("replicas: {replicas}"), pod_spec)
}

#[test]
fn each_copy_is_filled_before_the_next_is_added() {
    let run = grow(full() + &web(9, "1", ""));
    assert_eq!(totals(&run), [9, 0]);
    assert_eq!(run["growth"]["nodes"], json!(["a-copy-1", "a-copy-2", "a-copy-3"]));
    assert_eq!([&run["summary"]["nodes_added"], &run["summary"]["nodes"]], [3, 4]);
    assert_eq!(added(node("a", 4) + &web(4, "1", "")), 0);
    assert_contains(&stderr(&mut given(full(), "schedule --grow b"), 2), "--grow b: there is no such node");
}

#[test]
fn daemons_and_static_pods_take_their_share_of_each_copy_first() {
    let pods = web(12, "1", "");
    let agent = owned("DaemonSet", "agent", 0, "1", "nodeName: a");
    let proxy = owned("Node", "proxy", 0, "1", "nodeName: a").replace("apps/v1", "v1");
    assert_eq!(added(full() + &pods), 3);
    assert_eq!(added(full() + &pods + &agent), 4);
    assert_eq!(added(full() + &pods + &agent + &proxy), 6);
    let only_here = owned("DaemonSet", "agent", 0, "1", "nodeName: a, nodeSelector: {kubernetes.io/hostname: a}");
    assert_eq!(added(full() + &pods + &only_here), 3);
    // The DaemonSet's manifest is all that there is of it.
    assert_eq!(added(node("a", 4) + &workload("DaemonSet", "agent", "1", "", "") + &pods), 3);
}

#[test]
fn copy_has_its_own_hostname_and_is_not_cordoned() {
    assert_eq!(added(full() + &web(3, "1", &apart("web"))), 3);
    let cordon =
        "spec: {unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}, status:";
    assert_eq!(added(node("a", 4).replace("status:", cordon) + &web(1, "1", "")), 1);
}

#[test]
fn pods_that_no_number_would_help_are_named_with_what_stops_them() {
    let input = full()
        + &pod("huge", "5", "")
        + &pod("fussy", "1", "nodeSelector: {rack: r2}")
        + &pod("gated", "1", "schedulingGates: [{name: g}]");
    let run = grow(input + &web(4, "1", ""));
    assert_eq!(run["summary"]["nodes_added"], 1);
    assert_eq!(
        fields(&run["growth"]["unhelped"], ["pod", "message"]),
        json!([
            ["default/huge", "NodeResourcesFit: Insufficient cpu"],
            ["default/fussy", "NodeAffinity: node(s) didn't match Pod's node affinity/selector"],
            ["default/gated", "waiting for scheduling gates: g"],
        ])
    );
    assert_contains(run["results"][0]["message"].as_str().unwrap(), "0/2 nodes are available");
}

#[test]
fn policies_have_their_say() {
    let run = grow(full() + &web(1, "1", "") + &puppet("filter: {require: [rack, r2]}"));
    assert_eq!(run["summary"]["nodes_added"], 0);
    assert_contains(run["growth"]["unhelped"][0]["message"].as_str().unwrap(), "puppet: ");
}

#[test]
fn gang_gets_the_fewest_nodes_with_which_it_fits() {
    let gang = |size: usize, cpu: &str| {
        let marks =
            format!("gang.scheduling.koordinator.sh/name: web, gang.scheduling.koordinator.sh/min-available: '{size}'");
        web(size, cpu, "").replace("metadata: {labels:", &format!("metadata: {{annotations: {{{marks}}}, labels:"))
    };
    let agent = owned("DaemonSet", "agent", 0, "1", "nodeName: a");
    let run = grow(full() + &agent + &gang(16, "1"));
    assert_eq!([&run["summary"]["nodes_added"], &run["summary"]["pending"]], [6, 0]);
    let hopeless = grow(full() + &gang(4, "5"));
    assert_eq!(
        [&hopeless["summary"]["nodes_added"], &hopeless["summary"]["nodes"], &hopeless["summary"]["pending"]],
        [0, 1, 4]
    );
}

#[test]
fn copy_has_the_devices_of_the_original() {
    let devices = "---\n{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu}, spec: {}}
        \n---\n{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: a}, spec: {nodeName: a, driver: a.io,
           pool: {name: a, generation: 1, resourceSliceCount: 1}, devices: [{name: one}, {name: two}]}}
        \n---\n{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: gpu},
           spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}}\n";
    let run =
        grow(node("a", 64) + devices + &web(5, "1", "resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]"));
    assert_eq!(run["summary"]["nodes_added"], 2);
    assert_eq!(run["summary"]["devices"]["a.io"], json!({"allocated": 5, "total": 6}));
}

#[test]
fn drained_node_can_be_replaced_by_copies_of_itself_or_another() {
    let input = node("a", 8) + &node("b", 2) + &replicas("web", "1", &["a"; 8], "");
    for (like, copies) in [("a", 1), ("b", 3)] {
        let run = json(&mut given(input.clone(), &format!("schedule --drain a --grow {like} --fail-on-pending")));
        assert_eq!(run["summary"]["nodes_added"], copies, "{like}");
    }
}

#[test]
fn copy_gets_its_daemon_from_the_template_if_the_original_has_none_or_an_old_one() {
    let set = workload("DaemonSet", "agent", "2", "updateStrategy: {type: OnDelete}", "");
    let old_pod = owned("DaemonSet", "agent", 0, "0", "nodeName: a");
    assert_eq!(added(full() + &set + &old_pod + &web(8, "1", "")), 4);
    let doomed = full().replacen(
        "status:",
        "spec: {taints: [{key: ToBeDeletedByClusterAutoscaler, effect: NoSchedule}]}, status:",
        1,
    );
    assert_eq!(added(doomed + &set + &web(8, "1", "")), 4);
}
