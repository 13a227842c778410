//! Runs one member's cycle within a domain, and notes what the gang's decision comes to rest on.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fixedbitset::FixedBitSet;
use wasched_cluster::{Cluster, Key, Mark, PodRead, Reads};

use super::members::Gang;
use crate::circumstances::Circumstances;
use crate::cycle::Cycle;
use crate::cycles::{Asking, Cycles};
use crate::decide::{find_feasible, pending_after, place_on_best};
use crate::decision::{Decision, Pending, Placement};
use crate::explain::Scoring;
use crate::failure::{BrokenPromise, Halt, PolicyFailure};
use crate::feasibility::Feasibility;
use crate::message::count_reasons;
use crate::plan::Judges;
use crate::policy::Policy;
use crate::rows::Rows;
use crate::runner::CallNotes;
use crate::spared::Spared;
use crate::tenant_rejection::TenantRejection;
use crate::unschedulable::{claim_to_deallocate, pod_reads, rejecters};

/// The circumstances of an attempt.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub now: i64,
    pub spared: &'a Spared,
    pub is_replay: bool,
}

/// Why a search ends before it has a verdict.
pub enum Stop {
    /// It is to go on when the call has ended.
    AwaitsWorker,
    /// While it waited for a worker, the cluster changed so that its plan no longer holds.
    Outdated,
    /// No member can be placed, for this reason.
    Failed(Box<Pending>),
}

/// How a member gets its node.
#[derive(Clone, Copy)]
pub struct Manner {
    pub judges: Judges,
    /// It takes the first feasible node by name, which leaves the others whole for larger members.
    pub is_first_fit: bool,
}

impl Manner {
    pub const OF_CLUSTER: Self = Self { judges: Judges::OfCluster, is_first_fit: false };
}

/// Why a member fits nowhere in a domain.
pub struct Refusal {
    /// Each with the number of nodes that gave it.
    pub reasons: Vec<(String, usize)>,
    pub policies: Vec<Arc<Policy>>,
    pub tenant_rejections: Vec<TenantRejection>,
    /// The member, and one of its claims whose allocation is in the way.
    pub deallocation: Option<(usize, Key)>,
    /// By member, a number that is the same for those that the predicates could not have told from each other.
    likeness: Option<Rc<[u64]>>,
    pub member: usize,
}

impl Refusal {
    /// Whether another member would have been refused in just this way.
    pub fn holds_for(&self, other: usize) -> bool {
        other == self.member || self.likeness.as_ref().is_some_and(|sorts| sorts[other] == sorts[self.member])
    }
}

/// What the cycles of one search have come across.
#[derive(Default)]
pub struct Notes {
    /// How many cycles it has run.
    pub cycles: usize,
    /// The first failure of each hook.
    pub failures: Vec<PolicyFailure>,
    pub broken_promises: Vec<BrokenPromise>,
    pub tenant_time: Duration,
    /// By policy, all that it read where a member was refused.
    pub reads: Vec<(Arc<Policy>, Arc<Reads>)>,
    /// A member left room for nominated pods.
    pub has_left_room: bool,
    /// The running gangs that could not be evicted.
    pub protected_gangs: Vec<Mark>,
    /// The nodes that tenants' policies refused the first member that they were asked about. `None` if none was asked.
    pub closed_by_tenants: Option<FixedBitSet>,
    /// If this is there, proposers are asked for details, and their logs and reads are added to it.
    pub traced: Option<CallNotes>,
    /// The questions that members were last compared by, and the result.
    pub likeness: Option<(Vec<PodRead>, Rc<[u64]>)>,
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
        // A replay decides the gang afresh, so what one of its many cycles owed to timing is of no use to it.
        decision.circumstances = Circumstances::default();
    }

    fn add_tenants_verdicts(&mut self, cycle: &Cycle, cluster: &Cluster, feasibility: &Feasibility) {
        let is_tenants = |(runner, _): &&(usize, _)| !cycle.policy(*runner).privileges().takes_part_in_preemption;
        if self.closed_by_tenants.is_some() {
            return;
        }
        for (runner, reply) in feasibility.answers.iter().filter(is_tenants) {
            let name = &cycle.policy(*runner).name;
            let refused = cluster
                .rows()
                .iter()
                .filter(|&&row| reply.answer.refuses(name, row, cluster.node(row).name()).is_some());
            self.closed_by_tenants.get_or_insert_default().extend(refused.map(|&row| row as usize));
        }
    }
}

