use serde_json::{Value, json};

use super::{config, given, in_shop, node, pod, puppet};
use crate::support::{Files, assert_contains, json, stderr, stdout, wasched};

fn nodes_of(run: &Value) -> Vec<Option<&str>> {
    run["results"].as_array().unwrap().iter().map(|result| result["node"].as_str()).collect()
}

#[test]
fn example_places_all_but_the_pod_that_lacks_a_toleration() {
    let run = json(&mut in_shop("schedule"));
    let summary = &run["summary"];
    assert_eq!((&summary["placed"], &summary["pending"]), (&json!(7), &json!(1)));
    assert!(summary["scheduling_seconds"].is_f64());
    // Three of 1 core, two of 500m and two of 4, on three nodes of 3920m and four of 7910m.
    assert_eq!(summary["allocation"]["cpu"], json!({"requested": 12_000, "allocatable": 43_400}));
    let first = &run["results"][0];
    assert_eq!((&first["pod"], first.get("message")), (&json!("shop/postgres-0"), Some(&Value::Null)));
    assert_eq!(first["claims"], json!({"data-postgres-0": null}));
    let last = &run["results"][7];
    assert_eq!((&last["pod"], last.get("node")), (&json!("shop/recommender"), Some(&Value::Null)));
    assert_contains(
        last["message"].as_str().unwrap(),
        "0/7 nodes are available: 3 node(s) had untolerated taint(s), 4 Insufficient",
    );
}

#[test]
fn table_shows_placements_preemption_and_pending_pods() {
    let input = node("a", 2)
        + &pod("old", "2", "nodeName: a")
        + &pod("x", "9", "")
        + &pod("y2", "9", "")
        + &pod("urgent", "1", "priority: 5");
    let text = stdout(&mut given(input, "schedule"));
    assert!(text.starts_with("POD             NODE  NOTES\ndefault/urgent  a     preempts default/old\n\n"), "{text}");
    assert_contains(&text, "default/x and 1 more  0/1 nodes are available: 1 Insufficient cpu.");
    assert_contains(&text, "1 pod placed, 2 pending, 1 preempted; 1 of 1 node in use");
}

#[test]
fn annotations_that_policies_write_are_shown() {
    let words = ["schedule", "-f", "examples/clusters/vms"];
    let run = json(wasched().args(words));
    let (key, value) = run["results"][0]["annotations"].as_object().unwrap().iter().next().unwrap();
    assert_contains(&stdout(wasched().args(words)), &format!("{key}={}", value.as_str().unwrap()));
}

#[test]
fn long_table_is_cut_unless_all_is_asked_for() {
    let input: String = (0..45).map(|index| pod(&format!("p{index}"), "1m", "")).chain([node("a", 1)]).collect();
    let brief = stdout(&mut given(input.clone(), "schedule"));
    assert_contains(&brief, "default/p29  a\n... and 15 more; --all shows them\n");
    assert_contains(&stdout(&mut given(input, "schedule --all")), "default/p44  a\n\n");
}

#[test]
fn pods_go_by_priority_then_age_then_order_in_the_input() {
    let dated = |name: &str, year: u32| {
        pod(name, "1", "").replace("metadata: {", &format!("metadata: {{creationTimestamp: '{year}-01-01T00:00:00Z', "))
    };
    let input = node("a", 9)
        + &pod("z", "1", "")
        + &pod("b", "1", "")
        + &dated("newer", 2025)
        + &dated("older", 2024)
        + &pod("first", "1", "priority: 1");
    let run = json(&mut given(input, "schedule -n t"));
    let order: Vec<_> = run["results"].as_array().unwrap().iter().map(|result| &result["pod"]).collect();
    assert_eq!(order, ["t/first", "t/older", "t/newer", "t/z", "t/b"]);
}

#[test]
fn pod_that_is_placed_and_later_preempted_counts_as_pending() {
    let near_db = "priority: 5, affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
        [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}]}}";
    let input = node("a", 3) + &pod("client", "2", near_db) + &pod("db", "1", "priority: 5") + &pod("filler", "2", "");
    let run = json(&mut given(input, "schedule"));
    assert_eq!(nodes_of(&run), [Some("a"), Some("a"), None]);
    assert_eq!(run["summary"]["allocation"]["cpu"]["requested"], 3000);
}

#[test]
fn pending_pods_change_the_status_only_on_request() {
    given(node("a", 1) + &pod("p", "2", ""), "schedule").assert().code(0);
    given(node("a", 1) + &pod("p", "2", ""), "schedule --fail-on-pending").assert().code(3);
    given(node("a", 1) + &pod("p", "1", ""), "schedule --fail-on-pending").assert().code(0);
}

