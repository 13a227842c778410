//! The scheduler of a live cluster.
//!
//! ```text
//! watches -> pods -> queue -> attempt -+-> volumes -> bind -+-> writer -> API server
//!                      ^               +-> preempt, status -+
//!                      \------ what came of a request, and what the watches then show
//! ```
//!
//! One task owns all state. Watches and requests are tasks of the same thread, so nothing is locked or handed between
//! threads; only the lease and the listener live on another, where no cycle can hold them up. A standby does all the
//! same but for having a writer, without which no pod leaves the queue.

mod attempt;
mod bind;
mod events;
mod evict;
mod lane;
mod lease;
mod metrics;
mod pods;
mod preempt;
mod preemption_record;
mod queue;
mod signature;
mod status;
mod volumes;
mod writer;

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use wasched_cluster::{Key, Tick};
use wasched_engine::{PendingKind, Scheduler, Scope};

use self::attempt::Parked;
pub use self::lease::Lease;
use self::lease::{Candidate, Mandate};
use self::metrics::Metrics;
use self::pods::Entry;
use self::queue::Queue;
use self::volumes::Storage;
use self::writer::{Done, Writer};
use crate::api::Api;
use crate::mirror::{Delivery, Sighting};
use crate::{Connection, Mirror, Monitor, PolicyFeed, PolicySet};

/// Cycles run back to back for this long before watches and requests get a turn.
const SLICE: Duration = Duration::from_millis(10);
/// While the API server is the bottleneck, its answers are left to gather for this long. Waking up for each would cost
/// more than the cycles do.
const NAP: Duration = Duration::from_millis(15);
/// How often timers are looked at and the heart beats, when nothing else happens.
const PULSE: Duration = Duration::from_secs(1);
const PUBLISHING_INTERVAL: Duration = Duration::from_millis(200);
/// Together, well within the 30 s that a pod is given to stop.
const DRAIN_PATIENCE: Duration = Duration::from_secs(10);
const RESIGN_PATIENCE: Duration = Duration::from_secs(5);

/// How a [`Live`] scheduler works.
pub struct LiveOptions {
    /// Without one, this is the only replica.
    pub lease: Option<Lease>,
    /// The share of time, above 0 and at most 1, that one namespace's policies may use.
    pub time_share: f64,
    /// By profile, how long a pod waits for its volumes, where that is not the usual ten minutes.
    pub volume_timeouts: Vec<(String, Duration)>,
}

/// Schedules the pods that name one of its profiles.
pub struct Live {
    connection: Connection,
    scheduler: Scheduler,
    mirror: Mirror,
    feed: PolicyFeed,
    monitor: Monitor,
    metrics: Metrics,
    identity: Arc<str>,
    lease: Option<Lease>,
    volume_timeouts: HashMap<String, Duration>,
    /// The set in force, once there is one.
    policies: Option<PolicySet>,
    pods: HashMap<Key, Entry>,
    queue: Queue<Parked>,
    storage: Storage,
    /// How many pods are in the phase `Binding`.
    unconfirmed: usize,
    /// There while this replica leads.
    writer: Option<Writer>,
    /// What the cluster was at when parked and provisioning pods were last reviewed.
    reviewed: (Tick, u64),
    is_review_wanted: bool,
    /// The earliest and the latest moment for the next review.
    review_window: (Instant, Instant),
    published: Instant,
    is_ready: bool,
}

fn unix_second() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// The host's name, which in a cluster is the pod's, and something to tell restarts apart.
fn identity() -> String {
    let host = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname"));
    let host: String = host.unwrap_or("wasched".into()).chars().filter(char::is_ascii_graphic).take(100).collect();
    format!("{host}_{:016x}", fastrand::u64(..))
}

