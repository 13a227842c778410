//! The API server's store: objects as JSON, with UIDs, versions, and the log of changes that watches follow.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;
use wasched_cluster::{Key, kind};
use wasched_driver::Uptime;

use crate::scene::NOW;

pub const STORAGE_CLASS: &str = "StorageClass.storage.k8s.io";
pub const POD_GROUP: &str = "PodGroup.scheduling.x-k8s.io";
pub const KINDS: [&str; 9] = [
    kind::NODE,
    kind::POD,
    kind::CLAIM,
    kind::VOLUME,
    STORAGE_CLASS,
    kind::DEVICE_CLASS,
    kind::RESOURCE_CLAIM,
    kind::RESOURCE_SLICE,
    POD_GROUP,
];

/// A `resourceVersion`. That of a change is the length of the log with the change in it.
pub type Version = usize;

pub struct Change {
    pub at: Uptime,
    pub kind: &'static str,
    pub key: Key,
    pub before: Option<Rc<Value>>,
    pub after: Option<Rc<Value>>,
}

#[derive(Default)]
pub struct Server {
    pub now: Uptime,
    objects: BTreeMap<&'static str, BTreeMap<Key, Rc<Value>>>,
    log: Vec<Change>,
}

impl Server {
    pub fn log(&self) -> &[Change] {
        &self.log
    }

    pub fn version(&self) -> Version {
        self.log.len()
    }

    pub fn unix_second(&self) -> i64 {
        NOW + self.now.as_secs() as i64
    }

    pub fn timestamp(&self) -> String {
        jiff::Timestamp::from_second(self.unix_second()).unwrap().to_string()
    }

    pub fn get(&self, kind: &str, key: &Key) -> Option<&Rc<Value>> {
        self.objects.get(kind)?.get(key)
    }

    /// Sorted by key.
    pub fn list(&self, kind: &str) -> impl Iterator<Item = &Rc<Value>> + use<'_> {
        self.objects.get(kind).into_iter().flat_map(BTreeMap::values)
    }

    /// Does nothing if the name is taken.
    pub fn create(&mut self, mut object: Value) {
        let kind = kind_of(&object);
        let key = key_of(&object);
        if self.get(kind, &key).is_none() {
            object["metadata"]["uid"] = format!("uid-{}", self.version() + 1).into();
            object["metadata"]["creationTimestamp"] = self.timestamp().into();
            drop_empty_fields(&mut object);
            self.write(kind, key, Some(object));
        }
    }

    /// Edits the object that has the name of `object`. Null removes a field. Only a change makes a new version.
    pub fn update(&mut self, object: &Value, edit: impl FnOnce(&mut Value)) {
        let kind = kind_of(object);
        let key = key_of(object);
        let Some(old) = self.get(kind, &key) else { return };
        let mut new = Value::clone(old);
        edit(&mut new);
        drop_empty_fields(&mut new);
        if new != **old {
            self.write(kind, key, Some(new));
        }
    }

    pub fn remove(&mut self, object: &Value) {
        self.write(kind_of(object), key_of(object), None);
    }

    /// A pod that has a node or a finalizer stays, terminating, until a controller removes it.
    pub fn delete_pod(&mut self, pod: &Value) {
        if node_of(pod).is_none() && pod["metadata"]["finalizers"].is_null() {
            self.remove(pod);
        } else if !is_terminating(pod) {
            let now = self.timestamp();
            self.update(pod, |pod| pod["metadata"]["deletionTimestamp"] = now.into());
        }
    }

    /// What a Binding does to a pod.
    pub fn bind(&mut self, pod: &Value, node: &str, annotations: &BTreeMap<String, String>) {
        self.update(pod, |pod| {
            pod["spec"]["nodeName"] = node.into();
            pod["status"]["nominatedNodeName"] = Value::Null;
            set_condition(pod, "PodScheduled", Some(serde_json::json!({"status": "True"})));
            for (key, value) in annotations {
                pod["metadata"]["annotations"][key] = value.as_str().into();
            }
        });
    }

    fn write(&mut self, kind: &'static str, key: Key, object: Option<Value>) {
        let after = object.map(|mut object| {
            object["metadata"]["resourceVersion"] = (self.version() + 1).to_string().into();
            Rc::new(object)
        });
        let table = self.objects.entry(kind).or_default();
        let before = match &after {
            Some(object) => table.insert(key.clone(), object.clone()),
            None => table.remove(&key),
        };
        self.log.push(Change { at: self.now, kind, key, before, after });
    }
}

fn drop_empty_fields(value: &mut Value) {
    let Some(fields) = value.as_object_mut() else { return };
    fields.retain(|_, field| {
        drop_empty_fields(field);
        !field.is_null() && field.as_object().is_none_or(|inner| !inner.is_empty())
    });
}

/// As `Kind.group`.
pub fn kind_of(object: &Value) -> &'static str {
    KINDS.into_iter().find(|kind| kind.split('.').next() == object["kind"].as_str()).expect("a simulated kind")
}

pub fn key_of(object: &Value) -> Key {
    Key::new(namespace_of(object), name_of(object))
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn namespace_of(object: &Value) -> &str {
    object["metadata"]["namespace"].as_str().unwrap_or_default()
}

pub fn uid_of(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

pub fn version_of(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().unwrap_or_default()
}

/// The version at which the object of this UID was created.
pub fn first_version(uid: &str) -> Version {
    uid.trim_start_matches("uid-").parse().expect("the server made the UID")
}

pub fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str()
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn node_of(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"].as_str()
}

pub fn nomination_of(pod: &Value) -> Option<&str> {
    pod["status"]["nominatedNodeName"].as_str()
}

/// Nothing, if the value is not an array.
pub fn elements(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

pub fn condition<'a>(pod: &'a Value, name: &str) -> Option<&'a Value> {
    elements(&pod["status"]["conditions"]).iter().find(|condition| condition["type"] == name)
}

/// Merges `fields` into the pod's condition of this type. `None` removes the condition.
pub fn set_condition(pod: &mut Value, name: &str, fields: Option<Value>) {
    let mut merged = condition(pod, name).cloned().unwrap_or_else(|| serde_json::json!({"type": name}));
    let mut conditions = elements(&pod["status"]["conditions"]).to_vec();
    conditions.retain(|condition| condition["type"] != name);
    if let Some(Value::Object(fields)) = fields {
        fields.into_iter().for_each(|(field, value)| merged[field] = value);
        conditions.push(merged);
    }
    conditions.sort_by_key(|condition| condition["type"].to_string());
    pod["status"]["conditions"] = if conditions.is_empty() { Value::Null } else { conditions.into() };
}
