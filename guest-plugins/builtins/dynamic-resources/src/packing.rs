//! Tight packing: orders devices and scores nodes so that large and unused devices are left for later pods.

use schemars::JsonSchema;
use serde::Deserialize;
use wasched_sdk::{Objects, Result};

use crate::amount::Amount;
use crate::api;
use crate::candidates::Candidate;
use crate::slices::{Device, Slices};
use crate::usage::Use;

/// The first word of the key under which the sizes of a driver's devices are derived.
pub const DERIVED_KEY: &str = "sizes";

/// Beyond this many sizes, further ones are ranked with the largest.
const MAX_SIZES: usize = 4096;

/// How devices are chosen among those that would do.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
pub enum Packing {
    #[default]
    FirstFit,
    Tight,
}

/// A device's size: its capacity `memory`, or else its greatest capacity, or else the greatest counter that it
/// consumes.
fn size(device: Device) -> Amount {
    let capacities = || device.capacity().iter();
    let memory = capacities().find(|(name, _)| name.rsplit('/').next() == Some("memory"));
    let of_capacity = memory.or_else(|| capacities().max_by_key(|(_, capacity)| capacity.value));
    let of_counters =
        || device.counters().iter().flat_map(|set| set.counters.values()).map(|counter| counter.value).max();
    of_capacity.map(|(_, capacity)| capacity.value).or_else(of_counters).unwrap_or_default()
}

/// The percentage that other claims have left of a shared device, or of a partition's counters. `None` if they use
/// none.
fn left_by_others(candidate: &Candidate) -> Option<i64> {
    let usage = candidate.pool.usage();
    if let shared @ Use::Shared(_) = candidate.usage() {
        let capacities = candidate.device.capacity().iter();
        return capacities.map(|(name, capacity)| 100 - shared.consumed(name).percent_of(capacity.value)).min();
    }
    let totals = &candidate.pool.layout.counters;
    let used = candidate.counters().iter().filter(|(counter, _)| usage.counters_left[*counter] < totals[*counter]);
    used.map(|(counter, _)| usage.counters_left[*counter].percent_of(totals[*counter])).min()
}

/// The sort key of a candidate. Devices without binding conditions come first, then partly used ones, then the
/// smallest, then the fullest.
pub fn tightness(candidate: &Candidate) -> (bool, bool, Amount, Option<i64>) {
    let left = left_by_others(candidate);
    (candidate.pool.has_binding_conditions, left.is_none(), size(candidate.device), left)
}

/// The derived value for a driver: the distinct sizes of its devices, ascending, in 16 bytes each.
pub fn distinct_sizes(driver: &str) -> Result<Vec<u8>> {
    let slices = Slices::new(Objects::find(api::SLICE, "/spec/driver", driver));
    let devices = (0..slices.objects.len()).flat_map(|row| slices.get(row).devices());
    let sizes: std::collections::BTreeSet<Amount> = devices.map(size).collect();
    Ok(sizes.into_iter().take(MAX_SIZES).flat_map(|size| size.0.to_le_bytes()).collect())
}

/// Ranks devices among all of their driver's in the cluster, so that a node's score does not depend on the batch.
#[derive(Default)]
pub struct TightnessScorer(Vec<(String, Vec<Amount>)>);

impl TightnessScorer {
    /// Scores a device from 0 to 100. Half is for being small, and half for how little is left of the device or its
    /// pool.
    pub fn score(&mut self, candidate: &Candidate) -> i64 {
        let (size_rank, left) = match left_by_others(candidate) {
            Some(left) => (0, left / 2),
            None => {
                let devices = &candidate.pool.usage().devices;
                let free = devices.iter().filter(|device| matches!(device, Use::Free)).count();
                (self.size_rank(candidate.device), 50 + (50 * free / devices.len().max(1)) as i64)
            }
        };
        100 - (size_rank + left) / 2
    }

    /// 0 for the smallest, and 100 for the largest.
    fn size_rank(&mut self, device: Device) -> i64 {
        let driver = device.slice.driver();
        let known = self.0.iter().position(|(known, _)| known == driver).unwrap_or_else(|| {
            let bytes = wasched_sdk::derived(&[DERIVED_KEY, driver].join(" "));
            let sizes = bytes.as_chunks().0.iter().map(|bytes| Amount(i128::from_le_bytes(*bytes))).collect();
            self.0.push((driver.to_owned(), sizes));
            self.0.len() - 1
        });
        let sizes = &self.0[known].1;
        let own = size(device);
        (100 * sizes.partition_point(|other| *other < own) / sizes.len().saturating_sub(1).max(1)).min(100) as i64
    }
}
