//! `NodeUnschedulable`: keeps pods off cordoned nodes, unless they tolerate the taint that stands for a cordon.

use wasched_sdk::Taint;
use wasched_sdk::prelude::*;

support::policy_without_arguments!(NodeUnschedulable);

impl Predicate for NodeUnschedulable {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        let cordoned = nodes.field("/spec/unschedulable").rows_where(|value| value.as_deref() == Some("true"));
        let cordon =
            Taint { key: "node.kubernetes.io/unschedulable".into(), value: String::new(), effect: "NoSchedule".into() };
        if !cordoned.is_empty() && !cordon.is_tolerated(&pod.tolerations()) {
            let rejection = Rejection::new("node(s) were unschedulable");
            verdicts.reject(&cordoned, &rejection.detail(|| "the node is cordoned (spec.unschedulable)".into()));
        }
        Ok(())
    }
}

export!(NodeUnschedulable: Predicate);
