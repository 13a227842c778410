//! One policy of a running scheduler: the version declared, the version in force, and what lies between them.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::task::AbortHandle;
use wasched_cluster::{Key, Requirement, Selector};
use wasched_engine::{Awaited, Scope};
use wasched_sandbox::{Hook, printable};

use super::activity::{Activity, now};
use super::attempt::{Outcome, Refused, Version, only_scores};
use super::directory::Stamps;
use crate::object::Declared;
use crate::refusal::Refusal;
use crate::source::Source;

const LONGEST_PAUSE_SECONDS: u64 = 60;
const MAX_MESSAGE_BYTES: usize = 2048;
/// Awaited scopes are matched outside any budget, so one policy gets few.
const MAX_SCOPES: usize = 8;

/// Of the declared version.
#[derive(Clone, PartialEq)]
pub enum State {
    /// Its first attempt has not ended.
    Loading,
    Ready,
    Refused(Refused),
}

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
    pub state: State,
    pub bar: Option<Bar>,
    pub in_force: Option<Version>,
    pub activity: Activity,
    pub attempt: Option<Attempt>,
    /// When to begin the next attempt, if none is running by then.
    pub due: Option<Instant>,
    refusals: u32,
    /// It is taking long to load.
    is_overdue: bool,
    /// When `Ready` last changed.
    since: String,
    /// When to write its status.
    pub status_due: Option<Instant>,
}

impl Entry {
    pub fn new(declared: Declared, stamps: Stamps) -> Self {
        let config_map = match declared.source() {
            Ok(Source::ConfigMap(key, _)) => Some(key),
            _ => None,
        };
        Self {
            declared,
            stamps,
            config_map,
            state: State::Loading,
            bar: None,
            in_force: None,
            activity: Activity::default(),
            attempt: None,
            due: Some(Instant::now()),
            refusals: 0,
            is_overdue: false,
            since: now(),
            // Most loads end sooner, and then take one write instead of two.
            status_due: Some(Instant::now() + Duration::from_secs(1)),
        }
    }

    pub fn is(&self, declared: &Declared, stamps: &Stamps) -> bool {
        self.declared == *declared && self.stamps == *stamps
    }

    /// The version in force stays until another has loaded.
    pub fn redeclare(&mut self, declared: Declared, stamps: Stamps) {
        let earlier = std::mem::replace(self, Self::new(declared, stamps));
        (self.in_force, self.activity) = (earlier.in_force, earlier.activity);
    }

    /// A change of bar starts the policy afresh.
    pub fn set_bar(&mut self, bar: Option<(Bar, Refusal)>) {
        if self.bar == bar.as_ref().map(|(bar, _)| *bar) {
            return;
        }
        *self = Self::new(self.declared.clone(), self.stamps);
        if let Some((bar, refusal)) = bar {
            (self.bar, self.due) = (Some(bar), None);
            self.set_state(State::Refused(refusal.into()));
        }
    }

    /// Returns whether anything has changed.
    pub fn conclude(&mut self, outcome: Outcome) -> bool {
        match outcome {
            Outcome::Restored(version) => self.enforce(version),
            Outcome::Overdue => {
                self.status_due = Some(Instant::now());
                !std::mem::replace(&mut self.is_overdue, true)
            }
            Outcome::Loaded(version, staged) => {
                staged.keep();
                (self.attempt, self.refusals) = (None, 0);
                self.enforce(version) | self.set_state(State::Ready)
            }
            Outcome::Refused(refused) => {
                let pause = Duration::from_secs((1 << self.refusals.min(8)).min(LONGEST_PAUSE_SECONDS));
                self.due = self.due.or(refused.refusal.reason.may_pass().then(|| Instant::now() + pause));
                (self.attempt, self.refusals) = (None, self.refusals.saturating_add(1));
                self.set_state(State::Refused(refused))
            }
        }
    }

    /// The same object and bytes leave the old `Arc` in place, and with it all that the engine remembers.
    fn enforce(&mut self, version: Version) -> bool {
        let digest = version.policy.plugin.digest();
        if self
            .in_force
            .as_ref()
            .is_some_and(|old| old.declared == version.declared && old.policy.plugin.digest() == digest)
        {
            return false;
        }
        let (policy, generation) = (&version.policy.name, version.declared.generation);
        tracing::info!(policy, digest, generation, "policy is in force");
        (self.in_force, self.activity, self.status_due) = (Some(version), Activity::default(), Some(Instant::now()));
        true
    }

    fn set_state(&mut self, state: State) -> bool {
        if self.state == state {
            return false;
        }
        if (self.state == State::Ready) != (state == State::Ready) {
            self.since = now();
        }
        (self.state, self.status_due) = (state, Some(Instant::now()));
        if let State::Refused(refused) = &self.state {
            let (policy, reason) = (self.declared.id.to_string(), refused.refusal.reason.name());
            let file = self.declared.file.as_ref().map(|path| printable(&path.display().to_string()));
            tracing::error!(policy, file, reason, why = self.message(), "policy is not loaded");
        }
        true
    }

