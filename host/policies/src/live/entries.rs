//! All policies of a running scheduler, with their candidates, and what follows from them together.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use wasched_engine::{Candidate, Policy, PolicySet, Share};
use wasched_kube::Report;
use wasched_manifests::Problem;
use wasched_sandbox::FailureKind;

use super::activity::{Activity, Counts};
use super::directory::Stamps;
use super::entry::{Bar, Entry};
use super::event::{Home, Slot};
use super::last_good::Wanted;
use super::metrics::PolicyState;
use crate::candidate::Role;
use crate::object::{Declared, Id};
use crate::quota::{self, MAX_SURPLUS};
use crate::refusal::{Reason, Refusal};
use crate::reported::Reported;
use crate::settings::Settings;
use crate::standing::{History, State};

/// How far a status may lag behind failures and shadow decisions. Each write goes to etcd.
const ACTIVITY_LAG: Duration = Duration::from_secs(2);
/// Likewise for refusals and for decisions that change only a total, which are routine and can come in floods.
const ROUTINE_LAG: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Entries {
    /// A candidate follows its stable version.
    pub by_slot: BTreeMap<Slot, Entry>,
    /// What is wrong with the candidates that are not well formed.
    malformed: BTreeMap<Slot, Refusal>,
    /// The candidates that have been promoted. Each goes on deciding for its share until it has loaded as the stable one.
    promoted: BTreeSet<Slot>,
}

impl Entries {
    pub fn stable(&self) -> impl Iterator<Item = (&Slot, &Entry)> {
        self.by_slot.iter().filter(|((.., role), _)| *role == Role::Stable)
    }

    /// The one that the spec has.
    pub fn candidate_of(&self, (id, home, _): &Slot) -> Option<&Entry> {
        let slot = (id.clone(), *home, Role::Candidate);
        self.by_slot.get(&slot).filter(|_| !self.promoted.contains(&slot))
    }

    /// Any earlier object of this name must have been removed. Returns whether anything has changed.
    pub fn declare(&mut self, home: Home, declared: &Declared, stamps: [Stamps; 2], history: History) -> bool {
        let slot = |role| (declared.id.clone(), home, role);
        let mut has_changed = self.declare_version(slot(Role::Stable), declared.stable(), stamps, history);
        let slot = slot(Role::Candidate);
        let problem = self.malformed.remove(&slot);
        let (version, share) = match declared.candidate() {
            None => return self.retire_candidate(slot) | has_changed,
            Some(Ok(candidate)) => candidate,
            Some(Err(problem)) => {
                self.malformed.insert(slot.clone(), Reason::InvalidSpec.because(problem));
                (declared.stable(), Share(0))
            }
        };
        has_changed |= self.promoted.remove(&slot) || problem.as_ref() != self.malformed.get(&slot);
        has_changed |= self.declare_version(slot.clone(), version, stamps, History::Unknown);
        self.by_slot.get_mut(&slot).is_some_and(|entry| entry.set_share(share)) | has_changed
    }

    fn declare_version(&mut self, slot: Slot, declared: Declared, stamps: [Stamps; 2], history: History) -> bool {
        let role = slot.2;
        match self.by_slot.get_mut(&slot) {
            Some(entry) => entry.learn(history) | entry.redeclare(declared, stamps[role as usize]),
            None => self.by_slot.insert(slot, Entry::new(role, declared, stamps[role as usize], history)).is_none(),
        }
    }

    /// The spec has no candidate. Returns whether there was one.
    fn retire_candidate(&mut self, slot: Slot) -> bool {
        let Some(candidate) = self.by_slot.get(&slot) else { return false };
        let running = candidate.in_force.clone();
        let Some(stable) = self.by_slot.get_mut(&(slot.0.clone(), slot.1, Role::Stable)) else { return false };
        match running.filter(|running| stable.is_loading() && running.declared.body == stable.declared.body) {
            Some(_) if self.promoted.contains(&slot) => return false,
            Some(running) => {
                stable.former_candidate = Some(running);
                self.promoted.insert(slot);
            }
            None => {
                self.promoted.remove(&slot);
                self.by_slot.remove(&slot);
            }
        }
        true
    }

