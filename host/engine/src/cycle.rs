//! One attempt to place one pod, from its first predicate to its outcome.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wasched_cluster::{Cluster, Object, Scene, Trial};
use wasched_sandbox::{Called, FailureKind};

use crate::answer::Answer;
use crate::filter::Feasibility;
use crate::reuse::Runner;
use crate::rows::Rows;
use crate::score::Ranking;
use crate::{
    BrokenPromise, Decision, Outcome, Pending, PendingKind, Placement, Policy, PolicyFailure, Preemption, ShadowNote,
    Spared, Wait,
};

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

/// A cycle sees one state of the cluster, one time, and one version of each policy.
pub struct Cycle<'a> {
    pub cluster: &'a Cluster,
    pub pod: &'a Object,
    pub now: i64,
    pub plan: &'a Plan,
    pub runners: &'a mut [Runner],
    pub rng: fastrand::Rng,
    pub reuse: bool,
    /// As [`Options::live`](crate::Options::live).
    pub is_live: bool,
    /// Under `explain`, each policy's name with a line that it logged.
    pub logs: Option<Vec<(String, String)>>,
    pub failures: Vec<PolicyFailure>,
    pub shadows: Vec<ShadowNote>,
    pub broken_promises: Vec<BrokenPromise>,
    pub tenant_time: Duration,
    pub spared: &'a Spared,
}

/// The steps that led to an outcome, as far as they were reached.
#[derive(Default)]
pub struct Workings {
    pub feasibility: Option<Feasibility>,
    pub ranking: Option<Ranking>,
}

impl Cycle<'_> {
    pub fn run(&mut self, workings: &mut Workings) -> Outcome {
        self.attempt(workings).unwrap_or_else(|failure| {
            let policies = vec![failure.policy.name.clone()];
            let message = self.message_of(&failure);
            Outcome::Pending(Pending::new(PendingKind::PolicyFailed, message, policies, Wait::for_backoff()))
        })
    }

    pub fn message_of(&self, failure: &PolicyFailure) -> String {
        if self.is_live { failure.for_owner() } else { failure.to_string() }
    }

    pub fn finish<T>(self, outcome: T) -> Decision<T> {
        let Self { failures, shadows, broken_promises, tenant_time, .. } = self;
        Decision { outcome, failures, shadows, broken_promises, tenant_time }
    }

    /// Filters and reserves for one node. The error says why the pod may not go there.
    pub fn attempt_on(&mut self, row: u32) -> Result<Placement, String> {
        let feasibility = self.filter().map_err(|failure| self.message_of(&failure))?;
        if let Some(rejection) = self.rejection(&feasibility, row) {
            return Err(format!("the node no longer fits: {}", rejection.reasons.join(", ")));
        }
        self.place_on(row, &feasibility).map_err(|failure| self.message_of(&failure))
    }

    fn attempt(&mut self, workings: &mut Workings) -> Result<Outcome, PolicyFailure> {
        let feasibility = workings.feasibility.insert(self.filter()?);
        // As in kube-scheduler, a pod goes to the node that was cleared for it without looking further.
        if let Some(row) = self.nominated_row().filter(|&row| feasibility.feasible.bits().contains(row as usize)) {
            feasibility.feasible = Rows::of(self.cluster, &[row]);
        }
        let Some(first) = feasibility.feasible.bits().minimum() else {
            return Ok(Outcome::Pending(self.unschedulable(feasibility)));
        };
        let mut row = first as u32;
        if feasibility.feasible.count() > 1 {
            let ranking = workings.ranking.insert(self.score(&feasibility.feasible, &feasibility.capacity)?);
            row = ranking.pick(&feasibility.feasible, &mut self.rng).unwrap_or(row);
        }
        let placement = self.place_on(row, feasibility)?;
        self.try_shadows(row, feasibility, workings.ranking.as_ref());
        Ok(Outcome::Placed(placement))
    }

    fn place_on(&mut self, row: u32, feasibility: &Feasibility) -> Result<Placement, PolicyFailure> {
        let effects = self.reserve(row)?;
        let mut policies = self.plan.added.clone();
        policies.retain(|policy| !self.failures.iter().any(|failure| Arc::ptr_eq(&failure.policy, policy)));
        let node = self.cluster.node(row).name().to_owned();
        Ok(Placement { node, effects, feasible: feasibility.feasible.count(), policies })
    }

    pub fn nominated_row(&self) -> Option<u32> {
        self.cluster.row_of(self.pod.pod().nominated_node.as_ref()?)
    }

    pub fn policy(&self, runner: usize) -> &Arc<Policy> {
        &self.runners[runner].policy
    }

    /// Calls into the sandbox, and accounts for it.
    pub fn call<A: Answer>(
        &mut self,
        runner: usize,
        trial: &Trial,
        batch: &Arc<[u32]>,
        capacity: Option<&[u32]>,
    ) -> Result<Called<A::Raw>, PolicyFailure> {
        let Runner { policy, stats, breakers, has_broken_promise, .. } = &mut self.runners[runner];
        let (stats, breaker) = (&mut stats[A::HOOK as usize], &mut breakers[A::HOOK as usize]);
        let failed = |failure, resting| PolicyFailure { policy: policy.clone(), hook: A::HOOK, failure, resting };
        if let Some(last) = breaker.resting(self.pod.namespace(), self.now).filter(|_| self.is_live) {
            stats.failures += 1;
            return Err(failed(last.clone(), true));
        }
        let scene = Scene { cluster: self.cluster, trial, pod: self.pod, batch, capacity, now: self.now };
        // Nobody reads the particulars of a trial.
        let logs = self.logs.as_mut().filter(|_| trial.is_empty());
        let started = Instant::now();
        let result = A::call(policy, scene, logs.is_some());
        let time = started.elapsed();
        stats.calls += 1;
        stats.time += time;
        if policy.is_tenant() {
            self.tenant_time += time;
        }
        match result {
            Ok(mut called) => {
                called.independent &= !*has_broken_promise;
                stats.fuel += called.fuel;
                breaker.succeeded(self.pod.namespace());
                if let Some(logs) = logs {
                    logs.extend(called.log.iter().map(|line| (policy.name.clone(), line.clone())));
                }
                Ok(called)
            }
            Err(failure) => {
                stats.failures += 1;
                if self.is_live && !matches!(failure.kind, FailureKind::Host(_)) {
                    breaker.failed(self.pod.namespace(), &failure, self.now);
                }
                Err(failed(failure, false))
            }
        }
    }

    /// Applies the failure policy: a failure is recorded, and becomes `None` if the pod may go on.
    pub fn tolerate<T>(&mut self, result: Result<T, PolicyFailure>) -> Result<Option<T>, PolicyFailure> {
        result.map(Some).or_else(|failure| {
            self.failures.push(failure.clone());
            if failure.is_ignored() { Ok(None) } else { Err(failure) }
        })
    }
}
