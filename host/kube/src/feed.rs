//! The channels between a running scheduler and the task that loads its policies.
//!
//! Pods and policy objects come by separate watches, so the watch alone cannot show that a policy which was applied
//! before a pod has arrived. The scheduler therefore asks for a consistent read after it has seen a batch of pods, and
//! judges them once a [`PolicyView`] says that the read is done.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use prometheus_client::registry::Registry;
use tokio::sync::{mpsc, oneshot, watch};
use wasched_cluster::{Cluster, Key, Object};
use wasched_engine::{
    BrokenPromise, Decision, Policy, PolicyFailure, PolicySet, Profile, Scheduler, ShadowNote, TenantRejection,
};

use crate::failure_log::FailureLog;
use crate::mirror::Mirror;

/// The loader's latest state, as it is published to the scheduler.
#[derive(Clone, Debug, Default)]
pub struct PolicyView {
    /// `None` until the cluster's policy objects have been read once. It stays the same `Arc` while nothing changes.
    pub set: Option<Arc<PolicySet>>,
    /// The number of the last [`ReadRequest`] whose results are in `set`.
    pub completed_read: u64,
    /// Why policy objects cannot be read or watched at present.
    pub problem: Option<String>,
    /// The share of time that the settings give one namespace's policies.
    pub time_share: Option<f64>,
}

/// A copy of the cluster, on which the loader tries a new version of a policy without holding up scheduling.
pub struct ClusterCopy {
    /// Every object that the scheduler has.
    pub objects: Vec<Arc<Object>>,
    /// The kinds for which `objects` is complete.
    pub kinds: Vec<Arc<str>>,
    /// Some of the pods that have been deleted lately.
    pub deleted_pods: Vec<Arc<Object>>,
    /// The scheduler's profiles.
    pub profiles: Vec<Profile>,
}

/// Asks for a consistent read of the cluster's policies, and of these namespaces'.
#[derive(Clone, Debug, Default)]
pub struct ReadRequest {
    /// Requests are numbered from 1. The next is made only when this one is complete.
    pub number: u64,
    /// The namespaces of the pods that wait for the read.
    pub namespaces: BTreeSet<Arc<str>>,
}

/// What the loader needs to know of one cycle for policies' statuses. An uneventful cycle has no report.
#[derive(Debug)]
pub struct Report {
    /// The pod's namespace and name.
    pub pod: Key,
    /// The pod's UID.
    pub uid: String,
    /// The pod's node, if it was given one.
    pub node: Option<String>,
    /// As in [`Decision::failures`].
    pub failures: Vec<PolicyFailure>,
    /// As in [`Decision::shadows`].
    pub shadows: Vec<ShadowNote>,
    /// As in [`Decision::compared`].
    pub compared: Vec<Arc<Policy>>,
    /// As in [`Decision::by_candidates`].
    pub by_candidates: Vec<Arc<Policy>>,
    /// As in [`Decision::broken_promises`].
    pub broken_promises: Vec<BrokenPromise>,
    /// Policies that ran for this pod without a failure, for the first time since they last had one.
    pub recovered: Vec<Arc<Policy>>,
    /// The rejections by tenants' policies, if the pod fits nowhere.
    pub tenant_rejections: Vec<TenantRejection>,
}

impl Report {
    fn about(pod: &Object) -> Self {
        Self {
            pod: pod.key().clone(),
            uid: pod.uid().to_owned(),
            node: None,
            failures: Vec::new(),
            shadows: Vec::new(),
            compared: Vec::new(),
            by_candidates: Vec::new(),
            broken_promises: Vec::new(),
            recovered: Vec::new(),
            tenant_rejections: Vec::new(),
        }
    }
}

/// The loader's end of the channels.
pub struct PolicySource {
    /// The loader publishes each new view here.
    pub views: watch::Sender<PolicyView>,
    /// The scheduler's latest request for a consistent read.
    pub read_requests: watch::Receiver<ReadRequest>,
    /// Reports of cycles. The channel is unbounded, so that the counts in policies' statuses miss nothing.
    pub reports: mpsc::UnboundedReceiver<Report>,
    /// The loader asks here for a copy of the cluster. The answer comes once the watches are synced.
    pub copy_requests: mpsc::UnboundedSender<oneshot::Sender<ClusterCopy>>,
    /// Whether this replica is the one that writes to the cluster.
    pub leading: watch::Receiver<bool>,
    /// The registry that `/metrics` serves.
    pub metrics: Arc<Mutex<Registry>>,
}

/// The scheduler's end of the channels.
pub struct PolicyFeed {
    views: watch::Receiver<PolicyView>,
    /// The loader's view as of the last call of `refresh`.
    view: PolicyView,
    read_requests: watch::Sender<ReadRequest>,
    reports: mpsc::UnboundedSender<Report>,
    copy_requests: mpsc::UnboundedReceiver<oneshot::Sender<ClusterCopy>>,
    /// The requests for a copy that have been received and not yet answered.
    awaited_copies: Vec<oneshot::Sender<ClusterCopy>>,
    failure_log: FailureLog,
    leading: watch::Sender<bool>,
}

