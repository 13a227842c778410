//! The pods that wait for a node: the order in which they arrived, and the nodes that they are nominated for.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::object::Object;
use crate::table::{Slot, Table, remove_slot};

#[derive(Default)]
pub struct PendingPods {
    /// For each pending pod, a number that rises in order of arrival.
    pub arrivals: HashMap<Slot, u64>,
    /// For each node name, the pods that are nominated for it, sorted by key.
    pub nominees: BTreeMap<Box<str>, Vec<Slot>>,
    last_arrival: u64,
}

/// The node that a pending pod is nominated for. A pod that is being deleted will never run there, so it has none.
pub fn nomination(pod: Option<&Object>) -> Option<&str> {
    pod.filter(|pod| pod.is_pending() && !pod.is_terminating())?.pod().nominated_node.as_deref()
}

impl PendingPods {
    pub fn on_write(&mut self, pods: &Table, slot: Slot, old: Option<&Object>, new: Option<&Object>) {
        if let Some(node) = nomination(old)
            && self.nominees.get_mut(node).is_some_and(|list| remove_slot(list, slot))
        {
            self.nominees.remove(node);
        }
        if let Some(node) = nomination(new) {
            pods.insert_sorted(self.nominees.entry(node.into()).or_default(), slot);
        }
        if new.is_some_and(Object::is_pending) {
            self.last_arrival += 1;
            self.arrivals.entry(slot).or_insert(self.last_arrival);
        } else {
            self.arrivals.remove(&slot);
        }
    }

    pub fn in_order_of_arrival(&self) -> impl Iterator<Item = Slot> {
        let mut pending: Vec<_> = self.arrivals.iter().map(|(&slot, &arrival)| (arrival, slot)).collect();
        pending.sort_unstable();
        pending.into_iter().map(|(_, slot)| slot)
    }
}
