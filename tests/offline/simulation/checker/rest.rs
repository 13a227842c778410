//! What must hold once users and faults have stopped, and nothing has moved for a while.

use serde_json::Value;
use wasched_cluster::{Object, kind};
use wasched_driver::Driver;
use wasched_engine::{Nomination, Outcome};

use super::held_room::without_hold;
use super::snapshot::Snapshot;
use crate::simulation::objects::{OUR_SCHEDULER, selected_node};
use crate::simulation::server::{KINDS, Server, condition, key_of, node_of, nomination_of};
use crate::simulation::trace;

/// What the driver adds to the message of a gang for which it holds room.
const ROOM_IS_HELD: &str = " Room is held for the gang as other pods end.";

/// The driver has nothing under way, and assumes nothing that the API server does not have.
pub fn check_driver(driver: &Driver, server: &Server) {
    let stored = KINDS.into_iter().flat_map(|kind| server.list(kind));
    let stored = Vec::from_iter(stored.map(|json| Object::from_json(Value::clone(json)).unwrap()));
    let shown = Snapshot::of(driver.cluster());
    for (shown, stored) in shown.objects().iter().zip(&stored) {
        assert!(
            without_hold(shown) == *stored,
            "the driver has\n{}\nwhere the server has\n{}",
            shown.to_json(),
            stored.to_json()
        );
    }
    assert_eq!(shown.objects().len(), stored.len(), "the driver and the server have different numbers of objects");

    let pod_counts = driver.pod_counts();
    assert!(driver.is_settled(), "the driver has requests under way: {pod_counts:?}");
    let parked = pod_counts.unschedulable + pod_counts.gated;
    assert_eq!(parked, pending_pods(server).count(), "not every pending pod is parked: {pod_counts:?}");
}

pub fn pending_pods(server: &Server) -> impl Iterator<Item = &Value> {
    let pods = server.list(kind::POD).map(|pod| &**pod);
    pods.filter(|pod| node_of(pod).is_none() && pod["spec"]["schedulerName"] == OUR_SCHEDULER)
}

/// `fresh` is what a cycle would now decide about the pod. Returns its message.
pub fn check_pending_pod(pod: &Value, fresh: Outcome) -> String {
    let key = key_of(pod);
    let pending = match fresh {
        Outcome::Pending(pending) if !matches!(pending.nomination, Nomination::Node { .. }) => pending,
        _ => panic!("{key} is left pending, and a cycle would decide: {}", trace::outcome(&fresh)),
    };
    if let Some(node) = nomination_of(pod) {
        assert!(pending.nomination == Nomination::Keep, "{key} stays nominated for {node}: {}", pending.message);
    }
    pending.message
}

/// The message of the pod's `PodScheduled` condition, as far as a cycle gave it.
pub fn message_of(pod: &Value) -> &str {
    whole_message_of(pod).trim_end_matches(ROOM_IS_HELD)
}

pub fn says_room_is_held(pod: &Value) -> bool {
    whole_message_of(pod).ends_with(ROOM_IS_HELD)
}

fn whole_message_of(pod: &Value) -> &str {
    condition(pod, "PodScheduled").and_then(|condition| condition["message"].as_str()).unwrap_or_default()
}

/// Whether a claim has a selected node, or a volume a claim, that has not led to a binding.
pub fn is_reserved(storage: &Value) -> bool {
    (selected_node(storage).is_some() || !storage["spec"]["claimRef"].is_null())
        && storage["status"]["phase"] != "Bound"
}
