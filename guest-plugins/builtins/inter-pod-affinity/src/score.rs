//! Scores nodes by preferred terms. Each pod that a term matches adds the term's weight to its whole domain, or for
//! anti-affinity subtracts it.

use std::slice;

use support::domains::ByDomain;
use support::float::{from_small, to_byte};
use support::rows::for_each_occupied;
use wasched_sdk::AffinityKind::{PreferredAffinity, PreferredAntiAffinity, RequiredAffinity};
use wasched_sdk::prelude::*;

use crate::InterPodAffinity;
use crate::terms::{self, query};

impl Scorer for InterPodAffinity {
    fn score(&self, pod: &Pod, nodes: &Nodes) -> Result<Scores> {
        let all = Nodes::all();
        let tallies = self.tally(pod, &all)?;
        if !tallies.any_match {
            rows_are_independent();
            return Ok(Scores::skip());
        }
        let mut sums = vec![0i64; nodes.len()];
        for (_, domain_sums) in &tallies.by_key {
            for (sum, domain_sum) in sums.iter_mut().zip(domain_sums.of_each(nodes)) {
                *sum += domain_sum;
            }
        }
        Ok(Scores::from_bytes(normalize(&sums)))
    }
}

impl InterPodAffinity {
    fn tally<'a>(&self, pod: &Pod, all: &'a Nodes<'a>) -> Result<Tallies<'a>> {
        let mut tallies = Tallies { all, by_key: Vec::new(), any_match: false };
        let own = [(terms::of_pod(pod, PreferredAffinity)?, 1), (terms::of_pod(pod, PreferredAntiAffinity)?, -1)];
        // Despite its name, the argument has no effect on a pod with preferred terms of its own.
        if self.ignore_preferred_terms_of_existing_pods && own.iter().all(|(terms, _)| terms.is_empty()) {
            return Ok(tallies);
        }
        for (terms, sign) in &own {
            for term in terms {
                let Some(query) = query(slice::from_ref(term)) else { continue };
                let mut add = tallies.adder(&term.topology_key, sign * i64::from(term.weight));
                for_each_occupied(&all.count_pods(&query), &mut add);
            }
        }
        for (kind, factor) in
            [(PreferredAffinity, 1), (PreferredAntiAffinity, -1), (RequiredAffinity, self.hard_weight())]
        {
            if factor == 0 {
                continue;
            }
            for group in all.terms_selecting(pod, kind) {
                let weight = if kind == RequiredAffinity { 1 } else { i64::from(group.weight) };
                let mut add = tallies.adder(&group.topology_key, i64::from(factor) * weight);
                group.rows.iter().for_each(|&position| add(position as usize, 1));
            }
        }
        Ok(tallies)
    }
}

/// The sums of weights by topology domain.
struct Tallies<'a> {
    all: &'a Nodes<'a>,
    /// For each topology key, the sum of each domain. The sum for nodes without the label stays 0.
    by_key: Vec<(String, ByDomain<'a, i64>)>,
    /// Whether anything was added, even if the sums came to 0.
    any_match: bool,
}

impl Tallies<'_> {
    /// Returns a function that adds `weight` to a node's domain for each match. It takes the node's position in `all`
    /// and the number of matches.
    fn adder(&mut self, key: &str, weight: i64) -> impl FnMut(usize, u32) {
        let index = self.by_key.iter().position(|(known, _)| known == key).unwrap_or_else(|| {
            self.by_key.push((key.to_owned(), ByDomain::new(self.all, key, 0)));
            self.by_key.len() - 1
        });
        let (_, sums) = &mut self.by_key[index];
        let any_match = &mut self.any_match;
        move |position, count| {
            if sums.is_labelled(position) {
                *sums.at_mut(position) += weight * i64::from(count);
                *any_match = true;
            }
        }
    }
}

/// Maps the least sum to 0 and the greatest to 100, dividing before multiplying as kube-scheduler does.
fn normalize(sums: &[i64]) -> Vec<u8> {
    let (least, greatest) = sums.iter().fold((i64::MAX, i64::MIN), |(low, high), &sum| (sum.min(low), sum.max(high)));
    if least >= greatest {
        return vec![0; sums.len()];
    }
    let range = greatest.abs_diff(least);
    let score = |excess: f64| to_byte(100.0 * (excess / range as f64));
    if range < 1 << 52 {
        sums.iter().map(|sum| score(from_small(sum - least))).collect()
    } else {
        sums.iter().map(|sum| score(sum.abs_diff(least) as f64)).collect()
    }
}
