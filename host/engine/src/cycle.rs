//! The state that the steps of one cycle share: the pod, the time, the policies, and the failures and notes so far.
//!
//! Each step is a function in a file of its own, which takes the cycle and the cluster.

use std::sync::Arc;
use std::time::Instant;

use wasched_cluster::{Cluster, Members, Object, Row};
use wasched_sandbox::{Called, Hook, Proposals, Verdicts};

use crate::answer::Filtered;
use crate::circumstances::{Circumstances, PastFailure};
use crate::decision::{Decision, ShadowNote};
use crate::failure::{Halt, PolicyFailure};
use crate::groupers::{Assignment, Groupers};
use crate::kept::{Keepable, Reply};
use crate::plan::{Comparison, Plan};
use crate::policy::Policy;
use crate::rows::Rows;
use crate::runner::{CallNotes, Question, Runner};
use crate::worker_calls::WorkerCalls;

/// How a cycle calls plugins and words their failures.
#[derive(Clone, Copy)]
pub struct Mode {
    pub reuse: bool,
    /// Messages go to pods' owners. Policies that keep failing are rested, except in a replay.
    pub is_live: bool,
    /// Plugins are asked for details, and their logs are kept.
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
    /// The shadows and candidates that have been compared with the decision.
    pub compared: Vec<Arc<Policy>>,
    /// The candidates that the decision is made with.
    pub by_candidates: Vec<Arc<Policy>>,
    /// The parts of this cycle that depended on timing, apart from its failures.
    pub circumstances: Circumstances,
    /// In a replay, the circumstances of the original decision.
    pub past: Option<&'a Circumstances>,
    pub notes: CallNotes,
    /// If set, the cycle starts calls to workers and does not wait for them.
    pub worker_calls: Option<WorkerCalls>,
    /// For a member of a gang, the nodes that it may use.
    pub within: Option<Rows>,
    /// The pod was given its node earlier, and this cycle only checks that node again.
    pub is_already_placed: bool,
    /// The groupers, which tell preemption which victims are members of gangs.
    pub groupers: Option<&'a Groupers>,
    /// While a candidate is being compared, its runner.
    compared_runner: Option<usize>,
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
            compared: Vec::new(),
            by_candidates: Vec::new(),
            circumstances: Circumstances::default(),
            past: None,
            notes: CallNotes::default(),
            worker_calls: None,
            within: None,
            is_already_placed: false,
            groupers: None,
            compared_runner: None,
            runners,
        }
    }

    pub fn policy(&self, runner: usize) -> &Arc<Policy> {
        &self.runners[runner].policy
    }

    pub fn has_policy_in_worker(&self) -> bool {
        let compared = self.plan.comparisons.iter().map(|comparison| &comparison.runner);
        let shadows = self.plan.shadows.iter().chain(compared).map(|&runner| self.policy(runner));
        self.plan.added.iter().chain(shadows).any(|policy| policy.plugin.runs_in_worker())
    }

    /// A policy's answer about `rows`, reused where possible. `capacity` is given while scoring.
    pub fn ask<A: Keepable>(
        &mut self,
        cluster: &Cluster,
        runner: usize,
        rows: &Rows,
        capacity: Option<&[u32]>,
    ) -> Result<Reply<A>, Halt> {
        let question = Question { capacity, ..self.question(cluster) };
        let runner = &mut self.runners[runner];
        if let Some(past) = self.past {
            let failure = past.failure(&runner.policy, A::HOOK, false).map(|failure| Err(Halt::Failed(failure)));
            if let Some(recorded) = failure.or_else(|| past.reply(&runner.policy, rows, cluster).map(Ok)) {
                // The call is made only to show its log and its reads.
                if question.wants_detail {
                    drop(runner.ask::<A>(question, rows, &mut self.notes));
                }
                return recorded;
            }
        }
        match self.worker_calls.as_mut().filter(|_| runner.policy.plugin.runs_in_worker()) {
            Some(worker_calls) => worker_calls.ask(runner, question, rows, self.compared_runner, &mut self.notes),
            None => runner.ask(question, rows, &mut self.notes).map_err(Halt::Failed),
        }
    }

    /// Runs `steps` under a comparison's plan. Of the failures, logs and reads, only the candidate's own are kept.
    /// A tenant pays for all of its comparison, the calls of other policies included.
    pub fn comparing<T>(&mut self, comparison: &'a Comparison, steps: impl FnOnce(&mut Self) -> T) -> T {
        let plan = std::mem::replace(&mut self.plan, &comparison.plan);
        let pod = std::mem::replace(&mut self.pod, &comparison.pod);
        let failures = self.failures.len();
        let logs = self.notes.logs.len();
        let calls = self.notes.calls.len();
        let tenant_time = self.notes.tenant_time;
        let started = Instant::now();
        self.compared_runner = Some(comparison.runner);
        let result = steps(self);
        self.compared_runner = None;
        self.plan = plan;
        self.pod = pod;

        let candidate = &self.runners[comparison.runner].policy;
        if candidate.privileges().charged_to.is_some() {
            self.notes.tenant_time = tenant_time + started.elapsed();
        }
        self.failures.extract_if(failures.., |failure| !Arc::ptr_eq(&failure.policy, candidate)).for_each(drop);
        self.notes.logs.extract_if(logs.., |(policy, _)| *policy != candidate.title()).for_each(drop);
        self.notes.calls.extract_if(calls.., |call| call.policy != candidate.title()).for_each(drop);
        result
    }

    /// Calls a predicate about a trial state. The call reuses no answer, keeps none, and asks for no details.
    pub fn call_filter(
        &mut self,
        cluster: &Cluster,
        runner: usize,
        batch: &Arc<[Row]>,
    ) -> Result<Called<Verdicts>, PolicyFailure> {
        let question = Question { wants_detail: false, ..self.question(cluster) };
        let runner = &mut self.runners[runner];
        if let Some(failure) = self.past.and_then(|past| past.failure(&runner.policy, Hook::Filter, true)) {
            return Err(failure);
        }
        let called = runner.call::<Filtered>(question, batch, &mut self.notes);
        called.map_err(|failure| PolicyFailure { is_in_trial: true, ..failure })
    }

    /// Calls a proposer about every node.
    pub fn call_proposer(
        &mut self,
        cluster: &Cluster,
        runner: usize,
        members: Members,
        capacity: &[u32],
    ) -> Result<Called<Proposals>, Halt> {
        let question = Question { members: Some(members), capacity: Some(capacity), ..self.question(cluster) };
        let called = self.runners[runner].call_hook(Hook::Propose, question, cluster.rows(), &mut self.notes);
        Ok(called.map_err(Halt::Failed)?.map(|output| output.proposals))
    }

    /// What the groupers say of a pod that might be evicted.
    pub fn assignment_of(&mut self, cluster: &Cluster, victim: &Object) -> Assignment {
        let Some(groupers) = self.groupers else { return Assignment::default() };
        let question = Question { pod: victim, publishers: &[], wants_detail: false, ..self.question(cluster) };
        groupers.assign(self.runners, question, &mut self.notes)
    }

    /// Counts a failure that was found after the call had returned.
    pub fn count_failure(&mut self, runner: usize, hook: Hook) {
        self.runners[runner].stats[hook as usize].failures += 1;
    }

    /// Applies the failure policy: a failure is recorded, and becomes `None` if this cycle may go on.
    pub fn tolerate<T>(&mut self, result: Result<T, Halt>) -> Result<Option<T>, Halt> {
        let Err(Halt::Failed(failure)) = result else { return result.map(Some) };
        self.failures.push(failure.clone());
        if failure.is_ignored() && !failure.policy.is_candidate { Ok(None) } else { Err(Halt::Failed(failure)) }
    }

    /// The pod's message for a cycle that has ended early.
    pub fn message_of(&self, halt: &Halt) -> String {
        match halt {
            Halt::Failed(failure) => failure.message(self.mode.is_live),
            Halt::Aborted(policy, error) => format!("running \"{}\" filter plugin: {error}", policy.name),
            Halt::Unallocated(claim) => {
                format!(
                    "the pod has ResourceClaim {claim}, and none of its policies allocates devices; enable DynamicResources"
                )
            }
            Halt::AwaitsWorker => "waiting for its namespace's policies to answer".into(),
        }
    }

    /// The row of the node that the pod is nominated for.
    pub fn nominated_row(&self, cluster: &Cluster) -> Option<Row> {
        cluster.row_of(self.pod.pod().nominated_node.as_ref()?)
    }

    pub fn finish<T>(self, outcome: T) -> Decision<T> {
        let Self { failures, shadows, compared, by_candidates, mut circumstances, notes, .. } = self;
        let CallNotes { broken_promises, old_answers, tenant_time, .. } = notes;
        circumstances.answers = old_answers;
        circumstances.failures = failures.iter().filter_map(PastFailure::of).collect();
        Decision {
            outcome,
            failures,
            shadows,
            compared,
            by_candidates,
            broken_promises,
            circumstances,
            tenant_time,
            gang: None,
            passed_over: None,
        }
    }

    fn question<'q>(&self, cluster: &'q Cluster) -> Question<'q>
    where
        'a: 'q,
    {
        let Mode { reuse, is_live, wants_detail } = self.mode;
        let may_rest = is_live && self.past.is_none();
        let is_compared = self.compared_runner.is_some();
        Question {
            cluster,
            pod: self.pod,
            now: self.now,
            capacity: None,
            members: None,
            publishers: &self.plan.publishers,
            reuse,
            may_rest,
            is_compared,
            wants_detail,
        }
    }
}
