//! Watches a history, and panics when wasched breaks a promise.
//!
//! - Each decision equals the one with reuse off and keeps every rule (`decisions`), and evicts nobody in vain
//!   (`decisions`, `evictions`).
//! - No write of ours overfills a node or a pool, or gives a volume to two claims (`room`).
//! - No pod is bound without its devices, and no device is given twice (`device_use`).
//! - A gang is placed whole, within its domain, and whenever it has room (`gang_decisions`). No member is bound before
//!   enough others can be (`gang_bindings`). Room is held for a bounded time, and never in vain (`held_room`).
//! - Once the cluster is at rest, no pending pod fits, conditions are true, and nothing stays reserved (`rest`).

mod decisions;
mod device_use;
mod evictions;
mod fit;
mod gang_bindings;
mod gang_decisions;
mod gang_fit;
mod held_room;
mod rest;
mod room;
mod snapshot;

use std::collections::BTreeMap;

use serde_json::Value;
use wasched_cluster::{Effect, Key, Object, kind};
use wasched_driver::{Answer, Report, Request, RequestId, VolumeWrite, WriteFailure};
use wasched_engine::{Nomination, Outcome, Pending, PendingKind, Spared, digest_of_reasons};

use self::evictions::Preemptions;
use self::gang_bindings::GangBindings;
use self::held_room::HeldRoom;
use self::room::{Room, Shown};
pub use self::snapshot::Snapshot;
use super::devices;
use super::gangs::{Gang, gang_of};
use super::network::Sent;
use super::objects::selected_node;
use super::policies::Policies;
use super::replica::Replica;
use super::server::{Change, Server, Version, first_version, is_terminating, key_of, uid_of, version_of};
use super::trace;
use super::world::World;

/// After so many failed writes, the driver leaves a pod's condition as it is until the next attempt.
const MOST_STATUS_TRIES: u32 = 8;

#[derive(Default)]
pub struct Checker {
    room: Room,
    /// For each version, the revision of the policies that were declared when it was written.
    policy_revisions: Vec<u32>,
    /// For each pod's name, its last placement.
    placements: BTreeMap<Key, Placement>,
    /// The placement that each request is part of. A late call outlives its pod's next placement.
    requests: BTreeMap<RequestId, Placement>,
    /// The members that the driver's present step has decided, and that have yet to be checked together.
    decided_members: Vec<(Value, Outcome)>,
    term: Term,
}

#[derive(Clone)]
struct Placement {
    pod_uid: String,
    shown: Shown,
    term: u32,
    awaits_volumes: bool,
    awaits_attachment: bool,
    /// The pod has been judged on its node again.
    is_confirmed: bool,
}

/// What a leader is answerable for only while it leads.
#[derive(Default)]
struct Term {
    number: u32,
    /// By the preemptor's UID.
    preemptions: BTreeMap<String, Preemptions>,
    /// By UID, each pod's last attempt.
    attempts: BTreeMap<String, Attempt>,
    /// The digest of the message of each attempt that left its pod pending.
    messages: Vec<u64>,
    failed_status_writes: BTreeMap<Key, u32>,
    /// Each claim and volume that this leader has reserved, with its kind and the pod's UID, unless undoing was denied.
    reserved: BTreeMap<Key, (&'static str, String)>,
    gang_bindings: GangBindings,
    held_room: HeldRoom,
    /// How many messages there were when held room last changed.
    messages_before_hold: usize,
}

struct Attempt {
    /// Where its message is among the term's.
    index: usize,
    spared: Spared,
}

impl Checker {
    pub fn end_term(&mut self) {
        self.term = Term { number: self.term.number + 1, ..Term::default() };
    }

    pub fn note_change(&mut self, version: Version, change: &Change, declared: &Policies) {
        self.room.note_change(version, change);
        self.policy_revisions.push(declared.revision);
    }

