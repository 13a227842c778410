//! Scores hosts so that a batch is spread in rounds of one guest per host.
//!
//! The hosts with the fewest guests of the batch get a bonus. Within a round, roomy and uncrowded hosts come first.

use serde::Deserialize;
use wasched_sdk::prelude::*;

use crate::args::Check;
use crate::context::Context;
use crate::guest::Strategy;
use crate::hosts::MAX_CAPACITY;
use crate::keys;
use crate::predicates::group;
use crate::residents::Residents;

const PER_CAPACITY: i64 = 50;
const PER_NAMESPACE_GUEST: i64 = -50;
const PER_PENDING_GUEST: i64 = -20;
const PER_GROUP_MEMBER: i64 = 100;

/// The sum of the terms above is scaled to this range. It is less than the bonus, so it only orders hosts within a
/// round.
const RANGE: i64 = 49;
const ROUND_BONUS: i64 = 51;

pub fn rank(context: &Context) -> Scores {
    let capacity = context.nodes.capacity().iter();
    let mut raw: Vec<i64> = capacity.map(|&capacity| PER_CAPACITY * i64::from(capacity.min(MAX_CAPACITY))).collect();
    let namespace_guests = context.namespace_guests(|_| {});
    for &host in namespace_guests.iter().flat_map(|guests| &guests.hosts) {
        raw[host as usize] += PER_NAMESPACE_GUEST;
    }
    for guests in context.guests() {
        let pending = guests.pods.text("/status/phase").map(|phase| matches!(phase.as_deref(), None | Some("Pending")));
        guests.by_host(&pending).for_each(|(host, &pending)| raw[host] += PER_PENDING_GUEST * i64::from(pending));
    }
    if context.args.runs(Check::Group) {
        for (_, strategy, members) in group::members(context, [Strategy::Prefer, Strategy::Avoid]) {
            let weight = if strategy == Strategy::Prefer { PER_GROUP_MEMBER } else { -PER_GROUP_MEMBER };
            raw.iter_mut().zip(members).for_each(|(raw, members)| *raw += weight * i64::from(members));
        }
    }

    let mut siblings = vec![0u32; raw.len()];
    if let Some(batch) = batch_of(context.pod) {
        namespace_guests.iter().for_each(|guests| count_batch(guests, &batch, &mut siblings));
    }
    let fewest = siblings.iter().copied().min().unwrap_or(0);
    let (least, greatest) = raw.iter().fold((i64::MAX, i64::MIN), |(low, high), &raw| (low.min(raw), high.max(raw)));
    let score = |(raw, siblings): (i64, u32)| {
        let rank = if greatest == least { RANGE } else { RANGE * (raw - least) / (greatest - least) };
        rank + if siblings == fewest { ROUND_BONUS } else { 0 }
    };
    raw.into_iter().zip(siblings).map(score).collect()
}

/// The name of the guest's batch: its annotation, or else the uid of its controller.
fn batch_of(pod: &Pod) -> Option<String> {
    let named = pod.annotation(keys::BATCH).filter(|batch| !batch.is_empty());
    named.or_else(|| pod.controller().map(|owner| owner.uid)).filter(|batch| !batch.is_empty())
}

/// Adds to each host's count those of `guests` that are in the batch.
fn count_batch(guests: &Residents, batch: &str, counts: &mut [u32]) {
    #[derive(Deserialize)]
    struct Owner {
        uid: String,
        controller: Option<bool>,
    }
    let batches = guests.pods.annotation(keys::BATCH);
    for row in batches.rows_where(|name| name.as_deref() == Some(batch)) {
        counts[guests.hosts[row as usize] as usize] += 1;
    }
    let unnamed = guests.select(&batches.rows_where(|name| name.as_deref().is_none_or(str::is_empty)));
    // Under KubeVirt every guest has an owner of its own, so owners are fetched and parsed only where a uid matches.
    let uids = unnamed.pods.text("/metadata/ownerReferences/*/uid");
    let likely = unnamed.select(&uids.rows_where(|uids| uids.as_ref().is_some_and(|uids| uids.contains(batch))));
    let controlled = likely.pods.text("/metadata/ownerReferences").map(|json| {
        let owners: Vec<Owner> = json.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        owners.iter().any(|owner| owner.controller == Some(true) && owner.uid == batch)
    });
    likely.by_host(&controlled).for_each(|(host, &controlled)| counts[host] += u32::from(controlled));
}
