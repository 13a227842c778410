//! The order of a cycle's steps, from its first predicate to its outcome.

use std::sync::Arc;

use wasched_cluster::{Cluster, Row};

use crate::cycle::Cycle;
use crate::decision::{Outcome, Pending, PendingKind, Placement};
use crate::failure::Halt;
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
    let outcome = run_steps(cycle, cluster, spared, waits, &mut results).unwrap_or_else(|halt| {
        let mut pending = Pending::new(PendingKind::PolicyFailed, cycle.message_of(&halt), Wait::Backoff);
        if let Halt::Failed(failure) = halt {
            pending.policies.push(failure.policy);
        }
        Outcome::Pending(pending)
    });
    (outcome, results)
}

fn run_steps(
    cycle: &mut Cycle,
    cluster: &mut Cluster,
    spared: &Spared,
    waits: &mut SharedWaits,
    results: &mut StepResults,
) -> Result<Outcome, Halt> {
    let feasibility = results.feasibility.insert(filter(cycle, cluster)?);
    // As in kube-scheduler, a pod goes to the node that was cleared for it without looking further.
    if let Some(row) = cycle.nominated_row(cluster).filter(|&row| feasibility.feasible.contains(row)) {
        feasibility.feasible = Rows::of(cluster, [row]);
    }
    if feasibility.feasible.count() == 0 {
        return Ok(Outcome::Pending(unschedulable(cycle, cluster, feasibility, spared, waits)));
    }
    let narrowed = cycle.consultation.as_mut().map(|consultation| consultation.narrow(&feasibility.feasible));
    let offered = narrowed.as_ref().unwrap_or(&feasibility.feasible);
    let best = match offered.bits().minimum() {
        Some(only) if offered.count() == 1 => only as Row,
        _ => {
            let ranking = results.ranking.insert(score(cycle, cluster, offered, &feasibility.capacity)?);
            ranking.pick(cluster, offered, &mut cycle.rng)
        }
    };
    let row = cycle.consultation.as_mut().map_or(best, |consultation| consultation.choose(best, offered));
    let placement = place_on(cycle, cluster, row, feasibility)?;
    try_shadows(cycle, cluster, best, offered, &feasibility.capacity, results.ranking.as_ref())?;
    Ok(Outcome::Placed(placement))
}

/// Runs the reservers for a node that has passed the predicates.
pub fn place_on(cycle: &mut Cycle, cluster: &Cluster, row: Row, feasibility: &Feasibility) -> Result<Placement, Halt> {
    let effects = reserve(cycle, cluster, row)?;
    let mut policies = cycle.plan.added.clone();
    policies.retain(|policy| !cycle.failures.iter().any(|failure| Arc::ptr_eq(&failure.policy, policy)));
    let node = cluster.node(row).name().to_owned();
    Ok(Placement { node, effects, feasible: feasibility.feasible.count(), policies })
}
