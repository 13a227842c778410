//! Holds the entries of all policies and candidates, and derives the `PolicySet` and the metrics from them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use wasched_engine::{Candidate, Policy, PolicySet, Share};
use wasched_kube::Report;
use wasched_manifests::Problem;
use wasched_sandbox::FailureKind;

use super::activity::{Activity, Counts};
use super::directory::ComponentStamps;
use super::entry::{Entry, Exclusion};
use super::event::{DeclaredIn, EntryKey};
use super::last_good::DesiredVersions;
use super::metrics::PolicyState;
use crate::candidate::{Role, read_candidate};
use crate::object::{Declared, PolicyId};
use crate::quota::{self, MAX_SURPLUS};
use crate::quota::{over_quota, quota_refusal};
use crate::readiness::{EnforcementHistory, LoadState};
use crate::refusal::{LoadRefusal, Reason};
use crate::reported::ReportedStatus;
use crate::settings::Settings;

/// How far a status may lag behind failures and shadow decisions. Each write goes to etcd.
const ACTIVITY_LAG: Duration = Duration::from_secs(2);
/// The longer lag for refused pods and for decisions that change only a total, which can come in floods.
const ROUTINE_LAG: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Entries {
    /// The keys sort each candidate directly after its stable version.
    pub by_key: BTreeMap<EntryKey, Entry>,
    /// The refusals of the candidates whose `spec.candidate` is malformed.
    malformed: BTreeMap<EntryKey, LoadRefusal>,
    /// The candidates that have been promoted. Each goes on deciding for its share until it has loaded as the stable
    /// one.
    promoted: BTreeSet<EntryKey>,
}

impl Entries {
    /// The entries of all stable versions.
    pub fn stable(&self) -> impl Iterator<Item = (&EntryKey, &Entry)> {
        self.by_key.iter().filter(|((.., role), _)| *role == Role::Stable)
    }

    /// The candidate of the policy with this key, unless it has been promoted.
    pub fn candidate_of(&self, (id, declared_in, _): &EntryKey) -> Option<&Entry> {
        let key = (id.clone(), *declared_in, Role::Candidate);
        self.by_key.get(&key).filter(|_| !self.promoted.contains(&key))
    }

    /// Adds or updates a policy and its candidate, and returns whether anything has changed. The caller must first
    /// remove any earlier object of the same name.
    pub fn declare(
        &mut self,
        declared_in: DeclaredIn,
        declared: &Declared,
        stamps: [ComponentStamps; 2],
        history: EnforcementHistory,
    ) -> bool {
        let key = |role| (declared.id.clone(), declared_in, role);
        let mut has_changed = self.declare_version(key(Role::Stable), declared.stable(), stamps, history);
        let key = key(Role::Candidate);
        let problem = self.malformed.remove(&key);
        let (version, share) = match read_candidate(declared) {
            None => return self.retire_candidate(key) | has_changed,
            Some(Ok(candidate)) => candidate,
            Some(Err(problem)) => {
                self.malformed.insert(key.clone(), Reason::InvalidSpec.because(problem));
                (declared.stable(), Share(0))
            }
        };
        has_changed |= self.promoted.remove(&key) || problem.as_ref() != self.malformed.get(&key);
        has_changed |= self.declare_version(key.clone(), version, stamps, EnforcementHistory::Unknown);
        self.by_key.get_mut(&key).is_some_and(|entry| entry.set_share(share)) | has_changed
    }

    fn declare_version(
        &mut self,
        key: EntryKey,
        declared: Declared,
        stamps: [ComponentStamps; 2],
        history: EnforcementHistory,
    ) -> bool {
        let (_, _, role) = key;
        let stamps = stamps[role as usize];
        let Some(entry) = self.by_key.get_mut(&key) else {
            self.by_key.insert(key, Entry::new(role, declared, stamps, history));
            return true;
        };
        let has_new_history = entry.adopt_history(history);
        let has_new_spec = entry.redeclare(declared, stamps);
        has_new_history || has_new_spec
    }

    /// Handles a spec without a candidate: an existing candidate is marked as promoted or removed. Returns whether
    /// anything has changed.
    fn retire_candidate(&mut self, key: EntryKey) -> bool {
        let Some(candidate) = self.by_key.get(&key) else { return false };
        let running = candidate.in_force.clone();
        let Some(stable) = self.by_key.get_mut(&(key.0.clone(), key.1, Role::Stable)) else { return false };
        match running.filter(|running| stable.is_loading() && running.declared.body == stable.declared.body) {
            Some(_) if self.promoted.contains(&key) => return false,
            Some(running) => {
                stable.former_candidate = Some(running);
                self.promoted.insert(key);
            }
            None => {
                self.promoted.remove(&key);
                self.by_key.remove(&key);
            }
        }
        true
    }

