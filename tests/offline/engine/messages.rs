//! What a pending pod's message says of tenants' policies.

use serde_json::{Value, json};
use wasched_engine::{Options, Pending, Policy};

use super::{cluster, object, pending, puppet, scheduler, tenant};
use crate::scene::{NAMESPACE, node, pod};
use crate::support::assert_contains;

fn scripted(name: &str, steps: Value) -> Policy {
    Policy { name: name.into(), ..puppet(json!({"filter": {"script": steps}})) }
}

/// On the nodes `a`, `b` and `c`.
fn decide(policies: impl IntoIterator<Item = Policy>) -> Pending {
    let mut cluster = cluster(["a", "b", "c"].map(node));
    pending(scheduler(policies, Options::default()).decide(&mut cluster, &object(pod("p")), 0))
}

#[test]
fn each_tenants_policy_gets_a_sentence_for_the_nodes_that_it_was_the_first_to_reject() {
    let rejecting = |name: &str, rows: &[u32]| scripted(name, json!([{"reject": [rows, format!("by {name}"), false]}]));
    let tenants = [rejecting("x", &[0, 1]), rejecting("y", &[0, 1, 2]), rejecting("z", &[2])];
    let outcome = decide(tenants.map(|policy| tenant(policy, NAMESPACE)).into_iter().chain([rejecting("admin", &[0])]));
    assert_eq!(outcome.summary, "0/3 nodes are available: 1 by admin, 1 by x, 1 by y.");
    let sentences = "SchedulingPolicy t1/x refused: 1 by x. SchedulingPolicy t1/y refused: 1 by y.";
    assert_contains(&outcome.message, &format!("{} {sentences} preemption: ", outcome.summary));

    let outcome = decide([rejecting("admin", &[0, 1, 2]), tenant(rejecting("x", &[0]), NAMESPACE)]);
    assert_contains(&outcome.message, "0/3 nodes are available: 3 by admin. preemption: ");
    assert!(outcome.tenant_rejections.is_empty());
}

#[test]
fn a_rejection_of_the_whole_pod_counts_every_node_and_keeps_kube_schedulers_ending() {
    let outcome = decide([tenant(scripted("x", json!([{"rejectPod": ["no owner", false]}])), NAMESPACE)]);
    let message = "0/3 nodes are available: no owner. SchedulingPolicy t1/x refused: 3 no owner. not found";
    assert_eq!(outcome.message, message);
}

#[test]
fn only_the_commonest_reasons_are_quoted_and_each_is_cut_short() {
    let rare = (0..7).map(|number| json!({"reject": [[0], format!("rare {number}"), false]}));
    let steps: Value = rare.chain([json!({"reject": [[0, 1, 2], "é".repeat(400), false]})]).collect();
    let outcome = decide([tenant(scripted("x", steps), NAMESPACE)]);
    let clauses = format!("3 {}..., 1 rare 0, 1 rare 1, 1 rare 2, 1 rare 3, and 3 more reasons.", "é".repeat(100));
    assert_contains(&outcome.message, &format!("SchedulingPolicy t1/x refused: {clauses}"));
    assert_eq!(outcome.tenant_rejections[0].nodes, 3);
}
