//! `ScheduleAnyway`: a node costs more for each matching pod in its domains, and the cheapest scores best.

use support::domains::any_unlabelled;
use support::float::to_byte;
use wasched_sdk::prelude::*;

use crate::constraint::{Constraint, EligibleNodes, HOSTNAME};
use crate::{Action, PodTopologySpread};

impl Scorer for PodTopologySpread {
    fn score(&self, pod: &Pod, nodes: &Nodes) -> Result<Scores> {
        let constraints = self.constraints(pod, Action::ScheduleAnyway)?;
        if constraints.list.is_empty() {
            rows_are_independent();
            return Ok(Scores::skip());
        }
        let cluster = EligibleNodes::new(pod, &constraints);
        // A node that lacks a needed key scores 0, and does not affect the scores of the others.
        let is_ranked = |position: &u32| cluster.labelled.as_ref().is_none_or(|labelled| labelled[*position as usize]);
        let labelled_positions: Option<Vec<u32>> =
            cluster.labelled.is_some().then(|| nodes.positions().iter().copied().filter(is_ranked).collect());
        let ranked = labelled_positions.as_deref().unwrap_or(nodes.positions());

        let mut costs = vec![0.0; ranked.len()];
        let mut counts = Vec::new();
        for (index, constraint) in constraints.list.iter().enumerate() {
            if index == 0 || constraint.selector != constraints.list[index - 1].selector {
                counts = constraint.count_pods(pod, &cluster.all);
            }
            if constraint.key == HOSTNAME {
                add_host_costs(&mut costs, ranked, constraint, &counts, &cluster);
            } else {
                add_domain_costs(&mut costs, ranked, constraint, &counts, &cluster, constraints.need_every_key);
            }
        }

        let mut scores = normalize(&mut costs);
        if labelled_positions.is_some() {
            let mut ranked = scores.into_iter();
            let score = |position| if is_ranked(position) { ranked.next().unwrap_or(0) } else { 0 };
            scores = nodes.positions().iter().map(score).collect();
        }
        Ok(Scores::from_bytes(scores))
    }
}

/// Returns the function from a domain's count of pods to its cost. A pod costs more where there are more domains, and a
/// greater `maxSkew` shrinks the relative differences.
fn cost_function(constraint: &Constraint, domain_count: usize) -> impl Fn(u32) -> f64 + use<> {
    let weight = ((domain_count + 2) as f64).ln();
    let base = f64::from(constraint.max_skew - 1);
    move |count| f64::from(count) * weight + base
}

/// Adds the costs of a `kubernetes.io/hostname` constraint. Each node is its own domain, whatever its label's value and
/// whether or not it is eligible.
fn add_host_costs(costs: &mut [f64], ranked: &[u32], constraint: &Constraint, counts: &[u32], cluster: &EligibleNodes) {
    let domains = cluster.all.domains(HOSTNAME);
    let cost_of = cost_function(constraint, ranked.len());
    for (cost, &position) in costs.iter_mut().zip(ranked) {
        if domains[position as usize] != 0 {
            *cost += cost_of(counts[position as usize]);
        }
    }
}

fn add_domain_costs(
    costs: &mut [f64],
    ranked: &[u32],
    constraint: &Constraint,
    counts: &[u32],
    cluster: &EligibleNodes,
    need_every_key: bool,
) {
    let key = &constraint.key;
    let mut totals = cluster.totals(key, counts, cluster.eligible(constraint).as_deref());
    let mut in_use = totals.map(|_| false);
    for &position in ranked {
        *in_use.at_mut(position as usize) = true;
    }
    // Nodes without the label are counted as if its value were empty, and so share a domain with any where it is.
    if !need_every_key
        && !totals.labelled().is_empty()
        && any_unlabelled(&cluster.all, key)
        && let Some(&empty) = cluster.all.label(key).rows_where(|value| value.as_deref() == Some("")).first()
    {
        *totals.at_mut(empty as usize) += totals.unlabelled();
        *in_use.at_mut(empty as usize) |= in_use.unlabelled();
        in_use = in_use.with_unlabelled(false);
    }
    let domain_count = in_use.labelled().iter().filter(|&&used| used).count() + usize::from(in_use.unlabelled());
    let domain_costs = totals.map(cost_function(constraint, domain_count)).with_unlabelled(0.0);
    for (cost, domain_cost) in costs.iter_mut().zip(domain_costs.at_each(ranked)) {
        *cost += domain_cost;
    }
}

/// Rounds the costs and turns them into scores. The lowest cost scores 100, and the others lose their excess as a
/// percentage of the highest.
///
/// Rounded costs are whole and far below 2^45, so these floats give what integer division would.
fn normalize(costs: &mut [f64]) -> Vec<u8> {
    costs.iter_mut().for_each(|cost| *cost = (*cost + 0.5).floor());
    let (least, greatest) = bounds(costs);
    if greatest == 0.0 {
        return vec![100; costs.len()];
    }
    costs.iter().map(|cost| to_byte(100.0 * (greatest + least - cost) / greatest)).collect()
}

/// The least and greatest cost. Costs are not negative, so they sort as their bits do, and a fold over bits is
/// vectorized.
fn bounds(costs: &[f64]) -> (f64, f64) {
    let bits = costs.iter().map(|cost| cost.to_bits() as i64);
    let (least, greatest) = bits.fold((i64::MAX, 0), |(least, greatest), bits| (bits.min(least), bits.max(greatest)));
    (f64::from_bits(least as u64), f64::from_bits(greatest as u64))
}
