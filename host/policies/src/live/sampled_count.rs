//! A count with its latest samples, the form of `failures`, `refusals` and `shadow` in a status.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::clock::now;
use crate::reported::ReportedCount;

const MAX_SAMPLES: usize = 5;

/// A count of events, with a sample for each of the last few pods.
#[derive(Default)]
pub struct SampledCount {
    count: u64,
    samples: VecDeque<Value>,
}

impl SampledCount {
    /// Continues from the count and samples in a status.
    pub fn resume(counted: &ReportedCount) -> Self {
        let samples = counted.samples.iter().filter(|sample| sample.is_object()).take(MAX_SAMPLES).cloned().collect();
        Self { count: counted.count, samples }
    }

    pub fn add(&mut self, pod: &str, mut sample: Value) {
        sample["pod"] = pod.into();
        sample["time"] = now().into();
        self.count += 1;
        self.samples.retain(|earlier| earlier["pod"] != pod);
        self.samples.push_front(sample);
        self.samples.truncate(MAX_SAMPLES);
    }

    pub fn add_without_sample(&mut self) {
        self.count += 1;
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn to_json(&self) -> Value {
        json!({"count": self.count, "samples": self.samples})
    }
}
