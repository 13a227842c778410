//! Prefers, or requires, nodes that carry a label.

use wasched_sdk::prelude::*;

/// The policy's arguments.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Policy {
    label: String,
    value: String,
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
            verdicts.each(nodes, |node| match self.is_on(node) {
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
        Ok(Scores::each(nodes, |node| if self.is_on(node) { 100 } else { 0 }))
    }
}

export!(Policy: Predicate, Scorer);
