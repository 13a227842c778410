//! Measures the time, fuel and memory of each hook, for `wasched plugin bench`.
//!
//! Every call is about all nodes, and no answer is reused. Only derived values are kept from the first call.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use wasched_cluster::{Cluster, Object, Scene};
use wasched_sandbox::{Called, Failure, Hook, Plugin, Setup};

use crate::group_attempt::GroupAttempt;

/// Unless `--calls` is given, a hook is called for about this long, and from `MIN_CALLS` to `MAX_CALLS` times.
const DEFAULT_DURATION: Duration = Duration::from_secs(1);
const MIN_CALLS: usize = 10;
const MAX_CALLS: usize = 10_000;

/// The cost of one hook. A call includes making and dropping its instance.
#[derive(Debug, Serialize)]
pub struct Cost {
    /// The hook's name.
    pub hook: &'static str,
    /// How many calls were made after the first.
    pub calls: usize,
    /// The time of the first call, which also pays for the host's indexes, and for faulting pages in.
    pub first_seconds: f64,
    /// The median time of the later calls.
    pub median_seconds: f64,
    /// The 99th percentile of the later calls' times.
    pub p99_seconds: f64,
    /// The most fuel that any call used.
    pub fuel: u64,
    /// The most memory that any call used, in bytes.
    pub memory: usize,
    /// Whether the hook promised independent rows.
    pub independent: bool,
}

/// A policy and what it is asked about.
pub struct Bench<'a> {
    /// The component.
    pub plugin: &'a Plugin,
    /// The policy's arguments, grants and budget.
    pub setup: &'a Setup,
    /// `filter` and `score` get every node of this cluster, and `reserve` gets the first feasible one.
    pub cluster: &'a Cluster,
    /// The pod being placed, which is in the cluster.
    pub pod: &'a Object,
    /// Seconds since 1970.
    pub now: i64,
    /// How often to call each hook after the first time.
    pub calls: Option<usize>,
}

impl Bench<'_> {
    /// Measures each of [`Hook::OF_PLACEMENT`] that the policy has.
    pub fn run(&self) -> Result<Vec<Cost>, (Hook, Failure)> {
        let Self { plugin, setup, cluster, pod, now, .. } = *self;
        let scene = Scene::new(cluster, pod, cluster.rows(), now);
        let mut costs = Vec::new();
        let mut capacity = Vec::new();
        let mut first_feasible = cluster.rows().first().copied();
        if plugin.has(Hook::Filter) {
            let (cost, verdicts) = self.measure(Hook::Filter, || plugin.filter(setup, scene, false))?;
            let position = |row: u32| cluster.positions()[row as usize] as usize;
            let passes = |row: &u32| verdicts.passes(position(*row), cluster.node(*row).name());
            first_feasible = cluster.rows().iter().copied().find(passes);
            let reported = |row| verdicts.capacity.get(position(row)).copied().unwrap_or(u32::MAX);
            capacity = (0..cluster.row_capacity() as u32).map(reported).collect();
            costs.push(cost);
        }
        if plugin.has(Hook::Score) {
            let scene = Scene { capacity: Some(&capacity), ..scene };
            costs.push(self.measure(Hook::Score, || plugin.score(setup, scene, false))?.0);
        }
        if let Some(row) = first_feasible.filter(|_| plugin.has(Hook::Reserve)) {
            let scene = Scene { batch: &Arc::from([row]), ..scene };
            costs.push(self.measure(Hook::Reserve, || plugin.reserve(setup, scene, false))?.0);
        }
        if plugin.has(Hook::Assign) {
            costs.push(self.measure(Hook::Assign, || plugin.call(Hook::Assign, setup, scene, false))?.0);
        }
        if plugin.has(Hook::Propose) {
            let attempt = GroupAttempt::for_pod(plugin, setup, scene).map_err(|failure| (Hook::Assign, failure))?;
            let scene = attempt.scene(cluster, now);
            costs.push(self.measure(Hook::Propose, || plugin.call(Hook::Propose, setup, scene, false))?.0);
        }
        Ok(costs)
    }

    /// Returns the hook's cost, and its first answer.
    fn measure<T>(
        &self,
        hook: Hook,
        call: impl Fn() -> Result<Called<T>, Failure>,
    ) -> Result<(Cost, T), (Hook, Failure)> {
        let timed = || {
            let started = Instant::now();
            call().map(|called| (started.elapsed().as_secs_f64(), called)).map_err(|failure| (hook, failure))
        };
        let (first_seconds, Called { answer, independent, mut fuel, mut memory, .. }) = timed()?;
        let started = Instant::now();
        let mut times = Vec::new();
        let is_enough = |made: usize| match self.calls {
            Some(wanted) => made >= wanted.max(1),
            None => made >= MAX_CALLS || (made >= MIN_CALLS && started.elapsed() >= DEFAULT_DURATION),
        };
        while !is_enough(times.len()) {
            let (seconds, called) = timed()?;
            fuel = fuel.max(called.fuel);
            memory = memory.max(called.memory);
            times.push(seconds);
        }
        times.sort_by(f64::total_cmp);
        let calls = times.len();
        let cost = Cost {
            hook: hook.name(),
            calls,
            first_seconds,
            median_seconds: times[calls / 2],
            p99_seconds: times[calls * 99 / 100],
            fuel,
            memory,
            independent,
        };
        Ok((cost, answer))
    }
}
