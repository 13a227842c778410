//! Follows the room that the driver holds for a waiting gang, within one leader's term.

use std::time::Duration;

use serde_json::Value;
use wasched_cluster::{Cluster, Key, Object, kind};
use wasched_driver::Uptime;

use super::fit::State;
use super::gang_fit::Seat;
use super::snapshot::Snapshot;
use crate::simulation::gangs::{HOLDS_ROOM, gang_of};
use crate::simulation::replica::Replica;
use crate::simulation::server::{annotation, nomination_of};
use crate::simulation::world::World;

/// How long after its time a hold may be seen: the driver may be reading the policies.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct HeldRoom {
    /// The gang that holds room, and since when.
    holder: Option<(Key, Uptime)>,
    /// Each member that holds room, with its node.
    seats: Vec<(Key, Option<String>)>,
}

pub fn holds_room(pod: &Object) -> bool {
    pod.annotations().get(HOLDS_ROOM).is_some()
}

/// The object without what the driver lays over a member that holds room.
pub fn without_hold(object: &Object) -> Object {
    if !holds_room(object) {
        return object.clone();
    }
    let mut json = object.to_json();
    json["metadata"]["annotations"].as_object_mut().and_then(|annotations| annotations.remove(HOLDS_ROOM));
    json["status"].as_object_mut().and_then(|status| status.remove("nominatedNodeName"));
    Object::from_json(json).unwrap()
}

impl HeldRoom {
    pub fn is_held_for(&self, pod: &Value) -> bool {
        self.holder.as_ref().is_some_and(|(gang, _)| gang_of(pod).as_ref() == Some(gang))
    }

    /// Looks at the driver's cluster after a step. Returns whether other room is held than before.
    pub fn follow(&mut self, replica: &Replica, world: &mut World) -> bool {
        let now = world.server.now;
        let seats = seats_in(replica.driver.cluster());
        let has_changed = seats != self.seats;
        let is_new = seats.iter().any(|seat| !self.seats.contains(seat));
        self.seats = seats;
        if has_changed {
            world.note(format_args!("room is held for {:?}", self.seats));
            let state = Snapshot::of(replica.driver.cluster()).state(&replica.policies);
            let gang = holders(&state).next().and_then(gang_of);
            assert!(holders(&state).all(|member| gang_of(member) == gang), "two gangs hold room at once");
            if let Some((_, since)) = self.holder.take_if(|(earlier, _)| Some(&*earlier) != gang.as_ref())
                && now + GRACE >= since + world.gang_hold
            {
                world.count("held room runs out");
            }
            if let Some(gang) = gang.filter(|_| self.holder.is_none()) {
                assert!(!world.gang_hold.is_zero(), "gang {gang} holds room, though that is turned off");
                world.count("room is held for a gang");
                self.holder = Some((gang, now));
            }
            if is_new {
                check_could_fit(&state);
            }
        }
        if let Some((gang, since)) = &self.holder {
            assert!(now <= *since + world.gang_hold + GRACE, "gang {gang} has held room since {since:?}");
        }
        has_changed
    }
}

fn seats_in(cluster: &Cluster) -> Vec<(Key, Option<String>)> {
    let holders = cluster.objects(kind::POD).filter(|pod| holds_room(pod));
    holders.map(|pod| (pod.key().clone(), pod.pod().nominated_node.as_deref().map(String::from))).collect()
}

fn holders<'a>(state: &'a State) -> impl Iterator<Item = &'a Value> {
    state.pods.iter().filter(|pod| annotation(pod, HOLDS_ROOM).is_some())
}

/// If all other pods ended, enough of the members that hold room would fit on the nodes that they hold.
pub fn check_could_fit(state: &State) {
    let Some(first) = holders(state).next() else { return };
    let gang = state.gang(first).expect("a gang that holds room has its PodGroup");
    let key = &gang.key;
    let mut members = Vec::from_iter(holders(state).cloned());
    // What these constraints allow depends on which of the other pods have ended, and on what ends with them.
    for member in &mut members {
        for field in ["resourceClaims", "topologySpreadConstraints"] {
            member["spec"][field] = Value::Null;
        }
    }
    let seat = |pod| Seat { pod, node: nomination_of(pod).expect("a holder is nominated"), effects: &[] };
    let seats = Vec::from_iter(members.iter().map(seat));
    assert!(seats.len() >= state.needed(&gang), "gang {key} holds room for too few members");
    assert!(state.is_in_one_domain(&gang, &seats), "gang {key} holds room outside its domain");

    let mut emptied = state.clone();
    emptied.pods.retain(|pod| gang.has(pod));
    if let Err(rule) = emptied.fit_together(&seats, &[]) {
        panic!("gang {key} holds room where it could never fit: {rule}");
    }
}
