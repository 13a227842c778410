//! Why a replay ends otherwise than the recorded decision did. Causes name no pod or node, so that they can be counted.

use std::cmp::Reverse;

use wasched_engine::{Explanation, NodeReport};
use wasched_recording::format::Outcome;

pub const NOT_REPRODUCED: &str = "the recorded policies do not give the recorded outcome either";

/// `outcome` is that of `answer`.
pub fn of(stored: &Outcome, outcome: &Outcome, answer: &Explanation) -> String {
    let report = |node: &Option<String>| answer.nodes.iter().find(|report| Some(&report.name) == node.as_ref());
    if let Some(failure) = answer.decision.failures.last().filter(|_| outcome.failed_policy.is_some()) {
        return format!("{} fails in {}: it {}", failure.policy.name, failure.hook, failure.failure.redacted());
    }
    match (&stored.node, &outcome.node) {
        (None, Some(_)) => "it fits a node".into(),
        (None, None) if outcome.moves_the_same(stored) => "it stays pending for other reasons".into(),
        (None, None) if outcome.nominated.is_none() => "it no longer preempts".into(),
        (None, None) => "it has other pods evicted".into(),
        (Some(old), Some(new)) if old == new => "its placement has other effects".into(),
        (Some(_), _) => match (report(&stored.node), report(&outcome.node)) {
            (Some(NodeReport { rejection: Some(why), .. }), _) => format!("{}: {}", why.plugin, why.reasons.join(", ")),
            (Some(old), Some(new)) => of_scores(old, new),
            _ => outcome.message.clone().unwrap_or_else(|| "its gang is laid out otherwise".into()),
        },
    }
}

/// Both nodes have passed the predicates.
fn of_scores(old: &NodeReport, new: &NodeReport) -> String {
    if old.total.is_none() {
        return "it fits the node that it is nominated for".into();
    }
    let gains = new.scores.iter().zip(&old.scores).map(|((plugin, new), (_, old))| (new.saturating_sub(*old), plugin));
    match gains.min_by_key(|(gain, _)| Reverse(*gain)).filter(|_| new.total > old.total) {
        Some((_, plugin)) => format!("{plugin} ranks another node higher"),
        None => "another node wins a tie".into(),
    }
}
