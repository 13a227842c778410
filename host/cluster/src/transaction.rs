//! Transactions, the one way to ask "what if". Their changes are written to the cluster, and then all kept or all
//! undone.
//!
//! ```text
//! begin -> apply, remove, place, set_residents, begin again -+-> drop or erase: the cluster is as it was
//!                                                            +-> commit -> Committed -> revert, perhaps much later
//! ```
//!
//! A transaction dereferences to its cluster, so it is read through the same views and caches as the cluster is.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use foldhash::HashSet;

use crate::claim_effect::released;
use crate::cluster::Cluster;
use crate::effect::Effect;
use crate::journal::Tick;
use crate::object::{FieldError, Key, Object, kind};
use crate::pod_claims::PodClaim;
use crate::table::{Row, Slot, TableId};

/// Uncommitted changes to a cluster. Dropping the transaction undoes them, and readers of the journal that start before
/// it see no change.
pub struct Transaction<'a> {
    cluster: &'a mut Cluster,
    /// The index in the cluster's undo log at which this transaction's writes begin.
    first_write: usize,
    began: Tick,
    is_outermost: bool,
    outcome: Outcome,
}

/// What happens to the changes when the transaction ends.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Dropped,
    Erased,
    Committed,
}

/// What a committed transaction did to each object, from which it can be reverted.
#[derive(Clone, Debug, Default)]
pub struct Committed(Vec<Write>);

/// What a transaction did to one object.
#[derive(Clone, Debug)]
pub struct Write {
    table: TableId,
    key: Key,
    /// `None` if the transaction added it.
    pub before: Option<Arc<Object>>,
    /// `None` if the transaction removed it.
    pub after: Option<Arc<Object>>,
}

impl<'a> Transaction<'a> {
    /// Begins a transaction. If `cluster` is itself a transaction, changes that this one commits are kept or undone
    /// with the outer one's.
    pub fn begin(cluster: &'a mut Cluster) -> Self {
        let is_outermost = cluster.undo_log.is_none();
        let first_write = cluster.undo_log.get_or_insert_default().len();
        let began = cluster.tick();
        if is_outermost {
            cluster.journal.begin_transaction();
        }
        Self { cluster, first_write, began, is_outermost, outcome: Outcome::Dropped }
    }

    /// Puts `pod` on `node`, and applies `effects`. After an error the caller must drop the transaction.
    pub fn place(&mut self, pod: &Object, node: &str, effects: &[Effect]) -> Result<(), FieldError> {
        let mut placed = pod.on_node(Some(node));
        for effect in effects {
            if let Some(changed) = effect.applied_to_pod(&placed)? {
                placed = changed;
            }
            let changed = effect.applied_to_target(pod, node, self)?;
            let differs = |new: &Object| self.get(new.kind(), new.key()).is_none_or(|old| **old != *new);
            if let Some(changed) = changed.filter(differs) {
                self.apply(changed);
            }
        }
        self.apply(placed);
        Ok(())
    }

    /// Replaces a node's residents with `pods`, each of which is pending or is already a resident of that node.
    ///
    /// Preemption does this thousands of times for one pod. So nothing is written to the indexes, the caches or the
    /// journal until the transaction is committed, nested or changed in another way.
    pub fn set_residents(&mut self, row: Row, pods: &[Slot]) {
        let tried = &mut self.cluster.trial_residents;
        match tried.binary_search_by_key(&row, |(row, _)| *row) {
            Ok(index) => tried[index].1 = pods.into(),
            Err(index) => tried.insert(index, (row, pods.into())),
        }
    }

    /// Removes a resident, and frees the devices that it alone was using, as controllers do once a pod has gone.
    pub fn evict(&mut self, pod: &Object) {
        self.remove(kind::POD, pod.key());
        for key in PodClaim::keys_of(pod) {
            if let Some(released) = self.get(kind::RESOURCE_CLAIM, &key).and_then(|claim| released(claim, pod, true)) {
                self.apply(released);
            }
        }
    }

    /// Undoes the changes and removes them from the journal, where a long transaction would push out all other entries.
    /// Ticks that were taken inside the transaction become invalid.
    pub fn erase(mut self) {
        self.outcome = Outcome::Erased;
    }

    /// Keeps the changes.
    pub fn commit(mut self) -> Committed {
        self.write_trial_residents();
        self.outcome = Outcome::Committed;
        let log = self.cluster.undo_log.as_deref().unwrap_or_default();
        let mut seen = HashSet::default();
        let first_of_each =
            log[self.first_write..].iter().filter(|replaced| seen.insert((replaced.table, &replaced.key)));
        let writes = first_of_each.map(|replaced| Write {
            table: replaced.table,
            key: replaced.key.clone(),
            before: replaced.object.clone(),
            after: self.cluster.table(replaced.table).get(&replaced.key).cloned(),
        });
        Committed(writes.collect())
    }

    fn write_trial_residents(&mut self) {
        let cluster = &mut *self.cluster;
        for (row, pods) in std::mem::take(&mut cluster.trial_residents) {
            let node = cluster.node(row).clone();
            let residents = cluster.residents(row);
            let arriving = pods.iter().filter(|pod| !residents.contains(pod));
            let arriving: Vec<Object> = arriving.map(|&pod| cluster.pod(pod).on_node(Some(node.name()))).collect();
            let leaving = residents.iter().filter(|pod| !pods.contains(pod));
            let leaving: Vec<Key> = leaving.map(|&pod| cluster.pod(pod).key().clone()).collect();
            for pod in &leaving {
                cluster.remove(kind::POD, pod);
            }
            for pod in arriving {
                cluster.apply(pod);
            }
        }
    }
}

impl Deref for Transaction<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Cluster {
        self.write_trial_residents();
        self.cluster
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.cluster.trial_residents.clear();
        // The log is taken out first, so that the undoing writes are not logged themselves.
        let mut log = self.cluster.undo_log.take().unwrap_or_default();
        if self.outcome != Outcome::Committed {
            for replaced in log.drain(self.first_write..).rev() {
                self.cluster.restore(replaced);
            }
        }
        let journal = &mut self.cluster.journal;
        match self.outcome {
            Outcome::Dropped => journal.cancel_since(self.began),
            Outcome::Erased => journal.erase_since(self.began),
            Outcome::Committed => {}
        }
        if self.is_outermost {
            journal.end_transaction(self.outcome == Outcome::Committed);
        }
        self.cluster.undo_log = (!self.is_outermost).then_some(log);
    }
}

impl Committed {
    /// One write for each object, in the order in which the objects were first written.
    pub fn writes(&self) -> &[Write] {
        &self.0
    }

    /// Moves the writes for which `is_taken` holds into a value of their own, to be reverted at another time.
    pub fn split_off(&mut self, is_taken: impl Fn(&Write) -> bool) -> Self {
        Self(self.0.extract_if(.., |write| is_taken(write)).collect())
    }

    /// Takes the changes back. An object that has been written since, as by a watch, keeps that later version.
    pub fn revert(self, cluster: &mut Cluster) {
        for write in self.0.into_iter().rev() {
            let present = cluster.table(write.table).get(&write.key);
            if present.map(Arc::as_ptr) == write.after.as_ref().map(Arc::as_ptr) {
                cluster.write(write.table, &write.key, write.before);
            }
        }
    }
}
