//! A predicate's answer.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::bindings::wasched::policy::{predicate_types, types};
use crate::parts::Decided;
use crate::{Column, Node, Nodes, TextColumn, wants_detail};

/// What a rule says about one node. Rules chain with `?`, so that the first rejection wins.
pub type Verdict = Result<(), Rejection>;

/// Why a node, or the whole pod, is rejected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    cause: Cause,
    detail: Option<String>,
}

/// The part of a rejection that rows can share.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Cause {
    reason: Cow<'static, str>,
    further_reasons: Vec<Cow<'static, str>>,
    preemption_may_help: bool,
}

impl Rejection {
    /// A rejection that evicting pods cannot cure.
    ///
    /// The reason is shown after a count of nodes, as in `3 node(s) lacked a required label`. Keep numbers and names
    /// out of it, so that equal reasons add up, and give those to [`detail`](Self::detail).
    #[inline]
    pub fn new(reason: impl Into<Cow<'static, str>>) -> Self {
        let cause = Cause { reason: reason.into(), further_reasons: Vec::new(), preemption_may_help: false };
        Self { cause, detail: None }
    }

    /// Says that evicting pods from the node might cure this.
    #[inline]
    #[must_use]
    pub fn preemption_may_help(mut self) -> Self {
        self.cause.preemption_may_help = true;
        self
    }

    /// Adds a further reason.
    #[must_use]
    pub fn and(mut self, reason: impl Into<Cow<'static, str>>) -> Self {
        self.cause.further_reasons.push(reason.into());
        self
    }

    /// Adds the specifics for one node, such as how much it lacks. `text` is called only if the detail will be shown, as
    /// under `wasched explain`.
    #[inline]
    #[must_use]
    pub fn detail(mut self, text: impl FnOnce() -> String) -> Self {
        self.detail = wants_detail().then(text);
        self
    }
}

impl Cause {
    fn reasons(&self) -> Vec<String> {
        std::iter::once(&self.reason).chain(&self.further_reasons).map(Cow::to_string).collect()
    }

    /// Equality without reading the text. Rows that one line of a rule rejected share one string literal.
    #[inline]
    fn is_same_literal(&self, other: &Self) -> bool {
        std::ptr::eq(&*self.reason, &*other.reason)
            && self.preemption_may_help == other.preemption_may_help
            && self.further_reasons.is_empty()
            && other.further_reasons.is_empty()
    }
}

/// Collects a predicate's answer. A node that is rejected more than once gathers the reasons.
pub struct Verdicts<'a>(&'a predicate_types::Verdicts);

impl<'a> Verdicts<'a> {
    pub(crate) fn new(out: &'a predicate_types::Verdicts) -> Self {
        Self(out)
    }

    /// Judges `nodes`, which must be the batch that the hook was given, by a rule about one node.
    ///
    /// The rule runs once for each distinct set of the values that it reads of a node, so it must depend on nothing else
    /// that changes, such as how often it has run.
    pub fn check(&self, nodes: &Nodes, rule: impl Fn(Node) -> Verdict) {
        assert!(nodes.is_batch(), "only nodes of the batch that `filter` was given can be rejected");
        let verdicts = match nodes.decide(rule) {
            Decided::Same(Ok(())) => return,
            Decided::Same(Err(rejection)) => return self.reject(&Vec::from_iter(0..nodes.len() as u32), &rejection),
            Decided::ByPart(verdicts) => verdicts,
        };
        let mut causes = verdicts.values().iter().filter_map(|verdict| Some(&verdict.as_ref().err()?.cause));
        let Some(first) = causes.next() else { return };
        if causes.all(|cause| cause == first) {
            // Most rules have one reason, and this way they need no branch for each row.
            self.0.reject(&verdicts.rows_where(Verdict::is_err), &first.reasons(), first.preemption_may_help);
        } else {
            self.reject_by_cause(&verdicts);
        }
        let has_detail = |verdict: &Verdict| verdict.as_ref().err().is_some_and(|rejection| rejection.detail.is_some());
        for row in verdicts.rows_where(has_detail) {
            if let Err(Rejection { detail: Some(text), .. }) = verdicts.get(row as usize) {
                self.0.detail(row, text);
            }
        }
    }

    fn reject_by_cause(&self, verdicts: &Column<Verdict>) {
        let mut groups = Groups::default();
        let group_of = |verdict: &Verdict| Some(groups.group_by_text(verdict.as_ref().err()?.cause.clone()));
        let by_part: Vec<Option<usize>> = verdicts.values().iter().map(group_of).collect();
        for (row, &part) in (0..).zip(verdicts.index()) {
            if let Some(group) = by_part[part as usize] {
                groups.rows[group].1.push(row);
            }
        }
        for (cause, rows) in &groups.rows {
            self.0.reject(rows, &cause.reasons(), cause.preemption_may_help);
        }
    }