impl PolicyFeed {
    /// Makes both ends of the channels.
    pub fn new(metrics: Arc<Mutex<Registry>>) -> (Self, PolicySource) {
        let (view_sender, views) = watch::channel(PolicyView::default());
        let (read_requests, request_receiver) = watch::channel(ReadRequest::default());
        let (reports, report_receiver) = mpsc::unbounded_channel();
        let (leading, leading_receiver) = watch::channel(false);
        let (copy_sender, copy_requests) = mpsc::unbounded_channel();
        let source = PolicySource {
            views: view_sender,
            read_requests: request_receiver,
            reports: report_receiver,
            copy_requests: copy_sender,
            leading: leading_receiver,
            metrics,
        };
        let feed = Self {
            views,
            view: PolicyView::default(),
            read_requests,
            reports,
            copy_requests,
            awaited_copies: Vec::new(),
            failure_log: FailureLog::default(),
            leading,
        };
        (feed, source)
    }

    /// Waits until [`refresh`](Self::refresh) or [`send_copies`](Self::send_copies) has something to do.
    pub(crate) async fn changed(&mut self) {
        tokio::select! {
            _ = self.views.changed() => self.views.mark_changed(),
            Some(request) = self.copy_requests.recv() => self.awaited_copies.push(request),
        }
    }

    /// Answers the loader's requests for a copy of the cluster. A copy shares the objects, and clones only their
    /// `Arc`s.
    pub(crate) fn send_copies(&mut self, mirror: &Mirror, cluster: &Cluster, scheduler: &Scheduler) {
        self.awaited_copies.extend(std::iter::from_fn(|| self.copy_requests.try_recv().ok()));
        self.awaited_copies.retain(|request| !request.is_closed());
        if self.awaited_copies.is_empty() || !mirror.is_synced() {
            return;
        }
        for request in self.awaited_copies.drain(..) {
            let _ = request.send(ClusterCopy {
                objects: cluster.all_objects().cloned().collect(),
                kinds: mirror.listed_kinds().cloned().collect(),
                deleted_pods: mirror.deleted_pods().cloned().collect(),
                profiles: scheduler.profiles().to_vec(),
            });
        }
    }

    pub(crate) fn time_share(&self) -> Option<f64> {
        self.view.time_share
    }

    /// Takes the loader's latest view. Returns whether the set of policies has changed.
    pub(crate) fn refresh(&mut self) -> anyhow::Result<bool> {
        let Ok(has_changed) = self.views.has_changed() else { anyhow::bail!("policies are no longer being followed") };
        if !has_changed {
            return Ok(false);
        }
        let earlier = std::mem::replace(&mut self.view, self.views.borrow_and_update().clone());
        Ok(earlier.set.as_ref().map(Arc::as_ptr) != self.view.set.as_ref().map(Arc::as_ptr))
    }

    pub(crate) fn set(&self) -> Option<&PolicySet> {
        self.view.set.as_deref()
    }

    /// Fails, with the reason, unless policy objects have been read and are being watched.
    pub(crate) fn readiness(&self) -> Result<(), String> {
        match (&self.view.problem, &self.view.set) {
            (Some(problem), _) => Err(problem.clone()),
            (None, None) => Err("policies are still being read".into()),
            (None, Some(_)) => Ok(()),
        }
    }

    /// Whether the last read that was requested is still under way.
    pub(crate) fn is_reading(&self) -> bool {
        self.view.completed_read < self.read_requests.borrow().number
    }

    pub(crate) fn request_read(&mut self, namespaces: BTreeSet<Arc<str>>) {
        self.read_requests.send_modify(|request| *request = ReadRequest { number: request.number + 1, namespaces });
    }

    pub(crate) fn set_leading(&self, is_leading: bool) {
        self.leading.send_if_modified(|was| std::mem::replace(was, is_leading) != is_leading);
    }

    /// Logs a decision's failures, and reports anything notable to the loader. `node` is the node that the pod was
    /// given.
    pub(crate) fn report<T>(&mut self, pod: &Object, node: Option<&str>, decision: &Decision<T>) {
        let Decision { failures, shadows, compared, by_candidates, broken_promises, .. } = decision;
        for broken in broken_promises {
            tracing::warn!(policy = broken.policy.name, "{broken}");
        }
        self.failure_log.log(pod, failures);
        // Only a cycle that ends with a node is sure to have called every policy.
        let recovered = if node.is_some() { self.failure_log.take_recovered(pod, failures) } else { Vec::new() };
        let has_only_stable_versions = compared.is_empty() && by_candidates.is_empty();
        if failures.is_empty() && has_only_stable_versions && broken_promises.is_empty() && recovered.is_empty() {
            return;
        }
        let _ = self.reports.send(Report {
            node: node.map(str::to_owned),
            failures: failures.clone(),
            shadows: shadows.clone(),
            compared: compared.clone(),
            by_candidates: by_candidates.clone(),
            broken_promises: broken_promises.clone(),
            recovered,
            ..Report::about(pod)
        });
    }

    /// Tells the loader about tenants' rejections of a pod that fits nowhere.
    pub(crate) fn report_rejections(&self, pod: &Object, rejections: &[TenantRejection]) {
        if !rejections.is_empty() {
            let _ = self.reports.send(Report { tenant_rejections: rejections.to_vec(), ..Report::about(pod) });
        }
    }
}
