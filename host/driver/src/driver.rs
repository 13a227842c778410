//! The [`Driver`]: routes each event to the module that handles it, and picks the next piece of work.
//!
//! A step does one thing. Serving a tenant's worker alternates with work on pods, which goes in this order: end a
//! gang's hold, check pods that wait for volumes or devices, resume a cycle whose worker has answered, take the queue's
//! next turn.
//!
//! A cycle always sees the cluster as it stood before its step, which lets a recorder follow the driver from outside.
//! So a step that has changed the cluster ends without running a cycle.

use wasched_cluster::{Cluster, Key, Object, Written, kind};
use wasched_engine::{Scheduler, Wait, WorkerTime};

use crate::action::{Action, Report, Request};
use crate::attempt::{Attempt, Attempted};
use crate::claim_checks::report_double_allocations;
use crate::event::{Answer, Event, WatchEvent};
use crate::gang_attempt::put_partly_bound_gangs_first;
use crate::lifecycle::Lifecycle;
use crate::parked::ParkedSetState;
use crate::pod::PodState;
use crate::pod_attempt::attempt_pod;
use crate::pod_counts::PodCounts;
use crate::provisioning::{self, CheckResult, ProvisioningChecks};
use crate::queue::{Line, ParkedSetId, Stage, Turn};
use crate::read_pace::{ReadPace, next_shared_read};
use crate::settings::Settings;
use crate::shares::{Shares, Work};
use crate::time::Uptime;
use crate::worker_waits::{Cycle, WorkerWait, WorkerWaits};
use crate::{holding, observing, placing, preempting};

/// The result of [`Driver::step`].
#[derive(Debug)]
pub enum Step {
    /// The step did some work, and there may be more to do at once.
    Worked(Work),
    /// There is nothing to do before the next event, or before this moment.
    Idle(Option<Uptime>),
}

/// Schedules the pods that its events show. It starts as a standby that is not synced and has no policies.
pub struct Driver<'a> {
    scheduler: &'a mut Scheduler,
    pods: Lifecycle<'a>,
    settings: Settings,
    shares: Shares,
    read_pace: ReadPace,
    unix_second: i64,
    is_leading: bool,
    is_synced: bool,
    /// How many `Event::Policies` the driver has handled.
    policy_sets: u64,
    is_reading_policies: bool,
    provisioning_checks: ProvisioningChecks,
    worker_waits: WorkerWaits,
    has_just_served_worker: bool,
    /// The next step must look for gangs that an earlier leader left partly bound.
    is_new_leader: bool,
}

impl<'a> Driver<'a> {
    /// The driver keeps `cluster` as the watches show it, plus its own assumed placements and nominations.
    pub fn new(scheduler: &'a mut Scheduler, cluster: &'a mut Cluster, settings: Settings) -> Self {
        Self {
            scheduler,
            pods: Lifecycle::new(cluster),
            shares: Shares::new(settings.time_share),
            settings,
            read_pace: ReadPace::default(),
            unix_second: 0,
            is_leading: false,
            is_synced: false,
            policy_sets: 0,
            is_reading_policies: false,
            provisioning_checks: ProvisioningChecks::default(),
            worker_waits: WorkerWaits::default(),
            has_just_served_worker: false,
            is_new_leader: true,
        }
    }

    /// The cluster as the next cycle would see it.
    pub fn cluster(&self) -> &Cluster {
        self.pods.cluster
    }

    /// Makes the next step look for partly bound gangs among the queued pods, as a new leader's first step does.
    pub(crate) fn look_for_partly_bound_gangs(&mut self) {
        self.is_new_leader = true;
    }

    /// Returns the scheduler and the cluster. The cluster keeps every assumed placement.
    pub fn into_parts(self) -> (&'a mut Scheduler, &'a mut Cluster) {
        (self.scheduler, self.pods.cluster)
    }

    /// The engine's scheduler, which has the current policies and their costs.
    pub fn scheduler(&self) -> &Scheduler {
        self.scheduler
    }

    /// Whether this replica is the leader.
    pub fn is_leading(&self) -> bool {
        self.is_leading
    }

    /// Whether this replica is the leader, is synced and has policies.
    pub fn may_schedule(&self) -> bool {
        self.is_leading && self.is_synced && self.policy_sets > 0
    }

