//! Holds one pod's preemptions against each other, within one leader's term.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value;
use wasched_cluster::Object;
use wasched_driver::{Evictions, RequestId};

use super::snapshot::Snapshot;
use crate::simulation::server::{node_of, uid_of};

/// What `host/driver/src/preemption_record.rs` allows in a quarter of an hour, which is longer than any history.
const MOST_PER_NODE: usize = 2;
const MOST_IN_ALL: usize = 3;

#[derive(Default)]
pub struct Preemptions {
    /// Those whose eviction has been asked for, and is not known to have failed.
    victims: Vec<(RequestId, Arc<Object>)>,
    requests: BTreeSet<RequestId>,
    /// The pods that each of those has deleted on the API server.
    deleted: BTreeMap<RequestId, Vec<Rc<Value>>>,
}

impl Preemptions {
    pub fn note_request(&mut self, id: RequestId, victims: &[Arc<Object>]) {
        self.requests.insert(id);
        self.victims.extend(victims.iter().map(|victim| (id, victim.clone())));
    }

    pub fn note_answer(&mut self, id: RequestId, evictions: &Evictions) {
        self.victims.retain(|(request, victim)| *request != id || evictions.deleted.contains(victim));
    }

    pub fn note_deletion(&mut self, id: RequestId, victim: Rc<Value>) {
        // A late call may be one of the last term's.
        if self.requests.contains(&id) {
            self.deleted.entry(id).or_default().push(victim);
        }
    }

    /// The pod has chosen victims on `node`, going by `cluster`.
    pub fn check_another(&self, pod: &Object, node: &str, cluster: &Snapshot) {
        let key = pod.key();
        let is_running =
            |uid: &str| cluster.objects().iter().any(|shown| shown.uid() == uid && !shown.is_terminating());
        if let Some((_, victim)) = self.victims.iter().find(|(_, victim)| is_running(victim.uid())) {
            panic!("evicted in vain: {key} chooses victims again before the watch has shown {} leaving", victim.key());
        }
        // The driver cannot know of a deletion that timed out before the watch shows it.
        let known =
            self.deleted.values().filter_map(|victims| victims.iter().find(|victim| !is_running(uid_of(victim))));
        let in_all = known.clone().count();
        let on_node = known.filter(|victim| node_of(victim) == Some(node)).count();
        assert!(on_node < MOST_PER_NODE, "evicted in vain: {key} preempts on {node} after {on_node} evictions there");
        assert!(in_all < MOST_IN_ALL, "evicted in vain: {key} preempts after {in_all} evictions");
    }
}
