//! The message of a pod that fits nowhere, worded as kube-scheduler's is.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};

use siphasher::sip::SipHasher13;

use crate::feasibility::{Objection, Rejected};

/// A message lists no more reasons than this, the commonest, so that it stays fit for a pod's status.
const MAX_REASONS: usize = 32;
const AFTER_NODE_COUNT: &str = " nodes are available: ";

/// Each reason with the number of nodes that gave it, sorted by reason.
pub fn count_reasons(rejected: &[Rejected]) -> Vec<(String, usize)> {
    let mut counts = BTreeMap::<&String, usize>::new();
    for group in rejected {
        group.objection.cause.reasons.iter().for_each(|reason| *counts.entry(reason).or_default() += group.rows.len());
    }
    counts.into_iter().map(|(reason, count)| (reason.clone(), count)).collect()
}

/// One sentence, such as `0/8 nodes are available: 8 Insufficient cpu.`
pub fn summary(nodes: usize, veto: Option<&Objection>, reasons: &[(String, usize)]) -> String {
    if nodes == 0 {
        return "no nodes available to schedule pods".into();
    }
    let mut clauses = match veto {
        Some(veto) => veto.cause.reasons.clone(),
        None => {
            let mut commonest: Vec<_> = reasons.iter().collect();
            commonest.sort_by_key(|(_, count)| Reverse(*count));
            commonest.into_iter().map(|(reason, count)| format!("{count} {reason}")).collect()
        }
    };
    let left_out = clauses.len().saturating_sub(MAX_REASONS);
    clauses.truncate(MAX_REASONS);
    if veto.is_none() {
        // As text, with the count in front, as kube-scheduler does.
        clauses.sort();
    }
    clauses.extend((left_out > 0).then(|| format!("and {left_out} more reasons")));
    format!("0/{nodes}{AFTER_NODE_COUNT}{}.", clauses.join(", "))
}

/// The same for two messages that differ only in how many nodes there are and how many gave each reason.
///
/// It takes text, so that it also serves for the message that an earlier leader left in a pod's status.
pub fn digest_of_reasons(message: &str) -> u64 {
    let mut hasher = SipHasher13::new();
    match message.strip_prefix("0/").and_then(|rest| rest.split_once(AFTER_NODE_COUNT)) {
        Some((_, clauses)) => {
            let clauses = clauses.split(", ").flat_map(|clause| clause.split(". "));
            let reasons = clauses.map(|clause| clause.trim_start_matches(|letter: char| letter.is_ascii_digit()));
            reasons.map(|reason| reason.trim_end_matches('.')).collect::<BTreeSet<_>>().hash(&mut hasher);
        }
        None => message.hash(&mut hasher),
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_and_the_order_that_they_give_make_no_difference_and_all_else_does() {
        let digest = |nodes, cpu, taints, rest: &str| {
            let reasons = [("Insufficient cpu".to_owned(), cpu), ("node(s) had taints".to_owned(), taints)];
            digest_of_reasons(&(summary(nodes, None, &reasons[..1 + usize::from(taints > 0)]) + rest))
        };
        let note = " preemption: it is turned off.";
        assert_eq!(digest(3, 1, 2, note), digest(12, 9, 3, note));
        assert_ne!(digest(3, 1, 2, note), digest(3, 3, 0, note));
        assert_ne!(digest(3, 1, 2, note), digest(3, 1, 2, " preemption: it fits on n1 once 2 pod(s) are gone."));
        assert_ne!(digest_of_reasons("1 claim is missing"), digest_of_reasons("2 claim is missing"));
    }
}
