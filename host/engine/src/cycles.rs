//! Sets up each cycle with the policies that select its pod, and owns the state that outlasts a cycle: kept answers,
//! shared waits and calls to workers.

use std::hash::Hasher;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use foldhash::HashMap;
use wasched_cluster::{Cluster, Group, Object};

use crate::circumstances::Circumstances;
use crate::cycle::{Cycle, Mode};
use crate::decision::{Decision, Placement};
use crate::failure::PolicyFailure;
use crate::groupers::Assignment;
use crate::plan::{Planner, PolicySelection};
use crate::policy::Profile;
use crate::runner::{CallNotes, Question, Runner};
use crate::shared_waits::SharedWaits;
use crate::worker_calls::{ServeResult, WorkerCalls};

/// How a [`Scheduler`](crate::Scheduler) works.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// Breaks ties. The same seed, pod and cluster give the same decision, whatever came before.
    pub seed: u64,
    /// Keeps answers, and reuses them while what they read is unchanged. Decisions are the same either way.
    pub reuse: bool,
    /// Set for a live run. Messages then go to pods' owners, so they quote no cluster policy's output. Policies that
    /// keep failing are rested, which makes decisions depend on earlier ones.
    pub live: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { seed: 0, reuse: true, live: false }
    }
}

/// What [`Scheduler::serve_workers`](crate::Scheduler::serve_workers) did.
#[derive(Clone, Debug)]
pub struct WorkerTime {
    /// The namespace whose worker was served.
    pub namespace: Arc<str>,
    /// The time that serving took. At the end of a call, it includes the worker's own time.
    pub time: Duration,
    /// The call has ended, and the pod that waits for it can be tried again.
    pub has_ended: bool,
}

/// The inputs of one cycle.
pub struct CycleRequest<'a> {
    pub pod: &'a Object,
    pub now: i64,
    /// The pod's group, if the pod is judged as a member of one.
    pub group: Option<&'a Arc<Group>>,
    pub selection: PolicySelection,
    /// In a replay, the circumstances of the original decision.
    pub past: Option<&'a Circumstances>,
    /// The failures of the candidates whose stable versions answer instead.
    pub fallbacks: Vec<PolicyFailure>,
}

impl<'a> CycleRequest<'a> {
    pub fn new(pod: &'a Object, now: i64) -> Self {
        Self { pod, now, group: None, selection: PolicySelection::All, past: None, fallbacks: Vec::new() }
    }
}

/// Runs cycles, and keeps state between them.
pub struct Cycles {
    pub options: Options,
    pub planner: Planner,
    pub runners: Vec<Runner>,
    pub waits: SharedWaits,
    /// If set, [`ask_without_waiting`](Self::consulting) does not wait for workers.
    pub waker: Option<Waker>,
    /// For each namespace, the calls for its one pod that waits for a worker.
    calls_by_namespace: HashMap<Arc<str>, WorkerCalls>,
    serve_count: usize,
}

impl Cycles {
    pub fn new(profiles: &[Profile], options: Options) -> Self {
        let (planner, runners) = Planner::new(profiles);
        let waits = SharedWaits::default();
        Self { options, planner, runners, waits, waker: None, calls_by_namespace: HashMap::default(), serve_count: 0 }
    }

    /// Asks the groupers about a pod. In a replay, no grouper rests.
    pub fn assign(&mut self, cluster: &Cluster, pod: &Object, now: i64, is_replay: bool) -> Assignment {
        let question =
            Question { may_rest: self.options.live && !is_replay, ..self.question_for_groupers(cluster, pod, now) };
        self.planner.groupers.assign(&mut self.runners, question, &mut CallNotes::default())
    }

    /// Calls the groupers afresh, for their logs and reads.
    pub fn trace_groupers(&mut self, cluster: &Cluster, pod: &Object, now: i64) -> CallNotes {
        let question = Question { reuse: false, wants_detail: true, ..self.question_for_groupers(cluster, pod, now) };
        let mut notes = CallNotes::default();
        self.planner.groupers.assign(&mut self.runners, question, &mut notes);
        notes
    }

    fn question_for_groupers<'a>(&self, cluster: &'a Cluster, pod: &'a Object, now: i64) -> Question<'a> {
        Question {
            cluster,
            pod,
            now,
            capacity: None,
            members: None,
            publishers: &[],
            reuse: self.options.reuse,
            may_rest: false,
            is_compared: false,
            wants_detail: false,
        }
    }

    pub fn serve_workers(&mut self, cluster: &mut Cluster) -> Option<WorkerTime> {
        // Each round starts at another namespace, so that one namespace's reads cannot starve the others.
        self.serve_count = self.serve_count.wrapping_add(1);
        let first = self.serve_count.checked_rem(self.calls_by_namespace.len())?;
        let mut serve = |(namespace, worker_calls): (&Arc<str>, &mut WorkerCalls)| {
            Some((namespace.clone(), worker_calls.serve(cluster)?))
        };
        let served = self.calls_by_namespace.iter_mut().skip(first).find_map(&mut serve);
        let (namespace, ServeResult { time, ended }) =
            served.or_else(|| self.calls_by_namespace.iter_mut().take(first).find_map(serve))?;
        if let Some((policy, hook, rows, time)) = &ended
            && let Some(runner) = self.runners.iter_mut().find(|runner| Arc::ptr_eq(&runner.policy, policy))
        {
            runner.count_call(*hook, *rows, *time);
        }
        Some(WorkerTime { namespace, time, has_ended: ended.is_some() })
    }