    pub fn note_request(&mut self, Sent { id, request }: &Sent, replica: &Replica, world: &mut World) {
        self.term.gang_bindings.note_request(*id, request);
        match &**request {
            Request::Bind { pod, node, annotations, .. } => {
                // A pod that waits only for our writes to its ResourceClaims is bound as it was decided.
                let has_only_devices = !pod.pod().resource_claims.is_empty() && pod.pod().claims.is_empty();
                let placement = &self.placements[pod.key()];
                if gang_of(&pod.to_json()).is_some() {
                    // Members are judged again in a step each, and bound together after the last of those.
                    let has_waited = placement.awaits_volumes || placement.awaits_attachment;
                    assert!(!has_waited || placement.is_confirmed, "{} is not judged after its wait", pod.key());
                } else if !has_only_devices || placement.awaits_attachment {
                    let state = Snapshot::of(replica.driver.cluster()).state(&replica.policies);
                    decisions::check_binding(&pod.to_json(), node, annotations, &state.without_held_room());
                }
                self.requests.insert(*id, self.placements[pod.key()].clone());
            }
            Request::WriteVolumes(pod, _) => drop(self.requests.insert(*id, self.placements[pod].clone())),
            Request::ReserveClaims(pod, _) => drop(self.requests.insert(*id, self.placements[pod.key()].clone())),
            Request::ReleaseClaims(..) | Request::Deallocate(..) => {}
            Request::Evict { preemptor, victims, .. } => self.preemptions_of(preemptor).note_request(*id, victims),
            Request::Status(write) if write.is_fence => world.count("binding is fenced"),
            Request::Status(write) if matches!(write.nomination, Some(Some(_))) => {
                let pod = replica.driver.cluster().get(kind::POD, &write.pod);
                assert!(
                    !pod.is_some_and(|pod| held_room::holds_room(pod)),
                    "the held room of {} is written",
                    write.pod
                );
            }
            Request::Status(_) | Request::UndoVolumes(..) | Request::Event(_) => {}
        }
    }

    pub fn note_answer(&mut self, Sent { id, request }: &Sent, answer: &Answer) {
        self.term.gang_bindings.note_answer(*id);
        match (&**request, answer) {
            (Request::Evict { preemptor, .. }, Answer::Evicted(evictions)) => {
                self.preemptions_of(preemptor).note_answer(*id, evictions)
            }
            (Request::UndoVolumes(_, writes), Answer::Undone(results)) => {
                for (write, result) in writes.iter().zip(results) {
                    if result.as_ref().is_err_and(|error| error.failure == WriteFailure::Denied) {
                        self.term.reserved.remove(write.after.key());
                    }
                }
            }
            (Request::ReleaseClaims(_, releases), Answer::Claims(results)) => {
                for (release, result) in releases.iter().zip(results) {
                    if result.as_ref().is_err_and(|error| error.failure == WriteFailure::Denied) {
                        self.term.reserved.remove(release.claim.key());
                    }
                }
            }
            (Request::Status(write), Answer::Status(Err(_))) => {
                *self.term.failed_status_writes.entry(write.pod.clone()).or_default() += 1
            }
            _ => {}
        }
    }

    /// `before` is the driver's cluster before the step that made the report.
    pub fn check_report(&mut self, report: &Report, before: Option<&Snapshot>, replica: &Replica, world: &mut World) {
        match report {
            Report::Decided { pod, spared, decision } => {
                world.note(format_args!("{} is decided: {}", pod.key(), trace::outcome(&decision.outcome)));
                count_decision(&decision.outcome, spared, world);
                let before = before.expect("only a step decides");
                self.check_decision(pod, spared, &decision.outcome, before, replica, world);
            }
            Report::Gang(_) => self.check_members(before, replica, world),
            Report::Rechecked { pod, decision } => {
                world.note(format_args!("{} is judged again: {:?}", pod.key(), decision.outcome));
                if let Some(node) = decision.outcome.as_ref().filter(|_| gang_of(&pod.to_json()).is_some()) {
                    let state = before.expect("only a step judges").state(&replica.policies);
                    decisions::check_placement(&pod.to_json(), node, &state.without_held_room());
                    self.placements.entry(pod.key().clone()).and_modify(|placement| placement.is_confirmed = true);
                }
                world.count(if decision.outcome.is_some() {
                    "node confirmed after volumes"
                } else {
                    "node lost after volumes"
                });
            }
            _ => {}
        }
    }

