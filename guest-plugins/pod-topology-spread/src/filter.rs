//! `DoNotSchedule`: with the pod in it, a domain may be at most `maxSkew` pods ahead of the emptiest.

use support::rows::Sieve;
use wasched_sdk::prelude::*;

use crate::constraint::{Census, Constraint, any_unlabelled, totals};
use crate::{Action, PodTopologySpread};

const SKEWED: &str = "node(s) didn't match pod topology spread constraints";
const UNLABELLED: &str = "node(s) didn't match pod topology spread constraints (missing required label)";

impl Predicate for PodTopologySpread {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        let constraints = match self.constraints(pod, Action::DoNotSchedule) {
            Ok(constraints) if constraints.list.is_empty() => return Ok(()),
            Ok(constraints) => constraints,
            Err(invalid) => {
                verdicts.reject_pod(&Rejection::new(invalid.to_string()));
                return Ok(());
            }
        };
        let census = Census::new(pod, &constraints);
        let mut sieve = Sieve::default();
        for constraint in &constraints.list {
            let key = &constraint.key;
            let domains = census.all.domains(key);
            let batch = || nodes.positions().iter().map(|&position| domains[position as usize] as usize);
            if any_unlabelled(domains) {
                let rows = sieve.newly_failing(batch().map(|domain| domain == 0));
                verdicts
                    .reject(&rows, &Rejection::new(UNLABELLED).detail(|| format!("the node lacks the label {key}")));
            }

            let skew = Skew::measure(constraint, pod, &census);
            let too_full: Vec<bool> =
                skew.totals.iter().map(|&total| skew.of(total) > constraint.max_skew.into()).collect();
            if too_full.contains(&true) {
                let rows = sieve.newly_failing(batch().map(|domain| too_full[domain]));
                verdicts.reject(&rows, &Rejection::new(SKEWED).preemption_may_help());
                verdicts.details(&rows, |row| {
                    let node = nodes.get(row);
                    skew.describe(constraint, node, skew.totals[domains[node.position()] as usize])
                });
            }
        }
        Ok(())
    }
}

struct Skew {
    /// Matching pods by domain.
    totals: Vec<u32>,
    eligible_domains: usize,
    /// The total of the emptiest eligible domain; `None`, which counts as 0, if there are fewer than `minDomains`.
    least: Option<u32>,
    counts_itself: bool,
}

impl Skew {
    fn measure(constraint: &Constraint, pod: &Pod, census: &Census) -> Self {
        let domains = census.all.domains(&constraint.key);
        let eligible = census.eligible(constraint);
        let totals = totals(domains, &constraint.count_pods(pod, &census.all), eligible.as_deref());

        let mut is_eligible = vec![eligible.is_none(); totals.len()];
        for (&domain, &eligible) in domains.iter().zip(eligible.as_deref().unwrap_or_default()) {
            // A plain store, with ineligible nodes sent to the entry that stands for no domain.
            is_eligible[(domain * u32::from(eligible)) as usize] = true;
        }
        let candidates = || totals.iter().zip(&is_eligible).skip(1).filter(|(_, eligible)| **eligible);
        let eligible_domains = candidates().count();
        let enough = eligible_domains as i64 >= constraint.min_domains.into();
        let least = candidates().map(|(&total, _)| total).min().filter(|_| enough);
        let counts_itself = constraint.selector.as_ref().is_some_and(|selector| pod.matches(&PodQuery::new(selector)));
        Self { totals, eligible_domains, least, counts_itself }
    }

    /// The skew of a domain with this total once the pod is in it.
    fn of(&self, total: u32) -> i64 {
        i64::from(total) + i64::from(self.counts_itself) - i64::from(self.least.unwrap_or(0))
    }

    fn describe(&self, Constraint { key, max_skew, min_domains, .. }: &Constraint, node: Node, total: u32) -> String {
        let value = node.label(key).unwrap_or_default();
        let baseline = match self.least {
            Some(least) => format!("the emptiest domain has {least}"),
            None => format!("there are {} domain(s) where minDomains is {min_domains}", self.eligible_domains),
        };
        let skew = self.of(total);
        format!("{key}={value} has {total} matching pod(s) and {baseline}: skew {skew} would exceed maxSkew {max_skew}")
    }
}
