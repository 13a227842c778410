//! Takes pods from one state to the next, and keeps the cluster, the queue and the outbox in step with that.
//!
//! It calls no policy. [`PodState`] has the diagram.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use wasched_cluster::{Cluster, Key, Object, kind};
use wasched_engine::{Pending, PendingKind, Placement, Scope, Spared};
use wasched_sandbox::printable;

use crate::action::{AttemptResult, PodEvent, Report, Request, StatusWrite};
use crate::event::{Evictions, Observed, WriteError, WriteFailure};
use crate::outbox::{Outbox, Retry};
use crate::parked::{GroupState, Parked};
use crate::pod::{Assumed, FIRST_BACKOFF, LONGEST_BACKOFF, Pod, PodState};
use crate::queue::{GroupId, Line, Place, Queue, Stage, Turn, queue_order};
use crate::signature::annotations_to_bind;
use crate::status::Message;
use crate::time::Uptime;
use crate::volumes::{Volumes, claim_effects, is_to_storage};

/// How many pods are in each condition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Census {
    /// Those that wait only for their turn.
    pub active: usize,
    /// Those that wait for a backoff, for victims, or for their namespace's share of time.
    pub backing_off: usize,
    /// Those that are parked, apart from the gated.
    pub unschedulable: usize,
    /// Those with scheduling gates.
    pub gated: usize,
    /// Those that wait for their volumes.
    pub provisioning: usize,
    /// Those whose binding is not settled.
    pub binding: usize,
    /// Parked pods, by each policy that is in their way and by their profile.
    pub by_obstacle: BTreeMap<(String, String), usize>,
    /// Pods that wait for a policy that is not loaded, by that policy.
    pub held: BTreeMap<String, usize>,
}

