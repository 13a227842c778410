//! What the version in force has done, as its status shows it.

use std::collections::VecDeque;

use serde_json::{Value, json};
use wasched_engine::{PolicyFailure, ShadowNote};

const MAX_SAMPLES: usize = 5;
const MAX_REASONS: usize = 3;

#[derive(Default)]
pub struct Activity {
    pub failures: Tally,
    pub shadow: Tally,
}

/// A count, and the latest few of what it counts.
#[derive(Default)]
pub struct Tally {
    count: u64,
    samples: VecDeque<Value>,
}

impl Tally {
    fn add(&mut self, pod: &str, mut sample: Value) {
        (sample["pod"], sample["time"]) = (pod.into(), now().into());
        self.count += 1;
        self.samples.retain(|earlier| earlier["pod"] != pod);
        self.samples.push_front(sample);
        self.samples.truncate(MAX_SAMPLES);
    }

    pub fn to_json(&self) -> Value {
        json!({"count": self.count, "samples": self.samples})
    }
}

impl Activity {
    /// Pods that meet a resting policy are not counted, since it was not called.
    pub fn failed(&mut self, pod: &str, failure: &PolicyFailure) {
        if !failure.resting {
            self.failures.add(pod, json!({"hook": failure.hook.name(), "message": failure.failure.to_string()}));
        }
    }

    pub fn differed(&mut self, pod: &str, node: &str, note: &ShadowNote) {
        let reasons: Vec<_> = note.reasons.iter().take(MAX_REASONS).collect();
        let mut sample = json!({"node": node, "reasons": reasons});
        if let Some(instead) = &note.instead {
            sample["instead"] = instead.as_str().into();
        }
        self.shadow.add(pod, sample);
    }
}

/// To the second, as Kubernetes writes times.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
