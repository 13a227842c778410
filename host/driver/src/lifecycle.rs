//! Holds each pending pod's state, and keeps the queue, the parked groups and the outbox in step with it.
//!
//! `observing`, `placing` and `preempting` take pods from one state to the next. [`PodState`] has the diagram.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashMap;
use wasched_cluster::{Cluster, Key, Mark, Object};
use wasched_engine::{Pending, Scope};

use crate::action::{AttemptResult, PodEvent, Report, Request, StatusWrite};
use crate::claim_turns::ClaimTurns;
use crate::claim_users::ClaimUsers;
use crate::claims::Claims;
use crate::event::{Observed, WriteError, WriteFailure};
use crate::launches::Launches;
use crate::outbox::{FailedWrite, Outbox, StatusCause};
use crate::parked::{GroupState, Parked};
use crate::pod::{POD_BACKOFF, Pod, PodState};
use crate::preemptors::Preemptors;
use crate::queue::{GroupId, Line, Place, Queue, Stage, Turn, queue_order};
use crate::read_pace::next_shared_read;
use crate::status::Message;
use crate::time::Uptime;
use crate::volumes::Volumes;
use crate::waiting_gangs::WaitingGangs;

/// A nomination outlasts errors for this long, since its victims have gone for it. Then the room is left to others.
const NOMINATION_PATIENCE: Duration = Duration::from_secs(30);

pub struct Lifecycle<'a> {
    pub cluster: &'a mut Cluster,
    pub now: Uptime,
    pub queue: Queue,
    pub parked: Parked,
    pub volumes: Volumes,
    pub claims: Claims,
    pub claim_turns: ClaimTurns,
    pub claim_users: ClaimUsers,
    pub gangs: WaitingGangs,
    pub launches: Launches,
    /// Why the cluster may not show devices and their claims as they are.
    pub device_problem: Option<String>,
    pub outbox: Outbox,
    pub by_key: HashMap<Key, Pod>,
    /// The preemptors that are queued as soon as their victims are going.
    pub preemptors: Preemptors,
    provisioning: BTreeSet<Key>,
    /// How many pods are in [`PodState::Binding`].
    pub binding: usize,
    arrivals: u64,
}

impl<'a> Lifecycle<'a> {
    pub fn new(cluster: &'a mut Cluster) -> Self {
        Self {
            cluster,
            now: Uptime::ZERO,
            queue: Queue::default(),
            parked: Parked::default(),
            volumes: Volumes::default(),
            claims: Claims::default(),
            claim_turns: ClaimTurns::default(),
            claim_users: ClaimUsers::default(),
            gangs: WaitingGangs::default(),
            launches: Launches::default(),
            device_problem: None,
            outbox: Outbox::default(),
            by_key: HashMap::default(),
            preemptors: Preemptors::default(),
            provisioning: BTreeSet::new(),
            binding: 0,
            arrivals: 0,
        }
    }

    pub fn provisioning(&self) -> &BTreeSet<Key> {
        &self.provisioning
    }

    /// Whether a request of ours may yet take up room.
    pub fn has_unsettled_placements(&self) -> bool {
        self.binding > 0 || self.volumes.is_busy() || self.claims.is_busy()
    }

    // Queueing and parking

    /// Takes in a pending pod that is new to us.
    pub fn enter(&mut self, observed: Observed) {
        self.arrivals += 1;
        let key = observed.object.key().clone();
        let rank = (queue_order(&observed.object), self.arrivals);
        self.claim_users.add(&observed.object);
        self.by_key.insert(key.clone(), Pod::new(observed, rank, self.now));
        self.enqueue(&key, Line::Main, Stage::Due);
    }

