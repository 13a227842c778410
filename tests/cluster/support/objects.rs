//! The least objects that the API server accepts. A test adds what matters to it with [`With::with`].

use serde_json::{Value, json};

use super::api::{describe, split};

pub trait With {
    /// Merges maps, replaces everything else, and removes what is null.
    fn with(self, patch: Value) -> Self;

    fn labelled(self, key: &str, value: &str) -> Self
    where
        Self: Sized,
    {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    fn annotated(self, key: &str, value: &str) -> Self
    where
        Self: Sized,
    {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }
}

impl With for Value {
    fn with(self, patch: Value) -> Self {
        let Value::Object(patch) = patch else { return patch };
        let mut fields = if let Value::Object(fields) = self { fields } else { Default::default() };
        for (key, value) in patch {
            let old = fields.remove(&key).unwrap_or_default();
            if !value.is_null() {
                fields.insert(key, old.with(value));
            }
        }
        Value::Object(fields)
    }
}

/// An object with nothing but its kind and `[NAMESPACE/]NAME`.
pub fn object(kind: &str, name: &str) -> Value {
    let (version, _, namespaced) = describe(kind);
    let (namespace, name) = split(name);
    json!({"apiVersion": version, "kind": kind})
        .with(json!({"metadata": {"name": name, "namespace": namespaced.then_some(namespace)}}))
}

pub fn namespace(name: &str) -> Value {
    object("Namespace", name)
}

pub fn node(name: &str, cpus: u32) -> Value {
    let room = json!({"cpu": cpus.to_string(), "memory": "64Gi", "pods": "1000"});
    let status = json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
    object("Node", name).labelled("kubernetes.io/hostname", name).with(json!({"status": status}))
}

/// A pod for the scheduler `wasched`. It has no grace period, so it is gone as soon as it is deleted or evicted.
pub fn pod(name: &str, cpu: &str) -> Value {
    let container = json!({"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu}}});
    let spec = json!({"schedulerName": "wasched", "terminationGracePeriodSeconds": 0, "containers": [container]});
    object("Pod", name).with(json!({"spec": spec}))
}

/// A ConfigMap that holds bytes, such as a component, under one key.
pub fn config_map(name: &str, key: &str, bytes: &[u8]) -> Value {
    use base64::Engine;
    object("ConfigMap", name)
        .with(json!({"binaryData": {key: base64::engine::general_purpose::STANDARD.encode(bytes)}}))
}

/// A ClusterSchedulingPolicy that runs `tests/guests/puppet` from its file.
pub fn puppet_policy(name: &str, args: Value) -> Value {
    object("ClusterSchedulingPolicy", name).with(json!({"spec": {"source": *crate::guests::PUPPET, "args": args}}))
}

/// The condition of this type in a status, or null.
pub fn condition_in(status: &Value, kind: &str) -> Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).cloned().unwrap_or_default()
}
