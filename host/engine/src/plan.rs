//! Works out which policies run for a pod, and in which versions. Policies are named by the indexes of their runners.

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
    /// Each scorer with its weight.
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

/// Which policies a cycle runs.
#[derive(Clone, Copy, PartialEq)]
pub enum PolicySelection {
    All,
    /// The enforced cluster policies, which take part in preemption. None of them runs in a worker.
    OfCluster,
    /// The enforced policies of tenants.
    OfTenants,
}

impl PolicySelection {
    fn include(self, policy: &Policy) -> bool {
        match self {
            Self::All => true,
            Self::OfCluster => !policy.shadow && policy.privileges().takes_part_in_preemption,
            Self::OfTenants => !policy.shadow && !policy.privileges().takes_part_in_preemption,
        }
    }
}

/// The plan that the pod would have if it were in one candidate's share.
#[derive(Clone)]
pub struct Comparison {
    /// The candidate's runner.
    pub runner: usize,
    pub plan: Plan,
    /// The pod as the policies of `plan` see it.
    pub pod: Object,
}

impl Plan {
    /// Adds a policy, to run after the ones that are already planned.
    pub fn add(&mut self, runner: usize, policy: &Arc<Policy>) {
        if policy.is_candidate {
            self.candidates.push(policy.clone());
        }
        if policy.shadow {
            self.shadows.push(runner);
            return;
        }
        if policy.plugin.has(Hook::Filter) {
            self.predicates.push(runner);
        }
        if policy.plugin.has(Hook::Score) {
            self.scorers.push((runner, policy.weight));
        }
        if policy.plugin.has(Hook::Reserve) {
            self.reservers.push(runner);
        }
        if policy.plugin.has(Hook::Propose) {
            self.proposers.push(runner);
        }
        if policy.publishes() {
            self.publishers.push(policy.clone());
        }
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

/// Makes each pod's plan. The profiles' runners come first, and from `added_from` on come the runners of the
/// [`PolicySet`].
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
        let mut runner_index = |policy: &Arc<Policy>, hook| {
            let index = runners.iter().position(|runner| Arc::ptr_eq(&runner.policy, policy)).unwrap_or_else(|| {
                runners.push(Runner::new(policy.clone()));
                runners.len() - 1
            });
            policy.plugin.has(hook).then_some(index)
        };
        let mut plan = |profile: &Profile| Plan {
            predicates: profile.predicates.iter().filter_map(|policy| runner_index(policy, Hook::Filter)).collect(),
            scorers: profile
                .scorers
                .iter()
                .filter_map(|(policy, weight)| Some((runner_index(policy, Hook::Score)?, *weight)))
                .collect(),
            reservers: profile.reservers.iter().filter_map(|policy| runner_index(policy, Hook::Reserve)).collect(),
            proposers: profile.proposers.iter().filter_map(|policy| runner_index(policy, Hook::Propose)).collect(),
            publishers: profile.predicates.iter().filter(|policy| policy.publishes()).cloned().collect(),
            preemption: profile.preemption,
            ..Plan::default()
        };
        let plans = profiles.iter().map(|profile| (profile.name.clone(), plan(profile))).collect();
        let mut groupers = Groupers::default();
        for profile in profiles {
            let own = profile.groupers.iter().filter_map(|policy| runner_index(policy, Hook::Assign));
            groupers.of_profiles.push((profile.name.clone(), own.collect()));
        }
        (Self { profiles: plans, added_from: runners.len(), added: Vec::new(), groupers }, runners)
    }

    /// Replaces the runners of the previous set. A runner keeps its state if its policy is the same `Arc` as before.
    pub fn follow(&mut self, set: &PolicySet, runners: &mut Vec<Runner>) {
        let earlier = runners.drain(self.added_from..).map(|runner| (Arc::as_ptr(&runner.policy), runner));
        let mut earlier: HashMap<_, _> = earlier.collect();
        let mut runner_index = |policy: &Arc<Policy>| {
            runners.push(earlier.remove(&Arc::as_ptr(policy)).unwrap_or_else(|| Runner::new(policy.clone())));
            runners.len() - 1
        };
        let candidates: HashMap<_, _> = set.candidates.iter().map(|next| (Arc::as_ptr(&next.stable), next)).collect();
        let mut policies = Vec::from_iter(&set.policies);
        policies.sort_by_key(|policy| policy.privileges().charged_to.is_some());
        let added = policies.into_iter().map(|policy| Added {
            stable: runner_index(policy),
            candidate: candidates.get(&Arc::as_ptr(policy)).map(|next| (runner_index(&next.policy), next.share)),
        });
        self.added = added.collect();
        let is_grouper =
            |runner: usize| runners[runner].policy.plugin.has(Hook::Assign) && !runners[runner].policy.shadow;
        let has_grouper =
            |added: &&Added| is_grouper(added.stable) || added.candidate.is_some_and(|(next, _)| is_grouper(next));
        self.groupers.added = self.added.iter().filter(has_grouper).copied().collect();
    }

    /// The plan for a pod, from the profile that its `schedulerName` names, or else the first profile. `failed` lists
    /// the candidates that have failed for the pod, whose stable versions answer instead.
    pub fn plan(
        &self,
        pod: &Object,
        runners: &[Runner],
        failed: &[PolicyFailure],
        selection: PolicySelection,
    ) -> Cow<'_, Plan> {
        let named = self.profiles.iter().find(|(name, _)| **name == *pod.pod().scheduler_name);
        let profile = named.or(self.profiles.first()).filter(|_| selection != PolicySelection::OfTenants);
        let profile = profile.map_or_else(Cow::default, |(_, plan)| Cow::Borrowed(plan));
        let mut deciding = Vec::new();
        let mut compared = Vec::new();
        for Added { stable, candidate } in &self.added {
            let policy = &runners[*stable].policy;
            if !policy.scope.covers(pod) || !selection.include(policy) {
                continue;
            }
            let has_failed = |runner: usize| failed.iter().any(|one| Arc::ptr_eq(&one.policy, &runners[runner].policy));
            match candidate.filter(|(runner, _)| !has_failed(*runner)) {
                Some((runner, share)) if share.holds(&policy.name, pod) => deciding.push(runner),
                Some((runner, _)) if !policy.shadow && selection == PolicySelection::All => {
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
