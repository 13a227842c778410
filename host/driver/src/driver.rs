//! Takes events, and decides what is done next: an attempt, a look at parked pods, or a look at placed pods' claims.

mod attempt;
mod gang_attempt;

use wasched_cluster::{Cluster, Key, Object, Written, kind};
use wasched_engine::{Scheduler, Wait, WorkerTime};

use self::attempt::Attempted;
use crate::action::{Action, Report, Request};
use crate::census::Census;
use crate::claim_checks::report_double_allocations;
use crate::event::{Answer, Event, WatchEvent};
use crate::lifecycle::Lifecycle;
use crate::parked::GroupState;
use crate::pod::PodState;
use crate::provisioning::{self, ClaimChecks, Finding};
use crate::queue::{GroupId, Line, Stage, Turn};
use crate::read_pace::{ReadPace, next_shared_read};
use crate::settings::Settings;
use crate::shares::{Shares, Work};
use crate::time::Uptime;
use crate::worker_waits::{Cycle, WorkerWait, WorkerWaits};
use crate::{holding, observing, placing, preempting};

/// What came of [`Driver::step`].
#[derive(Debug)]
pub enum Step {
    /// There may be more to do at once.
    Worked(Work),
    /// There is nothing to do before the next event, or before this moment.
    Idle(Option<Uptime>),
}

/// Schedules the pods that it is told of. It starts as a standby that is not synced and has no policies.
pub struct Driver<'a> {
    scheduler: &'a mut Scheduler,
    pods: Lifecycle<'a>,
    settings: Settings,
    shares: Shares,
    read_pace: ReadPace,
    unix_second: i64,
    is_leading: bool,
    is_synced: bool,
    /// How many sets of policies it has been given.
    policy_sets: u64,
    is_reading_policies: bool,
    claim_checks: ClaimChecks,
    worker_waits: WorkerWaits,
    has_just_served_worker: bool,
    /// It has not yet looked for the gangs that an earlier leader left partly bound.
    is_new_leader: bool,
}

