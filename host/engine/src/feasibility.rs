//! Which nodes may take a pod, and why the others may not.

use std::collections::BTreeMap;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use wasched_cluster::{Cluster, Reads, Row, Slot};
use wasched_sandbox::Cause;

use crate::answer::Filtered;
use crate::kept::Reply;
use crate::rows::Rows;

/// A cause of rejection, and the runner whose it is.
#[derive(Clone)]
pub struct Objection {
    pub runner: usize,
    pub cause: Arc<Cause>,
}

/// The nodes that are reported with one cause.
pub struct Rejected {
    pub objection: Objection,
    pub rows: Vec<Row>,
    /// The predicate rejected each of these rows for itself, as it is.
    pub is_by_row: bool,
}

/// Why a node is refused once the pods that are nominated for it are counted.
pub struct NomineeRefusal {
    pub objection: Objection,
    /// What that trial read.
    pub reads: Arc<Reads>,
    /// The predicate promised independent rows.
    pub independent: bool,
}

/// What the predicates say together.
pub struct Feasibility {
    pub feasible: Rows,
    /// The nodes that the pod was free to use: all, or its gang's domain.
    pub offered: Rows,
    /// For each row, the least capacity reported. Empty if none was.
    pub capacity: Vec<u32>,
    /// The runner and answer of each predicate that gave one, in order.
    pub answers: Vec<(usize, Reply<Filtered>)>,
    /// The rejection of the whole pod.
    pub veto: Option<Objection>,
    /// The rows that `only` leaves, and the rejection of the others.
    pub only: Option<(FixedBitSet, Objection)>,
    pub refused_with_nominees: BTreeMap<Row, NomineeRefusal>,
    /// The rows for which pods are nominated that this one must leave room for, with those pods.
    pub nominees: BTreeMap<Row, Vec<Slot>>,
}

impl Feasibility {
    /// As in kube-scheduler, a pod goes to the node that was cleared for it without looking further.
    pub fn keep_to_nominated(&mut self, nominated: Option<Row>, cluster: &Cluster) {
        if let Some(row) = nominated.filter(|&row| self.feasible.contains(row)) {
            self.feasible = Rows::of(cluster, [row]);
        }
    }

    /// The runner and cause of the rejection that is reported for a row.
    pub fn objection(&self, row: Row) -> Option<(usize, &Arc<Cause>)> {
        let narrowed =
            self.only.as_ref().filter(|(left, _)| !left.contains(row as usize)).map(|(_, objection)| objection);
        let with_nominees = || self.refused_with_nominees.get(&row).map(|refusal| &refusal.objection);
        match self.veto.as_ref().or(narrowed).or_else(with_nominees) {
            Some(objection) => Some((objection.runner, &objection.cause)),
            None => self.answers.iter().find_map(|(runner, reply)| Some((*runner, reply.answer.cause(row)?))),
        }
    }

    /// Every rejected node among those offered, grouped by its [`objection`](Self::objection).
    pub fn rejected(&self, cluster: &Cluster) -> Vec<Rejected> {
        let together = |objection: &Objection, rows| Rejected { objection: objection.clone(), rows, is_by_row: false };
        let mut left = self.offered.bits().clone();
        let mut groups = Vec::new();
        if let Some(veto) = &self.veto {
            groups.push(together(veto, self.offered.list(cluster).to_vec()));
            left.clear();
        }
        if let Some((allowed, objection)) = &self.only {
            groups.push(together(objection, left.difference(allowed).map(|row| row as Row).collect()));
            left.intersect_with(allowed);
        }
        for (&row, NomineeRefusal { objection, .. }) in &self.refused_with_nominees {
            if left.contains(row as usize) {
                groups.push(together(objection, vec![row]));
                left.remove(row as usize);
            }
        }
        for (runner, reply) in &self.answers {
            for (cause, rows) in reply.answer.rows_by_cause(&left) {
                groups.push(Rejected { objection: Objection { runner: *runner, cause }, rows, is_by_row: true });
            }
            left.difference_with(&reply.answer.rejected);
        }
        groups.retain(|group| !group.rows.is_empty());
        groups
    }
}

/// The nodes whose rejection says that preemption may help.
pub fn curable_rows(cluster: &Cluster, rejected: &[Rejected]) -> Rows {
    let curable = rejected.iter().filter(|group| group.objection.cause.preemption_may_help);
    Rows::of(cluster, curable.flat_map(|group| group.rows.iter().copied()))
}
