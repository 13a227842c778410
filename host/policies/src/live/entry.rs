//! The state of one policy, or of its candidate, in a running scheduler: the declared version, the version in force,
//! and the attempt to replace one with the other.
//!
//! An attempt fetches, verifies and compiles the declared version. It ends with a *trial*: the version is called for some
//! recent pods, and the answers are thrown away.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::AbortHandle;
use wasched_cluster::Key;
use wasched_engine::{Awaited, Backoff, Share};
use wasched_sandbox::printable;

use super::activity::Activity;
use super::attempt::{Job, Outcome};
use super::directory::ComponentStamps;
use super::history;
use super::metrics::Comparisons;
use crate::candidate::{Role, of_candidate};
use crate::config_map::is_part_of;
use crate::load::PolicyLoader;
use crate::object::Declared;
use crate::oci::ManifestCache;
use crate::readiness::{EnforcementHistory, LoadState, Readiness, message_of};
use crate::refusal::{LoadRefusal, Reason};
use crate::reported::{FailedTrial, InForce, PastVersion};
use crate::source::Source;
use crate::version::Version;

/// The delay before another attempt, after a transient refusal.
const LOAD_BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(60) };
/// How many refusals in a row are retried, whatever their reason, while the last good version has not been restored.
const MAX_RESTORE_RETRIES: u32 = 8;
/// How long a trial's warning keeps the policy `Degraded`. By then the count of real failures is better evidence.
const WARNING_TIME: Duration = Duration::from_secs(600);

/// Why no attempt is made to load a policy.
#[derive(Clone, Copy, PartialEq)]
pub enum Exclusion {
    /// The namespace has `maxPolicies` older policies.
    Quota,
    /// A policy in a directory has the same name.
    Name,
    /// The entry is a candidate, and `spec.candidate` is malformed.
    Malformed,
}

/// A running attempt, which ends when this is dropped.
pub struct Attempt {
    pub number: u64,
    pub task: AbortHandle,
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub struct Entry {
    pub role: Role,
    /// The declared version, from [`Declared::stable`] or [`read_candidate`](crate::candidate::read_candidate).
    pub declared: Declared,
    /// Tells when the local file that the source names has been rewritten.
    stamps: ComponentStamps,
    /// The ConfigMap that the source names, if any.
    pub config_map: Option<Key>,
    manifests: ManifestCache,
    pub state: LoadState,
    pub exclusion: Option<Exclusion>,
    pub in_force: Option<Version>,
    /// Whether the settings now give the version in force other grants. It stays in force until it is loaded with
    /// those.
    is_outdated: bool,
    /// The running candidate that has just been promoted to the declared version.
    pub former_candidate: Option<Version>,
    /// A candidate's `percent` in the spec.
    pub declared_share: Share,
    /// The share that the candidate in force has. It does not grow while the declared candidate is not ready.
    pub share: Share,
    /// Whether any scheduler has ever enforced a version, which decides whether pods wait while none is in force.
    pub history: EnforcementHistory,
    pub record: StatusRecord,
    pub attempt: Option<Attempt>,
    /// When to begin the next attempt, if none is running by then.
    pub attempt_due: Option<Instant>,
    /// How many attempts in a row have been refused.
    refused_attempts: u32,
    /// When to write the policy's status.
    pub status_due: Option<Instant>,
}

/// The parts of a status that outlast changes to the spec.
#[derive(Default)]
pub struct StatusRecord {
    pub activity: Activity,
    /// The items of `status.history`, newest first. A candidate has none.
    pub versions: Vec<PastVersion>,
    pub failed_trial: Option<FailedTrial>,
    /// A trial's warning that no budget was enough.
    pub budget_warning: Option<BudgetWarning>,
    /// Why the last good version could not be stored in ConfigMaps.
    pub store_problem: Option<String>,
    /// How often this shadow or candidate version agreed with the real decision in this process, for the metrics.
    pub comparisons: Arc<Comparisons>,
}

/// A policy's first version ran out of budget in its trial even when it was given more, and went into force anyway.
pub struct BudgetWarning {
    revision: String,
    pub message: String,
    pub expires: Instant,
}

impl Entry {
    pub fn new(role: Role, declared: Declared, stamps: ComponentStamps, history: EnforcementHistory) -> Self {
        let config_map = match declared.source() {
            Ok(Source::ConfigMap(key, _)) => Some(key),
            _ => None,
        };
        Self {
            role,
            declared,
            stamps,
            config_map,
            manifests: ManifestCache::default(),
            state: LoadState::Loading,
            exclusion: None,
            in_force: None,
            is_outdated: false,
            former_candidate: None,
            declared_share: Share(0),
            share: Share(0),
            history,
            record: StatusRecord::default(),
            attempt: None,
            attempt_due: Some(Instant::now()),
            refused_attempts: 0,
            // Most loads end within a second, and then need one status write instead of two.
            status_due: Some(Instant::now() + Duration::from_secs(1)),
        }
    }