    fn why(&self) -> String {
        let State::Refused(refused) = &self.state else { return "it is being fetched and compiled".into() };
        let text = refused.refusal.problem.to_string();
        printable(&text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)])
    }

    fn message(&self) -> String {
        let rest = match (self.in_force.is_some(), self.awaited().is_empty()) {
            _ if self.state == State::Ready => return "the policy is in force".into(),
            (true, true) => "; the last good version is in force",
            (true, false) => "; the last good version is in force, and the pods that it does not cover wait",
            (false, true) => "",
            (false, false) => "; the pods that it selects wait",
        };
        self.why() + rest
    }

    /// The pods that must not be placed yet: those that the declared version selects, and no version is enforced for.
    pub fn awaited(&self) -> Vec<Awaited> {
        if !self.holds_pods() {
            return Vec::new();
        }
        let scopes = match self.in_force.as_ref().filter(|version| !version.policy.shadow) {
            Some(enforced) => outside(self.declared.scope(), &enforced.policy.scope.selector),
            None => vec![self.declared.scope()],
        };
        scopes.into_iter().map(|scope| Awaited { name: self.declared.id.to_string(), scope, why: self.why() }).collect()
    }

    fn holds_pods(&self) -> bool {
        let says = |field, value| self.declared.says(field, value);
        match &self.state {
            State::Ready => false,
            _ if says("mode", "Shadow") || self.bar == Some(Bar::Name) => false,
            // A selector that cannot be read may mean any pod, and a slip in an update must not stop them all.
            _ if self.in_force.is_some() && self.declared.selector().is_none() => false,
            State::Loading => !(self.is_overdue && says("failurePolicy", "Ignore")),
            State::Refused(_) if says("failurePolicy", "Ignore") => false,
            State::Refused(refused) => {
                let scored_before = self.in_force.as_ref().is_some_and(|version| only_scores(&version.policy.plugin));
                says("failurePolicy", "Fail") || !refused.only_scores.unwrap_or(scored_before)
            }
        }
    }

    /// As a merge patch, so what is absent is null.
    pub fn status(&self) -> Value {
        let (ready, reason) = match &self.state {
            State::Loading => ("False", "Loading"),
            State::Ready => ("True", "Loaded"),
            State::Refused(refused) => ("False", refused.refusal.reason.name()),
        };
        let in_force = self.in_force.as_ref().map(|Version { declared, policy }| {
            let hooks: Vec<_> = policy.plugin.hooks().map(Hook::name).collect();
            json!({"digest": policy.plugin.digest(), "generation": declared.generation, "hooks": hooks})
        });
        let is_shadow = self.in_force.as_ref().is_some_and(|version| version.policy.shadow);
        json!({
            "observedGeneration": self.declared.generation,
            "conditions": [{
                "type": "Ready",
                "status": ready,
                "reason": reason,
                "message": self.message(),
                "observedGeneration": self.declared.generation,
                "lastTransitionTime": self.since,
            }],
            "inForce": in_force,
            "failures": self.activity.failures.to_json(),
            "shadow": is_shadow.then(|| self.activity.shadow.to_json()),
        })
    }
}

/// Scopes that together cover the pods of `scope` that `selector` does not match; all of it, if they would be many.
fn outside(scope: Scope, selector: &Selector) -> Vec<Scope> {
    let own = scope.selector.requirements();
    let failing = |requirement: &Requirement| {
        let operator = match requirement.operator.as_str() {
            "In" => "NotIn",
            "NotIn" => "In",
            "Exists" => "DoesNotExist",
            _ => "Exists",
        };
        let opposite = Requirement { operator: operator.into(), ..requirement.clone() };
        let selector = Selector::new([own, &[opposite]].concat()).expect("these operators are known");
        Scope { namespace: scope.namespace.clone(), selector }
    };
    let dropped: Vec<_> = selector.requirements().iter().filter(|requirement| !own.contains(requirement)).collect();
    if dropped.len() > MAX_SCOPES { vec![scope.clone()] } else { dropped.into_iter().map(failing).collect() }
}

#[cfg(test)]
mod tests {
    use wasched_cluster::Labels;

    use super::*;

    #[test]
    fn an_update_holds_just_the_pods_that_it_newly_selects() {
        let selectors = [
            json!({}),
            json!({"matchLabels": {"a": "1"}}),
            json!({"matchLabels": {"a": "1", "b": "1"}}),
            json!({"matchExpressions": [{"key": "a", "operator": "NotIn", "values": ["2"]}]}),
            json!({"matchExpressions": [{"key": "a", "operator": "Exists"}, {"key": "b", "operator": "DoesNotExist"}]}),
        ];
        let selectors = selectors.map(|json| serde_json::from_value::<Selector>(json).unwrap());
        let pods = [json!({}), json!({"a": "1"}), json!({"a": "2"}), json!({"b": "1"}), json!({"a": "1", "b": "1"})];
        for labels in pods.map(|json| serde_json::from_value::<Labels>(json).unwrap()) {
            for (old, new) in selectors.iter().flat_map(|old| selectors.iter().map(move |new| (old, new))) {
                let held = outside(Scope { namespace: None, selector: new.clone() }, old);
                let is_held = held.iter().any(|scope| scope.selector.matches(&labels));
                assert_eq!(is_held, new.matches(&labels) && !old.matches(&labels), "{labels:?}: {old:?} to {new:?}");
            }
        }
    }

    #[test]
    fn an_update_that_drops_many_requirements_holds_all_of_its_pods_in_one_scope() {
        let requiring = |count: usize| {
            let exists = |key: usize| Requirement { key: key.to_string(), operator: "Exists".into(), values: vec![] };
            Selector::new((0..count).map(exists).collect()).unwrap()
        };
        assert_eq!(outside(Scope::default(), &requiring(MAX_SCOPES)).len(), MAX_SCOPES);
        assert_eq!(outside(Scope::default(), &requiring(MAX_SCOPES + 1)), [Scope::default()]);
    }
}
