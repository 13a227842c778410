//! Finds the DeviceClass that serves an extended resource on nodes that do not offer the resource themselves.

use wasched_sdk::{ObjectName, Objects};

/// The kind of a DeviceClass.
pub const DEVICE_CLASS: &str = "DeviceClass.resource.k8s.io";
const IMPLICIT_PREFIX: &str = "deviceclass.resource.kubernetes.io/";
const EXPLICIT_NAME: &str = "/spec/extendedResourceName";

/// The name of the class that serves a resource. If several do, the newest wins, and then the first by name.
pub fn class_serving(resource: &str) -> Option<String> {
    if let Some(name) = resource.strip_prefix(IMPLICIT_PREFIX) {
        return Objects::get(DEVICE_CLASS, &[ObjectName::global(name)]).exists()[0].then(|| name.to_owned());
    }
    let classes = Objects::find(DEVICE_CLASS, EXPLICIT_NAME, resource);
    if classes.is_empty() {
        return None;
    }
    // A class without a creation time comes from a manifest, and counts as the newest.
    let created = classes.timestamp("/metadata/creationTimestamp");
    let newest = (0..created.len()).rev().max_by_key(|&row| created[row].unwrap_or(i64::MAX))?;
    classes.text("/metadata/name").get(newest).clone()
}

/// Every resource that some class serves.
pub fn served_by_any_class() -> Vec<String> {
    let classes = Objects::list(DEVICE_CLASS, None, &[]);
    let names = classes.text("/metadata/name");
    let implicit = names.values().iter().flatten().map(|name| [IMPLICIT_PREFIX, name].concat());
    implicit.chain(classes.text(EXPLICIT_NAME).values().iter().flatten().cloned()).collect()
}
