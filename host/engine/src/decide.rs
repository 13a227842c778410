//! The order of a cycle's steps, from its first predicate to its outcome.

use std::sync::Arc;

use wasched_cluster::{Cluster, Effect, PodClaim, Row, kind};
use wasched_sandbox::printable;

use crate::comparison::compare_candidates;
use crate::cycle::Cycle;
use crate::decision::{Outcome, Pending, PendingKind, Placement};
use crate::explain::{Scoring, StepResults};
use crate::failure::Halt;
use crate::feasibility::Feasibility;
use crate::filter::filter;
use crate::reserve::reserve;
use crate::rows::Rows;
use crate::score::score;
use crate::shadow::try_shadows;
use crate::shared_waits::SharedWaits;
use crate::spared::Spared;
use crate::unschedulable::unschedulable;
use crate::wait::Wait;

pub fn decide(
    cycle: &mut Cycle,
    cluster: &mut Cluster,
    spared: &Spared,
    waits: &mut SharedWaits,
) -> (Outcome, StepResults) {
    let mut results = StepResults::default();
    let outcome = run_steps(cycle, cluster, spared, waits, &mut results)
        .unwrap_or_else(|halt| Outcome::Pending(pending_after(cycle, halt)));
    cycle.by_candidates.clone_from(&cycle.plan.candidates);
    (outcome, results)
}

/// The outcome for a pod whose cycle has ended early.
pub fn pending_after(cycle: &Cycle, halt: Halt) -> Pending {
    let mut pending = Pending::new(PendingKind::PolicyFailed, cycle.message_of(&halt), Wait::Backoff);
    match halt {
        Halt::Failed(failure) => pending.policies.push(failure.policy),
        Halt::Aborted(policy, _) => pending.policies.push(policy),
        Halt::Unallocated(_) => pending.kind = PendingKind::Unsupported,
        Halt::AwaitsWorker => {}
    }
    pending
}

fn run_steps(
    cycle: &mut Cycle,
    cluster: &mut Cluster,
    spared: &Spared,
    waits: &mut SharedWaits,
    results: &mut StepResults,
) -> Result<Outcome, Halt> {
    let feasibility = results.feasibility.insert(find_feasible(cycle, cluster)?);
    if feasibility.feasible.count() == 0 {
        if cycle.past.is_none() {
            compare_candidates(cycle, cluster, None)?;
        }
        return Ok(Outcome::Pending(unschedulable(cycle, cluster, feasibility, spared, waits)));
    }
    place_on_best(cycle, cluster, feasibility, &mut results.scoring).map(Outcome::Placed)
}

/// The first half of a cycle, which finds the feasible nodes.
pub fn find_feasible(cycle: &mut Cycle, cluster: &mut Cluster) -> Result<Feasibility, Halt> {
    // No pod may be evicted for a pod that could not be given its devices afterwards.
    let reads_claims = |&runner: &usize| cycle.policy(runner).plugin.description().kinds.contains(kind::RESOURCE_CLAIM);
    if !cycle.pod.pod().resource_claims.is_empty() && !cycle.plan.reservers.iter().any(reads_claims) {
        check_claims_are_reserved(cycle, cluster, &[])?;
    }
    let mut feasibility = filter(cycle, cluster)?;
    feasibility.keep_to_nominated(cycle.nominated_row(cluster), cluster);
    Ok(feasibility)
}

/// The second half of a cycle, which scores, picks and reserves. There must be a feasible node.
pub fn place_on_best(
    cycle: &mut Cycle,
    cluster: &mut Cluster,
    feasibility: &Feasibility,
    scoring: &mut Scoring,
) -> Result<Placement, Halt> {
    scoring.narrowed = narrow(cycle, cluster, &feasibility.feasible);
    let offered = scoring.narrowed.as_ref().unwrap_or(&feasibility.feasible);
    let best = match offered.bits().minimum() {
        Some(only) if offered.count() == 1 => only as Row,
        _ => {
            let ranking = scoring.ranking.insert(score(cycle, cluster, offered, &feasibility.capacity)?);
            ranking.pick(cluster, offered, &mut cycle.rng)
        }
    };
    let row = choose(cycle, cluster, best, offered);
    let placement = place_on(cycle, cluster, row, feasibility)?;
    // A replay repeats only the decision. The results of shadows and candidates are in the recording.
    if cycle.past.is_none() {
        try_shadows(cycle, cluster, best, offered, &feasibility.capacity, scoring.ranking.as_ref())?;
        compare_candidates(cycle, cluster, Some(best))?;
    }
    Ok(placement)
}

/// The nodes to score, leaving out those that became feasible while a worker was being asked. `None` means all feasible
/// nodes.
fn narrow(cycle: &mut Cycle, cluster: &Cluster, feasible: &Rows) -> Option<Rows> {
    let Some(worker_calls) = &mut cycle.worker_calls else { return cycle.past?.offered(feasible, cluster) };
    let offered = worker_calls.narrow(feasible);
    let withheld = feasible.bits().difference(offered.bits());
    cycle.circumstances.withheld = withheld.map(|row| cluster.node(row as Row).name().to_owned()).collect();
    Some(offered)
}

/// `best`, unless a worker has been asked to reserve another node.
fn choose(cycle: &mut Cycle, cluster: &Cluster, best: Row, offered: &Rows) -> Row {
    let name = |row| cluster.node(row).name();
    let Some(worker_calls) = &mut cycle.worker_calls else {
        // If a replay with other policies finds another best node, that node is the replay's answer.
        let past = cycle.past.and_then(|past| past.chosen.as_ref()).filter(|(_, best_then)| best_then == name(best));
        let chosen = past.and_then(|(chosen, _)| cluster.row_of(chosen));
        return chosen.filter(|&row| offered.contains(row)).unwrap_or(best);
    };
    let row = worker_calls.choose(best, offered);
    cycle.circumstances.chosen = (row != best).then(|| (name(row).to_owned(), name(best).to_owned()));
    row
}

/// Runs the reservers for a node that has passed the predicates.
pub fn place_on(cycle: &mut Cycle, cluster: &Cluster, row: Row, feasibility: &Feasibility) -> Result<Placement, Halt> {
    let effects = reserve(cycle, cluster, row)?;
    check_claims_are_reserved(cycle, cluster, &effects)?;
    let mut policies = cycle.plan.added.clone();
    policies.retain(|policy| !cycle.failures.iter().any(|failure| Arc::ptr_eq(&failure.policy, policy)));
    let node = cluster.node(row).name().to_owned();
    Ok(Placement { node, effects, feasible: feasibility.feasible.count(), policies })
}

/// The kubelet would never start a pod for which one of its ResourceClaims is not reserved.
fn check_claims_are_reserved(cycle: &Cycle, cluster: &Cluster, effects: &[Effect]) -> Result<(), Halt> {
    let is_reserved =
        |claim: &PodClaim| effects.iter().filter_map(Effect::on_resource_claim).any(|effect| effect.claim == claim.key);
    let unreserved = PodClaim::all_of(cycle.pod, cluster).into_iter().find(|claim| !is_reserved(claim));
    unreserved.map_or(Ok(()), |claim| Err(Halt::Unallocated(printable(&claim.key.name))))
}