    /// Adopts the counts and history in a policy's status, and returns whether the policies in force have changed. An
    /// extender takes `extenderRefusals` in place of `refusals`.
    pub fn resume(&mut self, id: &PolicyId, reported: &ReportedStatus, is_extender: bool) -> bool {
        let mut has_changed = false;
        if let Some(entry) = self.by_key.get_mut(&(id.clone(), DeclaredIn::Cluster, Role::Stable)) {
            let versions = reported.history(&entry.declared);
            entry.record.activity = Activity::resume(Counts {
                revision: versions.first().map(|newest| &*newest.revision),
                failures: &reported.failures,
                shadow: reported.shadow.as_ref(),
                refusals: if is_extender { &reported.extender_refusals } else { &reported.refusals }.as_ref(),
                decisions: 0,
            });
            entry.adopt_versions(versions);
            has_changed = entry.adopt_failed_trial(reported.failed_trial.clone());
        }
        let candidate = self.by_key.get_mut(&(id.clone(), DeclaredIn::Cluster, Role::Candidate));
        if let Some((entry, running)) = candidate.zip(reported.candidate.as_ref()) {
            entry.record.activity = Activity::resume(Counts {
                revision: Some(&running.revision),
                failures: &running.failures,
                shadow: Some(&running.shadow),
                refusals: running.refusals.as_ref(),
                decisions: running.decisions,
            });
            if entry.in_force.is_none() {
                entry.share = Share(running.percent.min(entry.declared_share.0));
            }
        }
        has_changed
    }

    /// Removes a policy and its candidate, and returns the stable version's entry.
    pub fn remove(&mut self, id: &PolicyId, declared_in: DeclaredIn) -> Option<Entry> {
        let candidate = (id.clone(), declared_in, Role::Candidate);
        self.malformed.remove(&candidate);
        self.promoted.remove(&candidate);
        self.by_key.remove(&candidate);
        self.by_key.remove(&(id.clone(), declared_in, Role::Stable))
    }

    /// Drops the candidates whose promotion is over, and excludes the entries that may not be loaded.
    pub fn update_exclusions(&mut self, settings: &Settings) {
        let is_over = |(id, declared_in, _): &EntryKey| {
            self.by_key.get(&(id.clone(), *declared_in, Role::Stable)).is_none_or(|stable| !stable.is_loading())
        };
        for key in Vec::from_iter(self.promoted.extract_if(.., is_over)) {
            self.by_key.remove(&key);
        }

        let in_directories = self.by_key.keys().filter(|(_, declared_in, _)| *declared_in == DeclaredIn::Directory);
        let in_directories: BTreeSet<PolicyId> = in_directories.map(|(id, ..)| id.clone()).collect();
        let is_outranked =
            |(id, declared_in, _): &EntryKey| *declared_in == DeclaredIn::Cluster && in_directories.contains(id);
        let counted = self.stable().filter(|(key, _)| !is_outranked(key));
        let over_quota = over_quota(settings, counted.map(|(_, entry)| &entry.declared));
        for (key, entry) in &mut self.by_key {
            entry.set_exclusion(if is_outranked(key) {
                let problem = Problem::at("metadata.name", "a policy in the scheduler's directory has this name");
                Some((Exclusion::Name, Reason::InvalidSpec.because(problem)))
            } else if over_quota.contains(&key.0) {
                Some((Exclusion::Quota, quota_refusal(settings, &entry.declared)))
            } else {
                self.malformed.get(key).map(|refusal| (Exclusion::Malformed, refusal.clone()))
            });
        }
    }

    /// The policies and candidates in force, and those that pods wait for.
    pub fn policy_set(&self, system_namespaces: &[String]) -> PolicySet {
        let mut set = PolicySet::default();
        let mut surplus = Vec::new();
        for ((id, declared_in, _), entry) in self.stable() {
            let awaited = entry.awaited(system_namespaces);
            if entry.exclusion.is_none() {
                set.awaited.extend(awaited);
            } else {
                surplus.extend(awaited);
            }
            let Some(stable) = entry.in_force.as_ref().map(|version| &version.policy) else { continue };
            set.policies.push(stable.clone());
            let Some(next) = self.by_key.get(&(id.clone(), *declared_in, Role::Candidate)) else { continue };
            set.awaited.extend(next.awaited(system_namespaces));
            // While a change of mode is being loaded, one of the two may have it before the other.
            if let Some(version) = next.in_force.as_ref().filter(|version| version.policy.shadow == stable.shadow) {
                set.candidates.push(Candidate {
                    stable: stable.clone(),
                    policy: version.policy.clone(),
                    share: next.share,
                });
            }
        }
        set.awaited.extend(quota::summarize(surplus));
        set
    }

