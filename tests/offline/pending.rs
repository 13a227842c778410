//! Runs the offline driver over a cluster that a test has built.

use wasched_cluster::Cluster;
use wasched_driver::{Offline, Settled};
use wasched_engine::Scheduler;

/// Places the cluster's pending pods, in queue order and then in order of arrival, and returns them in that order.
///
/// A pod that stays pending is tried again if a later placement may help it.
pub fn place_pending(scheduler: &mut Scheduler, cluster: &mut Cluster, now: i64) -> Vec<Settled> {
    let mut offline = Offline::new(scheduler, cluster, now);
    offline.enqueue_pending();
    offline.run(|_, _, _| {});
    offline.finish()
}
