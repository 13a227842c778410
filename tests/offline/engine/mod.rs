//! The sandbox and the cycle, with real components and without the command line.

mod candidates;
mod derived;
mod described;
mod failures;
mod hazards;
mod messages;
mod preemption;
pub mod random;
mod reuse;
mod safety;
mod traces;
mod transactions;
mod waking;
pub mod workers;

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};
use wasched_cluster::{Cluster, Object};
use wasched_config::Config;
use wasched_engine::{Decision, Nomination, Options, Outcome, Pending, Policy, PolicySet, Profile, Scheduler};
use wasched_sandbox::{CompileLimits, Plugin, Setup};

use crate::guests::PUPPET;
use crate::scene::SANDBOX;

pub static DEFAULT_PROFILE: LazyLock<Vec<Profile>> =
    LazyLock::new(|| Config::standard("default-scheduler").build(&SANDBOX).unwrap());

/// The puppet as a cluster policy, with a budget that a loop uses up quickly.
pub fn puppet(args: Value) -> Policy {
    static PLUGIN: LazyLock<Plugin> =
        LazyLock::new(|| SANDBOX.load(&std::fs::read(&*PUPPET).unwrap(), CompileLimits::default()).unwrap());
    let mut setup = Setup { args: args.to_string(), ..Setup::default() };
    setup.budget.fuel = 50_000_000;
    Policy::new("puppet", PLUGIN.validate(&setup).unwrap(), setup)
}

/// Makes a policy a tenant's of this namespace.
pub fn tenant(mut policy: Policy, namespace: &str) -> Policy {
    policy.name = format!("{namespace}/{}", policy.name);
    policy.scope.namespace = Some(namespace.into());
    policy.setup.access.namespace = Some(namespace.into());
    policy.setup.access.node_fields = Some(Vec::new());
    policy
}

/// The default profile, and then `policies`.
pub fn scheduler(policies: impl IntoIterator<Item = Policy>, options: Options) -> Scheduler {
    let mut scheduler = Scheduler::new(DEFAULT_PROFILE.clone(), options);
    scheduler
        .set_policies(PolicySet { policies: policies.into_iter().map(Arc::new).collect(), ..PolicySet::default() });
    scheduler
}

pub fn object(json: Value) -> Object {
    Object::from_json(json).unwrap()
}

pub fn cluster(objects: impl IntoIterator<Item = Value>) -> Cluster {
    let mut cluster = Cluster::default();
    for json in objects {
        cluster.apply(object(json));
    }
    cluster
}

/// A pod that requests whole cores; nodes have 16.
pub fn sized(name: &str, cores: u32, priority: i32) -> Value {
    let mut pod = crate::scene::pod(name);
    pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": cores}});
    pod["spec"]["priority"] = priority.into();
    pod
}

#[track_caller]
fn node_of(decision: &Decision) -> &str {
    match &decision.outcome {
        Outcome::Placed(placement) => &placement.node,
        Outcome::Pending(pending) => panic!("the pod must be placed: {}", pending.message),
    }
}

#[track_caller]
fn pending(decision: Decision) -> Pending {
    match decision.outcome {
        Outcome::Placed(placement) => panic!("the pod must stay pending, and went to {}", placement.node),
        Outcome::Pending(pending) => pending,
    }
}

/// The nominated node and the names of its victims, sorted.
fn eviction(pending: &Pending) -> Option<(&str, Vec<&str>)> {
    let Nomination::Node { node, victims } = &pending.nomination else { return None };
    let mut names: Vec<&str> = victims.iter().map(|victim| victim.name()).collect();
    names.sort_unstable();
    Some((node, names))
}
