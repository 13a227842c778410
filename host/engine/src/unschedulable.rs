//! Builds the outcome for a pod that fits nowhere: its message, its preemption, and the changes that it waits for.

use std::collections::BTreeSet;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use wasched_cluster::{Cluster, Key, PodClaim, PodRead, Reads};
use wasched_sandbox::printable;

use crate::cycle::Cycle;
use crate::decision::{Nomination, Pending, PendingKind};
use crate::failure::PolicyFailure;
use crate::feasibility::{Feasibility, RejectedNodes, curable_rows};
use crate::message::{count_reasons, summary, with_tenant_rejections};
use crate::policy::Policy;
use crate::preempt::{PreemptionResult, SearchExtent, preempt};
use crate::recheck::recheck;
use crate::rows::Rows;
use crate::shared_waits::SharedWaits;
use crate::spared::Spared;
use crate::tenant_rejection::TenantRejection;
use crate::victims::Obstacle;
use crate::wait::{Rejecter, Wait, WakeRule};
use crate::worker_calls::WorkerCalls;

/// A wake rule has a set of rows for each cause. For a predicate with more causes, any touch ends the wait instead.
const MAX_KEPT_CAUSES: usize = 16;
/// The same holds if the predicate's reasons and node names take more memory than this, since every parked group would
/// keep them.
const MAX_KEPT_TEXT_BYTES: usize = 16 << 10;
/// A pod shares no wait if its predicates ask more questions about it than this.
const MAX_SHARED_POD_READS: usize = 256;

pub fn unschedulable(
    cycle: &mut Cycle,
    cluster: &mut Cluster,
    feasibility: &Feasibility,
    spared: &Spared,
    waits: &mut SharedWaits,
) -> Pending {
    let rejected = feasibility.rejected(cluster);
    let reasons = count_reasons(&rejected);
    let summary = summary(cluster.node_count(), feasibility.veto.as_ref(), &reasons);
    if let Some(claim) = claim_to_deallocate(cycle, cluster, feasibility, &rejected) {
        // The pod may fit elsewhere after the deallocation, so no pod is evicted yet.
        let message = format!("{summary} ResourceClaim {} is deallocated for another try.", printable(&claim.name));
        let pending = Pending::new(PendingKind::Unschedulable, summary, Wait::Edit);
        return Pending { message, reasons, deallocation: Some(claim), ..pending };
    }
    let curable = curable_rows(cluster, &rejected);

    let may_share = cycle.pod.pod().nominated_node.is_none() && *spared == Spared::Nowhere && cycle.failures.is_empty();
    let shared = if may_share { waits.find(cycle, cluster) } else { None };
    let shared = shared.filter(|rule| {
        let mut rule = rule.borrow_mut();
        recheck(cycle, cluster, &mut rule);
        !rule.is_over && rule.beyond_preemption.as_ref().is_none_or(|known| curable.bits().is_subset(known))
    });
    let is_known_to_fail =
        cycle.mode.reuse && shared.as_ref().is_some_and(|rule| rule.borrow().beyond_preemption.is_some());
    let preemption = preempt(cycle, cluster, feasibility, &curable, spared, is_known_to_fail);
    let has_victims = matches!(preemption.nomination, Nomination::Node { .. });

    let has_answered = |failure: &PolicyFailure| {
        feasibility.answers.iter().any(|(runner, _)| Arc::ptr_eq(cycle.policy(*runner), &failure.policy))
    };
    let wait = match shared.filter(|_| !has_victims) {
        // A predicate that answered and then failed did so in a trial, which leaves no record of what it would have
        // read.
        _ if cycle.failures.iter().any(has_answered) => Wait::Backoff,
        // The change that would end the wait may have come while the worker was answering.
        _ if cycle.worker_calls.as_ref().is_some_and(WorkerCalls::has_old_verdict) => Wait::Backoff,
        Some(rule) => Wait::Change(rule),
        None => {
            let mut rule = wake_rule(cycle, cluster, feasibility, &rejected, &curable, &preemption);
            let is_complete = cycle.failures.is_empty() && !matches!(preemption.search, SearchExtent::CutShort(_));
            if !may_share || has_victims || !is_complete {
                rule.pod_reads = None;
            }
            waits.add(cycle.pod, cluster, &cycle.plan.predicates, rule)
        }
    };
    let (policies, tenant_rejections) = rejecters(cycle, &rejected);
    let why = with_tenant_rejections(&summary, &tenant_rejections);
    let message = match &feasibility.veto {
        _ if cluster.node_count() == 0 => summary.clone(),
        // kube-scheduler's message ends in " not found" when a PreFilter plugin rejects the whole pod and no eviction
        // could help. Tools match on that, so it is kept.
        Some(veto) if !veto.cause.preemption_may_help => format!("{why} not found"),
        _ => format!("{why} {}", preemption.note),
    };
    Pending {
        kind: PendingKind::Unschedulable,
        summary,
        message,
        reasons,
        policies,
        tenant_rejections,
        awaited: None,
        nomination: preemption.nomination,
        deallocation: None,
        wait,
    }
}