    /// As [`check`](Self::check), but the rule runs for every node, in order. That is quicker where few nodes are alike.
    ///
    /// Panics for the result of [`Nodes::select`] or [`Nodes::all`], whose rows stand for other nodes.
    pub fn each<'n>(&self, nodes: &'n Nodes, mut rule: impl FnMut(Node<'n>) -> Verdict) {
        assert!(nodes.is_batch(), "only nodes of the batch that `filter` was given can be rejected");
        let mut groups = Groups::default();
        for node in nodes.iter() {
            if let Err(Rejection { cause, detail }) = rule(node) {
                let row = node.index() as u32;
                if let Some(text) = detail {
                    self.0.detail(row, &text);
                }
                groups.add(cause, row);
            }
        }
        for (cause, rows) in &groups.rows {
            self.0.reject(rows, &cause.reasons(), cause.preemption_may_help);
        }
    }

    /// Rejects many rows of the batch for the same reason.
    pub fn reject(&self, rows: &[u32], rejection: &Rejection) {
        if rows.is_empty() {
            return;
        }
        self.0.reject(rows, &rejection.cause.reasons(), rejection.cause.preemption_may_help);
        if let Some(text) = &rejection.detail {
            self.details(rows, |_| text.clone());
        }
    }

    /// Adds a [detail](Rejection::detail) to each of these rejected rows. `text` is called only if details will be shown.
    pub fn details(&self, rows: &[u32], mut text: impl FnMut(usize) -> String) {
        if !rows.is_empty() && wants_detail() {
            for &row in rows {
                self.0.detail(row, &text(row as usize));
            }
        }
    }

    /// Rejects the pod on every node. The reason is shown once, so it may hold names; a detail is not shown.
    pub fn reject_pod(&self, rejection: &Rejection) {
        self.0.reject_pod(&rejection.cause.reasons(), rejection.cause.preemption_may_help);
    }

    /// Rejects every node but the named ones. Preemption cannot change that.
    pub fn only(&self, node_names: &[String]) {
        self.0.only(node_names);
    }

    /// Lets this answer stand whichever pods are nominated to a node, as `Skip` from a PreFilter does in kube-scheduler.
    /// Otherwise a node must also pass with those pods among its residents.
    pub fn ignore_nominees(&self) {
        self.0.ignore_nominees();
    }

    /// Says how many such pods each node of the batch could take. This rejects nothing.
    pub fn capacity(&self, rows: &[u32]) {
        self.0.capacity(rows);
    }

    /// Rejects rows on which the rule cannot be evaluated. Unless an earlier predicate rejects them all, the pod's whole
    /// attempt ends with `error`. A tenant's policy may not call this.
    pub fn abort(&self, rows: &[u32], error: &str) {
        self.0.abort(rows, error);
    }

    /// If no node fits, the host clears the allocation of one ResourceClaim and tries the pod again. `claim` is an index
    /// into [`Pod::resource_claims`](crate::Pod::resource_claims). A tenant's policy may not call this.
    pub fn suggest_deallocation(&self, claim: usize) {
        self.0.suggest_deallocation(claim as u32);
    }

    /// Whether another policy is going to read what [`publish`](Self::publish) is given.
    pub fn wants_published(&self) -> bool {
        self.0.wants_published()
    }

    /// Gives a text for each node of the batch to the policies that read [`Nodes::published`]. The policy's description
    /// must say `publishes(key)`.
    pub fn publish(&self, key: &str, column: &TextColumn) {
        self.0.publish(key, &types::TextColumn { values: column.values().to_vec(), index: column.index().to_vec() });
    }
}

/// Rejected rows by cause, so that each cause crosses to the host once.
#[derive(Default)]
struct Groups {
    rows: Vec<(Cause, Vec<u32>)>,
    by_cause: BTreeMap<Cause, usize>,
}

impl Groups {
    /// Rules seldom have more literal reasons than this; beyond it, scanning would cost more than it saves.
    const SCANNED: usize = 8;

    #[inline]
    fn add(&mut self, cause: Cause, row: u32) {
        let literal = self.rows.iter().take(Self::SCANNED).position(|(known, _)| known.is_same_literal(&cause));
        let group = literal.unwrap_or_else(|| self.group_by_text(cause));
        self.rows[group].1.push(row);
    }

    fn group_by_text(&mut self, cause: Cause) -> usize {
        *self.by_cause.entry(cause).or_insert_with_key(|cause| {
            self.rows.push((cause.clone(), Vec::new()));
            self.rows.len() - 1
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_grouped_by_reasons_and_by_whether_preemption_may_help() {
        let rejections = [
            Rejection::new("full"),
            Rejection::new(String::from("full")),
            Rejection::new("full").preemption_may_help(),
            Rejection::new("full").and("tainted"),
            Rejection::new("full"),
        ];
        let mut groups = Groups::default();
        for (row, rejection) in (0..).zip(rejections) {
            groups.add(rejection.cause, row);
        }
        let rows: Vec<_> = groups.rows.into_iter().map(|(_, rows)| rows).collect();
        assert_eq!(rows, [vec![0, 1, 4], vec![2], vec![3]]);
    }
}
