//! Best fit: prefer the node that the pod leaves with the least.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::devices::WHOLE;

/// The largest node of the cluster, against which what is left of CPU and of GPU is weighed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LargestNode {
    cpus: NonZeroU32,
    gpus: NonZeroU32,
}

impl Default for LargestNode {
    fn default() -> Self {
        const { Self { cpus: NonZeroU32::new(128).unwrap(), gpus: NonZeroU32::new(8).unwrap() } }
    }
}

impl LargestNode {
    /// From 0 for a node with nothing left to 1 for the largest node when it is empty. CPU and GPU count equally.
    pub fn leftover(&self, millicores: i64, gpu_milli: i64) -> f64 {
        let cpu = millicores as f64 / (f64::from(self.cpus.get()) * 1000.0);
        let gpu = gpu_milli as f64 / (f64::from(self.gpus.get()) * f64::from(WHOLE));
        (cpu.clamp(0.0, 1.0) + gpu.clamp(0.0, 1.0)) / 2.0
    }
}

pub fn score(leftover: f64) -> i64 {
    (100.0 * (1.0 - leftover)) as i64
}
