//! `wasched audit`.

use serde_json::{Value, json};

use super::{apart, fields, given, labelled, node, owned, pod, puppet, replicas};
use crate::support::{assert_contains, json, stderr};

fn violations(input: String) -> Value {
    fields(&json(&mut given(input, "audit"))["violations"], ["pod", "node", "plugin"])
}

#[test]
fn pod_does_not_stand_in_its_own_way() {
    let input = node("a", 2) + &node("b", 2) + &replicas("web", "2", &["a", "b"], &apart("web"));
    // A pod that is nominated for a node came later than those that run there.
    let nominee = pod("nominee", "2", "priority: 9").replacen("spec:", "status: {nominatedNodeName: a}, spec:", 1);
    let report = json(&mut given(input + &nominee, "audit --fail-on-violation"));
    assert_eq!(report, json!({"violations": [], "workloads": [], "summary": {"audited": 2, "refused": 0}}));
}

#[test]
fn built_in_rules_find_what_has_drifted() {
    let input = node("a", 8)
        + &node("full", 1)
        + &replicas("web", "1", &["a", "a"], &apart("web"))
        + &pod("moved", "1", "nodeName: a, nodeSelector: {disk: ssd}")
        + &pod("large", "2", "nodeName: full");
    assert_eq!(
        violations(input.clone()),
        json!([
            ["default/large", "full", "NodeResourcesFit"],
            ["default/moved", "a", "NodeAffinity"],
            ["default/web-0", "a", "InterPodAffinity"],
            ["default/web-1", "a", "InterPodAffinity"],
        ])
    );
    given(input, "audit --fail-on-violation").assert().code(3);
}

#[test]
fn one_refusal_hides_no_other_and_static_pods_are_not_judged() {
    let cordoned = node("a", 8).replace("status:", "spec: {unschedulable: true}, status:");
    let input = cordoned
        + &pod("web", "1", "nodeName: a")
        + &owned("Node", "etcd", 0, "1", "nodeName: a").replace("apps/v1", "v1");
    assert_eq!(
        violations(input + &puppet("filter: {require: [disk, ssd]}")),
        json!([["default/web", "a", "NodeUnschedulable"], ["default/web", "a", "puppet"]])
    );
}

#[test]
fn rule_that_counts_names_the_workloads_that_break_it() {
    let skew = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: spot, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: APP}}}]";
    let input = labelled(node("spot", 8), "spot: 'yes'")
        + &labelled(node("steady", 8), "spot: 'no'")
        + &replicas("within", "0", &["spot", "spot", "steady"], &skew.replace("APP", "within"))
        + &replicas("beyond", "0", &["spot", "spot", "spot", "steady"], &skew.replace("APP", "beyond"));
    let report = json(&mut given(input, "audit"));
    assert_eq!(
        fields(&report["workloads"], ["kind", "workload", "refused", "running"]),
        json!([["ReplicaSet", "default/beyond", 3, 4]])
    );
}

#[test]
fn shadow_policy_is_reported_apart_and_fails_nothing() {
    let shadow = puppet("filter: {require: [disk, ssd]}").replace("spec: {", "spec: {mode: Shadow, ");
    let report =
        json(&mut given(node("a", 1) + &pod("web", "1", "nodeName: a") + &shadow, "audit --fail-on-violation"));
    assert_eq!(fields(&report["shadow_violations"], ["pod", "plugin"]), json!([["default/web", "puppet"]]));
    assert_eq!(report["violations"], json!([]));
}

#[test]
fn policy_that_fails_refuses_unless_it_may_be_ignored() {
    let failing = puppet("filter: {miss: absent}");
    let input = node("a", 1) + &pod("web", "1", "nodeName: a");
    assert_eq!(violations(input.clone() + &failing), json!([["default/web", "a", "puppet"]]));
    let ignored = input + &failing.replace("spec: {", "spec: {failurePolicy: Ignore, ");
    assert_contains(&stderr(&mut given(ignored, "audit --fail-on-violation"), 0), "went on without a policy");
}

#[test]
fn cluster_in_which_nothing_runs_gets_a_warning() {
    assert_contains(&stderr(&mut given(node("a", 1) + &pod("web", "1", ""), "audit"), 0), "nothing to audit");
}

#[test]
fn dump_without_claims_gets_one_warning_and_no_violation_for_them() {
    let input = node("a", 1)
        + &pod("db", "1", "nodeName: a, volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]");
    assert_contains(&stderr(&mut given(input, "audit --fail-on-violation"), 0), "judged without their volumes");
}
