//! What the version in force has done, as its status shows it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use wasched_engine::{PolicyFailure, ShadowNote};

use super::refused_pods::RefusedPods;

const MAX_SAMPLES: usize = 5;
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

/// A count, and the latest few of what it counts.
#[derive(Default)]
pub struct Tally {
    count: u64,
    samples: VecDeque<Value>,
}

impl Tally {
    pub fn add(&mut self, pod: &str, mut sample: Value) {
        (sample["pod"], sample["time"]) = (pod.into(), now().into());
        self.count += 1;
        self.samples.retain(|earlier| earlier["pod"] != pod);
        self.samples.push_front(sample);
        self.samples.truncate(MAX_SAMPLES);
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn to_json(&self) -> Value {
        json!({"count": self.count, "samples": self.samples})
    }
}

impl Activity {
    /// A call that was not made because the hook was resting counts too, but is no sample: it says nothing of its pod.
    pub fn failed(&mut self, pod: &str, failure: &PolicyFailure, now: Instant) {
        if failure.resting {
            self.failures.count += 1;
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

/// To the second, as Kubernetes writes times.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
