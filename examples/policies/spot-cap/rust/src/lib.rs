//! Caps how many replicas of a workload run on spot nodes.

use wasched_sdk::prelude::*;

const CAPACITY: &str = "example.com/capacity";

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Policy {
    /// How many replicas of one workload may be on spot nodes.
    max: u32,
}

impl Predicate for Policy {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        if pod.replicas().count_on(CAPACITY, "spot") >= self.max {
            let full = Rejection::new("node(s) were spot, and the workload is at its cap");
            verdicts.check(nodes, |node| if node.label(CAPACITY) == Some("spot") { Err(full.clone()) } else { Ok(()) });
        }
        Ok(())
    }
}

export!(Policy: Predicate);
