//! The profiles and policies in force, and the ways to ask them about a pod.

use std::borrow::Cow;
use std::hash::Hasher;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use wasched_cluster::{Cluster, Object, Reads};
use wasched_sandbox::Hook;

use crate::cycle::{Cycle, Plan, Workings};
use crate::hold::hold;
use crate::reuse::Runner;
use crate::rows::Rows;
use crate::{Awaited, Decision, Explanation, HookStats, Outcome, Placement, Policy, Profile, Rejection, Spared};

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
}

/// What [`Scheduler::score`] found.
#[derive(Debug, PartialEq, Eq)]
pub struct Totals {
    /// For each row that was asked about.
    pub totals: Vec<u32>,
    /// The greatest total that the scorers could have given.
    pub greatest: u32,
}

/// Decides where pods go.
///
/// It remembers answers about the [`Cluster`] that it is asked about, so it must always be the same one. Its methods
/// call plugins, and need the stack of a [`wasched_sandbox::thread`]. Times are in seconds since 1970.
pub struct Scheduler {
    options: Options,
    profiles: Vec<Profile>,
    /// For each profile, its own policies.
    plans: Vec<Plan>,
    /// The policies of the profiles, then from `added_from` on those that were added.
    runners: Vec<Runner>,
    added_from: usize,
    awaited: Vec<Awaited>,
}

impl Scheduler {
    /// A pod takes the profile named by its `schedulerName`, or else the first.
    pub fn new(profiles: Vec<Profile>, options: Options) -> Self {
        let mut runners: Vec<Runner> = Vec::new();
        let mut enlist = |policy: &Arc<Policy>, hook| {
            let index = runners.iter().position(|runner| Arc::ptr_eq(&runner.policy, policy)).unwrap_or_else(|| {
                runners.push(Runner::new(policy.clone()));
                runners.len() - 1
            });
            policy.plugin.has(hook).then_some(index)
        };
        let mut plan = |profile: &Profile| Plan {
            predicates: profile.predicates.iter().filter_map(|policy| enlist(policy, Hook::Filter)).collect(),
            scorers: profile
                .scorers
                .iter()
                .filter_map(|(policy, weight)| Some((enlist(policy, Hook::Score)?, *weight)))
                .collect(),
            reservers: profile.reservers.iter().filter_map(|policy| enlist(policy, Hook::Reserve)).collect(),
            preemption: profile.preemption,
            ..Plan::default()
        };
        let plans = profiles.iter().map(&mut plan).collect();
        Self { options, profiles, plans, added_from: runners.len(), runners, awaited: Vec::new() }
    }

    /// Replaces the policies that run after those of every profile: cluster policies in the given order, then tenants'.
    /// What is remembered about a policy stays if it is the same `Arc` as before.
    pub fn set_policies(&mut self, mut policies: Vec<Arc<Policy>>, awaited: Vec<Awaited>) {
        let earlier = self.runners.drain(self.added_from..).map(|runner| (Arc::as_ptr(&runner.policy), runner));
        let mut earlier: HashMap<_, _> = earlier.collect();
        policies.sort_by_key(|policy| policy.is_tenant());
        let runner = |policy: Arc<Policy>| earlier.remove(&Arc::as_ptr(&policy)).unwrap_or_else(|| Runner::new(policy));
        self.runners.extend(policies.into_iter().map(runner));
        self.awaited = awaited;
    }

    /// The profiles, as given.
    pub fn profiles(&self) -> &[Profile] {
        &self.profiles
    }

    /// The policies from [`set_policies`](Self::set_policies), in the order in which they run.
    pub fn policies(&self) -> impl Iterator<Item = &Arc<Policy>> {
        self.runners[self.added_from..].iter().map(|runner| &runner.policy)
    }

    /// What each hook of each policy in force has cost since that version of the policy came into force.
    pub fn stats(&self) -> impl Iterator<Item = (&Arc<Policy>, Hook, HookStats)> {
        self.runners.iter().flat_map(|Runner { policy, stats, .. }| {
            let hooks = Hook::ALL.into_iter().zip(stats).filter(|(hook, _)| policy.plugin.has(*hook));
            hooks.map(move |(hook, stats)| (policy, hook, *stats))
        })
    }

    /// Runs one cycle for a pod that is not a resident. It need not be in the cluster.
    pub fn decide(&mut self, cluster: &Cluster, pod: &Object, now: i64) -> Decision {
        self.decide_sparing(cluster, pod, now, &Spared::default())
    }

    /// As [`decide`](Self::decide), but nobody is evicted from the nodes that are `spared`.
    pub fn decide_sparing(&mut self, cluster: &Cluster, pod: &Object, now: i64, spared: &Spared) -> Decision {
        let held = hold(pod, &self.awaited).map(Outcome::Pending);
        self.cycle(cluster, pod, now, |cycle| {
            let mut cycle = Cycle { spared, ..cycle };
            let outcome = held.unwrap_or_else(|| cycle.run(&mut Workings::default()));
            cycle.finish(outcome)
        })
    }

