//! Cases for `wasched plugin test`: one policy, called as a cycle would call it, on a cluster written in YAML.

mod expect;
mod file;
mod independence;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use expect::Facts;
pub use file::read_cases;
use serde::Serialize;
use wasched_cluster::{Cluster, Effect, Object, Row, Scene};
use wasched_engine::{Filtered, Policy, Rehearsal, Transcript};
use wasched_sandbox::{Failure, Hook, Plugin, Setup};

/// A cluster, a pod, and what a policy should say about them.
pub struct Case {
    /// As it was written.
    pub name: String,
    /// About its manifests, such as a field that Kubernetes does not have.
    pub warnings: Vec<String>,
    cluster: Cluster,
    pod: Arc<Object>,
    setup: Setup,
    now: i64,
    /// The row that `reserve` is called with, if the case names one.
    chosen: Option<Row>,
    expected: Facts,
}

/// How a case went.
#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    /// The case's name.
    pub name: String,
    /// Empty if it passed.
    pub differences: Vec<String>,
    /// All that the policy said.
    pub found: Facts,
    /// What it logged or printed.
    pub log: Vec<String>,
}

impl Case {
    /// Calls each hook that `plugin` has, and checks the answers and any promise of independent rows.
    pub fn run(&mut self, plugin: &Plugin) -> Outcome {
        let mut outcome = Outcome { name: self.name.clone(), ..Outcome::default() };
        if let Err((hook, Failure { kind, log })) = self.call_hooks(plugin, &mut outcome) {
            outcome.found.set("error", format!("{hook} {kind}"));
            outcome.log.extend(log);
        }
        outcome.differences.splice(..0, self.expected.differences(&outcome.found, &outcome.log));
        outcome
    }

    fn call_hooks(&mut self, plugin: &Plugin, outcome: &mut Outcome) -> Result<(), (Hook, Failure)> {
        plugin.validate(&self.setup).map_err(|failure| (Hook::Validate, failure))?;
        let scores_lone_node = self.expected.has("scores");
        let rehearsal = Rehearsal { pod: &self.pod, now: self.now, scores_lone_node, chosen: self.chosen };
        let transcript = rehearsal.run(Policy::new(&self.name, plugin.clone(), self.setup.clone()), &mut self.cluster);
        outcome.differences.extend(self.check_promises(plugin, &transcript));
        outcome.log = transcript.log;
        if let Some(verdicts) = &transcript.verdicts {
            self.record_verdicts(verdicts, &mut outcome.found);
        }
        match transcript.scored.map(|rows| (rows, transcript.scores)) {
            Some((rows, Some(scores))) => outcome.found.set("scores", self.by_name(rows.iter().copied().zip(scores))),
            Some((_, None)) => outcome.found.set("scores", expect::SKIPPED),
            None => {}
        }
        if let Some(effects) = transcript.effects {
            record_effects(effects, &mut outcome.found);
        }
        transcript.failure.map_or(Ok(()), |failed| Err((failed.hook, failed.failure)))
    }

    /// Describes how each hook that promises independent rows breaks that promise, if it does.
    fn check_promises(&self, plugin: &Plugin, transcript: &Transcript) -> Vec<String> {
        let Self { cluster, pod, setup, now, .. } = self;
        let scene = Scene { cluster, pod, batch: cluster.rows(), capacity: None, now: *now };
        let mut broken = Vec::new();
        if plugin.has(Hook::Filter) && transcript.verdicts.is_some() {
            broken.extend(independence::check(scene, |scene| plugin.filter(setup, scene, false)));
        }
        if let Some(batch) = &transcript.scored {
            let scene = Scene { batch, capacity: Some(&transcript.capacity), ..scene };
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
    let (mut annotations, mut claims) = (BTreeMap::new(), BTreeMap::new());
    for effect in effects {
        match effect {
            Effect::AnnotatePod { key, value } => annotations.insert(key, value),
            Effect::SelectNodeForClaim { claim } => claims.insert(claim.name.to_string(), String::new()),
            Effect::BindVolume { claim, volume } => claims.insert(claim.name.to_string(), volume),
        };
    }
    found.set("annotations", annotations);
    found.set("claims", claims);
}
