//! What the version in force has done, as its status shows it.

use std::time::{Duration, Instant};

use serde_json::json;
use wasched_engine::{PolicyFailure, ShadowNote};

use super::refused_pods::RefusedPods;
use super::tally::Tally;

const MAX_REASONS: usize = 3;
/// A policy that fails for some pods and not for others stays degraded, rather than changing with every pod.
const RECOVERY_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Activity {
    pub failures: Tally,
    /// How many pods were placed without it, because it failed for them.
    pub skipped_pods: u64,
    pub shadow: Tally,
    pub refused_pods: RefusedPods,
    last_failure: Option<(PolicyFailure, Instant)>,
    /// It has run for a pod without a failure since then.
    has_recovered: bool,
    pub broken_promise: Option<String>,
}

impl Activity {
    /// A call that was not made because the hook was resting counts too, but is no sample: it says nothing of its pod.
    pub fn failed(&mut self, pod: &str, failure: &PolicyFailure, now: Instant) {
        if failure.resting {
            self.failures.add_without_sample();
        } else {
            self.failures.add(pod, json!({"hook": failure.hook.name(), "message": failure.failure.to_string()}));
        }
        self.last_failure = Some((failure.clone(), now));
        self.has_recovered = false;
    }

    pub fn recovered(&mut self) {
        self.has_recovered = true;
    }

    /// When it stops counting as failing, unless it fails again.
    pub fn recovery(&self) -> Option<Instant> {
        self.last_failure.as_ref().filter(|_| self.has_recovered).map(|(_, when)| *when + RECOVERY_TIME)
    }

    /// Its last failure, while it counts as failing.
    pub fn failing(&self, now: Instant) -> Option<&PolicyFailure> {
        let (failure, _) = self.last_failure.as_ref()?;
        self.recovery().is_none_or(|recovery| now < recovery).then_some(failure)
    }

    pub fn differed(&mut self, pod: &str, node: &str, note: &ShadowNote) {
        let reasons: Vec<_> = note.reasons.iter().take(MAX_REASONS).collect();
        let mut sample = json!({"node": node, "reasons": reasons});
        if let Some(instead) = &note.instead {
            sample["instead"] = instead.as_str().into();
        }
        self.shadow.add(pod, sample);
    }
}