    /// Moves a pod to `new`, and out of the queue, group or count that its old state had it in. Returns the old state.
    pub fn set_state(&mut self, key: &Key, new: PodState) -> Option<PodState> {
        let pod = self.by_key.get_mut(key)?;
        let old = std::mem::replace(&mut pod.state, new);
        self.queue.remove(&Turn::Pod(key.clone()));
        match &old {
            PodState::Parked(group) if self.parked.leave(*group, pod.rank, key) => {
                drop(self.queue.remove(&Turn::Group(*group)))
            }
            PodState::Queued | PodState::Parked(_) => {}
            PodState::AwaitingVictims(victims) => self.preemptors.remove(key, victims),
            PodState::Provisioning(_) => drop(self.provisioning.remove(key)),
            PodState::Binding(_) => self.binding -= 1,
        }
        match &pod.state {
            PodState::Queued | PodState::Parked(_) => {}
            PodState::AwaitingVictims(victims) => self.preemptors.insert(key, victims),
            PodState::Provisioning(_) => drop(self.provisioning.insert(key.clone())),
            PodState::Binding(_) => self.binding += 1,
        }
        Some(old)
    }

    pub fn enqueue(&mut self, key: &Key, line: Line, stage: Stage) {
        self.set_state(key, PodState::Queued);
        self.give_turn(key, line, stage);
    }

    /// Gives a pod a turn, and leaves its state as it is.
    pub fn give_turn(&mut self, key: &Key, line: Line, stage: Stage) {
        if let Some(pod) = self.by_key.get(key) {
            let stage = self.aligned(key, stage);
            self.queue
                .push(Turn::Pod(key.clone()), Place { namespace: key.namespace.clone(), rank: pod.rank, line, stage });
        }
    }

    pub fn give_group_turn(&mut self, id: GroupId, line: Line, stage: Stage) {
        if let Some((rank, first)) = self.parked.group(id).map(|group| group.first()) {
            let stage = self.aligned(first, stage);
            self.queue.push(Turn::Group(id), Place { namespace: first.namespace.clone(), rank: *rank, line, stage });
        }
    }

    /// A tenant's policy can have any number of its pods tried again and again, so such retries share their reads.
    fn aligned(&self, key: &Key, stage: Stage) -> Stage {
        match stage {
            Stage::Delayed(until)
                if until > self.now && self.by_key.get(key).is_some_and(|pod| pod.status.is_tenants_doing()) =>
            {
                Stage::Delayed(next_shared_read(until))
            }
            stage => stage,
        }
    }

    /// The pod's turn has come to less than an attempt.
    pub fn uncount_attempt(&mut self, key: &Key) {
        self.by_key.get_mut(key).into_iter().for_each(|pod| pod.attempts = pod.attempts.saturating_sub(1));
    }

    /// The watch has shown all that was done about the pod.
    pub fn end_settling(&mut self, key: &Key) {
        self.by_key.get_mut(key).into_iter().for_each(|pod| pod.unsettled_turns = 0);
    }

    /// Has a queued pod go before all others of its priority.
    pub fn put_first(&mut self, key: &Key) {
        let turn = Turn::Pod(key.clone());
        let Some(pod) = self.by_key.get_mut(key).filter(|pod| matches!(pod.state, PodState::Queued)) else { return };
        let ((priority, _), arrival) = pod.rank;
        pod.rank = ((priority, i64::MIN), arrival);
        if let Some(place) = self.queue.remove(&turn) {
            self.queue.push(turn, Place { rank: pod.rank, ..place });
        }
    }

    pub fn back_off(&mut self, key: &Key) {
        if let Some(until) = self.by_key.get(key).map(|pod| pod.attempted + pod.backoff()) {
            self.enqueue(key, Line::Retries, Stage::Delayed(until));
        }
    }

    /// Brings back a pod that is parked or backing off, with no more than the shortest backoff.
    pub fn hurry(&mut self, key: &Key) {
        let Some(pod) = self.by_key.get(key) else { return };
        let soon = pod.attempted + pod.backoff().min(POD_BACKOFF.first);
        match (&pod.state, self.queue.stage(&Turn::Pod(key.clone()))) {
            (PodState::Parked(_), _) => self.enqueue(key, Line::Retries, Stage::Delayed(soon)),
            (PodState::Queued, Some(Stage::Delayed(until))) if soon < until => {
                self.enqueue(key, Line::Retries, Stage::Delayed(soon))
            }
            _ => {}
        }
    }

