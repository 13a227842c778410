//! One policy of a running scheduler, or its candidate: the version declared, the version in force, and what lies
//! between them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::AbortHandle;
use wasched_cluster::Key;
use wasched_engine::{Awaited, Backoff, Share};
use wasched_sandbox::printable;

use super::activity::Activity;
use super::attempt::{Job, Outcome};
use super::directory::Stamps;
use super::history;
use super::metrics::Comparisons;
use crate::candidate::{Role, of_candidate};
use crate::config_map::is_part_of;
use crate::load::Loading;
use crate::object::Declared;
use crate::oci::ManifestCache;
use crate::refusal::{Reason, Refusal};
use crate::reported::{FailedTrial, InForce, PastVersion};
use crate::source::Source;
use crate::standing::{History, Standing, State, message_of};
use crate::version::Version;

/// Between attempts to load a version whose refusal may pass.
const LOAD_BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(60) };

/// Why a policy is not attempted at all.
#[derive(Clone, Copy, PartialEq)]
pub enum Bar {
    /// Its namespace has too many older ones.
    Quota,
    /// A directory has one of its name.
    Name,
    /// It is a candidate that is not well formed.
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
    /// As [`Declared::stable`] or [`Declared::candidate`] gives it.
    pub declared: Declared,
    stamps: Stamps,
    pub config_map: Option<Key>,
    manifests: ManifestCache,
    pub state: State,
    pub bar: Option<Bar>,
    pub in_force: Option<Version>,
    /// The settings now give the version in force other grants. It stays until it has been loaded with those.
    is_outdated: bool,
    /// The candidate that the declared version was until now.
    pub former_candidate: Option<Version>,
    /// For a candidate: its share as declared, and the share of the version in force.
    pub declared_share: Share,
    pub share: Share,
    pub history: History,
    pub record: Record,
    pub attempt: Option<Attempt>,
    /// When to begin the next attempt, if none is running by then.
    pub due: Option<Instant>,
    refusals: u32,
    /// When to write its status.
    pub status_due: Option<Instant>,
}

/// What the status says besides how far the declared version has got. It outlasts changes to the spec.
#[derive(Default)]
pub struct Record {
    pub activity: Activity,
    /// Newest first. A candidate has none.
    pub versions: Vec<PastVersion>,
    pub failed_trial: Option<FailedTrial>,
    /// The revision that its trial found to be over its budget, with the warning and the time until which that stands.
    pub overrun: Option<(String, String, Instant)>,
    /// Why its last good version is not in ConfigMaps.
    pub not_kept: Option<String>,
    /// This process's own, for metrics.
    pub comparisons: Arc<Comparisons>,
}