    /// Whether a change to a ConfigMap calls for another attempt. `None` means that any ConfigMap may have changed.
    pub fn depends_on(&self, changed: Option<&Key>) -> bool {
        let Some(head) = self.config_map.as_ref().filter(|_| self.exclusion.is_none()) else { return false };
        // `plugin push` splits a large component into parts, a ConfigMap each, and writes the head that lists them last.
        // So a changed part matters only while one may be missing or altered.
        let may_lack_a_part = match &self.state {
            LoadState::Loading | LoadState::Overdue => true,
            LoadState::Refused(refused) => refused.refusal.reason.is_transient(),
            LoadState::Ready => false,
        };
        changed.is_none_or(|changed| changed == head || may_lack_a_part && is_part_of(head, changed))
    }

    /// Takes a new declaration, and returns whether it differs. The version in force stays until another has loaded.
    ///
    /// An edit to the policy's other version loads nothing here, so rolling a candidate back needs no server to answer.
    pub fn redeclare(&mut self, declared: Declared, stamps: ComponentStamps) -> bool {
        if self.declared.body != declared.body || self.declared.file != declared.file || self.stamps != stamps {
            let earlier = self.reset(declared, stamps);
            self.in_force = earlier.in_force;
            self.is_outdated = earlier.is_outdated;
            return true;
        }
        if self.declared == declared {
            return false;
        }
        self.declared = declared;
        self.follow_generation();
        self.write_status_by(Instant::now());
        true
    }

    /// Sets a candidate's declared share, and returns whether anything has changed. An earlier candidate that stays in
    /// force gets no more workloads than it had.
    pub fn set_share(&mut self, share: Share) -> bool {
        let before = (self.declared_share, self.share);
        self.declared_share = share;
        self.share = if self.state == LoadState::Ready { share } else { Share(share.0.min(self.share.0)) };
        before != (self.declared_share, self.share)
    }

    /// Records that another replica has enforced a version. Returns whether that changes the entry.
    pub fn adopt_history(&mut self, history: EnforcementHistory) -> bool {
        let is_new =
            self.in_force.is_none() && matches!(history, EnforcementHistory::Enforced(_)) && self.history != history;
        if is_new {
            self.history = history;
        }
        is_new
    }

    /// Adopts the leader's `status.history`.
    pub fn adopt_versions(&mut self, versions: Vec<PastVersion>) {
        let newest = |versions: &[PastVersion]| versions.first().map(|version| version.revision.clone());
        let has_failed_trial = match &self.state {
            LoadState::Refused(refused) => matches!(refused.refusal.reason, Reason::FailedTrial | Reason::OverBudget),
            _ => false,
        };
        // The leader's trial used other pods, and may have passed the version that this replica's trial refused.
        if has_failed_trial && newest(&versions) != newest(&self.record.versions) {
            self.attempt_due = Some(Instant::now());
        }
        self.record.versions = versions;
    }

    /// Adopts the leader's `status.failedTrial`. Returns whether that takes a version out of force here.
    pub fn adopt_failed_trial(&mut self, failed_trial: Option<FailedTrial>) -> bool {
        let is_new = self.record.failed_trial != failed_trial;
        let failed = failed_trial.as_ref().filter(|_| is_new).map(|failed| &failed.revision);
        let was_in_force = self.in_force.as_ref().is_some_and(|version| Some(&version.revision) == failed);
        // A running attempt does not know of the failed trial, so it is restarted too.
        if was_in_force || failed.is_some() && self.attempt.is_some() {
            let earlier = self.reset(self.declared.clone(), self.stamps);
            self.in_force = earlier.in_force.filter(|_| !was_in_force);
            self.is_outdated = earlier.is_outdated && !was_in_force;
        }
        self.record.failed_trial = failed_trial;
        was_in_force
    }

    /// Sets or lifts the exclusion. A change of exclusion resets the entry.
    pub fn set_exclusion(&mut self, exclusion: Option<(Exclusion, LoadRefusal)>) {
        if self.exclusion != exclusion.as_ref().map(|(exclusion, _)| *exclusion) {
            self.reset(self.declared.clone(), self.stamps);
        }
        if let Some((exclusion, refusal)) = exclusion {
            self.exclusion = Some(exclusion);
            self.attempt_due = None;
            self.set_state(LoadState::Refused(refusal.into()));
        }
    }

