//! Searches for a gang's placement: first through its domains, then with preemption.
//!
//! While a tenant's worker is asked about a member, the trial is dropped and the search is kept. The earlier members
//! are put back for each of the call's reads, and the cluster policies confirm every placement at the end.
//!
//! A gang that still waits gets one [`Wait`], from what its groupers, proposers and rejecting predicates read.
//!
//! A long trial would push every other change out of the journal, and so wake every parked pod. Such a trial is
//! *erased*: the journal is cut back, and only readers that last looked within the trial start afresh.

use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::{Cluster, Object, Tick, Transaction, kind};

use super::confirm::{ask_tenants, confirm};
use super::context::{Conditions, GangContext, Notes, Stop};
use super::decision::{GangDecision, GangStep, GangVerdict};
use super::domains::{Constraints, Domain, Prospect, ask_proposers};
use super::evictions::{Evictions, NoEvictions, find_evictions};
use super::fill::{Fill, Goal};
use super::members::Gang;
use super::message::{gang_message, shortfall_message};
use super::orders::Orders;
use crate::cycles::Cycles;
use crate::decision::{Nomination, Outcome, Pending, PendingKind, Placement};
use crate::message::with_tenant_rejections;
use crate::wait::{Wait, WakeRule};

/// If changes in the cluster outdate a search more often than this, the search ends and the gang backs off.
const MAX_RESTARTS: u32 = 5;
/// A successful search of at most this many cycles stays in the journal, so that the answers that it kept remain valid.
const SHORT_SEARCH: usize = 256;

/// One attempt at a gang.
pub struct Search {
    gang: Gang,
    notes: Notes,
    progress: Progress,
    /// The cluster's version of node labels when the search began. Domains are valid while it is unchanged.
    node_labels_version: u64,
    restarts: u32,
}

#[derive(Default)]
struct Progress {
    /// The tick from which the gang's wait looks for changes.
    began: Tick,
    /// The tick at which the search last stopped to wait for a worker.
    paused: Option<Tick>,
    /// The cluster has changed while the search waited.
    has_cluster_moved: bool,
    constraints: Option<Constraints>,
    /// The index of the domain that is being tried, or is next.
    domain: usize,
    orders: Orders,
    fill: Option<Fill>,
    /// The fill that has come closest, and its domain.
    best: Option<(Domain, Fill)>,
    /// A plan to preempt, and how many of its members tenants' policies have confirmed.
    evictions: Option<(Evictions, usize)>,
}

/// Decides about a gang, and waits for workers.
pub fn decide(cycles: &mut Cycles, cluster: &mut Cluster, gang: &Gang, conditions: Conditions) -> GangDecision {
    let waker = cycles.waker.take();
    let mut search = Search::new(gang, cluster, 0);
    let result = search.advance(cycles, cluster, conditions);
    cycles.waker = waker;
    search.conclude(cycles, result)
}

/// Begins a search, or resumes `earlier`. If the search has to wait for a worker, it is returned with the step.
pub fn try_decide(
    cycles: &mut Cycles,
    cluster: &mut Cluster,
    gang: &Gang,
    conditions: Conditions,
    earlier: Option<Search>,
) -> (GangStep, Option<Search>) {
    let namespace = &gang.group.mark.namespace;
    let restarts = earlier.as_ref().map_or(0, |earlier| earlier.restarts + 1);
    let mut search = earlier.filter(|earlier| earlier.is_current(gang, cluster)).unwrap_or_else(|| {
        cycles.forget_answers(namespace);
        Search::new(gang, cluster, restarts)
    });
    let mut tenant_time = Duration::ZERO;
    loop {
        let result = if search.restarts > MAX_RESTARTS {
            Err(Stop::Outdated)
        } else {
            search.advance(cycles, cluster, conditions)
        };
        tenant_time += std::mem::take(&mut search.notes.tenant_time);
        match result {
            Err(Stop::AwaitsWorker) => {
                search.progress.paused = Some(cluster.tick());
                cycles.show_planned(namespace, search.progress.planned(&search.gang));
                return (GangStep { decision: None, tenant_time }, Some(search));
            }
            Err(Stop::Outdated) if search.restarts <= MAX_RESTARTS => {
                cycles.forget_answers(namespace);
                search = Search::new(gang, cluster, search.restarts + 1);
            }
            result => return (GangStep { decision: Some(search.conclude(cycles, result)), tenant_time }, None),
        }
    }
}

