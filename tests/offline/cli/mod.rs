//! The offline commands, as a user runs them.

mod audit;
mod capacity;
mod cases;
mod compare;
mod drain;
mod explain;
mod grow;
mod input;
mod machine;
mod planning_page;
mod rollouts;
mod schedule;
mod usage;

use assert_cmd::Command;
use serde_json::Value;

use crate::support::wasched;

const SHOP: &str = "examples/clusters/shop";
const BIN_PACKING: &str = "examples/config/bin-packing.yaml";

/// A command with these words, which reads `manifests` from standard input.
fn given(manifests: impl Into<Vec<u8>>, words: &str) -> Command {
    let mut command = wasched();
    command.args(words.split_whitespace()).args(["-f", "-"]).write_stdin(manifests);
    command
}

/// A command with these words, on the README's example.
fn in_shop(words: &str) -> Command {
    let mut command = wasched();
    command.args(words.split_whitespace()).args(["-f", SHOP]);
    command
}

fn node(name: &str, cpu: u32) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Node, metadata: {{name: {name}, labels: {{kubernetes.io/hostname: {name}}}}},
          status: {{allocatable: {{cpu: {cpu}, memory: 64Gi, pods: 110}}}}}}\n"
    )
}

/// `spec` is in flow style, without its braces.
fn pod(name: &str, cpu: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, labels: {{app: {name}}}}},
          spec: {{containers: [{{name: main, resources: {{requests: {{cpu: {cpu}}}}}}}], {spec}}}}}\n"
    )
}

fn config(profiles: &str) -> String {
    format!("{{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, profiles: [{profiles}]}}")
}

/// A cluster policy called `puppet`, with these arguments in flow style.
fn puppet(args: &str) -> String {
    format!(
        "---\n{{apiVersion: wasched.io/v1alpha1, kind: ClusterSchedulingPolicy, metadata: {{name: puppet}},
          spec: {{source: {:?}, args: {{{args}}}}}}}\n",
        crate::guests::PUPPET.as_path()
    )
}

/// The same node with more labels, in flow style.
fn labelled(node: String, labels: &str) -> String {
    node.replacen("labels: {", &format!("labels: {{{labels}, "), 1)
}

/// A dump's pod with the label `app: APP`, whose controller is the `kind` of that name. It is called `APP-NUMBER`.
fn owned(kind: &str, app: &str, number: usize, cpu: &str, spec: &str) -> String {
    let owner = format!("{{apiVersion: apps/v1, kind: {kind}, name: {app}, uid: {app}, controller: true}}");
    format!(
        "---\n{{apiVersion: v1, kind: Pod,
          metadata: {{name: {app}-{number}, uid: {app}-{number}, labels: {{app: {app}}}, ownerReferences: [{owner}]}},
          spec: {{containers: [{{name: main, resources: {{requests: {{cpu: {cpu}}}}}}}], {spec}}}}}\n"
    )
}

/// A ReplicaSet's pods, one on each of `nodes`.
fn replicas(app: &str, cpu: &str, nodes: &[&str], spec: &str) -> String {
    let pod = |(number, node)| owned("ReplicaSet", app, number, cpu, &format!("nodeName: {node}, {spec}"));
    nodes.iter().enumerate().map(pod).collect()
}

/// The manifest of a workload whose pods have the label `app: NAME`. Both specs are in flow style, without their braces.
fn workload(kind: &str, name: &str, cpu: &str, spec: &str, pod_spec: &str) -> String {
    format!(
        "---\n{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: {name}}}, spec: {{selector: {{matchLabels: {{app: {name}}}}},
          template: {{metadata: {{labels: {{app: {name}}}}},
            spec: {{containers: [{{name: main, resources: {{requests: {{cpu: {cpu}}}}}}}], {pod_spec}}}}}, {spec}}}}}\n"
    )
}

/// The part of a pod's spec that keeps the pods of an app on separate nodes.
fn apart(app: &str) -> String {
    let term = format!("{{topologyKey: kubernetes.io/hostname, labelSelector: {{matchLabels: {{app: {app}}}}}}}");
    format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}")
}

/// These fields of each element of a list.
fn fields<const N: usize>(list: &Value, names: [&str; N]) -> Value {
    list.as_array()
        .expect("a list")
        .iter()
        .map(|element| Value::from_iter(names.map(|name| element[name].clone())))
        .collect()
}

/// The numbers of pods that are placed and pending.
fn totals(run: &Value) -> [u64; 2] {
    ["placed", "pending"].map(|field| run["summary"][field].as_u64().expect("a number"))
}
