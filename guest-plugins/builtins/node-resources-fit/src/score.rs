//! Scores how full a node would be, as a weighted mean of whole percentages over the resources that the node offers.
//!
//! [`Share::any`] is the rule for one resource on one node. Nearly all nodes differ, so it is applied to whole columns,
//! in a form that compiles to wasm SIMD, and not through [`Nodes::scores`].

use std::borrow::Cow;

use support::float::{all_small, from_small, max, min, to_byte};
use support::resources::ResourceSpec;
use wasched_sdk::prelude::*;

use crate::containers::Containers;
use crate::{NodeResourcesFit, StrategyType};

/// Rows are scored this many at a time, so that running sums stay in the cache and touch no fresh pages.
const CHUNK: usize = 256;

enum Strategy {
    Least,
    Most,
    /// The score for each whole percentage in use.
    Ratio(Vec<f64>),
}

/// One resource on every node, and the pod's request for it.
struct Usage<'a> {
    offered: &'a [i64],
    used: Cow<'a, [i64]>,
    request: i64,
    weight: f64,
}

impl Scorer for NodeResourcesFit {
    fn score(&self, pod: &Pod, nodes: &Nodes) -> Result<Scores> {
        rows_are_independent();
        let strategy = match self.scoring_strategy.r#type {
            StrategyType::LeastAllocated => Strategy::Least,
            StrategyType::MostAllocated => Strategy::Most,
            StrategyType::RequestedToCapacityRatio => {
                let function = self.scoring_strategy.function()?;
                Strategy::Ratio((0..=100).map(|percent| function.at(percent) as f64).collect())
            }
        };
        let resources = ResourceSpec::or_defaults(&self.scoring_strategy.resources);
        let containers = Containers::of(pod)?;
        let usages: Vec<_> =
            resources.iter().filter_map(|resource| Usage::read(resource, pod, containers.as_ref(), nodes)).collect();
        Ok(Scores::from_bytes(scores(&strategy, &usages, nodes.len())))
    }
}

impl<'a> Usage<'a> {
    fn read(resource: &ResourceSpec, pod: &Pod, containers: Option<&Containers>, nodes: &'a Nodes) -> Option<Self> {
        let name = &*resource.name;
        // A container without a request still counts for this much, or such pods would all pile up on one node.
        let fallback = match name {
            "cpu" => 100,
            "memory" => 200 << 20,
            _ => 0,
        };
        let request = containers.map_or_else(|| pod.request_or(name, fallback), |own| own.request_or(name, fallback));
        resource.counts_for(request).then(|| Self {
            offered: nodes.allocatable(name),
            used: if fallback == 0 { nodes.requested(name).into() } else { nodes.requested_or(name, fallback).into() },
            request,
            weight: resource.weight() as f64,
        })
    }
}

fn scores(strategy: &Strategy, usages: &[Usage], len: usize) -> Vec<u8> {
    let mut scores = vec![0; len];
    for (start, scores) in (0..).step_by(CHUNK).zip(scores.chunks_mut(CHUNK)) {
        let mut sums = Sums { scores: [0.0; CHUNK], weights: [0.0; CHUNK] };
        for usage in usages {
            let rows = start..start + scores.len();
            let offered = &usage.offered[rows.clone()];
            let used = &usage.used[rows];
            let rows = offered.iter().copied().zip(used.iter().copied());
            if all_small(offered, used, usage.request) {
                sums.add(
                    strategy,
                    usage.weight,
                    rows.map(|(offered, used)| Share::small(offered, used, usage.request)),
                );
            } else {
                sums.add(strategy, usage.weight, rows.map(|(offered, used)| Share::any(offered, used, usage.request)));
            }
        }
        // The ratio strategy rounds its mean to the nearest, and the others round it down.
        let bias = if matches!(strategy, Strategy::Ratio(_)) { 0.5 } else { 0.0 };
        for (score, (sum, weight)) in scores.iter_mut().zip(sums.scores.iter().zip(&sums.weights)) {
            *score = to_byte(sum / max(*weight, 1.0) + bias);
        }
    }
    scores
}

/// One resource on one node with the pod on it. Percentages are rounded down, and are 0 if the node offers none.
#[derive(Debug, PartialEq)]
struct Share {
    /// 1 if the node offers the resource, else 0.
    offered: f64,
    percent_used: f64,
    percent_free: f64,
}

