//! Which nodes may take a pod, and why the others may not.

use std::collections::BTreeMap;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use wasched_cluster::{Cluster, Reads, Row, Slot};
use wasched_sandbox::Cause;

use crate::answer::Filtered;
use crate::kept::Reply;
use crate::rows::Rows;

/// A cause of rejection, and the index of the runner that gave it.
#[derive(Clone)]
pub struct RejectedBy {
    pub runner: usize,
    pub cause: Arc<Cause>,
}

/// The nodes that are reported with one cause.
pub struct RejectedNodes {
    pub rejected_by: RejectedBy,
    pub rows: Vec<Row>,
    /// The predicate rejected each of these rows with `reject`, without counting nominated pods.
    pub is_by_row: bool,
}

/// Why a node is rejected once the pods that are nominated for it are counted.
pub struct NomineeRejection {
    pub rejected_by: RejectedBy,
    /// What the predicate read in the trial with the nominated pods.
    pub reads: Arc<Reads>,
    /// The predicate promised independent rows.
    pub independent: bool,
}

/// The combined answers of a pod's predicates.
pub struct Feasibility {
    pub feasible: Rows,
    /// The nodes that the pod was free to use: all, or its gang's domain.
    pub offered: Rows,
    /// For each row, the least capacity reported. Empty if none was.
    pub capacity: Vec<u32>,
    /// The runner and answer of each predicate that gave one, in order.
    pub answers: Vec<(usize, Reply<Filtered>)>,
    /// The rejection of the whole pod.
    pub veto: Option<RejectedBy>,
    /// The rows that `only` allows, and the rejection of all other rows.
    pub only: Option<(FixedBitSet, RejectedBy)>,
    pub rejected_with_nominees: BTreeMap<Row, NomineeRejection>,
    /// For each row, the nominated pods that this pod must leave room for.
    pub nominees: BTreeMap<Row, Vec<Slot>>,
}

impl Feasibility {
    /// Narrows the feasible nodes to the pod's nominated node if that one passes, as kube-scheduler does.
    pub fn keep_to_nominated(&mut self, nominated: Option<Row>, cluster: &Cluster) {
        if let Some(row) = nominated.filter(|&row| self.feasible.contains(row)) {
            self.feasible = Rows::of(cluster, [row]);
        }
    }

    /// The runner and cause of the rejection that is reported for a row.
    pub fn rejected_by(&self, row: Row) -> Option<(usize, &Arc<Cause>)> {
        let narrowed =
            self.only.as_ref().filter(|(left, _)| !left.contains(row as usize)).map(|(_, rejected_by)| rejected_by);
        let with_nominees = || self.rejected_with_nominees.get(&row).map(|rejection| &rejection.rejected_by);
        match self.veto.as_ref().or(narrowed).or_else(with_nominees) {
            Some(rejected_by) => Some((rejected_by.runner, &rejected_by.cause)),
            None => self.answers.iter().find_map(|(runner, reply)| Some((*runner, reply.answer.cause(row)?))),
        }
    }

    /// Every rejected node among those offered, grouped by its [`rejected_by`](Self::objection).
    pub fn rejected(&self, cluster: &Cluster) -> Vec<RejectedNodes> {
        let together =
            |rejected_by: &RejectedBy, rows| RejectedNodes { rejected_by: rejected_by.clone(), rows, is_by_row: false };
        let mut left = self.offered.bits().clone();
        let mut groups = Vec::new();
        if let Some(veto) = &self.veto {
            groups.push(together(veto, self.offered.list(cluster).to_vec()));
            left.clear();
        }
        if let Some((allowed, rejected_by)) = &self.only {
            groups.push(together(rejected_by, left.difference(allowed).map(|row| row as Row).collect()));
            left.intersect_with(allowed);
        }
        for (&row, NomineeRejection { rejected_by, .. }) in &self.rejected_with_nominees {
            if left.contains(row as usize) {
                groups.push(together(rejected_by, vec![row]));
                left.remove(row as usize);
            }
        }
        for (runner, reply) in &self.answers {
            for (cause, rows) in reply.answer.rows_by_cause(&left) {
                groups.push(RejectedNodes {
                    rejected_by: RejectedBy { runner: *runner, cause },
                    rows,
                    is_by_row: true,
                });
            }
            left.difference_with(&reply.answer.rejected);
        }
        groups.retain(|group| !group.rows.is_empty());
        groups
    }
}

/// The nodes whose rejection says that preemption may help.
pub fn curable_rows(cluster: &Cluster, rejected: &[RejectedNodes]) -> Rows {
    let curable = rejected.iter().filter(|group| group.rejected_by.cause.preemption_may_help);
    Rows::of(cluster, curable.flat_map(|group| group.rows.iter().copied()))
}
