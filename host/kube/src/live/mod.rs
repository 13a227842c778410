//! The scheduler of a live cluster: the driver, fed by watches and served by requests to the API server.
//!
//! One task owns all state. Watches and requests are tasks of the same thread, so nothing is locked or handed between
//! threads; only the lease and the listener live on another, where no cycle can hold them up, and calls to tenants'
//! workers are waited for on threads of their own. A standby is fed the same, and has no writer.

mod adapter;
mod claims;
mod events;
mod evict;
mod lease;
mod metrics;
mod pod_groups;
mod pod_search;
mod pod_writes;
mod publisher;
mod recording_metrics;
mod succeeded;
mod volume_writes;
mod writer;

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use wasched_cluster::Cluster;
use wasched_driver::{Driver, Settings};
use wasched_engine::Scheduler;
use wasched_recording::Recorder;

use self::adapter::{Adapter, Doorbell};
pub use self::lease::Lease;
use self::lease::{Candidate, LeaseGuard};
use self::publisher::Publisher;
use self::recording_metrics::RecordingMetrics;
use crate::api::Api;
use crate::connection::Connection;
use crate::feed::PolicyFeed;
use crate::monitor::Monitor;

/// Together, well within the 30 s that a pod is given to stop.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const RESIGN_TIMEOUT: Duration = Duration::from_secs(5);
const RECORDING_TIMEOUT: Duration = Duration::from_secs(5);

/// Schedules the pods that name one of its profiles.
pub struct Live {
    /// The cluster.
    pub connection: Connection,
    /// The profiles.
    pub scheduler: Scheduler,
    /// Where policies come from.
    pub feed: PolicyFeed,
    /// What the listener serves.
    pub monitor: Monitor,
    /// Without one, this is the only replica.
    pub lease: Option<Lease>,
    /// For the driver.
    pub settings: Settings,
    /// Without one, nothing is recorded.
    pub recorder: Option<Recorder>,
}

impl Live {
    /// Schedules until `stop` comes, and then finishes what it has begun.
    ///
    /// The current runtime must have no thread but this one. `background` runs on another.
    pub async fn run(self, background: &Handle, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let Self { connection, mut scheduler, feed, monitor, lease, settings, recorder } = self;
        let identity: Arc<str> = identity().into();
        let (guard_sender, guards) = watch::channel(lease.is_none().then_some(LeaseGuard::FOR_EVER));
        let publisher = Publisher::new(monitor.clone(), lease.as_ref().map(|lease| lease.name.as_str()));
        let mut cluster = Cluster::default();
        let worker_calls = Arc::new(Doorbell::default());
        scheduler.stop_waiting_for_workers(worker_calls.clone().into());
        let driver = Driver::new(&mut scheduler, &mut cluster, settings);
        let mut adapter =
            Adapter::start(driver, connection.clone(), feed, publisher, identity.clone(), guards, worker_calls)?;

        if let Some(recorder) = recorder {
            let metrics = Box::new(RecordingMetrics(recorder.health()));
            monitor.registry().lock().unwrap_or_else(PoisonError::into_inner).register_collector(metrics);
            adapter.record_with(recorder);
        }

        let (resign, resignation) = oneshot::channel();
        let mut campaign = None;
        if let Some(lease) = lease {
            tracing::info!(lease = lease.name, identity = &*identity, "standing by");
            let _background = background.enter();
            let candidate =
                Candidate::new(Api(connection.client()?), lease, identity.to_string(), guard_sender.clone());
            campaign = Some(background.spawn(candidate.run(monitor.clone(), resignation)));
        }
        tokio::select! {
            biased;
            () = stop => tracing::info!("stopping"),
            result = adapter.serve() => return result,
        }

        monitor.set_ready(Err("stopping".into()));
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, adapter.drain()).await;
        // A successor must not start while one of our requests may yet take up room.
        if adapter.driver().has_unsettled_placements() {
            let bindings = adapter.driver().census().binding;
            tracing::warn!(bindings, "stopping with requests unanswered; any lease is left to expire");
        } else if let Some(campaign) = campaign.filter(|_| resign.send(()).is_ok()) {
            let _ = tokio::time::timeout(RESIGN_TIMEOUT, campaign).await;
        }
        adapter.take_recorder().into_iter().for_each(|recorder| recorder.finish(RECORDING_TIMEOUT));
        Ok(())
    }
}

/// The host's name, which in a cluster is the pod's, and something to tell restarts apart.
fn identity() -> String {
    let host = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname"));
    let host: String = host.unwrap_or("wasched".into()).chars().filter(char::is_ascii_graphic).take(100).collect();
    format!("{host}_{:016x}", fastrand::u64(..))
}
