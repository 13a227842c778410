//! Holds one decision against the cluster that it was made on.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use wasched_cluster::Object;
use wasched_engine::{Nomination, Outcome, Pending, PendingKind};

use super::fit::{State, priority};
use crate::simulation::policies::{EXCLUSIVE, Rule};
use crate::simulation::server::{key_of, node_of, uid_of};
use crate::simulation::trace;

pub fn check_same(outcome: &Outcome, fresh: &Outcome) {
    // Whether a failing policy is called or rested depends on earlier cycles, and the message says which.
    let has_failed =
        |outcome: &Outcome| matches!(outcome, Outcome::Pending(Pending { kind: PendingKind::PolicyFailed, .. }));
    if !(has_failed(outcome) && has_failed(fresh)) {
        assert_eq!(trace::outcome(outcome), trace::outcome(fresh), "the decision differs from the one with reuse off");
    }
}

pub fn check_rules(pod: &Value, outcome: &Outcome, state: &State) {
    let key = key_of(pod);
    match outcome {
        Outcome::Placed(placement) => check_placement(pod, &placement.node, state),
        Outcome::Pending(pending) if pending.kind == PendingKind::Unschedulable => {
            if let Some(node) = state.node_with_room(pod) {
                panic!("{key} is called unschedulable, and fits on {node}");
            }
            if let Nomination::Node { node, victims } = &pending.nomination {
                check_victims(pod, state.node(node), victims, state);
            }
        }
        Outcome::Pending(pending) => assert!(state.is_held(pod), "{key} is held for no reason: {}", pending.message),
    }
}

/// Policies, nodes and the pod may have changed while it waited for its volumes. The binding must follow them.
pub fn check_binding(pod: &Value, node: &str, annotations: &BTreeMap<String, String>, state: &State) {
    check_placement(pod, node, state);
    let is_required = state.is_covered_by(Rule::OneCachePerNode, pod);
    assert_eq!(
        annotations.contains_key(EXCLUSIVE),
        is_required,
        "the binding of {} has other effects than its policies",
        key_of(pod)
    );
}

pub fn check_placement(pod: &Value, node: &str, state: &State) {
    let key = key_of(pod);
    assert!(!state.is_held(pod), "{key} is placed, and should wait for a gate or a policy");
    if let Err(rule) = state.fits(pod, state.node(node), &[]) {
        panic!("{key} is placed on {node}, where it does not fit: {rule}");
    }
}

fn check_victims(pod: &Value, node: &Value, victims: &[Arc<Object>], state: &State) {
    let key = key_of(pod);
    assert!(pod["spec"]["preemptionPolicy"].is_null(), "{key} preempts, against its preemptionPolicy");
    let evicted = Vec::from_iter(victims.iter().map(|victim| victim.uid()));
    if let Err(rule) = state.fits(pod, node, &evicted) {
        panic!("evicted in vain: {key} does not fit once its victims are gone: {rule}");
    }
    for victim in victims {
        let name = victim.key();
        let json = victim.to_json();
        assert!(priority(&json) < priority(pod), "{name} is evicted for {key}, whose priority is no higher");
        // The members of a gang that is evicted whole could only have stayed together.
        let gang = state.gang(&json).filter(|gang| gang.has(&json));
        let members = gang.map(|gang| Vec::from_iter(state.running_members(&gang).into_iter().map(uid_of)));
        let whole_gang = members.filter(|members| members.iter().all(|uid| evicted.contains(uid)));
        let is_local = node_of(&json) == node["metadata"]["name"].as_str();
        assert!(is_local || whole_gang.is_some(), "{name} is evicted from another node");
        let spared = whole_gang.unwrap_or_else(|| vec![victim.uid()]);
        let others = Vec::from_iter(evicted.iter().copied().filter(|uid| !spared.contains(uid)));
        assert!(state.fits(pod, node, &others).is_err(), "evicted in vain: {key} fits beside {name}");
    }
}