/// The policies that rejected nodes, and a summary of the reasons of each tenant's policy among them.
pub fn rejecters(cycle: &Cycle, rejected: &[RejectedNodes]) -> (Vec<Arc<Policy>>, Vec<TenantRejection>) {
    let runners: BTreeSet<usize> = rejected.iter().map(|group| group.rejected_by.runner).collect();
    let tenant_rejection = |&runner: &usize| {
        let own = rejected.iter().filter(|group| group.rejected_by.runner == runner);
        let groups = own.map(|group| (&group.rejected_by.cause.reasons[..], group.rows.len()));
        TenantRejection::new(cycle.policy(runner), groups)
    };
    let policies = runners.iter().map(|&runner| cycle.policy(runner).clone()).collect();
    (policies, runners.iter().filter_map(tenant_rejection).collect())
}

/// The first claim that a predicate suggests deallocating, among the predicates that are reported for some node.
pub fn claim_to_deallocate(
    cycle: &Cycle,
    cluster: &Cluster,
    feasibility: &Feasibility,
    rejected: &[RejectedNodes],
) -> Option<Key> {
    let index = feasibility.answers.iter().find_map(|(runner, reply)| {
        reply.answer.deallocation.filter(|_| rejected.iter().any(|group| group.rejected_by.runner == *runner))
    })?;
    PodClaim::all_of(cycle.pod, cluster).into_iter().nth(index as usize).map(|claim| claim.key)
}

