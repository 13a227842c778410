//! The examples of `docs/cel.md`, run by the binary as they stand there.

use serde_json::{Value, json};

use crate::scene::{annotated, labelled, node, offering, pod, requesting};
use crate::support::{self, Files, repository, wasched};

/// An example that failed for the joining node, or for the one without labels, would leave no node feasible.
fn cluster() -> Value {
    let machine = |name: &str, zone: &str, memory_gib: u64, kubelet: &str| {
        let mut node = offering(node(name), "memory", memory_gib << 30);
        node["status"]["nodeInfo"] = json!({"kubeletVersion": kubelet});
        labelled(labelled(node, "topology.kubernetes.io/zone", zone), "node.kubernetes.io/instance-type", name)
    };
    let joining = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "joining"},
        "spec": {"unschedulable": true},
        "status": {"nodeInfo": {"kubeletVersion": ""}},
    });
    let database = requesting(labelled(pod("db"), "tier", "database"), "memory", "7Gi");
    json!([
        offering(machine("gpu", "b", 64, "v1.33.0-eks-abc"), "nvidia.com/gpu", 4),
        labelled(machine("large", "a", 32, "v1.32.9"), "example.com/capacity", "spot"),
        machine("small", "a", 8, "v1.33.0"),
        joining,
        node("unlabelled"),
        annotated(database, "example.com/zone", "a"),
    ])
}

/// What `explain` makes of a whole policy, or of just its arguments.
fn explain(example: &str) -> Value {
    let header = "apiVersion: wasched.io/v1alpha1\nkind: ClusterSchedulingPolicy\nmetadata: {name: rule}\n\
                  spec:\n  source: builtin://cel\n  args:\n";
    let policy = match example.starts_with("apiVersion") {
        true => example.to_owned(),
        false => example.lines().fold(header.to_owned(), |policy, line| format!("{policy}    {line}\n")),
    };
    let files = Files::new();
    let mut command = wasched();
    command.args(["explain", "t1/db", "-f"]).arg(files.write("cluster.json", cluster().to_string()));
    support::json(command.arg("-f").arg(files.write("policy.yaml", policy)))
}

#[test]
fn each_example_does_what_the_manual_says() {
    let manual = std::fs::read_to_string(repository().join("docs/cel.md")).unwrap();
    let examples = manual.split("```yaml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let reports: Vec<Value> = examples.map(explain).collect();
    let feasible: Value = reports.iter().map(|report| report["feasible"].clone()).collect();
    let expected = json!([
        ["gpu", "small", "unlabelled"],
        ["large", "small"],
        // 7 of 8 GiB is more than 80%.
        ["gpu", "large", "unlabelled"],
        ["large", "small", "unlabelled"],
        ["gpu"],
        ["gpu", "large", "small", "unlabelled"],
    ]);
    assert_eq!(feasible, expected);
    // No price, 100 - 50 * 1, and 100 - 50 * 0.25 rounded.
    let scores = ["gpu", "large", "small"].map(|name| reports[5]["scores"][name]["rule"].clone());
    assert_eq!(scores, [0, 50, 88]);
}
