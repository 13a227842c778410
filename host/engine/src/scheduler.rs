//! The profiles and policies in force, and the ways to ask them about a pod.

use std::hash::Hasher;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use foldhash::HashMap;
use wasched_cluster::{Cluster, Object, Reads, Row};
use wasched_sandbox::Hook;

use crate::circumstances::{Circumstances, Past};
use crate::consultation::{Consultation, Service};
use crate::cycle::{Cycle, Mode};
use crate::decide::{decide, place_on};
use crate::decision::{Decision, Outcome, Placement};
use crate::explain::{Detail, Explanation, rejection, reports};
use crate::failure::{Halt, PolicyFailure};
use crate::filter::filter;
use crate::hold::hold;
use crate::plan::Planner;
use crate::policy::{FailurePolicy, Policy, Profile};
use crate::policy_set::PolicySet;
use crate::recheck::recheck;
use crate::rejection::Rejection;
use crate::rows::Rows;
use crate::runner::{HookStats, Runner};
use crate::score::score;
use crate::shared_waits::SharedWaits;
use crate::spared::Spared;
use crate::wait::Wait;

/// How a [`Scheduler`] works.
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

/// What [`Scheduler::filter`] found.
#[derive(Debug)]
pub struct Verdicts {
    /// For each row that was asked about, its rejection if it has one.
    pub rejections: Vec<Option<Rejection>>,
    /// What each predicate read.
    pub reads: Vec<Arc<Reads>>,
    /// Set if no node passed, the pod could preempt, and this rejection forbids that any pod be evicted for it.
    pub bars_preemption: Option<Rejection>,
}

/// What [`Scheduler::score`] found.
#[derive(Debug, PartialEq, Eq)]
pub struct Totals {
    /// For each row that was asked about.
    pub totals: Vec<u32>,
    /// The greatest total that the scorers could have given.
    pub greatest: u32,
}

/// What [`Scheduler::serve_workers`] did.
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
struct Asking<'a> {
    pod: &'a Object,
    now: i64,
    /// For a replay.
    past: Option<&'a Circumstances>,
    /// The failures of the candidates whose stable versions answer instead.
    fallbacks: Vec<PolicyFailure>,
}

impl<'a> Asking<'a> {
    fn new(pod: &'a Object, now: i64) -> Self {
        Self { pod, now, past: None, fallbacks: Vec::new() }
    }
}

/// Decides where pods go.
///
/// It remembers answers about the [`Cluster`] that it is asked about, so it must always be the same one. Its methods try
/// changes out in transactions, and leave the cluster as it was. They call plugins, and need the stack of a [`wasched_sandbox::thread`]. Times are in seconds since 1970.
pub struct Scheduler {
    options: Options,
    profiles: Vec<Profile>,
    planner: Planner,
    runners: Vec<Runner>,
    set: PolicySet,
    waits: SharedWaits,
    /// If set, `try_decide` and `try_decide_on` wait for no worker.
    waker: Option<Waker>,
    /// By namespace. Each is about the one pod of its namespace that waits for a worker.
    consultations: HashMap<Arc<str>, Consultation>,
    servings: usize,
}

impl Scheduler {
    /// A pod takes the profile named by its `schedulerName`, or else the first.
    pub fn new(profiles: Vec<Profile>, options: Options) -> Self {
        let (planner, runners) = Planner::new(&profiles);
        Self {
            options,
            profiles,
            planner,
            runners,
            set: PolicySet::default(),
            waits: SharedWaits::default(),
            waker: None,
            consultations: HashMap::default(),
            servings: 0,
        }
    }

    /// Replaces the policies that run after those of every profile: cluster policies in the given order, then tenants'.
    /// What is remembered about a policy stays if it is the same `Arc` as before.
    pub fn set_policies(&mut self, set: PolicySet) {
        self.planner.follow(&set, &mut self.runners);
        self.set = set;
        self.waits.close_all();
    }

    /// As given.
    pub fn options(&self) -> Options {
        self.options
    }

    /// The profiles, as given.
    pub fn profiles(&self) -> &[Profile] {
        &self.profiles
    }

