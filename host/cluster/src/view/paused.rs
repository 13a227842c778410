//! A tenant's view between two reads, while the cluster is free to change.
//!
//! The call still sees one state. A change to what it has read ends it, as [`Basis`] says, and that also keeps the rows
//! and slots behind its handles valid. Totals are kept as they were when it first read one, by taking out again what
//! other namespaces' pods have done to them since.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Scene, View};
use crate::fuel::Fuel;
use crate::node_read::NodeRead;
use crate::topics::Topics;
use crate::{Access, Basis, Change, Cluster, Object, Reads, Row};

/// Each keeps a version of a pod alive. Only a call that lasts for many seconds meets this many.
const MAX_MOVES: usize = 1 << 15;

/// A resident of another namespace arrived, left or was resized.
pub(super) struct Move {
    row: Row,
    old: Option<Arc<Object>>,
    new: Option<Arc<Object>>,
}

/// What a [`View`] remembers for the sake of being paused.
#[derive(Default)]
pub(super) struct Continuity {
    /// The call has a handle to all nodes, which any node that comes or goes outdates.
    pub has_all_nodes: Cell<bool>,
    /// What has moved totals since the call first read one. `None` until then.
    pub moves: Option<Vec<Move>>,
    /// While a value is being derived, what the call had read before.
    pub caller_reads: Option<Reads>,
}

pub struct PausedView {
    basis: Basis,
    reads: Reads,
    continuity: Continuity,
}

impl PausedView {
    /// A view that has read nothing yet.
    pub fn new(scene: Scene, access: &Access) -> Self {
        let mut rows = fixedbitset::FixedBitSet::with_capacity(scene.cluster.row_capacity());
        rows.extend(scene.batch.iter().map(|&row| row as usize));
        let basis = Basis::new(scene.pod.key(), rows, scene.cluster.tick());
        Self { basis, reads: View::new(scene, access).reads, continuity: Continuity::default() }
    }

    /// Goes through the journal, and returns whether the call can go on.
    pub fn catch_up(&mut self, cluster: &Cluster) -> bool {
        let Continuity { has_all_nodes, moves, caller_reads } = &mut self.continuity;
        let mut reads = Cow::Borrowed(&self.reads);
        if let Some(caller_reads) = caller_reads {
            reads.to_mut().join(caller_reads);
        }
        let before = self.basis.clone();
        self.basis.follow(cluster, &reads, |change| match (change, &mut *moves) {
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

    /// Lends the view to `read`, unless the call has been outdated. `scene` must have the same pod and batch each time.
    pub fn resume<T>(&mut self, scene: Scene, access: &Access, read: impl FnOnce(&mut View) -> T) -> Option<T> {
        if !self.catch_up(scene.cluster) {
            return None;
        }
        let reads = std::mem::take(&mut self.reads);
        let continuity = std::mem::take(&mut self.continuity);
        let mut view = View { scene, access, reads, fuel: Fuel::default(), continuity };
        let answer = read(&mut view);
        self.reads = view.reads;
        self.continuity = view.continuity;
        Some(answer)
    }

    pub fn basis(&self) -> &Basis {
        &self.basis
    }
}

impl Continuity {
    /// Turns the present totals of `rows` into those of the moment at which the call first read one.
    pub fn turn_back(&mut self, read: &NodeRead, rows: &[Row], totals: &mut [i64]) {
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