    /// Whether a pod of the namespace waits for a call that is running.
    pub fn is_calling(&self, namespace: &str) -> bool {
        self.calls_by_namespace.get(namespace).is_some_and(WorkerCalls::is_running)
    }

    /// Drops the answers of a namespace's worker, unless a call is running.
    pub fn forget_answers(&mut self, namespace: &str) {
        if !self.is_calling(namespace) {
            self.calls_by_namespace.remove(namespace);
        }
    }

    /// Makes the namespace's running call see these members of a gang on their nodes.
    pub fn show_planned(&mut self, namespace: &str, planned: Vec<(Arc<Object>, Placement)>) {
        if let Some(worker_calls) = self.calls_by_namespace.get_mut(namespace) {
            worker_calls.show_planned(planned);
        }
    }

    /// Runs a cycle that starts calls to workers and does not wait for them. The outcome is `None` while a call runs.
    pub fn ask_without_waiting<T>(
        &mut self,
        request: CycleRequest,
        mut steps: impl FnMut(&mut Cycle, &mut SharedWaits) -> T,
    ) -> Decision<Option<T>> {
        let pod = request.pod;
        let namespace = &pod.key().namespace;
        let waker = self.waker.clone();
        let mut worker_calls =
            self.calls_by_namespace.remove(namespace).filter(|earlier| earlier.is_running() || earlier.is_about(pod));
        let own = worker_calls.as_ref().filter(|earlier| earlier.is_about(pod));
        let fallbacks = own.map(|own| own.fallbacks().to_vec()).unwrap_or_default();
        let mut decision = self.ask(CycleRequest { fallbacks, ..request }, |cycle, waits| {
            if worker_calls.as_ref().is_some_and(WorkerCalls::is_running) {
                return None;
            }
            let waker = waker.as_ref().filter(|_| cycle.has_policy_in_worker());
            cycle.worker_calls = waker.map(|waker| worker_calls.take().unwrap_or_else(|| WorkerCalls::new(pod, waker)));
            if let Some(worker_calls) = &mut cycle.worker_calls {
                worker_calls.follow_fallbacks(&cycle.failures);
            }
            let outcome = steps(cycle, waits);
            worker_calls = cycle.worker_calls.take();
            worker_calls.as_ref().is_none_or(|worker_calls| !worker_calls.is_running()).then_some(outcome)
        });
        if let Some(worker_calls) = worker_calls.filter(WorkerCalls::is_running) {
            self.calls_by_namespace.insert(namespace.clone(), worker_calls);
            // The cycle that finally has an outcome reports these, so they would be counted twice.
            decision.failures.clear();
            decision.shadows.clear();
            decision.compared.clear();
            decision.by_candidates.clear();
        }
        decision
    }

    /// Runs a cycle, and runs it again with the stable version of each candidate that has failed in it.
    pub fn ask<T>(
        &mut self,
        mut request: CycleRequest,
        mut steps: impl FnMut(&mut Cycle, &mut SharedWaits) -> T,
    ) -> Decision<T> {
        let mut broken_promises = Vec::new();
        let mut tenant_time = Duration::ZERO;
        loop {
            let mut failed = Vec::new();
            let mut decision = self.in_cycle(&request, |cycle, waits| {
                let outcome = steps(cycle, waits);
                let is_planned = |policy| cycle.plan.candidates.iter().any(|planned| Arc::ptr_eq(planned, policy));
                failed.extend(cycle.failures.iter().filter(|failure| is_planned(&failure.policy)).cloned());
                outcome
            });
            broken_promises.append(&mut decision.broken_promises);
            tenant_time += decision.tenant_time;
            if failed.is_empty() {
                return Decision { broken_promises, tenant_time, ..decision };
            }
            request.fallbacks.append(&mut failed);
        }
    }

    /// Runs one cycle, without falling back if a candidate fails.
    pub fn in_cycle<T>(
        &mut self,
        request: &CycleRequest,
        steps: impl FnOnce(&mut Cycle, &mut SharedWaits) -> T,
    ) -> Decision<T> {
        let plan = self.planner.plan(request.pod, &self.runners, &request.fallbacks, request.selection);
        let member = request.group.map(|group| request.pod.in_group(group));
        let pod = member.as_ref().unwrap_or(request.pod);
        let accounted = plan.with_accounted_resources(pod, &self.runners);
        let pod = accounted.as_ref().unwrap_or(pod);
        // SipHash is specified, so a seed means the same on every machine and in every release.
        let mut seed = siphasher::sip::SipHasher13::new_with_keys(self.options.seed, 0);
        [pod.namespace(), "/", pod.name()].iter().for_each(|part| seed.write(part.as_bytes()));
        let mode = Mode { reuse: self.options.reuse, is_live: self.options.live, wants_detail: false };
        let mut cycle = Cycle::new(pod, request.now, &plan, &mut self.runners, mode, seed.finish());
        cycle.past = request.past;
        cycle.groupers = Some(&self.planner.groupers);
        cycle.failures.clone_from(&request.fallbacks);
        let outcome = steps(&mut cycle, &mut self.waits);
        cycle.finish(outcome)
    }
}
