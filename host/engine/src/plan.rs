//! Which policies run for a pod, and in which of their versions. All go by their indexes among the runners.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use wasched_cluster::Object;
use wasched_sandbox::Hook;

use crate::failure::PolicyFailure;
use crate::groupers::{Added, Groupers};
use crate::policy::{Policy, Preemption, Profile};
use crate::policy_set::PolicySet;
use crate::runner::Runner;

/// The policies that run for one pod.
#[derive(Clone, Default)]
pub struct Plan {
    pub predicates: Vec<usize>,
    /// Each with its weight.
    pub scorers: Vec<(usize, u32)>,
    pub reservers: Vec<usize>,
    pub proposers: Vec<usize>,
    pub shadows: Vec<usize>,
    pub comparisons: Vec<Comparison>,
    pub preemption: Option<Preemption>,
    /// The enforced policies that are not the profile's own.
    pub added: Vec<Arc<Policy>>,
    /// The candidates that run in place of their stable versions.
    pub candidates: Vec<Arc<Policy>>,
    /// The predicates that publish anything for other policies.
    pub publishers: Vec<Arc<Policy>>,
}

/// Whose policies a cycle runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Judges {
    All,
    /// Those that take part in preemption. None of them runs in a worker, and none is a shadow or is only compared.
    OfCluster,
    /// The others that are enforced.
    OfTenants,
}

impl Judges {
    fn include(self, policy: &Policy) -> bool {
        match self {
            Self::All => true,
            Self::OfCluster => !policy.shadow && policy.privileges().takes_part_in_preemption,
            Self::OfTenants => !policy.shadow && !policy.privileges().takes_part_in_preemption,
        }
    }
}

/// How the pod would be judged if it were of one candidate's share.
#[derive(Clone)]
pub struct Comparison {
    /// The candidate's.
    pub runner: usize,
    pub plan: Plan,
    /// As the policies of that plan see it.
    pub pod: Object,
}

impl Plan {
    /// Has a policy run after those that are planned already.
    pub fn add(&mut self, runner: usize, policy: &Arc<Policy>) {
        self.candidates.extend(policy.is_candidate.then(|| policy.clone()));
        if policy.shadow {
            return self.shadows.push(runner);
        }
        self.predicates.extend(policy.plugin.has(Hook::Filter).then_some(runner));
        self.scorers.extend(policy.plugin.has(Hook::Score).then_some((runner, policy.weight)));
        self.reservers.extend(policy.plugin.has(Hook::Reserve).then_some(runner));
        self.proposers.extend(policy.plugin.has(Hook::Propose).then_some(runner));
        self.publishers.extend(policy.publishes().then(|| policy.clone()));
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

/// Makes each pod's plan. The runners are those of the profiles, and from `added_from` on those of a [`PolicySet`].
pub struct Planner {
    /// Each profile's name, with its own policies.
    profiles: Vec<(String, Plan)>,
    added_from: usize,
    added: Vec<Added>,
    pub groupers: Groupers,
}

impl Planner {
    /// Also returns a runner for each policy of the profiles.
    pub fn new(profiles: &[Profile]) -> (Self, Vec<Runner>) {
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
            proposers: profile.proposers.iter().filter_map(|policy| enlist(policy, Hook::Propose)).collect(),
            publishers: profile.predicates.iter().filter(|policy| policy.publishes()).cloned().collect(),
            preemption: profile.preemption,
            ..Plan::default()
        };
        let plans = profiles.iter().map(|profile| (profile.name.clone(), plan(profile))).collect();
        let mut groupers = Groupers::default();
        for profile in profiles {
            let own = profile.groupers.iter().filter_map(|policy| enlist(policy, Hook::Assign));
            groupers.of_profiles.push((profile.name.clone(), own.collect()));
        }
        (Self { profiles: plans, added_from: runners.len(), added: Vec::new(), groupers }, runners)
    }

    /// Replaces the runners of the last set. One stays as it is if its policy is the same `Arc` as before.
    pub fn follow(&mut self, set: &PolicySet, runners: &mut Vec<Runner>) {
        let earlier = runners.drain(self.added_from..).map(|runner| (Arc::as_ptr(&runner.policy), runner));
        let mut earlier: HashMap<_, _> = earlier.collect();
        let mut enlist = |policy: &Arc<Policy>| {
            runners.push(earlier.remove(&Arc::as_ptr(policy)).unwrap_or_else(|| Runner::new(policy.clone())));
            runners.len() - 1
        };
        let candidates: HashMap<_, _> = set.candidates.iter().map(|next| (Arc::as_ptr(&next.stable), next)).collect();
        let mut policies = Vec::from_iter(&set.policies);
        policies.sort_by_key(|policy| policy.privileges().charged_to.is_some());
        let added = policies.into_iter().map(|policy| Added {
            stable: enlist(policy),
            candidate: candidates.get(&Arc::as_ptr(policy)).map(|next| (enlist(&next.policy), next.share)),
        });
        self.added = added.collect();
        let is_grouper =
            |runner: usize| runners[runner].policy.plugin.has(Hook::Assign) && !runners[runner].policy.shadow;
        let has_grouper =
            |added: &&Added| is_grouper(added.stable) || added.candidate.is_some_and(|(next, _)| is_grouper(next));
        self.groupers.added = self.added.iter().filter(has_grouper).copied().collect();
    }

    /// The pod takes the profile named by its `schedulerName`, or else the first. `failed` are the candidates that have
    /// failed for it, whose stable versions answer instead.
    pub fn plan(&self, pod: &Object, runners: &[Runner], failed: &[PolicyFailure], judges: Judges) -> Cow<'_, Plan> {
        let named = self.profiles.iter().find(|(name, _)| **name == *pod.pod().scheduler_name);
        let profile = named.or(self.profiles.first()).filter(|_| judges != Judges::OfTenants);
        let profile = profile.map_or_else(Cow::default, |(_, plan)| Cow::Borrowed(plan));
        let mut deciding = Vec::new();
        let mut compared = Vec::new();
        for Added { stable, candidate } in &self.added {
            let policy = &runners[*stable].policy;
            if !policy.scope.covers(pod) || !judges.include(policy) {
                continue;
            }
            let has_failed = |runner: usize| failed.iter().any(|one| Arc::ptr_eq(&one.policy, &runners[runner].policy));
            match candidate.filter(|(runner, _)| !has_failed(*runner)) {
                Some((runner, share)) if share.holds(&policy.name, pod) => deciding.push(runner),
                Some((runner, _)) if !policy.shadow && judges == Judges::All => {
                    compared.push((deciding.len(), runner));
                    deciding.push(*stable);
                }
                _ => deciding.push(*stable),
            }
        }
        if deciding.is_empty() {
            return profile;
        }
        let plan_with = |added: &[usize]| {
            let mut plan = profile.clone().into_owned();
            added.iter().for_each(|&runner| plan.add(runner, &runners[runner].policy));
            plan
        };
        let comparison = |(place, runner): (usize, usize)| {
            let mut with_candidate = deciding.clone();
            with_candidate[place] = runner;
            let plan = plan_with(&with_candidate);
            let pod = plan.with_accounted_resources(pod, runners).unwrap_or_else(|| pod.clone());
            Comparison { runner, plan, pod }
        };
        Cow::Owned(Plan { comparisons: compared.into_iter().map(comparison).collect(), ..plan_with(&deciding) })
    }
}