    /// Each policy's state, for metrics. A namespace that is far over its quota has series for only a few surplus
    /// policies.
    pub fn states(&self) -> Vec<PolicyState> {
        let state = |(key, entry): (&EntryKey, &Entry)| {
            let candidate = self.candidate_of(key);
            let running = candidate.filter(|candidate| candidate.in_force.is_some());
            let shadow =
                Some(entry).filter(|entry| entry.in_force.as_ref().is_some_and(|version| version.policy.shadow));
            PolicyState {
                name: entry.declared.id.to_string(),
                is_ready: [entry].into_iter().chain(candidate).all(|entry| entry.state == LoadState::Ready),
                digest: entry.in_force.as_ref().map(|version| version.policy.plugin.digest().to_owned()),
                candidate_percent: running.map(|candidate| candidate.share.0),
                comparisons: shadow.or(running).map(|entry| entry.record.comparisons.clone()),
            }
        };
        let mut over_quota = BTreeMap::<_, usize>::new();
        let mut is_shown = |entry: &Entry| {
            let count = over_quota.entry(entry.declared.id.namespace.clone()).or_default();
            *count += usize::from(entry.exclusion == Some(Exclusion::Quota));
            entry.exclusion.is_none_or(|exclusion| exclusion == Exclusion::Quota && *count <= MAX_SURPLUS)
        };
        self.stable().filter(|(_, entry)| is_shown(entry)).map(state).collect()
    }

    /// The versions to store in ConfigMaps. A built-in plugin is left out if a status is enough to restore it.
    pub fn last_good_versions(&self, has_statuses: bool) -> DesiredVersions {
        let own = self.stable().filter(|((id, ..), entry)| id.namespace.is_none() && entry.exclusion.is_none());
        let wanted = own.filter_map(|((id, declared_in, _), entry)| {
            let is_builtin = entry.in_force.as_ref().is_some_and(|version| version.declared.is_builtin());
            let is_in_status = is_builtin && has_statuses && *declared_in == DeclaredIn::Cluster;
            (!is_in_status).then(|| (id.name.clone(), entry.in_force.clone()))
        });
        wanted.collect()
    }

    /// Counts what the policies have done in one cycle. An extender writes its few statuses less often.
    pub fn record_cycle(&mut self, report: &Report, is_extender: bool) {
        let lag = if is_extender { ROUTINE_LAG } else { ACTIVITY_LAG };
        let pod = report.pod.to_string();
        for (index, failure) in report.failures.iter().enumerate() {
            let Some(entry) = self.entry_of(&failure.policy, lag) else { continue };
            if matches!(failure.failure.kind, FailureKind::Host(_)) && failure.policy.plugin.has_lost_its_code() {
                entry.attempt_due.get_or_insert_with(Instant::now);
            }
            let activity = &mut entry.current_record().activity;
            activity.failed(&pod, failure, Instant::now());
            let is_first =
                !report.failures[..index].iter().any(|earlier| Arc::ptr_eq(&earlier.policy, &failure.policy));
            activity.skipped_pods += u64::from(is_first && report.node.is_some() && !failure.policy.shadow);
        }
        for policy in &report.recovered {
            if let Some(entry) = self.entry_of(policy, lag) {
                entry.current_record().activity.recovered();
            }
        }
        for broken in &report.broken_promises {
            if let Some(entry) = self.entry_of(&broken.policy, lag) {
                entry.current_record().activity.broken_promise = Some(broken.to_string());
            }
        }
        for policy in &report.compared {
            let note = report.shadows.iter().find(|note| Arc::ptr_eq(&note.policy, policy));
            let Some(entry) = self.entry_of(policy, if note.is_some() { lag } else { ROUTINE_LAG }) else { continue };
            let record = entry.current_record();
            record.comparisons.count(note.is_some());
            record.activity.compared += 1;
            if let Some(note) = note {
                record.activity.differed(&pod, report.node.as_deref(), note);
            }
        }
        for policy in &report.by_candidates {
            if let Some(entry) = self.entry_of(policy, ROUTINE_LAG) {
                entry.current_record().activity.decisions += 1;
            }
        }
        for rejection in &report.tenant_rejections {
            if let Some(entry) = self.find(&rejection.policy)
                && entry.current_record().activity.refused_pods.add(&report.pod, &report.uid, rejection)
            {
                entry.write_status_by(Instant::now() + ROUTINE_LAG);
            }
        }
    }

    /// Like [`Self::find`], and also schedules a status write within `lag`.
    fn entry_of(&mut self, policy: &Arc<Policy>, lag: Duration) -> Option<&mut Entry> {
        let entry = self.find(policy)?;
        entry.write_status_by(Instant::now() + lag);
        Some(entry)
    }

    /// The entry in which this very version is in force.
    fn find(&mut self, policy: &Arc<Policy>) -> Option<&mut Entry> {
        let name = policy.name.rsplit('/').next()?.to_owned();
        let id = PolicyId { namespace: policy.scope.namespace.clone(), name };
        let first = (id.clone(), DeclaredIn::Directory, Role::Stable);
        let last = (id, DeclaredIn::Cluster, Role::Candidate);
        self.by_key
            .range_mut(first..=last)
            .map(|(_, entry)| entry)
            .find(|entry| entry.in_force.as_ref().is_some_and(|own| Arc::ptr_eq(&own.policy, policy)))
    }
}