pub struct Lifecycle<'a> {
    pub cluster: &'a mut Cluster,
    pub now: Uptime,
    pub queue: Queue,
    pub parked: Parked,
    pub volumes: Volumes,
    pub outbox: Outbox,
    pods: HashMap<Key, Pod>,
    evicting: BTreeSet<Key>,
    provisioning: BTreeSet<Key>,
    binding: usize,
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
            outbox: Outbox::default(),
            pods: HashMap::default(),
            evicting: BTreeSet::new(),
            provisioning: BTreeSet::new(),
            binding: 0,
            arrivals: 0,
        }
    }

    pub fn pod(&self, key: &Key) -> Option<&Pod> {
        self.pods.get(key)
    }

    pub fn pod_mut(&mut self, key: &Key) -> Option<&mut Pod> {
        self.pods.get_mut(key)
    }

    pub fn provisioning(&self) -> &BTreeSet<Key> {
        &self.provisioning
    }

    /// Whether a request of ours may yet take up room.
    pub fn has_unsettled_placements(&self) -> bool {
        self.binding > 0 || self.volumes.is_busy()
    }

    pub fn census(&self) -> Census {
        let (active, backing_off) = self.queue.pod_counts();
        let mut census = Census {
            active,
            backing_off,
            provisioning: self.provisioning.len(),
            binding: self.binding,
            ..Census::default()
        };
        for group in self.parked.groups() {
            let pods = group.members.len();
            *if group.kind == PendingKind::Gated { &mut census.gated } else { &mut census.unschedulable } += pods;
            for policy in &group.policies {
                *census.by_obstacle.entry((policy.clone(), group.profile.to_string())).or_default() += pods;
                if group.kind == PendingKind::PolicyNotLoaded {
                    *census.held.entry(policy.clone()).or_default() += pods;
                }
            }
        }
        census
    }

    // What the watch shows

    /// `is_ours` says that this version is for this scheduler to place.
    pub fn observe_pod(&mut self, observed: Observed, is_ours: bool) {
        let object = observed.object.clone();
        let known = self.pods.get(object.key()).filter(|pod| pod.observed.object.uid() == object.uid());
        match known {
            // A list repeats what is known, and must not take back a placement.
            Some(pod) if pod.observed.version == observed.version => {}
            Some(_) if is_ours => self.observe_pending_again(observed),
            _ => {
                self.forget(object.key(), known.and(object.node_name()));
                self.cluster.apply(object);
                if is_ours {
                    self.enter(observed);
                }
            }
        }
        self.resume_preemptors();
    }

    pub fn observe_pod_deleted(&mut self, key: &Key) {
        self.forget(key, None);
        self.cluster.remove(kind::POD, key);
        self.resume_preemptors();
    }

    fn enter(&mut self, observed: Observed) {
        self.arrivals += 1;
        let key = observed.object.key().clone();
        let rank = (queue_order(&observed.object), self.arrivals);
        self.pods.insert(key.clone(), Pod::new(observed, rank, self.now));
        self.enqueue(&key, Line::Main, Stage::Due);
    }

    fn observe_pending_again(&mut self, observed: Observed) {
        let key = observed.object.key().clone();
        let Some(pod) = self.pods.get_mut(&key) else { return };
        pod.status.observe(&observed);
        let old = std::mem::replace(&mut pod.observed, observed);
        let was_gated = !old.object.pod().scheduling_gates.is_empty();
        if was_gated {
            pod.since = self.now;
        }
        match pod.state {
            PodState::Binding(_) => self.void_binding(&key),
            // It is judged again, as it then is, before it is bound.
            PodState::Provisioning(_) => {}
            PodState::Queued | PodState::Parked(_) | PodState::Evicting(_) => {
                let is_edited = self.cluster.apply(pod.unplaced()) || old.problem != pod.observed.problem;
                if was_gated {
                    // It is as good as new, and a read of the policies that has begun already does not serve it.
                    self.enqueue(&key, Line::Main, Stage::Due);
                } else if is_edited {
                    self.hurry(&key);
                }
            }
        }
        self.queue_status(&key);
    }

    /// The pod needs no node any more. `node` is the one that it has got, if any.
    fn forget(&mut self, key: &Key, node: Option<&str>) {
        let state = self.set_state(key, PodState::Queued);
        let Some(pod) = self.pods.remove(key) else { return };
        match state {
            Some(PodState::Provisioning(_)) if node.is_some() => self.volumes.keep(key),
            Some(PodState::Provisioning(_)) => self.abandon_volumes(key),
            Some(PodState::Binding(assumed)) if node == Some(&assumed.placement.node) => {
                let Placement { node, feasible, .. } = assumed.placement;
                tracing::debug!(pod = %key, node, feasible, attempts = pod.attempts, "scheduled");
                self.report_attempt(&pod.observed.object, AttemptResult::Scheduled, assumed.started);
                self.outbox.report(Report::Bound { attempts: pod.attempts, waited: self.now - pod.since });
                self.outbox.queue_event(PodEvent::Scheduled { pod: pod.observed.object, node }, self.now);
            }
            _ => {}
        }
    }

    /// Takes back all that was assumed, and knows no more than the watches have shown.
    pub fn forget_own_work(&mut self) {
        let mut pods: Vec<_> = self.pods.iter().map(|(key, pod)| (pod.rank, key.clone())).collect();
        pods.sort_unstable();
        for (_, key) in pods {
            self.unplace(&key);
            let Some(pod) = self.pods.remove(&key) else { continue };
            self.cluster.apply(pod.observed.object.clone());
            self.enter(pod.observed);
        }
        self.volumes.revert_all(self.cluster);
        self.outbox.abandon_requests();
    }

    // Queueing and parking

    /// Moves a pod to `new`, and out of the queue, group or count that its old state had it in. Returns the old state.
    pub fn set_state(&mut self, key: &Key, new: PodState) -> Option<PodState> {
        let pod = self.pods.get_mut(key)?;
        let old = std::mem::replace(&mut pod.state, new);
        self.queue.remove(&Turn::Pod(key.clone()));
        match &old {
            PodState::Parked(group) if self.parked.leave(*group, pod.rank, key) => {
                drop(self.queue.remove(&Turn::Group(*group)))
            }
            PodState::Queued | PodState::Parked(_) => {}
            PodState::Evicting(_) => drop(self.evicting.remove(key)),
            PodState::Provisioning(_) => drop(self.provisioning.remove(key)),
            PodState::Binding(_) => self.binding -= 1,
        }
        match &pod.state {
            PodState::Queued | PodState::Parked(_) => {}
            PodState::Evicting(_) => drop(self.evicting.insert(key.clone())),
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
        if let Some(pod) = self.pods.get(key) {
            self.queue
                .push(Turn::Pod(key.clone()), Place { namespace: key.namespace.clone(), rank: pod.rank, line, stage });
        }
    }

    pub fn give_group_turn(&mut self, id: GroupId, line: Line, stage: Stage) {
        if let Some((rank, first)) = self.parked.group(id).map(|group| group.first()) {
            self.queue.push(Turn::Group(id), Place { namespace: first.namespace.clone(), rank: *rank, line, stage });
        }
    }

    pub fn back_off(&mut self, key: &Key) {
        if let Some(until) = self.pods.get(key).map(|pod| pod.attempted + pod.backoff()) {
            self.enqueue(key, Line::Retries, Stage::Delayed(until));
        }
    }

    /// Brings back a pod that is parked or backing off, with no more than the shortest backoff.
    fn hurry(&mut self, key: &Key) {
        let Some(pod) = self.pods.get(key) else { return };
        let soon = pod.attempted + pod.backoff().min(FIRST_BACKOFF);
        match (&pod.state, self.queue.stage(&Turn::Pod(key.clone()))) {
            (PodState::Parked(_), _) => self.enqueue(key, Line::Retries, Stage::Delayed(soon)),
            (PodState::Queued, Some(Stage::Delayed(until))) if soon < until => {
                self.enqueue(key, Line::Retries, Stage::Delayed(soon))
            }
            _ => {}
        }
    }

    /// Brings back the pods that a change of policies bears on.
    pub fn hurry_all_in(&mut self, scopes: &[&Scope]) {
        let covered = self.pods.iter().filter(|(_, pod)| scopes.iter().any(|scope| scope.covers(&pod.observed.object)));
        for key in Vec::from_iter(covered.map(|(key, _)| key.clone())) {
            self.hurry(&key);
        }
    }

    pub fn park(&mut self, object: &Object, pending: &Pending) -> Option<GroupId> {
        let rank = self.pods.get(object.key())?.rank;
        let group = self.parked.join(object, rank, pending, self.now, self.cluster.tick());
        self.set_state(object.key(), PodState::Parked(group));
        Some(group)
    }

    /// The attempt that parked a pod in `into` stands for the pods of `from` too. Returns to how many that is news.
    pub fn share_attempt(&mut self, from: GroupId, into: GroupId, message: &Message) -> u32 {
        self.queue.remove(&Turn::Group(from));
        let mut news = 0;
        for key in self.parked.merge(from, into, self.now) {
            self.pods.get_mut(&key).into_iter().for_each(|pod| pod.state = PodState::Parked(into));
            news += u32::from(self.tell(&key, message));
        }
        news
    }

    /// Has a group's pods attempted, once the first of them has waited for `backoff` of its own.
    pub fn wake_group(&mut self, id: GroupId, backoff: impl FnOnce(Duration) -> Duration) {
        let Some(first) = self.parked.group(id).and_then(|group| self.pods.get(&group.first().1)) else { return };
        let until = first.attempted + backoff(first.backoff());
        // Room is being held for a nominated pod, so it is likely to be placed, and others may be waiting for that.
        let line = if first.unplaced().pod().nominated_node.is_some() { Line::Main } else { Line::Retries };
        self.parked.set_state(id, GroupState::Woken);
        self.give_group_turn(id, line, Stage::Delayed(until));
    }

    // Statuses

    /// Returns whether the message is news to the pod.
    pub fn tell(&mut self, key: &Key, message: &Message) -> bool {
        let is_news = self.pods.get_mut(key).is_some_and(|pod| pod.status.tell(message, self.now));
        self.queue_status(key);
        is_news
    }

    pub fn report_attempt(&mut self, pod: &Object, result: AttemptResult, started: Uptime) {
        let profile = pod.pod().scheduler_name.clone();
        self.outbox.report(Report::AttemptEnded { profile, result, duration: self.now - started });
    }

    fn queue_status(&mut self, key: &Key) {
        let Some(status) = self.pods.get_mut(key).map(|pod| &mut pod.status) else { return };
        if status.is_urgent() {
            self.outbox.queue_status(key, true, self.now);
        } else if status.is_behind() && !std::mem::replace(&mut status.is_in_line, true) {
            self.outbox.queue_status(key, false, self.now);
        }
    }

    /// Sends all requests that there is room for.
    pub fn send(&mut self) {
        while let Some(retry) = self.outbox.pop_retry(self.now) {
            match retry {
                Retry::Status(key) => self.queue_status(&key),
                Retry::Undoing(key) => {
                    self.volumes.undo_again(&key).into_iter().for_each(|undoing| self.queue_undoing(&key, undoing))
                }
            }
        }
        while let Some(turn) = self.outbox.next_status_turn(self.now) {
            let mut request = None;
            if let Some(pod) = self.pods.get_mut(&turn.pod) {
                pod.status.is_in_line &= !turn.is_routine();
                if let Some(message) = pod.status.take_event() {
                    self.outbox.queue_event(
                        PodEvent::FailedScheduling { pod: pod.observed.object.clone(), message },
                        self.now,
                    );
                }
                let is_placed = pod.is_placed();
                request = pod.status.begin_write(&pod.observed, is_placed).map(Request::Status);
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
        let pod = self.pods.get_mut(&write.pod).filter(|pod| pod.observed.version == write.version);
        let Some(pod) = pod.filter(|_| !matches!(result, Ok(true))) else { return };
        if pod.status.end_fruitless_write(result.is_err()) {
            self.outbox.retry_later(Retry::Status(write.pod.clone()), self.now);
        } else {
            self.queue_status(&write.pod);
        }
    }

    // Placing

    /// Has the cluster show a placement, and begins to make it true.
    pub fn place(&mut self, object: Arc<Object>, placement: Placement) {
        let key = object.key().clone();
        let mut committed = match placement.commit(self.cluster, &object) {
            Ok(committed) => committed,
            Err(error) => {
                let message = format!("the effects of placing it on {} cannot be applied: {error}", placement.node);
                return self.fail(&key, &message, self.now);
            }
        };
        if let Some(contested) = self.volumes.contested(&committed).cloned() {
            committed.revert(self.cluster);
            return self.fail(&key, &format!("{contested} is being changed for another pod"), self.now);
        }
        self.pods.get_mut(&key).into_iter().for_each(|pod| pod.status.forget_unwritten());
        let to_storage = committed.split_off(is_to_storage);
        let has_claim_effects = claim_effects(&placement).next().is_some();
        let assumed =
            Box::new(Assumed { placement, judged: object.clone(), committed, started: self.now, failure: None });
        if has_claim_effects {
            let request = self.volumes.begin(&key, to_storage);
            self.outbox.queue_placement(&key, object.pod().priority, request, self.now);
            self.set_state(&key, PodState::Provisioning(assumed));
        } else {
            self.bind(&key, assumed);
        }
    }

    pub fn bind(&mut self, key: &Key, assumed: Box<Assumed>) {
        let Some(Observed { object, version, .. }) = self.pods.get(key).map(|pod| pod.observed.clone()) else { return };
        let annotations = annotations_to_bind(&object, &assumed.placement);
        let priority = object.pod().priority;
        let request = Request::Bind { pod: object, version, node: assumed.placement.node.clone(), annotations };
        self.outbox.queue_placement(key, priority, request, self.now);
        self.set_state(key, PodState::Binding(assumed));
    }

    pub fn binding_failed(&mut self, key: &Key, version: &str, error: WriteError) {
        let Some(pod) = self.pods.get_mut(key).filter(|pod| *pod.observed.version == *version) else { return };
        let PodState::Binding(assumed) = &mut pod.state else { return };
        let message = binding_error(&assumed.placement, &error);
        let had_no_effect = matches!(error.failure, WriteFailure::Denied | WriteFailure::Deferred);
        assumed.failure = Some(error);
        if had_no_effect {
            self.void_binding(key);
        } else {
            // A write of the status forces a new version, which settles it.
            pod.status.fence(message);
            self.queue_status(key);
        }
    }

    /// It is now certain that the pod was not bound, and will not be by the request that was sent.
    fn void_binding(&mut self, key: &Key) {
        let Some(assumed) = self.unplace(key) else { return };
        let failure = assumed.failure.map(|error| (binding_error(&assumed.placement, &error), error.failure));
        let was_fenced = |message: &str| self.pods.get(key).is_some_and(|pod| pod.status.shows(message));
        match failure {
            Some((message, failure)) if failure != WriteFailure::Stale || was_fenced(&message) => {
                self.fail(key, &message, assumed.started);
            }
            // Somebody wrote to the pod while it was being judged.
            _ => {
                self.back_off(key);
                self.hurry(key);
            }
        }
    }

    pub fn end_volume_writes(&mut self, key: &Key, result: Result<(), WriteError>) {
        match (self.volumes.end_writes(key), result) {
            (Some(undoing), _) => self.queue_undoing(key, undoing),
            (None, Err(error)) => self.give_up_provisioning(key, &error.message),
            (None, Ok(())) => {}
        }
    }

    pub fn end_undoing(&mut self, key: &Key, results: Vec<Result<bool, WriteError>>) {
        if self.volumes.end_undoing(key, results, self.cluster) {
            self.outbox.retry_later(Retry::Undoing(key.clone()), self.now);
        }
    }

    pub fn give_up_provisioning(&mut self, key: &Key, why: &str) {
        if self.provisioning.contains(key)
            && let Some(assumed) = self.unplace(key)
        {
            self.abandon_volumes(key);
            self.fail(key, &format!("binding volumes for {} failed: {why}", assumed.placement.node), assumed.started);
        }
    }

    fn abandon_volumes(&mut self, key: &Key) {
        if let Some(undoing) = self.volumes.abandon(key) {
            self.queue_undoing(key, undoing);
        }
    }

    fn queue_undoing(&mut self, key: &Key, undoing: Request) {
        // Other pods may be waiting for these claims and volumes, so undoing goes first.
        self.outbox.queue_placement(key, i32::MAX, undoing, self.now);
    }

    /// Takes a pod out of its state, and off its node if it was placed. The caller must give it a turn.
    fn unplace(&mut self, key: &Key) -> Option<Box<Assumed>> {
        let (PodState::Provisioning(mut assumed) | PodState::Binding(mut assumed)) =
            self.set_state(key, PodState::Queued)?
        else {
            return None;
        };
        std::mem::take(&mut assumed.committed).revert(self.cluster);
        let pod = self.pods.get_mut(key)?;
        pod.status.forget_unwritten();
        // The watch may have shown a later version while the pod was placed.
        self.cluster.apply(pod.unplaced());
        Some(assumed)
    }

    /// Ends an attempt whose placement came to nothing.
    fn fail(&mut self, key: &Key, message: &str, started: Uptime) {
        let Some(object) = self.pods.get(key).map(|pod| pod.observed.object.clone()) else { return };
        let message = printable(message);
        self.report_attempt(&object, AttemptResult::Error, started);
        if self.tell(key, &Message::new(AttemptResult::Error, message.clone())) {
            tracing::warn!(pod = %key, error = message, "a placement was undone");
        }
        self.back_off(key);
    }

    // Preempting, as kube-scheduler does

    /// Holds room for a pod that has no node, or stops doing so, from the next cycle on.
    pub fn nominate(&mut self, key: &Key, node: Option<&str>) {
        let Some(pod) = self.pods.get_mut(key) else { return };
        pod.status.nominate(&pod.observed.object, node);
        self.cluster.apply(pod.unplaced());
        self.queue_status(key);
    }

    /// Where a pod may not preempt for now.
    pub fn spared(&mut self, key: &Key) -> Spared {
        let Some(pod) = self.pods.get_mut(key) else { return Spared::Nowhere };
        pod.preemptions.confirm(self.cluster, self.now);
        pod.preemptions.spared(self.now)
    }

    pub fn preempt(&mut self, preemptor: Arc<Object>, node: &str, mut victims: Vec<Arc<Object>>) {
        let key = preemptor.key().clone();
        let priority = preemptor.pod().priority;
        let names = Vec::from_iter(victims.iter().map(|victim| victim.key().to_string())).join(",");
        tracing::info!(pod = %key, node, victims = names, "preempting");

        let on_node = self.cluster.nominees().filter(|(row, _)| self.cluster.node(*row).name() == node);
        let rivals = on_node.flat_map(|(_, pods)| pods).map(|&slot| self.cluster.pod(slot));
        for rival in
            Vec::from_iter(rivals.filter(|rival| rival.pod().priority < priority).map(|rival| rival.key().clone()))
        {
            self.nominate(&rival, None);
            self.hurry(&rival);
        }
        self.nominate(&key, Some(node));

        victims.retain(|victim| {
            // A pod that only waits for its volumes loses its place, and not its life.
            let is_provisioning = self.provisioning.contains(victim.key());
            self.give_up_provisioning(victim.key(), "its place went to a pod of higher priority");
            !(is_provisioning || victim.is_terminating() && victim.pod().preempted)
        });
        if !victims.is_empty() {
            self.pods.get_mut(&key).into_iter().for_each(|pod| pod.preemptions.begin(node, self.now));
            let request = Request::Evict { preemptor, node: node.to_owned(), victims: victims.clone() };
            self.outbox.queue_placement(&key, priority, request, self.now);
        }
        self.set_state(&key, PodState::Evicting(victims));
        // In case a victim leaves in a way that does not show as a preemption.
        self.give_turn(&key, Line::Main, Stage::Delayed(self.now + LONGEST_BACKOFF));
        self.resume_preemptors();
    }

    /// The victim as the cluster now shows it, unless it is gone.
    pub fn find_victim(&self, victim: &Object) -> Option<&Arc<Object>> {
        self.cluster.get(kind::POD, victim.key()).filter(|shown| shown.uid() == victim.uid())
    }

    /// Queues the preemptors whose victims are all gone, or shown to be going.
    fn resume_preemptors(&mut self) {
        let is_going = |victim: &Arc<Object>| {
            self.find_victim(victim).is_none_or(|shown| shown.is_terminating() && shown.pod().preempted)
        };
        let is_done =
            |key: &&Key| matches!(&self.pods[*key].state, PodState::Evicting(victims) if victims.iter().all(is_going));
        for key in Vec::from_iter(self.evicting.iter().filter(is_done).cloned()) {
            self.enqueue(&key, Line::Main, Stage::Due);
        }
    }

    pub fn end_evictions(&mut self, preemptor: &Arc<Object>, node: &str, evictions: Evictions) {
        let Evictions { deleted, failed, untouched } = evictions;
        let key = preemptor.key();
        let is_denial = |error: &WriteError| error.failure == WriteFailure::Denied;
        for (victim, error) in &failed {
            let next = if is_denial(error) { "trying other nodes" } else { "trying again" };
            tracing::warn!(pod = %key, victim = %victim.key(), %error, "cannot evict; {next}");
        }
        for victim in deleted.iter().cloned() {
            let event = PodEvent::Preempted { victim, preemptor: preemptor.clone(), node: node.to_owned() };
            self.outbox.queue_event(event, self.now);
        }
        let Some(pod) = self.pods.get_mut(key).filter(|pod| pod.observed.object.uid() == preemptor.uid()) else {
            return;
        };
        deleted.iter().for_each(|victim| pod.preemptions.forget_unconfirmed(victim));
        if deleted.is_empty() {
            let unclear = failed.iter().filter(|(_, error)| error.failure == WriteFailure::Unknown);
            pod.preemptions.cancel(node, unclear.map(|(victim, _)| victim.clone()));
        }
        if failed.iter().any(|(_, error)| is_denial(error)) {
            pod.preemptions.refused(node, self.now);
        }
        if let PodState::Evicting(victims) = &mut pod.state
            && !failed.is_empty()
        {
            let staying = Vec::from_iter(failed.iter().map(|(victim, _)| victim).chain(&untouched));
            victims.retain(|victim| staying.iter().all(|other| other.key() != victim.key()));
            // Were it resumed as soon as the others have left, it would repeat the failed request without a pause.
            self.evicting.remove(key);
            let until = pod.attempted + pod.backoff();
            self.give_turn(key, Line::Retries, Stage::Delayed(until));
        }
    }
}

fn binding_error(placement: &Placement, error: &WriteError) -> String {
    format!("binding to {} failed: {error}", placement.node)
}
