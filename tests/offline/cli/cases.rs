//! The small inputs of `tests/cases`. Each says in its first lines why its result in `expected.json` is the right one.

use std::collections::BTreeMap;
use std::process::Output;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::support::{repository, wasched};

#[derive(Deserialize)]
struct Case {
    args: Vec<String>,
    expect: Map<String, Value>,
}

#[test]
fn each_gives_the_right_result() {
    let directory = repository().join("tests/cases");
    let expected = std::fs::read(directory.join("expected.json")).unwrap();
    let cases: BTreeMap<String, Case> = serde_json::from_slice(&expected).unwrap();
    assert!(cases.len() > 20);
    for (name, Case { args, expect }) in &cases {
        let mut output = wasched().current_dir(&directory).args(args).output().unwrap();
        // Messages start with the file's name, which would otherwise supply the wanted word.
        output.stderr = String::from_utf8_lossy(&output.stderr).replace(name, "").to_lowercase().into();
        assert!(holds(expect, &output), "{name}: expected {expect:?} of {output:?}");
    }
}

/// An expectation holds when all of its keys do.
fn holds(expect: &Map<String, Value>, output: &Output) -> bool {
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let elements = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let results = elements(&printed["results"]);
    expect.iter().all(|(key, wanted)| match key.as_str() {
        "any_of" => elements(wanted).iter().any(|each| holds(each.as_object().unwrap(), output)),
        "exit" => output.status.code().is_some_and(|status| wanted == status),
        "stderr_has" => {
            let stderr = String::from_utf8_lossy(&output.stderr);
            elements(wanted).iter().all(|word| stderr.contains(word.as_str().unwrap()))
        }
        "nodes" => {
            let is_met =
                |(pod, node): (&String, &Value)| results.iter().any(|it| it["pod"] == *pod && it["node"] == *node);
            wanted.as_object().unwrap().iter().all(is_met)
        }
        "victims_include" => {
            elements(wanted).iter().all(|victim| results.iter().any(|it| elements(&it["preempted"]).contains(victim)))
        }
        field => printed["summary"].get(field).unwrap_or(&printed[field]) == wanted,
    })
}