impl Live {
    /// Starts the watches, as tasks of the current runtime. That must have no thread but this one.
    pub fn new(
        connection: Connection,
        scheduler: Scheduler,
        feed: PolicyFeed,
        monitor: Monitor,
        options: LiveOptions,
    ) -> anyhow::Result<Self> {
        let (registry, now) = (monitor.registry(), Instant::now());
        let lease_name = options.lease.as_ref().map(|lease| lease.name.as_str());
        let metrics = Metrics::register(&mut registry.lock().unwrap_or_else(PoisonError::into_inner), lease_name);
        Ok(Self {
            mirror: Mirror::start(&connection)?,
            connection,
            scheduler,
            feed,
            monitor,
            metrics,
            identity: identity().into(),
            lease: options.lease,
            volume_timeouts: options.volume_timeouts.into_iter().collect(),
            policies: None,
            pods: HashMap::default(),
            queue: Queue::new(options.time_share),
            storage: Storage::default(),
            unconfirmed: 0,
            writer: None,
            reviewed: Default::default(),
            is_review_wanted: false,
            review_window: (now, now),
            published: now,
            is_ready: false,
        })
    }

    /// Schedules until `stop` comes, and then finishes what it has begun. `background` runs on another thread.
    pub async fn run(mut self, background: &Handle, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let (sender, mut mandates) = watch::channel(self.lease.is_none().then_some(Mandate::FOR_EVER));
        mandates.mark_changed();
        let (resign, resignation) = oneshot::channel();
        let mut campaign = None;
        if let Some(lease) = self.lease.clone() {
            tracing::info!(lease = lease.name, identity = &*self.identity, "standing by");
            let _background = background.enter();
            let api = Api(self.connection.client()?);
            let candidate = Candidate::new(api, lease, self.identity.to_string(), sender.clone());
            campaign = Some(background.spawn(candidate.run(self.monitor.clone(), resignation)));
        }
        tokio::select! {
            biased;
            () = stop => tracing::info!("stopping"),
            result = self.serve(&mut mandates) => return result,
        }

        self.monitor.set_ready(Err("stopping".into()));
        let _ = tokio::time::timeout(DRAIN_PATIENCE, self.drain()).await;
        // A successor must not start while one of our requests may yet take up room.
        if self.unconfirmed > 0 || self.storage.is_writing() {
            tracing::warn!(
                bindings = self.unconfirmed,
                "stopping with requests unanswered; any lease is left to expire"
            );
        } else if let Some(campaign) = campaign.filter(|_| resign.send(()).is_ok()) {
            let _ = tokio::time::timeout(RESIGN_PATIENCE, campaign).await;
        }
        Ok(())
    }

    async fn serve(&mut self, mandates: &mut watch::Receiver<Option<Mandate>>) -> anyhow::Result<()> {
        let mut alarm = std::pin::pin!(tokio::time::sleep(PULSE));
        loop {
            self.follow_mandate(mandates)?;
            self.take_in();
            self.follow_policies()?;
            let due = self.work();
            self.send();
            let due = due.into_iter().chain(self.publish()).fold(self.published + PULSE, Instant::min);
            // This also sends the requests on their way.
            if due <= Instant::now() {
                tokio::task::yield_now().await;
                continue;
            }
            if self.writer.as_ref().is_some_and(Writer::is_far_ahead) {
                tokio::task::yield_now().await;
                std::thread::sleep(NAP);
            }
            if alarm.is_elapsed() || due < alarm.deadline().into_std() {
                alarm.as_mut().reset(due.into());
            }
            tokio::select! {
                biased;
                delivery = self.mirror.next() => self.take_delivery(delivery),
                done = next(&mut self.writer) => self.follow(done),
                () = self.feed.changed() => {}
                Ok(()) = mandates.changed() => mandates.mark_changed(),
                () = &mut alarm => {}
            }
        }
    }

    /// Sees the requests through that are under way, and starts no cycle.
    async fn drain(&mut self) {
        loop {
            self.take_in();
            self.send();
            let Some(writer) = self.writer.as_ref().filter(|writer| writer.mandate.holds()) else { return };
            if writer.is_idle() && self.unconfirmed == 0 {
                return;
            }
            tokio::select! {
                delivery = self.mirror.next() => self.take_delivery(delivery),
                done = next(&mut self.writer) => self.follow(done),
            }
        }
    }

