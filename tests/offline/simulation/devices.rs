//! The devices of a history, and what their driver, the claim controller and another scheduler do with them.
//!
//! Each node has a pool of its own name, with two devices.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::{Value, json};
use wasched_cluster::{Key, kind};

use super::objects::{self, OTHER_SCHEDULER};
use super::server::{Server, elements, name_of, namespace_of, uid_of};
use super::world::World;

const DRIVER: &str = "gpu.example.com";
const DEVICES: [&str; 2] = ["gpu-0", "gpu-1"];
/// Its devices have to be attached before a pod is bound, which can fail.
const NODE_WITH_CONDITIONS: &str = "n1";

/// A pool and a device in it.
pub type Device<'a> = (&'a str, &'a str);

pub fn class() -> Value {
    json!({"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": DRIVER}})
}

pub fn slice(node: &str) -> Value {
    let device = |name| match node {
        NODE_WITH_CONDITIONS => {
            json!({"name": name, "bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"]})
        }
        _ => json!({"name": name}),
    };
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": DRIVER, "nodeName": node, "pool": pool, "devices": DEVICES.map(device)});
    json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": node}, "spec": spec})
}

pub fn claim(key: &Key, count: usize) -> Value {
    let request =
        json!({"name": "gpu", "exactly": {"deviceClassName": DRIVER, "allocationMode": "ExactCount", "count": count}});
    let metadata = json!({"name": *key.name, "namespace": *key.namespace});
    let spec = json!({"devices": {"requests": [request]}});
    json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": metadata, "spec": spec})
}

pub fn claims_of(pod: &Value) -> impl Iterator<Item = Key> {
    let names = elements(&pod["spec"]["resourceClaims"]).iter().map(|entry| &entry["resourceClaimName"]);
    names.filter_map(|name| Some(Key::new(namespace_of(pod), name.as_str()?)))
}

pub fn count_of(claim: &Value) -> usize {
    claim["spec"]["devices"]["requests"][0]["exactly"]["count"].as_u64().expect("every claim has a count") as usize
}

fn results(claim: &Value) -> &[Value] {
    elements(&claim["status"]["allocation"]["devices"]["results"])
}

pub fn devices_of(claim: &Value) -> Vec<Device<'_>> {
    results(claim).iter().filter_map(|result| result["pool"].as_str().zip(result["device"].as_str())).collect()
}

pub fn consumers_of(claim: &Value) -> &[Value] {
    elements(&claim["status"]["reservedFor"])
}

pub fn is_reserved_for(claim: &Value, pod_uid: &str) -> bool {
    consumers_of(claim).iter().any(|consumer| consumer["uid"] == pod_uid)
}

pub fn free_devices<'a>(node: &str, claims: impl Iterator<Item = &'a Value>) -> Vec<&'static str> {
    let taken = Vec::from_iter(claims.flat_map(devices_of));
    DEVICES.into_iter().filter(|device| !taken.contains(&(node, device))).collect()
}

/// The pods that a claim is reserved for and that exist.
pub fn pods_of<'a>(claim: &'a Value, server: &'a Server) -> impl Iterator<Item = &'a Rc<Value>> {
    server.list(kind::POD).filter(|pod| is_reserved_for(claim, uid_of(pod)))
}

/// The claim's status without the consumers that are gone, if it has any such. The last one takes the allocation along.
pub fn status_after_departures(claim: &Value, server: &Server) -> Option<Value> {
    let exists = |consumer: &&Value| server.list(kind::POD).any(|pod| consumer["uid"] == uid_of(pod));
    let staying = Vec::from_iter(consumers_of(claim).iter().filter(exists).cloned());
    if staying.len() == consumers_of(claim).len() {
        return None;
    }
    let mut status = if staying.is_empty() { return Some(Value::Null) } else { claim["status"].clone() };
    status["reservedFor"] = staying.into();
    Some(status)
}

pub fn awaits_attachment(claim: &Value) -> bool {
    results(claim).iter().any(|result| result.get("bindingConditions").is_some())
        && claim["status"]["devices"].is_null()
}

pub fn is_attached(claim: &Value) -> bool {
    !awaits_attachment(claim) && claim["status"]["devices"][0]["conditions"][0]["type"] != "Broken"
}

pub fn attach(claim: &Value, world: &mut World) {
    let has_failed = world.chance(3.0 * world.faults.controller);
    world.count(if has_failed { "device fails to attach" } else { "device is attached" });
    let conditions = json!([{"type": if has_failed { "Broken" } else { "Attached" }, "status": "True"}]);
    let status = |(pool, device)| json!({"driver": DRIVER, "pool": pool, "device": device, "conditions": conditions});
    let statuses = Vec::from_iter(devices_of(claim).into_iter().map(status));
    world.server.update(claim, |claim| claim["status"]["devices"] = statuses.into());
}

/// The other scheduler takes a device that is free on the server, whatever wasched is about to write.
pub fn add_foreign_user(world: &mut World, node: &str, name: &str) -> Option<()> {
    let device = *free_devices(node, world.server.list(kind::RESOURCE_CLAIM).map(Rc::as_ref)).first()?;
    let mut pod = objects::plain_pod(&mut world.rng, name, OTHER_SCHEDULER);
    pod["spec"]["resourceClaims"] = json!([{"name": "gpu", "resourceClaimName": name}]);
    let key = Key::new(namespace_of(&pod), name);
    world.server.create(pod);
    let pod = world.server.get(kind::POD, &key)?.clone();
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    let mut claim = claim(&key, 1);
    claim["status"] = json!({
        "allocation": {
            "devices": {"results": [{"request": "gpu", "driver": DRIVER, "pool": node, "device": device}]},
            "nodeSelector": {"nodeSelectorTerms": [term]},
        },
        "reservedFor": [{"resource": "pods", "name": name_of(&pod), "uid": uid_of(&pod)}],
    });
    world.server.create(claim);
    world.server.bind(&pod, node, &BTreeMap::new());
    world.count("other scheduler takes a device");
    Some(())
}