    /// As last given to [`set_policies`](Self::set_policies).
    pub fn policies(&self) -> &PolicySet {
        &self.set
    }

    /// What each hook of each policy in force has cost since that version of the policy came into force.
    pub fn stats(&self) -> impl Iterator<Item = (&Arc<Policy>, Hook, HookStats)> {
        self.runners.iter().flat_map(|Runner { policy, stats, .. }| {
            let hooks = Hook::ALL.into_iter().zip(stats).filter(|(hook, _)| policy.plugin.has(*hook));
            hooks.map(move |(hook, stats)| (policy, hook, *stats))
        })
    }

    /// Runs one cycle for a pod that is not a resident. It need not be in the cluster.
    pub fn decide(&mut self, cluster: &mut Cluster, pod: &Object, now: i64) -> Decision {
        self.decide_sparing(cluster, pod, now, &Spared::default())
    }

    /// As [`decide`](Self::decide), but nobody is evicted from the nodes that are `spared`.
    pub fn decide_sparing(&mut self, cluster: &mut Cluster, pod: &Object, now: i64, spared: &Spared) -> Decision {
        let held = hold(pod, cluster, &self.set).map(Outcome::Pending);
        self.ask(Asking::new(pod, now), |cycle, waits| {
            held.clone().unwrap_or_else(|| decide(cycle, cluster, spared, waits).0)
        })
    }

    /// From now on [`try_decide`](Self::try_decide) and [`try_decide_on`](Self::try_decide_on) wait for no worker.
    /// `waker` is woken whenever [`serve_workers`](Self::serve_workers) has something to do.
    pub fn stop_waiting_for_workers(&mut self, waker: Waker) {
        self.waker = Some(waker);
    }

    /// As [`decide_sparing`](Self::decide_sparing). The outcome is `None` if the pod has to wait for a worker.
    ///
    /// Ask again when [`serve_workers`](Self::serve_workers) says that the call has ended, or else
    /// [`forget_answers`](Self::forget_answers). Until then, no other pod of its namespace gets an outcome.
    pub fn try_decide(
        &mut self,
        cluster: &mut Cluster,
        pod: &Object,
        now: i64,
        spared: &Spared,
    ) -> Decision<Option<Outcome>> {
        let held = hold(pod, cluster, &self.set).map(Outcome::Pending);
        self.consulting(pod, now, |cycle, waits| {
            held.clone().unwrap_or_else(|| decide(cycle, cluster, spared, waits).0)
        })
    }

    /// Filters and reserves again for a pod whose node is chosen already. The error says why it may no longer go there.
    /// The outcome is `None` as for [`try_decide`](Self::try_decide).
    pub fn try_decide_on(
        &mut self,
        cluster: &mut Cluster,
        pod: &Object,
        row: Row,
        now: i64,
    ) -> Decision<Option<Result<Placement, String>>> {
        let held = hold(pod, cluster, &self.set);
        self.consulting(pod, now, |cycle, _| {
            if let Some(pending) = &held {
                return Err(pending.message.clone());
            }
            let feasibility = filter(cycle, cluster).map_err(|halt| cycle.message_of(&halt))?;
            if let Some(rejection) = rejection(cycle, cluster, &feasibility, row) {
                return Err(format!("the node no longer fits: {}", rejection.reasons.join(", ")));
            }
            place_on(cycle, cluster, row, &feasibility).map_err(|halt| cycle.message_of(&halt))
        })
    }

    /// Serves one worker's read, or takes in the end of its call. `None` if no worker needs anything. It never waits.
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

    /// Drops what a namespace's worker has said about a pod that will not be asked about again. A running call goes on.
    pub fn forget_answers(&mut self, namespace: &str) {
        if self.consultations.get(namespace).is_some_and(|consultation| !consultation.is_running()) {
            self.consultations.remove(namespace);
        }
    }

