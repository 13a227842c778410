//! The main loop of `wasched run`. It sends events to the driver, steps it, and carries out its actions.

use std::sync::Arc;
use std::task::Wake;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};
use wasched_driver::{Action, Driver, Event, Report, Step};
use wasched_engine::Outcome;
use wasched_recording::Recorder;

use super::lease::LeaseGuard;
use super::pod_groups::PodGroups;
use super::publisher::Publisher;
use super::succeeded::SucceededMembers;
use super::writer::Writer;
use crate::connection::Connection;
use crate::feed::PolicyFeed;
use crate::mirror::{Delivery, Mirror};

/// Cycles run back to back for this long before watches and requests get a turn.
const SLICE: Duration = Duration::from_millis(10);
/// After a retry that places no pod the loop yields sooner, because a new pod may be waiting in a watch.
const RETRY_SLICE: Duration = Duration::from_millis(1);
/// While the API server is the bottleneck, the loop sleeps this long so that answers arrive in batches. Waking up for
/// each answer would cost more than the cycles do.
const BATCH_DELAY: Duration = Duration::from_millis(15);

/// Wakes the loop from another thread, when a call to a tenant's worker needs the driver.
#[derive(Default)]
pub struct WorkerWaker(Notify);

impl Wake for WorkerWaker {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// Owns the driver and everything that connects it to the cluster.
pub struct Adapter<'a> {
    driver: Driver<'a>,
    connection: Connection,
    mirror: Mirror,
    pod_groups: PodGroups,
    succeeded_members: SucceededMembers,
    feed: PolicyFeed,
    publisher: Publisher,
    identity: Arc<str>,
    guards: watch::Receiver<Option<LeaseGuard>>,
    worker_waker: Arc<WorkerWaker>,
    recorder: Option<Recorder>,
    /// `Some` while this replica leads.
    writer: Option<Writer>,
    /// The driver's times count from here.
    started: Instant,
    /// Whether the driver was last told that the watches are synced.
    is_synced: bool,
    /// What the driver was last told about the watches of devices.
    device_watches: Result<(), String>,
    /// Whether the driver has been given its first set of policies.
    has_policies: bool,
    /// Whether the driver waits for a read of the policy objects.
    awaits_policy_read: bool,
}

impl<'a> Adapter<'a> {
    /// Starts the watches, as tasks of the current runtime.
    pub fn start(
        driver: Driver<'a>,
        connection: Connection,
        feed: PolicyFeed,
        publisher: Publisher,
        identity: Arc<str>,
        guards: watch::Receiver<Option<LeaseGuard>>,
        worker_waker: Arc<WorkerWaker>,
    ) -> anyhow::Result<Self> {
        let mirror = Mirror::start(&connection)?;
        Ok(Self {
            driver,
            pod_groups: PodGroups::new(mirror.api()),
            succeeded_members: SucceededMembers::new(mirror.api()),
            mirror,
            connection,
            feed,
            publisher,
            identity,
            guards,
            worker_waker,
            recorder: None,
            writer: None,
            started: Instant::now(),
            is_synced: false,
            device_watches: Ok(()),
            has_policies: false,
            awaits_policy_read: false,
        })
    }

