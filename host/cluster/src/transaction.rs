//! The one way to ask "what if": changes that are laid over the cluster, and then kept together or not at all.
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

/// Open changes to a cluster. Dropping it undoes them, and whoever last looked before it began is shown no change.
pub struct Transaction<'a> {
    cluster: &'a mut Cluster,
    /// Where its own writes begin in the cluster's undo log.
    first_write: usize,
    began: Tick,
    is_outermost: bool,
    fate: Fate,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Dropped,
    Erased,
    Committed,
}

/// What a committed transaction did to each object, with which it can be taken back.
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
    /// `cluster` may be another transaction, whose fate the changes then share if this one is committed.
    pub fn begin(cluster: &'a mut Cluster) -> Self {
        let is_outermost = cluster.undo_log.is_none();
        let first_write = cluster.undo_log.get_or_insert_default().len();
        let began = cluster.tick();
        if is_outermost {
            cluster.journal.begin_transaction();
        }
        Self { cluster, first_write, began, is_outermost, fate: Fate::Dropped }
    }

    /// Puts `pod` on `node`, with the effects of that. After an error the transaction is fit only to be dropped.
    pub fn place(&mut self, pod: &Object, node: &str, effects: &[Effect]) -> Result<(), FieldError> {
        let mut placed = pod.on_node(Some(node));
        for effect in effects {
            if let Some(changed) = effect.applied_to_pod(&placed)? {
                placed = changed;
            }
            let changed = effect.applied_to_target(pod, node, self)?;
            if let Some(changed) = changed.filter(|new| self.get(new.kind(), new.key()).is_none_or(|old| **old != *new))
            {
                self.apply(changed);
            }
        }
        self.apply(placed);
        Ok(())
    }

    /// Has a node hold just these pods, each of which is its resident or is pending. Its other residents are left out.
    ///
    /// Preemption does this thousands of times for one pod. So nothing is written to the indexes, the caches or the
    /// journal until the transaction is committed, nested or changed in another way.
    pub fn set_residents(&mut self, row: Row, pods: &[Slot]) {
        let tried = &mut self.cluster.tried_residents;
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

    /// Drops it, and takes its changes out of the journal, where a long transaction would push out all else.
    /// Whoever last looked within it has to start afresh.
    pub fn erase(mut self) {
        self.fate = Fate::Erased;
    }

    /// Keeps the changes.
    pub fn commit(mut self) -> Committed {
        self.write_tried_residents();
        self.fate = Fate::Committed;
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

    fn write_tried_residents(&mut self) {
        let cluster = &mut *self.cluster;
        for (row, pods) in std::mem::take(&mut cluster.tried_residents) {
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
        self.write_tried_residents();
        self.cluster
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.cluster.tried_residents.clear();
        // Without the log in place, undoing is not logged in its turn.
        let mut log = self.cluster.undo_log.take().unwrap_or_default();
        if self.fate != Fate::Committed {
            for replaced in log.drain(self.first_write..).rev() {
                self.cluster.restore(replaced);
            }
        }
        let journal = &mut self.cluster.journal;
        match self.fate {
            Fate::Dropped => journal.cancel_since(self.began),
            Fate::Erased => journal.erase_since(self.began),
            Fate::Committed => {}
        }
        if self.is_outermost {
            journal.end_transaction(self.fate == Fate::Committed);
        }
        self.cluster.undo_log = (!self.is_outermost).then_some(log);
    }
}

impl Committed {
    /// One for each object, in the order in which they were first written.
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
