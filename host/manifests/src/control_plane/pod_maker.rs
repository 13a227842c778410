//! How a controller gets from a workload to one of its pods.

use std::sync::Arc;

use serde_json::Value;

use crate::error::{InputError, Origin, Problem};

/// Where the user wrote a pod or its template.
pub(crate) struct Source {
    pub origin: Origin,
    /// Such as `spec.template`. Empty for a pod that stands alone.
    pub field: String,
    /// A cluster has accepted it, so whatever it lacks here must not cost the whole dump.
    pub is_dumped: bool,
}

impl Source {
    /// `problem` names a field of the pod.
    pub fn error(&self, problem: Problem) -> InputError {
        self.origin.error(problem.within(&self.field))
    }
}

/// A pod that has not been admitted yet.
pub(crate) struct NewPod {
    pub pod: Value,
    /// The claims that its controller creates first, unless they exist.
    pub claims: Vec<Value>,
}

impl From<Value> for NewPod {
    fn from(pod: Value) -> Self {
        Self { pod, claims: Vec::new() }
    }
}

/// Makes a workload's pod for a *slot*: a StatefulSet's ordinal, a Job's index, or the position of a DaemonSet's node.
#[derive(Clone)]
pub(crate) struct PodMaker {
    pub source: Arc<Source>,
    make: Arc<dyn Fn(usize) -> NewPod + Send + Sync>,
}

impl PodMaker {
    pub fn new(source: Source, make: impl Fn(usize) -> NewPod + Send + Sync + 'static) -> Self {
        Self { source: Arc::new(source), make: Arc::new(make) }
    }

    pub fn make(&self, slot: usize) -> NewPod {
        (self.make)(slot)
    }
}
