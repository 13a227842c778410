//! The index of residents: the pods that are bound to each node and have not finished.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::object::Object;
use crate::table::{Row, Slot, Table, remove_slot};

#[derive(Default)]
pub struct Residents {
    /// For each row, the node's residents, sorted by key.
    by_row: Vec<Vec<Slot>>,
    /// For each node name, the pods that are bound to a node that does not exist, or has not been seen yet.
    without_node: HashMap<Box<str>, Vec<Slot>>,
    /// For each pod slot, the row of the pod's node.
    row_by_pod: Vec<Option<Row>>,
    /// The number of residents with each priority.
    priorities: BTreeMap<i32, usize>,
    count: usize,
}

impl Residents {
    pub fn on(&self, row: Row) -> &[Slot] {
        self.by_row.get(row as usize).map_or(&[], Vec::as_slice)
    }

    /// The row of a pod's node. `None` if the pod is not a resident, or its node does not exist.
    pub fn row_of_pod(&self, pod: Slot) -> Option<Row> {
        *self.row_by_pod.get(pod as usize)?
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn lowest_priority(&self) -> Option<i32> {
        self.priorities.keys().next().copied()
    }

    /// Adds a resident of `node`. `row` is the node's row, if the node exists.
    pub fn add(&mut self, pods: &Table, slot: Slot, pod: &Object, node: &str, row: Option<Row>) {
        let list = match row {
            Some(row) => &mut self.by_row[row as usize],
            None => self.without_node.entry(node.into()).or_default(),
        };
        pods.insert_sorted(list, slot);
        self.row_by_pod.resize(pods.capacity(), None);
        self.row_by_pod[slot as usize] = row;
        *self.priorities.entry(pod.pod().priority).or_default() += 1;
        self.count += 1;
    }

    /// Removes a resident of `node`, and returns the row that it was on.
    pub fn remove(&mut self, slot: Slot, pod: &Object, node: &str) -> Option<Row> {
        let row = self.row_by_pod[slot as usize].take();
        match row {
            Some(row) => drop(remove_slot(&mut self.by_row[row as usize], slot)),
            None if self.without_node.get_mut(node).is_some_and(|list| remove_slot(list, slot)) => {
                drop(self.without_node.remove(node))
            }
            None => {}
        }
        match self.priorities.get_mut(&pod.pod().priority) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.priorities.remove(&pod.pod().priority)),
        }
        self.count -= 1;
        row
    }

    /// Adds a node. The pods that were already bound to it become its residents.
    pub fn add_node(&mut self, name: &str, row: Row) {
        let pods = self.without_node.remove(name).unwrap_or_default();
        pods.iter().for_each(|&pod| self.row_by_pod[pod as usize] = Some(row));
        if self.by_row.len() <= row as usize {
            self.by_row.resize(row as usize + 1, Vec::new());
        }
        self.by_row[row as usize] = pods;
    }

    pub fn remove_node(&mut self, name: &str, row: Row) {
        let pods = std::mem::take(&mut self.by_row[row as usize]);
        pods.iter().for_each(|&pod| self.row_by_pod[pod as usize] = None);
        if !pods.is_empty() {
            self.without_node.insert(name.into(), pods);
        }
    }
}