#[test]
fn seed_alone_decides_ties() {
    let input: String =
        (0..12).flat_map(|index| [node(&format!("n{index}"), 4), pod(&format!("p{index}"), "1", "")]).collect();
    let run = |flags: &str| json(&mut given(input.clone(), &format!("schedule {flags}")));
    let reusing = run("--seed 1");
    let calling = run("--seed 1 --no-reuse");
    assert_eq!(reusing["results"], calling["results"]);
    assert_ne!(reusing["results"], run("--seed 2")["results"]);
    let calls = |run: &Value| run["summary"]["policies"]["NodeName"]["calls"].as_u64().unwrap();
    assert_eq!((calls(&reusing), calls(&calling)), (1, 12));
}

#[test]
fn pod_takes_the_profile_that_it_names_or_else_the_first() {
    let files = Files::new();
    let careless = "{schedulerName: careless, plugins: {filter: {disabled: [{name: NodeResourcesFit}]}}}";
    let path = files.write("config.yaml", config(&format!("{{schedulerName: strict}}, {careless}")));
    let input = node("a", 1) + &pod("p", "2", "schedulerName: other") + &pod("q", "2", "schedulerName: careless");
    assert_eq!(nodes_of(&json(given(input, "schedule").arg("--config").arg(path))), [None, Some("a")]);
}

#[test]
fn yaml_output_holds_what_json_does() {
    let text = stdout(&mut in_shop("schedule -o yaml"));
    let from_yaml = wasched_manifests::parse_documents("output", text.as_bytes()).unwrap().remove(0).value;
    assert_eq!(from_yaml["results"], json(&mut in_shop("schedule"))["results"]);
}

#[test]
fn ignored_failure_gets_one_warning_and_the_pods_go_on() {
    let input = node("a", 4) + &node("b", 4) + &pod("p", "1", "") + &pod("q", "1", "") + &puppet("score: loop");
    let warnings = stderr(&mut given(input, "schedule --fail-on-pending"), 0);
    assert_eq!(warnings.lines().count(), 1, "{warnings}");
    assert_contains(&warnings, "warning: pod default/p went on without a policy: plugin \"puppet\" failed in score");
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let input =
        node("a", 4) + &pod("p", "1", r#""\e[2J": 1"#) + &puppet(r#"reserve: {annotate: [note, "\e[31m\x9b\u202e"]}"#);
    for words in ["schedule", "schedule -o json", "schedule -o yaml", "explain p"] {
        let output = given(input.clone(), words).assert().success().get_output().clone();
        for text in [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap()) {
            assert!(text.contains("[31m") || text.contains("[2J"), "{words}: {text}");
            assert!(!text.contains(['\u{1b}', '\u{9b}']), "{words}: {text:?}");
        }
    }
}

#[test]
fn a_false_promise_of_independent_rows_is_noticed_and_changes_no_decision() {
    // It rejects whichever node comes first in its batch.
    let liar = puppet("filter: {script: [promise, {reject: [[0], came first, false]}]}");
    let pods = (0..12).map(|number| pod(&format!("p{number}"), "1", ""));
    let input = ["a", "b", "c", "d"].map(|name| node(name, 4)).into_iter().chain(pods).collect::<String>() + &liar;
    let expected = json(&mut given(input.clone(), "schedule --no-reuse"))["results"].take();
    assert_eq!(json(&mut given(input.clone(), "schedule"))["results"], expected);
    let warnings = stderr(&mut given(input, "schedule"), 0);
    assert_eq!(warnings.matches(r#"plugin "puppet" promises independent rows in filter"#).count(), 1, "{warnings}");
}

#[test]
fn topolvms_marker_needs_no_room_for_as_long_as_lvm_accounts_for_it() {
    let marked = pod("p", "1, topolvm.io/capacity: 1}, limits: {topolvm.io/capacity: 1", "");
    let input = node("a", 4) + &marked;
    assert_eq!(json(&mut given(input.clone(), "schedule"))["results"][0]["node"], "a");

    let files = Files::new();
    let without_lvm = files.write("config.yaml", config("{plugins: {multiPoint: {disabled: [{name: lvm}]}}}"));
    let report = json(given(input, "schedule").arg("--config").arg(without_lvm));
    assert_contains(report["results"][0]["message"].as_str().unwrap(), "Insufficient topolvm.io/capacity");
}
