//! The pods that a tenant's policy has kept pending, as its status shows them.

use std::collections::{BTreeSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};
use wasched_cluster::Key;
use wasched_engine::TenantRejection;
use wasched_sandbox::printable;

use super::tally::Tally;

/// So many of the latest refusals are recognised when a pod is tried again, for 8 KiB a policy.
const MAX_REMEMBERED: usize = 1024;
/// The longest `NAMESPACE/NAME`. An extender's caller can send any.
const MAX_POD_NAME_BYTES: usize = 63 + 1 + 253;

#[derive(Default)]
pub struct RefusedPods {
    pub tally: Tally,
    /// Hashes of a pod with its reasons, oldest first.
    remembered: VecDeque<u64>,
}

impl RefusedPods {
    /// Returns whether it is news. A pod that is refused again for the same reasons is not, so it causes no write.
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
        self.tally.add(&printable(&name[..name.floor_char_boundary(MAX_POD_NAME_BYTES)]), sample);
        true
    }
}
