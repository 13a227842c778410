//! Runs one member's cycle within a domain, and collects the reads and failures of all the cycles of a gang.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fixedbitset::FixedBitSet;
use wasched_cluster::{Cluster, Key, Mark, PodRead, Reads};

use super::members::Gang;
use crate::circumstances::Circumstances;
use crate::cycle::Cycle;
use crate::cycles::{CycleRequest, Cycles};
use crate::decide::{find_feasible, pending_after, place_on_best};
use crate::decision::{Decision, Pending, Placement};
use crate::explain::Scoring;
use crate::failure::{BrokenPromise, Halt, PolicyFailure};
use crate::feasibility::Feasibility;
use crate::message::count_reasons;
use crate::plan::PolicySelection;
use crate::policy::Policy;
use crate::rows::Rows;
use crate::runner::CallNotes;
use crate::spared::Spared;
use crate::tenant_rejection::TenantRejection;
use crate::unschedulable::{claim_to_deallocate, pod_reads, rejecters};

/// The time of an attempt, where it may not preempt, and whether it is a replay.
#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    pub now: i64,
    pub spared: &'a Spared,
    pub is_replay: bool,
}

/// Why a search ends before it has a verdict.
pub enum Stop {
    /// The search resumes when the worker's call has ended.
    AwaitsWorker,
    /// The cluster changed while the search waited for a worker, and the search's plan no longer holds.
    Outdated,
    /// No member can be placed, for this reason.
    Failed(Box<Pending>),
}

/// How a member gets its node.
#[derive(Clone, Copy)]
pub struct Strategy {
    pub selection: PolicySelection,
    /// The member takes the first feasible node by name, which leaves the other nodes whole for larger members.
    pub is_first_fit: bool,
}

impl Strategy {
    pub const OF_CLUSTER: Self = Self { selection: PolicySelection::OfCluster, is_first_fit: false };
}

/// Why a member fits nowhere in a domain.
pub struct MemberRejection {
    /// Each reason with the number of nodes that gave it.
    pub reasons: Vec<(String, usize)>,
    pub policies: Vec<Arc<Policy>>,
    pub tenant_rejections: Vec<TenantRejection>,
    /// The member, and one of its claims whose allocation is in the way.
    pub deallocation: Option<(usize, Key)>,
    /// A hash for each member, which is equal for members that the predicates could not have told apart.
    fingerprints: Option<Rc<[u64]>>,
    pub member: usize,
}

impl MemberRejection {
    /// Whether another member would have been rejected in just this way.
    pub fn holds_for(&self, other: usize) -> bool {
        other == self.member || self.fingerprints.as_ref().is_some_and(|hashes| hashes[other] == hashes[self.member])
    }
}

/// The findings of all the cycles of one search.
#[derive(Default)]
pub struct Notes {
    /// How many cycles the search has run.
    pub cycles: usize,
    /// The first failure of each hook.
    pub failures: Vec<PolicyFailure>,
    pub broken_promises: Vec<BrokenPromise>,
    pub tenant_time: Duration,
    /// Each policy with all that it read in the cycles that rejected a member.
    pub reads: Vec<(Arc<Policy>, Arc<Reads>)>,
    /// A member left room for nominated pods.
    pub has_left_room: bool,
    /// The running gangs that could not be evicted.
    pub protected_gangs: Vec<Mark>,
    /// The nodes that tenants' policies rejected for the first member that they were asked about. `None` if none was
    /// asked.
    pub closed_by_tenants: Option<FixedBitSet>,
    /// If set, proposers are asked for details, and their logs and reads are collected here.
    pub traced: Option<CallNotes>,
    /// The questions that members were last compared by, and the result.
    pub fingerprints: Option<(Vec<PodRead>, Rc<[u64]>)>,
}

impl Notes {
    pub fn add_reads(&mut self, policy: &Arc<Policy>, reads: &Arc<Reads>) {
        match self.reads.iter_mut().find(|(known, _)| Arc::ptr_eq(known, policy)) {
            Some((_, known)) if Arc::ptr_eq(known, reads) => {}
            Some((_, known)) => Arc::make_mut(known).join(reads),
            None => self.reads.push((policy.clone(), reads.clone())),
        }
    }

    fn add_decision<T>(&mut self, decision: &mut Decision<T>) {
        self.cycles += 1;
        self.tenant_time += std::mem::take(&mut decision.tenant_time);
        self.broken_promises.append(&mut decision.broken_promises);
        for failure in decision.failures.drain(..) {
            let is_like =
                |known: &PolicyFailure| Arc::ptr_eq(&known.policy, &failure.policy) && known.hook == failure.hook;
            if !self.failures.iter().any(is_like) {
                self.failures.push(failure);
            }
        }
        // A replay decides the gang afresh, so it has no use for the circumstances of a single cycle.
        decision.circumstances = Circumstances::default();
    }

    fn add_tenants_verdicts(&mut self, cycle: &Cycle, cluster: &Cluster, feasibility: &Feasibility) {
        let is_tenants = |(runner, _): &&(usize, _)| !cycle.policy(*runner).privileges().takes_part_in_preemption;
        if self.closed_by_tenants.is_some() {
            return;
        }
        for (runner, reply) in feasibility.answers.iter().filter(is_tenants) {
            let name = &cycle.policy(*runner).name;
            let rejected = cluster
                .rows()
                .iter()
                .filter(|&&row| reply.answer.rejection_of(name, row, cluster.node(row).name()).is_some());
            self.closed_by_tenants.get_or_insert_default().extend(rejected.map(|&row| row as usize));
        }
    }
}

