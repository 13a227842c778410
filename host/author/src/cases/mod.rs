//! Cases for `wasched plugin test`: one policy, called as a cycle would call it, on a cluster written in YAML.

mod expect;
mod file;
mod groups;
mod independence;
mod outcome;
mod pods;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use expect::Facts;
pub use file::read_cases;
use groups::GroupCalls;
use outcome::HookTrace;
pub use outcome::Outcome;
use wasched_cluster::{Cluster, Effect, Group, Object, Row, Scene, Transaction};
use wasched_engine::{DryRun, DryRunResult, Filtered, Policy};
use wasched_sandbox::{Failure, FailureKind, Hook, Plugin, Setup, printable};

/// A cluster, one or more pods, and what a policy should say about them.
pub struct Case {
    /// The case's `name`.
    pub name: String,
    /// Warnings about the case's manifests, such as a field that Kubernetes does not have.
    pub warnings: Vec<String>,
    cluster: Cluster,
    /// The pods, in the order in which they are placed. Every expectation but `placed` is about the last.
    pods: Vec<Arc<Object>>,
    /// The case's `group`. Pods that have its mark are members, unless the policy assigns them another group.
    group: Option<Arc<Group>>,
    /// The policy's name, which is part of the keys of a tenant's annotations.
    policy_name: String,
    setup: Setup,
    now: i64,
    /// The row that `reserve` is called with, if the case names one.
    chosen: Option<Row>,
    expected: Facts,
}

impl Case {
    /// Calls each hook that `plugin` has, and checks the answers and any promise of independent rows.
    pub fn run(&mut self, plugin: &Plugin) -> Outcome {
        let mut outcome = Outcome { name: self.name.clone(), ..Outcome::default() };
        if let Err((hook, failure)) = self.place_pods(plugin, &mut outcome) {
            outcome.found.set("error", format!("{hook} {}", failure.summary()));
            outcome.log.extend(failure.log);
        }
        outcome.differences.splice(..0, self.expected.differences(&outcome.found, &outcome.log));
        if outcome.differences.is_empty() {
            outcome.trace.clear();
        }
        outcome
    }

    /// Places the pods in turn. Each goes, with its effects, to the first by name of the nodes with the best score, or
    /// stays pending if no node passes.
    fn place_pods(&mut self, plugin: &Plugin, outcome: &mut Outcome) -> Result<(), (Hook, Failure)> {
        let plugin = plugin.validate(&self.setup).map_err(|failure| (Hook::Validate, failure))?;
        let pods = self.group_pods(&plugin, outcome)?;
        let mut placed = BTreeMap::new();
        for (index, pod) in pods.iter().enumerate() {
            let Some(pod) = pod else { continue };
            let is_last = index + 1 == pods.len();
            let scores_lone_node = is_last && self.expected.has("scores");
            let chosen = self.chosen.filter(|_| is_last);
            let dry_run = DryRun { pod, now: self.now, scores_lone_node, chosen };
            let policy = Policy::new(&self.policy_name, plugin.clone(), self.setup.clone());
            let mut result = dry_run.run(policy, &mut self.cluster);
            if outcome.differences.is_empty() {
                outcome.differences = self.check_independence(&plugin, pod, &result);
            }
            let node = chosen.or(result.best).map(|row| self.name_of(row).to_owned());
            let effects = result.effects.clone().unwrap_or_default();
            outcome.log.append(&mut result.log);
            if is_last || result.failure.is_some() {
                self.record(result, outcome)?;
            }
            let Some(node) = node else { continue };
            let mut placement = Transaction::begin(&mut self.cluster);
            let violation = |error| FailureKind::Violation(printable(&format!("its effects spoil an object: {error}")));
            placement.place(pod, &node, &effects).map_err(|error| (Hook::Reserve, violation(error).into()))?;
            placement.commit();
            placed.insert(pod.name().to_owned(), node);
        }
        outcome.found.set("placed", placed);
        Ok(())
    }

