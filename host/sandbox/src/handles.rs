//! The host's values behind the handles of one instance.

use std::sync::Arc;

use wasched_cluster::{NodeSet, ObjectSet, Partition, Query, ReadError};

#[derive(Default)]
pub struct HandleTables {
    pub nodes: Handles<NodeSet>,
    pub objects: Handles<ObjectSet>,
    pub queries: Handles<Arc<Query>>,
    pub partitions: Handles<Partition>,
}

impl HandleTables {
    /// The memory that the values behind all handles take up.
    pub fn bytes(&self) -> usize {
        self.nodes.bytes + self.objects.bytes + self.queries.bytes + self.partitions.bytes
    }
}

/// The host's values behind one type of resource, with a count of the bytes that they take up.
pub struct Handles<T> {
    values: Vec<Option<(T, usize)>>,
    free: Vec<u32>,
    bytes: usize,
}

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self { values: Vec::new(), free: Vec::new(), bytes: 0 }
    }
}

impl<T> Handles<T> {
    pub fn insert(&mut self, value: T, bytes: usize) -> u32 {
        let index = self.free.pop().unwrap_or_else(|| {
            self.values.push(None);
            self.values.len() as u32 - 1
        });
        self.values[index as usize] = Some((value, bytes));
        self.bytes += bytes;
        index
    }

    pub fn get(&self, index: u32) -> Result<&T, ReadError> {
        self.values.get(index as usize).and_then(Option::as_ref).map(|(value, _)| value).ok_or_else(stale)
    }

    /// Passes a value to `change`, which returns the value's new size.
    pub fn update(
        &mut self,
        index: u32,
        change: impl FnOnce(&mut T) -> Result<usize, ReadError>,
    ) -> Result<(), ReadError> {
        let (value, bytes) = self.values.get_mut(index as usize).and_then(Option::as_mut).ok_or_else(stale)?;
        let new = change(value)?;
        self.bytes = self.bytes - std::mem::replace(bytes, new) + new;
        Ok(())
    }

    pub fn remove(&mut self, index: u32) {
        if let Some((_, bytes)) = self.values.get_mut(index as usize).and_then(Option::take) {
            self.bytes -= bytes;
            self.free.push(index);
        }
    }
}

fn stale() -> ReadError {
    ReadError::Refused("it used a handle that it had dropped".into())
}
