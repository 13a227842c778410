//! Finds the pods that the two sides of a comparison place differently, and the cause of each move.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::Serialize;
use wasched_engine::{PassedOver, Policy, Scheduler};

use crate::pod_result::PodResult;
use crate::run_result::RunResult;

#[derive(Serialize)]
pub struct Move<'a> {
    pod: &'a str,
    baseline: Option<&'a str>,
    candidate: Option<&'a str>,
    /// Why the pod moved. The text names no pod or node, so that equal causes can be counted.
    pub cause: String,
}

impl Move<'_> {
    pub fn cells(&self) -> [&str; 4] {
        [self.pod, self.baseline.unwrap_or("(pending)"), self.candidate.unwrap_or("(pending)"), &self.cause]
    }
}

/// The policies in which two schedulers differ.
pub struct PolicyDiff {
    /// The candidate's policies that the baseline lacks, or has in another version or role.
    changed: BTreeSet<String>,
    /// The baseline's policies that the candidate lacks, or has in another version or role.
    replaced: BTreeSet<String>,
}

impl PolicyDiff {
    pub fn between(baseline: &Scheduler, candidate: &Scheduler) -> Self {
        let before = uses(baseline);
        let after = uses(candidate);
        Self {
            changed: after.difference(&before).map(|(name, _)| name.clone()).collect(),
            replaced: before.difference(&after).map(|(name, _)| name.clone()).collect(),
        }
    }

    /// Words the cause of a move. If the deciding plugin is the same on both sides, the move is put down to earlier
    /// moves or to the policies that differ.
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

/// Returns each use of a policy as its name and a fingerprint of its role, component, arguments, scope and mode.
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

/// Returns the moves in the baseline's order, followed by the pods that only the candidate's rollouts create.
pub fn between<'a>(baseline: &'a RunResult, candidate: &'a RunResult, differences: &PolicyDiff) -> Vec<Move<'a>> {
    let mut moves = Vec::new();
    let mut add_if_moved = |pod: &'a str, before: Option<&'a PodResult>, after: Option<&'a PodResult>| {
        let old_node = before.and_then(|result| result.node.as_deref());
        let new_node = after.and_then(|result| result.node.as_deref());
        if old_node != new_node {
            moves.push(Move { pod, baseline: old_node, candidate: new_node, cause: cause(before, after, differences) });
        }
    };
    let mut unmatched: HashMap<&str, &PodResult> =
        candidate.results.iter().map(|result| (&*result.pod, result)).collect();
    for before in &baseline.results {
        add_if_moved(&before.pod, Some(before), unmatched.remove(&*before.pod));
    }
    for after in candidate.results.iter().filter(|result| unmatched.contains_key(&*result.pod)) {
        add_if_moved(&after.pod, None, Some(after));
    }
    moves
}

/// Words why a pod moved. A side has no result for the pod if its rollout never created the pod.
fn cause(before: Option<&PodResult>, after: Option<&PodResult>, differences: &PolicyDiff) -> String {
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
