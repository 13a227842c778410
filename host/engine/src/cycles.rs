//! Sets up each cycle with the policies that select its pod, and keeps what outlasts one: answers, waits and workers' calls.

use std::hash::Hasher;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use foldhash::HashMap;
use wasched_cluster::{Cluster, Group, Object};

use crate::circumstances::Circumstances;
use crate::consultation::{Consultation, Service};
use crate::cycle::{Cycle, Mode};
use crate::decision::{Decision, Placement};
use crate::failure::PolicyFailure;
use crate::groupers::Assignment;
use crate::plan::{Judges, Planner};
use crate::policy::Profile;
use crate::runner::{CallNotes, Question, Runner};
use crate::shared_waits::SharedWaits;

/// How a [`Scheduler`](crate::Scheduler) works.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// Breaks ties. The same seed, pod and cluster give the same decision, whatever came before.
    pub seed: u64,
    /// Keeps answers, and uses them while what they read is unchanged. Decisions are the same either way.
    pub reuse: bool,
    /// Its messages go to pods' owners, so they quote no cluster policy's output. And it rests policies that keep failing,
    /// which makes decisions depend on what came before.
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
    /// The namespace whose worker it served.
    pub namespace: Arc<str>,
    /// What that took, and at the end of a call what the worker took too.
    pub time: Duration,
    /// The call has ended, and the pod that waits for it can be tried again.
    pub has_ended: bool,
}

/// What a cycle is run for.
pub struct Asking<'a> {
    pub pod: &'a Object,
    pub now: i64,
    /// The group that the pod is judged as a member of.
    pub group: Option<&'a Arc<Group>>,
    pub judges: Judges,
    /// For a replay.
    pub past: Option<&'a Circumstances>,
    /// The failures of the candidates whose stable versions answer instead.
    pub fallbacks: Vec<PolicyFailure>,
}

impl<'a> Asking<'a> {
    pub fn new(pod: &'a Object, now: i64) -> Self {
        Self { pod, now, group: None, judges: Judges::All, past: None, fallbacks: Vec::new() }
    }
}

pub struct Cycles {
    pub options: Options,
    pub planner: Planner,
    pub runners: Vec<Runner>,
    pub waits: SharedWaits,
    /// If set, [`consulting`](Self::consulting) waits for no worker.
    pub waker: Option<Waker>,
    /// By namespace. Each is about the one pod of its namespace that waits for a worker.
    consultations: HashMap<Arc<str>, Consultation>,
    servings: usize,
}

impl Cycles {
    pub fn new(profiles: &[Profile], options: Options) -> Self {
        let (planner, runners) = Planner::new(profiles);
        let waits = SharedWaits::default();
        Self { options, planner, runners, waits, waker: None, consultations: HashMap::default(), servings: 0 }
    }

