//! `DoNotSchedule`: with the pod in it, a domain may be at most `maxSkew` pods ahead of the emptiest.

use support::checks::OrderedChecks;
use support::domains::{ByDomain, any_unlabelled};
use wasched_sdk::prelude::*;

use crate::constraint::{Constraint, EligibleNodes};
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
        let cluster = EligibleNodes::new(pod, &constraints);
        let mut checks = OrderedChecks::new(nodes, verdicts);
        for constraint in &constraints.list {
            let key = &constraint.key;
            let skew = Skew::measure(constraint, pod, &cluster);
            if any_unlabelled(&cluster.all, key) {
                let has_label = nodes.positions().iter().map(|&position| skew.totals.is_labelled(position as usize));
                checks.require(has_label, Rejection::new(UNLABELLED), |_| format!("the node lacks the label {key}"));
            }
            let too_full = skew.totals.map(|total| skew.of(total) > constraint.max_skew.into());
            if too_full.labelled().contains(&true) {
                let rejection = Rejection::new(SKEWED).preemption_may_help();
                checks.reject(too_full.of_each(nodes), rejection, |node| skew.describe(constraint, node));
            }
        }
        Ok(())
    }
}

/// What the skew of each domain follows from, for one constraint.
struct Skew<'a> {
    /// The number of matching pods in each domain.
    totals: ByDomain<'a, u32>,
    eligible_domains: usize,
    /// The total of the emptiest eligible domain; `None`, which counts as 0, if there are fewer than `minDomains`.
    least: Option<u32>,
    counts_itself: bool,
}

impl<'a> Skew<'a> {
    fn measure(constraint: &Constraint, pod: &Pod, cluster: &'a EligibleNodes) -> Self {
        let eligible = cluster.eligible(constraint);
        let totals = cluster.totals(&constraint.key, &constraint.count_pods(pod, &cluster.all), eligible.as_deref());

        let mut is_eligible = totals.map(|_| eligible.is_none());
        if let Some(eligible) = &eligible {
            is_eligible.mark(eligible);
        }
        let candidates = || totals.labelled().iter().zip(is_eligible.labelled()).filter(|(_, eligible)| **eligible);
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

    fn describe(&self, Constraint { key, max_skew, min_domains, .. }: &Constraint, node: Node) -> String {
        let total = self.totals.of(node);
        let value = node.label(key).unwrap_or_default();
        let baseline = match self.least {
            Some(least) => format!("the emptiest domain has {least}"),
            None => format!("there are {} domain(s) where minDomains is {min_domains}", self.eligible_domains),
        };
        let skew = self.of(total);
        format!("{key}={value} has {total} matching pod(s) and {baseline}: skew {skew} would exceed maxSkew {max_skew}")
    }
}