impl Share {
    /// Exact for amounts that pass [`all_small`].
    #[inline(always)]
    fn small(offered: i64, used: i64, request: i64) -> Self {
        let offered = from_small(offered);
        let used = min(from_small(used + request), offered);
        let percent = |part: f64| (part * 100.0 / max(offered, 1.0)).floor();
        Self { offered: min(offered, 1.0), percent_used: percent(used), percent_free: percent(offered - used) }
    }

    /// Exact for any amount, but slower.
    fn any(offered: i64, used: i64, request: i64) -> Self {
        let offered = i128::from(offered.max(0));
        let used = (i128::from(used) + i128::from(request)).clamp(0, offered);
        let percent = |part: i128| f64::from((part * 100 / offered.max(1)) as u8);
        Self { offered: f64::from(offered > 0), percent_used: percent(used), percent_free: percent(offered - used) }
    }
}

/// For each row of a chunk, its weighted scores and the weights that went into them.
struct Sums {
    scores: [f64; CHUNK],
    weights: [f64; CHUNK],
}

impl Sums {
    #[inline(always)]
    fn add(&mut self, strategy: &Strategy, weight: f64, shares: impl Iterator<Item = Share>) {
        let rows = self.scores.iter_mut().zip(&mut self.weights).zip(shares);
        let add = |(scores, weights): (&mut f64, &mut f64), score: f64, counts: f64| {
            *scores += score * weight;
            *weights += counts * weight;
        };
        match strategy {
            Strategy::Least => rows.for_each(|(sums, share)| add(sums, share.percent_free, share.offered)),
            Strategy::Most => rows.for_each(|(sums, share)| add(sums, share.percent_used, share.offered)),
            // A resource that scores 0 stays out of the mean.
            Strategy::Ratio(table) => rows.for_each(|(sums, share)| {
                let score = table[usize::from(to_byte(share.percent_used))] * share.offered;
                add(sums, score, min(score, 1.0));
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usage<'a>(offered: &'a [i64], used: &'a [i64], request: i64, weight: f64) -> Usage<'a> {
        Usage { offered, used: used.into(), request, weight }
    }

    #[test]
    fn floats_give_the_same_percentages_as_integers_on_both_sides_of_every_step() {
        let largest = (1 << 45) - 1;
        let spread = (1..4000).map(|step: i64| step.wrapping_mul(0x1e37_79b9_7f4a_7c15) & (largest >> (step % 32)));
        for offered in (0..300).chain(spread).chain(largest - 300..=largest) {
            for step in (0..=101).map(|percent| offered * percent / 100) {
                for used in [step - 1, step, step + 1].map(|used| used.clamp(0, largest)) {
                    assert_eq!(Share::small(offered, used, 0), Share::any(offered, used, 0), "{used} of {offered}");
                }
            }
        }
    }

    #[test]
    fn a_resource_that_a_node_lacks_stays_out_of_its_mean() {
        let usages = [usage(&[1000, 1000, 0], &[150, 2000, 0], 100, 1.0), usage(&[3, 0, 0], &[0, 0, 0], 1, 2.0)];
        // Free: (75 + 2 * 66) / 3 = 69, then 0 for an overfull node. Used: (25 + 2 * 33) / 3 = 30, then 100.
        assert_eq!(scores(&Strategy::Least, &usages, 3), [69, 0, 0]);
        assert_eq!(scores(&Strategy::Most, &usages, 3), [30, 100, 0]);
    }

    #[test]
    fn the_ratio_strategy_drops_zeros_and_rounds_to_the_nearest() {
        let identity = Strategy::Ratio((0..=100).map(f64::from).collect());
        let usages = [usage(&[100, 100], &[10, 0], 0, 1.0), usage(&[100, 100], &[15, 15], 0, 1.0)];
        // (10 + 15) / 2 = 12.5, and then 15 alone.
        assert_eq!(scores(&identity, &usages, 2), [13, 15]);
    }

    #[test]
    fn a_huge_node_is_scored_exactly_and_leaves_other_rows_alone() {
        let mut offered = vec![1000; 600];
        let mut used = vec![199; 600];
        offered[300] = i64::MAX;
        used[300] = i64::MAX / 2;
        offered[599] = i64::MAX;
        used[599] = i64::MAX;
        let mut expected = vec![80; 600];
        expected[300] = 49;
        expected[599] = 0;
        assert_eq!(scores(&Strategy::Least, &[usage(&offered, &used, 1, 1.0)], 600), expected);
    }
}
