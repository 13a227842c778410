//! Counts what the version in force has done, for its status.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use wasched_engine::{PolicyFailure, ShadowNote};

use super::refused_pods::RefusedPods;
use super::sampled_count::SampledCount;
use crate::reported::ReportedCount;

const MAX_REASONS: usize = 3;
/// A policy that fails for some pods and not for others stays degraded, rather than changing with every pod.
const RECOVERY_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Activity {
    /// The revision that these counts belong to, if it is known.
    pub revision: Option<String>,
    pub failures: SampledCount,
    /// How many pods were placed without the policy because it failed for them.
    pub skipped_pods: u64,
    /// The decisions that the version would have changed, as a shadow or a candidate.
    shadow: SampledCount,
    /// How many decisions the version was compared with.
    pub compared: u64,
    /// How many decisions the version took part in as a candidate.
    pub decisions: u64,
    pub refused_pods: RefusedPods,
    last_failure: Option<(PolicyFailure, Instant)>,
    /// Whether a call has succeeded since `last_failure`.
    has_recovered: bool,
    /// The message, if the version has falsely promised independent rows.
    pub broken_promise: Option<String>,
}

/// What a status has counted for one version.
pub struct Counts<'a> {
    pub revision: Option<&'a str>,
    pub failures: &'a ReportedCount,
    pub shadow: Option<&'a ReportedCount>,
    pub refusals: Option<&'a ReportedCount>,
    pub decisions: u64,
}

impl Activity {
    /// Continues from the counts that another process has written in the status.
    pub fn resume(Counts { revision, failures, shadow, refusals, decisions }: Counts) -> Self {
        let mut activity = Self {
            revision: revision.map(str::to_owned),
            failures: SampledCount::resume(failures),
            skipped_pods: failures.skipped_pods,
            shadow: shadow.map(SampledCount::resume).unwrap_or_default(),
            compared: shadow.map_or(0, |shadow| shadow.total.max(shadow.count)),
            decisions,
            ..Self::default()
        };
        activity.refused_pods.sampled_count = refusals.map(SampledCount::resume).unwrap_or_default();
        activity
    }

    pub fn shadow_json(&self) -> Value {
        let mut shadow = self.shadow.to_json();
        shadow["total"] = self.compared.into();
        shadow
    }

    /// Counts a failure. A call that was skipped because the hook was resting adds no sample, since its pod is not the
    /// cause.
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

    /// When the policy stops counting as failing, unless it fails again.
    pub fn recovery(&self) -> Option<Instant> {
        self.last_failure.as_ref().filter(|_| self.has_recovered).map(|(_, when)| *when + RECOVERY_TIME)
    }

    /// The last failure, while the policy counts as failing.
    pub fn failing(&self, now: Instant) -> Option<&PolicyFailure> {
        let (failure, _) = self.last_failure.as_ref()?;
        self.recovery().is_none_or(|recovery| now < recovery).then_some(failure)
    }

    /// Counts a decision that the version would have changed.
    pub fn differed(&mut self, pod: &str, node: Option<&str>, note: &ShadowNote) {
        let reasons: Vec<_> = note.reasons.iter().take(MAX_REASONS).collect();
        let mut sample = json!({"reasons": reasons});
        for (field, name) in [("node", node), ("instead", note.instead.as_deref())] {
            if let Some(name) = name {
                sample[field] = name.into();
            }
        }
        self.shadow.add(pod, sample);
    }
}
