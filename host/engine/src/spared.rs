//! Where a pod may not preempt.

/// The nodes from which nobody is evicted for one pod, because earlier evictions for it came to nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Spared {
    /// Preemption is free to choose.
    #[default]
    Nowhere,
    /// Each node's name, with the reason as a clause for the pod's message.
    Nodes(Vec<(String, String)>),
    /// The reason, as a clause for the pod's message.
    Everywhere(String),
}