    /// How many sets of policies the driver has been given. The scheduler uses the last.
    pub fn policy_sets(&self) -> u64 {
        self.policy_sets
    }

    /// The time that the next cycle would tell plugins.
    pub fn unix_second(&self) -> i64 {
        self.unix_second
    }

    /// Calls [`Cluster::track_writes`] on the driver's cluster.
    pub fn track_writes(&mut self, is_wanted: bool) {
        self.pods.cluster.track_writes(is_wanted);
    }

    /// Calls [`Cluster::take_writes`]. Call it just before a step, since a cycle sees the cluster as it stands then.
    pub fn take_writes(&mut self) -> Vec<Written> {
        self.pods.cluster.take_writes()
    }

    /// Counts the pending pods in each state.
    pub fn pod_counts(&self) -> PodCounts {
        PodCounts::of(&self.pods)
    }

    /// Whether a request of this replica's may still take up room. Another replica should not take over until none can.
    pub fn has_unsettled_placements(&self) -> bool {
        self.pods.has_unsettled_placements()
    }

    /// Whether every write that matters has ended, so that the replica can stop.
    pub fn is_settled(&self) -> bool {
        self.pods.outbox.is_settled() && !self.has_unsettled_placements()
    }

    /// Whether so many placements are unanswered that the adapter can pause briefly without leaving the API server
    /// idle. It is false while a pod waits for a worker, because the pause would delay each of the worker's reads.
    pub fn is_far_ahead(&self) -> bool {
        self.worker_waits.is_empty() && self.pods.outbox.is_far_ahead(self.pods.now)
    }

    /// Takes in one event. No policy is called.
    pub fn handle(&mut self, event: Event) {
        match event {
            Event::Time { uptime, unix_second } => {
                self.pods.now = self.pods.now.max(uptime);
                self.unix_second = unix_second;
            }
            Event::TimeSpent { namespace, by_namespace, by_retries } => {
                self.shares.charge(namespace, by_namespace, by_retries, self.pods.now);
            }
            Event::Watch(event) => self.observe(event),
            Event::Synced(is_synced) => self.is_synced = is_synced,
            Event::DeviceWatches(state) => {
                self.pods.device_problem =
                    state.err().map(|why| format!("wasched cannot follow the cluster's devices: {why}"));
                self.provisioning_checks.note_change();
            }
            Event::Policies(set) => {
                self.pods.retry_all_in(&set.differing_scopes(self.scheduler.policies()));
                self.scheduler.set_policies(set);
                self.policy_sets += 1;
            }
            Event::TimeShare(share) => self.shares.set_namespace_share(share),
            Event::PoliciesRead => {
                self.is_reading_policies = false;
                self.pods.queue.end_read(self.pods.now);
            }
            Event::Leading(is_leading) => {
                if std::mem::replace(&mut self.is_leading, is_leading) && !is_leading {
                    observing::revert_all_assumed(&mut self.pods);
                    self.is_new_leader = true;
                }
            }
            Event::Answered(id, answer) => {
                if let Some(request) = self.pods.outbox.take_answered(id) {
                    self.handle_answer(&request, answer);
                }
            }
        }
    }

    /// Returns the next action. After its events and steps, the adapter must take all actions before it waits.
    pub fn next_action(&mut self) -> Option<Action> {
        self.pods.outbox.pop_action().or_else(|| {
            self.pods.send();
            self.pods.outbox.pop_action()
        })
    }

    /// Does the one most urgent piece of work, which calls policies for at most one pod.
    pub fn step(&mut self) -> Step {
        // Workers' reads and pods take turns, so that neither can keep the other waiting.
        if !std::mem::take(&mut self.has_just_served_worker) {
            return self.serve_worker().unwrap_or_else(|| self.serve_pods());
        }
        match self.serve_pods() {
            idle @ Step::Idle(_) => self.serve_worker().unwrap_or(idle),
            worked => worked,
        }
    }

    /// Serves a read of a tenant's worker, or the end of its call. Returns `None` if no worker needs anything.
    fn lend_to_attempt(&mut self) -> Attempt<'_, 'a> {
        Attempt {
            scheduler: self.scheduler,
            pods: &mut self.pods,
            settings: &self.settings,
            shares: &mut self.shares,
            worker_waits: &mut self.worker_waits,
            unix_second: self.unix_second,
        }
    }

