//! Holds each binding and each write to storage against the API server's objects at the moment when it commits.
//!
//! A leader is excused for what others did, if its watches had not shown that when it decided. It is never excused for
//! what it or an earlier leader did.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::Value;
use wasched_cluster::{Key, kind};

use super::fit::{State, has_room};
use crate::simulation::objects::{
    POOL_SIZE, VOLUME_NODE, amount, claim_of, claims_of, is_reserved_for, selected_node, size_of, volume_of,
};
use crate::simulation::policies::EXCLUSIVE;
use crate::simulation::server::{
    Change, Server, Version, annotation, first_version, key_of, kind_of, label, node_of, uid_of,
};

/// How far the watches had got at a decision.
#[derive(Clone, Copy)]
pub struct Shown {
    pub nodes: Version,
    pub pods: Version,
    pub claims: Version,
}

#[derive(Default)]
pub struct Room {
    /// By UID, the version at which each pod got its node.
    bound_at: BTreeMap<String, Version>,
    bound_by_us: BTreeSet<String>,
    /// The claims and volumes as each write of ours has left them.
    reservations: Vec<Rc<Value>>,
}

impl Room {
    pub fn note_change(&mut self, version: Version, change: &Change) {
        if let Some(pod) = change.after.as_deref().filter(|pod| node_of(pod).is_some()) {
            self.bound_at.entry(uid_of(pod).into()).or_insert(version);
        }
    }

    pub fn was_bound(&self, uid: &str) -> bool {
        self.bound_at.contains_key(uid)
    }

    pub fn note_reservation(&mut self, change: &Change) {
        self.reservations.extend(change.after.clone());
    }

    /// A decision must count all that we have taken, whatever the watches have shown. This fails long before an overfill
    /// does, which also needs a pod that wants the forgotten room.
    pub fn check_is_held(&self, cluster: &State, server: &Server) {
        for pod in server.list(kind::POD).filter(|pod| self.bound_by_us.contains(uid_of(pod))) {
            let is_held = cluster.pods.iter().any(|seen| uid_of(seen) == uid_of(pod) && node_of(seen) == node_of(pod));
            assert!(is_held, "we have bound {}, and a decision takes its room for free", key_of(pod));
        }
        let is_latest = |storage: &&Rc<Value>| {
            server.get(kind_of(storage), &key_of(storage)).is_some_and(|now| Rc::ptr_eq(now, storage))
        };
        for storage in self.reservations.iter().filter(is_latest) {
            let is_alike = |seen: &Value| {
                key_of(seen) == key_of(storage)
                    && selected_node(seen) == selected_node(storage)
                    && claim_of(seen) == claim_of(storage)
            };
            let is_held = cluster.claims.iter().chain(&cluster.volumes).any(is_alike);
            assert!(is_held, "we have reserved {}, and a decision takes it for free", key_of(storage));
        }
    }

    pub fn check_binding(&mut self, pod: &Value, shown: Shown, server: &Server) {
        self.bound_by_us.insert(uid_of(pod).into());
        let key = key_of(pod);
        let node = node_of(pod).expect("a binding gives a node");
        let is_known = |uid: &str| self.bound_by_us.contains(uid) || self.bound_at[uid] <= shown.pods;
        let known = server.list(kind::POD).filter(|other| node_of(other) == Some(node) && is_known(uid_of(other)));
        let known: Vec<&Value> = known.map(|other| &**other).collect();

        let verdicts = node_versions(node, shown, server).into_iter().map(|node| has_room(node, known.iter().copied()));
        if let Err(resource) = verdicts.reduce(Result::or).expect("the node was shown") {
            panic!("overfilled: binding {key} takes {node} over its {resource}");
        }
        let exclusive = known.iter().filter(|other| annotation(other, EXCLUSIVE).is_some()).count();
        assert!(exclusive <= 1, "binding {key} gives {node} two pods that a policy keeps apart");

        let claims = claims_of(pod).filter_map(|claim| server.get(kind::CLAIM, &claim));
        for claim in claims.filter(|claim| first_version(uid_of(claim)) <= shown.claims) {
            let volume = volume_of(claim).and_then(|volume| server.get(kind::VOLUME, &volume));
            let is_served =
                volume.is_some_and(|volume| is_reserved_for(volume, claim) && label(volume, VOLUME_NODE) == Some(node));
            assert!(is_served, "{key} is bound to {node}, where {} has no volume of its own", key_of(claim));
        }
    }

    /// Only wasched selects nodes for claims, so every claim counts, shown or not.
    pub fn check_pool(&self, node: &str, shown: Shown, server: &Server) {
        let is_in_pool = |claim: &Value| {
            let volume = server.list(kind::VOLUME).find(|volume| is_reserved_for(volume, claim));
            selected_node(claim) == Some(node) && volume.is_none_or(|volume| label(volume, VOLUME_NODE) == Some(node))
        };
        let promised: u64 =
            server.list(kind::CLAIM).filter(|claim| is_in_pool(claim)).map(|claim| size_of(claim)).sum();
        let sizes =
            node_versions(node, shown, server).into_iter().map(|node| amount(&node["metadata"]["labels"][POOL_SIZE]));
        let size = sizes.max().expect("the node was shown");
        assert!(promised <= size, "overfilled: {promised}Gi are promised out of the {size}Gi pool of {node}");
    }
}

/// A write may neither take a volume from one claim for another, nor take back what the volume controller has bound.
pub fn check_storage_write(change: &Change) {
    let before = change.before.as_deref().expect("wasched creates no storage");
    let after = change.after.as_deref().expect("wasched deletes no storage");
    let old_claim = &before["spec"]["claimRef"]["uid"];
    let new_claim = &after["spec"]["claimRef"]["uid"];
    assert!(
        old_claim.is_null() || new_claim.is_null() || old_claim == new_claim,
        "{} is given to two claims",
        change.key
    );
    assert!(before["status"]["phase"] != "Bound", "{} is changed, though it is bound", change.key);
}

/// The node as it was shown, and each later version. Writes commit out of order, so any of these may have had the room.
fn node_versions<'a>(name: &str, shown: Shown, server: &'a Server) -> Vec<&'a Value> {
    let key = Key::new("", name);
    let is_of_node = |change: &&Change| change.kind == kind::NODE && change.key == key;
    let (earlier, later) = server.log().split_at(shown.nodes);
    let changes = earlier.iter().rfind(is_of_node).into_iter().chain(later.iter().filter(is_of_node));
    changes.filter_map(|change| change.after.as_deref()).collect()
}
