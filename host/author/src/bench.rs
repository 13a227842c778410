//! What each hook of a policy costs: fresh calls about every node, with nothing reused.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use wasched_cluster::{Cluster, Object, Scene};
use wasched_sandbox::{Called, Failure, Hook, Plugin, Setup};

use crate::attempt::Attempt;

/// Without a number of calls, a hook is called for about this long, and within these bounds.
const PATIENCE: Duration = Duration::from_secs(1);
const FEWEST_CALLS: usize = 10;
const MOST_CALLS: usize = 10_000;

/// The cost of one hook. A call includes making and dropping its instance.
#[derive(Debug, Serialize)]
pub struct Cost {
    /// The hook's name.
    pub hook: &'static str,
    /// The calls after the first.
    pub calls: usize,
    /// The first call also pays for the host's indexes, and for faulting pages in.
    pub first_seconds: f64,
    /// Of the later calls.
    pub median_seconds: f64,
    /// Of the later calls.
    pub p99_seconds: f64,
    /// The most that any call used.
    pub fuel: u64,
    /// The most that any call used, in bytes.
    pub memory: usize,
    /// Whether it promised independent rows.
    pub independent: bool,
}

/// A policy and what it is asked about.
pub struct Bench<'a> {
    /// The component.
    pub plugin: &'a Plugin,
    /// Its arguments and budget.
    pub setup: &'a Setup,
    /// Every node of this is filtered and scored, and the first is reserved.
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
        let mut feasible = cluster.rows().first().copied();
        if plugin.has(Hook::Filter) {
            let (cost, verdicts) = self.measure(Hook::Filter, || plugin.filter(setup, scene, false))?;
            let position = |row: u32| cluster.positions()[row as usize] as usize;
            let passes = |row: &u32| verdicts.passes(position(*row), cluster.node(*row).name());
            feasible = cluster.rows().iter().copied().find(passes);
            let reported = |row| verdicts.capacity.get(position(row)).copied().unwrap_or(u32::MAX);
            capacity = (0..cluster.row_capacity() as u32).map(reported).collect();
            costs.push(cost);
        }
        if plugin.has(Hook::Score) {
            let scene = Scene { capacity: Some(&capacity), ..scene };
            costs.push(self.measure(Hook::Score, || plugin.score(setup, scene, false))?.0);
        }
        if let Some(row) = feasible.filter(|_| plugin.has(Hook::Reserve)) {
            let scene = Scene { batch: &Arc::from([row]), ..scene };
            costs.push(self.measure(Hook::Reserve, || plugin.reserve(setup, scene, false))?.0);
        }
        if plugin.has(Hook::Assign) {
            costs.push(self.measure(Hook::Assign, || plugin.call(Hook::Assign, setup, scene, false))?.0);
        }
        if plugin.has(Hook::Propose) {
            let attempt = Attempt::for_pod(plugin, setup, scene).map_err(|failure| (Hook::Assign, failure))?;
            let scene = attempt.scene(cluster, now);
            costs.push(self.measure(Hook::Propose, || plugin.call(Hook::Propose, setup, scene, false))?.0);
        }
        Ok(costs)
    }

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
        let (started, mut times) = (Instant::now(), Vec::new());
        let is_enough = |made: usize| match self.calls {
            Some(wanted) => made >= wanted.max(1),
            None => made >= MOST_CALLS || made >= FEWEST_CALLS && started.elapsed() >= PATIENCE,
        };
        while !is_enough(times.len()) {
            let (seconds, called) = timed()?;
            (fuel, memory) = (fuel.max(called.fuel), memory.max(called.memory));
            times.push(seconds);
        }
        times.sort_by(f64::total_cmp);
        let (calls, hook) = (times.len(), hook.name());
        let (median_seconds, p99_seconds) = (times[calls / 2], times[calls * 99 / 100]);
        Ok((Cost { hook, calls, first_seconds, median_seconds, p99_seconds, fuel, memory, independent }, answer))
    }
}
