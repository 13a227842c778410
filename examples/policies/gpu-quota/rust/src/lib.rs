//! Keeps the GPUs that each namespace's pods request within a limit.

use wasched_sdk::prelude::*;

const GPU: &str = "nvidia.com/gpu";

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Policy {
    /// How many GPUs a namespace may use.
    limit: i64,
}

impl Predicate for Policy {
    fn filter(&self, pod: &Pod, _nodes: &Nodes, verdicts: &Verdicts) -> Result {
        let wanted = pod.request(GPU);
        if wanted > 0 && Pods::in_namespace(&pod.namespace()).request(GPU) + wanted > self.limit {
            verdicts.reject_pod(&Rejection::new("the namespace's GPU quota is used up"));
        }
        Ok(())
    }
}

export!(Policy: Predicate);
