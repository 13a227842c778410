//! From an object's JSON, as the API server sends it, to what is kept of it.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use wasched_cluster::json::Json;
use wasched_cluster::{Key, Object, kind};
use wasched_sandbox::printable;

use super::resource::Resource;

/// One version of an object.
#[derive(Clone, Debug)]
pub struct Seen {
    pub object: Arc<Object>,
    /// Its `resourceVersion`.
    pub version: Arc<str>,
    /// A pod's `PodScheduled` condition, while that is false.
    pub unscheduled: Option<Arc<Unscheduled>>,
    /// Why the object cannot be read. `object` is then a stand-in with its names, labels and node.
    pub problem: Option<Arc<str>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Unscheduled {
    pub reason: String,
    pub message: String,
}

/// What the API server vouches for in an object of any kind.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    name: String,
    namespace: String,
    uid: String,
    pub resource_version: String,
    labels: Map<String, Value>,
}

impl Metadata {
    pub fn of(text: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            metadata: Metadata,
        }
        serde_json::from_str(text).map(|Header { metadata }| metadata)
    }

    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }
}

impl Seen {
    /// An error means that `text` is no Kubernetes object at all.
    pub fn read(text: &str, resource: &Resource) -> serde_json::Result<Self> {
        let mut json = match Json::parse_object(text) {
            Ok(json) => json,
            Err(error) => return Self::stand_in(text, resource, &error),
        };
        // The items of a list do not say what they are.
        if json.get("kind").is_none() {
            json.insert("apiVersion", Json::String(resource.api_version.clone().into()));
            json.insert("kind", Json::String(resource.kind.clone().into()));
        }
        let version = json["metadata"]["resourceVersion"].as_str().unwrap_or_default().into();
        let unscheduled = find_unscheduled(&json["status"]);
        match Object::from_tree(json) {
            Ok(object) => Ok(Self { object: Arc::new(object), version, unscheduled, problem: None }),
            Err(error) => Self::stand_in(text, resource, &error),
        }
    }

    fn stand_in(text: &str, resource: &Resource, problem: &dyn fmt::Display) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Pod {
            spec: Spec,
            status: Value,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            node_name: String,
            scheduler_name: String,
            priority: i32,
        }
        let Metadata { name, namespace, uid, resource_version, labels } = Metadata::of(text)?;
        let is_pod = resource.kind == kind::POD && resource.api_version == "v1";
        let Pod { spec, status } = if is_pod { serde_json::from_str(text)? } else { Pod::default() };
        let object = Object::from_json(json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"name": name, "namespace": namespace, "uid": uid, "labels": labels},
            "spec": {"nodeName": spec.node_name, "schedulerName": spec.scheduler_name, "priority": spec.priority},
        }));
        Ok(Self {
            object: Arc::new(object.map_err(serde::de::Error::custom)?),
            version: resource_version.into(),
            unscheduled: unscheduled(&status),
            problem: Some(printable(&problem.to_string()).into()),
        })
    }

    /// An object that the API server never sent in this form.
    pub fn made_up(object: Arc<Object>) -> Self {
        Self { object, version: Arc::default(), unscheduled: None, problem: None }
    }
}

/// A pod's `PodScheduled` condition, if that is false.
pub fn unscheduled(status: &Value) -> Option<Arc<Unscheduled>> {
    find_unscheduled(&status.clone().into())
}

fn find_unscheduled(status: &Json) -> Option<Arc<Unscheduled>> {
    let found = status["conditions"].elements().iter().find(|condition| {
        condition["type"].as_str() == Some("PodScheduled") && condition["status"].as_str() == Some("False")
    })?;
    Unscheduled::deserialize(found).ok().map(Arc::new)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_of_a_list_gets_its_kind_and_keeps_its_version_and_condition() {
        let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no"});
        let metadata = json!({"name": "p", "namespace": "n", "resourceVersion": "7", "managedFields": [{}]});
        let text = json!({"metadata": metadata, "status": {"conditions": [condition]}}).to_string();
        let seen = Seen::read(&text, &Resource::built_in(kind::POD).unwrap()).unwrap();
        assert_eq!((seen.object.kind(), &*seen.version, seen.problem), ("Pod", "7", None));
        assert_eq!(*seen.unscheduled.unwrap(), Unscheduled { reason: "Unschedulable".into(), message: "no".into() });
    }

    #[test]
    fn an_object_too_deep_to_parse_gets_a_stand_in() {
        let deep = "[".repeat(5000) + &"]".repeat(5000);
        let text = format!(r#"{{"metadata": {{"name": "p"}}, "spec": {{"nodeName": "a", "future": {deep}}}}}"#);
        let seen = Seen::read(&text, &Resource::built_in(kind::POD).unwrap()).unwrap();
        assert_eq!(seen.object.resident_of(), Some("a"));
        assert!(seen.problem.unwrap().contains("recursion limit"));
    }
}