impl Search {
    fn new(gang: &Gang, cluster: &Cluster, restarts: u32) -> Self {
        Self {
            gang: gang.clone(),
            notes: Notes { failures: gang.failures.clone(), ..Default::default() },
            progress: Progress { began: cluster.tick(), ..Progress::default() },
            node_labels_version: cluster.node_labels_version(),
            restarts,
        }
    }

    /// Whether the search can be resumed for `gang`. Members that have arrived since it began get an attempt of their
    /// own.
    fn is_current(&self, gang: &Gang, cluster: &Cluster) -> bool {
        let is_unchanged = |member: &Arc<Object>| cluster.get(kind::POD, member.key()) == Some(member);
        self.node_labels_version == cluster.node_labels_version()
            && self.gang.group == gang.group
            && self.gang.needed() == gang.needed()
            && gang.obstacle.is_none()
            && self.gang.members.iter().all(is_unchanged)
    }

    /// Runs the search until it has a verdict or has to stop. It leaves the cluster as it was.
    fn advance(
        &mut self,
        cycles: &mut Cycles,
        cluster: &mut Cluster,
        conditions: Conditions,
    ) -> Result<GangDecision, Stop> {
        if let Some(obstacle) = &self.gang.obstacle {
            return Ok(GangDecision::waiting(&self.gang, obstacle, None));
        }
        let progress = &mut self.progress;
        progress.has_cluster_moved |= progress.paused.is_some_and(|paused| cluster.has_changed_since(paused));
        if !progress.has_cluster_moved {
            // The trials of a long search can push its first tick out of the journal.
            progress.began = cluster.tick();
        }
        let mut trial = Transaction::begin(cluster);
        let mut context = GangContext { cycles, gang: &self.gang, conditions, notes: &mut self.notes };
        let result = self.progress.advance(&mut context, &mut trial);
        let is_placed = matches!(result, Ok(GangDecision { verdict: GangVerdict::Placed, .. }));
        // A running call has looked at the cluster within the trial, and goes on from there.
        let is_kept_in_journal =
            matches!(result, Err(Stop::AwaitsWorker)) || is_placed && self.notes.cycles <= SHORT_SEARCH;
        if !is_kept_in_journal {
            trial.erase();
        }
        result
    }

    /// Gives the waiting members one wake rule, and attaches the failures of all cycles to the first member's decision.
    fn conclude(self, cycles: &mut Cycles, result: Result<GangDecision, Stop>) -> GangDecision {
        let Self { gang, mut notes, progress, .. } = self;
        let mut decision = result.unwrap_or_else(|stop| {
            let why = gang_message(&gang, "the cluster changed each time that its namespace's policies were asked");
            let mut pending = Pending::new(PendingKind::PolicyFailed, why, Wait::Backoff);
            if let Stop::Failed(failed) = stop {
                let summary = gang_message(&gang, &failed.summary);
                pending = Pending { message: summary.clone(), summary, ..*failed };
            }
            GangDecision::waiting(&gang, &pending, None)
        });
        notes.protected_gangs.sort();
        notes.protected_gangs.dedup();
        let is_nominated = gang.members.iter().any(|member| member.pod().nominated_node.is_some());
        let wait = cycles.waits.add_private(WakeRule {
            tick: progress.began,
            on_any_touch: notes.reads.into_iter().map(|(_, reads)| reads).chain(gang.reads.iter().cloned()).collect(),
            groups: notes.protected_gangs.into_iter().chain([gang.group.mark.clone()]).collect(),
            has_left_room: notes.has_left_room,
            nominated_with: is_nominated.then(|| gang.priority()),
            ..WakeRule::default()
        });
        // A call that has failed in a trial leaves no record of what it would have read.
        let wait = if notes.failures.iter().any(|failure| failure.is_in_trial) { Wait::Backoff } else { wait };
        for (_, member) in &mut decision.members {
            if let Outcome::Pending(pending @ Pending { wait: Wait::Edit, .. }) = &mut member.outcome {
                pending.wait = wait.clone();
            }
        }
        if let Some((_, first)) = decision.members.first_mut() {
            first.failures = notes.failures;
            first.broken_promises = notes.broken_promises;
        }
        decision
    }
}