impl<'a> Driver<'a> {
    /// The driver keeps `cluster` as the watches show it, with its own placements and nominations laid over that.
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
            claim_checks: ClaimChecks::default(),
            worker_waits: WorkerWaits::default(),
            has_just_served_worker: false,
            is_new_leader: true,
        }
    }

    /// The cluster as the next cycle would see it.
    pub fn cluster(&self) -> &Cluster {
        self.pods.cluster
    }

    /// Has the next step look for partly bound gangs among the queued pods, as a new leader's first step does.
    pub(crate) fn look_for_partly_bound_gangs(&mut self) {
        self.is_new_leader = true;
    }

    /// Gives back what it was made with. The cluster keeps every placement that has been assumed.
    pub fn into_parts(self) -> (&'a mut Scheduler, &'a mut Cluster) {
        (self.scheduler, self.pods.cluster)
    }

    /// For its policies and what they have cost.
    pub fn scheduler(&self) -> &Scheduler {
        self.scheduler
    }

    /// Whether it leads.
    pub fn is_leading(&self) -> bool {
        self.is_leading
    }

    /// Whether it leads, is synced and has policies.
    pub fn may_schedule(&self) -> bool {
        self.is_leading && self.is_synced && self.policy_sets > 0
    }

    /// How many sets of policies it has been given. The last is its scheduler's.
    pub fn policy_sets(&self) -> u64 {
        self.policy_sets
    }

    /// The time that the next cycle would tell plugins.
    pub fn unix_second(&self) -> i64 {
        self.unix_second
    }

    /// As [`Cluster::track_writes`].
    pub fn track_writes(&mut self, is_wanted: bool) {
        self.pods.cluster.track_writes(is_wanted);
    }

    /// As [`Cluster::take_writes`]. A cycle sees the cluster as it stands before its step, so that is when to ask.
    pub fn take_writes(&mut self) -> Vec<Written> {
        self.pods.cluster.take_writes()
    }

    /// How many pods are in each condition.
    pub fn census(&self) -> Census {
        Census::of(&self.pods)
    }

    /// Whether a request of this replica's may yet take up room, so that no other should take over.
    pub fn has_unsettled_placements(&self) -> bool {
        self.pods.has_unsettled_placements()
    }

    /// Whether all that was begun has been seen through, so that the replica can stop.
    pub fn is_settled(&self) -> bool {
        self.pods.outbox.is_settled() && !self.has_unsettled_placements()
    }

    /// Whether the API server has so much to do for us that a short delay here leaves it no less busy.
    /// That is never so while a pod waits for a worker, as each of its reads would meet the delay.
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
                self.claim_checks.note_change();
            }
            Event::Policies(set) => {
                self.pods.hurry_all_in(&set.differing_scopes(self.scheduler.policies()));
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
                    observing::forget_own_work(&mut self.pods);
                    self.is_new_leader = true;
                }
            }
            Event::Answered(id, answer) => {
                if let Some(request) = self.pods.outbox.take_answered(id) {
                    self.follow_answer(&request, answer);
                }
            }
        }
    }

    /// The next thing for the adapter to do. It must take them all after its events and steps, before it waits.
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

    fn serve_worker(&mut self) -> Option<Step> {
        let WorkerTime { namespace, time, has_ended } = self.scheduler.serve_workers(self.pods.cluster)?;
        if has_ended {
            self.worker_waits.end_call(namespace.clone());
        }
        self.has_just_served_worker = true;
        Some(Step::Worked(Work { namespace, tenant_time: time, ..Work::default() }))
    }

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
            self.put_partly_bound_gangs_first();
        }
        let writes = self.pods.cluster.write_count();
        holding::end_if_due(&mut self.pods, self.settings.gang_hold);
        // A cycle sees the cluster as it stood before its step.
        if self.pods.cluster.write_count() != writes {
            return Step::Worked(Work::default());
        }
        if let Some(work) = self.check_claims() {
            return Step::Worked(work);
        }
        if let Some(until) = self.pods.outbox.congested_until(now).filter(|_| self.settings.is_paced) {
            return Step::Idle(next_send.into_iter().chain([until]).min());
        }
        let next_read = self.read_policies_if_due();
        // A read that is not paced ends at once, and the pods that it serves may be ahead of all that are ready.
        if self.is_reading_policies && !self.settings.is_paced {
            return Step::Idle(None);
        }
        if self.next_round().is_some_and(|due| due <= now) && (self.settings.is_paced || self.pods.queue.is_idle()) {
            for group in self.pods.parked.begin_round(self.pods.cluster.tick(), now, &self.settings) {
                self.pods.give_group_turn(group, Line::Retries, Stage::Ready(now));
            }
        }
        if let Some(wait) = self.worker_waits.pop(now, &mut self.shares) {
            return Step::Worked(self.resume(&wait));
        }
        let Some((turn, line)) = self.pods.queue.pop(now, &self.shares) else {
            let releases = [self.pods.queue.next_release(&self.shares), self.worker_waits.next_due(&self.shares)];
            let end_of_hold = self.pods.gangs.holder.as_ref().map(|holder| holder.until);
            let moments =
                [next_send, next_read, self.next_round(), self.claim_checks.next_due(&self.pods), end_of_hold];
            return Step::Idle(moments.into_iter().chain(releases).flatten().min());
        };
        let mut work = Work { is_fruitless_retry: line == Line::Retries, ..Work::default() };
        match turn {
            Turn::Pod(pod) => drop(self.attempt(&pod, line, None, &mut work)),
            Turn::Group(group) => self.serve_group(group, line, &mut work),
        }
        Step::Worked(work)
    }

    /// Either outcome ends the step, so that every cycle sees the cluster as it stood before its step.
    fn check_claims(&mut self) -> Option<Work> {
        let (key, finding) = self.claim_checks.next_finding(&self.pods, &self.settings, &self.shares)?;
        Some(match finding {
            Finding::Ready => self.bind_after_wait(&key, None),
            Finding::Slow => {
                placing::announce(&mut self.pods, &key);
                Work::default()
            }
            Finding::Failed(setback) => {
                setback.claim.iter().for_each(|claim| self.pods.claims.give_up_allocation(&key, claim));
                placing::give_up_provisioning(&mut self.pods, &key, &setback.why);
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

    /// Runs the cycle again that started a call which has now ended, unless the pod has moved on since.
    fn resume(&mut self, wait: &WorkerWait) -> Work {
        let mut work = Work::default();
        let turn = Turn::Pod(wait.pod.clone());
        match wait.cycle {
            Cycle::Attempt if matches!(self.pods.queue.stage(&turn), Some(Stage::Ready(_))) => {
                let line = self.pods.queue.remove(&turn).map_or(Line::Main, |place| place.line);
                work.is_fruitless_retry = line == Line::Retries;
                self.attempt(&wait.pod, line, Some(wait), &mut work);
            }
            Cycle::BeforeBinding
                if provisioning::are_claims_ready(&self.pods, &wait.pod, &self.settings) == Ok(true) =>
            {
                work = self.bind_after_wait(&wait.pod, Some(wait));
            }
            Cycle::Attempt | Cycle::BeforeBinding => {}
        }
        self.scheduler.forget_answers(&wait.pod.namespace);
        // The namespace's pods that wait for their claims were passed over while it was held.
        self.claim_checks.note_change();
        work
    }

    fn observe(&mut self, event: WatchEvent) {
        match event {
            WatchEvent::Applied(observed) if observed.object.kind() == kind::POD => {
                let is_ours = self.is_ours(&observed.object);
                let key = observed.object.key().clone();
                observing::observe_pod(&mut self.pods, observed, is_ours);
                if self.pods.provisioning().contains(&key) {
                    self.claim_checks.note_change();
                }
                if is_ours {
                    self.put_off_if_held_back(key);
                }
            }
            WatchEvent::Deleted(kind, pod) if *kind == *kind::POD => {
                observing::observe_pod_deleted(&mut self.pods, &pod)
            }
            WatchEvent::Applied(observed) if observed.object.kind() == kind::RESOURCE_CLAIM => {
                let key = observed.object.key().clone();
                self.pods.claims.observe(&key, Some((observed.object, observed.version)), self.pods.cluster);
                self.claim_checks.note_change();
            }
            WatchEvent::Deleted(kind, claim) if *kind == *kind::RESOURCE_CLAIM => {
                self.pods.claims.observe(&claim, None, self.pods.cluster);
            }
            other if self.pods.volumes.observe(&other) => other.apply_to(self.pods.cluster),
            _ => {}
        }
    }

    /// A new pod of a namespace that its own policies hold back would gain nothing from a read of its own.
    fn put_off_if_held_back(&mut self, key: Key) {
        let shared_read = next_shared_read(self.pods.now);
        let is_held_back = self.shares.used_until(&key.namespace) > shared_read
            || self.pods.outbox.has_backlog_of_tenant(&key.namespace);
        let turn = Turn::Pod(key);
        if is_held_back && self.settings.is_paced && self.pods.queue.stage(&turn) == Some(Stage::Due) {
            self.pods.queue.set_stage(&turn, Stage::Delayed(shared_read));
        }
    }

    fn is_ours(&self, pod: &Object) -> bool {
        let names_a_profile =
            || self.scheduler.profiles().iter().any(|profile| *profile.name == *pod.pod().scheduler_name);
        pod.is_pending() && (self.settings.takes_every_pod || !pod.is_terminating() && names_a_profile())
    }

    fn follow_answer(&mut self, request: &Request, answer: Answer) {
        let pods = &mut self.pods;
        match (request, answer) {
            (Request::Bind { pod, version, .. }, Answer::Written(Err(error))) => {
                placing::binding_failed(pods, pod.key(), version, error);
                self.claim_checks.note_change();
            }
            (Request::Status(write), Answer::Status(result)) => {
                pods.end_status_write(write, result);
                if pods.provisioning().contains(&write.pod) {
                    self.claim_checks.note_change();
                }
            }
            (Request::Evict { preemptor, node, .. }, Answer::Evicted(evictions)) => {
                preempting::end_evictions(pods, preemptor, node, evictions)
            }
            (Request::WriteVolumes(pod, _), Answer::Written(result)) => {
                placing::end_volume_writes(pods, pod, result);
                self.claim_checks.note_change();
            }
            (Request::UndoVolumes(pod, _), Answer::Undone(results)) => placing::end_undoing(pods, pod, results),
            (Request::ReserveClaims(pod, writes), Answer::Claims(versions)) => {
                pods.claim_turns.finish(writes).into_iter().for_each(|next| placing::send_claim_writes(pods, next));
                placing::end_claim_writes(pods, pod.key(), versions);
                self.claim_checks.note_change();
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

    /// Asks for one read of the policy objects for all turns that are due. Returns when to ask, if that is later.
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

    fn next_round(&self) -> Option<Uptime> {
        self.pods.parked.next_round(self.pods.cluster.tick(), self.pods.now, self.unix_second)
    }

    fn serve_group(&mut self, id: GroupId, line: Line, work: &mut Work) {
        let Some(group) = self.pods.parked.group(id) else { return };
        let first = group.first().1.clone();
        let wait = group.wait.clone();
        if group.state == GroupState::InRound {
            if group.is_overdue(self.pods.now) || self.is_worth_retrying(&first, &wait, work) {
                wait.end();
                self.pods.wake_group(id, |backoff| self.settings.paced(backoff));
            } else {
                self.pods.parked.set_state(id, GroupState::Asleep);
            }
            return;
        }
        self.pods.set_state(&first, PodState::Queued);
        let next_turn = Stage::Ready(self.pods.now);
        match self.attempt(&first, line, None, work) {
            Attempted::Parked(into, new_wait, message) if into == id || new_wait.also_serves_pods_of(&wait) => {
                self.pods.share_attempt(id, into, &message);
            }
            Attempted::Placed if self.settings.is_paced => self.pods.give_group_turn(id, Line::Main, next_turn),
            _ => self.pods.give_group_turn(id, Line::Retries, next_turn),
        }
    }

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
