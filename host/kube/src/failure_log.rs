//! Logs policies' failures with their output, at a limited rate, and notices when a policy recovers.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use wasched_cluster::Object;
use wasched_engine::{Policy, PolicyFailure};
use wasched_sandbox::printable;

/// Each version of a policy gets at most one line in this time.
const LINE_INTERVAL: Duration = Duration::from_secs(10);

/// The policies that have failed, by title.
#[derive(Default)]
pub struct FailureLog(HashMap<String, Failed>);

struct Failed {
    version: Weak<Policy>,
    next_line: Instant,
    since_last_line: u64,
    has_recovered: bool,
}

impl FailureLog {
    pub fn log(&mut self, pod: &Object, failures: &[PolicyFailure]) {
        for failure in failures {
            let now = Instant::now();
            let version = Arc::downgrade(&failure.policy);
            let name = &failure.policy.title().into_owned();
            if self.0.get(name).is_none_or(|failed| !failed.version.ptr_eq(&version)) {
                self.0.retain(|_, failed| failed.version.strong_count() > 0);
                let failed = Failed { version, next_line: now, since_last_line: 0, has_recovered: false };
                self.0.insert(name.clone(), failed);
            }
            let Some(failed) = self.0.get_mut(name) else { continue };
            failed.has_recovered = false;
            failed.since_last_line += 1;
            if now < failed.next_line {
                continue;
            }
            failed.next_line = now + LINE_INTERVAL;
            let effect = match failure.is_ignored() {
                _ if failure.policy.is_candidate => "the stable version answers in its place",
                true => "pods go on without it",
                false => "its pods wait",
            };
            tracing::warn!(
                policy = name,
                pod = printable(&pod.key().to_string()),
                failures = std::mem::take(&mut failed.since_last_line),
                error = failure.to_string(),
                "a policy is failing, and {effect}"
            );
        }
    }

    /// Returns the policies that had been failing and have now succeeded for `pod`. Each recovery is returned once.
    pub fn take_recovered(&mut self, pod: &Object, failures: &[PolicyFailure]) -> Vec<Arc<Policy>> {
        let mut recovered = Vec::new();
        for failed in self.0.values_mut().filter(|failed| !failed.has_recovered) {
            if let Some(policy) = failed.version.upgrade()
                && policy.scope.covers(pod)
                && !failures.iter().any(|failure| Arc::ptr_eq(&failure.policy, &policy))
            {
                failed.has_recovered = true;
                recovered.push(policy);
            }
        }
        recovered
    }
}
