//! Owns each pending pod's state, and keeps the queue, the parked sets and the outbox consistent with it.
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
use crate::gang_barriers::GangBarriers;
use crate::outbox::{FailedWrite, Outbox, StatusCause};
use crate::parked::{ParkedSetState, ParkedSets};
use crate::pod::{POD_BACKOFF, Pod, PodState};
use crate::preemptors::Preemptors;
use crate::queue::{Entry, Line, ParkedSetId, Queue, Stage, Turn, queue_order};
use crate::read_pace::next_shared_read;
use crate::status::Message;
use crate::time::Uptime;
use crate::volumes::Volumes;
use crate::waiting_gangs::WaitingGangs;

/// A pod keeps its nomination for this long while its attempts end in errors, since victims were evicted for it. After
/// that, other pods may take the room.
const NOMINATION_ERROR_TIMEOUT: Duration = Duration::from_secs(30);

/// The driver's state about pods: the cluster, each pending pod, and the indexes and requests that follow from them.
pub struct Lifecycle<'a> {
    pub cluster: &'a mut Cluster,
    pub now: Uptime,
    pub queue: Queue,
    pub parked: ParkedSets,
    pub volumes: Volumes,
    pub claims: Claims,
    pub claim_turns: ClaimTurns,
    pub claim_users: ClaimUsers,
    pub gangs: WaitingGangs,
    pub barriers: GangBarriers,
    /// Set while the watches of devices and ResourceClaims are out of date, to the message for pods that need them.
    pub device_problem: Option<String>,
    pub outbox: Outbox,
    /// Every pod that is ours to place, until the watch shows it bound or gone.
    pub by_key: HashMap<Key, Pod>,
    /// The preemptors that wait for their victims to leave.
    pub preemptors: Preemptors,
    /// The pods in [`PodState::Provisioning`].
    provisioning: BTreeSet<Key>,
    /// How many pods are in [`PodState::Binding`].
    pub binding: usize,
    /// How many pods have been added, which breaks ties in their ranks.
    arrivals: u64,
}