    /// Whether a pod that was given `wait` may now fit, or be refused for other reasons. The answer holds for all pods
    /// that share the wait. Only predicates that refused the pod are called, and only about nodes that have changed.
    pub fn is_worth_retrying(&mut self, cluster: &mut Cluster, pod: &Object, wait: &Wait, now: i64) -> Decision<bool> {
        // A candidate's failure ends the wait, and the attempt falls back on the stable version.
        self.in_cycle(&Asking::new(pod, now), |cycle, _| {
            wait.wake_rule().is_some_and(|rule| {
                let mut rule = rule.borrow_mut();
                recheck(cycle, cluster, &mut rule);
                rule.is_over
            })
        })
    }

    /// As [`decide`](Self::decide), with nothing reused, and with every node's verdict, particulars and scores.
    pub fn explain(&mut self, cluster: &mut Cluster, pod: &Object, now: i64) -> Explanation {
        self.explain_nodes(cluster, Asking::new(pod, now), &Spared::default(), Detail::Full)
    }

    /// As [`explain`](Self::explain), for a decision that has been made. `cluster` is as it then was.
    /// No policy rests, and no shadow or candidate is compared.
    pub fn explain_past(&mut self, cluster: &mut Cluster, pod: &Object, past: Past) -> Explanation {
        let asking = Asking { past: Some(past.circumstances), ..Asking::new(pod, past.now) };
        self.explain_nodes(cluster, asking, past.spared, Detail::Full)
    }

    /// As [`explain_past`](Self::explain_past), at the cost of [`decide`](Self::decide). It reports only on the node
    /// that the pod was given and on the one that it now gets, and has no particulars.
    pub fn replay(&mut self, cluster: &mut Cluster, pod: &Object, past: Past) -> Explanation {
        let asking = Asking { past: Some(past.circumstances), ..Asking::new(pod, past.now) };
        self.explain_nodes(cluster, asking, past.spared, Detail::Against(past.node))
    }

    fn explain_nodes(&mut self, cluster: &mut Cluster, asking: Asking, spared: &Spared, detail: Detail) -> Explanation {
        let held = hold(asking.pod, cluster, &self.set);
        let mut nodes = Vec::new();
        let mut logs = Vec::new();
        let mut calls = Vec::new();
        let decision = self.ask(asking, |cycle, waits| {
            if let Some(pending) = &held {
                return Outcome::Pending(pending.clone());
            }
            if detail == Detail::Full {
                cycle.mode = Mode { reuse: false, wants_detail: true, ..cycle.mode };
            }
            let (outcome, results) = decide(cycle, cluster, spared, waits);
            let rows = match detail {
                Detail::Full => cluster.rows().to_vec(),
                Detail::Against(node) => {
                    node.iter().chain(&outcome.node()).filter_map(|name| cluster.row_of(name)).collect()
                }
            };
            nodes = reports(cycle, cluster, &results, &rows);
            logs.append(&mut cycle.notes.logs);
            calls.append(&mut cycle.notes.calls);
            outcome
        });
        Explanation { decision, nodes, logs, calls }
    }

    /// All that can keep a pod off `rows`, for a caller that scores, picks and preempts by itself.
    /// The error is a message for the pod: a policy that it needs has failed, or is not loaded.
    pub fn filter(
        &mut self,
        cluster: &mut Cluster,
        pod: &Object,
        rows: &[Row],
        now: i64,
    ) -> Decision<Result<Verdicts, String>> {
        let awaited = self.set.holding(pod).map(ToString::to_string);
        self.ask(Asking::new(pod, now), |cycle, _| match &awaited {
            Some(message) => Err(message.clone()),
            None => verdicts(cycle, cluster, rows).map_err(|halt| cycle.message_of(&halt)),
        })
    }

    /// Scores `rows`, with the capacities that the predicates report. The error is a message for the pod.
    pub fn score(
        &mut self,
        cluster: &mut Cluster,
        pod: &Object,
        rows: &[Row],
        now: i64,
    ) -> Decision<Result<Totals, String>> {
        self.ask(Asking::new(pod, now), |cycle, _| {
            let scored = Rows::of(cluster, rows.iter().copied());
            let ranking = filter(cycle, cluster).and_then(|found| score(cycle, cluster, &scored, &found.capacity));
            ranking.map_err(|halt| cycle.message_of(&halt)).map(|ranking| Totals {
                totals: rows.iter().map(|&row| ranking.totals.get(row as usize).copied().unwrap_or(0)).collect(),
                greatest: ranking.parts.iter().fold(0_u32, |most, (_, weight, _)| most.saturating_add(100 * weight)),
            })
        })
    }