    /// Runs the cycle again for a pod whose node is chosen already. The error says why it may no longer go there.
    pub fn decide_on(
        &mut self,
        cluster: &Cluster,
        pod: &Object,
        row: u32,
        now: i64,
    ) -> Decision<Result<Placement, String>> {
        let held = hold(pod, &self.awaited);
        self.cycle(cluster, pod, now, |mut cycle| {
            let outcome = match held {
                Some(pending) => Err(pending.message),
                None => cycle.attempt_on(row),
            };
            cycle.finish(outcome)
        })
    }

    /// As [`decide`](Self::decide), with nothing reused, and with every node's verdict, particulars and scores.
    pub fn explain(&mut self, cluster: &Cluster, pod: &Object, now: i64) -> Explanation {
        let held = hold(pod, &self.awaited).map(Outcome::Pending);
        self.cycle(cluster, pod, now, |cycle| {
            let (mut cycle, mut workings) =
                (Cycle { reuse: false, logs: Some(Vec::new()), ..cycle }, Workings::default());
            let outcome = held.unwrap_or_else(|| cycle.run(&mut workings));
            let (nodes, logs) = (cycle.reports(&workings), cycle.logs.take().unwrap_or_default());
            Explanation { decision: cycle.finish(outcome), nodes, logs }
        })
    }

    /// Only filters, for a caller that does the rest itself.
    /// The error is a message for the pod: a policy for it failed, or is not loaded.
    pub fn filter(
        &mut self,
        cluster: &Cluster,
        pod: &Object,
        rows: &[u32],
        now: i64,
    ) -> Decision<Result<Verdicts, String>> {
        let awaited = self.awaited.iter().find(|policy| policy.holds(pod)).map(Awaited::to_string);
        self.cycle(cluster, pod, now, |mut cycle| {
            let feasibility = match awaited {
                Some(message) => Err(message),
                None => cycle.filter().map_err(|failure| cycle.message_of(&failure)),
            };
            let outcome = feasibility.map(|feasibility| Verdicts {
                rejections: rows.iter().map(|&row| cycle.rejection(&feasibility, row)).collect(),
                reads: feasibility.answers.iter().map(|(_, asked)| asked.reads.clone()).collect(),
            });
            cycle.finish(outcome)
        })
    }

    /// Only scores. The error is a message for the pod: a policy for it failed.
    pub fn score(
        &mut self,
        cluster: &Cluster,
        pod: &Object,
        rows: &[u32],
        now: i64,
    ) -> Decision<Result<Totals, String>> {
        self.cycle(cluster, pod, now, |mut cycle| {
            let ranking = cycle.filter().and_then(|found| cycle.score(&Rows::of(cluster, rows), &found.capacity));
            let outcome = ranking.map_err(|failure| cycle.message_of(&failure)).map(|ranking| Totals {
                totals: rows.iter().map(|&row| ranking.totals.get(row as usize).copied().unwrap_or(0)).collect(),
                greatest: ranking.parts.iter().fold(0_u32, |most, (_, weight, _)| most.saturating_add(100 * weight)),
            });
            cycle.finish(outcome)
        })
    }

    fn cycle<T>(&mut self, cluster: &Cluster, pod: &Object, now: i64, body: impl FnOnce(Cycle) -> T) -> T {
        let spared = &Spared::default();
        let profile = self.profiles.iter().position(|profile| *profile.name == *pod.pod().scheduler_name).unwrap_or(0);
        let mut plan = self.plans.get(profile).map_or_else(Cow::default, Cow::Borrowed);
        for (index, Runner { policy, .. }) in self.runners.iter().enumerate().skip(self.added_from) {
            if policy.scope.covers(pod) {
                plan.to_mut().add(index, policy);
            }
        }
        // SipHash is specified, so a seed means the same on every machine and in every release.
        let mut seed = siphasher::sip::SipHasher13::new_with_keys(self.options.seed, 0);
        [pod.namespace(), "/", pod.name()].iter().for_each(|part| seed.write(part.as_bytes()));
        body(Cycle {
            cluster,
            pod,
            now,
            plan: &plan,
            runners: &mut self.runners,
            rng: fastrand::Rng::with_seed(seed.finish()),
            reuse: self.options.reuse,
            is_live: self.options.live,
            spared,
            broken_promises: Vec::new(),
            logs: None,
            failures: Vec::new(),
            shadows: Vec::new(),
            tenant_time: Duration::ZERO,
        })
    }
}

impl Plan {
    fn add(&mut self, runner: usize, policy: &Arc<Policy>) {
        if policy.shadow {
            return self.shadows.push(runner);
        }
        self.predicates.extend(policy.plugin.has(Hook::Filter).then_some(runner));
        self.scorers.extend(policy.plugin.has(Hook::Score).then_some((runner, policy.weight)));
        self.reservers.extend(policy.plugin.has(Hook::Reserve).then_some(runner));
        self.added.push(policy.clone());
    }
}
