//! Keeps each namespace's policies to their share of the extender's time.
//!
//! kube-scheduler places nothing while it waits for an answer. So a pod whose namespace is over its share is not made to
//! wait here: it gets an error at once, and kube-scheduler tries it again after its backoff.

use std::time::{Duration, Instant};

use wasched_cluster::Object;
use wasched_driver::Shares;
use wasched_engine::PolicySet;

/// An error costs a pod a second of backoff or more, so a namespace may use at once what it has saved for this long.
const SAVINGS: Duration = Duration::from_secs(2);

pub struct TimeShares {
    shares: Shares,
    /// Far enough back that a namespace starts with its savings.
    origin: Instant,
}

impl TimeShares {
    pub fn new(share: f64) -> Self {
        let now = Instant::now();
        Self { shares: Shares::with_savings(share, SAVINGS), origin: now.checked_sub(SAVINGS).unwrap_or(now) }
    }

    pub fn set_share(&mut self, share: f64) {
        self.shares.set_namespace_share(share);
    }

    /// The error is a message for the pod.
    pub fn admit(&self, pod: &Object, policies: &PolicySet) -> Result<(), String> {
        let is_within_share = self.shares.used_until(pod.namespace()) <= self.origin.elapsed();
        let mut of_tenants = policies.policies.iter().filter(|policy| policy.privileges().charged_to.is_some());
        if is_within_share || !of_tenants.any(|policy| policy.scope.covers(pod)) {
            return Ok(());
        }
        Err(format!("the policies of namespace {} have used up their share of the extender's time", pod.namespace()))
    }

    /// `time` is what tenants' policies have just taken for `pod`.
    pub fn charge(&mut self, pod: &Object, time: Duration) {
        let started = self.origin.elapsed().saturating_sub(time);
        self.shares.charge(pod.key().namespace.clone(), time, Duration::ZERO, started);
    }
}