impl<'a> Lifecycle<'a> {
    pub fn new(cluster: &'a mut Cluster) -> Self {
        Self {
            cluster,
            now: Uptime::ZERO,
            queue: Queue::default(),
            parked: ParkedSets::default(),
            volumes: Volumes::default(),
            claims: Claims::default(),
            claim_turns: ClaimTurns::default(),
            claim_users: ClaimUsers::default(),
            gangs: WaitingGangs::default(),
            barriers: GangBarriers::default(),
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

    /// Adds a new pending pod, and queues it.
    pub fn add_pod(&mut self, observed: Observed) {
        self.arrivals += 1;
        let key = observed.object.key().clone();
        let rank = (queue_order(&observed.object), self.arrivals);
        self.claim_users.add(&observed.object);
        self.by_key.insert(key.clone(), Pod::new(observed, rank, self.now));
        self.enqueue(&key, Line::Main, Stage::Due);
    }

    /// Moves a pod to the state `new`, and returns the old state. The pod loses its turn, and its place in any parked
    /// set or index of the old state.
    pub fn set_state(&mut self, key: &Key, new: PodState) -> Option<PodState> {
        let pod = self.by_key.get_mut(key)?;
        let old = std::mem::replace(&mut pod.state, new);
        self.queue.remove(&Turn::Pod(key.clone()));
        match &old {
            PodState::Parked(set) if self.parked.leave(*set, pod.rank, key) => {
                drop(self.queue.remove(&Turn::ParkedSet(*set)))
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
            let stage = self.aligned_to_shared_read(key, stage);
            self.queue
                .push(Turn::Pod(key.clone()), Entry { namespace: key.namespace.clone(), rank: pod.rank, line, stage });
        }
    }

    pub fn give_parked_set_turn(&mut self, id: ParkedSetId, line: Line, stage: Stage) {
        if let Some((rank, first)) = self.parked.get(id).map(|set| set.first()) {
            let stage = self.aligned_to_shared_read(first, stage);
            self.queue
                .push(Turn::ParkedSet(id), Entry { namespace: first.namespace.clone(), rank: *rank, line, stage });
        }
    }

    /// Rounds a delay up to the next shared policy read if a tenant's policy keeps the pod pending. A tenant can cause
    /// any number of such retries, and each would otherwise cost a read.
    fn aligned_to_shared_read(&self, key: &Key, stage: Stage) -> Stage {
        match stage {
            Stage::Delayed(until)
                if until > self.now && self.by_key.get(key).is_some_and(|pod| pod.status.is_caused_by_tenant()) =>
            {
                Stage::Delayed(next_shared_read(until))
            }
            stage => stage,
        }
    }

    /// Takes back the count of an attempt that was postponed, so that it does not lengthen the pod's backoff.
    pub fn uncount_attempt(&mut self, key: &Key) {
        if let Some(pod) = self.by_key.get_mut(key) {
            pod.attempts = pod.attempts.saturating_sub(1);
        }
    }

    /// Resets the delay for unsettled writes, once the pod has none.
    pub fn end_settling(&mut self, key: &Key) {
        if let Some(pod) = self.by_key.get_mut(key) {
            pod.unsettled_turns = 0;
        }
    }

    /// Moves a queued pod ahead of all others of its priority.
    pub fn put_first(&mut self, key: &Key) {
        let turn = Turn::Pod(key.clone());
        let Some(pod) = self.by_key.get_mut(key).filter(|pod| matches!(pod.state, PodState::Queued)) else { return };
        let ((priority, _), arrival) = pod.rank;
        pod.rank = ((priority, i64::MIN), arrival);
        if let Some(entry) = self.queue.remove(&turn) {
            self.queue.push(turn, Entry { rank: pod.rank, ..entry });
        }
    }

    /// Queues a pod for a retry after its backoff.
    pub fn back_off(&mut self, key: &Key) {
        if let Some(until) = self.by_key.get(key).map(|pod| pod.attempted + pod.backoff()) {
            self.enqueue(key, Line::Retries, Stage::Delayed(until));
        }
    }

    /// Retries a pod that is parked or backing off, after no more than the shortest backoff.
    pub fn retry_soon(&mut self, key: &Key) {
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

    /// Retries the parked pods whose ResourceClaims have changed. An unpaced driver gives them no backoff.
    pub fn wake_claim_users(&mut self, is_paced: bool) {
        for claim in self.claims.take_changed() {
            for key in self.claim_users.of(&claim) {
                match self.by_key.get(&key).filter(|pod| matches!(pod.state, PodState::Parked(_))) {
                    Some(pod) if pod.attempts == 0 || !is_paced => self.enqueue(&key, Line::Main, Stage::Due),
                    Some(_) => self.retry_soon(&key),
                    None => {}
                }
            }
        }
    }

    /// Retries the pods in these scopes, whose policies have changed.
    pub fn retry_all_in(&mut self, scopes: &[&Scope]) {
        let covered =
            self.by_key.iter().filter(|(_, pod)| scopes.iter().any(|scope| scope.covers(&pod.observed.object)));
        for key in Vec::from_iter(covered.map(|(key, _)| key.clone())) {
            self.retry_soon(&key);
        }
    }

    pub fn park(&mut self, object: &Object, pending: &Pending) -> Option<ParkedSetId> {
        let rank = self.by_key.get(object.key())?.rank;
        let set = self.parked.join(object, rank, pending, self.now, self.cluster.tick());
        self.set_state(object.key(), PodState::Parked(set));
        Some(set)
    }

    /// Applies the outcome of the attempt that parked a pod in `into`, with its message, to the pods of `from` too.
    pub fn share_attempt(&mut self, from: ParkedSetId, into: ParkedSetId, message: &Message) {
        self.queue.remove(&Turn::ParkedSet(from));
        for key in self.parked.merge(from, into, self.now) {
            if let Some(pod) = self.by_key.get_mut(&key) {
                pod.state = PodState::Parked(into);
            }
            self.set_message(&key, message);
        }
    }

    /// Gives a parked set a turn for attempts, after the backoff of its first pod. `backoff` may shorten that.
    pub fn wake_parked_set(&mut self, id: ParkedSetId, backoff: impl FnOnce(Duration) -> Duration) {
        let Some(first) = self.parked.get(id).and_then(|set| self.by_key.get(set.first_pod())) else { return };
        let until = first.attempted + backoff(first.backoff());
        // A nominated pod has room kept for it, so it is likely to be placed, and other pods may be waiting for that.
        let line = if first.unplaced().pod().nominated_node.is_some() { Line::Main } else { Line::Retries };
        self.parked.set_state(id, ParkedSetState::Woken);
        self.give_parked_set_turn(id, line, Stage::Delayed(until));
    }

    // Gangs that wait

    /// Records the waiting gang that a pod belongs to, if any. A gang that the pod leaves is retried without it.
    pub fn set_gang(&mut self, key: &Key, mark: Option<&Mark>) {
        if self.by_key.get(key).is_none_or(|pod| pod.gang.as_deref() == mark) {
            return;
        }
        if let Some(other) = self.leave_gang(key) {
            self.retry_soon(&other);
        }
        if let Some((pod, mark)) = self.by_key.get_mut(key).zip(mark) {
            pod.gang = Some(Box::new(mark.clone()));
            self.gangs.by_mark.entry(mark.clone()).or_default().members.insert(key.clone());
        }
    }

    /// Removes a pod from its waiting gang. Returns a member that remains.
    pub fn leave_gang(&mut self, key: &Key) -> Option<Key> {
        self.hold_node(key, None);
        let mark = self.by_key.get_mut(key)?.gang.take()?;
        self.gangs.remove_member(&mark, key)
    }

    pub fn retry_gang_soon(&mut self, mark: &Mark) {
        if let Some(member) = self.gangs.by_mark.get(mark).and_then(|gang| gang.members.first().cloned()) {
            self.retry_soon(&member);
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

    /// Gives a pod a message for its status, and queues the write. Returns whether its reasons differ from the last
    /// message's.
    pub fn set_message(&mut self, key: &Key, message: &Message) -> bool {
        let is_new = self.by_key.get_mut(key).is_some_and(|pod| pod.status.set_message(message, self.now));
        self.queue_status(key);
        is_new
    }

    /// Sets or clears a pod's nomination. The next cycle sees it, without waiting for the write.
    pub fn nominate(&mut self, key: &Key, node: Option<&str>) {
        let Some(pod) = self.by_key.get_mut(key) else { return };
        pod.status.nominate(&pod.observed.object, node);
        self.cluster.apply(pod.unplaced());
        self.queue_status(key);
    }

    /// Reports an attempt that left a pod without a node, and sets its message. Returns whether the message's reasons
    /// are new.
    pub fn end_attempt(&mut self, key: &Key, result: AttemptResult, message: &Message, started: Uptime) -> bool {
        let Some(pod) = self.by_key.get_mut(key) else { return false };
        let object = pod.observed.object.clone();
        pod.failing_since = (result == AttemptResult::Error).then(|| pod.failing_since.unwrap_or(self.now));
        if pod.failing_since.is_some_and(|since| self.now >= since + NOMINATION_ERROR_TIMEOUT) {
            self.nominate(key, None);
        }
        self.report_attempt(&object, result, started);
        self.set_message(key, message)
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

    /// Queues a pod for a write of its status, if it needs one.
    pub fn queue_status(&mut self, key: &Key) {
        let Some(status) = self.by_key.get_mut(key).map(|pod| &mut pod.status) else { return };
        if status.is_urgent() {
            self.outbox.queue_status(key, StatusCause::Urgent, self.now);
        } else if status.needs_write() && !status.is_queued {
            status.is_queued = true;
            let cause = if status.is_caused_by_tenant() { StatusCause::TenantsMessage } else { StatusCause::Message };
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
                    if let Some(undoing) = self.volumes.undo_again(&key) {
                        self.queue_undoing(&key, undoing);
                    }
                }
                FailedWrite::Release(key) => {
                    if let Some(release) = self.claims.release_again(&key) {
                        self.queue_undoing(&key, release);
                    }
                }
            }
        }
        while let Some(turn) = self.outbox.next_status_turn(self.now) {
            let mut request = None;
            if let Some(pod) = self.by_key.get_mut(&turn.pod) {
                if turn.is_routine() {
                    pod.status.is_queued = false;
                }
                if let Some(message) = pod.status.take_event() {
                    let event = PodEvent::FailedScheduling { pod: pod.observed.object.clone(), message };
                    self.outbox.queue_event(event, self.now);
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
        // Only a write that made no new version needs handling here. The watch settles the others when it shows a later
        // one.
        let pod = self.by_key.get_mut(&write.pod).filter(|pod| pod.observed.version == write.version);
        let Some(pod) = pod.filter(|_| !matches!(result, Ok(true))) else { return };
        if pod.status.end_write_without_version(result.is_err()) {
            self.outbox.retry_later(FailedWrite::Status(write.pod.clone()), self.now);
        } else {
            self.queue_status(&write.pod);
        }
    }
}