    fn serve_worker(&mut self) -> Option<Step> {
        let WorkerTime { namespace, time, has_ended } = self.scheduler.serve_workers(self.pods.cluster)?;
        if has_ended {
            self.worker_waits.end_call(namespace.clone());
        }
        self.has_just_served_worker = true;
        Some(Step::Worked(Work { namespace, tenant_time: time, ..Work::default() }))
    }

    /// Does the most urgent work on pods, in the order that the module's comment gives.
    fn serve_pods(&mut self) -> Step {
        self.pods.wake_claim_users(self.settings.is_paced);
        if self.is_synced && self.pods.device_problem.is_none() {
            report_double_allocations(&mut self.pods, self.is_leading);
        }
        let now = self.pods.now;
        let next_send = self.pods.outbox.next_send(now);
        if !self.may_schedule() {
            return Step::Idle(next_send);
        }
        if std::mem::take(&mut self.is_new_leader) {
            put_partly_bound_gangs_first(&mut self.lend_to_attempt());
        }
        let writes = self.pods.cluster.write_count();
        holding::end_if_due(&mut self.pods, self.settings.gang_hold);
        // Ending a hold has changed the cluster, so the next cycle needs a step of its own.
        if self.pods.cluster.write_count() != writes {
            return Step::Worked(Work::default());
        }
        if let Some(work) = self.check_provisioning() {
            return Step::Worked(work);
        }
        if let Some(until) = self.pods.outbox.congested_until(now).filter(|_| self.settings.is_paced) {
            return Step::Idle(next_send.into_iter().chain([until]).min());
        }
        let next_read = self.read_policies_if_due();
        // An unpaced policy read ends at once, and the pods that wait for it may rank ahead of all that are ready.
        if self.is_reading_policies && !self.settings.is_paced {
            return Step::Idle(None);
        }
        if self.next_round().is_some_and(|due| due <= now) && (self.settings.is_paced || self.pods.queue.is_idle()) {
            for set in self.pods.parked.begin_round(self.pods.cluster.tick(), now, &self.settings) {
                self.pods.give_parked_set_turn(set, Line::Retries, Stage::Ready(now));
            }
        }
        if let Some(wait) = self.worker_waits.pop(now, &mut self.shares) {
            return Step::Worked(self.resume(&wait));
        }
        let Some((turn, line)) = self.pods.queue.pop(now, &self.shares) else {
            let deadlines = [
                next_send,
                next_read,
                self.next_round(),
                self.provisioning_checks.next_due(&self.pods),
                self.pods.gangs.holder.as_ref().map(|holder| holder.until),
                self.pods.queue.next_release(&self.shares),
                self.worker_waits.next_due(&self.shares),
            ];
            return Step::Idle(deadlines.into_iter().flatten().min());
        };
        let mut work = Work { is_fruitless_retry: line == Line::Retries, ..Work::default() };
        match turn {
            Turn::Pod(pod) => drop(attempt_pod(&mut self.lend_to_attempt(), &pod, line, None, &mut work)),
            Turn::ParkedSet(set) => self.serve_parked_set(set, line, &mut work),
        }
        Step::Worked(work)
    }

    /// Acts on the next provisioning pod that is ready, slow or has failed. That may change the cluster, so it ends the
    /// step.
    fn check_provisioning(&mut self) -> Option<Work> {
        let (key, result) = self.provisioning_checks.next_result(&self.pods, &self.settings, &self.shares)?;
        Some(match result {
            CheckResult::Ready => self.bind_after_wait(&key, None),
            CheckResult::Slow => {
                placing::nominate_for_autoscalers(&mut self.pods, &key);
                Work::default()
            }
            CheckResult::Failed(error) => {
                if let Some(claim) = &error.claim {
                    self.pods.claims.give_up_allocation(&key, claim);
                }
                placing::give_up_provisioning(&mut self.pods, &key, &error.why);
                Work::default()
            }
        })
    }

