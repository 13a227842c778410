//! What was built or stored with 0.1.0, which had contract 1.0.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Files, assert_contains, json, repository, stderr, wasched};

const FROZEN: &str = "tests/fixtures/1.0.0";

fn frozen(name: &str) -> Vec<u8> {
    std::fs::read(repository().join(FROZEN).join(name)).unwrap()
}

/// Runs a command on the frozen cluster, under the given copy of the frozen policies.
fn run(words: &str, policies: &Path) -> Value {
    let mut command = wasched();
    command.current_dir(repository().join(FROZEN)).args(words.split(' ')).arg("-f").arg(policies);
    json(command.args(["-f", "cluster", "--config", "scheduler.yaml", "--policy-settings", "settings.yaml"]))
}

fn decides_as_it_did(policies: &Path) {
    let report = run("schedule", policies);
    let [web, refused, pinned] = &report["results"].as_array().unwrap()[..] else { panic!("{report}") };
    let line = |(key, value): (&String, &Value)| {
        format!("{} = {}\n", key.strip_prefix("witness/").unwrap(), value.as_str().unwrap())
    };
    let answers: String = web["annotations"].as_object().unwrap_or_else(|| panic!("{web}")).iter().map(line).collect();
    assert_eq!(answers, String::from_utf8(frozen("answers.txt")).unwrap());
    assert_eq!((&web["node"], &web["claims"]), (&json!("a"), &json!({"fresh": null, "static": "spare"})));
    assert_eq!(web["shadows"][0]["policy"], "westward");
    assert_contains(refused["message"].as_str().unwrap(), "not today");
    assert_eq!(pinned["node"], "c");

    let explained = run("explain shop/web", policies);
    let reasons = ["node(s) were in another zone"];
    let rejected = json!({"b": {"plugin": "reporter", "reasons": reasons, "detail": "it is in Some(\"west\")"}});
    assert_eq!(explained["rejected"], rejected);
    // Capacities of 4 and 2 are normalized to 100 and 50, and weighed by 3.
    assert_eq!(explained["totals"], json!({"a": 300, "c": 150}));
    assert_eq!(explained["logs"]["reporter"], json!(["filtering"]));
}

#[test]
fn a_built_plugin_gets_the_same_answers_under_stored_policies() {
    decides_as_it_did(Path::new("policies.yaml"));
}

#[test]
fn its_source_still_builds_against_the_sdk_and_does_the_same() {
    let files = Files::new();
    std::fs::copy(crate::guests::build(&format!("{FROZEN}/witness")), files.path("witness.wasm")).unwrap();
    decides_as_it_did(&files.write("policies.yaml", frozen("policies.yaml")));
}

#[test]
fn a_built_plugin_still_checks_its_arguments() {
    let files = Files::new();
    files.write("witness.wasm", frozen("witness.wasm"));
    let policy = "{apiVersion: wasched.io/v1alpha1, kind: ClusterSchedulingPolicy, metadata: {name: p},
                   spec: {source: witness.wasm, args: {zone: ''}}}";
    let mut command = wasched();
    command.args(["schedule", "-f", &format!("{FROZEN}/cluster"), "-f"]).arg(files.write("policy.yaml", policy));
    assert_contains(&stderr(&mut command, 2), "the zone is empty");
}

#[test]
fn stored_selections_of_guests_still_count() {
    let mut command = wasched();
    command.current_dir(repository().join(FROZEN));
    let report = json(command.args(["schedule", "-f", "guests.yaml", "--config", "scheduler.yaml"]));
    let selected = json!({
        "wasched.io/selected-devices": r#"["gpu1"]"#,
        "wasched.io/selected-networks": r#"["net/small"]"#,
        "wasched.io/selected-storages": r#"["small"]"#,
    });
    assert_eq!(report["results"][0]["annotations"], selected, "{report}");
}