    /// The driver has no more actions for now. `before` is as for [`check_report`](Self::check_report).
    pub fn check_actions(&mut self, before: Option<&Snapshot>, replica: &Replica, world: &mut World) {
        // A member that has a gate or lacks its PodGroup is decided alone, with no report about its gang.
        self.check_members(before, replica, world);
        if self.term.gang_bindings.has_begun() {
            let state = Snapshot::of(replica.driver.cluster()).state(&replica.policies);
            self.term.gang_bindings.check_begun(&state, |uid| self.room.was_bound(uid), world);
        }
    }

    /// Returns whether the driver's last step has changed what room is held.
    pub fn follow_held_room(&mut self, replica: &Replica, world: &mut World) -> bool {
        let has_changed = self.term.held_room.follow(replica, world);
        if has_changed {
            self.term.messages_before_hold = self.term.messages.len();
        }
        has_changed
    }

    fn check_members(&mut self, before: Option<&Snapshot>, replica: &Replica, world: &mut World) {
        let members = std::mem::take(&mut self.decided_members);
        let Some(((first, _), before)) = members.first().zip(before) else { return };
        let state = before.state(&replica.policies);
        self.room.check_is_held(&state, &world.server);
        gang_decisions::check_attempt(&members, &state, world);
        let placed = members.iter().filter(|(_, outcome)| outcome.node().is_some());
        let uids = Vec::from_iter(placed.map(|(pod, _)| uid_of(pod).to_owned()));
        if let Some(gang) = state.gang(first).filter(|_| !uids.is_empty()) {
            self.term.gang_bindings.note_placement(gang, uids);
        }
    }

    fn check_decision(
        &mut self,
        pod: &Object,
        spared: &Spared,
        outcome: &Outcome,
        before: &Snapshot,
        replica: &Replica,
        world: &mut World,
    ) {
        let server = &world.server;
        let policies = &replica.policies;
        let required_revision = self.policy_revisions[first_version(pod.uid()) - 1];
        assert!(
            policies.revision >= required_revision,
            "{} is judged without a policy that is older than it",
            pod.key()
        );
        decisions::check_same(outcome, &before.decide_afresh(pod, spared, policies, server.unix_second()));
        let json = pod.to_json();
        if gang_of(&json).is_some() {
            self.decided_members.push((json, outcome.clone()));
        } else {
            let state = before.state(policies);
            self.room.check_is_held(&state, server);
            decisions::check_rules(&json, outcome, &state);
            if let Outcome::Pending(Pending { nomination: Nomination::Node { victims, .. }, .. }) = outcome {
                gang_decisions::check_victims_gangs(victims, &state, world);
            }
        }

        self.term
            .attempts
            .insert(pod.uid().into(), Attempt { index: self.term.messages.len(), spared: spared.clone() });
        match outcome {
            Outcome::Placed(placed) => {
                let awaits_attachment = placed
                    .effects
                    .iter()
                    .filter_map(Effect::on_resource_claim)
                    .any(|effect| effect.allocation.contains("bindingConditions"));
                let [nodes, pods, claims] =
                    [kind::NODE, kind::POD, kind::CLAIM].map(|kind| replica.shown_up_to(kind, &world.server));
                let shown = Shown { nodes, pods, claims };
                let is_on_storage =
                    |effect: &Effect| matches!(effect, Effect::SelectNodeForClaim { .. } | Effect::BindVolume { .. });
                let placement = Placement {
                    pod_uid: pod.uid().into(),
                    shown,
                    term: self.term.number,
                    awaits_volumes: placed.effects.iter().any(is_on_storage),
                    awaits_attachment,
                    is_confirmed: false,
                };
                self.placements.insert(pod.key().clone(), placement);
            }
            Outcome::Pending(pending) => {
                self.term.messages.push(digest_of_reasons(&pending.message));
                if let Nomination::Node { node, .. } = &pending.nomination {
                    self.preemptions_of(pod).check_another(pod, node, before);
                }
            }
        }
    }

