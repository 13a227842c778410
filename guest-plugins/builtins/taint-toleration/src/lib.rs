//! `TaintToleration`: keeps pods off nodes with hard taints that they do not tolerate, and away from soft ones.

use std::cell::LazyCell;

use wasched_sdk::prelude::*;
use wasched_sdk::{Description, Taint};

support::policy_without_arguments!(TaintToleration);

impl Describer for TaintToleration {
    fn describe(&self, description: &Description) {
        description.name("TaintToleration");
    }
}

impl Predicate for TaintToleration {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        // While no node has a taint the tolerations stay unread, so that all pods share one answer.
        let tolerations = LazyCell::new(|| pod.tolerations());
        let repels = |taint: &Taint| taint.is_hard() && !taint.is_tolerated(&tolerations);
        verdicts.check(nodes, |node| {
            if !node.taints().iter().any(repels) {
                return Ok(());
            }
            Err(Rejection::new("node(s) had untolerated taint(s)").detail(|| {
                let untolerated = node.taints().iter().filter(|taint| repels(taint));
                format!("does not tolerate {}", untolerated.map(Taint::to_string).collect::<Vec<_>>().join(", "))
            }))
        });
        Ok(())
    }
}

impl Scorer for TaintToleration {
    fn score(&self, pod: &Pod, nodes: &Nodes) -> Result<Scores> {
        let tolerations = LazyCell::new(|| pod.tolerations());
        let deters = |taint: &Taint| taint.effect == "PreferNoSchedule" && !taint.is_tolerated(&tolerations);
        let counts = nodes.scores(|node| node.taints().iter().filter(|taint| deters(taint)).count() as i64);
        // A node without such a taint scores 100 in any batch. Other nodes' scores depend on the batch's highest count.
        if counts.are_all_zero() {
            rows_are_independent();
        }
        Ok(counts.normalize_reversed())
    }
}

export!(TaintToleration: Predicate, Scorer, Describer);
