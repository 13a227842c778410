//! Cases for `wasched plugin test`: one policy, called as a cycle would call it, on a cluster written in YAML.

mod expect;
mod file;
mod independence;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use expect::Facts;
pub use file::read_cases;
use serde::Serialize;
use wasched_cluster::{Cluster, Effect, Object, Scene, Trial};
use wasched_sandbox::{Failure, Hook, Plugin, Setup, Verdicts};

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
    chosen: Option<u32>,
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
    pub fn run(&self, plugin: &Plugin) -> Outcome {
        let mut outcome = Outcome { name: self.name.clone(), ..Outcome::default() };
        if let Err((hook, Failure { kind, log })) = self.call_hooks(plugin, &mut outcome) {
            outcome.found.set("error", format!("{hook} {kind}"));
            outcome.log.extend(log);
        }
        outcome.differences.splice(..0, self.expected.differences(&outcome.found, &outcome.log));
        outcome
    }

    fn call_hooks(&self, plugin: &Plugin, outcome: &mut Outcome) -> Result<(), (Hook, Failure)> {
        let Self { cluster, pod, setup, now, .. } = self;
        let scene = Scene { cluster, trial: &Trial::default(), pod, batch: cluster.rows(), capacity: None, now: *now };
        plugin.validate(setup).map_err(|failure| (Hook::Validate, failure))?;

        let mut verdicts = Verdicts::default();
        if plugin.has(Hook::Filter) {
            let called = plugin.filter(setup, scene, true).map_err(|failure| (Hook::Filter, failure))?;
            if called.independent {
                let ask = |scene: Scene| plugin.filter(setup, scene, false).map(|called| called.answer);
                outcome.differences.extend(independence::check(scene, &called.answer, ask));
            }
            outcome.log.extend(called.log);
            verdicts = called.answer;
        }
        self.record_verdicts(&verdicts, &mut outcome.found);
        let passes = |row: &u32| verdicts.passes(*row as usize, self.name_of(*row));
        let feasible: Arc<[u32]> = cluster.rows().iter().copied().filter(passes).collect();

        let mut best = feasible.first().copied();
        // The scheduler does not score a lone node, unless the policy promised independent rows.
        let fewest = if self.expected.has("scores") { 1 } else { 2 };
        if plugin.has(Hook::Score) && feasible.len() >= fewest {
            let scene = Scene { batch: &feasible, capacity: Some(&verdicts.capacity), ..scene };
            let called = plugin.score(setup, scene, true).map_err(|failure| (Hook::Score, failure))?;
            if called.independent {
                let ask = |scene: Scene| plugin.score(setup, scene, false).map(|called| called.answer);
                outcome.differences.extend(independence::check(scene, &called.answer, ask));
            }
            outcome.log.extend(called.log);
            if let Some(scores) = called.answer {
                let scored = || feasible.iter().copied().zip(scores.iter().copied());
                outcome.found.set("scores", self.by_name(scored()));
                best = scored().rev().max_by_key(|(_, score)| *score).map(|(row, _)| row);
            } else {
                outcome.found.set("scores", expect::SKIPPED);
            }
        }

        if let Some(row) = self.chosen.or(best).filter(|_| plugin.has(Hook::Reserve)) {
            let scene = Scene { batch: &Arc::from([row]), ..scene };
            let called = plugin.reserve(setup, scene, true).map_err(|failure| (Hook::Reserve, failure))?;
            outcome.log.extend(called.log);
            record_effects(called.answer, &mut outcome.found);
        }
        Ok(())
    }

    fn name_of(&self, row: u32) -> &str {
        self.cluster.node(row).name()
    }

    fn by_name<T>(&self, rows: impl Iterator<Item = (u32, T)>) -> BTreeMap<&str, T> {
        rows.map(|(row, fact)| (self.name_of(row), fact)).collect()
    }

    fn record_verdicts(&self, verdicts: &Verdicts, found: &mut Facts) {
        let causes = || self.cluster.rows().iter().filter_map(|&row| Some((row, verdicts.cause(row as usize)?)));
        let preemptible = causes().filter(|(_, cause)| cause.preemption_may_help).map(|(row, _)| self.name_of(row));
        found.set("podRejected", verdicts.veto.as_ref().map(|cause| &cause.reasons));
        found.set("only", &verdicts.only);
        found.set("rejected", self.by_name(causes().map(|(row, cause)| (row, &cause.reasons))));
        found.set("preemptible", preemptible.collect::<BTreeSet<_>>());
        found.set("details", self.by_name(verdicts.details.iter().map(|(row, text)| (*row, text))));
        found.set("capacity", self.by_name((0..).zip(&verdicts.capacity)));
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
