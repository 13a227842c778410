//! Replays recorded decisions on a scheduler whose policies follow those of a cursor.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::{Cluster, Object};
use wasched_engine::{Candidate, Explanation, Options, Past, Policy, PolicySet, Preemption, Profile, Scheduler, Share};

use super::changes::Changes;
use super::components::Components;
use crate::format::{self, Decision, Version, VersionId};
use crate::read::{Cursor, RecordingError, Rules};

/// The total cost of one policy's calls in a replay.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// Calls into the sandbox.
    pub calls: u64,
    /// The calls that failed.
    pub failures: u64,
    /// The fuel used by the calls that succeeded.
    pub fuel: u64,
    /// The time that the calls took in the replay.
    pub time: Duration,
}

/// Replays the decisions of one cursor. It caches answers about that cursor's cluster, so do not use it with another.
///
/// A policy is loaded when a pod first needs it, so a policy that cannot be loaded affects only the pods that it
/// selects.
pub struct Replayer<'a> {
    changes: &'a Changes,
    scheduler: Option<Scheduler>,
    /// The policies in force that have been needed so far, or why they cannot be loaded.
    loaded: HashMap<VersionId, Result<Arc<Policy>, RecordingError>>,
    /// The revision of the rules that the scheduler has. Loading a policy resets it, so that the scheduler is updated.
    revision: Option<u64>,
    /// The costs of the versions that are no longer in force, by policy name.
    past_costs: BTreeMap<String, Cost>,
}

impl<'a> Replayer<'a> {
    /// Makes a replayer that has no policy loaded yet.
    pub fn new(changes: &'a Changes) -> Self {
        Self { changes, scheduler: None, loaded: HashMap::new(), revision: None, past_costs: BTreeMap::new() }
    }

    /// Replays a decision that was made at `time`, with [`Scheduler::replay`]. `pod` must come from [`Cursor::pod`].
    pub fn replay(
        &mut self,
        components: &mut Components,
        cursor: &mut Cursor,
        pod: &Object,
        (time, decision): (i64, &Decision),
    ) -> Result<Explanation, RecordingError> {
        self.ask(components, cursor, pod, (time, decision), Scheduler::replay)
    }

    /// As [`replay`](Self::replay), with all that [`Scheduler::explain_past`] reports.
    pub fn explain(
        &mut self,
        components: &mut Components,
        cursor: &mut Cursor,
        pod: &Object,
        (time, decision): (i64, &Decision),
    ) -> Result<Explanation, RecordingError> {
        self.ask(components, cursor, pod, (time, decision), Scheduler::explain_past)
    }

    /// Adds to `costs` what each policy has cost here, by name.
    pub fn add_costs(mut self, costs: &mut BTreeMap<String, Cost>) {
        self.settle_costs(|_| true);
        for (name, cost) in self.past_costs {
            costs.entry(name).or_default().add(cost);
        }
    }

    fn ask(
        &mut self,
        components: &mut Components,
        Cursor { cluster, rules, .. }: &mut Cursor,
        pod: &Object,
        (now, decision): (i64, &Decision),
        question: fn(&mut Scheduler, &mut Cluster, &Object, Past) -> Explanation,
    ) -> Result<Explanation, RecordingError> {
        let mismatch = || RecordingError::new(&rules.segment, "it is damaged: an answer does not fit its cluster");
        let mut circumstances = decision.circumstances.restored(cluster.node_count()).ok_or_else(mismatch)?;
        self.changes.names().for_each(|name| circumstances.forget(name));
        if decision.involves_other_pods() {
            for version in
                rules.reaching_namespace(pod.namespace()).filter(|version| !self.changes.replaces(&version.name))
            {
                // If this policy selects the pod itself, `prepare` returns the error.
                drop(self.policy(components, rules, version));
            }
        }
        let scheduler = self.prepare(components, rules, pod)?;
        let node = decision.outcome.node.as_deref();
        Ok(question(
            scheduler,
            cluster,
            pod,
            Past { now, spared: &decision.spared(), circumstances: &circumstances, node },
        ))
    }

    /// Loads the policies that the pod needs, and returns the scheduler with them in force.
    fn prepare(
        &mut self,
        components: &mut Components,
        rules: &Rules,
        pod: &Object,
    ) -> Result<&mut Scheduler, RecordingError> {
        let changes = self.changes;
        for policy in changes.policies.iter().filter(|policy| policy.scope.covers(pod)) {
            if let Some(kind) = policy.setup.access.kinds.iter().find(|kind| !rules.has_kind(kind)) {
                let text = format!("policy {:?} reads {kind}, which the scheduler was not following", policy.name);
                return Err(RecordingError::new(&rules.segment, text));
            }
        }
        if self.scheduler.is_none() {
            let recorded = || rules.profiles.iter().map(|profile| self.profile(components, rules, profile)).collect();
            let profiles = changes.profiles.clone().map_or_else(recorded, Ok)?;
            self.scheduler = Some(Scheduler::new(profiles, Options { seed: rules.seed, reuse: true, live: true }));
        }
        for stable in rules.selecting(pod).filter(|version| !changes.replaces(&version.name)) {
            let has_new_component = changes.components.contains_key(&stable.name);
            if stable.is_shadow && !has_new_component {
                continue;
            }
            let candidate = rules.deciding_candidate(stable, pod).filter(|_| !has_new_component);
            for version in [stable].into_iter().chain(candidate) {
                self.policy(components, rules, version)?;
            }
        }
        if self.revision.replace(rules.revision) != Some(rules.revision) {
            self.follow(rules);
        }
        Ok(self.scheduler.as_mut().expect("it was made above"))
    }