    /// A call of this request has made the server's latest change.
    pub fn check_write(&mut self, Sent { id, request }: &Sent, world: &mut World) {
        let server = &world.server;
        let change = server.log().last().expect("a call has written");
        let after = change.after.as_deref();
        let what = match &**request {
            Request::Bind { .. } => {
                let pod = after.expect("a binding keeps its pod");
                self.room.check_binding(pod, self.requests[id].shown, server);
                device_use::check_binding(pod, server);
                match devices::claims_of(pod).next() {
                    _ if self.completes_earlier_leaders_gang(pod, server) => "gang is completed by a later leader",
                    Some(_) => "pod is bound with devices",
                    None => "pod is bound",
                }
            }
            Request::ReserveClaims(..)
                if change.before.as_deref().is_some_and(|claim| claim["status"]["allocation"].is_object()) =>
            {
                "pod joins a shared claim"
            }
            Request::ReserveClaims(..) => {
                let placement = &self.requests[id];
                if placement.term == self.term.number {
                    self.term.reserved.insert(change.key.clone(), (change.kind, placement.pod_uid.clone()));
                }
                let has_rival = device_use::check_allocation(after.expect("an allocation keeps its claim"), server);
                if has_rival { "device is taken from under us" } else { "device is given to a claim" }
            }
            Request::ReleaseClaims(..) | Request::Deallocate(..) => "reservation of a claim is undone",
            Request::WriteVolumes(..) => {
                room::check_storage_write(change);
                self.room.note_reservation(change);
                let placement = &self.requests[id];
                if placement.term == self.term.number {
                    self.term.reserved.insert(change.key.clone(), (change.kind, placement.pod_uid.clone()));
                }
                let node = after.and_then(selected_node);
                node.inspect(|node| self.room.check_pool(node, placement.shown, server));
                if node.is_some() { "node is selected for a claim" } else { "volume is given to a claim" }
            }
            Request::UndoVolumes(_, writes) if writes.iter().any(|write| is_fence_of(write, change)) => {
                "write to storage is fenced"
            }
            Request::UndoVolumes(..) => {
                room::check_storage_write(change);
                "write to storage is undone"
            }
            Request::Evict { preemptor, .. }
                if after.is_none_or(is_terminating) && !change.before.as_deref().is_some_and(is_terminating) =>
            {
                self.preemptions_of(preemptor).note_deletion(*id, change.before.clone().expect("the victim existed"));
                "victim is deleted"
            }
            Request::Evict { .. } | Request::Status(_) | Request::Event(_) => return,
        };
        world.count(what);
    }

    fn completes_earlier_leaders_gang(&self, pod: &Value, server: &Server) -> bool {
        let Some(gang) = Gang::stored(pod, server) else { return false };
        let term_of = |member: &Value| self.placements.get(&key_of(member)).map(|placement| placement.term);
        let terms = Vec::from_iter(gang.bound_members(server).filter_map(|member| term_of(member)));
        terms.len() == gang.minimum && terms.iter().any(|term| Some(*term) < term_of(pod))
    }

    /// A parked pod waits only for what refused it, so its condition need not be the latest truth. But it must be the
    /// outcome of the pod's last attempt, or of a later one for a like pod.
    pub fn check_rest(&self, replica: &Replica, world: &World) {
        for (pod, _) in self.check_nothing_is_left_to_do(replica, &world.server) {
            let attempt = &self.term.attempts[uid_of(&pod)];
            let said = rest::message_of(&pod);
            let is_recent = self.term.messages[attempt.index..].contains(&digest_of_reasons(said));
            let was_given_up = self.term.failed_status_writes.get(&key_of(&pod)) >= Some(&MOST_STATUS_TRIES);
            assert!(
                is_recent || was_given_up,
                "the condition of {} is older than its last attempt: {said:?}",
                key_of(&pod)
            );
        }
    }

