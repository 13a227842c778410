//! `wasched plugin test`: its differences, its check of independent rows, and mistakes in a file of cases.

use assert_cmd::Command;
use serde_json::json;

use crate::project::PROBE;
use crate::support::{Files, assert_contains, json, stderr, stdout, wasched};

const NODES: &str = "nodes: {a: {allocatable: {cpu: 8}}, b: {}, c: {taints: [{key: k, effect: NoSchedule}]}}";

/// Runs the probe on a file with the usual nodes and one case, of which these are the fields besides its name.
fn run(files: &Files, fields: &str) -> Command {
    let mut command = wasched();
    let cases = files.write("cases.yaml", format!("{NODES}\ncases: [{{name: mine, {fields}}}]"));
    command.args(["plugin", "test"]).arg(&*PROBE).arg("-f").arg(cases);
    command
}

#[track_caller]
fn assert_differences(fields: &str, lines: &[&str]) {
    let lines: String = lines.iter().map(|line| format!("        {line}\n")).collect();
    let is_evidence = |line: &&str| line.starts_with("          ");
    let printed: String = failure(fields).split_inclusive('\n').filter(|line| !is_evidence(line)).collect();
    assert_eq!(printed, format!("FAIL  mine\n{lines}0 passed, 1 failed\n"));
}

/// What a case that must fail prints.
#[track_caller]
fn failure(fields: &str) -> String {
    String::from_utf8(run(&Files::new(), fields).assert().code(1).get_output().stdout.clone()).unwrap()
}

#[test]
fn a_failed_case_shows_what_the_policy_read_and_its_details() {
    let printed = failure("args: {act: read}, pod: {metadata: {labels: {app: web}}}, expect: {}");
    for line in [
        r#"filter read pod.label("app") -> "web""#,
        r#"filter read pod.annotation("owner") -> absent"#,
        r#"filter read nodes.allocatable("cpu") -> [8000, 4000, 4000]"#,
        "detail for a: web  default-scheduler 0",
    ] {
        assert_contains(&printed, &format!("\n          {line}\n"));
    }
}

