//! The scheduler extender, which serves policies to a stock kube-scheduler.
//!
//! It watches the cluster itself, and ignores the nodes' contents in a request. It writes only tenants' rejections to
//! their policies' statuses, and last good versions, so replicas need no leader.
//!
//! ```text
//! background runtime: read and parse a request --+                                               +-> encode the answer
//! calling thread:     watches, new policies -----+-> policy read -> pods in flight -> Evaluator -+
//! ```

mod evaluator;
mod in_flight;
mod policy_reads;
mod routes;
mod time_shares;
mod wire;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tokio::net::TcpListener;
use tokio::sync::mpsc;
use wasched_cluster::{Cluster, Transaction, kind};
use wasched_engine::Scheduler;

use self::evaluator::{Evaluator, Filtered};
use self::in_flight::InFlight;
use self::policy_reads::PolicyReads;
use self::routes::{Job, VerbResult};
use self::time_shares::TimeShares;
use self::wire::{Verb, VerbRequest};
use crate::feed::PolicyFeed;
use crate::mirror::{Delivery, Mirror};
use crate::monitor::Monitor;

/// A request that has waited this long gets an error. kube-scheduler's default `httpTimeout` is 5 s.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);
/// kube-scheduler places nothing while a request waits. So once a pod has been in flight for this long, the pods that
/// depend on it get an error at once, and kube-scheduler retries them after their backoff.
const MAX_BINDING_WAIT: Duration = Duration::from_secs(2);
/// How often waiting requests are tried again when no event arrives.
const RETRY_INTERVAL: Duration = Duration::from_millis(20);
const IDLE_INTERVAL: Duration = Duration::from_secs(1);

/// The part of the extender that calls plugins. The HTTP server passes it requests over a channel.
pub struct Extender {
    scheduler: Scheduler,
    cluster: Cluster,
    mirror: Mirror,
    feed: PolicyFeed,
    monitor: Monitor,
    jobs: mpsc::Receiver<Job>,
    /// The requests that are not answered yet, each with its time of arrival, oldest first.
    waiting: Vec<(Job, Instant)>,
    has_policies: bool,
    policy_reads: PolicyReads,
    in_flight: InFlight,
    shares: TimeShares,
    next_count: Instant,
}

impl Extender {
    /// Also returns the HTTP server for `listener`, which the caller must run on another thread. No policy may have a
    /// reserve step.
    pub fn new(
        scheduler: Scheduler,
        mirror: Mirror,
        feed: PolicyFeed,
        monitor: Monitor,
        listener: TcpListener,
    ) -> (Self, impl Future<Output = ()> + Send) {
        let (sender, jobs) = mpsc::channel(1);
        let server = monitor.clone().serve(listener, routes::router(sender));
        let extender = Self {
            scheduler,
            cluster: Cluster::default(),
            mirror,
            feed,
            monitor,
            jobs,
            waiting: Vec::new(),
            has_policies: false,
            policy_reads: PolicyReads::default(),
            in_flight: InFlight::default(),
            // The configured share replaces this one before any policy is loaded.
            shares: TimeShares::new(1.0),
            next_count: Instant::now(),
        };
        (extender, server)
    }

