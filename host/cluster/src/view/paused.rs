//! A tenant's view between two reads of one call, while the cluster may change.
//!
//! The call must still see one consistent state. A change to anything that it has read outdates it (see [`Basis`]),
//! which also keeps the rows and slots behind its handles valid. Nodes' totals are shown as they were when the call
//! first read one: the changes that other namespaces' pods have made since are subtracted.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Scene, View};
use crate::fuel::Fuel;
use crate::node_read::NodeRead;
use crate::topics::Topics;
use crate::{Access, Basis, Change, Cluster, Object, Reads, Row};

/// Each recorded move keeps a version of a pod in memory. Only a call that lasts for many seconds reaches this limit.
const MAX_MOVES: usize = 1 << 15;

/// A resident of another namespace arrived, left or was resized.
pub(super) struct Move {
    row: Row,
    old: Option<Arc<Object>>,
    new: Option<Arc<Object>>,
}

/// The state that a [`View`] keeps so that it can be paused and resumed.
#[derive(Default)]
pub(super) struct PauseState {
    /// The call has a handle to all nodes, so adding or removing any node outdates it.
    pub has_all_nodes: Cell<bool>,
    /// The changes to nodes' totals since the call first read one. `None` until then.
    pub moves: Option<Vec<Move>>,
    /// While a value is being derived: the reads that the call made before the derivation began.
    pub caller_reads: Option<Reads>,
}

/// A [`View`] without its borrow of the cluster.
pub struct PausedView {
    basis: Basis,
    reads: Reads,
    pause_state: PauseState,
}

impl PausedView {
    /// A view that has read nothing yet.
    pub fn new(scene: Scene, access: &Access) -> Self {
        let mut rows = fixedbitset::FixedBitSet::with_capacity(scene.cluster.row_capacity());
        rows.extend(scene.batch.iter().map(|&row| row as usize));
        let basis = Basis::new(scene.pod.key(), rows, scene.cluster.tick());
        Self { basis, reads: View::new(scene, access).reads, pause_state: PauseState::default() }
    }

    /// Checks the journal's new changes, and returns whether the call is still valid.
    pub fn catch_up(&mut self, cluster: &Cluster) -> bool {
        let PauseState { has_all_nodes, moves, caller_reads } = &mut self.pause_state;
        let mut reads = Cow::Borrowed(&self.reads);
        if let Some(caller_reads) = caller_reads {
            reads.to_mut().join(caller_reads);
        }
        let before = self.basis.clone();
        self.basis.holds_with(cluster, &reads, |change| match (change, &mut *moves) {
            (Change::Membership { .. }, _) => !has_all_nodes.get(),
            (Change::Resident { row, old, new, topics }, Some(moves))
                if topics.meets(Topics::REQUESTS) && before.is_elsewhere(change) =>
            {
                moves.push(Move { row: *row, old: old.clone(), new: new.clone() });
                moves.len() <= MAX_MOVES
            }
            _ => true,
        })
    }

    /// Passes the view to `read`, or returns `None` if the call is outdated. `scene` must have the same pod and batch
    /// each time.
    pub fn resume<T>(&mut self, scene: Scene, access: &Access, read: impl FnOnce(&mut View) -> T) -> Option<T> {
        if !self.catch_up(scene.cluster) {
            return None;
        }
        let reads = std::mem::take(&mut self.reads);
        let pause_state = std::mem::take(&mut self.pause_state);
        let mut view = View { scene, access, reads, fuel: Fuel::default(), pause_state };
        let answer = read(&mut view);
        self.reads = view.reads;
        self.pause_state = view.pause_state;
        Some(answer)
    }

    pub fn basis(&self) -> &Basis {
        &self.basis
    }
}

impl PauseState {
    /// Changes the current `totals` of `rows` back to what they were when the call first read a total.
    pub fn rewind_totals(&mut self, read: &NodeRead, rows: &[Row], totals: &mut [i64]) {
        let moves = self.moves.get_or_insert_default();
        if moves.is_empty() {
            return;
        }
        let share = |pod: &Option<Arc<Object>>| pod.as_deref().map_or(0, |pod| read.share(pod));
        let mut added = HashMap::<Row, i64>::default();
        for Move { row, old, new } in moves {
            let on_node = added.entry(*row).or_default();
            *on_node = on_node.saturating_add(share(new)).saturating_sub(share(old));
        }
        for (row, total) in rows.iter().zip(totals) {
            *total = total.saturating_sub(added.get(row).copied().unwrap_or(0));
        }
    }
}
