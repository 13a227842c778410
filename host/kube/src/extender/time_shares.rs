//! Keeps each namespace's policies to their share of the extender's time.
//!
//! kube-scheduler places nothing while it waits for an answer. So a pod whose namespace is over its share is not made to
//! wait here: it gets an error at once, and kube-scheduler tries it again after its backoff.

use std::time::{Duration, Instant};

use wasched_cluster::Object;
use wasched_driver::Shares;
use wasched_engine::PolicySet;

/// A namespace may save up its share for this long and then use it in one burst, because an error costs a pod a second
/// of backoff or more.
const BURST_WINDOW: Duration = Duration::from_secs(2);

pub struct TimeShares {
    shares: Shares,
    /// The zero of the shares' clock. It lies one burst window in the past, so that a namespace starts with a full
    /// allowance.
    origin: Instant,
}

impl TimeShares {
    pub fn new(share: f64) -> Self {
        let now = Instant::now();
        Self { shares: Shares::with_burst(share, BURST_WINDOW), origin: now.checked_sub(BURST_WINDOW).unwrap_or(now) }
    }

    pub fn set_share(&mut self, share: f64) {
        self.shares.set_namespace_share(share);
    }

    /// Fails, with a message for the pod, if a tenant's policy selects it and its namespace is over its share.
    pub fn admit(&self, pod: &Object, policies: &PolicySet) -> Result<(), String> {
        let is_within_share = self.shares.used_until(pod.namespace()) <= self.origin.elapsed();
        let mut of_tenants = policies.policies.iter().filter(|policy| policy.privileges().charged_to.is_some());
        if is_within_share || !of_tenants.any(|policy| policy.scope.covers(pod)) {
            return Ok(());
        }
        Err(format!("the policies of namespace {} have used up their share of the extender's time", pod.namespace()))
    }

    /// Charges the pod's namespace for the `time` that its policies have just taken.
    pub fn charge(&mut self, pod: &Object, time: Duration) {
        let started = self.origin.elapsed().saturating_sub(time);
        self.shares.charge(pod.key().namespace.clone(), time, Duration::ZERO, started);
    }
}
