//! The public form of a node's rejection.

/// Why a node was rejected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    /// The first policy that rejected the node.
    pub plugin: String,
    /// The reasons, as they are counted in the pod's message.
    pub reasons: Vec<String>,
    /// The details, if they were asked for and the policy gave any.
    pub detail: Option<String>,
    /// Evicting pods might make the node feasible.
    pub preemption_may_help: bool,
}