impl Progress {
    fn advance(&mut self, context: &mut GangContext, cluster: &mut Cluster) -> Result<GangDecision, Stop> {
        let constraints = self.constraints.take().map_or_else(|| ask_proposers(context, cluster), Ok)?;
        let result = self.decide_under(context, cluster, &constraints);
        self.constraints = Some(constraints);
        result
    }

    fn decide_under(
        &mut self,
        context: &mut GangContext,
        cluster: &mut Cluster,
        constraints: &Constraints,
    ) -> Result<GangDecision, Stop> {
        let gang = context.gang;
        if let Some((policy, reason)) = &constraints.rejection {
            let pending = Pending { policies: vec![policy.clone()], ..unschedulable(gang_message(gang, reason)) };
            return Ok(GangDecision::waiting(gang, &pending, None));
        }
        self.fill_domains(context, cluster, constraints)?;
        let Some((domain, closest)) = &self.best else {
            let pending = unschedulable(gang_message(gang, "no node is in the domains of all its policies"));
            return Ok(GangDecision::waiting(gang, &pending, None));
        };
        let mut pending = outcome_of_rest(gang, domain, closest);
        if let Some((domain, mut fill)) = self.best.take_if(|(_, fill)| fill.is_enough(gang, &constraints.required)) {
            if self.paused.is_some() {
                confirm(context, cluster, &mut fill, &[])?;
            }
            return Ok(GangDecision::placed(gang, domain, fill, &pending));
        }
        if let Some(decision) = self.best.as_ref().and_then(|(_, closest)| deallocating(gang, closest, &pending)) {
            return Ok(decision);
        }
        match self.preempt(context, cluster, constraints)? {
            // The order that preemption tries has found room without any victim.
            Ok(Evictions { domain, mut fill, victims, .. }) if victims.is_empty() => {
                fill.give_up_on_rest();
                Ok(GangDecision::placed(gang, domain, fill, &pending))
            }
            Ok(evictions) => {
                let victims = evictions.victims.len();
                pending.message +=
                    &format!(" preemption: the gang fits once {victims} pod(s) of lower priority are gone.");
                Ok(GangDecision::preempting(gang, evictions, &pending))
            }
            Err(NoEvictions { why, keeps_nominations }) => {
                pending.message += &format!(" preemption: {why}.");
                if keeps_nominations {
                    return Ok(GangDecision::waiting(gang, &Pending { nomination: Nomination::Keep, ..pending }, None));
                }
                let closed_by_tenants = context.notes.closed_by_tenants.clone();
                let has_left_room = context.notes.has_left_room;
                let prospect =
                    Prospect { gang: gang.clone(), constraints: constraints.clone(), closed_by_tenants, has_left_room };
                Ok(GangDecision::waiting(gang, &pending, Some(Box::new(prospect))))
            }
        }
    }

    /// Goes through the domains until one takes all members.
    fn fill_domains(
        &mut self,
        context: &mut GangContext,
        cluster: &mut Cluster,
        constraints: &Constraints,
    ) -> Result<(), Stop> {
        let gang = context.gang;
        let rank = |fill: &Fill| (fill.is_enough(gang, &constraints.required), fill.placed.len());
        while let Some(domain) = constraints.domains.get(self.domain) {
            let at_most = domain.at_most.min(gang.members.len());
            let may_do_better =
                self.best.as_ref().is_none_or(|(_, best)| rank(best) < (at_most >= gang.needed(), at_most));
            let mut next = None;
            if may_do_better {
                let fill = self.fill.get_or_insert_with(|| Orders::first(gang, &constraints.required));
                let rows = domain.open_rows(cluster, None);
                let mut trial = Transaction::begin(cluster);
                fill.restore(gang, &mut trial)?;
                fill.run(context, &mut trial, &rows, Goal::AllMembers)?;
                next = self.orders.after(fill, gang, &constraints.required);
                let is_better = |fill: &Fill| self.best.as_ref().is_none_or(|(_, best)| rank(best) < rank(fill));
                if let Some(fill) = self.fill.take().filter(is_better) {
                    self.best = Some((domain.clone(), fill));
                }
            }
            if next.is_none() {
                self.domain += 1;
                self.orders = Orders::default();
            }
            self.fill = next;
        }
        Ok(())
    }

