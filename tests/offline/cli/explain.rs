use serde_json::{Value, json};

use super::{given, in_shop, node, pod, puppet};
use crate::support::{assert_contains, json, stderr, stdout};

#[test]
fn rejection_names_the_plugin_the_reason_and_the_very_taint() {
    let report = json(&mut in_shop("explain shop/recommender"));
    let rejected = &report["rejected"]["gpu-a"];
    assert_eq!(
        (&rejected["plugin"], &rejected["reasons"]),
        (&json!("TaintToleration"), &json!(["node(s) had untolerated taint(s)"]))
    );
    assert_contains(rejected["detail"].as_str().unwrap(), "nvidia.com/gpu=present:NoSchedule");
    for field in ["node", "scores", "totals", "nominated", "victims"] {
        assert_eq!(report.get(field), Some(&Value::Null), "{field}");
    }
    assert_contains(&stdout(&mut in_shop("explain recommender -n shop")), "nvidia.com/gpu=present:NoSchedule");
}

#[test]
fn table_ranks_nodes_by_the_scores_that_differ() {
    // Least allocated: cpu is 75% or 50% free and memory 99%, so 87 or 74. Balanced: 100 - 12.5 or 100 - 25.
    assert_eq!(
        stdout(&mut given(node("big", 4) + &node("small", 2) + &pod("p", "1", ""), "explain p")),
        "\
default/p goes to big; it fits 2 of 2 nodes.

NODE   TOTAL  NodeResourcesFit  NodeResourcesBalancedAllocation
big      474                87                               87
small    449                74                               75
The same on each: TaintToleration 300, ImageLocality 0.
"
    );
}

#[test]
fn many_rejections_are_grouped_by_reason() {
    let input: String = (0..50).map(|index| node(&format!("n{index:02}"), 1)).chain([pod("p", "2", "")]).collect();
    let text = stdout(&mut given(input.clone(), "explain p"));
    assert_contains(&text, "      50  NodeResourcesFit  Insufficient cpu (such as n00: ");
    assert!(text.lines().count() < 10, "{text}");
    assert_contains(&stdout(&mut given(input, "explain p --all")), "n49       NodeResourcesFit");
}

#[test]
fn preemption_is_foretold() {
    let input = node("a", 2) + &pod("old", "2", "nodeName: a") + &pod("urgent", "1", "priority: 5");
    let report = json(&mut given(input.clone(), "explain urgent"));
    assert_eq!((&report["nominated"], &report["victims"]), (&json!("a"), &json!(["default/old"])));
    assert_contains(&stdout(&mut given(input, "explain urgent")), "default/old");
}

#[test]
fn pods_ahead_in_the_queue_take_room_only_on_request() {
    let input = node("a", 1) + &pod("first", "1", "") + &pod("second", "1", "");
    let chosen = |words| json(&mut given(input.clone(), words))["node"].take();
    assert_eq!(chosen("explain second"), "a");
    assert_eq!(chosen("explain second --after-pending"), Value::Null);
    assert_eq!(chosen("explain first --after-pending"), "a");
}

#[test]
fn running_pod_does_not_stand_in_its_own_way() {
    assert_eq!(json(&mut given(node("a", 1) + &pod("p", "1", "nodeName: a"), "explain p"))["node"], "a");
}

#[test]
fn workload_stands_for_one_of_its_pods() {
    assert_eq!(json(&mut in_shop("explain shop/postgres"))["pod"], "shop/postgres-0");
    let dumped = pod("web-abc-1", "1", "").replace(
        "labels: {",
        "uid: '1', ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-abc, controller: true}], labels: {pod-template-hash: abc, ",
    );
    assert_eq!(json(&mut given(node("a", 1) + &dumped, "explain web"))["pod"], "default/web-abc-1");
}

#[test]
fn unknown_pod_is_bad_input_with_a_suggestion() {
    assert_contains(&stderr(&mut in_shop("explain recommender"), 2), "did you mean shop/recommender?");
    assert_contains(&stderr(&mut in_shop("explain shop/recomender"), 2), "did you mean shop/recommender?");
}

#[test]
fn plugins_see_the_time_that_is_given() {
    let input = node("a", 1) + &pod("p", "1", "") + &puppet("filter: {until: 946684800}");
    let chosen = |time| json(given(input.clone(), "explain p").args(["--now", time]))["node"].take();
    assert_eq!((chosen("1999-12-31T23:59:59Z"), chosen("2000-01-01T00:00:00Z")), (Value::Null, json!("a")));
}

#[test]
fn a_trace_lists_each_read_so_that_a_mistyped_label_shows_as_absent() {
    let input =
        node("a", 1) + &node("b", 1) + &pod("p", "1", "") + &puppet("filter: {require: [kubernetes.io/hostnme, a]}");
    let read = r#"nodes.label("kubernetes.io/hostnme")"#;
    let text = stdout(&mut given(input.clone(), "explain p --trace=puppet"));
    assert_contains(&text, &format!("\npuppet, in filter, read:\n  nodes.len() -> 2\n  {read} -> absent (2 rows)\n"));
    assert!(!text.contains("NodeResourcesFit, in"), "{text}");

    let calls = json(&mut given(input.clone(), "explain --trace p"))["trace"].take();
    let last = calls.as_array().unwrap().last().unwrap();
    assert_eq!((&calls[0]["plugin"], &last["plugin"]), (&json!("GangScheduling"), &json!("puppet")));
    assert_eq!((&last["reads"][1]["read"], &last["reads"][1]["answer"]), (&json!(read), &json!("absent (2 rows)")));
    assert_eq!(json(&mut given(input.clone(), "explain p")).get("trace"), None);
    assert_contains(&stderr(&mut given(input, "explain p --trace=pupet"), 2), "no plugin called \"pupet\" ran");
}