#[test]
fn pods_are_placed_in_turn_and_each_sees_those_before_it() {
    // The probe takes the node with the greatest share of its cpu left: a has 8, and b has 4.
    let pod = "{spec: {containers: [{name: c, image: i, resources: {requests: {cpu: 4}}}]}}";
    let burst = |expect: &str| format!("args: {{act: fit}}, pod: {pod}, replicas: 4, expect: {{{expect}}}");
    let rejected = "rejected: {a: full, b: full, c: tainted}";
    run(&Files::new(), &burst(&format!("placed: {{pod-1: a, pod-2: a, pod-3: b}}, {rejected}"))).assert().success();
    assert_differences(
        &burst(&format!("placed: {{pod-1: a, pod-2: a, pod-4: b}}, {rejected}")),
        &[r#"placed.pod-3: expected none, got "b""#, r#"placed.pod-4: expected "b", got none"#],
    );
}

#[test]
fn a_tenants_case_has_a_tenants_effects_budget_and_kinds() {
    let files = Files::new();
    let own_annotations = "expect: {error: policy.default.tenant.wasched.io/}";
    run(&files, &format!("tenant: true, args: {{act: nothing}}, {own_annotations}")).assert().success();
    run(&files, &format!("args: {{act: nothing}}, {own_annotations}")).arg("--tenant").assert().success();
    run(&files, "tenant: true, args: {act: raw}, expect: {error: not granted the kind}").assert().success();

    let settings = files.write("settings.yaml", "tenants: {maxBudget: {fuel: 3M}, kinds: [ConfigMap]}");
    let mut looping = run(&files, "tenant: true, args: {act: loop}, expect: {error: (3000000 units}");
    looping.arg("--policy-settings").arg(&settings).assert().success();

    let cases = "{kinds: [ConfigMap], tenant: true, args: {act: needy}, cases: [{name: mine, expect: {}}]}";
    let mut needy = wasched();
    needy.args(["plugin", "test"]).arg(&*PROBE).arg("-f").arg(files.write("needy.yaml", cases));
    assert_contains(&stderr(&mut needy, 2), "tenants may not read it");
    needy.arg("--policy-settings").arg(&settings).assert().success();
}

#[test]
fn each_difference_names_its_fact_and_its_node() {
    assert_differences(
        "args: {act: fit}, expect: {rejected: {b: full}, scores: {a: 90, b: 100}, annotations: {example.com/node: b}}",
        &[
            r#"rejected.b: expected "full", got none"#,
            r#"rejected.c: expected none, got "tainted""#,
            r#"annotations.example.com/node: expected "b", got "a""#,
            "scores.a: expected 90, got 100",
        ],
    );
}

#[test]
fn a_rejection_or_a_failure_that_the_case_does_not_expect_fails_it() {
    assert_differences("args: {act: veto}, expect: {}", &[r#"podRejected: expected none, got "not today""#]);
    assert_differences("args: {act: error}, expect: {}", &["filter reported an error: the probe gave up"]);
}

#[test]
fn an_error_or_a_log_that_does_not_come_fails_the_case_and_the_log_is_shown() {
    assert_differences(
        "args: {act: print}, expect: {error: oops, log: other}",
        &[
            r#"error: expected one that holds "oops", got none"#,
            r#"log: expected a line that holds "other""#,
            "| printed by the probe",
        ],
    );
}

#[test]
fn a_false_promise_of_independent_rows_fails_a_case_whose_answers_are_right() {
    assert_differences(
        "args: {act: false-score}, expect: {scores: {a: 100, b: 50, c: 50}}",
        &["score promised independent rows, but b gets 50 with all the nodes, and 100 with b alone"],
    );
    let printed = run(&Files::new(), "args: {act: false-filter}, expect: {rejected: {a: first}}").assert().code(1);
    let printed = String::from_utf8_lossy(&printed.get_output().stdout);
    assert_contains(&printed, r#"filter promised independent rows, but b gets "passed" with all the nodes"#);
}

#[test]
fn json_holds_all_that_the_policy_said() {
    let report = json(&mut run(&Files::new(), "args: {act: fit}, chosen: b, expect: {rejected: {c: tainted}}"));
    let found = json!({
        "rejected": {"c": ["tainted"]}, "preemptible": [], "details": {}, "capacity": {},
        "scores": {"a": 100, "b": 100}, "annotations": {"example.com/node": "b"}, "claims": {}, "placed": {"pod": "b"},
    });
    let case = json!({"name": "mine", "differences": [], "found": found, "log": [], "trace": []});
    assert_eq!(report, json!({"cases": [case], "passed": 1, "failed": 0}));
}

#[test]
fn manifests_are_found_beside_the_file_of_cases() {
    let files = Files::new();
    files.write("more/d.yaml", "{apiVersion: v1, kind: Node, metadata: {name: d}, status: {allocatable: {cpu: 1}}}");
    let fields =
        "args: {act: fit}, cluster: [more], expect: {rejected: {c: tainted}, scores: {a: 100, b: 100, d: 100}}";
    assert_eq!(stdout(&mut run(&files, fields)), "ok    mine\n1 passed, 0 failed\n");
}

#[test]
fn the_budget_can_be_set() {
    let files = Files::new();
    run(&files, "args: {act: loop}, expect: {error: (2000000 units}").args(["--fuel", "2M"]).assert().success();
    run(&files, "args: {act: fit}, expect: {error: out of memory}").args(["--memory", "1Mi"]).assert().success();
    assert_contains(&stderr(run(&files, "expect: {}").args(["--memory", "1Gi"]), 2), "from 1 to 512Mi");
}

#[test]
fn a_mistake_in_the_cases_names_the_file_and_the_field() {
    for (fields, part) in [
        ("expect: {score: {a: 1}}", "scores"),
        ("args: {}", "expect"),
        ("expect: {scores: {a: 101}}", "expect.scores"),
        ("expect: {scores: {d: 1}}", "no such node"),
        ("expect: {preemptible: [d]}", "no such node"),
        ("expect: {rejected: {a: []}}", "expect.rejected.a"),
        ("expect: {error: oops, scores: skip}", "either this or `error`"),
        ("replicas: 2, expect: {}", "expect.placed"),
        ("replicas: 0, expect: {placed: {}}", "from 1 to 1000"),
        ("replicas: 2, expect: {placed: {pod: a}}", "no such pod"),
        ("replicas: 2, expect: {placed: {pod-1: d}}", "no such node"),
        ("pod: {}, pods: [{}], expect: {placed: {}}", "either this"),
        ("pods: [{}, {metadata: {name: pod-1}}], expect: {placed: {}}", "two pods have this name"),
        ("tenant: true, pods: [{}, {metadata: {namespace: b}}], expect: {placed: {}}", "in one namespace"),
        ("chosen: d, expect: {}", "chosen"),
        ("now: noon, expect: {}", "must be a time"),
        ("pod: {spec: 1}, expect: {}", "pod.spec"),
        ("pod: {apiVersion: v1, kind: ConfigMap}, expect: {}", "must be a Pod"),
        ("nodes: {d: {allocatable: {cpu: lots}}}, expect: {}", "status.allocatable"),
    ] {
        let error = stderr(&mut run(&Files::new(), fields), 2);
        assert_contains(&error, "cases.yaml");
        assert_contains(&error, part);
    }
}

#[test]
fn a_file_without_cases_or_with_a_wrong_grant_does_not_pass() {
    let files = Files::new();
    let none = "there must be at least one";
    for (text, part) in [("", none), (NODES, none), ("kinds: [deployments.apps]", "kinds[0]")] {
        let mut test = wasched();
        test.args(["plugin", "test"]).arg(&*PROBE).arg("-f").arg(files.write("none.yaml", text));
        assert_contains(&stderr(&mut test, 2), part);
    }
}