    fn bind_after_wait(&mut self, key: &Key, earlier: Option<&WorkerWait>) -> Work {
        let work = provisioning::bind_after_wait(&mut self.pods, key, self.scheduler, self.unix_second);
        if work.awaits_worker {
            self.worker_waits.begin(key, Cycle::BeforeBinding, earlier, &mut self.shares);
        }
        work
    }

    /// A worker's call has ended. Runs the cycle that started it again, unless the pod has changed state since.
    fn resume(&mut self, wait: &WorkerWait) -> Work {
        let mut work = Work::default();
        let turn = Turn::Pod(wait.pod.clone());
        match wait.cycle {
            Cycle::Attempt if matches!(self.pods.queue.stage(&turn), Some(Stage::Ready(_))) => {
                let line = self.pods.queue.remove(&turn).map_or(Line::Main, |entry| entry.line);
                work.is_fruitless_retry = line == Line::Retries;
                attempt_pod(&mut self.lend_to_attempt(), &wait.pod, line, Some(wait), &mut work);
            }
            Cycle::BeforeBinding
                if provisioning::is_ready_to_bind(&self.pods, &wait.pod, &self.settings) == Ok(true) =>
            {
                work = self.bind_after_wait(&wait.pod, Some(wait));
            }
            Cycle::Attempt | Cycle::BeforeBinding => {}
        }
        self.scheduler.forget_answers(&wait.pod.namespace);
        // The namespace's provisioning pods were skipped while it was blocked.
        self.provisioning_checks.note_change();
        work
    }

    fn observe(&mut self, event: WatchEvent) {
        match event {
            WatchEvent::Applied(observed) if observed.object.kind() == kind::POD => {
                let is_ours = self.is_ours(&observed.object);
                let key = observed.object.key().clone();
                observing::observe_pod(&mut self.pods, observed, is_ours);
                if self.pods.provisioning().contains(&key) {
                    self.provisioning_checks.note_change();
                }
                if is_ours {
                    self.delay_if_throttled(key);
                }
            }
            WatchEvent::Deleted(kind, pod) if *kind == *kind::POD => {
                observing::observe_pod_deleted(&mut self.pods, &pod)
            }
            WatchEvent::Applied(observed) if observed.object.kind() == kind::RESOURCE_CLAIM => {
                let key = observed.object.key().clone();
                self.pods.claims.observe(&key, Some((observed.object, observed.version)), self.pods.cluster);
                self.provisioning_checks.note_change();
            }
            WatchEvent::Deleted(kind, claim) if *kind == *kind::RESOURCE_CLAIM => {
                self.pods.claims.observe(&claim, None, self.pods.cluster);
            }
            other if self.pods.volumes.observe(&other) => other.apply_to(self.pods.cluster),
            _ => {}
        }
    }

    /// Delays a new pod until the next shared policy read, if its namespace is over its share of time or has a backlog
    /// of messages. An earlier read would not get the pod scheduled sooner.
    fn delay_if_throttled(&mut self, key: Key) {
        let shared_read = next_shared_read(self.pods.now);
        let is_throttled = self.shares.used_until(&key.namespace) > shared_read
            || self.pods.outbox.has_backlog_of_tenant(&key.namespace);
        let turn = Turn::Pod(key);
        if is_throttled && self.settings.is_paced && self.pods.queue.stage(&turn) == Some(Stage::Due) {
            self.pods.queue.set_stage(&turn, Stage::Delayed(shared_read));
        }
    }

    /// Whether this scheduler is responsible for placing the pod.
    fn is_ours(&self, pod: &Object) -> bool {
        let names_a_profile =
            || self.scheduler.profiles().iter().any(|profile| *profile.name == *pod.pod().scheduler_name);
        pod.is_pending() && (self.settings.takes_every_pod || !pod.is_terminating() && names_a_profile())
    }

