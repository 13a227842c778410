//! What is said and done about a pod that fits nowhere, and what it then waits for.

use std::collections::BTreeSet;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use wasched_cluster::{Cluster, Key, PodClaim, PodRead, Reads};
use wasched_sandbox::printable;

use crate::consultation::Consultation;
use crate::cycle::Cycle;
use crate::decision::{Nomination, Pending, PendingKind};
use crate::failure::PolicyFailure;
use crate::feasibility::{Feasibility, Rejected, curable_rows};
use crate::message::{count_reasons, summary, with_tenant_rejections};
use crate::policy::Policy;
use crate::preempt::{Finding, Search, preempt};
use crate::recheck::recheck;
use crate::rows::Rows;
use crate::shared_waits::SharedWaits;
use crate::spared::Spared;
use crate::tenant_rejection::TenantRejection;
use crate::victims::Obstacle;
use crate::wait::{Rejecter, Wait, WakeRule};

/// A wake rule has a set of rows for each cause. For a predicate with more causes, any touch ends the wait instead.
const MAX_KEPT_CAUSES: usize = 16;
/// Likewise if its reasons and names of nodes take up more than this, since every parked group would keep them.
const MAX_KEPT_TEXT_BYTES: usize = 16 << 10;
/// Pods whose predicates ask more questions than this about them wait alone.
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
        // The pod may then fit elsewhere, so nobody is evicted yet.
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
    let finding = preempt(cycle, cluster, feasibility, &curable, spared, is_known_to_fail);
    let has_victims = matches!(finding.nomination, Nomination::Node { .. });

    let has_answered = |failure: &PolicyFailure| {
        feasibility.answers.iter().any(|(runner, _)| Arc::ptr_eq(cycle.policy(*runner), &failure.policy))
    };
    let wait = match shared.filter(|_| !has_victims) {
        // Such a predicate has failed in a trial, which leaves no record of what it would have read.
        _ if cycle.failures.iter().any(has_answered) => Wait::Backoff,
        // The change that would end the wait may have come while the worker was answering.
        _ if cycle.consultation.as_ref().is_some_and(Consultation::has_old_verdict) => Wait::Backoff,
        Some(rule) => Wait::Change(rule),
        None => {
            let mut rule = wake_rule(cycle, cluster, feasibility, &rejected, &curable, &finding);
            let is_complete = cycle.failures.is_empty() && !matches!(finding.search, Search::CutShort(_));
            rule.pod_reads.take_if(|_| !may_share || has_victims || !is_complete);
            waits.add(cycle.pod, cluster, &cycle.plan.predicates, rule)
        }
    };
    let (policies, tenant_rejections) = rejecters(cycle, &rejected);
    let why = with_tenant_rejections(&summary, &tenant_rejections);
    let message = match &feasibility.veto {
        _ if cluster.node_count() == 0 => summary.clone(),
        // kube-scheduler ends its message so when a PreFilter rejects the pod for good, and tools match on it.
        Some(veto) if !veto.cause.preemption_may_help => format!("{why} not found"),
        _ => format!("{why} {}", finding.note),
    };
    Pending {
        kind: PendingKind::Unschedulable,
        summary,
        message,
        reasons,
        policies,
        tenant_rejections,
        awaited: None,
        nomination: finding.nomination,
        deallocation: None,
        wait,
    }
}

/// The policies that rejected nodes, and what those that are a tenant's had against the pod.
pub fn rejecters(cycle: &Cycle, rejected: &[Rejected]) -> (Vec<Arc<Policy>>, Vec<TenantRejection>) {
    let runners: BTreeSet<usize> = rejected.iter().map(|group| group.objection.runner).collect();
    let tenant_rejection = |&runner: &usize| {
        let own = rejected.iter().filter(|group| group.objection.runner == runner);
        let groups = own.map(|group| (&group.objection.cause.reasons[..], group.rows.len()));
        TenantRejection::new(cycle.policy(runner), groups)
    };
    let policies = runners.iter().map(|&runner| cycle.policy(runner).clone()).collect();
    (policies, runners.iter().filter_map(tenant_rejection).collect())
}

/// The first suggestion of a predicate that is the reason for some node.
pub fn claim_to_deallocate(
    cycle: &Cycle,
    cluster: &Cluster,
    feasibility: &Feasibility,
    rejected: &[Rejected],
) -> Option<Key> {
    let index = feasibility.answers.iter().find_map(|(runner, reply)| {
        reply.answer.deallocation.filter(|_| rejected.iter().any(|group| group.objection.runner == *runner))
    })?;
    PodClaim::all_of(cycle.pod, cluster).into_iter().nth(index as usize).map(|claim| claim.key)
}

