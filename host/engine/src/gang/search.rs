//! Takes a gang through its domains, and on to preemption. All its state is kept while a tenant's worker is asked.

use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::{Cluster, Object, Tick, Transaction, kind};

use super::decision::{GangDecision, GangStep, GangVerdict};
use super::domains::{Domain, Prospect, Terms, ask_proposers};
use super::evictions::{Evictions, NoEvictions, find_evictions};
use super::fill::{Fill, Goal};
use super::judge::{Judge, Moment, Notes, Stop};
use super::members::Gang;
use super::orders::Orders;
use super::vetting::{ask_tenants, confirm};
use super::wording::{about, shortfall};
use crate::cycles::Cycles;
use crate::decision::{Nomination, Outcome, Pending, PendingKind, Placement};
use crate::message::with_tenant_rejections;
use crate::wait::{Wait, WakeRule};

/// A search that the cluster outdates this often ends, and the gang backs off.
const MAX_RESTARTS: u32 = 5;
/// The answers that so few cycles have kept are worth their changes' room in the journal.
const SHORT_SEARCH: usize = 256;

/// One attempt at a gang.
pub struct Search {
    gang: Gang,
    notes: Notes,
    progress: Progress,
    /// That of the cluster when it began. Domains hold for as long as this does.
    node_labels_version: u64,
    restarts: u32,
}

