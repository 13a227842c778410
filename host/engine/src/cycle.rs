//! What the steps of one attempt share: the pod, the time, the policies that run for it, and what has been noted so far.
//!
//! Each step is a function in a file of its own, which takes the cycle and the cluster.

use std::collections::BTreeSet;
use std::sync::Arc;

use wasched_cluster::{Cluster, Object, Row};
use wasched_sandbox::{Called, Hook, Verdicts};

use crate::answer::Filtered;
use crate::consultation::Consultation;
use crate::decision::{Decision, ShadowNote};
use crate::failure::{Halt, PolicyFailure};
use crate::kept::{Keepable, Reply};
use crate::policy::{Policy, Preemption};
use crate::rows::Rows;
use crate::runner::{CallNotes, Question, Runner};

/// The policies that run for a pod, as indexes into the runners.
#[derive(Clone, Default)]
pub struct Plan {
    pub predicates: Vec<usize>,
    /// Each with its weight.
    pub scorers: Vec<(usize, u32)>,
    pub reservers: Vec<usize>,
    pub shadows: Vec<usize>,
    pub preemption: Option<Preemption>,
    /// The enforced policies that are not the profile's own.
    pub added: Vec<Arc<Policy>>,
}

impl Plan {
    /// Has a policy run after those that are planned already.
    pub fn add(&mut self, runner: usize, policy: &Arc<Policy>) {
        if policy.shadow {
            return self.shadows.push(runner);
        }
        self.predicates.extend(policy.plugin.has(Hook::Filter).then_some(runner));
        self.scorers.extend(policy.plugin.has(Hook::Score).then_some((runner, policy.weight)));
        self.reservers.extend(policy.plugin.has(Hook::Reserve).then_some(runner));
        self.added.push(policy.clone());
    }

    /// `pod` as the planned policies see it, if any of them accounts for one of its requests.
    pub fn with_accounted_resources(&self, pod: &Object, runners: &[Runner]) -> Option<Object> {
        let mut accounted = BTreeSet::new();
        for policy in self.predicates.iter().map(|&runner| &runners[runner].policy) {
            let resources = policy.accounted_resources();
            accounted.extend(resources.filter(|resource| pod.pod().requests.get(resource) > 0).cloned());
        }
        (!accounted.is_empty()).then(|| pod.with_accounted_resources(accounted.into_iter().collect()))
    }
}

/// How a cycle calls plugins and words their failures.
#[derive(Clone, Copy)]
pub struct Mode {
    pub reuse: bool,
    /// Messages go to pods' owners, and policies that keep failing are rested.
    pub is_live: bool,
    /// Plugins are asked for particulars, and their logs are kept.
    pub wants_detail: bool,
}

/// A cycle sees one state of the cluster, one time, and one version of each policy.
pub struct Cycle<'a> {
    pub pod: &'a Object,
    pub now: i64,
    pub plan: &'a Plan,
    pub mode: Mode,
    /// Breaks ties.
    pub rng: fastrand::Rng,
    pub failures: Vec<PolicyFailure>,
    pub shadows: Vec<ShadowNote>,
    pub notes: CallNotes,
    /// If there is one, the cycle does not wait for workers.
    pub consultation: Option<Consultation>,
    runners: &'a mut [Runner],
}

impl<'a> Cycle<'a> {
    pub fn new(pod: &'a Object, now: i64, plan: &'a Plan, runners: &'a mut [Runner], mode: Mode, seed: u64) -> Self {
        Self {
            pod,
            now,
            plan,
            mode,
            rng: fastrand::Rng::with_seed(seed),
            failures: Vec::new(),
            shadows: Vec::new(),
            notes: CallNotes::default(),
            consultation: None,
            runners,
        }
    }

    pub fn policy(&self, runner: usize) -> &Arc<Policy> {
        &self.runners[runner].policy
    }

    pub fn has_policy_in_worker(&self) -> bool {
        let shadows = self.plan.shadows.iter().map(|&runner| self.policy(runner));
        self.plan.added.iter().chain(shadows).any(|policy| policy.plugin.runs_in_worker())
    }

    /// A policy's answer about `rows`, reused as far as it can be. `capacity` is given while scoring.
    pub fn ask<A: Keepable>(
        &mut self,
        cluster: &Cluster,
        runner: usize,
        rows: &Rows,
        capacity: Option<&[u32]>,
    ) -> Result<Reply<A>, Halt> {
        let question = Question { capacity, ..self.question(cluster) };
        let runner = &mut self.runners[runner];
        match self.consultation.as_mut().filter(|_| runner.policy.plugin.runs_in_worker()) {
            Some(consultation) => consultation.ask(runner, question, rows, &mut self.notes),
            None => runner.ask(question, rows, &mut self.notes).map_err(Halt::Failed),
        }
    }

    /// Calls a predicate with nothing reused or kept, and without particulars, as for a state that only might be.
    pub fn call_filter(
        &mut self,
        cluster: &Cluster,
        runner: usize,
        batch: &Arc<[Row]>,
    ) -> Result<Called<Verdicts>, PolicyFailure> {
        let question = Question { wants_detail: false, ..self.question(cluster) };
        self.runners[runner].call::<Filtered>(question, batch, &mut self.notes)
    }

    /// Counts a failure that was found after the call had returned.
    pub fn count_failure(&mut self, runner: usize, hook: Hook) {
        self.runners[runner].stats[hook as usize].failures += 1;
    }

    /// Applies the failure policy: a failure is recorded, and becomes `None` if the pod may go on.
    pub fn tolerate<T>(&mut self, result: Result<T, Halt>) -> Result<Option<T>, Halt> {
        let Err(Halt::Failed(failure)) = result else { return result.map(Some) };
        self.failures.push(failure.clone());
        if failure.is_ignored() { Ok(None) } else { Err(Halt::Failed(failure)) }
    }

    /// What the pod is told of a cycle that has ended early.
    pub fn message_of(&self, halt: &Halt) -> String {
        match halt {
            Halt::Failed(failure) if self.mode.is_live => failure.for_owner(),
            Halt::Failed(failure) => failure.to_string(),
            Halt::AwaitsWorker => "waiting for its namespace's policies to answer".into(),
        }
    }

    /// The row of the node that the pod is nominated for.
    pub fn nominated_row(&self, cluster: &Cluster) -> Option<Row> {
        cluster.row_of(self.pod.pod().nominated_node.as_ref()?)
    }

    pub fn finish<T>(self, outcome: T) -> Decision<T> {
        let CallNotes { broken_promises, tenant_time, .. } = self.notes;
        Decision { outcome, failures: self.failures, shadows: self.shadows, broken_promises, tenant_time }
    }

    fn question<'q>(&self, cluster: &'q Cluster) -> Question<'q>
    where
        'a: 'q,
    {
        let Mode { reuse, is_live, wants_detail } = self.mode;
        Question { cluster, pod: self.pod, now: self.now, capacity: None, reuse, may_rest: is_live, wants_detail }
    }
}