    fn follow_mandate(&mut self, mandates: &mut watch::Receiver<Option<Mandate>>) -> anyhow::Result<()> {
        if self.writer.take_if(|writer| !writer.mandate.holds()).is_some() {
            tracing::warn!("the lease was not renewed in time; standing by");
            self.forget_own_work();
        }
        if self.writer.is_none()
            && let Some(mandate) = mandates.borrow_and_update().clone().filter(Mandate::holds)
        {
            if self.lease.is_some() {
                tracing::info!("leading");
                self.mirror.catch_up();
            }
            let dropped = self.metrics.dropped_events.clone();
            self.writer = Some(Writer::new(&self.connection, mandate, self.identity.clone(), dropped)?);
        }
        mandates.mark_unchanged();
        let is_leading = self.writer.is_some();
        self.metrics.leading.set(is_leading.into());
        self.feed.set_leading(is_leading);
        Ok(())
    }

    fn take_in(&mut self) {
        while let Some(done) = self.writer.as_mut().and_then(Writer::try_next) {
            self.follow(done);
        }
        while let Some(delivery) = self.mirror.try_next() {
            self.take_delivery(delivery);
        }
    }

    fn take_delivery(&mut self, delivery: Delivery) {
        let mut sightings: Vec<Sighting> = Vec::new();
        self.mirror.interpret(delivery, &mut sightings);
        sightings.into_iter().for_each(|sighting| self.see(sighting));
    }

    fn follow(&mut self, done: Done) {
        match done {
            Done::Binding { pod, version, result } => self.follow_binding(&pod, &version, result),
            Done::Status { pod, version, notice, result } => self.follow_status(&pod, &version, notice, result),
            Done::Evictions { preemptor, evictions } => self.follow_evictions(&preemptor, evictions),
            Done::VolumeWrites { pod, writes, result } => self.follow_volume_writes(&pod, writes, result),
            Done::VolumeUndoing { pod, unwritten } => self.follow_volume_undoing(&pod, unwritten),
            Done::Event(result) => {
                if let (Err(error), Some(writer)) = (result, &mut self.writer) {
                    writer.drop_event(&error);
                }
            }
        }
    }

    /// Puts the latest policies in force, and brings back the pods that a changed one runs for.
    fn follow_policies(&mut self) -> anyhow::Result<()> {
        if !(self.feed.refresh()? | self.mirror.take_kinds_changed()) {
            return Ok(());
        }
        let Some(declared) = self.feed.set() else { return Ok(()) };
        let new = self.mirror.admit(declared);
        // At the start, no pod is told of a policy that only waits for its kinds to be listed.
        if self.policies.is_none() && self.mirror.is_listing() {
            return Ok(());
        }
        self.scheduler.set_policies(new.policies.clone(), new.awaited.clone());
        let old = self.policies.replace(new.clone()).unwrap_or_default();
        let scopes: Vec<&Scope> = scopes_only_in(&old, &new).chain(scopes_only_in(&new, &old)).collect();
        for (pod, entry) in &self.pods {
            if scopes.iter().any(|scope| scope.covers(&entry.seen.object)) {
                self.queue.hurry(pod);
            }
        }
        Ok(())
    }

    /// Runs a slice of cycles. Returns when there will be more to do, if that takes nothing but time.
    fn work(&mut self) -> Option<Instant> {
        if self.writer.is_none() || self.policies.is_none() || !self.mirror.is_synced() {
            return None;
        }
        self.review();
        if !self.feed.is_reading() {
            self.queue.end_read();
        }
        let start = Instant::now();
        let more = loop {
            let now = Instant::now();
            if let Some(until) = self.writer.as_ref().and_then(|writer| writer.busy_until(now)) {
                break Some(until);
            }
            if now > start + SLICE {
                break Some(now);
            }
            let Some(pod) = self.queue.pop(now) else { break self.queue.next_release() };
            self.attempt(&pod);
        };
        [more, self.request_policy_read(), Some(self.next_review())].into_iter().flatten().min()
    }