/// Runs the cycles of one gang.
pub struct Judge<'a> {
    pub cycles: &'a mut Cycles,
    pub gang: &'a Gang,
    pub moment: Moment<'a>,
    pub notes: &'a mut Notes,
}

impl Judge<'_> {
    /// Finds a member its node among `domain`. The member is not put there.
    pub fn place(
        &mut self,
        cluster: &mut Cluster,
        member: usize,
        domain: &Rows,
        manner: Manner,
    ) -> Result<Result<Decision<Placement>, Refusal>, Stop> {
        let (verdict, decision) = self.in_cycle(member, manner.judges, |cycle, notes| {
            cycle.within = Some(domain.clone());
            cycle.by_candidates.clone_from(&cycle.plan.candidates);
            let mut feasibility = find_feasible(cycle, cluster)?;
            notes.add_tenants_verdicts(cycle, cluster, &feasibility);
            if feasibility.feasible.count() == 0 {
                return Ok(Err((refusal(cycle, cluster, member, &feasibility, notes), pod_reads(&feasibility, &[]))));
            }
            if manner.is_first_fit {
                feasibility.feasible = Rows::of(cluster, [feasibility.feasible.list(cluster)[0]]);
            }
            place_on_best(cycle, cluster, &feasibility, &mut Scoring::default()).map(Ok)
        })?;
        Ok(match verdict {
            Ok(placement) => Ok(decision.map(|()| placement)),
            Err((refusal, questions)) => {
                Err(Refusal { likeness: questions.map(|questions| self.likeness(cluster, questions)), ..refusal })
            }
        })
    }

    /// Runs `steps` in a cycle for a member. Returns their result, and the cycle's notes on shadows and candidates.
    pub fn in_cycle<T>(
        &mut self,
        member: usize,
        judges: Judges,
        mut steps: impl FnMut(&mut Cycle, &mut Notes) -> Result<T, Halt>,
    ) -> Result<(T, Decision<()>), Stop> {
        let nothing_owed = Circumstances::default();
        let asking = Asking {
            group: Some(&self.gang.group),
            judges,
            past: self.moment.is_replay.then_some(&nothing_owed),
            ..Asking::new(&self.gang.members[member], self.moment.now)
        };
        let notes = &mut *self.notes;
        let mut run = |cycle: &mut Cycle| steps(cycle, notes).map_err(|halt| Box::new(pending_after(cycle, halt)));
        let mut decision = match judges {
            Judges::OfCluster => self.cycles.ask(asking, |cycle, _| Some(run(cycle))),
            Judges::All | Judges::OfTenants => self.cycles.consulting(asking, |cycle, _| run(cycle)),
        };
        self.notes.add_decision(&mut decision);
        let result = decision.outcome.take().ok_or(Stop::AwaitsWorker)?.map_err(Stop::Failed)?;
        Ok((result, decision.map(drop)))
    }

    /// For each member, a hash of its predicates and of its answers to `questions`.
    fn likeness(&mut self, cluster: &Cluster, questions: Vec<PodRead>) -> Rc<[u64]> {
        if let Some((_, sorts)) = self.notes.likeness.as_ref().filter(|(known, _)| *known == questions) {
            return sorts.clone();
        }
        let sorts = self.gang.members.iter().map(|member| {
            let mut hasher = DefaultHasher::new();
            self.cycles.planner.plan(member, &self.cycles.runners, &[], Judges::All).predicates.hash(&mut hasher);
            questions.iter().for_each(|question| question.hash_answer(member, cluster, &mut hasher));
            hasher.finish()
        });
        self.notes.likeness.insert((questions.clone(), sorts.collect())).1.clone()
    }
}

pub fn refusal(
    cycle: &Cycle,
    cluster: &Cluster,
    member: usize,
    feasibility: &Feasibility,
    notes: &mut Notes,
) -> Refusal {
    for (runner, reply) in &feasibility.answers {
        notes.add_reads(cycle.policy(*runner), &reply.reads);
    }
    for refusal in feasibility.refused_with_nominees.values() {
        notes.add_reads(cycle.policy(refusal.objection.runner), &refusal.reads);
    }
    notes.has_left_room |= !feasibility.nominees.is_empty();
    let rejected = feasibility.rejected(cluster);
    let (policies, tenant_rejections) = rejecters(cycle, &rejected);
    Refusal {
        reasons: count_reasons(&rejected),
        policies,
        tenant_rejections,
        deallocation: claim_to_deallocate(cycle, cluster, feasibility, &rejected).map(|claim| (member, claim)),
        likeness: None,
        member,
    }
}
