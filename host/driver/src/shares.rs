//! Shares of the scheduler's time: one for each namespace's policies, and one for all retries that place no pod.
//!
//! Each share is kept as the moment up to which it is used. A step that takes 1 ms of a share of 0.1 moves that moment
//! on by 10 ms, and the share's owner gets no turn until the clock has caught up.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use crate::event::Event;
use crate::time::Uptime;

/// An unused share is saved up for this long. Any more would let its owner delay others for several calls in a row.
const BURST_WINDOW: Duration = Duration::from_millis(50);
const RETRY_SHARE: f64 = 0.1;

/// What one step did, as needed to charge its time to the right shares.
#[derive(Clone, Debug, Default)]
pub struct Work {
    pub(crate) namespace: Arc<str>,
    /// The time spent in tenants' policies.
    pub(crate) tenant_time: Duration,
    /// A tenant's policy keeps the pod pending. The tenant can repeat such steps at will, even if its answers are
    /// reused, so it pays for the whole step.
    pub(crate) is_caused_by_tenant: bool,
    pub(crate) is_fruitless_retry: bool,
    /// The step's cycle has started a call in a worker, and has no outcome yet.
    pub(crate) awaits_worker: bool,
}

impl Work {
    /// Whether the step was for a pod that had been attempted before, and that is still pending.
    pub fn is_fruitless_retry(&self) -> bool {
        self.is_fruitless_retry
    }

    /// The event that tells the driver how long the step took.
    pub fn took(self, time: Duration) -> Event {
        // A tenant's time is never charged to the retries, whose share all namespaces depend on.
        let is_caused_by_tenant = self.is_caused_by_tenant || self.awaits_worker;
        let hosts_time = if is_caused_by_tenant { Duration::ZERO } else { time.saturating_sub(self.tenant_time) };
        Event::TimeSpent {
            namespace: self.namespace,
            by_namespace: if is_caused_by_tenant { time } else { self.tenant_time },
            by_retries: if self.is_fruitless_retry { hosts_time } else { Duration::ZERO },
        }
    }
}

/// How far each namespace, and retries, have used their shares.
pub struct Shares {
    namespace_share: f64,
    burst: Duration,
    /// The moment up to which each namespace has used its share.
    namespaces: HashMap<Arc<str>, Uptime>,
    /// The namespaces in which a pod waits for a worker. They get no other turn meanwhile.
    blocked: HashSet<Arc<str>>,
    /// The moment up to which retries have used their share.
    retries: Uptime,
}

impl Shares {
    /// `namespace_share` is above 0, and at most 1.
    pub fn new(namespace_share: f64) -> Self {
        Self::with_burst(namespace_share, BURST_WINDOW)
    }

    /// As [`new`](Self::new), with shares that may be saved up for this long.
    pub fn with_burst(namespace_share: f64, burst: Duration) -> Self {
        Self {
            namespace_share,
            burst,
            namespaces: HashMap::default(),
            blocked: HashSet::default(),
            retries: Uptime::ZERO,
        }
    }

    /// Sets each namespace's share, for the time that is charged from now on.
    pub fn set_namespace_share(&mut self, share: f64) {
        self.namespace_share = share;
    }

    /// Charges for a step that began at `started`.
    pub fn charge(&mut self, namespace: Arc<str>, by_namespace: Duration, by_retries: Duration, started: Uptime) {
        let earliest = started.saturating_sub(self.burst);
        self.retries = self.retries.max(earliest) + by_retries.div_f64(RETRY_SHARE);
        if by_namespace.is_zero() {
            return;
        }
        if !self.namespaces.contains_key(&namespace) {
            self.namespaces.retain(|_, used_until| *used_until > earliest);
        }
        let used_until = self.namespaces.entry(namespace).or_default();
        *used_until = earliest.max(*used_until) + by_namespace.div_f64(self.namespace_share);
    }

    pub(crate) fn block(&mut self, namespace: &Arc<str>) {
        self.blocked.insert(namespace.clone());
    }

    pub(crate) fn unblock(&mut self, namespace: &str) {
        self.blocked.remove(namespace);
    }

    pub(crate) fn is_blocked(&self, namespace: &str) -> bool {
        self.blocked.contains(namespace)
    }

    /// The earliest moment at which a namespace may have a turn. It is `Uptime::MAX` while the namespace is blocked.
    pub fn namespace_release(&self, namespace: &str) -> Uptime {
        if self.is_blocked(namespace) { Uptime::MAX } else { self.used_until(namespace) }
    }

    /// The moment from which a namespace is within its share.
    pub fn used_until(&self, namespace: &str) -> Uptime {
        self.namespaces.get(namespace).copied().unwrap_or_default()
    }

    /// The moment from which retries are within their share.
    pub fn retry_release(&self) -> Uptime {
        self.retries
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenants_calls_for_a_parked_pod_use_its_own_share_and_not_that_of_all_retries() {
        let work = Work { tenant_time: Duration::from_millis(10), is_fruitless_retry: true, ..Work::default() };
        let Event::TimeSpent { by_namespace, by_retries, .. } = work.took(Duration::from_millis(11)) else { panic!() };
        assert_eq!((by_namespace.as_millis(), by_retries.as_millis()), (10, 1));
    }
}