    /// Asks for one read of the policy objects for all pods that are due. Returns when to ask, if that is later.
    fn request_policy_read(&mut self) -> Option<Instant> {
        if self.feed.is_reading() {
            return None;
        }
        let now = Instant::now();
        let due = self.queue.next_read(now)?.max(self.feed.next_read(self.queue.due_namespaces()));
        if now < due {
            return Some(due);
        }
        self.feed.request_read(self.queue.begin_read(now));
        None
    }

    fn next_review(&self) -> Instant {
        let cluster = &self.mirror.cluster;
        let has_changed = self.is_review_wanted || self.reviewed != (cluster.tick(), cluster.nominations_freed());
        let has_waiters = self.queue.parked().next().is_some() || self.storage.waiting() > 0;
        if has_changed && has_waiters { self.review_window.0 } else { self.review_window.1 }
    }

    /// Looks at the pods that wait for a change. However many there are, that takes about a tenth of the time at most.
    fn review(&mut self) {
        let start = Instant::now();
        if start < self.next_review() {
            return;
        }
        self.review_provisioning();
        let (cluster, second) = (&self.mirror.cluster, unix_second());
        self.queue.wake(start, |parked| parked.wait.as_mut().is_some_and(|wait| wait.is_over(cluster, second)));
        (self.reviewed, self.is_review_wanted) = ((cluster.tick(), cluster.nominations_freed()), false);
        self.review_window = (start + (start.elapsed() * 10).min(PULSE), start + PULSE);
    }

    /// Updates what the listener serves. If the figures were too recent for that, returns when they no longer are.
    fn publish(&mut self) -> Option<Instant> {
        let is_ready = self.policies.is_some() && self.mirror.is_synced() && self.feed.readiness().is_ok();
        let was_ready = std::mem::replace(&mut self.is_ready, is_ready);
        let due = self.published + PUBLISHING_INTERVAL;
        if is_ready == was_ready && Instant::now() < due {
            return Some(due);
        }
        self.published = Instant::now();
        if is_ready && !was_ready {
            tracing::info!(nodes = self.mirror.cluster.node_count(), pending = self.pods.len(), "ready");
        }
        let has_policies = self.policies.as_ref().map(drop).ok_or_else(|| "policies are still being read".to_owned());
        self.monitor.set_ready(self.mirror.readiness().and(self.feed.readiness()).and(has_policies));
        self.monitor.beat();
        self.monitor.publish_costs(&self.scheduler);
        self.monitor.publish_held_pods(self.held_pods());
        self.metrics.show(&self.queue, self.mirror.cluster.node_count(), self.unconfirmed + self.storage.waiting());
        None
    }

    fn held_pods(&self) -> BTreeMap<String, i64> {
        let mut counts = BTreeMap::new();
        let held = self.queue.parked().filter(|parked| parked.kind == PendingKind::PolicyNotLoaded);
        for policy in held.flat_map(|parked| &parked.policies) {
            *counts.entry(policy.clone()).or_default() += 1;
        }
        counts
    }
}

async fn next(writer: &mut Option<Writer>) -> Done {
    match writer {
        Some(writer) => writer.next().await,
        None => std::future::pending().await,
    }
}

fn scopes_only_in<'a>(set: &'a PolicySet, other: &'a PolicySet) -> impl Iterator<Item = &'a Scope> {
    let kept: foldhash::HashSet<_> = other.policies.iter().map(Arc::as_ptr).collect();
    let policies = set.policies.iter().filter(move |policy| !kept.contains(&Arc::as_ptr(policy)));
    let awaited = set.awaited.iter().filter(|awaited| !other.awaited.contains(awaited));
    policies.map(|policy| &policy.scope).chain(awaited.map(|awaited| &awaited.scope))
}