    pub fn driver(&self) -> &Driver<'a> {
        &self.driver
    }

    pub fn record_with(&mut self, recorder: Recorder) {
        self.recorder = Some(recorder);
    }

    pub fn take_recorder(&mut self) -> Option<Recorder> {
        self.recorder.take()
    }

    /// Runs the loop. It returns only with an error.
    pub async fn serve(&mut self) -> anyhow::Result<()> {
        let mut timer = std::pin::pin!(tokio::time::sleep(Duration::ZERO));
        let mut delivery = None;
        let mut answer = None;
        loop {
            self.send_time();
            self.follow_lease()?;
            self.handle_inputs(delivery.take(), answer.take());
            self.follow_policies()?;
            self.show_succeeded_members();
            let next_work = self.work();
            let next_status =
                self.pod_groups.advance(self.driver.scheduler().profiles(), self.is_synced, Instant::now());
            let next_publication = self.publisher.publish(&self.driver, &self.mirror, &self.feed, self.has_policies);
            let others = [next_work, next_status, self.succeeded_members.next_work()];
            let due = others.into_iter().flatten().fold(next_publication, Instant::min);
            // Yielding lets the tasks of watches and requests run, as they share this thread.
            if due <= Instant::now() {
                tokio::task::yield_now().await;
                continue;
            }
            if self.driver.is_far_ahead() {
                tokio::task::yield_now().await;
                std::thread::sleep(BATCH_DELAY);
            }
            if timer.is_elapsed() || due < timer.deadline().into_std() {
                timer.as_mut().reset(due.into());
            }
            tokio::select! {
                biased;
                next = self.mirror.next() => delivery = Some(next),
                next = next_answer(&mut self.writer) => answer = Some(next),
                () = self.worker_waker.0.notified() => {}
                () = self.feed.changed() => {}
                () = self.pod_groups.changed() => {}
                () = self.succeeded_members.changed() => {}
                Ok(()) = self.guards.changed() => {}
                () = &mut timer => {}
            }
        }
    }

    /// Waits for the requests that are under way to end, without starting another cycle.
    pub async fn drain(&mut self) {
        let mut delivery = None;
        let mut answer = None;
        loop {
            self.send_time();
            self.handle_inputs(delivery.take(), answer.take());
            self.run_actions(Duration::ZERO);
            if self.driver.is_settled() || !self.writer.as_ref().is_some_and(Writer::may_write) {
                return;
            }
            tokio::select! {
                next = self.mirror.next() => delivery = Some(next),
                next = next_answer(&mut self.writer) => answer = Some(next),
                // A fence that has failed is tried again after a pause.
                () = tokio::time::sleep(Duration::from_millis(100)) => {}
            }
        }
    }

    fn send_time(&mut self) -> Instant {
        let now = Instant::now();
        self.driver.handle(Event::Time { uptime: now - self.started, unix_second: jiff::Timestamp::now().as_second() });
        now
    }

    /// Stands by if the lease has lapsed, and starts to lead if it has been won.
    fn follow_lease(&mut self) -> anyhow::Result<()> {
        let was_leading = self.writer.is_some();
        if self.writer.take_if(|writer| !writer.may_write()).is_some() {
            tracing::warn!("the lease was not renewed in time; standing by");
            self.pod_groups.stand_by();
            self.driver.handle(Event::Leading(false));
        }
        if self.writer.is_none()
            && let Some(guard) = self.guards.borrow_and_update().clone().filter(LeaseGuard::holds)
        {
            if guard.can_lapse() {
                tracing::info!("leading");
                self.mirror.catch_up();
            }
            let writer = self.writer.insert(Writer::new(&self.connection, guard, self.identity.clone())?);
            self.pod_groups.lead(writer.api(), self.identity.clone());
            self.driver.handle(Event::Leading(true));
        }
        if self.writer.is_some() != was_leading {
            self.publisher.metrics.leading.set(self.writer.is_some().into());
            self.feed.set_leading(self.writer.is_some());
        }
        Ok(())
    }

    /// Gives the driver the watch delivery or answer that woke the loop, and all others that have arrived.
    fn handle_inputs(&mut self, mut delivery: Option<Delivery>, mut answer: Option<Event>) {
        while let Some(answered) = answer.take().or_else(|| self.writer.as_mut()?.try_next()) {
            self.driver.handle(answered);
        }
        while let Some(delivered) = delivery.take().or_else(|| self.mirror.try_next()) {
            for event in self.mirror.interpret(delivered, self.driver.cluster()) {
                self.pod_groups.observe(&event, self.driver.cluster());
                self.driver.handle(Event::Watch(event));
            }
        }
        let device_watches = self.mirror.device_watches();
        if device_watches != self.device_watches {
            self.device_watches = device_watches.clone();
            self.driver.handle(Event::DeviceWatches(device_watches));
        }
        if self.mirror.is_synced() != self.is_synced {
            self.is_synced = !self.is_synced;
            self.driver.handle(Event::Synced(self.is_synced));
        }
    }

    fn show_succeeded_members(&mut self) {
        for event in self.succeeded_members.advance(self.driver.cluster(), Instant::now()) {
            self.driver.handle(Event::Watch(event));
        }
    }

    fn follow_policies(&mut self) -> anyhow::Result<()> {
        let policies_changed = self.feed.refresh()?;
        let kinds_changed = self.mirror.take_kinds_changed();
        if (policies_changed || kinds_changed)
            && let Some(declared) = self.feed.set()
        {
            for event in self.mirror.follow_grants(declared, self.driver.cluster()) {
                self.driver.handle(Event::Watch(event));
            }
            // At the start, the first set is held back until its kinds are listed. Otherwise pods would be told that a
            // policy is suspended when it is only starting.
            if self.has_policies || !self.mirror.is_listing() {
                self.driver.handle(Event::Policies(self.mirror.runnable(declared)));
                self.has_policies = true;
            }
        }
        if let Some(share) = self.feed.time_share() {
            self.driver.handle(Event::TimeShare(share));
        }
        self.feed.send_copies(&self.mirror, self.driver.cluster(), self.driver.scheduler());
        if self.awaits_policy_read && !self.feed.is_reading() {
            self.awaits_policy_read = false;
            self.driver.handle(Event::PoliciesRead);
        }
        Ok(())
    }

    /// Steps the driver for one slice of time. Returns when to step it again, or `None` if only an event can give it
    /// work.
    fn work(&mut self) -> Option<Instant> {
        let slice_began = self.send_time();
        let mut step_began = slice_began;
        loop {
            self.run_actions(Duration::ZERO);
            if let Some(recorder) = &mut self.recorder {
                recorder.follow(&mut self.driver);
            }
            let work = match self.driver.step() {
                Step::Worked(work) => work,
                Step::Idle(until) => {
                    self.run_actions(Duration::ZERO);
                    return until.and_then(|until| self.started.checked_add(until));
                }
            };
            let slice = if work.is_fruitless_retry() { RETRY_SLICE } else { SLICE };
            let took = step_began.elapsed();
            self.driver.handle(work.took(took));
            step_began = self.send_time();
            self.run_actions(took);
            if step_began > slice_began + slice {
                return Some(step_began);
            }
        }
    }

    /// Carries out the driver's pending actions. `step_time` is how long its last step took.
    fn run_actions(&mut self, step_time: Duration) {
        while let Some(action) = self.driver.next_action() {
            match action {
                Action::Send(id, request) => {
                    if let Some(writer) = &mut self.writer {
                        writer.send(id, request);
                    }
                }
                Action::ReadPolicies(namespaces) => {
                    self.feed.request_read(namespaces);
                    self.awaits_policy_read = true;
                }
                Action::Report(report) => {
                    self.publisher.metrics.count(&report, step_time);
                    if let Some(recorder) = &mut self.recorder {
                        recorder.note(&report);
                    }
                    self.pod_groups.note(&report);
                    self.forward_report(&report);
                }
            }
        }
    }

    /// Forwards decisions to the policy loader, and gangs' reports to the search for succeeded members.
    fn forward_report(&mut self, report: &Report) {
        match report {
            Report::Decided { pod, decision, .. } => {
                let node = match &decision.outcome {
                    Outcome::Placed(placement) => Some(placement.node.as_str()),
                    Outcome::Pending(pending) => {
                        self.feed.report_rejections(pod, &pending.tenant_rejections);
                        None
                    }
                };
                self.feed.report(pod, node, decision);
            }
            Report::Rechecked { pod, decision } => self.feed.report(pod, decision.outcome.as_deref(), decision),
            Report::Gang(gang) => self.succeeded_members.note(gang),
            _ => {}
        }
    }
}

async fn next_answer(writer: &mut Option<Writer>) -> Event {
    match writer {
        Some(writer) => writer.next().await,
        None => std::future::pending().await,
    }
}
