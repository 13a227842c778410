//! A call's reads can be listed with their answers, and one that runs out of fuel says where the fuel went.

use serde_json::json;
use wasched_engine::{Options, Policy};

use super::workers::in_worker;
use super::{cluster, object, pending, puppet, scheduler, sized};
use crate::scene::{NAMESPACE, labelled, node};
use crate::support::assert_contains;

/// The reads of the policy's `filter` under `explain`.
fn trace(policy: Policy) -> Vec<String> {
    let name = policy.name.clone();
    let mut cluster = cluster((0..6).map(|index| match index {
        0..2 => labelled(node(&format!("n{index}")), "disk", "ssd"),
        _ => node(&format!("n{index}")),
    }));
    let explanation = scheduler([policy], Options::default()).explain(&mut cluster, &object(sized("p", 1, 0)), 0);
    let call = explanation.calls.iter().find(|call| call.policy == name).unwrap();
    call.reads.iter().map(ToString::to_string).collect()
}

#[test]
fn each_read_is_listed_with_its_answer_here_and_in_a_worker() {
    let cases = [
        (json!({"require": ["disk", "ssd"]}), r#"nodes.label("disk") -> "ssd" (2 rows), absent (4 rows)"#),
        (json!({"require": ["dsik\u{1b}", "ssd"]}), r#"nodes.label("dsik\u{1b}") -> absent (6 rows)"#),
        (json!({"derive": ["label nowhere"]}), r#"objects.get("Namespace", [nowhere]) -> absent"#),
        (json!({"derive": ["kind Secret"]}), r#"objects.get("Secret", [any]) -> failed"#),
        (json!({"readLabels": 300}), "100 more reads -> not shown"),
    ];
    for (act, expected) in cases {
        let args = json!({"filter": act});
        let reads = trace(puppet(args.clone()));
        assert!(reads.iter().any(|read| read == expected), "{reads:#?}");
        assert_eq!(trace(in_worker(args, NAMESPACE)), reads);
    }
}

#[test]
fn running_out_of_fuel_names_the_function_and_the_dearest_read_to_the_operator_alone() {
    let args = json!({"filter": {"reread": "/status/allocatable/cpu"}});
    let mut cluster = cluster((0..200).map(|index| node(&format!("n{index}"))));
    let mut message = |policy, live| {
        let options = Options { live, ..Options::default() };
        pending(scheduler([policy], options).decide(&mut cluster, &object(sized("p", 1, 0)), 0)).message
    };
    for policy in [puppet(args.clone()), in_worker(args.clone(), NAMESPACE)] {
        let message = message(policy, false);
        assert_contains(&message, "puppet::reread");
        assert_contains(
            message.split_once("the reads that cost most: ").unwrap().1,
            r#"nodes.quantity("/status/allocatable/cpu") and"#,
        );
    }
    let for_owner = message(puppet(args), true);
    assert_contains(&for_owner, "ran out of fuel");
    assert!(!for_owner.contains("allocatable") && !for_owner.contains("reread"), "{for_owner}");
}
