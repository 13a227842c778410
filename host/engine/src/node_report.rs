//! The public report on one node of a cycle.

use std::cmp::Reverse;

use crate::rejection::Rejection;

/// One node's rejection or scores.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeReport {
    /// The node's name.
    pub name: String,
    /// The node could have been chosen. If the pod's nominated node passes, no other node is feasible, even without a
    /// rejection.
    pub feasible: bool,
    /// Why the node was rejected, if it was.
    pub rejection: Option<Rejection>,
    /// The least capacity that a predicate reported for the node.
    pub capacity: Option<u32>,
    /// The weighted score from each scorer that did not skip, in profile order.
    pub scores: Vec<(String, u32)>,
    /// The sum of `scores`. `None` unless the node is one of at least two feasible nodes.
    pub total: Option<u32>,
}

/// Why a pod was not given one particular node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PassedOver {
    /// A predicate rejected that node.
    Rejected(Rejection),
    /// These scorers preferred the node that was chosen, the one with the greatest lead first.
    Outscored(Vec<String>),
    /// The node had the same total as the chosen node.
    Tied,
    /// The pod fits its nominated node, so no other node was considered.
    Nominated,
}

impl PassedOver {
    /// `None` if the cycle ended early, so that `node` was neither rejected nor beaten.
    pub fn of(node: &NodeReport, chosen: Option<&NodeReport>) -> Option<Self> {
        if let Some(rejection) = &node.rejection {
            return Some(Self::Rejected(rejection.clone()));
        }
        let chosen = chosen?;
        if node.total.is_none() {
            return Some(Self::Nominated);
        }
        if chosen.total <= node.total {
            return Some(Self::Tied);
        }
        let pairs = chosen.scores.iter().zip(&node.scores);
        let leads = pairs.map(|((plugin, winning), (_, losing))| (plugin, winning.saturating_sub(*losing)));
        let mut leads: Vec<(&String, u32)> = leads.filter(|(_, lead)| *lead > 0).collect();
        leads.sort_by_key(|(_, lead)| Reverse(*lead));
        Some(Self::Outscored(leads.into_iter().map(|(plugin, _)| plugin.clone()).collect()))
    }
}