    /// The safety net has had every parked pod attempted since the cluster came to rest.
    pub fn check_end(&self, replica: &Replica, world: &mut World) {
        for (pod, truth) in self.check_nothing_is_left_to_do(replica, &world.server) {
            let said = rest::message_of(&pod);
            let is_true = digest_of_reasons(said) == digest_of_reasons(&truth);
            // Room that is newly held changes the truth, and wakes nobody.
            let predates_hold = self.term.attempts[uid_of(&pod)].index < self.term.messages_before_hold;
            assert!(
                is_true || predates_hold,
                "the condition of {} says {said:?}, and the truth is {truth:?}",
                key_of(&pod)
            );
            let is_held = self.term.held_room.is_held_for(&pod);
            assert_eq!(rest::says_room_is_held(&pod), is_held, "{} is misinformed about held room", key_of(&pod));
            world.count("pod is pending at the end");
            let is_partly_bound = |gang: Gang| (1..gang.minimum).contains(&gang.bound_members(&world.server).count());
            if Gang::stored(&pod, &world.server).is_some_and(is_partly_bound) {
                world.count("gang is partly bound at the end");
            }
        }
    }

    /// Returns the pods that are unschedulable, each with its true message.
    fn check_nothing_is_left_to_do(&self, replica: &Replica, server: &Server) -> Vec<(Value, String)> {
        rest::check_driver(&replica.driver, server);
        // A pod that another scheduler has bound keeps what was reserved for it.
        for (key, (kind, pod)) in self.term.reserved.iter().filter(|(_, (_, pod))| !self.room.was_bound(pod)) {
            let is_reserved = |object: &Value| rest::is_reserved(object) || devices::is_reserved_for(object, pod);
            assert!(!server.get(kind, key).is_some_and(|object| is_reserved(object)), "{key} stays reserved");
        }
        let cluster = Snapshot::of(replica.driver.cluster());
        let state = cluster.state(&replica.policies);
        held_room::check_could_fit(&state);
        let check = |pod: &Value| {
            if let Some(gang) = state.gang(pod) {
                assert!(!state.has_room_for(&gang), "gang {} is left pending, and has room", gang.key);
            } else if let Some(node) = state.node_with_room(pod).filter(|_| gang_of(pod).is_none()) {
                panic!("{} is left pending, and fits on {node}", key_of(pod));
            }
            let object = replica.driver.cluster().get(kind::POD, &key_of(pod)).expect("the driver has every pod");
            let spared = &self.term.attempts[uid_of(pod)].spared;
            let fresh = cluster.decide_afresh(object, spared, &replica.policies, server.unix_second());
            (pod.clone(), rest::check_pending_pod(pod, fresh))
        };
        rest::pending_pods(server).filter(|pod| !state.is_held(pod)).map(check).collect()
    }

    fn preemptions_of(&mut self, pod: &Object) -> &mut Preemptions {
        self.term.preemptions.entry(pod.uid().into()).or_default()
    }
}

/// An undo changes the very version that its write named only to fence that write.
fn is_fence_of(write: &VolumeWrite, change: &Change) -> bool {
    change.before.as_deref().is_some_and(|before| *version_of(before) == *write.version)
}

fn count_decision(outcome: &Outcome, spared: &Spared, world: &mut World) {
    world.count(match outcome {
        Outcome::Placed(_) => "decision: placed",
        Outcome::Pending(pending) => match pending.kind {
            _ if matches!(pending.nomination, Nomination::Node { .. }) => "decision: preempt",
            PendingKind::Unschedulable if *spared != Spared::Nowhere => "decision: unschedulable, with nodes spared",
            PendingKind::Unschedulable => "decision: unschedulable",
            PendingKind::Gated | PendingKind::Unsupported => "decision: gated",
            PendingKind::AwaitsGang => "decision: awaits its gang",
            PendingKind::PolicyNotLoaded => "decision: policy is not loaded",
            PendingKind::PolicyFailed => "decision: policy failed",
        },
    });
}
