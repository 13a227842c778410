//! The loop that tells the driver what happens, lets it work, and does what it asks.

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
/// Retries that come to nothing give way sooner, as a new pod may be waiting in a watch.
const RETRY_SLICE: Duration = Duration::from_millis(1);
/// While the API server is the bottleneck, its answers are left to gather for this long. Waking up for each would cost
/// more than the cycles do.
const BATCH_DELAY: Duration = Duration::from_millis(15);

/// Rung from other threads when a call to a worker needs the driver.
#[derive(Default)]
pub struct Doorbell(Notify);

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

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
    worker_calls: Arc<Doorbell>,
    recorder: Option<Recorder>,
    /// It is there while this replica leads.
    writer: Option<Writer>,
    /// The driver's times count from here.
    started: Instant,
    /// What the driver has last been told, or has asked for.
    is_synced: bool,
    device_watches: Result<(), String>,
    has_policies: bool,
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
        worker_calls: Arc<Doorbell>,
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
            worker_calls,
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

    /// Ends only with an error.
    pub async fn serve(&mut self) -> anyhow::Result<()> {
        let mut alarm = std::pin::pin!(tokio::time::sleep(Duration::ZERO));
        let mut delivery = None;
        let mut answer = None;
        loop {
            self.tell_time();
            self.follow_lease()?;
            self.take_in(delivery.take(), answer.take());
            self.follow_policies()?;
            self.show_succeeded_members();
            let next_work = self.work();
            let next_status =
                self.pod_groups.advance(self.driver.scheduler().profiles(), self.is_synced, Instant::now());
            let next_publication = self.publisher.publish(&self.driver, &self.mirror, &self.feed, self.has_policies);
            let others = [next_work, next_status, self.succeeded_members.next_work()];
            let due = others.into_iter().flatten().fold(next_publication, Instant::min);
            // Yielding also sends the requests on their way.
            if due <= Instant::now() {
                tokio::task::yield_now().await;
                continue;
            }
            if self.driver.is_far_ahead() {
                tokio::task::yield_now().await;
                std::thread::sleep(BATCH_DELAY);
            }
            if alarm.is_elapsed() || due < alarm.deadline().into_std() {
                alarm.as_mut().reset(due.into());
            }
            tokio::select! {
                biased;
                next = self.mirror.next() => delivery = Some(next),
                next = next_answer(&mut self.writer) => answer = Some(next),
                () = self.worker_calls.0.notified() => {}
                () = self.feed.changed() => {}
                () = self.pod_groups.changed() => {}
                () = self.succeeded_members.changed() => {}
                Ok(()) = self.guards.changed() => {}
                () = &mut alarm => {}
            }
        }
    }

    /// Sees the requests through that are under way, and starts no cycle.
    pub async fn drain(&mut self) {
        let mut delivery = None;
        let mut answer = None;
        loop {
            self.tell_time();
            self.take_in(delivery.take(), answer.take());
            self.act(Duration::ZERO);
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

    fn tell_time(&mut self) -> Instant {
        let now = Instant::now();
        self.driver.handle(Event::Time { uptime: now - self.started, unix_second: jiff::Timestamp::now().as_second() });
        now
    }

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

    /// Tells the driver of the delivery or answer that ended the wait, and of all others that have come.
    fn take_in(&mut self, mut delivery: Option<Delivery>, mut answer: Option<Event>) {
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
        if (self.feed.refresh()? | self.mirror.take_kinds_changed())
            && let Some(declared) = self.feed.set()
        {
            for event in self.mirror.follow_grants(declared, self.driver.cluster()) {
                self.driver.handle(Event::Watch(event));
            }
            // At the start, no pod is told of a policy that only waits for its kinds to be listed.
            if self.has_policies || !self.mirror.is_listing() {
                self.driver.handle(Event::Policies(self.mirror.runnable(declared)));
                self.has_policies = true;
            }
        }
        self.feed.time_share().into_iter().for_each(|share| self.driver.handle(Event::TimeShare(share)));
        self.feed.send_copies(&self.mirror, self.driver.cluster(), self.driver.scheduler());
        if self.awaits_policy_read && !self.feed.is_reading() {
            self.awaits_policy_read = false;
            self.driver.handle(Event::PoliciesRead);
        }
        Ok(())
    }

    /// Lets the driver work for a slice of time. Returns when there will be more to do, if that takes nothing but time.
    fn work(&mut self) -> Option<Instant> {
        let slice_began = self.tell_time();
        let mut step_began = slice_began;
        loop {
            self.act(Duration::ZERO);
            self.recorder.iter_mut().for_each(|recorder| recorder.follow(&mut self.driver));
            let work = match self.driver.step() {
                Step::Worked(work) => work,
                Step::Idle(until) => {
                    self.act(Duration::ZERO);
                    return until.and_then(|until| self.started.checked_add(until));
                }
            };
            let slice = if work.is_fruitless_retry() { RETRY_SLICE } else { SLICE };
            let took = step_began.elapsed();
            self.driver.handle(work.took(took));
            step_began = self.tell_time();
            self.act(took);
            if step_began > slice_began + slice {
                return Some(step_began);
            }
        }
    }

    /// Does all that the driver asks for. `step_time` is how long its last step took.
    fn act(&mut self, step_time: Duration) {
        while let Some(action) = self.driver.next_action() {
            match action {
                Action::Send(id, request) => self.writer.iter_mut().for_each(|writer| writer.send(id, request.clone())),
                Action::ReadPolicies(namespaces) => {
                    self.feed.request_read(namespaces);
                    self.awaits_policy_read = true;
                }
                Action::Report(report) => {
                    self.publisher.metrics.count(&report, step_time);
                    self.recorder.iter_mut().for_each(|recorder| recorder.note(&report));
                    self.pod_groups.note(&report);
                    self.pass_on(&report);
                }
            }
        }
    }

    /// Tells the policies' statuses and the log what the policies have done, and the search for members what gangs lack.
    fn pass_on(&mut self, report: &Report) {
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
