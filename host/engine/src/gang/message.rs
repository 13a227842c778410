//! The message for the members of a gang that is not placed.

use std::cmp::Reverse;

use super::fill::Fill;
use super::members::Gang;

/// A message names only this many of the commonest reasons.
const MAX_REASONS: usize = 5;

/// Such as `gang ml/train: 7 of 8 fit; rack r3 came closest with 7; the rest: Insufficient nvidia.com/gpu.`
///
/// Running members count among those that fit. `domain` is the name of the domain that `closest` was made in.
pub fn shortfall_message(gang: &Gang, domain: &str, closest: &Fill) -> String {
    let fitting = gang.counted + closest.placed.len();
    let minimum = gang.group.minimum as usize;
    let wanted = if fitting >= minimum { gang.counted + gang.members.len() } else { minimum };
    let mut clauses = vec![format!("{fitting} of {wanted} fit")];
    if !domain.is_empty() {
        clauses.push(format!("{domain} came closest with {fitting}"));
    }
    let mut reasons: Vec<&(String, usize)> =
        closest.rejections.iter().flat_map(|rejection| &rejection.reasons).collect();
    reasons.sort_by_key(|(_, nodes)| Reverse(*nodes));
    let mut distinct: Vec<&str> = Vec::new();
    for (reason, _) in reasons {
        if distinct.len() < MAX_REASONS && !distinct.contains(&reason.as_str()) {
            distinct.push(reason);
        }
    }
    let reasons = if distinct.is_empty() { "there is no node".to_owned() } else { distinct.join(", ") };
    clauses.push(format!("the rest: {reasons}"));
    gang_message(gang, &clauses.join("; "))
}

/// One sentence about a gang.
pub fn gang_message(gang: &Gang, text: &str) -> String {
    format!("gang {}: {}.", gang.name(), text.trim_end_matches('.'))
}