    /// Calls `assign` for each pod, and `propose` for the last one's group. A pod that must wait is `None`.
    fn group_pods(&mut self, plugin: &Plugin, outcome: &mut Outcome) -> Result<Vec<Option<Object>>, (Hook, Failure)> {
        let mut calls = GroupCalls { plugin, setup: &self.setup, now: self.now, outcome };
        let pods = calls.assign(&self.cluster, &self.pods, self.group.as_ref())?;
        let only_proposes = Hook::OF_PLACEMENT.into_iter().all(|hook| plugin.has(hook) == (hook == Hook::Propose));
        match pods.last().and_then(|last| last.as_ref()?.group()) {
            Some(group) if plugin.has(Hook::Propose) => calls.propose(&mut self.cluster, &pods, group)?,
            None if only_proposes => {
                let difference = "the policy's only hook, propose, was not called; give the case a `group`";
                outcome.differences.push(difference.into());
            }
            _ => {}
        }
        Ok(pods)
    }

    /// Adds one pod's reads and answers to `outcome`. Returns the failure, if a call failed.
    fn record(&self, result: DryRunResult, outcome: &mut Outcome) -> Result<(), (Hook, Failure)> {
        let calls = result.calls.into_iter();
        outcome.trace.extend(calls.map(|call| HookTrace { hook: call.hook.name(), reads: call.reads }));
        if let Some(verdicts) = &result.verdicts {
            self.record_verdicts(verdicts, &mut outcome.found);
        }
        if let Some(rows) = result.scored {
            match result.scores {
                Some(scores) => outcome.found.set("scores", self.by_name(rows.iter().copied().zip(scores))),
                None => outcome.found.set("scores", expect::SKIPPED),
            }
        }
        if let Some(effects) = result.effects {
            record_effects(effects, &mut outcome.found);
        }
        result.failure.map_or(Ok(()), |failed| Err((failed.hook, failed.failure)))
    }

    /// Describes how each hook that promises independent rows breaks that promise, if it does.
    fn check_independence(&self, plugin: &Plugin, pod: &Object, result: &DryRunResult) -> Vec<String> {
        let Self { cluster, setup, now, .. } = self;
        let scene = Scene::new(cluster, pod, cluster.rows(), *now);
        let mut broken = Vec::new();
        if plugin.has(Hook::Filter) && result.verdicts.is_some() {
            broken.extend(independence::check(scene, |scene| plugin.filter(setup, scene, false)));
        }
        if let Some(batch) = &result.scored {
            let scene = Scene { batch, capacity: Some(&result.capacity), ..scene };
            broken.extend(independence::check(scene, |scene| plugin.score(setup, scene, false)));
        }
        broken
    }

    fn name_of(&self, row: Row) -> &str {
        self.cluster.node(row).name()
    }

    fn by_name<T>(&self, rows: impl Iterator<Item = (Row, T)>) -> BTreeMap<&str, T> {
        rows.map(|(row, fact)| (self.name_of(row), fact)).collect()
    }

    fn record_verdicts(&self, verdicts: &Filtered, found: &mut Facts) {
        let rows = || self.cluster.rows().iter().copied();
        let causes = || rows().filter_map(|row| Some((row, verdicts.cause(row)?)));
        let preemptible = causes().filter(|(_, cause)| cause.preemption_may_help).map(|(row, _)| self.name_of(row));
        found.set("podRejected", verdicts.veto.as_ref().map(|cause| &cause.reasons));
        found.set("only", verdicts.only.as_deref());
        found.set("rejected", self.by_name(causes().map(|(row, cause)| (row, &cause.reasons))));
        found.set("preemptible", preemptible.collect::<BTreeSet<_>>());
        found.set("details", self.by_name(verdicts.details.iter().map(|(row, text)| (*row, text))));
        found.set("capacity", self.by_name(rows().filter_map(|row| Some((row, verdicts.capacity.get(row as usize)?)))));
    }
}

fn record_effects(effects: Vec<Effect>, found: &mut Facts) {
    let mut annotations = BTreeMap::new();
    let mut claims = BTreeMap::new();
    for effect in effects {
        match effect {
            Effect::AnnotatePod { key, value } => annotations.insert(key, value),
            Effect::SelectNodeForClaim { claim } => claims.insert(claim.name.to_string(), String::new()),
            Effect::BindVolume { claim, volume } => claims.insert(claim.name.to_string(), volume),
            Effect::ReserveClaim(_) => continue,
        };
    }
    found.set("annotations", annotations);
    found.set("claims", claims);
}
