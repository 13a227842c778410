//! Where a pod may not preempt.

/// The nodes on which one pod may not preempt, because earlier evictions there did not get it placed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Spared {
    /// Preemption is free to choose.
    #[default]
    Nowhere,
    /// Each node's name, with the reason as a clause for the pod's message.
    Nodes(Vec<(String, String)>),
    /// The pod may not preempt at all. The text is the reason, as a clause for the pod's message.
    Everywhere(String),
}
