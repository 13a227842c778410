//! The recipe by which a simulated controller makes one pod of a workload.

use std::sync::Arc;

use serde_json::Value;

use crate::error::{InputError, Origin, Problem};

/// Where the user wrote a pod or its template.
pub(crate) struct Source {
    pub origin: Origin,
    /// The path of the template, such as `spec.template`. It is empty for a pod without a workload.
    pub field: String,
    /// Whether the workload comes from a dump. A real cluster has accepted it then, so a fault refuses only its pods
    /// and not the whole input.
    pub is_dumped: bool,
}

impl Source {
    /// Turns a problem with a field of the pod into an error that names the field in the user's file.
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
