//! Copies the scheduler's health, readiness and metrics to the [`Monitor`], which serves them.

use std::sync::PoisonError;
use std::time::{Duration, Instant};

use wasched_driver::Driver;

use super::metrics::Metrics;
use crate::feed::PolicyFeed;
use crate::mirror::Mirror;
use crate::monitor::Monitor;

/// While the scheduler is busy, the metrics are at most this old.
const INTERVAL: Duration = Duration::from_millis(200);
/// An idle scheduler still publishes this often, so that `/healthz` knows that the loop runs.
const IDLE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Publisher {
    pub metrics: Metrics,
    monitor: Monitor,
    published: Instant,
    is_ready: bool,
}

impl Publisher {
    pub fn new(monitor: Monitor, lease_name: Option<&str>) -> Self {
        let registry = monitor.registry();
        let metrics = Metrics::register(&mut registry.lock().unwrap_or_else(PoisonError::into_inner), lease_name);
        Self { metrics, monitor, published: Instant::now(), is_ready: false }
    }

    /// Publishes, unless the metrics are recent and readiness has not changed. Returns when to call it again at the
    /// latest.
    pub fn publish(&mut self, driver: &Driver, mirror: &Mirror, feed: &PolicyFeed, has_policies: bool) -> Instant {
        let is_ready = has_policies && mirror.is_synced() && feed.readiness().is_ok();
        let was_ready = std::mem::replace(&mut self.is_ready, is_ready);
        let now = Instant::now();
        if is_ready == was_ready && now < self.published + INTERVAL {
            return self.published + INTERVAL;
        }
        self.published = now;
        let pod_counts = driver.pod_counts();
        let nodes = driver.cluster().node_count();
        if is_ready && !was_ready {
            let pending = pod_counts.active + pod_counts.backing_off + pod_counts.unschedulable + pod_counts.gated;
            tracing::info!(nodes, pending, "ready");
        }
        let policies = if has_policies { Ok(()) } else { Err("policies are still being read".to_owned()) };
        self.monitor.set_ready(mirror.readiness().and(feed.readiness()).and(policies));
        self.monitor.heartbeat();
        self.monitor.publish_costs(driver.scheduler());
        self.metrics.show(&pod_counts, nodes);
        self.monitor.publish_held_pods(pod_counts.held);
        now + IDLE_INTERVAL
    }
}
