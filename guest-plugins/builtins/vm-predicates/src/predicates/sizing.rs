//! The check that CPU and Memory share: the guest's size must fit in the host's overcommitted total.

use crate::context::Context;
use crate::hosts::{Hosts, times};
use crate::values::{Parsed, Ratio};

/// A resource in which guests are sized.
pub struct Dimension {
    pub resource: &'static str,
    /// The annotation that holds a guest's size, and how to read it.
    pub size_key: &'static str,
    pub parse: fn(&str) -> Parsed<i64>,
    pub overcommit_key: &'static str,
    pub default_overcommit: Ratio,
    /// Turns an amount of the resource into the unit of sizes, rounding down.
    pub to_size: fn(i64) -> i64,
    pub show: fn(i64) -> String,
    pub reason: &'static str,
}

#[inline(always)] // So that `to_size` is not an indirect call per host.
pub fn check(dimension: &Dimension, size: i64, hold_per_device: i64, context: &Context, hosts: &mut Hosts) {
    if size == 0 || context.is_cloud() {
        return;
    }
    let &Dimension { resource, size_key, parse, overcommit_key, default_overcommit, to_size, show, reason } = dimension;
    let nodes = context.nodes;
    let ratios =
        nodes.annotation(overcommit_key).map(|text| text.as_deref().map_or(Ok(default_overcommit), Ratio::parse));
    hosts.reject_malformed(overcommit_key, &ratios);

    // A sized guest is charged its size, against the overcommitted total, instead of its request.
    let mut reserved = nodes.requested(resource).to_vec();
    let mut taken = vec![0i64; nodes.len()];
    for guests in context.guests() {
        let sizes =
            guests.pods.annotation(size_key).map(|text| text.as_deref().and_then(|text| parse(text).ok()).unwrap_or(0));
        for ((host, &size), request) in guests.by_host(&sizes).zip(guests.pods.request(resource)) {
            if size > 0 {
                taken[host] = taken[host].saturating_add(size);
                reserved[host] = (reserved[host] - request).max(0);
            }
        }
    }
    let hold = context.hold(hold_per_device, |guests, sums| {
        for (host, size) in guests.by_host(&guests.parse(size_key, parse)) {
            sums[host] = sums[host].saturating_add(size.unwrap_or(0));
        }
    });

    let allocatable = nodes.allocatable(resource);
    let held = |row: usize| hold.as_ref().map_or(0, |hold| hold[row]);
    let total = |row: usize| match ratios.get(row) {
        Ok(ratio) => to_size(ratio.of(allocatable[row].saturating_sub(reserved[row]).max(0))),
        Err(_) => 0,
    };
    let free = |row: usize| ((total(row) - taken[row]).max(0) - held(row)).max(0);
    hosts.limit(
        reason,
        |row, bound| times(free(row), size, bound),
        |row| {
            let text = format!("requested {}, total {}, free {}", show(size), show(total(row)), show(free(row)));
            if held(row) > 0 { format!("{text}, held for devices {}", show(held(row))) } else { text }
        },
    );
}