    /// What the groupers say of a pod. In a replay none of them rests.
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
        // Starting at another each time lets no namespace's reads keep those of a later one waiting.
        self.servings = self.servings.wrapping_add(1);
        let first = self.servings.checked_rem(self.consultations.len())?;
        let mut serve = |(namespace, consultation): (&Arc<str>, &mut Consultation)| {
            Some((namespace.clone(), consultation.serve(cluster)?))
        };
        let served = self.consultations.iter_mut().skip(first).find_map(&mut serve);
        let (namespace, Service { time, ended }) =
            served.or_else(|| self.consultations.iter_mut().take(first).find_map(serve))?;
        if let Some((policy, hook, rows, time)) = &ended
            && let Some(runner) = self.runners.iter_mut().find(|runner| Arc::ptr_eq(&runner.policy, policy))
        {
            runner.count_call(*hook, *rows, *time);
        }
        Some(WorkerTime { namespace, time, has_ended: ended.is_some() })
    }

    /// Whether a pod of the namespace waits for a call that is running.
    pub fn is_calling(&self, namespace: &str) -> bool {
        self.consultations.get(namespace).is_some_and(Consultation::is_running)
    }

    /// Drops what a namespace's worker has said, unless a call is running.
    pub fn forget_answers(&mut self, namespace: &str) {
        if !self.is_calling(namespace) {
            self.consultations.remove(namespace);
        }
    }

    /// Has the namespace's running call see these members of a gang on their nodes.
    pub fn show_planned(&mut self, namespace: &str, planned: Vec<(Arc<Object>, Placement)>) {
        if let Some(consultation) = self.consultations.get_mut(namespace) {
            consultation.show_planned(planned);
        }
    }

    /// Runs a cycle that starts calls to workers and does not wait for them.
    pub fn consulting<T>(
        &mut self,
        asking: Asking,
        mut steps: impl FnMut(&mut Cycle, &mut SharedWaits) -> T,
    ) -> Decision<Option<T>> {
        let pod = asking.pod;
        let namespace = &pod.key().namespace;
        let waker = self.waker.clone();
        let mut consultation =
            self.consultations.remove(namespace).filter(|earlier| earlier.is_running() || earlier.is_about(pod));
        let own = consultation.as_ref().filter(|earlier| earlier.is_about(pod));
        let fallbacks = own.map(|own| own.fallbacks().to_vec()).unwrap_or_default();
        let mut decision = self.ask(Asking { fallbacks, ..asking }, |cycle, waits| {
            if consultation.as_ref().is_some_and(Consultation::is_running) {
                return None;
            }
            let waker = waker.as_ref().filter(|_| cycle.has_policy_in_worker());
            cycle.consultation =
                waker.map(|waker| consultation.take().unwrap_or_else(|| Consultation::new(pod, waker)));
            cycle.consultation.iter_mut().for_each(|consultation| consultation.follow_fallbacks(&cycle.failures));
            let outcome = steps(cycle, waits);
            consultation = cycle.consultation.take();
            consultation.as_ref().is_none_or(|consultation| !consultation.is_running()).then_some(outcome)
        });
        if let Some(consultation) = consultation.filter(Consultation::is_running) {
            self.consultations.insert(namespace.clone(), consultation);
            // The cycle that has an outcome meets them again.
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
        mut asking: Asking,
        mut steps: impl FnMut(&mut Cycle, &mut SharedWaits) -> T,
    ) -> Decision<T> {
        let mut broken_promises = Vec::new();
        let mut tenant_time = Duration::ZERO;
        loop {
            let mut failed = Vec::new();
            let mut decision = self.in_cycle(&asking, |cycle, waits| {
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
            asking.fallbacks.append(&mut failed);
        }
    }

    pub fn in_cycle<T>(
        &mut self,
        asking: &Asking,
        steps: impl FnOnce(&mut Cycle, &mut SharedWaits) -> T,
    ) -> Decision<T> {
        let plan = self.planner.plan(asking.pod, &self.runners, &asking.fallbacks, asking.judges);
        let member = asking.group.map(|group| asking.pod.in_group(group));
        let pod = member.as_ref().unwrap_or(asking.pod);
        let accounted = plan.with_accounted_resources(pod, &self.runners);
        let pod = accounted.as_ref().unwrap_or(pod);
        // SipHash is specified, so a seed means the same on every machine and in every release.
        let mut seed = siphasher::sip::SipHasher13::new_with_keys(self.options.seed, 0);
        [pod.namespace(), "/", pod.name()].iter().for_each(|part| seed.write(part.as_bytes()));
        let mode = Mode { reuse: self.options.reuse, is_live: self.options.live, wants_detail: false };
        let mut cycle = Cycle::new(pod, asking.now, &plan, &mut self.runners, mode, seed.finish());
        cycle.past = asking.past;
        cycle.groupers = Some(&self.planner.groupers);
        cycle.failures.clone_from(&asking.fallbacks);
        let outcome = steps(&mut cycle, &mut self.waits);
        cycle.finish(outcome)
    }
}
