//! Scores a node by how much of its storage the pod's unbound claims would use.
//!
//! For each class, `shape` is applied to the claims' share of the volumes that they get. On a node where they get none,
//! it is applied to their share of the CSIStorageCapacity. The score is the mean over the classes.

use std::collections::BTreeMap;

use storage::PodClaims;
use support::shape::{self, Point};
use wasched_sdk::kubernetes_minor_version;
use wasched_sdk::prelude::*;

use crate::VolumeBinding;
use crate::claims::{Claims, WaitingClaim};
use crate::plan::Plan;
use crate::provision::Provisioner;

/// Prefers the nodes that would have the most left.
const DEFAULT_SHAPE: [Point; 2] = [Point { utilization: 0, score: 10 }, Point { utilization: 100, score: 0 }];

/// For one storage class on one node, the bytes that the pod requests and the bytes available.
#[derive(Default)]
struct Utilization {
    requested: i64,
    capacity: i64,
}

impl Scorer for VolumeBinding {
    fn score(&self, pod: &Pod, nodes: &Nodes) -> Result<Scores> {
        if self.shape.is_none() && kubernetes_minor_version() < 37 {
            return Ok(Scores::skip());
        }
        rows_are_independent();
        let named = PodClaims::of(pod);
        let claims = named.as_ref().map(|named| Claims::sort(pod, named)).transpose()?;
        let Some(Ok(mut claims)) = claims else { return Ok(Scores::from_bytes(vec![0; nodes.len()])) };
        claims.keep_distinct_waiting();
        let plan = Plan::new(&claims, nodes)?;
        let of_volumes: Vec<_> = (0..claims.waiting.len()).map(|claim| plan.volume_sizes(claim, nodes.len())).collect();
        let of_reports: Vec<_> = claims.waiting.iter().map(|claim| reported_capacities(claim, nodes)).collect();
        let function = shape::function("shape", self.shape.as_deref().unwrap_or(&DEFAULT_SHAPE))?;

        let score = |row: usize| {
            let takes_volumes = of_volumes.iter().any(|sizes| sizes[row].is_some());
            let mut by_class = BTreeMap::<&str, Utilization>::new();
            for (claim, sizes) in claims.waiting.iter().zip(if takes_volumes { &of_volumes } else { &of_reports }) {
                let Some(size) = sizes[row] else { continue };
                let class = by_class.entry(&claim.class).or_default();
                class.requested = class.requested.saturating_add(claim.size.unwrap_or(0));
                // Existing volumes add up, whereas claims that are provisioned share one reported capacity.
                class.capacity = if takes_volumes { class.capacity.saturating_add(size) } else { size };
            }
            let sum: i64 = by_class.values().map(|class| function.at(class.percent())).sum();
            let classes = by_class.len().max(1) as i64;
            (2 * sum + classes) / (2 * classes)
        };
        Ok((0..nodes.len()).map(score).collect())
    }
}

impl Utilization {
    fn percent(&self) -> i64 {
        let percent = (100 * i128::from(self.requested)).checked_div(self.capacity.into());
        percent.map_or(100, |percent| percent.min(100) as i64)
    }
}

fn reported_capacities(claim: &WaitingClaim, nodes: &Nodes) -> Vec<Option<i64>> {
    let capacities = Provisioner::of(claim).and_then(|provisioner| provisioner.capacities(claim, nodes));
    capacities.unwrap_or_else(|| vec![None; nodes.len()])
}
