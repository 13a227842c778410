//! Holds the decisions of one attempt at a gang against the cluster that they were made on.

use std::sync::Arc;

use serde_json::Value;
use wasched_cluster::Object;
use wasched_engine::{Nomination, Outcome, Pending};

use super::fit::{State, priority};
use super::gang_fit::Seat;
use crate::simulation::gangs::Gang;
use crate::simulation::server::{key_of, uid_of};
use crate::simulation::world::World;

/// `members` are all that one step has decided.
pub fn check_attempt(members: &[(Value, Outcome)], state: &State, world: &mut World) {
    let mut placed = Vec::new();
    let mut nominated = Vec::new();
    let mut victims = Vec::new();
    for (pod, outcome) in members {
        match outcome {
            Outcome::Placed(placement) => placed.push(Seat { pod, node: &placement.node, effects: &placement.effects }),
            Outcome::Pending(Pending { nomination: Nomination::Node { node, victims: own }, .. }) => {
                nominated.push(Seat { pod, node, effects: &[] });
                victims.extend(own.iter().cloned());
            }
            Outcome::Pending(_) => {}
        }
    }
    let (first, _) = &members[0];
    let Some(gang) = state.gang(first) else {
        return assert!(placed.is_empty() && nominated.is_empty(), "{} goes on without its PodGroup", key_of(first));
    };
    let key = &gang.key;
    if !placed.is_empty() {
        assert!(nominated.is_empty(), "gang {key} is placed and preempts at once");
        check_seats(&gang, &placed, &[], state);
        count_placement(&gang, &placed, state, world);
    } else if !state.is_held(first) {
        assert!(!state.has_room_for(&gang), "gang {key} is not placed, and has room");
    }
    if !nominated.is_empty() {
        check_seats(&gang, &nominated, &Vec::from_iter(victims.iter().map(|victim| victim.uid())), state);
        assert!(first["spec"]["preemptionPolicy"].is_null(), "gang {key} preempts, against its preemptionPolicy");
        for victim in &victims {
            let is_lower = priority(&victim.to_json()) < priority(first);
            assert!(is_lower, "{} is evicted for gang {key}, whose priority is no higher", victim.key());
        }
        check_victims_gangs(&victims, state, world);
        world.count("gang preempts");
    }
}

fn check_seats(gang: &Gang, seats: &[Seat], evicted: &[&str], state: &State) {
    let key = &gang.key;
    let needed = state.needed(gang);
    assert!(seats.len() >= needed, "gang {key} needs {needed} members, and {} get a node", seats.len());
    if let Some(Seat { pod, .. }) = seats.iter().find(|seat| state.is_held(seat.pod)) {
        panic!("{} gets a node, and should wait for a gate or a policy", key_of(pod));
    }
    assert!(state.is_in_one_domain(gang, seats), "the members of gang {key} do not share their domain");
    if let Err(rule) = state.fit_together(seats, evicted) {
        panic!("the members of gang {key} do not fit on their nodes together: {rule}");
    }
}

fn count_placement(gang: &Gang, seats: &[Seat], state: &State, world: &mut World) {
    world.count(if state.running_members(gang).is_empty() { "gang is placed" } else { "gang is added to" });
    if gang.topology.is_some() {
        world.count("gang is placed in its domain");
    }
    if seats.len() < state.pending_members(gang).len() {
        world.count("gang is placed in part");
    }
}

/// Whoever preempts leaves each gang its minimum, or else nothing.
pub fn check_victims_gangs(victims: &[Arc<Object>], state: &State, world: &mut World) {
    let evicted = Vec::from_iter(victims.iter().map(|victim| victim.uid()));
    for victim in victims.iter().filter(|victim| !victim.is_terminating()) {
        let Some(gang) = state.gang(&victim.to_json()) else { continue };
        let left = state.running_members(&gang).iter().filter(|member| !evicted.contains(&uid_of(member))).count();
        assert!(left == 0 || left >= gang.minimum, "evictions leave gang {} {left} of {}", gang.key, gang.minimum);
        world.count(if left == 0 { "gang is evicted whole" } else { "member above the minimum is evicted" });
    }
}