fn wake_rule(
    cycle: &Cycle,
    cluster: &Cluster,
    feasibility: &Feasibility,
    rejected: &[Rejected],
    curable: &Rows,
    finding: &Finding,
) -> WakeRule {
    let is_nominated = cycle.nominated_row(cluster).is_some() || matches!(finding.nomination, Nomination::Node { .. });
    let (obstacles, beyond_preemption) = match &finding.search {
        Search::Done(obstacles) | Search::CutShort(obstacles) => (&obstacles[..], Some(curable.bits().clone())),
        Search::NotAllowed | Search::Blocked => (&[][..], None),
    };
    let has_lower = cluster.lowest_priority().is_some_and(|lowest| lowest < cycle.pod.pod().priority);
    let mut rule = WakeRule {
        tick: cluster.tick(),
        pod_reads: pod_reads(feasibility, obstacles),
        is_vetoed: feasibility.veto.is_some() && cluster.node_count() > 0,
        has_left_room: !feasibility.nominees.is_empty(),
        nominated_with: is_nominated.then(|| cycle.pod.pod().priority),
        beyond_preemption,
        groups: finding.protected_gangs.clone(),
        ..WakeRule::default()
    };
    for (&row, refusal) in &feasibility.refused_with_nominees {
        match rule.on_touch_of_own_rows.last_mut() {
            _ if !refusal.independent => rule.on_any_touch.push(refusal.reads.clone()),
            Some((reads, rows)) if Arc::ptr_eq(reads, &refusal.reads) => rows.grow_and_insert(row as usize),
            _ => rule.on_touch_of_own_rows.push((refusal.reads.clone(), FixedBitSet::from_iter([row as usize]))),
        }
    }
    for (runner, reply) in &feasibility.answers {
        let policy = cycle.policy(*runner);
        let refused: Vec<_> =
            rejected.iter().filter(|group| group.is_by_row && group.objection.runner == *runner).collect();
        let own_obstacles: Vec<_> = obstacles.iter().filter(|obstacle| obstacle.runner == *runner).collect();
        let mut reads = reply.reads.clone();
        for run in own_obstacles.chunk_by(|left, right| Arc::ptr_eq(&left.reads, &right.reads)) {
            Arc::make_mut(&mut reads).join(&run[0].reads);
        }
        let speaks_of_whole_pod = reply.answer.veto.is_some() || reply.answer.only.is_some();
        let refuses_rows = !refused.is_empty() || !own_obstacles.is_empty();
        let is_independent = reply.independent && own_obstacles.iter().all(|obstacle| obstacle.independent);
        // Any node that it refuses, though another was the first to, may be all that stands in the way of preemption.
        let bars_preemption =
            has_lower && !policy.privileges().takes_part_in_preemption && !reply.answer.rejected.is_clear();
        let is_large = refused.len() > MAX_KEPT_CAUSES || reply.answer.text_bytes() > MAX_KEPT_TEXT_BYTES;
        // Only an attempt can be put off until a worker has answered, so such a policy is not asked about a wait.
        let can_be_rechecked = is_independent && !is_large && !policy.plugin.runs_in_worker();
        let wakes_on_any_touch = (speaks_of_whole_pod || refuses_rows) && !can_be_rechecked;
        if wakes_on_any_touch || bars_preemption || matches!(finding.search, Search::Blocked) {
            rule.on_any_touch.push(reads);
            continue;
        }
        if speaks_of_whole_pod {
            rule.on_touch_of_all_rows.push(reads.clone());
            rule.only.extend(reply.answer.only.clone());
        }
        if refuses_rows {
            let set_of = |group: &Rejected| group.rows.iter().map(|&row| row as usize).collect::<FixedBitSet>();
            let causes: Vec<_> = refused.iter().map(|group| (group.objection.cause.clone(), set_of(group))).collect();
            let mut rows: FixedBitSet = own_obstacles.iter().map(|obstacle| obstacle.row as usize).collect();
            causes.iter().for_each(|(_, refused)| rows.union_with(refused));
            rule.rejecters.push(Rejecter { policy: policy.clone(), reads, causes, rows });
        }
    }
    rule
}

/// Every question about the pod that its outcome rests on. `None` if a call read something that cannot be tracked.
pub fn pod_reads(feasibility: &Feasibility, obstacles: &[Obstacle]) -> Option<Vec<PodRead>> {
    let mut all: Vec<&Arc<Reads>> = feasibility.answers.iter().map(|(_, reply)| &reply.reads).collect();
    all.extend(feasibility.refused_with_nominees.values().map(|refusal| &refusal.reads));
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
