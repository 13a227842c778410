//! A series of checks, of which a node reports the first that it fails, as kube-scheduler's Filter does.
//!
//! [`Verdicts::check`] is simpler, and as fast when many nodes are alike. This module is for rules that may read
//! `kubernetes.io/hostname`, in which every node differs.

use wasched_sdk::prelude::*;

use crate::rows::rows_where;

/// Rejects nodes of a batch, each at most once.
pub struct OrderedChecks<'a> {
    nodes: &'a Nodes<'a>,
    verdicts: &'a Verdicts<'a>,
    rejected: Rejected,
}

impl<'a> OrderedChecks<'a> {
    pub fn new(nodes: &'a Nodes<'a>, verdicts: &'a Verdicts<'a>) -> Self {
        Self { nodes, verdicts, rejected: Rejected::default() }
    }

    /// Rejects the nodes that do not pass. `passes` has an item for each node, in order.
    #[inline]
    pub fn require(
        &mut self,
        passes: impl IntoIterator<Item = bool, IntoIter: ExactSizeIterator>,
        rejection: Rejection,
        detail: impl Fn(Node) -> String,
    ) {
        self.reject(passes.into_iter().map(|passes| !passes), rejection, detail);
    }

    /// Rejects the nodes that fail. `fails` has an item for each node, in order.
    #[inline]
    pub fn reject(
        &mut self,
        fails: impl ExactSizeIterator<Item = bool>,
        rejection: Rejection,
        detail: impl Fn(Node) -> String,
    ) {
        self.reject_rows(rows_where(fails), rejection, detail);
    }

    /// As [`reject`](Self::reject), given the rows that fail, in ascending order.
    pub fn reject_rows(&mut self, rows: Vec<u32>, rejection: Rejection, detail: impl Fn(Node) -> String) {
        let rows = self.rejected.add(rows);
        self.verdicts.reject(rows, &rejection);
        self.verdicts.details(rows, |row| detail(self.nodes.get(row)));
    }
}

/// The rows that earlier checks have rejected.
#[derive(Default)]
struct Rejected {
    is_rejected: Vec<bool>,
    /// The last check's rows. They are copied to `is_rejected` only if another check follows, which is rare.
    latest: Vec<u32>,
}

impl Rejected {
    /// Takes rows in ascending order, and returns those that are new.
    fn add(&mut self, mut rows: Vec<u32>) -> &[u32] {
        if let Some(&last) = self.latest.last() {
            self.is_rejected.resize(self.is_rejected.len().max(last as usize + 1), false);
            self.latest.iter().for_each(|&row| self.is_rejected[row as usize] = true);
        }
        if !self.is_rejected.is_empty() {
            rows.retain(|&row| self.is_rejected.get(row as usize) != Some(&true));
        }
        self.latest = rows;
        &self.latest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_reported_by_its_first_failure_only() {
        let mut rejected = Rejected::default();
        assert!(rejected.add(vec![]).is_empty());
        assert_eq!(rejected.add(vec![1]), [1]);
        assert_eq!(rejected.add(vec![0, 1, 2]), [0, 2]);
        assert_eq!(rejected.add(vec![1, 2, 3]), [3]);
    }
}