    /// Goes on from what a status says. An extender has only its own refusals there. Returns whether anything has changed.
    pub fn resume(&mut self, id: &Id, reported: &Reported, is_extender: bool) -> bool {
        let mut has_changed = false;
        if let Some(entry) = self.by_slot.get_mut(&(id.clone(), Home::Cluster, Role::Stable)) {
            let versions = reported.history(&entry.declared);
            entry.record.activity = Activity::resume(Counts {
                revision: versions.first().map(|newest| &*newest.revision),
                failures: &reported.failures,
                shadow: reported.shadow.as_ref(),
                refusals: if is_extender { &reported.extender_refusals } else { &reported.refusals }.as_ref(),
                decisions: 0,
            });
            entry.learn_versions(versions);
            has_changed = entry.learn_failed_trial(reported.failed_trial.clone());
        }
        let candidate = self.by_slot.get_mut(&(id.clone(), Home::Cluster, Role::Candidate));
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

    /// Returns the stable version's entry.
    pub fn remove(&mut self, id: &Id, home: Home) -> Option<Entry> {
        let candidate = (id.clone(), home, Role::Candidate);
        self.malformed.remove(&candidate);
        self.promoted.remove(&candidate);
        self.by_slot.remove(&candidate);
        self.by_slot.remove(&(id.clone(), home, Role::Stable))
    }

    /// Bars the entries that may not be attempted, and drops the candidates whose promotion is over.
    pub fn review(&mut self, settings: &Settings) {
        let is_over = |(id, home, _): &Slot| {
            self.by_slot.get(&(id.clone(), *home, Role::Stable)).is_none_or(|stable| !stable.is_loading())
        };
        for slot in Vec::from_iter(self.promoted.extract_if(.., is_over)) {
            self.by_slot.remove(&slot);
        }

        let in_directories = self.by_slot.keys().filter(|(_, home, _)| *home == Home::Directory);
        let in_directories: BTreeSet<Id> = in_directories.map(|(id, ..)| id.clone()).collect();
        let is_outranked = |(id, home, _): &Slot| *home == Home::Cluster && in_directories.contains(id);
        let counted = self.stable().filter(|(slot, _)| !is_outranked(slot));
        let over_quota = settings.over_quota(counted.map(|(_, entry)| &entry.declared));
        for (slot, entry) in &mut self.by_slot {
            entry.set_bar(if is_outranked(slot) {
                let problem = Problem::at("metadata.name", "a policy in the scheduler's directory has this name");
                Some((Bar::Name, Reason::InvalidSpec.because(problem)))
            } else if over_quota.contains(&slot.0) {
                Some((Bar::Quota, settings.too_many(&entry.declared)))
            } else {
                self.malformed.get(slot).map(|refusal| (Bar::Malformed, refusal.clone()))
            });
        }
    }

    pub fn policy_set(&self, system_namespaces: &[String]) -> PolicySet {
        let mut set = PolicySet::default();
        let mut surplus = Vec::new();
        for ((id, home, _), entry) in self.stable() {
            if entry.bar.is_none() { &mut set.awaited } else { &mut surplus }.extend(entry.awaited(system_namespaces));
            let Some(stable) = entry.in_force.as_ref().map(|version| &version.policy) else { continue };
            set.policies.push(stable.clone());
            let Some(next) = self.by_slot.get(&(id.clone(), *home, Role::Candidate)) else { continue };
            set.awaited.extend(next.awaited(system_namespaces));
            // While a change of mode is being loaded, one of the two may have it before the other.
            let running = next.in_force.as_ref().filter(|version| version.policy.shadow == stable.shadow);
            let candidate =
                |policy: &Arc<Policy>| Candidate { stable: stable.clone(), policy: policy.clone(), share: next.share };
            set.candidates.extend(running.map(|version| candidate(&version.policy)));
        }
        set.awaited.extend(quota::summarize(surplus));
        set
    }

    /// For metrics. A namespace that is far over its quota has series for only a few of its surplus policies.
    pub fn states(&self) -> Vec<PolicyState> {
        let state = |(slot, entry): (&Slot, &Entry)| {
            let candidate = self.candidate_of(slot);
            let running = candidate.filter(|candidate| candidate.in_force.is_some());
            let shadow =
                Some(entry).filter(|entry| entry.in_force.as_ref().is_some_and(|version| version.policy.shadow));
            PolicyState {
                name: entry.declared.id.to_string(),
                is_ready: [entry].into_iter().chain(candidate).all(|entry| entry.state == State::Ready),
                digest: entry.in_force.as_ref().map(|version| version.policy.plugin.digest().to_owned()),
                candidate_percent: running.map(|candidate| candidate.share.0),
                comparisons: shadow.or(running).map(|entry| entry.record.comparisons.clone()),
            }
        };
        let mut over_quota = BTreeMap::<_, usize>::new();
        let mut is_shown = |entry: &Entry| {
            let count = over_quota.entry(entry.declared.id.namespace.clone()).or_default();
            *count += usize::from(entry.bar == Some(Bar::Quota));
            entry.bar.is_none_or(|bar| bar == Bar::Quota && *count <= MAX_SURPLUS)
        };
        self.stable().filter(|(_, entry)| is_shown(entry)).map(state).collect()
    }

    /// What is to be kept in ConfigMaps. A status is enough to bring back a policy whose plugin is built in.
    pub fn last_good_versions(&self, has_statuses: bool) -> Wanted {
        let own = self.stable().filter(|((id, ..), entry)| id.namespace.is_none() && entry.bar.is_none());
        let wanted = own.filter_map(|((id, home, _), entry)| {
            let is_builtin = entry.in_force.as_ref().is_some_and(|version| version.declared.is_builtin());
            let is_in_status = is_builtin && has_statuses && *home == Home::Cluster;
            (!is_in_status).then(|| (id.name.clone(), entry.in_force.clone()))
        });
        wanted.collect()
    }

    /// Counts what the policies have done in one cycle. An extender writes its few statuses less often.
    pub fn note(&mut self, report: &Report, is_extender: bool) {
        let lag = if is_extender { ROUTINE_LAG } else { ACTIVITY_LAG };
        let pod = report.pod.to_string();
        for (index, failure) in report.failures.iter().enumerate() {
            let Some(entry) = self.entry_of(&failure.policy, lag) else { continue };
            if matches!(failure.failure.kind, FailureKind::Host(_)) && failure.policy.plugin.has_lost_its_code() {
                entry.due.get_or_insert_with(Instant::now);
            }
            let activity = &mut entry.current_record().activity;
            activity.failed(&pod, failure, Instant::now());
            let is_first =
                !report.failures[..index].iter().any(|earlier| Arc::ptr_eq(&earlier.policy, &failure.policy));
            activity.skipped_pods += u64::from(is_first && report.node.is_some() && !failure.policy.shadow);
        }
        for policy in &report.recovered {
            self.entry_of(policy, lag).into_iter().for_each(|entry| entry.current_record().activity.recovered());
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
            note.into_iter().for_each(|note| record.activity.differed(&pod, report.node.as_deref(), note));
        }
        for policy in &report.by_candidates {
            self.entry_of(policy, ROUTINE_LAG)
                .into_iter()
                .for_each(|entry| entry.current_record().activity.decisions += 1);
        }
        for rejection in &report.tenant_rejections {
            if let Some(entry) = self.find(&rejection.policy)
                && entry.current_record().activity.refused_pods.add(&report.pod, &report.uid, rejection)
            {
                entry.write_status_by(Instant::now() + ROUTINE_LAG);
            }
        }
    }

    /// As `find`, and its status will be written within `lag`.
    fn entry_of(&mut self, policy: &Arc<Policy>, lag: Duration) -> Option<&mut Entry> {
        let entry = self.find(policy)?;
        entry.write_status_by(Instant::now() + lag);
        Some(entry)
    }

    /// The entry in which this very version is in force.
    fn find(&mut self, policy: &Arc<Policy>) -> Option<&mut Entry> {
        let name = policy.name.rsplit('/').next()?.to_owned();
        let id = Id { namespace: policy.scope.namespace.clone(), name };
        let named =
            self.by_slot.range_mut((id.clone(), Home::Directory, Role::Stable)..=(id, Home::Cluster, Role::Candidate));
        named
            .map(|(_, entry)| entry)
            .find(|entry| entry.in_force.as_ref().is_some_and(|own| Arc::ptr_eq(&own.policy, policy)))
    }
}
