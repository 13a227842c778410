use serde_json::json;

use super::{BIN_PACKING, SHOP, fields, given, in_shop, labelled, node, owned, pod, puppet, replicas};
use crate::support::{Files, assert_contains, json, stderr, stdout};

/// Spreading puts a small pod on each node, which leaves no room for the large one.
fn fragmenting() -> String {
    node("a", 4) + &node("b", 4) + &pod("small-1", "1", "") + &pod("small-2", "1", "") + &pod("large", "4", "")
}

#[test]
fn each_side_is_what_schedule_gives() {
    let comparison = json(&mut in_shop(&format!("compare --candidate {BIN_PACKING}")));
    assert_eq!(comparison["baseline"]["results"], json(&mut in_shop("schedule"))["results"]);
    assert_eq!(
        comparison["candidate"]["results"],
        json(&mut in_shop(&format!("schedule --config {BIN_PACKING}")))["results"]
    );
    assert_eq!(["baseline", "candidate"].map(|side| &comparison[side]["summary"]["nodes_used"]), [6, 5]);
}

#[test]
fn reports_pods_placed_allocation_moves_and_time() {
    let words = format!("compare --candidate {BIN_PACKING}");
    let comparison = json(&mut given(fragmenting(), &words));
    let moved = comparison["moved"].as_array().unwrap();
    assert_eq!(
        (moved.last().unwrap()["pod"].as_str(), moved.last().unwrap()["baseline"].as_str()),
        (Some("default/large"), None)
    );
    assert_eq!(comparison["baseline"]["summary"]["reasons"], json!({"Insufficient cpu": 1}));

    let text = stdout(&mut given(fragmenting(), &words));
    let row = |start: &str| {
        text.lines().find_map(|line| line.strip_prefix(start)).unwrap().split_whitespace().collect::<Vec<_>>()
    };
    assert_eq!(row("Pods placed"), ["2", "3", "+1"]);
    assert_eq!(row("Requested cpu"), ["25.0%", "75.0%", "+50.0"]);
    assert_eq!(row("default/large")[0], "(pending)");
    assert_eq!(row("NodeResourcesBalancedAllocation")[2], "-");
}

#[test]
fn equal_sides_move_nothing() {
    assert_eq!(
        json(&mut in_shop(&format!("compare --config {BIN_PACKING} --baseline {BIN_PACKING}")))["moved"],
        json!([])
    );
}

#[test]
fn policy_applies_to_its_own_side_alone() {
    let files = Files::new();
    let [a, b] = ["a", "b"].map(|name| {
        files.write(&format!("{name}.yaml"), puppet(&format!("filter: {{require: [kubernetes.io/hostname, {name}]}}")))
    });
    let comparison = json(
        given(node("a", 4) + &node("b", 4) + &pod("p", "1", ""), "compare")
            .arg("--baseline")
            .arg(a)
            .arg("--candidate")
            .arg(b),
    );
    assert_eq!(fields(&comparison["moved"], ["pod", "baseline", "candidate"]), json!([["default/p", "a", "b"]]));
}

#[test]
fn all_pods_places_what_has_a_controller_afresh_and_leaves_the_rest() {
    let input = node("a", 4)
        + &node("b", 4)
        + &node("c", 4)
        + &replicas("web", "1", &["a", "b", "c"], "")
        + &owned("DaemonSet", "agent", 0, "0", "nodeName: c")
        + &pod("bare", "1", "nodeName: a");
    let words = format!("compare --candidate {BIN_PACKING}");
    assert_contains(&stderr(&mut given(input.clone(), &words), 0), "no pod to place; --all-pods places");
    let comparison = json(&mut given(input, &format!("{words} --all-pods")));
    assert_eq!(
        fields(&comparison["candidate"]["results"], ["pod", "node"]),
        json!([["default/web-0", "a"], ["default/web-1", "a"], ["default/web-2", "a"]])
    );
    assert_eq!(["baseline", "candidate"].map(|side| &comparison[side]["summary"]["nodes_used"]), [3, 1]);
}

