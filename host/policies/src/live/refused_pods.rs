//! Counts the pods that a tenant's policy has kept pending, for `status.refusals`.

use std::collections::{BTreeSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};
use wasched_cluster::Key;
use wasched_engine::TenantRejection;
use wasched_sandbox::printable;

use super::sampled_count::SampledCount;

/// How many recent refusals are remembered, so that a retried pod is not counted twice. That takes 8 KiB a policy.
const MAX_REMEMBERED: usize = 1024;
/// The length of the longest valid `NAMESPACE/NAME`. An extender's caller can send a longer one, which is cut.
const MAX_POD_NAME_BYTES: usize = 63 + 1 + 253;

#[derive(Default)]
pub struct RefusedPods {
    pub sampled_count: SampledCount,
    /// Hashes of a pod with its reasons, oldest first.
    remembered: VecDeque<u64>,
}

impl RefusedPods {
    /// Counts a refusal, and returns whether it is new. A pod that is refused again for the same reasons causes no
    /// write.
    pub fn add(&mut self, pod: &Key, uid: &str, rejection: &TenantRejection) -> bool {
        let mut hasher = DefaultHasher::new();
        (pod, uid, BTreeSet::from_iter(rejection.reasons.iter().map(|(reason, _)| reason))).hash(&mut hasher);
        let hash = hasher.finish();
        if self.remembered.contains(&hash) {
            return false;
        }
        if self.remembered.len() == MAX_REMEMBERED {
            self.remembered.pop_front();
        }
        self.remembered.push_back(hash);

        let reasons: Vec<Value> =
            rejection.reasons.iter().map(|(reason, nodes)| json!({"reason": reason, "nodes": nodes})).collect();
        let mut sample = json!({"nodes": rejection.nodes, "reasons": reasons});
        if rejection.omitted_reasons > 0 {
            sample["omittedReasons"] = rejection.omitted_reasons.into();
        }
        let name = pod.to_string();
        self.sampled_count.add(&printable(&name[..name.floor_char_boundary(MAX_POD_NAME_BYTES)]), sample);
        true
    }
}
