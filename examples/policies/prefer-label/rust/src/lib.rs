//! Prefers, or requires, nodes that carry a label.

use wasched_sdk::prelude::*;

/// The policy's arguments.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Policy {
    /// The key of a node label.
    label: String,
    /// The value that nodes should have for it.
    value: String,
    /// Whether other nodes are rejected, and not only ranked lower.
    #[serde(default)]
    required: bool,
}

impl Policy {
    fn is_on(&self, node: Node) -> bool {
        node.label(&self.label) == Some(&self.value)
    }
}

impl Predicate for Policy {
    fn filter(&self, _pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        if self.required {
            verdicts.check(nodes, |node| match self.is_on(node) {
                true => Ok(()),
                false => Err(Rejection::new("node(s) didn't have the required label")),
            });
        }
        Ok(())
    }
}

impl Scorer for Policy {
    fn score(&self, _pod: &Pod, nodes: &Nodes) -> Result<Scores> {
        rows_are_independent();
        Ok(nodes.scores(|node| if self.is_on(node) { 100 } else { 0 }))
    }
}

export!(Policy: Predicate, Scorer);