#[test]
fn each_move_has_its_cause() {
    let files = Files::new();
    let causes = |side: &str, args: &str| {
        let policy = puppet(args).replace("spec: {", "spec: {podSelector: {matchLabels: {app: first}}, weight: 9, ");
        let input =
            node("a", 4) + &labelled(node("b", 3), "disk: ssd") + &pod("first", "3", "") + &pod("second", "3", "");
        fields(&json(given(input, "compare").arg(side).arg(files.write("policy.yaml", policy)))["moved"], ["cause"])
    };
    let knock_on = "after earlier moves, NodeResourcesFit: Insufficient cpu";
    assert_eq!(
        causes("--candidate", "score: {require: [disk, ssd]}"),
        json!([["puppet ranks another node higher"], [knock_on]])
    );
    assert!(causes("--candidate", "filter: {require: [disk, ssd]}")[0][0].as_str().unwrap().starts_with("puppet: "));
    assert_eq!(
        causes("--baseline", "filter: {require: [disk, ssd]}")[0][0],
        "without puppet, NodeResourcesFit ranks another node higher"
    );
}

#[test]
fn side_takes_only_policies_and_one_configuration() {
    assert_contains(&stderr(&mut in_shop("compare"), 2), "--candidate");
    assert_contains(&stderr(&mut in_shop(&format!("compare --candidate {SHOP}")), 2), "classes.yaml:1: not a policy");
    let twice = format!("compare --candidate {BIN_PACKING} --candidate {BIN_PACKING}");
    assert_contains(&stderr(&mut in_shop(&twice), 2), "has a configuration already");
}

fn report(input: String, words: &str) -> String {
    let files = Files::new();
    given(input, words).arg("--html").arg(files.path("report.html")).assert().success();
    std::fs::read_to_string(files.path("report.html")).unwrap()
}

#[test]
fn report_has_charts_of_node_use_and_reasons_and_loads_nothing() {
    let many: String =
        (0..25).map(|index| node(&format!("n{index}"), 1)).chain([pod("p", "1", ""), pod("q", "2", "")]).collect();
    for (input, node_use) in [(fragmenting(), ">25.0%</text>"), (many, ">25 nodes</text>")] {
        for words in ["schedule", &format!("compare --candidate {BIN_PACKING}")] {
            let page = report(input.clone(), words);
            for part in [r#"aria-label="cpu""#, node_use, ">Insufficient cpu<title>", ">1 pod</text>"] {
                assert_contains(&page, part);
            }
            for part in ["<script", "<link", "src=", "href=", "url(", "NaN"] {
                assert!(!page.contains(part), "{words}: {part}");
            }
        }
    }
}

#[test]
fn report_of_a_large_fleet_groups_nodes_names_the_fullest_and_gives_causes() {
    let machine = |index: u32| {
        labelled(
            node(&format!("n{index}"), 4),
            &format!("topology.kubernetes.io/zone: zone-{}, rack: rack-{index}", index % 2),
        )
    };
    let input = String::from_iter((0..120).map(machine)) + &pod("heavy", "3", "nodeName: n77") + &pod("new", "1", "");
    let by_zone = report(input.clone(), &format!("compare --candidate {BIN_PACKING}"));
    for part in
        ["By topology.kubernetes.io/zone", ">zone-1<title>", "1 of 60 nodes", "cpu: the fullest nodes", ">n77<title>"]
    {
        assert_contains(&by_zone, part);
    }
    assert_contains(&by_zone, "<td>n77</td><td>NodeResourcesFit ranks another node higher</td>");
    let by_rack = report(input, "schedule --group-by rack --drain n77 --grow n1");
    for part in ["By rack", "cpu: the fullest 20 of 119", "<td>default/heavy</td><td>n77</td>", "No more nodes like n1"]
    {
        assert_contains(&by_rack, part);
    }
}

#[test]
fn markup_in_names_and_reasons_stays_text() {
    let input = node("'<i>node'", 1)
        + &pod("'<i>pod'", "1", "")
        + &pod("gated", "1", "schedulingGates: [{name: '\"><i>gate&'}]");
    for words in ["schedule", &format!("compare --candidate {BIN_PACKING}")] {
        let page = report(input.clone(), words);
        assert!(!page.contains("<i>"));
        assert_contains(&page, "&lt;i&gt;node");
        assert_contains(&page, "&quot;&gt;&lt;i&gt;gate&amp;");
    }
}

#[test]
fn report_of_a_cluster_without_nodes_can_be_written() {
    assert_contains(&report(pod("p", "1", ""), "schedule"), "no nodes available");
}

#[test]
fn report_that_cannot_be_written_fails_after_the_results_are_printed() {
    let files = Files::new();
    let failed = in_shop("schedule").arg("--html").arg(files.path("absent/report.html")).assert().code(1);
    assert_contains(&String::from_utf8_lossy(&failed.get_output().stdout), "7 pods placed");
    assert_contains(&String::from_utf8_lossy(&failed.get_output().stderr), "absent/report.html");
}
