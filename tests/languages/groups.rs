//! The hooks for groups, through the real scheduler and the author's commands.
//!
//! The probes group pods by their label `team`, and propose zone 1 for at most one member and then zone 2.

use serde_json::{Value, json};

use crate::project::{Project, has_toolchain};
use crate::support::{Files, assert_contains, json, repository, stderr, stdout, wasched};

const MINIMUM: usize = 3;

fn node(name: &str, zone: &str, cpu: u32) -> Value {
    let metadata = json!({"name": name, "labels": {"zone": zone}});
    let allocatable = json!({"cpu": cpu.to_string(), "memory": "64Gi", "pods": "110"});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"allocatable": allocatable}})
}

fn pod(team: &str, number: usize, cpu: u32) -> Value {
    let metadata = json!({"name": format!("{team}-{number}"), "labels": {"team": team}});
    let container = json!({"name": "main", "image": "image", "resources": {"requests": {"cpu": cpu.to_string()}}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}})
}

fn resident(team: &str, number: usize) -> Value {
    let mut pod = pod(team, number, 1);
    pod["spec"]["nodeName"] = json!("in-zone-2");
    pod
}

fn cluster() -> Value {
    // Zone 1 has room for one member. Left to itself, the scheduler prefers the largest node.
    let mut items = vec![node("in-zone-1", "zone-1", 1), node("in-zone-2", "zone-2", 16), node("other", "zone-3", 64)];
    for (team, size) in [("whole", MINIMUM), ("short", MINIMUM - 1), ("held", 1), ("refused", 1), ("rejected", 4)] {
        items.extend((0..size).map(|number| pod(team, number, 1)));
    }
    // Three of these fit, which would do if the probe did not require the third.
    items.extend([1, 1, 1000, 1].into_iter().enumerate().map(|(number, cpu)| pod("demanding", number, cpu)));
    let mut leaving = resident("rejected", 9);
    leaving["metadata"]["deletionTimestamp"] = json!("2030-01-01T00:00:00Z");
    items.extend([resident("rejected", 8), leaving, resident("retired", 0)]);
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

pub fn groups_pods_and_proposes_domains(probe: &Project) {
    probe.write("teams.json", cluster().to_string());
    probe.write_policy(json!({"act": "nothing", "number": MINIMUM}));
    let report = json(probe.wasched().args("schedule -f teams.json -f mine.json".split(' ')));
    let result = |name: &str| {
        let mut results = report["results"].as_array().unwrap().iter();
        results.find(|result| result["pod"] == format!("default/{name}")).unwrap()
    };

    assert_eq!(report["summary"]["placed"], MINIMUM, "{report}");
    for number in 0..MINIMUM {
        let member = result(&format!("whole-{number}"));
        let found = ["node", "gang", "domain"].map(|field| &member[field]);
        assert_eq!(json!(found), json!(["in-zone-2", "default/team-whole", "zone 2"]));
    }
    for (name, part) in [
        ("short-0", "gang default/team-short: waiting for members: 2 of 3 exist"),
        ("held-0", "its coach is late"),
        ("refused-0", "no such sport"),
        // The group's name, kind and minimum, then its members that run, that are pending and that are needed.
        ("rejected-0", "team-rejected Team.example.com 3 1 4 2"),
        ("demanding-0", "Insufficient cpu"),
    ] {
        assert_contains(result(name)["message"].as_str().unwrap(), part);
    }
}

pub fn passes_its_cases_about_groups(probe: &Project) {
    let cases = repository().join("tests/languages/probes/group-cases.yaml");
    assert_contains(&stdout(probe.plugin("test").args(["policy.wasm", "-f"]).arg(cases)), "4 passed, 0 failed");
}

#[test]
fn a_policy_with_one_hook_for_groups_alone_builds_and_is_listed_and_measured() {
    if !has_toolchain("c") {
        return;
    }
    let project = Project::new("lone-hook", "c");
    for (hook, function) in [
        ("assign", "policy_assign_group(ws_pod pod, ws_membership membership)"),
        ("propose", "policy_propose_domains(ws_pod pod, ws_nodes *nodes, ws_proposals proposals)"),
    ] {
        project.write("policy.c", format!("#include \"wasched/groups.h\"\nws_error {function} {{ return NULL; }}\n"));
        project.plugin("build").assert().success();
        assert_eq!(json(project.plugin("inspect").arg("policy.wasm"))["hooks"], json!([hook, "validate"]));
        let listing = json(project.plugin("list").args(["--plugin", "policy.wasm"]));
        assert_eq!(listing["plugins"].as_array().unwrap().last().unwrap()["hooks"], json!([hook]));

        let bench = ["policy.wasm", "--nodes", "3", "--calls", "1"];
        assert_eq!(json(project.plugin("bench").args(bench))["hooks"][0]["hook"], hook);
        assert_contains(&stderr(project.plugin("bench").args(bench).arg("--tenant"), 2), "a tenant's may not");
    }
}

/// Runs the built-in proposer on one case, of which these are the fields besides its name, its pods and their nodes.
fn test_topology(files: &Files, fields: &str) -> assert_cmd::Command {
    let nodes = "{a: {labels: {rack: r1}}, b: {labels: {rack: r1}}, c: {}}";
    let pod = "{metadata: {labels: {job: train}, annotations: {wasched.io/required-topology: rack}}}";
    let cases = format!("{{nodes: {nodes}, cases: [{{name: mine, pod: {pod}, replicas: 2, {fields}}}]}}");
    let mut command = wasched();
    command
        .args(["plugin", "test", "builtin://TopologyPlacementGenerator", "-f"])
        .arg(files.write("cases.yaml", cases));
    command
}

#[test]
fn a_proposer_is_tested_on_the_cases_group_and_fails_a_case_without_one() {
    let files = Files::new();
    let group = "group: {name: train, minimum: 2, mark: /metadata/labels/job}";
    let report = json(&mut test_topology(&files, &format!("{group}, expect: {{placed: {{pod-1: a, pod-2: a}}}}")));
    let domains = report["cases"][0]["found"]["domains"].as_array().unwrap();
    assert_eq!(Vec::from_iter(domains.iter().map(|domain| &domain["nodes"])), [&json!(["a", "b"])]);

    for (fields, part) in [
        (format!("{group}, expect: {{domains: []}}"), "domains: expected [], got "),
        ("expect: {placed: {pod-1: a, pod-2: a}}".to_owned(), "propose, was not called; give the case a `group`"),
    ] {
        let run = test_topology(&files, &fields).assert().code(1);
        assert_contains(&String::from_utf8_lossy(&run.get_output().stdout), part);
    }
}

#[test]
fn a_mistake_in_a_cases_group_names_the_field() {
    for (group, part) in [
        ("{name: train, minimum: 0, mark: /metadata/labels/job}", "group.minimum"),
        ("{name: train, minimum: 2, mark: /metadata/labels/team}", "group.mark"),
        ("{name: train, minimum: 2, mark: /metadata/labels/job, size: 2}", "size"),
    ] {
        let fields = format!("group: {group}, expect: {{domains: []}}");
        assert_contains(&stderr(&mut test_topology(&Files::new(), &fields), 2), part);
    }
}