    /// Answers requests until the HTTP server or the policy loader ends. Run it on the runtime that started the mirror.
    pub async fn run(mut self) {
        loop {
            let pause = if self.waiting.is_empty() { IDLE_INTERVAL } else { RETRY_INTERVAL };
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                delivery = self.mirror.next() => self.apply_delivery(delivery),
                () = self.feed.changed() => {}
                job = self.jobs.recv() => match job {
                    Some(job) => self.waiting.push((job, Instant::now())),
                    None => return,
                },
            }
            if self.refresh().is_err() {
                return;
            }
            self.answer_waiting();
            self.publish();
        }
    }

    fn apply_delivery(&mut self, delivery: Delivery) {
        for event in self.mirror.interpret(delivery, &self.cluster) {
            self.in_flight.observe(&event);
            event.apply_to(&mut self.cluster);
        }
    }

    /// Applies all watch events and policy changes that have arrived.
    fn refresh(&mut self) -> anyhow::Result<()> {
        while let Some(delivery) = self.mirror.try_next() {
            self.apply_delivery(delivery);
        }
        let kinds_changed = self.mirror.take_kinds_changed();
        let policies_changed = self.feed.refresh()?;
        if (kinds_changed || policies_changed)
            && let Some(declared) = self.feed.set()
        {
            for deletion in self.mirror.follow_grants(declared, &self.cluster) {
                deletion.apply_to(&mut self.cluster);
            }
            self.scheduler.set_policies(self.mirror.runnable(declared));
            self.monitor.publish_costs(&self.scheduler);
            self.has_policies = true;
        }
        if let Some(share) = self.feed.time_share() {
            self.shares.set_share(share);
        }
        self.feed.send_copies(&self.mirror, &self.cluster, &self.scheduler);
        self.policy_reads.refresh(&self.feed);
        self.in_flight.review(&self.cluster, Instant::now());
        Ok(())
    }

    fn publish(&mut self) {
        self.monitor.heartbeat();
        self.monitor.set_ready(self.mirror.readiness().and(self.feed.readiness()));
        let now = Instant::now();
        if now < self.next_count {
            return;
        }
        self.next_count = now + IDLE_INTERVAL;
        let mut held_pods = BTreeMap::new();
        let policies = self.scheduler.policies();
        if !policies.awaited.is_empty() {
            for policy in self.cluster.pending_pods().iter().filter_map(|pod| policies.holding(pod)) {
                *held_pods.entry(policy.name.clone()).or_default() += 1;
            }
        }
        self.monitor.publish_held_pods(held_pods);
    }

    fn answer_waiting(&mut self) {
        // A closed channel means that kube-scheduler has given the request up.
        for (job, arrived) in std::mem::take(&mut self.waiting).into_iter().filter(|(job, _)| !job.reply.is_closed()) {
            match self.try_answer(&job, arrived) {
                Some(result) => {
                    self.monitor.publish_costs(&self.scheduler);
                    let _ = job.reply.send((job.request, result));
                }
                None => self.waiting.push((job, arrived)),
            }
        }
        if self.waiting.iter().any(|(job, arrived)| !self.policy_reads.cover(&job.request.pod, *arrived)) {
            let pods = self.waiting.iter().map(|(job, _)| &job.request.pod);
            self.policy_reads.request(&mut self.feed, &self.cluster, pods);
        }
    }

    /// Returns `None` if the request has to wait for a read of the policies, or for a pod in flight.
    fn try_answer(&mut self, Job { verb, request, .. }: &Job, arrived: Instant) -> Option<Result<VerbResult, String>> {
        let now = Instant::now();
        let may_wait = now < arrived + REQUEST_TIMEOUT;
        let not_ready = |why: String| Some(Err(format!("wasched is not ready: {why}")));
        if let Err(why) = self.mirror.readiness() {
            return not_ready(why);
        }
        if !self.policy_reads.cover(&request.pod, arrived) {
            if may_wait && self.has_policies {
                return None;
            }
            return not_ready(self.feed.readiness().err().unwrap_or("policy objects were not read in time".into()));
        }
        if *verb == Verb::Prioritize {
            let mut evaluator =
                Evaluator::new(&mut self.scheduler, &mut self.cluster, &mut self.feed, &mut self.shares);
            return Some(evaluator.prioritize(request).map(VerbResult::Scores));
        }

        // Only filters are held to the time share. The other verbs follow a filter that was admitted, and if they
        // failed, kube-scheduler would go on without their answers.
        let admitted =
            if *verb == Verb::Filter { self.shares.admit(&request.pod, self.scheduler.policies()) } else { Ok(()) };
        let mut filtered = admitted.and_then(|()| self.filter(request));
        if *verb == Verb::Filter {
            let reads = filtered.as_ref().map_or(&[][..], |filtered| &filtered.reads);
            if let Some(since) = self.in_flight.awaited_since(request.pod.key(), reads) {
                if may_wait && now < since + MAX_BINDING_WAIT {
                    return None;
                }
                filtered = Err("a policy counts an earlier pod, and kube-scheduler has not bound that one yet".into());
            }
            let verdicts = filtered.iter().flat_map(|filtered| &filtered.verdicts);
            let passing = request.nodes.iter().zip(verdicts).find(|(_, rejection)| rejection.is_none());
            self.in_flight.answered(request, passing.map(|(node, _)| node.as_str()), &self.cluster, now);
        }
        Some(filtered.map(|filtered| VerbResult::Verdicts(filtered.verdicts)))
    }

    /// Filters with the pods that wait for their volumes counted on their nodes.
    fn filter(&mut self, request: &VerbRequest) -> Result<Filtered, String> {
        let mut transaction = Transaction::begin(&mut self.cluster);
        for assumed in self.in_flight.on_known_nodes(request.pod.key()) {
            if transaction.get(kind::POD, assumed.key()).is_some_and(|shown| shown.uid() == assumed.uid()) {
                transaction.apply(assumed.clone());
            }
        }
        Evaluator::new(&mut self.scheduler, &mut transaction, &mut self.feed, &mut self.shares).filter(request)
    }
}
