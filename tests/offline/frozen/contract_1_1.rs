//! What was built or stored with 0.2.0, which has contract 1.1.

use std::collections::BTreeMap;
use std::path::Path;

use assert_cmd::Command;
use serde_json::{Value, json};

use crate::support::{Files, assert_contains, json, repository, stderr, stdout, wasched};

const FROZEN: &str = "tests/fixtures/1.1.0";

fn frozen(name: &str) -> Vec<u8> {
    std::fs::read(repository().join(FROZEN).join(name)).unwrap()
}

/// The binary, in the directory of the fixtures.
fn command(words: &str) -> Command {
    let mut command = wasched();
    command.current_dir(repository().join(FROZEN)).args(words.split(' '));
    command
}

/// Each pod's result, by `NAMESPACE/NAME`.
fn results(schedule: &mut Command) -> BTreeMap<String, Value> {
    let report = json(schedule.args(["--config", "scheduler.yaml"]));
    let named = |result: &Value| (result["pod"].as_str().unwrap().to_owned(), result.clone());
    report["results"].as_array().unwrap().iter().map(named).collect()
}

/// `directory` has a build of the SDK's witness, and the frozen policies.
fn decides_as_it_did(directory: &Path) {
    let results = results(command("schedule -f cluster -f pods.yaml -f").arg(directory.join("policies.yaml")));
    let result = |name: &str| &results[&format!("shop/{name}")];
    let line = |(key, value): (&String, &Value)| {
        format!("{} = {}\n", key.strip_prefix("witness/").unwrap(), value.as_str().unwrap())
    };
    let annotations = result("web-1")["annotations"].as_object().unwrap_or_else(|| panic!("{results:#?}"));
    assert_eq!(String::from_iter(annotations.iter().map(line)), String::from_utf8(frozen("answers.txt")).unwrap());

    // The witness scores `a` best, but proposes the west first.
    for member in ["web-1", "pair-0", "pair-1"] {
        assert_eq!([&result(member)["node"], &result(member)["domain"]], ["b", "west"], "{member}");
    }
    for (pod, device) in [("web-1", "one"), ("creates", "two"), ("deallocates", "three")] {
        let claims = Vec::from_iter(result(pod)["devices"].as_object().unwrap().values());
        assert_eq!(claims, [&json!([{"request": "gpu", "driver": "example.com", "pool": "fabric", "device": device}])]);
    }
    assert_eq!([&result("preempts")["node"], &result("preempts")["preempted"][0]], ["a", "shop/holder"]);
    for (pod, reason) in [
        ("aborts", "b cannot be judged"),
        ("held", "its coach is late"),
        ("refused", "there is no such sport"),
        ("rejected-0", "2 needed of rejected-0 rejected-1"),
    ] {
        assert_eq!(result(pod)["node"], Value::Null, "{pod}");
        assert_contains(result(pod)["message"].as_str().unwrap(), reason);
    }

    let component = directory.join("sdk-witness.wasm");
    assert_contains(&stdout(command("plugin test -f cases.yaml").arg(&component)), "6 passed, 0 failed");
    let described = json(command(r#"plugin inspect --args {"role":"reporter"}"#).arg(&component));
    let fields = ["name", "version", "hooks", "kinds", "node_fields", "needs_published"];
    assert_eq!(
        json!(fields.map(|field| &described[field])),
        json!([
            "sdk-witness",
            "0.1.0",
            ["reserve", "validate"],
            ["ConfigMap", "ResourceClaim.resource.k8s.io"],
            ["/spec/providerID"],
            ["zone"],
        ])
    );
}

#[test]
fn a_built_plugin_gets_the_same_answers_under_stored_policies_and_cases() {
    decides_as_it_did(&repository().join(FROZEN));
}

#[test]
fn its_source_still_builds_against_the_sdk_and_does_the_same() {
    let files = Files::new();
    std::fs::copy(crate::guests::build(&format!("{FROZEN}/sdk-witness")), files.path("sdk-witness.wasm")).unwrap();
    files.write("policies.yaml", frozen("policies.yaml"));
    decides_as_it_did(&files.path(""));
}

#[test]
fn a_built_plugin_gets_the_same_partitions() {
    assert_contains(&stdout(&mut command("plugin test raw-witness.wasm -f tenant-cases.yaml")), "4 passed, 0 failed");
}

#[test]
fn a_stored_rule_in_cel_shares_out_the_same_workloads_to_its_signed_candidate() {
    let words = "schedule -f cluster/nodes.yaml -f ruled-pods.yaml -f rules.yaml --policy-settings settings.yaml";
    let results = results(&mut command(words));
    // The rule allows only `b`. The candidate and the tenants' policies reject it, and prefer `a` to `c`.
    let rolling = [0, 1, 2, 3, 4, 5].map(|number| &results[&format!("shop/rolling-{number}")]["node"]);
    assert_eq!(rolling, ["a", "a", "b", "a", "a", "b"]);
    assert_eq!([&results["shop/own"]["node"], &results["lab/own"]["node"]], ["a", "a"]);
}

#[test]
fn stored_settings_still_require_signatures() {
    let files = Files::new();
    files.write("unsigned.wasm", frozen("raw-witness.wasm"));
    let policy = "{apiVersion: wasched.io/v1alpha1, kind: SchedulingPolicy, metadata: {name: p, namespace: shop},
                   spec: {source: unsigned.wasm}}";
    let mut schedule = command("schedule -f cluster/nodes.yaml --policy-settings settings.yaml -f");
    assert_contains(&stderr(schedule.arg(files.write("policy.yaml", policy)), 2), "is not signed");
}

#[test]
fn stored_annotations_of_topology_still_count() {
    let results = results(&mut command("schedule -f cluster/nodes.yaml -f topology.yaml"));
    assert_eq!(Vec::from_iter(results.values().map(|result| &result["domain"])), ["zone east"; 4]);
}

#[test]
fn stored_figures_of_pools_still_count_for_a_day() {
    let node_at = |time: &str| {
        results(&mut command(&format!("schedule -f volumes.yaml --now {time}")))["default/second"]["node"].clone()
    };
    assert_eq!([node_at("2026-01-01T00:10:00Z"), node_at("2026-01-03T00:00:00Z")], [Value::Null, json!("silent")]);
}