    /// Brings back the parked pods whose ResourceClaims have changed. Unless it `is_paced`, they have no backoff.
    pub fn wake_claim_users(&mut self, is_paced: bool) {
        for claim in self.claims.take_changed() {
            for key in self.claim_users.of(&claim) {
                match self.by_key.get(&key).filter(|pod| matches!(pod.state, PodState::Parked(_))) {
                    Some(pod) if pod.attempts == 0 || !is_paced => self.enqueue(&key, Line::Main, Stage::Due),
                    Some(_) => self.hurry(&key),
                    None => {}
                }
            }
        }
    }

    /// Brings back the pods that a change of policies bears on.
    pub fn hurry_all_in(&mut self, scopes: &[&Scope]) {
        let covered =
            self.by_key.iter().filter(|(_, pod)| scopes.iter().any(|scope| scope.covers(&pod.observed.object)));
        for key in Vec::from_iter(covered.map(|(key, _)| key.clone())) {
            self.hurry(&key);
        }
    }

    pub fn park(&mut self, object: &Object, pending: &Pending) -> Option<GroupId> {
        let rank = self.by_key.get(object.key())?.rank;
        let group = self.parked.join(object, rank, pending, self.now, self.cluster.tick());
        self.set_state(object.key(), PodState::Parked(group));
        Some(group)
    }

    /// The attempt that parked a pod in `into` stands for the pods of `from` too.
    pub fn share_attempt(&mut self, from: GroupId, into: GroupId, message: &Message) {
        self.queue.remove(&Turn::Group(from));
        for key in self.parked.merge(from, into, self.now) {
            self.by_key.get_mut(&key).into_iter().for_each(|pod| pod.state = PodState::Parked(into));
            self.tell(&key, message);
        }
    }

    /// Has a group's pods attempted, once the first of them has waited for `backoff` of its own.
    pub fn wake_group(&mut self, id: GroupId, backoff: impl FnOnce(Duration) -> Duration) {
        let Some(first) = self.parked.group(id).and_then(|group| self.by_key.get(&group.first().1)) else { return };
        let until = first.attempted + backoff(first.backoff());
        // Room is being held for a nominated pod, so it is likely to be placed, and others may be waiting for that.
        let line = if first.unplaced().pod().nominated_node.is_some() { Line::Main } else { Line::Retries };
        self.parked.set_state(id, GroupState::Woken);
        self.give_group_turn(id, line, Stage::Delayed(until));
    }

    // Gangs that wait

    /// Notes the gang with which a pod waits, if any. The one that it leaves is tried again without it.
    pub fn set_gang(&mut self, key: &Key, mark: Option<&Mark>) {
        if self.by_key.get(key).is_none_or(|pod| pod.gang.as_deref() == mark) {
            return;
        }
        self.leave_gang(key).into_iter().for_each(|other| self.hurry(&other));
        if let Some((pod, mark)) = self.by_key.get_mut(key).zip(mark) {
            pod.gang = Some(Box::new(mark.clone()));
            self.gangs.by_mark.entry(mark.clone()).or_default().members.insert(key.clone());
        }
    }

    /// The pod waits with its gang no longer. Returns a member that still does.
    pub fn leave_gang(&mut self, key: &Key) -> Option<Key> {
        self.hold_node(key, None);
        let mark = self.by_key.get_mut(key)?.gang.take()?;
        self.gangs.remove_member(&mark, key)
    }

    pub fn hurry_gang(&mut self, mark: &Mark) {
        if let Some(member) = self.gangs.by_mark.get(mark).and_then(|gang| gang.members.first().cloned()) {
            self.hurry(&member);
        }
    }

    /// Holds room for a gang's member that has no node, or stops doing so.
    pub fn hold_node(&mut self, key: &Key, node: Option<String>) {
        if let Some(pod) = self.by_key.get_mut(key).filter(|pod| pod.held_node != node) {
            pod.held_node = node;
            self.cluster.apply(pod.unplaced());
        }
    }

    // Statuses and other requests

    /// Returns whether the message is news to the pod.
    pub fn tell(&mut self, key: &Key, message: &Message) -> bool {
        let is_news = self.by_key.get_mut(key).is_some_and(|pod| pod.status.tell(message, self.now));
        self.queue_status(key);
        is_news
    }

    /// Holds room for a pod that has no node, or stops doing so, from the next cycle on.
    pub fn nominate(&mut self, key: &Key, node: Option<&str>) {
        let Some(pod) = self.by_key.get_mut(key) else { return };
        pod.status.nominate(&pod.observed.object, node);
        self.cluster.apply(pod.unplaced());
        self.queue_status(key);
    }

