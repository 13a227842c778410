//! `NodeUnschedulable`: keeps pods off cordoned nodes, unless they tolerate the taint that stands for a cordon.

use wasched_sdk::prelude::*;
use wasched_sdk::{Description, Taint};

support::policy_without_arguments!(NodeUnschedulable);

impl Describer for NodeUnschedulable {
    fn describe(&self, description: &Description) {
        description.name("NodeUnschedulable");
    }
}

impl Predicate for NodeUnschedulable {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        verdicts.check(nodes, |node| {
            if node.field("/spec/unschedulable") != Some("true") || tolerates_cordon(pod) {
                return Ok(());
            }
            let rejection = Rejection::new("node(s) were unschedulable");
            Err(rejection.detail(|| "the node is cordoned (spec.unschedulable)".into()))
        });
        Ok(())
    }
}

fn tolerates_cordon(pod: &Pod) -> bool {
    let key = "node.kubernetes.io/unschedulable".into();
    Taint { key, value: String::new(), effect: "NoSchedule".into() }.is_tolerated(&pod.tolerations())
}

export!(NodeUnschedulable: Predicate, Describer);
