//! The version of `wit/policy.wit`, and the hooks that it lets a component export.

use std::fmt;

/// The version of `wasched:policy` that this host implements.
pub const CONTRACT_VERSION: &str = "1.1.0";

/// One of the functions that a component may export.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub enum Hook {
    /// `predicate.filter`.
    Filter,
    /// `scorer.score`.
    Score,
    /// `reserver.reserve`.
    Reserve,
    /// `validator.validate`.
    Validate,
    /// `describer.describe`.
    Describe,
    /// `deriver.derive`.
    Derive,
    /// `grouper.assign`.
    Assign,
    /// `proposer.propose`.
    Propose,
}

impl Hook {
    /// Every hook, in the order of `Hook as usize`.
    pub const ALL: [Self; 8] = [
        Self::Filter,
        Self::Score,
        Self::Reserve,
        Self::Validate,
        Self::Describe,
        Self::Derive,
        Self::Assign,
        Self::Propose,
    ];

    /// The hooks that a cycle calls for one pod.
    pub const OF_CYCLE: [Self; 3] = [Self::Filter, Self::Score, Self::Reserve];

    /// The hooks that are about groups of pods.
    pub const OF_GROUPS: [Self; 2] = [Self::Assign, Self::Propose];

    /// The hooks that affect where pods go. A component exports at least one.
    pub const OF_PLACEMENT: [Self; 5] = [Self::Filter, Self::Score, Self::Reserve, Self::Assign, Self::Propose];

    /// Whether the hook is called when a policy is loaded, and not for a pod.
    pub fn is_called_at_load(self) -> bool {
        matches!(self, Self::Validate | Self::Describe)
    }

    /// Whether skipping the hook could place a pod against a rule, and not just on a worse node.
    pub fn is_rule(self) -> bool {
        matches!(self, Self::Filter | Self::Reserve | Self::Assign | Self::Propose)
    }

    /// The function's name.
    pub fn name(self) -> &'static str {
        ["filter", "score", "reserve", "validate", "describe", "derive", "assign", "propose"][self as usize]
    }

    /// The name of the interface that exports the function.
    pub fn interface(self) -> &'static str {
        ["predicate", "scorer", "reserver", "validator", "describer", "deriver", "grouper", "proposer"][self as usize]
    }
}

impl fmt::Display for Hook {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