impl Entry {
    pub fn new(role: Role, declared: Declared, stamps: Stamps, history: History) -> Self {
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
            state: State::Loading,
            bar: None,
            in_force: None,
            is_outdated: false,
            former_candidate: None,
            declared_share: Share(0),
            share: Share(0),
            history,
            record: Record::default(),
            attempt: None,
            due: Some(Instant::now()),
            refusals: 0,
            // Most loads end sooner, and then take one write instead of two.
            status_due: Some(Instant::now() + Duration::from_secs(1)),
        }
    }

    /// Whether a change to this ConfigMap, or without a key to any, calls for another attempt.
    pub fn depends_on(&self, changed: Option<&Key>) -> bool {
        let Some(head) = self.config_map.as_ref().filter(|_| self.bar.is_none()) else { return false };
        // A part counts only while one may be missing or altered, as a push writes all of them before the head.
        let may_lack_a_part = match &self.state {
            State::Loading | State::Overdue => true,
            State::Refused(refused) => refused.refusal.reason.may_pass(),
            State::Ready => false,
        };
        changed.is_none_or(|changed| changed == head || may_lack_a_part && is_part_of(head, changed))
    }

    /// The version in force stays until another has loaded. Returns whether anything has changed.
    ///
    /// An edit to the policy's other version loads nothing here, so rolling a candidate back needs no server to answer.
    pub fn redeclare(&mut self, declared: Declared, stamps: Stamps) -> bool {
        if self.declared.body != declared.body || self.declared.file != declared.file || self.stamps != stamps {
            let earlier = self.start_afresh(declared, stamps);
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

    /// An earlier candidate that stays in force gets no more workloads than it had.
    pub fn set_share(&mut self, share: Share) -> bool {
        let before = (self.declared_share, self.share);
        self.declared_share = share;
        self.share = if self.state == State::Ready { share } else { Share(share.0.min(self.share.0)) };
        before != (self.declared_share, self.share)
    }

    /// Takes note that another replica has enforced a version. Returns whether that is news.
    pub fn learn(&mut self, history: History) -> bool {
        let is_news = self.in_force.is_none() && matches!(history, History::Enforced(_)) && self.history != history;
        if is_news {
            self.history = history;
        }
        is_news
    }

    /// Takes the leader's word for which versions have been in force.
    pub fn learn_versions(&mut self, versions: Vec<PastVersion>) {
        let newest = |versions: &[PastVersion]| versions.first().map(|version| version.revision.clone());
        let has_failed_trial = matches!(&self.state, State::Refused(refused) if matches!(refused.refusal.reason, Reason::FailedTrial | Reason::OverBudget));
        // The leader's trial had other pods, and may have let in what ours has refused.
        if has_failed_trial && newest(&versions) != newest(&self.record.versions) {
            self.due = Some(Instant::now());
        }
        self.record.versions = versions;
    }

    /// Takes the leader's word for which version has failed its trial. Returns whether that one was in force here.
    pub fn learn_failed_trial(&mut self, failed_trial: Option<FailedTrial>) -> bool {
        let is_news = self.record.failed_trial != failed_trial;
        let failed = failed_trial.as_ref().filter(|_| is_news).map(|failed| &failed.revision);
        let was_in_force = self.in_force.as_ref().is_some_and(|version| Some(&version.revision) == failed);
        // An attempt that is running does not know of it.
        if was_in_force || failed.is_some() && self.attempt.is_some() {
            let earlier = self.start_afresh(self.declared.clone(), self.stamps);
            self.in_force = earlier.in_force.filter(|_| !was_in_force);
            self.is_outdated = earlier.is_outdated && !was_in_force;
        }
        self.record.failed_trial = failed_trial;
        was_in_force
    }

    /// A change of bar starts the policy afresh.
    pub fn set_bar(&mut self, bar: Option<(Bar, Refusal)>) {
        if self.bar != bar.as_ref().map(|(bar, _)| *bar) {
            self.start_afresh(self.declared.clone(), self.stamps);
        }
        if let Some((bar, refusal)) = bar {
            self.bar = Some(bar);
            self.due = None;
            self.set_state(State::Refused(refusal.into()));
        }
    }

    /// The settings have changed for this policy. A version that they do not allow goes out of force at once.
    pub fn follow_settings(&mut self, loading: &Loading) {
        if self.bar.is_some() {
            return;
        }
        let setup = self.in_force.as_ref().and_then(|Version { declared, signer, .. }| {
            let is_trusted = declared.is_builtin() || loading.settings.trusts(declared, signer.as_deref());
            Some(loading.admit(declared).ok().filter(|_| is_trusted)?.setup)
        });
        let is_outdated = self.in_force.as_ref().map(|version| &version.policy.setup) != setup.as_ref();
        // An attempt that is running has the earlier settings.
        if self.state == State::Ready && !is_outdated && self.attempt.is_none() {
            return;
        }
        // It may have failed for want of a budget or a grant that it gets now.
        self.record.failed_trial = None;
        let earlier = self.start_afresh(self.declared.clone(), self.stamps);
        self.in_force = earlier.in_force.filter(|_| setup.is_some());
        self.is_outdated = is_outdated && self.in_force.is_some();
    }

    /// What the next attempt starts from. `has_status` says that this process writes one for it.
    pub fn job(&mut self, loading: &Loading, has_status: bool) -> Job {
        Job {
            loading: loading.clone(),
            declared: self.declared.clone(),
            role: self.role,
            manifests: self.manifests.clone(),
            in_force: self.in_force.clone().filter(|_| !self.is_outdated),
            loaded_earlier: self.in_force.clone().filter(|_| self.is_outdated).or(self.former_candidate.take()),
            reported: self.record.versions.first().cloned(),
            failed_trial: self.record.failed_trial.clone(),
            is_first: has_status && self.history == History::Never,
        }
    }

    /// Returns whether anything has changed.
    pub fn conclude(&mut self, outcome: Outcome) -> bool {
        match outcome {
            Outcome::Restored(version) => self.enforce(version),
            Outcome::Overdue => self.state == State::Loading && self.set_state(State::Overdue),
            Outcome::FailedTrial(failed) => {
                self.record.failed_trial = Some(failed);
                false
            }
            Outcome::Loaded(version, staged, warning) => {
                /// Calls that really fail say more by then.
                const WARNING_TIME: Duration = Duration::from_secs(600);
                staged.keep();
                self.attempt = None;
                self.refusals = 0;
                self.record.failed_trial.take_if(|failed| failed.revision != version.revision);
                let overrun = warning.map(|text| (version.revision.clone(), text, Instant::now() + WARNING_TIME));
                self.record.overrun = overrun.or(self.record.overrun.take());
                self.enforce(version) | self.set_state(State::Ready) | self.set_share(self.declared_share)
            }
            Outcome::Refused(refused) => {
                let has_lost_version = std::mem::take(&mut self.is_outdated) && self.in_force.take().is_some();
                // Whatever has kept the last good version away may pass too, so that gets a few more tries.
                let lacks_last_good = self.in_force.is_none() && matches!(self.history, History::Enforced(_));
                let may_pass = refused.refusal.reason.may_pass()
                    || lacks_last_good && self.role == Role::Stable && self.refusals < 8;
                let pause = LOAD_BACKOFF.after(self.refusals.saturating_add(1));
                self.due = self.due.or(may_pass.then(|| Instant::now() + pause));
                self.attempt = None;
                self.refusals = self.refusals.saturating_add(1);
                self.set_state(State::Refused(refused)) | has_lost_version
            }
        }
    }

    /// The record, made to be about the version in force. Only the replica that counts and writes may ask for this:
    /// a standby's record follows the status, which may be ahead of it.
    pub fn current_record(&mut self) -> &mut Record {
        let record = &mut self.record;
        let Some(version) = &self.in_force else { return record };
        if record.activity.revision.as_ref().is_some_and(|revision| *revision != version.revision) {
            record.activity = Activity::default();
        }
        record.activity.revision.get_or_insert_with(|| version.revision.clone());
        record.overrun.take_if(|(revision, ..)| *revision != version.revision);
        record
    }

    /// As [`current_record`](Self::current_record), with the version in force first among the versions.
    pub fn prepare_status(&mut self) {
        self.current_record();
        if let Some(version) = self.in_force.as_ref().filter(|_| self.role == Role::Stable) {
            history::note(&mut self.record.versions, version);
            self.record.failed_trial.take_if(|failed| failed.revision == version.revision);
        }
    }

    /// Returns what it was.
    fn start_afresh(&mut self, declared: Declared, stamps: Stamps) -> Self {
        let mut earlier = std::mem::replace(self, Self::new(self.role, declared, stamps, self.history.clone()));
        self.record = std::mem::take(&mut earlier.record);
        self.declared_share = earlier.declared_share;
        self.share = earlier.share;
        earlier
    }

    /// The same spec, bytes and grants leave the old `Arc` in place, and with it all that the engine remembers.
    fn enforce(&mut self, version: Version) -> bool {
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
            self.history = History::Enforced(summary(&version));
        }
        self.in_force = Some(version);
        self.follow_generation();
        self.status_due = Some(Instant::now());
        true
    }

    /// A version in force that is the declared one has the object's generation, whichever it was loaded with.
    fn follow_generation(&mut self) {
        let Some(version) = self.in_force.as_mut().filter(|version| version.declared.body == self.declared.body) else {
            return;
        };
        version.declared.generation = self.declared.generation;
        if !version.policy.shadow {
            self.history = History::Enforced(summary(version));
        }
    }

    fn set_state(&mut self, state: State) -> bool {
        if self.state == state {
            return false;
        }
        self.state = state;
        self.status_due = Some(Instant::now());
        if let State::Refused(refused) = &self.state {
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

    /// Has its status written by `moment` at the latest.
    pub fn write_status_by(&mut self, moment: Instant) {
        self.status_due = Some(self.status_due.map_or(moment, |due| due.min(moment)));
    }

    pub fn is_loading(&self) -> bool {
        matches!(self.state, State::Loading | State::Overdue)
    }

    pub fn standing<'a>(&'a self, system_namespaces: &'a [String]) -> Standing<'a> {
        let in_force = self.in_force.as_ref().map(|version| &*version.policy);
        Standing { declared: &self.declared, state: &self.state, in_force, history: &self.history, system_namespaces }
    }

    /// A policy whose name is taken holds no pod, since the other one runs in its place.
    ///
    /// A candidate holds its share only while it is loaded again after a restart, so that replicas stay together.
    pub fn awaited(&self, system_namespaces: &[String]) -> Vec<Awaited> {
        let mut awaited = match self.role {
            Role::Stable if self.bar == Some(Bar::Name) => Vec::new(),
            Role::Candidate if !self.is_loading() || self.in_force.is_some() || self.share == Share(0) => Vec::new(),
            _ => self.standing(system_namespaces).awaited(),
        };
        awaited.iter_mut().for_each(|awaited| awaited.share = (self.role == Role::Candidate).then_some(self.share));
        awaited
    }

    /// For the `Ready` condition.
    pub fn message(&self) -> String {
        if self.role == Role::Candidate {
            return self.message_of_candidate();
        }
        let rest = match (self.in_force.is_some(), self.awaited(&[]).is_empty()) {
            _ if self.state == State::Ready => return "the policy is in force".into(),
            (true, true) => "; the last good version is in force",
            (true, false) => "; the last good version is in force, and the pods that it does not cover wait",
            (false, true) => "",
            (false, false) => "; the pods that it selects wait",
        };
        self.standing(&[]).why() + rest
    }

    /// What is wrong with a candidate, in terms of the object as it is written.
    pub fn problem_of_candidate(&self) -> Option<String> {
        let State::Refused(refused) = &self.state else { return None };
        let problem = &refused.refusal.problem;
        Some(if self.bar.is_some() { message_of(problem) } else { message_of(&of_candidate(problem)) })
    }

    fn message_of_candidate(&self) -> String {
        if self.state == State::Ready {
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
