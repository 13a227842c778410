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
    run(&Files::new(), fields).assert().code(1).stdout(format!("FAIL  mine\n{lines}0 passed, 1 failed\n"));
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
        "scores": {"a": 100, "b": 100}, "annotations": {"example.com/node": "b"}, "claims": {},
    });
    let case = json!({"name": "mine", "differences": [], "found": found, "log": []});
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
    let (files, none) = (Files::new(), "there must be at least one");
    for (text, part) in [("", none), (NODES, none), ("kinds: [deployments.apps]", "kinds[0]")] {
        let mut test = wasched();
        test.args(["plugin", "test"]).arg(&*PROBE).arg("-f").arg(files.write("none.yaml", text));
        assert_contains(&stderr(&mut test, 2), part);
    }
}
