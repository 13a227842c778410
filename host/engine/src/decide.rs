//! The order of a cycle's steps, from its first predicate to its outcome.

use std::sync::Arc;

use wasched_cluster::{Cluster, Row};

use crate::cycle::Cycle;
use crate::decision::{Outcome, Pending, PendingKind, Placement};
use crate::failure::PolicyFailure;
use crate::feasibility::Feasibility;
use crate::filter::filter;
use crate::preempt::Spared;
use crate::reserve::reserve;
use crate::rows::Rows;
use crate::score::{Ranking, score};
use crate::shadow::try_shadows;
use crate::shared_waits::SharedWaits;
use crate::unschedulable::unschedulable;
use crate::wait::Wait;

/// What the steps found, as far as they were reached.
#[derive(Default)]
pub struct StepResults {
    pub feasibility: Option<Feasibility>,
    pub ranking: Option<Ranking>,
}

pub fn decide(
    cycle: &mut Cycle,
    cluster: &mut Cluster,
    spared: &Spared,
    waits: &mut SharedWaits,
) -> (Outcome, StepResults) {
    let mut results = StepResults::default();
    let outcome = run_steps(cycle, cluster, spared, waits, &mut results).unwrap_or_else(|failure| {
        let pending = Pending::new(PendingKind::PolicyFailed, cycle.message_of(&failure), Wait::Backoff);
        Outcome::Pending(Pending { policies: vec![failure.policy], ..pending })
    });
    (outcome, results)
}

fn run_steps(
    cycle: &mut Cycle,
    cluster: &mut Cluster,
    spared: &Spared,
    waits: &mut SharedWaits,
    results: &mut StepResults,
) -> Result<Outcome, PolicyFailure> {
    let feasibility = results.feasibility.insert(filter(cycle, cluster)?);
    // As in kube-scheduler, a pod goes to the node that was cleared for it without looking further.
    if let Some(row) = cycle.nominated_row(cluster).filter(|&row| feasibility.feasible.contains(row)) {
        feasibility.feasible = Rows::of(cluster, [row]);
    }
    let Some(first) = feasibility.feasible.bits().minimum() else {
        return Ok(Outcome::Pending(unschedulable(cycle, cluster, feasibility, spared, waits)));
    };
    let mut row = first as Row;
    if feasibility.feasible.count() > 1 {
        let ranking = results.ranking.insert(score(cycle, cluster, &feasibility.feasible, &feasibility.capacity)?);
        row = ranking.pick(cluster, &feasibility.feasible, &mut cycle.rng);
    }
    let placement = place_on(cycle, cluster, row, feasibility)?;
    try_shadows(cycle, cluster, row, feasibility, results.ranking.as_ref());
    Ok(Outcome::Placed(placement))
}

/// Runs the reservers for a node that has passed the predicates.
pub fn place_on(
    cycle: &mut Cycle,
    cluster: &Cluster,
    row: Row,
    feasibility: &Feasibility,
) -> Result<Placement, PolicyFailure> {
    let effects = reserve(cycle, cluster, row)?;
    let mut policies = cycle.plan.added.clone();
    policies.retain(|policy| !cycle.failures.iter().any(|failure| Arc::ptr_eq(&failure.policy, policy)));
    let node = cluster.node(row).name().to_owned();
    Ok(Placement { node, effects, feasible: feasibility.feasible.count(), policies })
}
