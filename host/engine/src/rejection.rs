//! Why one node was rejected, as callers are told.

/// Why a node was rejected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    /// The first policy that rejected it.
    pub plugin: String,
    /// As counted in the pod's message.
    pub reasons: Vec<String>,
    /// The particulars, if they were asked for and the policy gave any.
    pub detail: Option<String>,
    /// Evicting pods might cure it.
    pub preemption_may_help: bool,
}
