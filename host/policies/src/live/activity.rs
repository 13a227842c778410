//! What the version in force has done, as its status shows it.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use wasched_engine::{PolicyFailure, ShadowNote};

use super::refused_pods::RefusedPods;
use super::tally::Tally;
use crate::reported::Counted;

const MAX_REASONS: usize = 3;
/// A policy that fails for some pods and not for others stays degraded, rather than changing with every pod.
const RECOVERY_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Activity {
    /// That of the version which all this is about, if that is known.
    pub revision: Option<String>,
    pub failures: Tally,
    /// How many pods were placed without it, because it failed for them.
    pub skipped_pods: u64,
    /// The decisions that it would have changed, as a shadow or a candidate.
    shadow: Tally,
    /// All that it was compared with.
    pub compared: u64,
    /// Those that it took part in as a candidate.
    pub decisions: u64,
    pub refused_pods: RefusedPods,
    last_failure: Option<(PolicyFailure, Instant)>,
    /// It has run for a pod without a failure since then.
    has_recovered: bool,
    pub broken_promise: Option<String>,
}

/// What a status has counted for one version.
pub struct Counts<'a> {
    pub revision: Option<&'a str>,
    pub failures: &'a Counted,
    pub shadow: Option<&'a Counted>,
    pub refusals: Option<&'a Counted>,
    pub decisions: u64,
}

impl Activity {
    /// One that goes on from where another process has got to.
    pub fn resume(Counts { revision, failures, shadow, refusals, decisions }: Counts) -> Self {
        let mut activity = Self {
            revision: revision.map(str::to_owned),
            failures: Tally::resume(failures),
            skipped_pods: failures.skipped_pods,
            shadow: shadow.map(Tally::resume).unwrap_or_default(),
            compared: shadow.map_or(0, |shadow| shadow.total.max(shadow.count)),
            decisions,
            ..Self::default()
        };
        activity.refused_pods.tally = refusals.map(Tally::resume).unwrap_or_default();
        activity
    }

    pub fn shadow_json(&self) -> Value {
        let mut shadow = self.shadow.to_json();
        shadow["total"] = self.compared.into();
        shadow
    }

    /// A call that was not made because the hook was resting counts too, but is no sample: it says nothing of its pod.
    pub fn failed(&mut self, pod: &str, failure: &PolicyFailure, now: Instant) {
        if failure.resting {
            self.failures.add_without_sample();
        } else {
            self.failures.add(pod, json!({"hook": failure.hook.name(), "message": failure.cause()}));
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

    pub fn differed(&mut self, pod: &str, node: Option<&str>, note: &ShadowNote) {
        let reasons: Vec<_> = note.reasons.iter().take(MAX_REASONS).collect();
        let mut sample = json!({"reasons": reasons});
        for (field, name) in [("node", node), ("instead", note.instead.as_deref())] {
            name.into_iter().for_each(|name| sample[field] = name.into());
        }
        self.shadow.add(pod, sample);
    }
}
