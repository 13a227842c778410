//! Notices annotations that were meant to describe a guest and are misspelt. What they ask for would otherwise be lost.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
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
/// The starts of the keys in which a placement is recorded.
const RECORDS: [&str; 3] = ["wasched.io/policies", "wasched.io/reserved", "wasched.io/selected-"];
/// How many letters may be wrong, missing or extra in a key that is taken for another.
const MAX_SLIPS: usize = 2;

/// The error is the reason why no node will do. Of a pod that is no guest, only `hypervisor` is looked for.
pub fn check(pod: &Pod, is_guest: bool) -> Parsed<()> {
    let Some(json) = pod.field("/metadata/annotations") else { return Ok(()) };
    let annotations: BTreeMap<String, IgnoredAny> = serde_json::from_str(&json).unwrap_or_default();
    let candidates = if is_guest { &REQUESTS[..] } else { &[keys::HYPERVISOR] };
    for key in annotations.keys() {
        if REQUESTS.contains(&key.as_str()) || RECORDS.iter().any(|start| key.starts_with(start)) {
            continue;
        }
        let slips = candidates.iter().filter_map(|known| Some((slips_between(key, known)?, known)));
        if let Some((_, known)) = slips.min() {
            return Err(format!("the annotation {key} is not known; did you mean {known}?"));
        }
        if is_guest && key.starts_with(PREFIX) {
            return Err(format!("the guest's annotation {key} is not known"));
        }
    }
    Ok(())
}

/// The edit distance without regard to case, if it is at most [`MAX_SLIPS`].
fn slips_between(written: &str, known: &str) -> Option<usize> {
    if written.len().abs_diff(known.len()) > MAX_SLIPS {
        return None;
    }
    // By the length of a start of `known`, its distance from what has been read of `written`.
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
    distances.pop().filter(|&distance| distance <= MAX_SLIPS)
}
