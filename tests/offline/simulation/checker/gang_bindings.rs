//! Holds the first binding of each placed gang against the other members' bindings and writes, within one leader's term.
//!
//! Later bindings of one attempt are excused, since members can be deleted while those are retried.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use wasched_cluster::{Key, kind};
use wasched_driver::{Request, RequestId};

use super::fit::State;
use crate::simulation::devices;
use crate::simulation::gangs::Gang;
use crate::simulation::objects::{claims_of, volume_of};
use crate::simulation::server::{Server, key_of, uid_of};
use crate::simulation::world::World;

/// The members that one attempt has placed.
struct Attempt {
    gang: Gang,
    uids: Vec<String>,
}

#[derive(Default)]
pub struct GangBindings {
    /// The attempts of which no binding has been sent.
    unsent: Vec<Attempt>,
    /// Those whose first binding is among the driver's present actions.
    begun: Vec<Attempt>,
    /// The UIDs of the members for which a binding has been sent since they were last placed.
    sent: BTreeSet<String>,
    /// The pod of each write to volumes or ResourceClaims that has no answer yet.
    writes: BTreeMap<RequestId, Key>,
}

impl GangBindings {
    pub fn note_placement(&mut self, gang: Gang, uids: Vec<String>) {
        self.unsent.iter_mut().for_each(|earlier| earlier.uids.retain(|uid| !uids.contains(uid)));
        self.sent.retain(|uid| !uids.contains(uid));
        self.unsent.push(Attempt { gang, uids });
    }

    pub fn note_request(&mut self, id: RequestId, request: &Request) {
        match request {
            Request::WriteVolumes(pod, _) => drop(self.writes.insert(id, pod.clone())),
            Request::ReserveClaims(pod, _) => drop(self.writes.insert(id, pod.key().clone())),
            Request::Bind { pod, .. } => {
                self.sent.insert(pod.uid().into());
                self.begun
                    .extend(self.unsent.extract_if(.., |attempt| attempt.uids.iter().any(|uid| uid == pod.uid())));
            }
            _ => {}
        }
    }

    pub fn note_answer(&mut self, id: RequestId) {
        self.writes.remove(&id);
    }

    pub fn has_begun(&self) -> bool {
        !self.begun.is_empty()
    }

    /// The driver has no more actions for now. `is_bound` tells by its UID whether the API server has given a pod a node.
    pub fn check_begun(&mut self, state: &State, is_bound: impl Fn(&str) -> bool, world: &mut World) {
        for Attempt { gang, uids } in std::mem::take(&mut self.begun) {
            let key = &gang.key;
            let mut members = state.running_members(&gang);
            members.retain(|member| is_bound(uid_of(member)) || self.sent.contains(uid_of(member)));
            let count = members.len();
            assert!(count >= gang.minimum, "gang {key} is being bound with {count} of {} members", gang.minimum);

            members.retain(|member| !is_bound(uid_of(member)) && uids.iter().any(|uid| uid == uid_of(member)));
            for member in &members {
                let is_writing = self.writes.values().any(|pod| *pod == key_of(member));
                let is_ready = !is_writing && has_claims_ready(member, state, &world.server);
                assert!(is_ready, "gang {key} is being bound before the claims of {} are ready", key_of(member));
            }
            if members.len() > 1 && members.iter().any(|member| claims_of(member).next().is_some()) {
                world.count("gang is bound with volumes");
            }
            if members.len() > 1 && members.iter().any(|member| devices::claims_of(member).next().is_some()) {
                world.count("gang is bound with devices");
            }
        }
    }
}

/// The API server's log counts, since a member that it has just deleted has lost its reservations there.
fn has_claims_ready(member: &Value, state: &State, server: &Server) -> bool {
    let is_bound = |key: Key| state.claims.iter().any(|claim| key_of(claim) == key && volume_of(claim).is_some());
    let was_reserved = |key: Key| {
        let changes = server.log().iter().filter(|change| change.kind == kind::RESOURCE_CLAIM && change.key == key);
        let mut versions = changes.filter_map(|change| change.after.as_deref());
        versions.any(|claim| devices::is_reserved_for(claim, uid_of(member)) && devices::is_attached(claim))
    };
    claims_of(member).all(is_bound) && devices::claims_of(member).all(was_reserved)
}
