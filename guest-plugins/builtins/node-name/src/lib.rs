//! `NodeName`: a pod that names its node may run nowhere else.

use wasched_sdk::Description;
use wasched_sdk::prelude::*;

/// The policy, which has no arguments.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NodeName {}

impl Describer for NodeName {
    fn describe(&self, description: &Description) {
        description.name("NodeName");
    }
}

impl Predicate for NodeName {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        let Some(wanted) = pod.field("/spec/nodeName").filter(|name| !name.is_empty()) else { return Ok(()) };
        rows_are_independent();
        verdicts.check(nodes, |node| {
            if node.is_named(&wanted) {
                return Ok(());
            }
            let rejection = Rejection::new("node(s) didn't match the requested node name");
            Err(rejection.detail(|| format!("spec.nodeName is {wanted}")))
        });
        Ok(())
    }
}

export!(NodeName: Predicate, Describer);
