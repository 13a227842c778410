//! One policy of a running scheduler: the version declared, the version in force, and what lies between them.

use std::time::{Duration, Instant};

use tokio::task::AbortHandle;
use wasched_cluster::Key;
use wasched_engine::Awaited;
use wasched_sandbox::printable;

use super::activity::Activity;
use super::attempt::{Outcome, Version};
use super::directory::Stamps;
use crate::config_map::is_part_of;
use crate::object::Declared;
use crate::oci::ManifestCache;
use crate::refusal::Refusal;
use crate::reported::InForce;
use crate::source::Source;
use crate::standing::{History, Standing, State};

const LONGEST_PAUSE_SECONDS: u64 = 60;

/// Why a policy is not attempted at all.
#[derive(Clone, Copy, PartialEq)]
pub enum Bar {
    /// Its namespace has too many older ones.
    Quota,
    /// A directory has one of its name.
    Name,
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
    pub declared: Declared,
    stamps: Stamps,
    pub config_map: Option<Key>,
    pub manifests: ManifestCache,
    pub state: State,
    pub bar: Option<Bar>,
    pub in_force: Option<Version>,
    pub history: History,
    pub activity: Activity,
    pub attempt: Option<Attempt>,
    /// When to begin the next attempt, if none is running by then.
    pub due: Option<Instant>,
    refusals: u32,
    /// When to write its status.
    pub status_due: Option<Instant>,
}

impl Entry {
    pub fn new(declared: Declared, stamps: Stamps, history: History) -> Self {
        let config_map = match declared.source() {
            Ok(Source::ConfigMap(key, _)) => Some(key),
            _ => None,
        };
        Self {
            declared,
            stamps,
            config_map,
            manifests: ManifestCache::default(),
            state: State::Loading,
            bar: None,
            in_force: None,
            history,
            activity: Activity::default(),
            attempt: None,
            due: Some(Instant::now()),
            refusals: 0,
            // Most loads end sooner, and then take one write instead of two.
            status_due: Some(Instant::now() + Duration::from_secs(1)),
        }
    }

    pub fn is(&self, declared: &Declared, stamps: &Stamps) -> bool {
        self.declared == *declared && self.stamps == *stamps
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

    /// The version in force stays until another has loaded.
    pub fn redeclare(&mut self, declared: Declared, stamps: Stamps) {
        let earlier = std::mem::replace(self, Self::new(declared, stamps, self.history.clone()));
        self.in_force = earlier.in_force;
        self.activity = earlier.activity;
    }

    /// Takes note that another replica has enforced a version. Returns whether that is news.
    pub fn learn(&mut self, history: History) -> bool {
        let is_news = self.in_force.is_none() && matches!(history, History::Enforced(_)) && self.history != history;
        if is_news {
            self.history = history;
        }
        is_news
    }

    /// A change of bar starts the policy afresh.
    pub fn set_bar(&mut self, bar: Option<(Bar, Refusal)>) {
        if self.bar == bar.as_ref().map(|(bar, _)| *bar) {
            return;
        }
        *self = Self::new(self.declared.clone(), self.stamps, self.history.clone());
        if let Some((bar, refusal)) = bar {
            self.bar = Some(bar);
            self.due = None;
            self.set_state(State::Refused(refusal.into()));
        }
    }

    /// Returns whether anything has changed.
    pub fn conclude(&mut self, outcome: Outcome) -> bool {
        match outcome {
            Outcome::Restored(version) => self.enforce(version),
            Outcome::Overdue => self.state == State::Loading && self.set_state(State::Overdue),
            Outcome::Loaded(version, staged) => {
                staged.keep();
                self.attempt = None;
                self.refusals = 0;
                self.enforce(version) | self.set_state(State::Ready)
            }
            Outcome::Refused(refused) => {
                let pause = Duration::from_secs((1 << self.refusals.min(8)).min(LONGEST_PAUSE_SECONDS));
                self.due = self.due.or(refused.refusal.reason.may_pass().then(|| Instant::now() + pause));
                self.attempt = None;
                self.refusals = self.refusals.saturating_add(1);
                self.set_state(State::Refused(refused))
            }
        }
    }

    /// The same object and bytes leave the old `Arc` in place, and with it all that the engine remembers.
    fn enforce(&mut self, version: Version) -> bool {
        let digest = version.policy.plugin.digest();
        let is_same = |old: &Version| old.declared == version.declared && old.policy.plugin.digest() == digest;
        if self.in_force.as_ref().is_some_and(is_same) {
            return false;
        }
        let generation = version.declared.generation;
        tracing::info!(policy = version.policy.name, digest, generation, "policy is in force");
        if !version.policy.shadow {
            self.history = History::Enforced(summary(&version));
        }
        self.in_force = Some(version);
        self.activity = Activity::default();
        self.status_due = Some(Instant::now());
        true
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

    pub fn standing<'a>(&'a self, system_namespaces: &'a [String]) -> Standing<'a> {
        let in_force = self.in_force.as_ref().map(|version| &*version.policy);
        Standing { declared: &self.declared, state: &self.state, in_force, history: &self.history, system_namespaces }
    }

    /// A policy whose name is taken holds no pod, since the other one runs in its place.
    pub fn awaited(&self, system_namespaces: &[String]) -> Vec<Awaited> {
        if self.bar == Some(Bar::Name) { Vec::new() } else { self.standing(system_namespaces).awaited() }
    }

    /// For the `Ready` condition.
    pub fn message(&self) -> String {
        let rest = match (self.in_force.is_some(), self.awaited(&[]).is_empty()) {
            _ if self.state == State::Ready => return "the policy is in force".into(),
            (true, true) => "; the last good version is in force",
            (true, false) => "; the last good version is in force, and the pods that it does not cover wait",
            (false, true) => "",
            (false, false) => "; the pods that it selects wait",
        };
        self.standing(&[]).why() + rest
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
