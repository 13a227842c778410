//! `NodeResourcesBalancedAllocation`: prefers nodes on which the pod would leave all resources about equally full.
//!
//! The score is 100 × (1 − the standard deviation of the shares in use). It is rounded down, so the order of the
//! floating-point operations matters, and follows kube-scheduler's. From 1.36 the score is the change in that balance:
//! 50 + (50 + with the pod − without it) / 2.
//!
//! Nearly all nodes differ in what is requested of them, so the rule is applied to whole columns, in a form that
//! compiles to wasm SIMD, and not through [`Nodes::scores`].

use schemars::JsonSchema;
use serde::Deserialize;
use support::args::{Problems, TypeMeta, or_default};
use support::float::{all_small, from_small, max, min, to_byte};
use support::resources::ResourceSpec;
use wasched_sdk::prelude::*;
use wasched_sdk::{Description, kubernetes_minor_version};

/// The policy, as kube-scheduler's `NodeResourcesBalancedAllocationArgs`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct BalancedAllocation {
    /// The resources to keep equally full, each as {name}; cpu and memory if there are none.
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(with = "Option<Vec<ResourceSpec>>")]
    resources: Vec<ResourceSpec>,
    /// Ignored.
    _api_version: TypeMeta,
    /// Ignored.
    _kind: TypeMeta,
}

impl Describer for BalancedAllocation {
    const SCHEMA: Option<&str> = Some(include_str!("../schema.json"));

    fn describe(&self, description: &Description) {
        description.name("NodeResourcesBalancedAllocation");
    }
}

impl Validator for BalancedAllocation {
    fn validate(&self) -> Result {
        let mut problems = Problems::default();
        for (index, resource) in self.resources.iter().enumerate() {
            let name = &resource.name;
            let weight = resource.weight();
            let is_first = self.resources[..index].iter().all(|earlier| earlier.name != *name);
            problems.check(is_first, || format!("resources[{index}].name: {name:?} is listed twice"));
            problems.check(weight == 1, || format!("resources[{index}].weight: must be 1, not {weight}"));
        }
        problems.finish()
    }
}

/// One resource on every node, and the pod's request for it.
struct Usage<'a> {
    offered: &'a [i64],
    used: &'a [i64],
    request: i64,
}

impl Scorer for BalancedAllocation {
    fn score(&self, pod: &Pod, nodes: &Nodes) -> Result<Scores> {
        rows_are_independent();
        let resources = ResourceSpec::or_defaults(&self.resources).iter();
        let requests: Vec<_> = resources.map(|resource| (resource, pod.request(&resource.name))).collect();
        if requests.iter().all(|&(_, request)| request == 0) {
            return Ok(Scores::skip());
        }
        let mut usages: Vec<_> = (requests.into_iter())
            .filter(|(resource, request)| resource.counts_for(*request))
            .map(|(ResourceSpec { name, .. }, request)| Usage {
                offered: nodes.allocatable(name),
                used: nodes.requested(name),
                request,
            })
            .collect();
        let with_pod = balance(&usages, nodes.len());
        if kubernetes_minor_version() < 36 {
            return Ok(Scores::from_bytes(with_pod));
        }
        usages.iter_mut().for_each(|usage| usage.request = 0);
        let improvement =
            |(with_pod, without): (u8, u8)| (50 + (50 + i16::from(with_pod) - i16::from(without)) / 2) as u8;
        Ok(Scores::from_bytes(with_pod.into_iter().zip(balance(&usages, nodes.len())).map(improvement).collect()))
    }
}

/// Each row's balance. It is from 50 to 100, since shares from 0 to 1 deviate by at most a half.
fn balance(usages: &[Usage], len: usize) -> Vec<u8> {
    match usages {
        [first, second] if first.is_small() && second.is_small() => scores_of_pair(first, second),
        _ => scores(usages, len),
    }
}

impl Usage<'_> {
    fn is_small(&self) -> bool {
        all_small(self.offered, self.used, self.request)
    }

    /// For each row, what it offers and the share of that which would be in use.
    #[inline(always)]
    fn small_shares(&self) -> impl Iterator<Item = (f64, f64)> {
        let request = self.request;
        self.offered.iter().zip(self.used).map(move |(&offered, &used)| {
            let offered = from_small(offered);
            (offered, min(from_small(used + request) / max(offered, 1.0), 1.0))
        })
    }
}

/// As [`scores`], without branches, for the usual case of two resources with small amounts.
fn scores_of_pair(first: &Usage, second: &Usage) -> Vec<u8> {
    let score = |((offered, share), (other_offered, other_share)): ((f64, f64), (f64, f64))| {
        let offers_both = min(min(offered, other_offered), 1.0);
        to_byte((1.0 - (share - other_share).abs() * 0.5 * offers_both) * 100.0)
    };
    first.small_shares().zip(second.small_shares()).map(score).collect()
}

/// The balance for any number of resources. A resource that a node does not offer is left out of that node's score.
fn scores(usages: &[Usage], len: usize) -> Vec<u8> {
    let mut shares = Vec::with_capacity(usages.len());
    let score = |row: usize| {
        shares.clear();
        for usage in usages.iter().filter(|usage| usage.offered[row] > 0) {
            let used = usage.used[row].saturating_add(usage.request).max(0);
            shares.push(min(used as f64 / usage.offered[row] as f64, 1.0));
        }
        to_byte((1.0 - deviation(&shares)) * 100.0)
    };
    (0..len).map(score).collect()
}

fn deviation(shares: &[f64]) -> f64 {
    match shares {
        [] | [_] => 0.0,
        [first, second] => (first - second).abs() / 2.0,
        _ => {
            let count = shares.len() as f64;
            let mean = shares.iter().sum::<f64>() / count;
            (shares.iter().map(|share| (share - mean) * (share - mean)).sum::<f64>() / count).sqrt()
        }
    }
}

export!(BalancedAllocation: Scorer, Validator, Describer);
support::test_schema!(BalancedAllocation);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_form_without_branches_equals_the_general_one() {
        let column = |factor: i64, limit: i64| (0..20_000).map(|row| row * factor % limit).collect::<Vec<_>>();
        let cores = column(7, 41);
        let used_cores = column(13, 37);
        let bytes = column(3 << 30, 101 << 30);
        let used_bytes = column(977 << 20, 97 << 30);
        let usages = [
            Usage { offered: &cores, used: &used_cores, request: 1 },
            Usage { offered: &bytes, used: &used_bytes, request: 1 << 28 },
        ];
        assert_eq!(scores_of_pair(&usages[0], &usages[1]), scores(&usages, 20_000));
    }

    #[test]
    fn three_shares_score_by_their_standard_deviation() {
        let usages = [[0], [50], [i64::MAX]];
        let usages = usages.each_ref().map(|used| Usage { offered: &[100], used, request: 0 });
        // Shares 0, 0.5 and 1 deviate by sqrt(1 / 6) = 0.408.
        assert_eq!(scores(&usages, 1), [59]);
    }
}
