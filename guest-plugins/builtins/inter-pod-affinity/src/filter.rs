//! Required terms. A node reports the first of these that fails: the pod's affinity, its anti-affinity, and the
//! anti-affinity of residents.

use std::slice;

use support::checks::OrderedChecks;
use support::domains::{ByDomain, are_single_nodes};
use support::rows::for_each_occupied;
use wasched_sdk::AffinityKind;
use wasched_sdk::prelude::*;

use crate::InterPodAffinity;
use crate::terms::{self, AffinityTerm, describe, domain, query};

impl Predicate for InterPodAffinity {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        let mut filter = Filter { pod, nodes, all: &Nodes::all(), checks: OrderedChecks::new(nodes, verdicts) };
        let affinity = terms::of_pod(pod, AffinityKind::RequiredAffinity)?;
        let anti_affinity = terms::of_pod(pod, AffinityKind::RequiredAntiAffinity)?;
        filter.own_affinity(&affinity);
        for term in &anti_affinity {
            filter.own_anti_affinity(term);
        }
        // kube-scheduler skips the plugin when no term applies to the pod, and so misses the terms of nominated pods.
        if !filter.residents_anti_affinity() && affinity.is_empty() && anti_affinity.is_empty() {
            verdicts.ignore_nominees();
        }
        Ok(())
    }
}

struct Filter<'a> {
    pod: &'a Pod,
    nodes: &'a Nodes<'a>,
    all: &'a Nodes<'a>,
    checks: OrderedChecks<'a>,
}

impl<'a> Filter<'a> {
    /// For each term, the node's domain must hold a pod that matches all the terms.
    fn own_affinity(&mut self, terms: &[AffinityTerm]) {
        if terms.is_empty() {
            return;
        }
        let query = query(terms);
        let counts = query.as_ref().map(|query| self.all.count_pods(query)).unwrap_or_default();
        let occupied: Vec<_> = terms.iter().map(|term| self.occupied(&term.topology_key, &counts)).collect();
        // If no pod matches yet and this pod matches its own terms, it may go to any node that has the labels.
        let is_first = occupied.iter().all(|occupied| !occupied.labelled().contains(&true))
            && query.is_some_and(|query| self.pod.matches(&query));

        for (AffinityTerm { topology_key: key, .. }, occupied) in terms.iter().zip(occupied) {
            let fails = occupied.map(|occupied| !occupied && !is_first).with_unlabelled(true);
            let rejection = Rejection::new("node(s) didn't match pod affinity rules");
            self.checks.reject(fails.of_each(self.nodes), rejection, |node| {
                let wanted: Vec<_> = terms.iter().map(describe).collect();
                match node.label(key) {
                    Some(_) => format!("{} has no pod that matches {}", domain(node, key), wanted.join(" and ")),
                    None => format!("the node lacks the label {key}"),
                }
            });
        }
    }

    /// The node's domain must hold no pod that matches the term.
    fn own_anti_affinity(&mut self, term: &AffinityTerm) {
        let Some(query) = query(slice::from_ref(term)) else { return };
        let key = &term.topology_key;
        let rejection = Rejection::new("node(s) didn't match pod anti-affinity rules").preemption_may_help();
        let detail = |node: Node| format!("{} has a pod that matches {}", domain(node, key), describe(term));
        if are_single_nodes(self.all, key) {
            // Each domain is one node, so only that node's residents are read. The answer then survives placements
            // elsewhere.
            let mut occupied = Vec::new();
            for_each_occupied(&self.nodes.count_pods(&query), |row, _| occupied.push(row as u32));
            self.checks.reject_rows(occupied, rejection, detail);
        } else {
            let occupied = self.occupied(key, &self.all.count_pods(&query));
            self.checks.reject(occupied.of_each(self.nodes), rejection, detail);
        }
    }

    /// The node's domain must hold no pod whose anti-affinity selects this one. Returns whether any domain holds such a
    /// pod.
    fn residents_anti_affinity(&mut self) -> bool {
        let mut is_repelled = false;
        for group in self.all.terms_selecting(self.pod, AffinityKind::RequiredAntiAffinity) {
            let key = &group.topology_key;
            let mut closed = ByDomain::new(self.all, key, false);
            for &position in &group.rows {
                *closed.at_mut(position as usize) = true;
            }
            let closed = closed.with_unlabelled(false);
            is_repelled |= group.rows.iter().any(|&position| closed.at(position as usize));
            let rejection = Rejection::new("node(s) didn't satisfy existing pods anti-affinity rules");
            self.checks.reject(closed.of_each(self.nodes), rejection.preemption_may_help(), |node| {
                format!("{} has a pod whose anti-affinity selects this one", domain(node, key))
            });
        }
        is_repelled
    }

    /// For each domain of `key`, whether any of its nodes has a count above 0. Nodes without the label are in no
    /// domain.
    fn occupied(&self, key: &str, counts: &[u32]) -> ByDomain<'a, bool> {
        let mut occupied = ByDomain::new(self.all, key, false);
        for_each_occupied(counts, |position, _| *occupied.at_mut(position) = true);
        occupied.with_unlabelled(false)
    }
}