    fn handle_answer(&mut self, request: &Request, answer: Answer) {
        let pods = &mut self.pods;
        match (request, answer) {
            (Request::Bind { pod, version, .. }, Answer::Written(Err(error))) => {
                placing::binding_failed(pods, pod.key(), version, error);
                self.provisioning_checks.note_change();
            }
            (Request::Status(write), Answer::Status(result)) => {
                pods.end_status_write(write, result);
                if pods.provisioning().contains(&write.pod) {
                    self.provisioning_checks.note_change();
                }
            }
            (Request::Evict { preemptor, node, .. }, Answer::Evicted(evictions)) => {
                preempting::end_evictions(pods, preemptor, node, evictions)
            }
            (Request::WriteVolumes(pod, _), Answer::Written(result)) => {
                placing::end_volume_writes(pods, pod, result);
                self.provisioning_checks.note_change();
            }
            (Request::UndoVolumes(pod, _), Answer::Undone(results)) => placing::end_undoing(pods, pod, results),
            (Request::ReserveClaims(pod, writes), Answer::Claims(versions)) => {
                for next in pods.claim_turns.finish(writes) {
                    placing::send_claim_writes(pods, next);
                }
                placing::end_claim_writes(pods, pod.key(), versions);
                self.provisioning_checks.note_change();
            }
            (Request::ReleaseClaims(pod, _), Answer::Claims(versions)) => {
                placing::end_release(pods, pod.key(), versions)
            }
            (Request::Deallocate(pod, _), Answer::Claims(versions)) => {
                placing::end_deallocation(pods, pod.key(), &versions)
            }
            (Request::Event(_), Answer::Written(Err(error))) => pods.outbox.drop_event(&error, pods.now),
            // A binding counts only once the watch shows it.
            _ => {}
        }
    }

    /// Asks for one policy read for all turns that are due. If it is too early for that, returns when to ask.
    fn read_policies_if_due(&mut self) -> Option<Uptime> {
        let now = self.pods.now;
        let mut due = self.pods.queue.next_due(now).filter(|_| !self.is_reading_policies)?;
        if self.settings.is_paced {
            due = due.max(self.read_pace.earliest(self.pods.queue.due_namespaces()));
        }
        if now < due {
            return Some(due);
        }
        let namespaces = self.pods.queue.begin_read(now);
        self.read_pace.record(&namespaces, now);
        self.pods.outbox.push_action(Action::ReadPolicies(namespaces));
        self.is_reading_policies = true;
        None
    }

    /// When the next round of checks on parked sets may begin.
    fn next_round(&self) -> Option<Uptime> {
        self.pods.parked.next_round(self.pods.cluster.tick(), self.pods.now, self.unix_second)
    }

    /// Takes a parked set's turn. In a round, that checks whether a change may help the set. Once the set is woken, it
    /// attempts the first pod. If that pod is parked again by the same questions, the outcome stands for the whole set.
    fn serve_parked_set(&mut self, id: ParkedSetId, line: Line, work: &mut Work) {
        let Some(set) = self.pods.parked.get(id) else { return };
        let first = set.first_pod().clone();
        let wait = set.wait.clone();
        if set.state == ParkedSetState::InRound {
            if set.is_overdue(self.pods.now) || self.is_worth_retrying(&first, &wait, work) {
                wait.end();
                self.pods.wake_parked_set(id, |backoff| self.settings.paced(backoff));
            } else {
                self.pods.parked.set_state(id, ParkedSetState::Asleep);
            }
            return;
        }
        self.pods.set_state(&first, PodState::Queued);
        let next_turn = Stage::Ready(self.pods.now);
        match attempt_pod(&mut self.lend_to_attempt(), &first, line, None, work) {
            Attempted::Parked(into, new_wait, message) if into == id || new_wait.also_serves_pods_of(&wait) => {
                self.pods.share_attempt(id, into, &message);
            }
            Attempted::Placed if self.settings.is_paced => self.pods.give_parked_set_turn(id, Line::Main, next_turn),
            _ => self.pods.give_parked_set_turn(id, Line::Retries, next_turn),
        }
    }

    /// Asks the engine whether the changes since `wait` began may get the pod a different answer.
    fn is_worth_retrying(&mut self, key: &Key, wait: &Wait, work: &mut Work) -> bool {
        let Some(pod) = self.pods.cluster.get(kind::POD, key).cloned() else { return true };
        let decision = self.scheduler.is_worth_retrying(self.pods.cluster, &pod, wait, self.unix_second);
        work.namespace = key.namespace.clone();
        work.tenant_time = decision.tenant_time;
        let is_worth_it = decision.outcome;
        if !decision.failures.is_empty() {
            self.pods.outbox.report(Report::Rechecked { pod, decision: Box::new(decision.map(|_| None)) });
        }
        is_worth_it
    }
}
