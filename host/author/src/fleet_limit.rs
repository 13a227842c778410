//! Estimates the largest number of nodes for which a policy stays within its budget.
//!
//! Fuel and memory are exact, so one call each on a quarter, half and all of the fleet shows how they grow.

use serde::Serialize;
use wasched_cluster::{Cluster, Key, Object, Scene, Transaction, kind};
use wasched_sandbox::{Failure, FailureKind, Hook, Plugin, Setup};

use crate::group_attempt::GroupAttempt;

/// No estimate goes beyond this.
pub const LARGEST_FLEET: usize = 100_000;
/// A smaller fleet than this shows too little growth to extrapolate from.
const SMALLEST_FLEET: usize = 40;

/// The greatest fleet for which `filter`, `score` and `propose` stay within the budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct FleetLimit {
    /// At most [`LARGEST_FLEET`].
    pub nodes: usize,
    /// What runs out first, `fuel` or `memory`. `None` if neither does up to [`LARGEST_FLEET`].
    pub bound_by: Option<&'static str>,
}

/// The most fuel and memory that `filter`, `score` or `propose` used.
#[derive(Clone, Copy, Default)]
struct Usage {
    fuel: f64,
    memory: f64,
}

/// Extrapolates if the budget holds for the whole cluster, and otherwise searches among smaller fleets.
///
/// Returns `None` if the cluster is too small to tell, or if a call fails for another reason than its budget. The cluster
/// is left as it was.
pub fn fleet_limit(
    plugin: &Plugin,
    setup: &Setup,
    cluster: &mut Cluster,
    pod: &Object,
    now: i64,
) -> Option<FleetLimit> {
    let whole = cluster.node_count();
    let mut usage_on = |nodes: usize| usage(plugin, setup, &shrunk(cluster, nodes), pod, now);
    let on_whole = match usage_on(whole) {
        Ok(usage) => usage,
        Err(failure) => return search(whole, exhausted_resource(&failure)?, usage_on),
    };
    if whole < SMALLEST_FLEET {
        return None;
    }
    let usages = [usage_on(whole / 4).ok()?, usage_on(whole / 2).ok()?, on_whole];
    let by_fuel = extrapolate(whole, usages.map(|usage| usage.fuel), setup.budget.fuel as f64);
    let by_memory = extrapolate(whole, usages.map(|usage| usage.memory), setup.budget.memory as f64);
    let (nodes, resource) = (by_fuel, "fuel").min((by_memory, "memory"));
    Some(FleetLimit { nodes, bound_by: (nodes < LARGEST_FLEET).then_some(resource) })
}

/// The part of the budget that a failed call used up, if that is why it failed.
fn exhausted_resource(failure: &Failure) -> Option<&'static str> {
    match failure.kind {
        FailureKind::OutOfFuel(_) | FailureKind::OutOfTime(_) => Some("fuel"),
        FailureKind::OutOfMemory { .. } => Some("memory"),
        _ => None,
    }
}

/// Finds the limit to within 2% by bisection, given that `too_many` nodes exhaust `resource`.
fn search(
    mut too_many: usize,
    mut resource: &'static str,
    mut usage_on: impl FnMut(usize) -> Result<Usage, Failure>,
) -> Option<FleetLimit> {
    let mut holds_for = 0;
    while too_many - holds_for > (holds_for / 50).max(1) {
        let nodes = holds_for.midpoint(too_many);
        match usage_on(nodes) {
            Ok(_) => holds_for = nodes,
            Err(failure) => {
                resource = exhausted_resource(&failure)?;
                too_many = nodes;
            }
        }
    }
    // If one node already exhausts the budget, the size of the fleet is not the cause.
    (holds_for > 0).then_some(FleetLimit { nodes: holds_for, bound_by: Some(resource) })
}

/// Fits `fixed + factor * nodes^power` to what a quarter, half and all of `nodes` take, and solves that for `budget`.
fn extrapolate(nodes: usize, [quarter, half, whole]: [f64; 3], budget: f64) -> usize {
    let last_growth = whole - half;
    if last_growth <= 0.0 {
        return LARGEST_FLEET;
    }
    // Memory grows in steps, so growth that starts only now is taken to be linear.
    let power = if half > quarter { (last_growth / (half - quarter)).log2().clamp(1.0, 3.0) } else { 1.0 };
    let growing = last_growth / (1.0 - 0.5_f64.powf(power));
    let limit = nodes as f64 * ((budget - whole + growing) / growing).powf(1.0 / power);
    (limit as usize).min(LARGEST_FLEET)
}

/// Removes all but the first `nodes` nodes, until the transaction is dropped.
fn shrunk(cluster: &mut Cluster, nodes: usize) -> Transaction<'_> {
    let others: Vec<Key> = cluster.objects(kind::NODE).skip(nodes).map(|node| node.key().clone()).collect();
    let mut shrunk = Transaction::begin(cluster);
    for key in others.iter().rev() {
        shrunk.remove(kind::NODE, key);
    }
    shrunk
}

fn usage(plugin: &Plugin, setup: &Setup, cluster: &Cluster, pod: &Object, now: i64) -> Result<Usage, Failure> {
    let mut most = Usage::default();
    let scene = Scene::new(cluster, pod, cluster.rows(), now);
    for hook in [Hook::Filter, Hook::Score, Hook::Propose].into_iter().filter(|hook| plugin.has(*hook)) {
        let called = match hook {
            Hook::Score => plugin.call(hook, setup, Scene { capacity: Some(&[]), ..scene }, false),
            Hook::Propose => {
                let attempt = GroupAttempt::for_pod(plugin, setup, scene)?;
                plugin.call(hook, setup, attempt.scene(cluster, now), false)
            }
            _ => plugin.call(hook, setup, scene, false),
        }?;
        most.fuel = most.fuel.max(called.fuel as f64);
        most.memory = most.memory.max(called.memory as f64);
    }
    Ok(most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn linear_and_quadratic_growth_are_told_apart() {
        let limit = |cost: fn(f64) -> f64| extrapolate(1000, [250.0, 500.0, 1000.0].map(cost), 1e9);
        // 1e8 + 9e4 * 10,000 = 1e9
        assert!(limit(|nodes| 1e8 + 9e4 * nodes).abs_diff(10_000) <= 1);
        // 1e8 + 100 * 3,000^2 = 1e9
        assert!(limit(|nodes| 1e8 + 100.0 * nodes * nodes).abs_diff(3000) <= 1);
        assert_eq!(limit(|_| 1e8), LARGEST_FLEET);
        assert_eq!(limit(|nodes| nodes), LARGEST_FLEET);
    }
}