    /// An attempt has left a pod without a node. Returns whether the message is news to the pod.
    pub fn end_attempt(&mut self, key: &Key, result: AttemptResult, message: &Message, started: Uptime) -> bool {
        let Some(pod) = self.by_key.get_mut(key) else { return false };
        let object = pod.observed.object.clone();
        pod.failing_since = (result == AttemptResult::Error).then(|| pod.failing_since.unwrap_or(self.now));
        if pod.failing_since.is_some_and(|since| self.now >= since + NOMINATION_PATIENCE) {
            self.nominate(key, None);
        }
        self.report_attempt(&object, result, started);
        self.tell(key, message)
    }

    /// Takes back the pod's binding, or the eviction of its victims, unless that has been sent. Returns whether it did.
    pub fn withdraw_request(&mut self, key: &Key) -> bool {
        let request = self.by_key.get_mut(key).and_then(|pod| pod.request.take());
        request.is_some_and(|request| self.outbox.withdraw_placement(request))
    }

    pub fn report_attempt(&mut self, pod: &Object, result: AttemptResult, started: Uptime) {
        let profile = pod.pod().scheduler_name.clone();
        self.outbox.report(Report::AttemptEnded { profile, result, duration: self.now - started });
    }

    pub fn queue_status(&mut self, key: &Key) {
        let Some(status) = self.by_key.get_mut(key).map(|pod| &mut pod.status) else { return };
        if status.is_urgent() {
            self.outbox.queue_status(key, StatusCause::Urgent, self.now);
        } else if status.is_behind() && !std::mem::replace(&mut status.is_in_line, true) {
            let cause = if status.is_tenants_doing() { StatusCause::TenantsMessage } else { StatusCause::Message };
            self.outbox.queue_status(key, cause, self.now);
        }
    }

    pub fn queue_undoing(&mut self, key: &Key, undoing: Request) {
        // Other pods may be waiting for these claims and volumes, so undoing goes first.
        self.outbox.queue_placement(key, i32::MAX, undoing, self.now);
    }

    /// Sends all requests that there is room for.
    pub fn send(&mut self) {
        while let Some(retry) = self.outbox.pop_retry(self.now) {
            match retry {
                FailedWrite::Status(key) => self.queue_status(&key),
                FailedWrite::Undoing(key) => {
                    self.volumes.undo_again(&key).into_iter().for_each(|undoing| self.queue_undoing(&key, undoing))
                }
                FailedWrite::Release(key) => {
                    self.claims.release_again(&key).into_iter().for_each(|release| self.queue_undoing(&key, release))
                }
            }
        }
        while let Some(turn) = self.outbox.next_status_turn(self.now) {
            let mut request = None;
            if let Some(pod) = self.by_key.get_mut(&turn.pod) {
                pod.status.is_in_line &= !turn.is_routine();
                if let Some(message) = pod.status.take_event() {
                    self.outbox.queue_event(
                        PodEvent::FailedScheduling { pod: pod.observed.object.clone(), message },
                        self.now,
                    );
                }
                let is_binding = pod.is_binding();
                request = pod.status.begin_write(&pod.observed, is_binding).map(Request::Status);
            }
            self.outbox.end_status_turn(turn, request, self.now);
        }
        self.outbox.send_queued();
    }

    pub fn end_status_write(&mut self, write: &StatusWrite, result: Result<bool, WriteError>) {
        if let Some(error) = result.as_ref().err().filter(|error| error.failure != WriteFailure::Stale) {
            self.outbox.warn("cannot write the status of pods", error, self.now);
        }
        // Once the watch has shown a later version, that has settled the write. After a success it soon will.
        let pod = self.by_key.get_mut(&write.pod).filter(|pod| pod.observed.version == write.version);
        let Some(pod) = pod.filter(|_| !matches!(result, Ok(true))) else { return };
        if pod.status.end_fruitless_write(result.is_err()) {
            self.outbox.retry_later(FailedWrite::Status(write.pod.clone()), self.now);
        } else {
            self.queue_status(&write.pod);
        }
    }
}
