//! The status that a PodDisruptionBudget gets. `tests/cluster/controllers` holds more against the real controller.

use crate::{dumped, load, node, object, owned_pod};

/// What a budget allows, for three replicas of which one is on the node `b`.
fn allowed(budget: &str, nodes: &[&str]) -> u64 {
    let pod =
        |(name, node)| owned_pod(name, "apps/v1 ReplicaSet web-abc", &format!("nodeName: {node}"), "phase: Running");
    let pods = [("one", "a"), ("two", "a"), ("three", "b")].map(pod).concat();
    let outcome = load(String::from_iter(nodes.iter().map(|name| node(name))) + &pods + budget);
    outcome.one("PodDisruptionBudget")["status"]["disruptionsAllowed"].as_u64().unwrap()
}

fn budget(status: &str) -> String {
    object("policy/v1", "PodDisruptionBudget", "web", &format!("spec: {{selector: {{}}, maxUnavailable: 2}}, {status}"))
}

#[test]
fn stated_status_is_kept_unless_it_is_the_blank_of_a_dry_run() {
    let blank = "status: {currentHealthy: 0, desiredHealthy: 0, disruptionsAllowed: 0, expectedPods: 0}";
    for (status, expected) in [("", 2), ("status: {}", 2), (blank, 2), ("status: {disruptionsAllowed: 0}", 0)] {
        assert_eq!(allowed(&budget(status), &["a", "b"]), expected, "{status}");
    }
    assert_eq!(allowed(&dumped(&budget(blank)), &["a", "b"]), 0, "a scheduler goes by what the cluster holds");
}

#[test]
fn status_of_a_dump_is_worked_out_again_once_pods_have_lost_their_node() {
    let stated = dumped(&budget("status: {disruptionsAllowed: 2}"));
    assert_eq!(allowed(&stated, &["a", "b"]), 2);
    assert_eq!(allowed(&stated, &["a"]), 1);
}
