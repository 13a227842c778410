//! A pod's gang in a form that is the same for every dialect.

use support::gangs::{PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY};
use wasched_sdk::escape_key;
use wasched_sdk::prelude::*;

/// Why the gang of a marked pod cannot be read.
pub enum GangError {
    /// The gang's object does not exist yet, so the pod waits.
    Missing(String),
    /// The mark or the object is malformed, so the pod is refused.
    Invalid(String),
}

/// The field that a gang's members share, and the gang's name.
pub struct Mark {
    pub pointer: String,
    pub name: String,
}

impl Mark {
    pub fn label(pod: &Pod, key: &str) -> Option<Self> {
        let name = pod.label(key).filter(|name| !name.is_empty())?;
        Some(Self { pointer: ["/metadata/labels/", &escape_key(key)].concat(), name })
    }

    pub fn annotation(pod: &Pod, key: &str) -> Option<Self> {
        let name = annotation(pod, key)?;
        Some(Self { pointer: ["/metadata/annotations/", &escape_key(key)].concat(), name })
    }
}

/// One of the pod's annotations, unless it is empty.
pub fn annotation(pod: &Pod, key: &str) -> Option<String> {
    pod.annotation(key).filter(|value| !value.is_empty())
}

/// The object that describes a pod's gang.
pub fn find_object(pod: &Pod, kind: &str, name: &str) -> GangResult<Object> {
    let object = Object::get(kind, &pod.namespace(), name);
    if object.exists() {
        return Ok(object);
    }
    let title = object.title();
    Err(GangError::Missing(format!("waiting for {title}: it does not exist, or wasched lacks the right to read it")))
}

/// The outcome of reading a mark.
pub type GangResult<T> = std::result::Result<T, GangError>;

/// A pod's gang.
pub struct Gang {
    pub mark: Mark,
    /// The kind of the object that has the gang's name.
    pub kind: Option<&'static str>,
    /// The object that describes the gang.
    pub object: Option<Object>,
    pub minimum: u32,
    pub is_evicted_together: bool,
    /// Whether the gang has a constraint that is checked only for gangs, so that it is one even with a minimum of 1.
    pub is_constrained: bool,
    /// Why no member may be placed.
    pub refusal: Option<String>,
}

impl Gang {
    /// A gang that has no object and no constraint but its minimum.
    pub fn new(mark: Mark, minimum: u32) -> Self {
        Self {
            mark,
            kind: None,
            object: None,
            minimum,
            is_evicted_together: false,
            is_constrained: false,
            refusal: None,
        }
    }

    /// Tells the host about the gang. The pod joins even a refused gang, so that preemption knows the running members.
    ///
    /// A gang with a minimum of 1 and no constraint is not joined, and is placed pod by pod.
    pub fn answer(&self, pod: &Pod, membership: &Membership) {
        if self.minimum > 1 || self.is_evicted_together || self.is_constrained || self.names_topology(pod) {
            membership.join(&self.mark.pointer, &self.mark.name, self.kind, self.minimum.max(1));
        }
        if self.is_evicted_together {
            membership.evict_together();
        }
        if let Some(reason) = &self.refusal {
            membership.refuse(reason);
        }
    }

    fn names_topology(&self, pod: &Pod) -> bool {
        let is_on_object =
            |key| self.object.as_ref().and_then(|object| object.annotation(key)).is_some_and(|value| !value.is_empty());
        [REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY]
            .into_iter()
            .any(|key| annotation(pod, key).is_some() || is_on_object(key))
    }
}

/// Whether some members run or have succeeded. `minimum` is the gang's.
pub fn has_started(pod: &Pod, minimum: u32, proposals: &Proposals) -> bool {
    proposals.needed() < minimum || pod.placed_members().is_some_and(|members| members.count() > 0)
}
