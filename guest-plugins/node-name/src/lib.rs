//! `NodeName`: a pod that names its node may run nowhere else.

use wasched_sdk::prelude::*;

/// The policy, which has no arguments.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NodeName {}

impl Predicate for NodeName {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        let Some(wanted) = pod.field("/spec/nodeName").filter(|name| !name.is_empty()) else { return Ok(()) };
        rows_are_independent();
        let named = nodes.named(std::slice::from_ref(&wanted));
        let others: Vec<u32> = (0..nodes.len() as u32).filter(|row| !named.contains(row)).collect();
        let rejection = Rejection::new("node(s) didn't match the requested node name");
        verdicts.reject(&others, &rejection.detail(|| format!("spec.nodeName is {wanted}")));
        Ok(())
    }
}

export!(NodeName: Predicate);