    /// Applies new settings. A version that they do not allow goes out of force at once.
    pub fn apply_settings(&mut self, loader: &PolicyLoader) {
        if self.exclusion.is_some() {
            return;
        }
        let setup = self.in_force.as_ref().and_then(|Version { declared, signer, .. }| {
            let is_trusted = declared.is_builtin() || loader.settings.trusts(declared, signer.as_deref());
            Some(loader.admit(declared).ok().filter(|_| is_trusted)?.setup)
        });
        let is_outdated = self.in_force.as_ref().map(|version| &version.policy.setup) != setup.as_ref();
        // A running attempt has the earlier settings, so it must be restarted.
        if self.state == LoadState::Ready && !is_outdated && self.attempt.is_none() {
            return;
        }
        // The trial may have failed for lack of a budget or grant that the new settings give.
        self.record.failed_trial = None;
        let earlier = self.reset(self.declared.clone(), self.stamps);
        self.in_force = earlier.in_force.filter(|_| setup.is_some());
        self.is_outdated = is_outdated && self.in_force.is_some();
    }

    /// The input of the next attempt. `has_status` is whether this process writes the policy's status.
    pub fn job(&mut self, loader: &PolicyLoader, has_status: bool) -> Job {
        Job {
            loader: loader.clone(),
            declared: self.declared.clone(),
            role: self.role,
            manifests: self.manifests.clone(),
            in_force: self.in_force.clone().filter(|_| !self.is_outdated),
            loaded_earlier: self.in_force.clone().filter(|_| self.is_outdated).or(self.former_candidate.take()),
            reported: self.record.versions.first().cloned(),
            failed_trial: self.record.failed_trial.clone(),
            is_first: has_status && self.history == EnforcementHistory::Never,
        }
    }

    /// Applies an attempt's outcome. Returns whether anything has changed.
    pub fn apply_outcome(&mut self, outcome: Outcome) -> bool {
        match outcome {
            Outcome::Restored(version) => self.put_in_force(version),
            Outcome::Overdue => self.state == LoadState::Loading && self.set_state(LoadState::Overdue),
            Outcome::FailedTrial(failed) => {
                self.record.failed_trial = Some(failed);
                false
            }
            Outcome::Loaded(version, staged, warning) => {
                staged.keep_as_last_good();
                self.attempt = None;
                self.refused_attempts = 0;
                self.record.failed_trial.take_if(|failed| failed.revision != version.revision);
                if let Some(message) = warning {
                    let revision = version.revision.clone();
                    self.record.budget_warning =
                        Some(BudgetWarning { revision, message, expires: Instant::now() + WARNING_TIME });
                }
                let mut has_changed = self.put_in_force(version);
                has_changed |= self.set_state(LoadState::Ready);
                has_changed |= self.set_share(self.declared_share);
                has_changed
            }
            Outcome::Refused(refused) => {
                let has_lost_version = std::mem::take(&mut self.is_outdated) && self.in_force.take().is_some();
                // The last good version may be only briefly unavailable, so restoring it gets a few more tries.
                let lacks_last_good =
                    self.in_force.is_none() && matches!(self.history, EnforcementHistory::Enforced(_));
                let retries_restore =
                    lacks_last_good && self.role == Role::Stable && self.refused_attempts < MAX_RESTORE_RETRIES;
                self.attempt = None;
                self.refused_attempts = self.refused_attempts.saturating_add(1);
                if refused.refusal.reason.is_transient() || retries_restore {
                    self.attempt_due.get_or_insert(Instant::now() + LOAD_BACKOFF.after(self.refused_attempts));
                }
                self.set_state(LoadState::Refused(refused)) | has_lost_version
            }
        }
    }

    /// Returns the status record, after dropping any counts that belong to an earlier version. Only the replica that
    /// writes statuses may call this: a standby's record follows the status, which may be ahead of its own version.
    pub fn current_record(&mut self) -> &mut StatusRecord {
        let record = &mut self.record;
        let Some(version) = &self.in_force else { return record };
        if record.activity.revision.as_ref().is_some_and(|revision| *revision != version.revision) {
            record.activity = Activity::default();
        }
        record.activity.revision.get_or_insert_with(|| version.revision.clone());
        record.budget_warning.take_if(|warning| warning.revision != version.revision);
        record
    }

    /// Updates the record for a status write, with the version in force first in its history.
    pub fn prepare_status(&mut self) {
        self.current_record();
        if let Some(version) = self.in_force.as_ref().filter(|_| self.role == Role::Stable) {
            history::record(&mut self.record.versions, version);
            self.record.failed_trial.take_if(|failed| failed.revision == version.revision);
        }
    }

    /// Resets the entry for a new attempt, but keeps its record and shares. Returns the old entry.
    fn reset(&mut self, declared: Declared, stamps: ComponentStamps) -> Self {
        let mut earlier = std::mem::replace(self, Self::new(self.role, declared, stamps, self.history.clone()));
        self.record = std::mem::take(&mut earlier.record);
        self.declared_share = earlier.declared_share;
        self.share = earlier.share;
        earlier
    }

