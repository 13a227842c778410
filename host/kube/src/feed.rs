//! The seam between a running scheduler and whatever loads its policies.

use std::sync::{Arc, Mutex};

use prometheus_client::registry::Registry;
use tokio::sync::{mpsc, watch};
use wasched_cluster::Key;
use wasched_engine::{Awaited, Decision, Outcome, Policy, PolicyFailure, ShadowNote};

/// Reports beyond this many are dropped, so that a slow reader never holds up a cycle. Metrics still count them.
const MAX_UNREAD_REPORTS: usize = 4096;

/// The policies that run after those of every profile.
#[derive(Clone, Debug, Default)]
pub struct PolicySet {
    /// Those in force, in order.
    pub policies: Vec<Arc<Policy>>,
    /// Those that are declared and not loaded.
    pub awaited: Vec<Awaited>,
}

/// A cycle in which a policy failed, or in which one in shadow mode would have decided otherwise.
#[derive(Debug)]
pub struct Report {
    /// The pod.
    pub pod: Key,
    /// Its node, if it was given one.
    pub node: Option<String>,
    /// As in [`Decision::failures`].
    pub failures: Vec<PolicyFailure>,
    /// As in [`Decision::shadows`].
    pub shadows: Vec<ShadowNote>,
}

/// The loader's end.
pub struct PolicySource {
    /// Takes each new set. Nothing is scheduled while it holds `None`.
    pub sets: watch::Sender<Option<PolicySet>>,
    /// What the policies have done.
    pub reports: mpsc::Receiver<Report>,
    /// Whether this replica is the one that writes to the cluster.
    pub leading: watch::Receiver<bool>,
    /// What `/metrics` serves.
    pub metrics: Arc<Mutex<Registry>>,
}

/// The scheduler's end.
pub struct PolicyFeed {
    /// The latest set, or `None` before the first.
    pub sets: watch::Receiver<Option<PolicySet>>,
    /// See [`PolicyFeed::report`].
    pub reports: mpsc::Sender<Report>,
    /// False at first.
    pub leading: watch::Sender<bool>,
}

impl PolicyFeed {
    /// Makes both ends.
    pub fn new(metrics: Arc<Mutex<Registry>>) -> (Self, PolicySource) {
        let (set_sender, sets) = watch::channel(None);
        let (reports, report_receiver) = mpsc::channel(MAX_UNREAD_REPORTS);
        let (leading, leading_receiver) = watch::channel(false);
        let source = PolicySource { sets: set_sender, reports: report_receiver, leading: leading_receiver, metrics };
        (Self { sets, reports, leading }, source)
    }

    /// Passes on a decision's failures and shadow notes, if it has any.
    pub fn report(&self, pod: &Key, Decision { outcome, failures, shadows, .. }: &Decision) {
        if failures.is_empty() && shadows.is_empty() {
            return;
        }
        let node = match outcome {
            Outcome::Placed(placement) => Some(placement.node.clone()),
            Outcome::Pending(_) => None,
        };
        let report = Report { pod: pod.clone(), node, failures: failures.clone(), shadows: shadows.clone() };
        let _ = self.reports.try_send(report);
    }
}
