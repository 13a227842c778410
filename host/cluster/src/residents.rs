//! Which pods take up room on which node.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::object::Object;
use crate::table::{Row, Slot, Table, withdraw};

#[derive(Default)]
pub struct Residents {
    /// Each list is sorted by key.
    by_row: Vec<Vec<Slot>>,
    /// By node name, the pods that name a node that is not there, or not yet.
    strays: HashMap<Box<str>, Vec<Slot>>,
    /// By pod slot.
    homes: Vec<Option<Row>>,
    /// How many there are of each priority.
    priorities: BTreeMap<i32, usize>,
    count: usize,
}

impl Residents {
    pub fn on(&self, row: Row) -> &[Slot] {
        self.by_row.get(row as usize).map_or(&[], Vec::as_slice)
    }

    /// The row of the node on which a pod takes up room, if it does and the node is there.
    pub fn home(&self, pod: Slot) -> Option<Row> {
        *self.homes.get(pod as usize)?
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn lowest_priority(&self) -> Option<i32> {
        self.priorities.keys().next().copied()
    }

    /// `row` is that of `node`, if it is there.
    pub fn add(&mut self, pods: &Table, slot: Slot, pod: &Object, node: &str, row: Option<Row>) {
        let list = match row {
            Some(row) => &mut self.by_row[row as usize],
            None => self.strays.entry(node.into()).or_default(),
        };
        pods.insert_sorted(list, slot);
        self.homes.resize(pods.capacity(), None);
        self.homes[slot as usize] = row;
        *self.priorities.entry(pod.pod().priority).or_default() += 1;
        self.count += 1;
    }

    /// Returns the row that the pod was on.
    pub fn remove(&mut self, slot: Slot, pod: &Object, node: &str) -> Option<Row> {
        let row = self.homes[slot as usize].take();
        match row {
            Some(row) => drop(withdraw(&mut self.by_row[row as usize], slot)),
            None if self.strays.get_mut(node).is_some_and(|list| withdraw(list, slot)) => {
                drop(self.strays.remove(node))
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

    /// The pods that name the node become its residents.
    pub fn add_node(&mut self, name: &str, row: Row) {
        let pods = self.strays.remove(name).unwrap_or_default();
        pods.iter().for_each(|&pod| self.homes[pod as usize] = Some(row));
        if self.by_row.len() <= row as usize {
            self.by_row.resize(row as usize + 1, Vec::new());
        }
        self.by_row[row as usize] = pods;
    }

    pub fn remove_node(&mut self, name: &str, row: Row) {
        let pods = std::mem::take(&mut self.by_row[row as usize]);
        pods.iter().for_each(|&pod| self.homes[pod as usize] = None);
        if !pods.is_empty() {
            self.strays.insert(name.into(), pods);
        }
    }
}
