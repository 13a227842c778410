//! Rollouts and quotas while pods are placed. `tests/cluster/controllers` holds rollouts against the real controllers.

use serde_json::json;

use super::{apart, given, node, owned, pod, replicas, totals, workload};
use crate::support::{assert_contains, json, stderr, stdout};

/// Four replicas of a Deployment that take a core each, on one node.
fn running(node_cores: u32) -> String {
    node("a", node_cores) + &of_deployment(replicas("web", "1", &["a"; 4], ""))
}

fn of_deployment(pods: String) -> String {
    pods.replace("name: web,", "name: web-old,")
        .replace("labels: {app: web}", "labels: {app: web, pod-template-hash: old}")
}

fn quota(hard: &str) -> String {
    format!("---\n{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: team}}, spec: {{hard: {{{hard}}}}}}}\n")
}

const ONE_BY_ONE: &str = "replicas: 4, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}";

#[test]
fn rollout_goes_on_until_it_is_done_or_a_step_does_not_fit() {
    let change = workload("Deployment", "web", "2", ONE_BY_ONE, "");
    // The last step needs 4 new pods of 2 cores beside 1 old one.
    let done = json(&mut given(running(9) + &change, "schedule --fail-on-pending"));
    assert_eq!(totals(&done), [4, 0]);
    assert_eq!(done["summary"]["allocation"]["cpu"]["requested"], 8000);

    assert_eq!(totals(&json(&mut given(running(8) + &change, "schedule"))), [3, 1]);
    let warnings = stderr(&mut given(running(8) + &change, "schedule --fail-on-pending"), 3);
    assert_contains(&warnings, "Deployment default/web: its rollout stops with 1 of the old pods left");
}

#[test]
fn anti_affinity_hangs_a_rollout_that_may_only_surge() {
    let dump = node("a", 4) + &node("b", 4) + &of_deployment(replicas("web", "1", &["a", "b"], &apart("web")));
    let change = |bounds: &str| {
        workload("Deployment", "web", "2", &format!("strategy: {{rollingUpdate: {{{bounds}}}}}"), &apart("web"))
    };
    assert_eq!(totals(&json(&mut given(dump.clone() + &change(""), "schedule"))), [0, 1]);
    assert_eq!(totals(&json(&mut given(dump + &change("maxUnavailable: 1"), "schedule"))), [2, 0]);
}

#[test]
fn quota_hangs_a_surge_and_lets_pods_in_as_old_ones_go() {
    let hung = json(&mut given(
        running(16) + &quota("pods: 4") + &workload("Deployment", "web", "2", ONE_BY_ONE, ""),
        "schedule",
    ));
    assert_eq!(totals(&hung), [0, 0]);
    assert_contains(hung["refused"][0]["message"].as_str().unwrap(), "exceeded quota: team");

    let input = running(16) + &quota("pods: 4") + &workload("Deployment", "web", "2", "replicas: 4", "");
    let done = json(&mut given(input, "schedule --fail-on-pending"));
    assert_eq!((totals(&done), &done["summary"]["refused"]), ([4, 0], &json!(0)));
}

#[test]
fn refused_pod_fails_the_run_and_is_shown() {
    let input = node("a", 8) + &quota("cpu: 1") + &pod("first", "1", "") + &pod("second", "1", "");
    let run = json(&mut given(input.clone(), "schedule"));
    assert_eq!(super::fields(&run["refused"], ["kind", "name"]), json!([["Pod", "default/second"]]));
    assert_contains(&stdout(&mut given(input.clone(), "schedule")), "1 pod placed, 0 pending, 1 refused;");
    given(input.clone(), "schedule --fail-on-pending").assert().code(3);
    assert_contains(
        &stderr(&mut given(input, "explain second"), 2),
        "the API server would refuse a Pod: exceeded quota",
    );
}

#[test]
fn capacity_stops_at_a_quota_and_provisions_claims_that_bind_at_once() {
    let class =
        "---\n{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disks}, provisioner: a.io}\n";
    let claims = "volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: disks, resources: {requests: {storage: 1Gi}}}}]";
    let input = node("a", 8) + class + &workload("StatefulSet", "db", "1", claims, "");
    assert_eq!(json(&mut given(input.clone(), "capacity db"))["count"], 8);
    let limited = json(&mut given(input + &quota("requests.storage: 3Gi"), "capacity db"));
    assert_eq!(limited["count"], 3);
    assert_contains(limited["message"].as_str().unwrap(), "exceeded quota: team");
}

#[test]
fn daemon_of_a_dump_reaches_an_added_node_before_any_other_pod_in_every_command() {
    let set = workload("DaemonSet", "agent", "1", "", "").replacen("name: agent", "name: agent, uid: agent", 1);
    let old = node("old", 1).replacen("name: old", "name: old, uid: old", 1);
    let waiting = owned("ReplicaSet", "web", 0, "2", "")
        .replace("uid: web-0", "uid: web-0, creationTimestamp: '2020-01-01T00:00:00Z'");
    let input = old + &owned("DaemonSet", "agent", 0, "1", "nodeName: old") + &set + &waiting + &node("new", 2);
    let run = json(&mut given(input.clone(), "schedule"));
    assert_eq!(super::fields(&run["results"], ["node"]), json!([["new"], [null]]));
    assert_eq!(json(&mut given(input.clone(), "explain web-0"))["feasible"], json!([]));
    assert_eq!(json(&mut given(input, "capacity web-0"))["count"], 0);
}

#[test]
fn input_without_a_pod_to_place_says_so() {
    assert_contains(
        &stderr(&mut given(running(8), "schedule --fail-on-pending"), 0),
        "the input yields no pod to place",
    );
}