fn wake_rule(
    cycle: &Cycle,
    cluster: &Cluster,
    feasibility: &Feasibility,
    rejected: &[RejectedNodes],
    curable: &Rows,
    preemption: &PreemptionResult,
) -> WakeRule {
    let is_nominated =
        cycle.nominated_row(cluster).is_some() || matches!(preemption.nomination, Nomination::Node { .. });
    let (obstacles, beyond_preemption) = match &preemption.search {
        SearchExtent::Done(obstacles) | SearchExtent::CutShort(obstacles) => {
            (&obstacles[..], Some(curable.bits().clone()))
        }
        SearchExtent::NotAllowed | SearchExtent::Blocked => (&[][..], None),
    };
    let has_lower = cluster.lowest_priority().is_some_and(|lowest| lowest < cycle.pod.pod().priority);
    let mut rule = WakeRule {
        tick: cluster.tick(),
        pod_reads: pod_reads(feasibility, obstacles),
        is_vetoed: feasibility.veto.is_some() && cluster.node_count() > 0,
        has_left_room: !feasibility.nominees.is_empty(),
        nominated_with: is_nominated.then(|| cycle.pod.pod().priority),
        beyond_preemption,
        groups: preemption.protected_gangs.clone(),
        ..WakeRule::default()
    };
    for (&row, rejection) in &feasibility.rejected_with_nominees {
        match rule.on_touch_of_own_rows.last_mut() {
            _ if !rejection.independent => rule.on_any_touch.push(rejection.reads.clone()),
            Some((reads, rows)) if Arc::ptr_eq(reads, &rejection.reads) => rows.grow_and_insert(row as usize),
            _ => rule.on_touch_of_own_rows.push((rejection.reads.clone(), FixedBitSet::from_iter([row as usize]))),
        }
    }
    for (runner, reply) in &feasibility.answers {
        let policy = cycle.policy(*runner);
        let own_rejected: Vec<_> =
            rejected.iter().filter(|group| group.is_by_row && group.rejected_by.runner == *runner).collect();
        let own_obstacles: Vec<_> = obstacles.iter().filter(|obstacle| obstacle.runner == *runner).collect();
        let mut reads = reply.reads.clone();
        for run in own_obstacles.chunk_by(|left, right| Arc::ptr_eq(&left.reads, &right.reads)) {
            Arc::make_mut(&mut reads).join(&run[0].reads);
        }
        let has_whole_pod_verdict = reply.answer.veto.is_some() || reply.answer.only.is_some();
        let rejects_rows = !own_rejected.is_empty() || !own_obstacles.is_empty();
        let is_independent = reply.independent && own_obstacles.iter().all(|obstacle| obstacle.independent);
        // Any node that a tenant's policy rejects may block preemption, even if another policy was the first to reject
        // it.
        let bars_preemption =
            has_lower && !policy.privileges().takes_part_in_preemption && !reply.answer.rejected.is_clear();
        let is_large = own_rejected.len() > MAX_KEPT_CAUSES || reply.answer.text_bytes() > MAX_KEPT_TEXT_BYTES;
        // Only an attempt can wait for a worker, so a recheck never calls a policy that runs in one.
        let can_be_rechecked = is_independent && !is_large && !policy.plugin.runs_in_worker();
        let wakes_on_any_touch = (has_whole_pod_verdict || rejects_rows) && !can_be_rechecked;
        if wakes_on_any_touch || bars_preemption || matches!(preemption.search, SearchExtent::Blocked) {
            rule.on_any_touch.push(reads);
            continue;
        }
        if has_whole_pod_verdict {
            rule.on_touch_of_all_rows.push(reads.clone());
            rule.only.extend(reply.answer.only.clone());
        }
        if rejects_rows {
            let set_of = |group: &RejectedNodes| group.rows.iter().map(|&row| row as usize).collect::<FixedBitSet>();
            let causes: Vec<_> =
                own_rejected.iter().map(|group| (group.rejected_by.cause.clone(), set_of(group))).collect();
            let mut rows: FixedBitSet = own_obstacles.iter().map(|obstacle| obstacle.row as usize).collect();
            causes.iter().for_each(|(_, own_rejected)| rows.union_with(own_rejected));
            rule.rejecters.push(Rejecter { policy: policy.clone(), reads, causes, rows });
        }
    }
    rule
}

/// Every question about the pod that its outcome rests on. `None` if a call read something that cannot be tracked.
pub fn pod_reads(feasibility: &Feasibility, obstacles: &[Obstacle]) -> Option<Vec<PodRead>> {
    let mut all: Vec<&Arc<Reads>> = feasibility.answers.iter().map(|(_, reply)| &reply.reads).collect();
    all.extend(feasibility.rejected_with_nominees.values().map(|rejection| &rejection.reads));
    all.extend(obstacles.iter().map(|obstacle| &obstacle.reads));
    all.dedup_by(|left, right| Arc::ptr_eq(left, right));
    let mut questions = SharedWaits::HOST_READS.to_vec();
    for reads in all {
        if reads.is_untracked() || questions.len() > MAX_SHARED_POD_READS {
            return None;
        }
        for question in reads.of_pod() {
            if !questions.contains(question) {
                questions.push(question.clone());
            }
        }
    }
    Some(questions)
}
