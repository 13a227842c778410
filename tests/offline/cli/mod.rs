//! The offline commands, as a user runs them.

mod capacity;
mod compare;
mod explain;
mod input;
mod machine;
mod schedule;
mod usage;

use assert_cmd::Command;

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
