//! Reads a gang's required and preferred topology from its object and its pending members.

use serde::Deserialize;
use support::gangs::{KUBERNETES_POD_GROUP, POD_GROUPS, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY, WORKLOAD, WORKLOAD_REF};
use wasched_sdk::{Group, Object, Objects, Pod, is_label_key};

/// As many levels as Kueue's topologies may have. The host allows 64 domains for each node.
const MAX_LEVELS: usize = 16;

/// The node label keys whose values a gang's members must or should share.
#[derive(Default)]
pub struct Constraints {
    pub required: Option<String>,
    /// From narrow to wide, without the required one.
    pub preferred: Vec<String>,
}

/// A list of keys, and where it was found, such as `a pod's annotation wasched.io/required-topology`.
struct KeyList {
    source: String,
    text: String,
}

impl Constraints {
    /// The error names a value that is malformed, or two that differ.
    pub fn of(pod: &Pod, pending: &Objects) -> Result<Self, String> {
        let Some(group) = pod.group() else { return Ok(Self::default()) };
        let object = object_of(pod, &group);
        let mut required = annotated(REQUIRED_TOPOLOGY, object.as_ref(), pending);
        if let Some(object) = object.as_ref().filter(|_| group.kind.as_deref() == Some(KUBERNETES_POD_GROUP))
            && let Some(text) = object.field("/spec/schedulingConstraints/topology/0/key")
        {
            required.push(KeyList { source: format!("spec.schedulingConstraints of {}", object.title()), text });
        }
        let required = agreed(&required, 1, "one node label key")?.pop();
        let expected = format!("up to {MAX_LEVELS} different node label keys, with commas between them");
        let mut preferred = agreed(&annotated(PREFERRED_TOPOLOGY, object.as_ref(), pending), MAX_LEVELS, &expected)?;
        preferred.retain(|key| Some(key) != required.as_ref());
        Ok(Self { required, preferred })
    }

    pub fn is_empty(&self) -> bool {
        self.required.is_none() && self.preferred.is_empty()
    }
}

fn object_of(pod: &Pod, group: &Group) -> Option<Object> {
    #[derive(Deserialize)]
    struct WorkloadRef {
        name: String,
    }

    match &group.kind {
        // Another policy's grouper may name a kind that this plugin is not granted.
        Some(kind) => POD_GROUPS.contains(&kind.as_str()).then(|| Object::get(kind, &pod.namespace(), &group.name)),
        None if group.mark == WORKLOAD_REF => {
            let reference: WorkloadRef = serde_json::from_str(&group.value).ok()?;
            Some(Object::get(WORKLOAD, &pod.namespace(), &reference.name))
        }
        None => None,
    }
}

/// The values of an annotation that are not empty.
fn annotated(key: &str, object: Option<&Object>, pending: &Objects) -> Vec<KeyList> {
    let list = |owner: &str, text| KeyList { source: format!("the annotation {key} of {owner}"), text };
    let mut found = Vec::from_iter(object.and_then(|object| Some(list(object.title(), object.annotation(key)?))));
    found.extend(pending.annotation(key).values().iter().flatten().map(|text| list("a member", text.clone())));
    found.retain(|list| !list.text.is_empty());
    found
}

/// Parses the lists, which must all have the same keys, and at most `most`. `expected` describes a valid list for the
/// error.
fn agreed(lists: &[KeyList], most: usize, expected: &str) -> Result<Vec<String>, String> {
    let parse = |KeyList { source, text }: &KeyList| {
        let keys: Vec<String> = text.split(',').map(|key| key.trim().to_owned()).collect();
        let is_good = |(index, key): (usize, &String)| is_label_key(key) && !keys[..index].contains(key);
        match keys.len() <= most && keys.iter().enumerate().all(is_good) {
            true => Ok(keys),
            false => Err(format!("{source} is {text:?}, but must be {expected}")),
        }
    };
    let Some((first, others)) = lists.split_first() else { return Ok(Vec::new()) };
    let keys = parse(first)?;
    for other in others {
        if parse(other)? != keys {
            return Err(format!("{} is {:?}, but {} is {:?}", first.source, first.text, other.source, other.text));
        }
    }
    Ok(keys)
}
