//! Prefers the nodes that cost least, by a ConfigMap that holds a price for each instance type.

use wasched_sdk::parse_millis;
use wasched_sdk::prelude::*;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Policy {}

impl Describer for Policy {
    const KINDS: &[&str] = &["ConfigMap"];
}

impl Scorer for Policy {
    fn score(&self, _pod: &Pod, nodes: &Nodes) -> Result<Scores> {
        let prices = Object::get("ConfigMap", "kube-system", "node-prices");
        let price = |node: Node| parse_millis(&prices.data(node.label("node.kubernetes.io/instance-type")?)?);
        // Half the price is twice as good, and a node without a price comes last.
        Ok(nodes.scores(|node| price(node).map_or(0, |price| 1_000_000_000 / price.max(1))).normalize())
    }
}

export!(Policy: Scorer, Describer);
