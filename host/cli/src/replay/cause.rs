//! Words why a replay's outcome differs from the recorded one. A cause names no pod or node, so that equal causes can
//! be counted.

use wasched_engine::{Explanation, PassedOver};
use wasched_recording::format::Outcome;

use crate::moves::cause_of;

pub const NOT_REPRODUCED: &str = "the recorded policies do not give the recorded outcome either";

/// Returns the cause. `stored` is the recorded outcome, `outcome` is the replay's, and `answer` is the replay's
/// explanation.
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
        (Some(_), _) => match report(&stored.node).and_then(|old| PassedOver::of(old, report(&outcome.node))) {
            Some(passed_over) => cause_of(&passed_over),
            None => outcome.message.clone().unwrap_or_else(|| "its gang is laid out otherwise".into()),
        },
    }
}
