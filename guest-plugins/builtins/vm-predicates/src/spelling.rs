//! Rejects pods with misspelt guest annotations, which would otherwise be ignored without a word.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use support::gangs::{HOLDS_ROOM, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY};
use wasched_sdk::Pod;

use crate::keys;
use crate::values::Parsed;

const PREFIX: &str = "wasched.io/";
const REQUESTS: [&str; 11] = [
    keys::HYPERVISOR,
    keys::VCPUS,
    keys::MEMORY,
    keys::NESTED,
    keys::MIGRATE_FROM,
    keys::GROUPS,
    keys::GROUP_RELATIONS,
    keys::NICS,
    keys::DISKS,
    keys::DEVICE_REQUESTS,
    keys::BATCH,
];
/// Prefixes of the keys under `wasched.io/` that belong to others: the scheduler's own records, and a gang's topology.
const OTHER_KEYS: [&str; 6] = [
    "wasched.io/policies",
    "wasched.io/reserved",
    "wasched.io/selected-",
    HOLDS_ROOM,
    PREFERRED_TOPOLOGY,
    REQUIRED_TOPOLOGY,
];
/// A key counts as a misspelling if at most this many letters are wrong, missing or extra.
const MAX_EDITS: usize = 2;

/// An error is the reason to reject the pod on every node. A pod that is not a guest is checked only for a misspelt
/// `hypervisor`.
pub fn check(pod: &Pod, is_guest: bool) -> Parsed<()> {
    let Some(json) = pod.field("/metadata/annotations") else { return Ok(()) };
    let annotations: BTreeMap<String, IgnoredAny> = serde_json::from_str(&json).unwrap_or_default();
    check_keys(annotations.keys().map(String::as_str), is_guest)
}

fn check_keys<'a>(annotations: impl Iterator<Item = &'a str>, is_guest: bool) -> Parsed<()> {
    let candidates = if is_guest { &REQUESTS[..] } else { &[keys::HYPERVISOR] };
    for key in annotations {
        if REQUESTS.contains(&key) || OTHER_KEYS.iter().any(|prefix| key.starts_with(prefix)) {
            continue;
        }
        let distances = candidates.iter().filter_map(|known| Some((edit_distance(key, known)?, known)));
        if let Some((_, known)) = distances.min() {
            return Err(format!("the annotation {key} is not known; did you mean {known}?"));
        }
        if is_guest && key.starts_with(PREFIX) {
            return Err(format!("the guest's annotation {key} is not known"));
        }
    }
    Ok(())
}

/// The edit distance without regard to case, if it is at most [`MAX_EDITS`].
fn edit_distance(written: &str, known: &str) -> Option<usize> {
    if written.len().abs_diff(known.len()) > MAX_EDITS {
        return None;
    }
    // `distances[n]` is the distance between the first `n` bytes of `known` and the part of `written` read so far.
    let mut distances: Vec<usize> = (0..=known.len()).collect();
    for letter in written.bytes() {
        let mut diagonal = distances[0];
        distances[0] += 1;
        for (index, other) in known.bytes().enumerate() {
            let replaced = diagonal + usize::from(!letter.eq_ignore_ascii_case(&other));
            diagonal = distances[index + 1];
            distances[index + 1] = replaced.min(diagonal + 1).min(distances[index] + 1);
        }
    }
    distances.pop().filter(|&distance| distance <= MAX_EDITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guest_may_have_the_annotations_of_a_gang_member() {
        let keys = ["wasched.io/required-topology", "wasched.io/preferred-topology", "wasched.io/holds-room"];
        assert_eq!(check_keys(keys.into_iter(), true), Ok(()));
        assert!(check_keys(["wasched.io/topology"].into_iter(), true).is_err());
    }
}
