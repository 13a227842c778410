//! Required terms. A node reports the first of these that fails: the pod's affinity, its anti-affinity, and the
//! anti-affinity of residents.

use std::slice;

use support::rows::{Sieve, for_each_occupied, table_len};
use wasched_sdk::AffinityKind;
use wasched_sdk::prelude::*;

use crate::InterPodAffinity;
use crate::terms::{self, AffinityTerm, describe, domain, query};

impl Predicate for InterPodAffinity {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        let mut filter = Filter { pod, nodes, all: &Nodes::all(), verdicts, sieve: Sieve::default() };
        let affinity = terms::of_pod(pod, AffinityKind::RequiredAffinity)?;
        let anti_affinity = terms::of_pod(pod, AffinityKind::RequiredAntiAffinity)?;
        filter.own_affinity(&affinity);
        for term in &anti_affinity {
            filter.own_anti_affinity(term);
        }
        // kube-scheduler skips the plugin when no term bears on the pod, and so misses those of nominated pods.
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
    verdicts: &'a Verdicts<'a>,
    sieve: Sieve,
}

impl Filter<'_> {
    /// For each term, the node's domain must hold a pod that matches all the terms.
    fn own_affinity(&mut self, terms: &[AffinityTerm]) {
        if terms.is_empty() {
            return;
        }
        let query = query(terms);
        let counts = query.as_ref().map(|query| self.all.count_pods(query)).unwrap_or_default();
        let occupied: Vec<_> = terms.iter().map(|term| self.occupied(&term.topology_key, &counts)).collect();
        // The first of a group of pods that want each other has nobody to join, and may start anywhere.
        let is_first = occupied.iter().all(|domains| !domains.contains(&true))
            && query.is_some_and(|query| self.pod.matches(&query));

        for (AffinityTerm { topology_key: key, .. }, occupied) in terms.iter().zip(occupied) {
            let mut fails: Vec<bool> = occupied.into_iter().map(|occupied| !occupied & !is_first).collect();
            fails[0] = true;
            let rows = self.newly_failing(key, &fails);
            self.verdicts.reject(&rows, &Rejection::new("node(s) didn't match pod affinity rules"));
            self.verdicts.details(&rows, |row| {
                let node = self.nodes.get(row);
                let wanted: Vec<_> = terms.iter().map(describe).collect();
                match node.label(key) {
                    Some(_) => format!("{} has no pod that matches {}", domain(node, key), wanted.join(" and ")),
                    None => format!("the node lacks the label {key}"),
                }
            });
        }
    }

    fn own_anti_affinity(&mut self, term: &AffinityTerm) {
        let Some(query) = query(slice::from_ref(term)) else { return };
        let key = &term.topology_key;
        let domains = self.all.domains(key);
        // Domains are numbered in order, so this says that each node is one of its own. Then only the batch's residents
        // matter, and the answer for a node outlasts placements on others.
        let rows = if domains.last().is_some_and(|&last| last as usize == domains.len()) {
            let mut rows = Vec::new();
            for_each_occupied(&self.nodes.count_pods(&query), |row, _| rows.push(row as u32));
            self.sieve.newly_among(rows)
        } else {
            let occupied = self.occupied(key, &self.all.count_pods(&query));
            self.newly_failing(key, &occupied)
        };
        let rejection = Rejection::new("node(s) didn't match pod anti-affinity rules");
        self.verdicts.reject(&rows, &rejection.preemption_may_help());
        self.verdicts.details(&rows, |row| {
            format!("{} has a pod that matches {}", domain(self.nodes.get(row), key), describe(term))
        });
    }

    /// Returns whether any domain of the cluster is closed to the pod.
    fn residents_anti_affinity(&mut self) -> bool {
        let mut is_repelled = false;
        for group in self.all.terms_selecting(self.pod, AffinityKind::RequiredAntiAffinity) {
            let key = &group.topology_key;
            let domains = self.all.domains(key);
            let mut guarded = vec![false; domains.len() + 1];
            group.rows.iter().for_each(|&row| guarded[domains[row as usize] as usize] = true);
            guarded[0] = false;
            is_repelled |= guarded.contains(&true);
            let rows = self.newly_failing(key, &guarded);
            let rejection = Rejection::new("node(s) didn't satisfy existing pods anti-affinity rules");
            self.verdicts.reject(&rows, &rejection.preemption_may_help());
            self.verdicts.details(&rows, |row| {
                format!("{} has a pod whose anti-affinity selects this one", domain(self.nodes.get(row), key))
            });
        }
        is_repelled
    }

    /// For each domain of `key`, whether any of its nodes has a count. Nodes without the label are in no domain.
    fn occupied(&self, key: &str, counts: &[u32]) -> Vec<bool> {
        let domains = self.all.domains(key);
        let mut occupied = vec![false; table_len(domains)];
        for_each_occupied(counts, |row, _| occupied[domains[row] as usize] = true);
        occupied[0] = false;
        occupied
    }

    /// The rows of the batch that are in a domain that fails, and that nothing has rejected yet.
    fn newly_failing(&mut self, key: &str, fails: &[bool]) -> Vec<u32> {
        let domains = self.all.domains(key);
        let positions = self.nodes.positions().iter();
        self.sieve.newly_failing(positions.map(|&position| fails[domains[position as usize] as usize]))
    }
}