    /// Puts a version in force, and returns whether it is a new one. With the same spec, component and grants, the old
    /// `Arc` stays, so the engine keeps its cached answers.
    fn put_in_force(&mut self, version: Version) -> bool {
        self.is_outdated = false;
        let digest = version.policy.plugin.digest();
        let is_same = |old: &Version| old.revision == version.revision && old.policy.setup == version.policy.setup;
        if self.in_force.as_ref().is_some_and(is_same) {
            self.follow_generation();
            return false;
        }
        let generation = version.declared.generation;
        tracing::info!(policy = &*version.policy.title(), digest, generation, "policy is in force");
        if !version.policy.shadow {
            self.history = EnforcementHistory::Enforced(summary(&version));
        }
        self.in_force = Some(version);
        self.follow_generation();
        self.status_due = Some(Instant::now());
        true
    }

    /// Gives the version in force the object's generation if their specs are equal, as after an edit to the candidate.
    fn follow_generation(&mut self) {
        let Some(version) = self.in_force.as_mut().filter(|version| version.declared.body == self.declared.body) else {
            return;
        };
        version.declared.generation = self.declared.generation;
        if !version.policy.shadow {
            self.history = EnforcementHistory::Enforced(summary(version));
        }
    }

    fn set_state(&mut self, state: LoadState) -> bool {
        if self.state == state {
            return false;
        }
        self.state = state;
        self.status_due = Some(Instant::now());
        if let LoadState::Refused(refused) = &self.state {
            tracing::error!(
                policy = self.declared.id.to_string(),
                file = self.declared.file.as_ref().map(|path| printable(&path.display().to_string())),
                reason = refused.refusal.reason.name(),
                why = self.message(),
                "policy is not loaded"
            );
        }
        true
    }

    /// Schedules a status write for `moment` at the latest.
    pub fn write_status_by(&mut self, moment: Instant) {
        self.status_due = Some(self.status_due.map_or(moment, |due| due.min(moment)));
    }

    pub fn is_loading(&self) -> bool {
        matches!(self.state, LoadState::Loading | LoadState::Overdue)
    }

    pub fn readiness<'a>(&'a self, system_namespaces: &'a [String]) -> Readiness<'a> {
        let in_force = self.in_force.as_ref().map(|version| &*version.policy);
        Readiness { declared: &self.declared, state: &self.state, in_force, history: &self.history, system_namespaces }
    }

    /// The pods that wait for this entry. A policy whose name is taken holds none, since the other policy runs in its
    /// place.
    ///
    /// A candidate holds its share only while it is loaded again after a restart, so that one workload's pods
    /// are not split between two versions.
    pub fn awaited(&self, system_namespaces: &[String]) -> Vec<Awaited> {
        let mut awaited = match self.role {
            Role::Stable if self.exclusion == Some(Exclusion::Name) => Vec::new(),
            Role::Candidate if !self.is_loading() || self.in_force.is_some() || self.share == Share(0) => Vec::new(),
            _ => self.readiness(system_namespaces).awaited(),
        };
        for awaited in &mut awaited {
            awaited.share = (self.role == Role::Candidate).then_some(self.share);
        }
        awaited
    }

    /// The message of the `Ready` condition.
    pub fn message(&self) -> String {
        if self.role == Role::Candidate {
            return self.message_of_candidate();
        }
        if self.state == LoadState::Ready {
            return "the policy is in force".into();
        }
        let rest = match (self.in_force.is_some(), self.awaited(&[]).is_empty()) {
            (true, true) => "; the last good version is in force",
            (true, false) => "; the last good version is in force, and the pods that it does not cover wait",
            (false, true) => "",
            (false, false) => "; the pods that it selects wait",
        };
        self.readiness(&[]).why() + rest
    }

    /// Why a candidate was refused, with its fields named as under `spec.candidate`.
    pub fn problem_of_candidate(&self) -> Option<String> {
        let LoadState::Refused(refused) = &self.state else { return None };
        let problem = &refused.refusal.problem;
        Some(if self.exclusion.is_some() { message_of(problem) } else { message_of(&of_candidate(problem)) })
    }

    fn message_of_candidate(&self) -> String {
        if self.state == LoadState::Ready {
            return format!("the policy is in force, and its candidate for {}% of workloads", self.share.0);
        }
        let why = self.problem_of_candidate().unwrap_or("the candidate is being fetched and compiled".into());
        match self.in_force {
            Some(_) => format!("{why}; the earlier candidate is in force for {}% of workloads", self.share.0),
            None => format!("{why}; the stable version is in force"),
        }
    }
}

/// A version as a status names it, without its spec.
pub fn summary(Version { declared, policy, .. }: &Version) -> InForce {
    InForce {
        digest: policy.plugin.digest().to_owned(),
        generation: declared.generation,
        hooks: policy.plugin.hooks().map(|hook| hook.name().to_owned()).collect(),
        spec: None,
    }
}
