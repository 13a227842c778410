//! Fragmentation Gradient Descent: Weng et al., "Beware of Fragmentation", USENIX ATC 2023.
//!
//! A node's fragmentation is the free GPU that a typical pod could not use there, averaged over the expected workload.
//! Each pod goes to the node and GPU where it raises that figure least.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::devices::{self, Ask, Devices, MAX_DEVICES, Selection, WHOLE};

/// Each shape costs time on every node.
const MAX_SHAPES: usize = 256;

/// The pods that the cluster expects.
#[derive(Default, Deserialize, JsonSchema)]
pub struct Workload(Vec<Shape>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Shape {
    milli_cpu: u32,
    /// Under 1000 for part of one GPU, or a multiple of 1000 for whole ones.
    #[schemars(with = "u32")]
    milli_gpu: Ask,
    /// How common it is, relative to the other shapes.
    weight: u32,
}

impl<'de> Deserialize<'de> for Ask {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let milli = u32::deserialize(deserializer)?;
        let fault = || serde::de::Error::custom(format!("{milli} is neither under {WHOLE} nor a multiple of it"));
        Self::new(milli.into()).ok_or_else(fault)
    }
}

pub struct Placement {
    pub devices: Selection,
    /// By how many GPUs the node's fragmentation grows. It is negative when the pod fills a gap.
    growth: f64,
}

impl Placement {
    /// 50 for no change. `penalty` is in GPUs, and counts as further growth.
    ///
    /// Scores are whole numbers, so a logistic curve spends most of them on the small changes, which are the common
    /// ones. Around 0 it gives a point per hundredth of a GPU.
    pub fn score(&self, penalty: f64) -> i64 {
        (100.0 / (1.0 + (4.0 * (self.growth + penalty)).exp())) as i64
    }
}

impl Workload {
    pub fn validate(&self) -> Result<(), String> {
        if self.total_weight() == 0 {
            return Err("workload: mode FragmentationAware needs at least one shape with a weight".to_owned());
        }
        if self.0.len() > MAX_SHAPES {
            return Err(format!("workload: it has {} shapes, and the limit is {MAX_SHAPES}", self.0.len()));
        }
        Ok(())
    }

    /// The GPUs on which a pod fragments this node least; `None` if it does not fit.
    pub fn best_placement(&self, free_cpu: i64, free: &Devices, cpu: i64, ask: Ask) -> Option<Placement> {
        let after = |devices: Selection| {
            let left = &mut [0; MAX_DEVICES][..free.len()];
            left.copy_from_slice(free);
            ask.take(devices, left);
            (self.fragments(free_cpu - cpu, left), devices)
        };
        let (fragments, devices) = if ask.count == 1 {
            // GPUs with the same amount free are the same choice. Of equally good ones, take the fullest.
            let choices =
                (0..free.len()).filter(|&device| free[device] >= ask.milli && !free[..device].contains(&free[device]));
            let outcomes = choices.map(|device| (after(Selection::default().with(device)), free[device]));
            outcomes.min_by_key(|&((fragments, _), free)| (fragments, free))?.0
        } else {
            after(ask.tightest(free)?)
        };
        let growth =
            (fragments - self.fragments(free_cpu, free)) as f64 / (self.total_weight() * i64::from(WHOLE)) as f64;
        Some(Placement { devices, growth })
    }

    /// The thousandths of a GPU that each shape could not use, summed by weight.
    fn fragments(&self, free_cpu: i64, free: &Devices) -> i64 {
        let all = devices::total(free);
        if all == 0 {
            return 0;
        }
        let unusable = |shape: &Shape| {
            let ask = shape.milli_gpu;
            if ask == Ask::NOTHING || i64::from(shape.milli_cpu) > free_cpu || !ask.fits(free) {
                return all;
            }
            free.iter().filter(|&&milli| milli < ask.milli).map(|&milli| i64::from(milli)).sum()
        };
        self.0.iter().map(|shape| i64::from(shape.weight) * unusable(shape)).sum()
    }

    fn total_weight(&self) -> i64 {
        self.0.iter().map(|shape| i64::from(shape.weight)).sum()
    }
}