    fn preempt(
        &mut self,
        context: &mut GangContext,
        cluster: &mut Cluster,
        constraints: &Constraints,
    ) -> Result<Result<Evictions, NoEvictions>, Stop> {
        let (mut evictions, mut confirmed) = match self.evictions.take() {
            Some(earlier) => earlier,
            None => match find_evictions(context, cluster, constraints)? {
                Ok(evictions) => (evictions, 0),
                Err(why_not) => return Ok(Err(why_not)),
            },
        };
        match ask_tenants(context, cluster, &evictions.fill, &mut confirmed) {
            Ok(None) => {}
            Ok(Some(rejection)) => {
                let names = Vec::from_iter(rejection.policies.iter().map(|policy| policy.name.as_str())).join(", ");
                let why = format!("nobody is evicted while {names} refuses a member's node");
                return Ok(Err(NoEvictions::because(why)));
            }
            Err(stop) => {
                self.evictions = Some((evictions, confirmed));
                return Err(stop);
            }
        }
        if self.paused.is_some() {
            let is_unchanged = |victim: &Arc<Object>| cluster.get(kind::POD, victim.key()) == Some(victim);
            if !evictions.victims.iter().all(is_unchanged) {
                return Err(Stop::Outdated);
            }
            confirm(context, cluster, &mut evictions.fill, &evictions.victims)?;
        }
        Ok(Ok(evictions))
    }

    /// The placements that the worker must see while it is asked about the next member.
    fn planned(&self, gang: &Gang) -> Vec<(Arc<Object>, Placement)> {
        let Some((evictions, confirmed)) = &self.evictions else {
            return self.fill.as_ref().map(|fill| fill.placements(gang)).unwrap_or_default();
        };
        let mut placements = evictions.fill.placements(gang);
        placements.truncate(*confirmed);
        placements.iter_mut().for_each(|(_, placement)| placement.effects.clear());
        placements
    }
}

/// An unschedulable outcome, whose wait [`Search::conclude`] fills in.
fn unschedulable(summary: String) -> Pending {
    Pending { nomination: Nomination::Clear, ..Pending::new(PendingKind::Unschedulable, summary, Wait::Edit) }
}

/// The outcome for the members that `closest` has no node for, or for all members if it has placed too few.
fn outcome_of_rest(gang: &Gang, domain: &Domain, closest: &Fill) -> Pending {
    let mut pending = unschedulable(shortfall_message(gang, &domain.name, closest));
    if let Some(rejection) = closest.rejections.first() {
        pending.message = with_tenant_rejections(&pending.summary, &rejection.tenant_rejections);
        pending.reasons.clone_from(&rejection.reasons);
        pending.policies.clone_from(&rejection.policies);
        pending.tenant_rejections.clone_from(&rejection.tenant_rejections);
    }
    pending
}

/// If the allocation of a member's claim is in the way, the gang may fit once it is cleared, so no pod is evicted yet.
fn deallocating(gang: &Gang, closest: &Fill, pending: &Pending) -> Option<GangDecision> {
    let (member, claim) = closest.rejections.iter().find_map(|rejection| rejection.deallocation.clone())?;
    let mut decision = GangDecision::waiting(gang, pending, None);
    if let Outcome::Pending(own) = &mut decision.members[member].1.outcome {
        own.deallocation = Some(claim);
    }
    Some(decision)
}