    fn profile(
        &mut self,
        components: &mut Components,
        rules: &Rules,
        profile: &format::Profile,
    ) -> Result<Profile, RecordingError> {
        let mut policy = |id: &VersionId| self.policy(components, rules, rules.version(*id));
        let preemption = |(min_candidate_percentage, min_candidate_count)| Preemption {
            min_candidate_percentage,
            min_candidate_count,
        };
        Ok(Profile {
            name: profile.name.clone(),
            predicates: profile.predicates.iter().map(&mut policy).collect::<Result<_, _>>()?,
            scorers: profile.scorers.iter().map(|(id, weight)| Ok((policy(id)?, *weight))).collect::<Result<_, _>>()?,
            reservers: profile.reservers.iter().map(&mut policy).collect::<Result<_, _>>()?,
            groupers: profile.groupers.iter().map(&mut policy).collect::<Result<_, _>>()?,
            proposers: profile.proposers.iter().map(&mut policy).collect::<Result<_, _>>()?,
            preemption: profile.preemption.map(preemption),
        })
    }

    fn policy(
        &mut self,
        components: &mut Components,
        rules: &Rules,
        version: &Version,
    ) -> Result<Arc<Policy>, RecordingError> {
        let load = || {
            self.revision = None;
            let plugin = match self.changes.components.get(&version.name) {
                Some(plugin) => plugin.clone(),
                None => components.load(version, self.changes.uses_own_builtins, &rules.segment)?,
            };
            let plugin = plugin.validate(&version.setup()).map_err(|failure| {
                let text =
                    format!("when policy {:?} was checked with its recorded arguments, it {failure}", version.name);
                RecordingError::new(&rules.segment, text)
            })?;
            Ok(Arc::new(version.enforced(plugin)))
        };
        self.loaded.entry(version.id).or_insert_with(load).clone()
    }

    /// Gives the scheduler the policies that are both in force and loaded.
    fn follow(&mut self, rules: &Rules) {
        let loaded = |id: &VersionId| self.loaded.get(id)?.clone().ok();
        let candidate = |next: &format::Candidate| {
            Some(Candidate {
                stable: loaded(&next.stable)?,
                policy: loaded(&next.version)?,
                share: Share(next.percent),
            })
        };
        let mut set = PolicySet {
            policies: rules.policies.policies.iter().filter_map(loaded).collect(),
            candidates: rules.policies.candidates.iter().filter_map(candidate).collect(),
            awaited: rules.policies.awaited.iter().map(format::Awaited::restored).collect(),
        };
        set.awaited.retain(|awaited| !self.changes.replaces(&awaited.name));
        // A live scheduler sorts its policies by name. The order decides only whose rejection of a node is reported.
        for policy in &self.changes.policies {
            let place = set.policies.iter().position(|other| other.name > policy.name).unwrap_or(set.policies.len());
            set.policies.insert(place, policy.clone());
        }

        let Some(earlier) = self.scheduler.as_ref().map(|scheduler| scheduler.policies().clone()) else { return };
        let is_in = |set: &PolicySet, policy: &Arc<Policy>| set.versions().any(|other| Arc::ptr_eq(other, policy));
        self.settle_costs(|policy| is_in(&earlier, policy) && !is_in(&set, policy));
        self.loaded.retain(|_, policy| policy.as_ref().is_ok_and(|policy| is_in(&set, policy)) || policy.is_err());
        if let Some(scheduler) = &mut self.scheduler {
            scheduler.set_policies(set);
        }
    }

    fn settle_costs(&mut self, is_leaving: impl Fn(&Arc<Policy>) -> bool) {
        for (policy, _, stats) in self.scheduler.iter().flat_map(Scheduler::stats) {
            if is_leaving(policy) {
                let cost = Cost { calls: stats.calls, failures: stats.failures, fuel: stats.fuel, time: stats.time };
                self.past_costs.entry(policy.name.clone()).or_default().add(cost);
            }
        }
    }
}

impl Cost {
    fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.failures += other.failures;
        self.fuel += other.fuel;
        self.time += other.time;
    }
}
