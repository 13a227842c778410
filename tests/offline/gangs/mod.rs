//! Gangs, through the binary under the default profile. This file has the builders that all their tests share.

mod claims;
mod commands;
mod hooks;
mod marks;
mod orders;
mod preemption;
mod properties;
mod tenants;
mod topology;

use std::collections::BTreeSet;

use assert_cmd::Command;
use serde_json::{Value, json};

use crate::scene::{self, NAMESPACE, annotated, labelled, offering, requesting};
use crate::support::{self, wasched};

const GPU: &str = "nvidia.com/gpu";
const RACK: &str = "example.com/rack";
const REQUIRED: &str = "wasched.io/required-topology";
const PREFERRED: &str = "wasched.io/preferred-topology";

fn gpu_node(name: &str, gpus: u64) -> Value {
    offering(scene::node(name), GPU, gpus)
}

/// The nodes `NAME-0`, `NAME-1` and so on, each with so many GPUs.
fn rack(name: &str, gpus: &[u64]) -> Vec<Value> {
    let node = |(index, gpus): (usize, &u64)| labelled(gpu_node(&format!("{name}-{index}"), *gpus), RACK, name);
    gpus.iter().enumerate().map(node).collect()
}

/// A pod that takes one GPU and has no mark.
fn worker(name: &str) -> Value {
    requesting(scene::pod(name), GPU, "1")
}

/// The workers `GANG-0`, `GANG-1` and so on, each passed through `mark`.
fn workers(gang: &str, count: u32, mark: impl Fn(Value) -> Value) -> Vec<Value> {
    (0..count).map(|index| mark(worker(&format!("{gang}-{index}")))).collect()
}

/// Gives a pod coscheduling's mark.
fn member(pod: Value, gang: &str) -> Value {
    labelled(pod, "scheduling.x-k8s.io/pod-group", gang)
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": NAMESPACE}, "spec": spec})
}

/// Coscheduling's.
fn pod_group(name: &str, minimum: u32) -> Value {
    object("scheduling.x-k8s.io/v1alpha1", "PodGroup", name, json!({"minMember": minimum}))
}

/// A PodGroup, and then as many workers as its minimum.
fn gang(name: &str, size: u32) -> Vec<Value> {
    [vec![pod_group(name, size)], workers(name, size, |pod| member(pod, name))].concat()
}

/// As [`gang`], with annotations on the PodGroup.
fn gang_with(name: &str, size: u32, annotations: &[(&str, &str)]) -> Vec<Value> {
    let mut objects = gang(name, size);
    objects[0] = annotations.iter().fold(objects[0].take(), |group, (key, value)| annotated(group, key, *value));
    objects
}

/// The binary with these words as arguments, and the objects as its input.
fn given(words: &str, objects: &[Vec<Value>]) -> Command {
    let mut command = wasched();
    command.args(words.split_whitespace()).args(["-f", "-"]).write_stdin(Value::from(objects.concat()).to_string());
    command
}

#[track_caller]
fn schedule(objects: &[Vec<Value>]) -> Results {
    Results::of(&mut given("schedule", objects))
}

/// As [`schedule`], where one built-in plugin has arguments.
#[track_caller]
fn schedule_with_args(plugin: &str, args: Value, objects: &[Vec<Value>]) -> Results {
    let profile = json!({"pluginConfig": [{"name": plugin, "args": args}]});
    let config = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "profiles": [profile]});
    let files = support::Files::new();
    Results::of(given("schedule", objects).arg("--config").arg(files.write("config.json", config.to_string())))
}

/// What `schedule` says. Methods take a pod's name, or the part of several pods' names before a `-`.
struct Results(Vec<Value>);

impl Results {
    #[track_caller]
    fn of(command: &mut Command) -> Self {
        Self(support::json(command)["results"].as_array().unwrap().clone())
    }

    #[track_caller]
    fn all(&self, name: &str) -> Vec<&Value> {
        let is_named = |result: &&Value| {
            let (_, own) = result["pod"].as_str().unwrap().split_once('/').unwrap();
            own.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        };
        let results: Vec<&Value> = self.0.iter().filter(is_named).collect();
        assert!(!results.is_empty(), "no result for {name} in {:#?}", self.0);
        results
    }

    /// The nodes of those that are placed, sorted.
    #[track_caller]
    fn nodes(&self, name: &str) -> Vec<&str> {
        let mut nodes: Vec<&str> = self.all(name).into_iter().filter_map(|result| result["node"].as_str()).collect();
        nodes.sort_unstable();
        nodes
    }

    /// The racks, by the names that [`rack`] gives their nodes, of pods that must all be placed.
    #[track_caller]
    fn racks(&self, name: &str) -> Vec<&str> {
        let nodes = self.nodes(name);
        assert_eq!(nodes.len(), self.all(name).len(), "all must be placed: {:#?}", self.all(name));
        BTreeSet::from_iter(nodes.into_iter().map(|node| node.split('-').next().unwrap())).into_iter().collect()
    }

    /// A text on which all the results must agree. It is empty if they lack the field.
    #[track_caller]
    fn field(&self, name: &str, field: &str) -> &str {
        let results = self.all(name);
        assert!(results.iter().all(|result| result[field] == results[0][field]), "{field} differs: {results:#?}");
        results[0][field].as_str().unwrap_or_default()
    }

    /// The message of pods of which none may be placed.
    #[track_caller]
    fn message(&self, name: &str) -> &str {
        assert_eq!(self.nodes(name), [""; 0], "no pod of {name} may be placed");
        self.field(name, "message")
    }
}
