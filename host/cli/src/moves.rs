//! The pods that two runs of one snapshot treat differently, and why.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::Serialize;
use wasched_engine::{PassedOver, Policy, Scheduler};

use crate::outcome::PodResult;
use crate::run::Run;

#[derive(Serialize)]
pub struct Move<'a> {
    pod: &'a str,
    baseline: Option<&'a str>,
    candidate: Option<&'a str>,
    /// It names no pod or node, so that causes can be counted.
    pub cause: String,
}

impl Move<'_> {
    pub fn cells(&self) -> [&str; 4] {
        [self.pod, self.baseline.unwrap_or("(pending)"), self.candidate.unwrap_or("(pending)"), &self.cause]
    }
}

/// The policies in which two schedulers differ.
pub struct Differences {
    /// Those that the candidate has, and that the baseline lacks or has otherwise.
    changed: BTreeSet<String>,
    /// Those that the baseline has, and that the candidate lacks or has otherwise.
    replaced: BTreeSet<String>,
}

impl Differences {
    pub fn between(baseline: &Scheduler, candidate: &Scheduler) -> Self {
        let before = uses(baseline);
        let after = uses(candidate);
        Self {
            changed: after.difference(&before).map(|(name, _)| name.clone()).collect(),
            replaced: before.difference(&after).map(|(name, _)| name.clone()).collect(),
        }
    }

    /// A verdict of a plugin that both sides have alike follows from earlier moves, or from what the other plugins now lack.
    fn explain(&self, passed_over: &PassedOver) -> String {
        let verdict = cause_of(passed_over);
        match passed_over {
            PassedOver::Rejected(rejection) if self.changed.contains(&rejection.plugin) => verdict,
            PassedOver::Rejected(_) => format!("after earlier moves, {verdict}"),
            PassedOver::Outscored(plugins) if plugins.iter().any(|plugin| self.changed.contains(plugin)) => {
                let changed = plugins.iter().filter(|plugin| self.changed.contains(*plugin));
                cause_of(&PassedOver::Outscored(changed.cloned().collect()))
            }
            _ if self.replaced.is_empty() => format!("after earlier moves, {verdict}"),
            _ if self.changed.is_empty() => {
                format!("without {}, {verdict}", Vec::from_iter(self.replaced.iter().map(String::as_str)).join(" and "))
            }
            _ => format!("indirectly, {verdict}"),
        }
    }
}

/// Each policy's name, with all that bears on one of its uses.
fn uses(scheduler: &Scheduler) -> BTreeSet<(String, String)> {
    let describe = |policy: &Arc<Policy>, role: String| {
        let Policy { setup, scope, shadow, .. } = &**policy;
        (policy.name.clone(), format!("{role} {} {} {scope:?} {shadow}", policy.plugin.digest(), setup.args))
    };
    let mut uses = BTreeSet::new();
    for profile in scheduler.profiles() {
        uses.extend(profile.predicates.iter().map(|policy| describe(policy, format!("{} filter", profile.name))));
        uses.extend(
            profile.scorers.iter().map(|(policy, weight)| describe(policy, format!("{} {weight}", profile.name))),
        );
    }
    uses.extend(scheduler.policies().versions().map(|policy| describe(policy, policy.weight.to_string())));
    uses
}

/// Why a node was passed over, in words that name no pod or node.
pub fn cause_of(passed_over: &PassedOver) -> String {
    match passed_over {
        PassedOver::Rejected(rejection) => format!("{}: {}", rejection.plugin, rejection.reasons.join(", ")),
        PassedOver::Outscored(plugins) => {
            format!("{} ranks another node higher", plugins.first().map_or("a scorer", String::as_str))
        }
        PassedOver::Tied => "another node wins a tie".into(),
        PassedOver::Nominated => "it fits the node that it is nominated for".into(),
    }
}

/// In the baseline's order, and then any pods that only the candidate's rollouts get to.
pub fn between<'a>(baseline: &'a Run, candidate: &'a Run, differences: &Differences) -> Vec<Move<'a>> {
    let mut after: HashMap<&str, &PodResult> = candidate.results.iter().map(|result| (&*result.pod, result)).collect();
    let mut pairs: Vec<_> =
        baseline.results.iter().map(|before| (before, Some(before), after.remove(&*before.pod))).collect();
    let only_after = candidate.results.iter().filter(|result| after.contains_key(&*result.pod));
    pairs.extend(only_after.map(|result| (result, None, Some(result))));
    let node = |result: Option<&'a PodResult>| result?.node.as_deref();
    pairs.retain(|(_, before, after)| node(*before) != node(*after));
    let to_move = |(either, before, after): (&'a PodResult, _, _)| Move {
        pod: &either.pod,
        baseline: node(before),
        candidate: node(after),
        cause: cause(before, after, differences),
    };
    pairs.into_iter().map(to_move).collect()
}

fn cause(before: Option<&PodResult>, after: Option<&PodResult>, differences: &Differences) -> String {
    let (Some(before), Some(after)) = (before, after) else {
        return "its rollout gets this far on one side only".into();
    };
    match &after.passed_over {
        _ if before.node.is_none() => format!("in the baseline it is pending: {}", before.reasons.join(", ")),
        Some(passed_over) => differences.explain(passed_over),
        None if after.node.is_none() => format!("in the candidate it is pending: {}", after.reasons.join(", ")),
        None if after.gang.is_some() => "its gang is laid out otherwise".into(),
        None => "the baseline places it only after pods that came later".into(),
    }
}

/// Each cause with its number of moves, commonest first.
pub fn causes<'a>(moves: &'a [Move<'_>]) -> Vec<(&'a str, usize)> {
    let mut counts = BTreeMap::<&str, usize>::new();
    moves.iter().for_each(|moved| *counts.entry(&moved.cause).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts
}
