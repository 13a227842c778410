//! Counts with samples, as a status shows them.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::clock::now;
use crate::reported::Counted;

const MAX_SAMPLES: usize = 5;

/// A count, and the latest few of what it counts.
#[derive(Default)]
pub struct Tally {
    count: u64,
    samples: VecDeque<Value>,
}

impl Tally {
    /// One that goes on from where a status stands.
    pub fn resume(counted: &Counted) -> Self {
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