    /// Runs a cycle that starts calls to workers and does not wait for them.
    fn consulting<T>(
        &mut self,
        pod: &Object,
        now: i64,
        mut steps: impl FnMut(&mut Cycle, &mut SharedWaits) -> T,
    ) -> Decision<Option<T>> {
        let namespace = &pod.key().namespace;
        let waker = self.waker.clone();
        let mut consultation =
            self.consultations.remove(namespace).filter(|earlier| earlier.is_running() || earlier.is_about(pod));
        let own = consultation.as_ref().filter(|earlier| earlier.is_about(pod));
        let fallbacks = own.map(|own| own.fallbacks().to_vec()).unwrap_or_default();
        let mut decision = self.ask(Asking { fallbacks, ..Asking::new(pod, now) }, |cycle, waits| {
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
    fn ask<T>(&mut self, mut asking: Asking, mut steps: impl FnMut(&mut Cycle, &mut SharedWaits) -> T) -> Decision<T> {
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

    fn in_cycle<T>(&mut self, asking: &Asking, steps: impl FnOnce(&mut Cycle, &mut SharedWaits) -> T) -> Decision<T> {
        let plan = self.planner.plan(asking.pod, &self.runners, &asking.fallbacks);
        let accounted = plan.with_accounted_resources(asking.pod, &self.runners);
        let pod = accounted.as_ref().unwrap_or(asking.pod);
        // SipHash is specified, so a seed means the same on every machine and in every release.
        let mut seed = siphasher::sip::SipHasher13::new_with_keys(self.options.seed, 0);
        [pod.namespace(), "/", pod.name()].iter().for_each(|part| seed.write(part.as_bytes()));
        let mode = Mode { reuse: self.options.reuse, is_live: self.options.live, wants_detail: false };
        let mut cycle = Cycle::new(pod, asking.now, &plan, &mut self.runners, mode, seed.finish());
        cycle.past = asking.past;
        cycle.failures.clone_from(&asking.fallbacks);
        let outcome = steps(&mut cycle, &mut self.waits);
        cycle.finish(outcome)
    }
}

fn verdicts(cycle: &mut Cycle, cluster: &mut Cluster, rows: &[Row]) -> Result<Verdicts, Halt> {
    let feasibility = filter(cycle, cluster)?;
    let passing = Rows::of(cluster, rows.iter().copied().filter(|&row| feasibility.feasible.contains(row)));
    // The caller may shrug off a failure to score, so a scorer that the pod must not go on without is tried here.
    let is_required =
        |&(runner, _): &(usize, u32)| cycle.policy(runner).failure_policy(Hook::Score) == FailurePolicy::Fail;
    if passing.count() > 1 && cycle.plan.scorers.iter().any(is_required) {
        score(cycle, cluster, &passing, &feasibility.capacity)?;
    }
    let pod = cycle.pod.pod();
    let has_lower = cluster.lowest_priority().is_some_and(|lowest| lowest < pod.priority);
    let would_preempt = passing.count() == 0 && has_lower && !pod.never_preempts;
    let forbids_eviction = |row: &Row| {
        feasibility
            .objection(*row)
            .is_some_and(|(runner, _)| !cycle.policy(runner).privileges().takes_part_in_preemption)
    };
    let barred = if would_preempt { rows.iter().copied().find(forbids_eviction) } else { None };
    Ok(Verdicts {
        rejections: rows.iter().map(|&row| rejection(cycle, cluster, &feasibility, row)).collect(),
        reads: feasibility.answers.iter().map(|(_, reply)| reply.reads.clone()).collect(),
        bars_preemption: barred.and_then(|row| rejection(cycle, cluster, &feasibility, row)),
    })
}
