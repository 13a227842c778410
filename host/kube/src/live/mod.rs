//! The scheduler of a live cluster: the driver, fed by watches and served by requests to the API server.
//!
//! One task owns all state. Watches and requests are tasks of the same thread, so nothing is locked or handed between
//! threads. Leader election and the HTTP server run on another thread, where no cycle can hold them up. Calls to
//! tenants' workers wait on threads of their own. A standby gets the same events as the leader, but has no `Writer`.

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

use self::adapter::{Adapter, WorkerWaker};
pub use self::lease::Lease;
use self::lease::{LeaderElector, LeaseGuard};
use self::publisher::Publisher;
use self::recording_metrics::RecordingMetrics;
use crate::api::Api;
use crate::connection::Connection;
use crate::feed::PolicyFeed;
use crate::monitor::Monitor;

/// The three steps of a shutdown. Together they stay well within a pod's default grace period of 30 s.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const RESIGN_TIMEOUT: Duration = Duration::from_secs(5);
const RECORDING_TIMEOUT: Duration = Duration::from_secs(5);

/// Schedules the pods that name one of its profiles.
pub struct Live {
    /// The connection to the cluster.
    pub connection: Connection,
    /// The engine, with its profiles.
    pub scheduler: Scheduler,
    /// Where policies come from.
    pub feed: PolicyFeed,
    /// The state behind `/healthz`, `/readyz` and `/metrics`.
    pub monitor: Monitor,
    /// The Lease to compete for. `None` turns leader election off.
    pub lease: Option<Lease>,
    /// The driver's settings.
    pub settings: Settings,
    /// Records every decision. `None` turns recording off.
    pub recorder: Option<Recorder>,
}

impl Live {
    /// Schedules until `stop` completes. It then waits for its requests, and gives up the Lease unless a binding is
    /// still unsettled.
    ///
    /// The current runtime must be single-threaded, and `background` must run on another thread.
    pub async fn run(self, background: &Handle, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let Self { connection, mut scheduler, feed, monitor, lease, settings, recorder } = self;
        let identity: Arc<str> = identity().into();
        let (guard_sender, guards) = watch::channel(lease.is_none().then_some(LeaseGuard::WITHOUT_LEASE));
        let publisher = Publisher::new(monitor.clone(), lease.as_ref().map(|lease| lease.name.as_str()));
        let mut cluster = Cluster::default();
        let worker_waker = Arc::new(WorkerWaker::default());
        scheduler.stop_waiting_for_workers(worker_waker.clone().into());
        let driver = Driver::new(&mut scheduler, &mut cluster, settings);
        let mut adapter =
            Adapter::start(driver, connection.clone(), feed, publisher, identity.clone(), guards, worker_waker)?;

        if let Some(recorder) = recorder {
            let metrics = Box::new(RecordingMetrics(recorder.health()));
            monitor.registry().lock().unwrap_or_else(PoisonError::into_inner).register_collector(metrics);
            adapter.record_with(recorder);
        }

        let (resign, resignation) = oneshot::channel();
        let mut election = None;
        if let Some(lease) = lease {
            tracing::info!(lease = lease.name, identity = &*identity, "standing by");
            let _background = background.enter();
            let elector =
                LeaderElector::new(Api(connection.client()?), lease, identity.to_string(), guard_sender.clone());
            election = Some(background.spawn(elector.run(monitor.clone(), resignation)));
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
            let bindings = adapter.driver().pod_counts().binding;
            tracing::warn!(bindings, "stopping with requests unanswered; any lease is left to expire");
        } else if let Some(election) = election.filter(|_| resign.send(()).is_ok()) {
            let _ = tokio::time::timeout(RESIGN_TIMEOUT, election).await;
        }
        if let Some(recorder) = adapter.take_recorder() {
            recorder.finish(RECORDING_TIMEOUT);
        }
        Ok(())
    }
}

/// This process's `holderIdentity`: the host name, which in a cluster is the pod's, and a random suffix to tell
/// restarts apart.
fn identity() -> String {
    let host = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname"));
    let host: String = host.unwrap_or("wasched".into()).chars().filter(char::is_ascii_graphic).take(100).collect();
    format!("{host}_{:016x}", fastrand::u64(..))
}