#[derive(Default)]
struct Progress {
    /// The cluster stood like this when the search began.
    began: Tick,
    /// When it last stopped to wait for a worker.
    paused: Option<Tick>,
    /// The cluster has changed while it waited.
    has_cluster_moved: bool,
    terms: Option<Terms>,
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
pub fn decide(cycles: &mut Cycles, cluster: &mut Cluster, gang: &Gang, moment: Moment) -> GangDecision {
    let waker = cycles.waker.take();
    let mut search = Search::new(gang, cluster, 0);
    let result = search.go_on(cycles, cluster, moment);
    cycles.waker = waker;
    search.conclude(cycles, result)
}

/// Begins a search, or goes on with `earlier`. Returns it too, if it waits for a worker.
pub fn try_decide(
    cycles: &mut Cycles,
    cluster: &mut Cluster,
    gang: &Gang,
    moment: Moment,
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
        let result =
            if search.restarts > MAX_RESTARTS { Err(Stop::Outdated) } else { search.go_on(cycles, cluster, moment) };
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

    /// Members that have come since it began get an attempt of their own.
    fn is_current(&self, gang: &Gang, cluster: &Cluster) -> bool {
        let is_unchanged = |member: &Arc<Object>| cluster.get(kind::POD, member.key()) == Some(member);
        self.node_labels_version == cluster.node_labels_version()
            && self.gang.group == gang.group
            && self.gang.needed() == gang.needed()
            && gang.obstacle.is_none()
            && self.gang.members.iter().all(is_unchanged)
    }

    /// Leaves the cluster as it was.
    fn go_on(&mut self, cycles: &mut Cycles, cluster: &mut Cluster, moment: Moment) -> Result<GangDecision, Stop> {
        if let Some(obstacle) = &self.gang.obstacle {
            return Ok(GangDecision::waiting(&self.gang, obstacle, None));
        }
        let progress = &mut self.progress;
        progress.has_cluster_moved |= progress.paused.is_some_and(|paused| cluster.has_changed_since(paused));
        if !progress.has_cluster_moved {
            // The trials of a long search can push its first moment out of the journal.
            progress.began = cluster.tick();
        }
        let mut trial = Transaction::begin(cluster);
        let mut judge = Judge { cycles, gang: &self.gang, moment, notes: &mut self.notes };
        let result = self.progress.go_on(&mut judge, &mut trial);
        let is_placed = matches!(result, Ok(GangDecision { verdict: GangVerdict::Placed, .. }));
        // A running call has looked at the cluster within the trial, and goes on from there.
        let is_kept_in_journal =
            matches!(result, Err(Stop::AwaitsWorker)) || is_placed && self.notes.cycles <= SHORT_SEARCH;
        if !is_kept_in_journal {
            trial.erase();
        }
        result
    }

    /// Gives the members that wait one wake rule, and the first member the notes on all cycles.
    fn conclude(self, cycles: &mut Cycles, result: Result<GangDecision, Stop>) -> GangDecision {
        let Self { gang, mut notes, progress, .. } = self;
        let mut decision = result.unwrap_or_else(|stop| {
            let why = about(&gang, "the cluster changed each time that its namespace's policies were asked");
            let mut pending = Pending::new(PendingKind::PolicyFailed, why, Wait::Backoff);
            if let Stop::Failed(failed) = stop {
                let summary = about(&gang, &failed.summary);
                pending = Pending { message: summary.clone(), summary, ..*failed };
            }
            GangDecision::waiting(&gang, &pending, None)
        });
        notes.protected_gangs.sort();
        notes.protected_gangs.dedup();
        let wait = cycles.waits.add_private(WakeRule {
            tick: progress.began,
            on_any_touch: notes.reads.into_iter().map(|(_, reads)| reads).chain(gang.reads.iter().cloned()).collect(),
            groups: notes.protected_gangs.into_iter().chain([gang.group.mark.clone()]).collect(),
            has_left_room: notes.has_left_room,
            nominated_with: gang
                .members
                .iter()
                .any(|member| member.pod().nominated_node.is_some())
                .then(|| gang.priority()),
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
    fn go_on(&mut self, judge: &mut Judge, cluster: &mut Cluster) -> Result<GangDecision, Stop> {
        let terms = self.terms.take().map_or_else(|| ask_proposers(judge, cluster), Ok)?;
        let result = self.decide_under(judge, cluster, &terms);
        self.terms = Some(terms);
        result
    }

    fn decide_under(&mut self, judge: &mut Judge, cluster: &mut Cluster, terms: &Terms) -> Result<GangDecision, Stop> {
        let gang = judge.gang;
        if let Some((policy, reason)) = &terms.rejection {
            let pending = Pending { policies: vec![policy.clone()], ..unschedulable(about(gang, reason)) };
            return Ok(GangDecision::waiting(gang, &pending, None));
        }
        self.fill_domains(judge, cluster, terms)?;
        let Some((domain, closest)) = &self.best else {
            let pending = unschedulable(about(gang, "no node is in the domains of all its policies"));
            return Ok(GangDecision::waiting(gang, &pending, None));
        };
        let mut pending = outcome_of_rest(gang, domain, closest);
        if let Some((domain, mut fill)) = self.best.take_if(|(_, fill)| fill.is_enough(gang, &terms.required)) {
            if self.paused.is_some() {
                confirm(judge, cluster, &mut fill, &[])?;
            }
            return Ok(GangDecision::placed(gang, domain, fill, &pending));
        }
        if let Some(decision) = self.best.as_ref().and_then(|(_, closest)| deallocating(gang, closest, &pending)) {
            return Ok(decision);
        }
        match self.preempt(judge, cluster, terms)? {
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
                let closed_by_tenants = judge.notes.closed_by_tenants.clone();
                let has_left_room = judge.notes.has_left_room;
                let prospect = Prospect { gang: gang.clone(), terms: terms.clone(), closed_by_tenants, has_left_room };
                Ok(GangDecision::waiting(gang, &pending, Some(Box::new(prospect))))
            }
        }
    }

    /// Goes through the domains until one takes all members.
    fn fill_domains(&mut self, judge: &mut Judge, cluster: &mut Cluster, terms: &Terms) -> Result<(), Stop> {
        let gang = judge.gang;
        let merit = |fill: &Fill| (fill.is_enough(gang, &terms.required), fill.placed.len());
        while let Some(domain) = terms.domains.get(self.domain) {
            let at_most = domain.at_most.min(gang.members.len());
            let may_do_better =
                self.best.as_ref().is_none_or(|(_, best)| merit(best) < (at_most >= gang.needed(), at_most));
            let mut next = None;
            if may_do_better {
                let fill = self.fill.get_or_insert_with(|| Orders::first(gang, &terms.required));
                let rows = domain.open_rows(cluster, None);
                let mut trial = Transaction::begin(cluster);
                fill.restore(gang, &mut trial)?;
                fill.run(judge, &mut trial, &rows, Goal::AllMembers)?;
                next = self.orders.after(fill, gang, &terms.required);
                let is_better = |fill: &Fill| self.best.as_ref().is_none_or(|(_, best)| merit(best) < merit(fill));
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
        judge: &mut Judge,
        cluster: &mut Cluster,
        terms: &Terms,
    ) -> Result<Result<Evictions, NoEvictions>, Stop> {
        let (mut evictions, mut vetted) = match self.evictions.take() {
            Some(earlier) => earlier,
            None => match find_evictions(judge, cluster, terms)? {
                Ok(evictions) => (evictions, 0),
                Err(why_not) => return Ok(Err(why_not)),
            },
        };
        match ask_tenants(judge, cluster, &evictions.fill, &mut vetted) {
            Ok(None) => {}
            Ok(Some(refusal)) => {
                let names = Vec::from_iter(refusal.policies.iter().map(|policy| policy.name.as_str())).join(", ");
                return Ok(Err(NoEvictions::because(format!(
                    "nobody is evicted while {names} refuses a member's node"
                ))));
            }
            Err(stop) => {
                self.evictions = Some((evictions, vetted));
                return Err(stop);
            }
        }
        if self.paused.is_some() {
            let is_unchanged = |victim: &Arc<Object>| cluster.get(kind::POD, victim.key()) == Some(victim);
            if !evictions.victims.iter().all(is_unchanged) {
                return Err(Stop::Outdated);
            }
            confirm(judge, cluster, &mut evictions.fill, &evictions.victims)?;
        }
        Ok(Ok(evictions))
    }

    /// The places that the member which waits for a worker is judged beside.
    fn planned(&self, gang: &Gang) -> Vec<(Arc<Object>, Placement)> {
        let Some((evictions, vetted)) = &self.evictions else {
            return self.fill.as_ref().map(|fill| fill.placements(gang)).unwrap_or_default();
        };
        let mut placements = evictions.fill.placements(gang);
        placements.truncate(*vetted);
        placements.iter_mut().for_each(|(_, placement)| placement.effects.clear());
        placements
    }
}

/// Its wait is filled in when the search concludes.
fn unschedulable(summary: String) -> Pending {
    Pending { nomination: Nomination::Clear, ..Pending::new(PendingKind::Unschedulable, summary, Wait::Edit) }
}

/// The outcome for the members that `closest` has no node for, or for all if it has too few.
fn outcome_of_rest(gang: &Gang, domain: &Domain, closest: &Fill) -> Pending {
    let mut pending = unschedulable(shortfall(gang, &domain.name, closest));
    if let Some(refusal) = closest.refusals.first() {
        pending.message = with_tenant_rejections(&pending.summary, &refusal.tenant_rejections);
        pending.reasons.clone_from(&refusal.reasons);
        pending.policies.clone_from(&refusal.policies);
        pending.tenant_rejections.clone_from(&refusal.tenant_rejections);
    }
    pending
}

/// If the allocation of a member's claim is in the way, the gang may fit without it, so nobody is evicted yet.
fn deallocating(gang: &Gang, closest: &Fill, pending: &Pending) -> Option<GangDecision> {
    let (member, claim) = closest.refusals.iter().find_map(|refusal| refusal.deallocation.clone())?;
    let mut decision = GangDecision::waiting(gang, pending, None);
    if let Outcome::Pending(own) = &mut decision.members[member].1.outcome {
        own.deallocation = Some(claim);
    }
    Some(decision)
}