/// Runs the cycles of one gang.
pub struct GangContext<'a> {
    pub cycles: &'a mut Cycles,
    pub gang: &'a Gang,
    pub conditions: Conditions<'a>,
    pub notes: &'a mut Notes,
}

impl GangContext<'_> {
    /// Finds a node in `domain` for a member, without placing the member in the cluster.
    pub fn place(
        &mut self,
        cluster: &mut Cluster,
        member: usize,
        domain: &Rows,
        strategy: Strategy,
    ) -> Result<Result<Decision<Placement>, MemberRejection>, Stop> {
        let (verdict, decision) = self.in_cycle(member, strategy.selection, |cycle, notes| {
            cycle.within = Some(domain.clone());
            cycle.by_candidates.clone_from(&cycle.plan.candidates);
            let mut feasibility = find_feasible(cycle, cluster)?;
            notes.add_tenants_verdicts(cycle, cluster, &feasibility);
            if feasibility.feasible.count() == 0 {
                return Ok(Err((
                    member_rejection(cycle, cluster, member, &feasibility, notes),
                    pod_reads(&feasibility, &[]),
                )));
            }
            if strategy.is_first_fit {
                feasibility.feasible = Rows::of(cluster, [feasibility.feasible.list(cluster)[0]]);
            }
            place_on_best(cycle, cluster, &feasibility, &mut Scoring::default()).map(Ok)
        })?;
        Ok(match verdict {
            Ok(placement) => Ok(decision.map(|()| placement)),
            Err((rejection, questions)) => Err(MemberRejection {
                fingerprints: questions.map(|questions| self.fingerprints(cluster, questions)),
                ..rejection
            }),
        })
    }

    /// Runs `steps` in a cycle for a member. Returns their result, and the cycle's notes on shadows and candidates.
    pub fn in_cycle<T>(
        &mut self,
        member: usize,
        selection: PolicySelection,
        mut steps: impl FnMut(&mut Cycle, &mut Notes) -> Result<T, Halt>,
    ) -> Result<(T, Decision<()>), Stop> {
        let no_circumstances = Circumstances::default();
        let request = CycleRequest {
            group: Some(&self.gang.group),
            selection,
            past: self.conditions.is_replay.then_some(&no_circumstances),
            ..CycleRequest::new(&self.gang.members[member], self.conditions.now)
        };
        let notes = &mut *self.notes;
        let mut run = |cycle: &mut Cycle| steps(cycle, notes).map_err(|halt| Box::new(pending_after(cycle, halt)));
        let mut decision = match selection {
            PolicySelection::OfCluster => self.cycles.ask(request, |cycle, _| Some(run(cycle))),
            PolicySelection::All | PolicySelection::OfTenants => {
                self.cycles.ask_without_waiting(request, |cycle, _| run(cycle))
            }
        };
        self.notes.add_decision(&mut decision);
        let result = decision.outcome.take().ok_or(Stop::AwaitsWorker)?.map_err(Stop::Failed)?;
        Ok((result, decision.map(drop)))
    }

    /// For each member, a hash of its predicates and of its answers to `questions`.
    fn fingerprints(&mut self, cluster: &Cluster, questions: Vec<PodRead>) -> Rc<[u64]> {
        if let Some((_, hashes)) = self.notes.fingerprints.as_ref().filter(|(known, _)| *known == questions) {
            return hashes.clone();
        }
        let hashes = self.gang.members.iter().map(|member| {
            let mut hasher = DefaultHasher::new();
            self.cycles
                .planner
                .plan(member, &self.cycles.runners, &[], PolicySelection::All)
                .predicates
                .hash(&mut hasher);
            questions.iter().for_each(|question| question.hash_answer(member, cluster, &mut hasher));
            hasher.finish()
        });
        self.notes.fingerprints.insert((questions.clone(), hashes.collect())).1.clone()
    }
}

/// Summarises why a member fits nowhere, and adds the predicates' reads to `notes`.
pub fn member_rejection(
    cycle: &Cycle,
    cluster: &Cluster,
    member: usize,
    feasibility: &Feasibility,
    notes: &mut Notes,
) -> MemberRejection {
    for (runner, reply) in &feasibility.answers {
        notes.add_reads(cycle.policy(*runner), &reply.reads);
    }
    for rejection in feasibility.rejected_with_nominees.values() {
        notes.add_reads(cycle.policy(rejection.rejected_by.runner), &rejection.reads);
    }
    notes.has_left_room |= !feasibility.nominees.is_empty();
    let rejected = feasibility.rejected(cluster);
    let (policies, tenant_rejections) = rejecters(cycle, &rejected);
    MemberRejection {
        reasons: count_reasons(&rejected),
        policies,
        tenant_rejections,
        deallocation: claim_to_deallocate(cycle, cluster, feasibility, &rejected).map(|claim| (member, claim)),
        fingerprints: None,
        member,
    }
}
