//! How many of a gang's pending members each node has room for: a bound that the host relies on, and an estimate.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use support::device_classes::class_serving;
use wasched_sdk::prelude::*;

/// Numbers of members, by node.
pub struct Room {
    /// An upper bound without evictions, which assumes that each member needs only the smallest request of each
    /// resource.
    pub at_most: Vec<u32>,
    /// An estimate that assumes copies of the *typical* member, the one in the middle of the list. In a gang of a
    /// launcher and its workers, that is a worker.
    pub estimate: Vec<u32>,
    /// How many members are pending.
    pub members: u32,
    /// How many members request at least what the typical one does.
    pub typical_members: u32,
}

/// What the pending members request of one resource.
struct Requests {
    resource: String,
    by_member: Vec<i64>,
}

impl Room {
    /// `pod` is the member for which the predicates computed [`Nodes::capacity`].
    pub fn for_members(pod: &Pod, pending: &Objects, nodes: &Nodes) -> Self {
        let members = pending.len();
        let typical = members / 2;
        let mut at_most = vec![u32::MAX; nodes.len()];
        let mut estimate = at_most.clone();
        let mut is_typical = vec![true; members];
        let mut pod_is_typical = true;
        for Requests { resource, by_member } in requests(pod, pending, typical) {
            let own = if resource == "pods" { 1 } else { pod.request(&resource) };
            let usual = by_member[typical];
            let least = by_member.iter().copied().fold(usual, i64::min);
            pod_is_typical &= own == usual;
            is_typical.iter_mut().zip(&by_member).for_each(|(is_typical, &request)| *is_typical &= request >= usual);
            if usual <= 0 {
                continue;
            }
            let Some(free) = free_amounts(&resource, own, nodes) else { continue };
            if least > 0 {
                lower_to_shares(&mut at_most, &free, least);
            }
            if least < usual {
                lower_to_shares(&mut estimate, &free, usual);
            }
        }
        lower(&mut estimate, &at_most);
        // A launcher may be kept from the very nodes that its workers need.
        if pod_is_typical {
            lower(&mut estimate, nodes.capacity());
        }
        let typical_members = is_typical.iter().filter(|is_typical| **is_typical).count() as u32;
        Self { at_most, estimate, members: members as u32, typical_members }
    }
}

/// One entry for `pods`, and for each resource that `pod` or the typical member requests and no policy accounts for.
fn requests(pod: &Pod, pending: &Objects, typical: usize) -> Vec<Requests> {
    let stated = pending.select(&[typical as u32]).text("/spec/containers/*/resources/requests");
    let containers: Vec<Option<BTreeMap<String, IgnoredAny>>> =
        stated.text(0).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let mut resources: Vec<String> = pod.requests().into_iter().map(|(resource, _)| resource).collect();
    resources.extend(containers.into_iter().flatten().flat_map(BTreeMap::into_keys));
    resources.sort_unstable();
    resources.dedup();
    let accounted = pod.accounted_resources();
    resources.retain(|resource| resource != "pods" && !accounted.contains(resource));
    // Devices go first, since they are usually the scarcest and `lower_to_shares` is quick once the counts are low.
    resources.sort_by_key(|resource| !resource.contains('/'));
    let read = |resource: String| Requests { by_member: pending.request(&resource), resource };
    let slots = Requests { resource: "pods".into(), by_member: vec![1; pending.len()] };
    resources.into_iter().map(read).chain([slots]).collect()
}

/// What each node has free of a resource, or `None` if the resource seems not to limit pods. `own` is the request of
/// the member for which [`Nodes::capacity`] was computed.
fn free_amounts(resource: &str, own: i64, nodes: &Nodes) -> Option<Vec<i64>> {
    let allocatable = nodes.allocatable(resource);
    let columns = allocatable.iter().zip(nodes.requested(resource));
    let mut free: Vec<i64> = columns.map(|(&all, &taken)| all.max(0).wrapping_sub(taken.max(0)).max(0)).collect();
    if resource.contains('/') && allocatable.contains(&0) {
        if class_serving(resource).is_some() {
            // A node that does not offer the resource may have devices of that class.
            free.iter_mut().zip(allocatable).filter(|(_, all)| **all == 0).for_each(|(free, _)| *free = i64::MAX);
        } else if own == 0 && allocatable.iter().all(|all| *all == 0) {
            // The host tells which resources a policy accounts for only if that member requests them.
            return None;
        }
    }
    // If a node passed the filter without room for the member, the profile ignores this resource.
    let overdrawn = free.iter().zip(nodes.capacity()).map(|(&free, &capacity)| (free < own) & (capacity > 0));
    let is_ignored = overdrawn.fold(false, |found, is_overdrawn| found | is_overdrawn);
    (!is_ignored).then_some(free)
}

/// Lowers each count to the number of times that `request`, which is positive, goes into the node's free amount.
fn lower_to_shares(counts: &mut [u32], free: &[i64], request: i64) {
    // Division is slow, so it is left to the nodes that need it. Unlike `any`, a fold is vectorized.
    let greatest = counts.iter().fold(0, |greatest, &count| count.max(greatest));
    let may_overflow = request.checked_mul(greatest.into()).is_none();
    let is_short = |count: u32, free: i64| may_overflow | (free < request.wrapping_mul(count.into()));
    if !counts.iter().zip(free).fold(false, |found, (&count, &free)| found | is_short(count, free)) {
        return;
    }
    for (count, &free) in counts.iter_mut().zip(free) {
        if is_short(*count, free) {
            let shares = match (u32::try_from(free), u32::try_from(request)) {
                (Ok(free), Ok(request)) => free / request,
                _ => u32::try_from(free / request).unwrap_or(u32::MAX),
            };
            *count = shares.min(*count);
        }
    }
}

fn lower(counts: &mut [u32], limits: &[u32]) {
    counts.iter_mut().zip(limits).for_each(|(count, &limit)| *count = limit.min(*count));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lowering_to_shares_equals_plain_division_at_every_size() {
        let amounts = [0, 1, 7, 8, 9, u32::MAX.into(), 1 << 32, 64 << 30, (128 << 30) - 1, i64::MAX];
        for request in amounts.into_iter().filter(|request| *request > 0) {
            for count in [0, 1, 8, u32::MAX] {
                let mut counts = [count; 10];
                lower_to_shares(&mut counts, &amounts, request);
                assert_eq!(counts.map(i64::from), amounts.map(|free| (free / request).min(count.into())));
            }
        }
    }
}
