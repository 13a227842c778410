//! `TaintToleration`: keeps pods off nodes with hard taints that they do not tolerate, and away from soft ones.

use std::cell::LazyCell;

use wasched_sdk::prelude::*;
use wasched_sdk::{Taint, scoring};

support::policy_without_arguments!(TaintToleration);

impl Predicate for TaintToleration {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        let tolerations = LazyCell::new(|| pod.tolerations());
        let repels = |taint: &Taint| taint.is_hard() && !taint.is_tolerated(&tolerations);
        let taints = nodes.taints();
        let rows = taints.rows_where(|taints| taints.iter().any(repels));
        verdicts.reject(&rows, &Rejection::new("node(s) had untolerated taint(s)"));
        verdicts.details(&rows, |row| {
            let untolerated: Vec<_> =
                taints.get(row).iter().filter(|taint| repels(taint)).map(Taint::to_string).collect();
            format!("does not tolerate {}", untolerated.join(", "))
        });
        Ok(())
    }
}

impl Scorer for TaintToleration {
    fn score(&self, pod: &Pod, nodes: &Nodes) -> Result<Scores> {
        let tolerations = LazyCell::new(|| pod.tolerations());
        let deters = |taint: &Taint| taint.effect == "PreferNoSchedule" && !taint.is_tolerated(&tolerations);
        let taints = nodes.taints();
        // A node without such a taint scores 100 in any batch. Only the scores of the others depend on the worst.
        if !taints.values().iter().flatten().any(deters) {
            rows_are_independent();
            return Ok(Scores::from_bytes(vec![100; nodes.len()]));
        }
        let count = |taints: &Vec<Taint>| taints.iter().filter(|taint| deters(taint)).count() as i64;
        let mut scores: Vec<i64> = taints.values().iter().map(count).collect();
        scoring::normalize_reversed(&mut scores);
        Ok(Scores::from_bytes(taints.index().iter().map(|&value| scores[value as usize] as u8).collect()))
    }
}

export!(TaintToleration: Predicate, Scorer);
