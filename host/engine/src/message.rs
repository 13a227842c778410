//! The message of a pod that fits nowhere, worded as kube-scheduler's is, with a sentence for each tenant's policy.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};

use siphasher::sip::SipHasher13;

use crate::feasibility::{RejectedBy, RejectedNodes};
use crate::tenant_rejection::TenantRejection;

/// A message lists only this many of the commonest reasons, so that it fits in a pod's status.
const MAX_REASONS: usize = 32;
const AFTER_NODE_COUNT: &str = " nodes are available: ";
const BEFORE_POLICY_NAME: &str = " SchedulingPolicy ";
const AFTER_POLICY_NAME: &str = " refused: ";
const ELLIPSIS: &str = " ...";

/// Each reason with the number of nodes that gave it, sorted by reason.
pub fn count_reasons(rejected: &[RejectedNodes]) -> Vec<(String, usize)> {
    let mut counts = BTreeMap::<&String, usize>::new();
    for group in rejected {
        group
            .rejected_by
            .cause
            .reasons
            .iter()
            .for_each(|reason| *counts.entry(reason).or_default() += group.rows.len());
    }
    counts.into_iter().map(|(reason, count)| (reason.clone(), count)).collect()
}

/// One sentence, such as `0/8 nodes are available: 8 Insufficient cpu.`
pub fn summary(nodes: usize, veto: Option<&RejectedBy>, reasons: &[(String, usize)]) -> String {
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
        // kube-scheduler sorts the clauses as text, including the count in front.
        clauses.sort();
    }
    clauses.extend((left_out > 0).then(|| format!("and {left_out} more reasons")));
    format!("0/{nodes}{AFTER_NODE_COUNT}{}.", clauses.join(", "))
}

/// Adds a sentence for each rejection, such as `SchedulingPolicy shop/fast refused: 2 node(s) had no SSD.`
pub fn with_tenant_rejections(summary: &str, rejections: &[TenantRejection]) -> String {
    let mut message = summary.to_owned();
    for TenantRejection { policy, reasons, omitted_reasons, .. } in rejections {
        let mut clauses: Vec<String> = reasons.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        clauses.extend((*omitted_reasons > 0).then(|| format!("and {omitted_reasons} more reasons")));
        message += &format!("{BEFORE_POLICY_NAME}{}{AFTER_POLICY_NAME}{}.", policy.name, clauses.join(", "));
    }
    message
}

/// Cuts a pod's message to `most` bytes. Up to half of them are reserved for the sentences about tenants' policies.
pub fn shorten_message(message: &str, most: usize) -> String {
    let cut = |text: &str, most: usize| match text.len() > most {
        true => [&text[..text.floor_char_boundary(most.saturating_sub(ELLIPSIS.len()))], ELLIPSIS].concat(),
        false => text.to_owned(),
    };
    let start = message.find(BEFORE_POLICY_NAME).filter(|start| message[*start..].contains(AFTER_POLICY_NAME));
    let (summary, rest) = message.split_at(start.unwrap_or(message.len()));
    let summary = cut(summary, most - rest.len().min(most / 2));
    let rest = cut(rest, most.saturating_sub(summary.len()));
    summary + &rest
}

/// A hash that is equal for two messages that differ only in their counts of nodes.
///
/// It takes text, so that it also works on the message that an earlier leader left in a pod's status.
pub fn digest_of_reasons(message: &str) -> u64 {
    let mut hasher = SipHasher13::new();
    match message.strip_prefix("0/").and_then(|rest| rest.split_once(AFTER_NODE_COUNT)) {
        Some((_, clauses)) => {
            let clauses = clauses.split(", ").flat_map(|clause| clause.split(". "));
            let clauses = clauses.flat_map(|clause| clause.split(AFTER_POLICY_NAME));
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

    #[test]
    fn the_name_of_a_tenants_policy_makes_a_difference_and_its_counts_do_not() {
        let digest = |sentence: &str| digest_of_reasons(&format!("0/3 nodes are available: 2 a, 1 b. {sentence}"));
        let first = digest("SchedulingPolicy shop/x refused: 2 a, 1 b.");
        assert_eq!(first, digest("SchedulingPolicy shop/x refused: 7 b, 4 a."));
        assert_ne!(first, digest("SchedulingPolicy shop/y refused: 2 a, 1 b."));
    }

    #[test]
    fn a_shortened_message_keeps_its_start_and_the_name_of_a_tenants_policy() {
        let long = format!("0/3 nodes are available: 3 {}.", "é".repeat(100));
        let sentence = " SchedulingPolicy shop/x refused: 3 a.";
        assert_eq!(shorten_message(&long, long.len()), long);
        assert_eq!(shorten_message(&long, 34), "0/3 nodes are available: 3 é ...");
        assert_eq!(shorten_message(&(long.clone() + sentence), 76), format!("{} ...{sentence}", &long[..33]));
        let both_long = shorten_message(&[&long, sentence, &long].concat(), 100);
        assert!(both_long.len() <= 100 && both_long.contains(sentence), "{both_long}");
    }
}
