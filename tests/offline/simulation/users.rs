//! What people, workload controllers and another scheduler do to the cluster.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::{Value, json};
use wasched_cluster::{Key, kind};

use super::objects::{self, APPS, LVM_CLASS, OTHER_SCHEDULER, STATIC_CLASS, claims_of, copy_of, pick};
use super::server::{is_terminating, key_of, name_of, namespace_of, node_of};
use super::world::World;
use super::{devices, gangs};

const MOST_NODES: u8 = 4;
/// Beyond this, users delete pods. More would only repeat the same refusals, which take most of a history's time.
const MOST_PENDING: usize = 4;

pub fn set_up(world: &mut World) {
    world.server.create(objects::storage_class(STATIC_CLASS));
    world.server.create(objects::storage_class(LVM_CLASS));
    if world.is_about_devices {
        world.server.create(devices::class());
        (0..MOST_NODES).for_each(|number| world.server.create(devices::slice(&format!("n{number}"))));
    }
    for number in 0..world.rng.u8(2..MOST_NODES) {
        world.server.create(objects::node(&mut world.rng, &format!("n{number}")));
        add_volume(world);
        add_foreign_pod(world);
    }
}

/// Makes one change, or none if it picks one for which there is no object.
pub fn act(world: &mut World) {
    let pending = world.server.list(kind::POD).filter(|pod| node_of(pod).is_none()).count();
    let is_turn_of_jobs = world.is_about_gangs && world.one_in(3);
    match world.rng.u8(..40) {
        _ if is_turn_of_jobs => gangs::act(world, pending <= MOST_PENDING),
        0..16 if pending > MOST_PENDING => delete_pod(world),
        0..12 if world.is_about_devices => add_pod_with_devices(world),
        12 | 28 if world.is_about_devices => add_foreign_pod_with_device(world),
        0..16 if world.is_about_storage => add_pod_with_claims(world),
        0..8 => add_pod(world),
        8..14 => add_pod_with_claims(world),
        14..16 => add_replicas(world),
        16..21 => delete_pod(world),
        21..23 => replace_pod(world),
        23..28 => edit_pod(world),
        28..30 => add_foreign_pod(world),
        30 => bind_one_of_ours(world),
        31..33 => add_node(world),
        33 => remove_node(world),
        34..37 => edit_node(world),
        37 => add_volume(world),
        _ => delete_claim(world),
    };
}

pub fn choose(world: &mut World, kind: &str, is_wanted: impl Fn(&Value) -> bool) -> Option<Rc<Value>> {
    world.rng.choice(Vec::from_iter(world.server.list(kind).filter(|object| is_wanted(object)).cloned()))
}

pub fn new_name(world: &World, prefix: &str) -> String {
    format!("{prefix}{}", world.server.version() + 1)
}

fn add_pod(world: &mut World) -> Option<()> {
    let name = new_name(world, "p");
    world.server.create(objects::pod(&mut world.rng, &name));
    Some(())
}

/// The pod has one claim of either class or of both. Some claims are shared with other pods.
fn add_pod_with_claims(world: &mut World) -> Option<()> {
    let name = new_name(world, "p");
    let mut pod = objects::pod(&mut world.rng, &name);
    add_volumes(world, &mut pod);
    world.server.create(pod);
    Some(())
}

pub fn add_volumes(world: &mut World, pod: &mut Value) {
    let classes: &[&str] =
        pick(&mut world.rng, &[&[LVM_CLASS][..], &[LVM_CLASS], &[STATIC_CLASS], &[STATIC_CLASS, LVM_CLASS]]);
    let mut volumes = Vec::new();
    for &class in classes {
        let is_alike =
            |claim: &Value| namespace_of(claim) == namespace_of(pod) && claim["spec"]["storageClassName"] == class;
        let shared = choose(world, kind::CLAIM, is_alike).filter(|_| world.one_in(4));
        let key = shared.map_or_else(|| Key::new(namespace_of(pod), &new_name(world, "c")), |claim| key_of(&claim));
        let size = world.rng.u64(1..=3);
        world.server.create(objects::claim(&key, class, size));
        volumes.push(json!({"name": class, "persistentVolumeClaim": {"claimName": *key.name}}));
    }
    pod["spec"]["volumes"] = volumes.into();
}

/// The pod has one ResourceClaim, which may be shared, and may be created after the pod. It may have volumes too.
fn add_pod_with_devices(world: &mut World) -> Option<()> {
    let name = new_name(world, "p");
    let mut pod = objects::pod(&mut world.rng, &name);
    if world.is_about_storage && world.rng.bool() {
        add_volumes(world, &mut pod);
    }
    let claim = add_devices(world, &mut pod);
    let mut objects = [pod, claim];
    world.rng.shuffle(&mut objects);
    objects.into_iter().for_each(|object| world.server.create(object));
    Some(())
}

/// Returns the ResourceClaim that the pod now names, for the caller to create.
pub fn add_devices(world: &mut World, pod: &mut Value) -> Value {
    let is_near = |claim: &Value| namespace_of(claim) == namespace_of(pod);
    let shared = choose(world, kind::RESOURCE_CLAIM, is_near).filter(|_| world.one_in(3));
    let key = shared.map_or_else(|| Key::new(namespace_of(pod), &new_name(world, "r")), |claim| key_of(&claim));
    pod["spec"]["resourceClaims"] = json!([{"name": "gpu", "resourceClaimName": *key.name}]);
    devices::claim(&key, pick(&mut world.rng, &[1, 1, 2]))
}

fn add_foreign_pod_with_device(world: &mut World) -> Option<()> {
    let node = choose(world, kind::NODE, |_| true)?;
    devices::add_foreign_user(world, name_of(&node), &new_name(world, OTHER_SCHEDULER))
}

/// Pods that are alike share one wait in the driver.
fn add_replicas(world: &mut World) -> Option<()> {
    let template = objects::pod(&mut world.rng, "template");
    for _ in 0..3 {
        world.server.create(copy_of(&template, &new_name(world, "p")));
    }
    Some(())
}

fn delete_pod(world: &mut World) -> Option<()> {
    let is_bound = world.rng.bool();
    let pod = choose(world, kind::POD, |pod| node_of(pod).is_some() == is_bound)?;
    world.server.delete_pod(&pod);
    Some(())
}

/// Deletes a pod by force and makes one of the same name, as a StatefulSet does.
fn replace_pod(world: &mut World) -> Option<()> {
    let pod = choose(world, kind::POD, |_| true)?;
    world.server.remove(&pod);
    world.server.create(gangs::sibling_of(&pod, name_of(&pod)));
    world.count("pod replaced by a namesake");
    Some(())
}

fn edit_pod(world: &mut World) -> Option<()> {
    let may_be_bound = world.one_in(4);
    let pod = choose(world, kind::POD, |pod| may_be_bound || node_of(pod).is_none())?;
    let edit = world.rng.u8(..4);
    let app = pick(&mut world.rng, &APPS);
    let mark = new_name(world, "edit-");
    world.server.update(&pod, |pod| match edit {
        _ if !pod["spec"]["schedulingGates"].is_null() => pod["spec"]["schedulingGates"] = Value::Null,
        0 => pod["metadata"]["labels"]["app"] = app.into(),
        1 => pod["spec"]["tolerations"] = objects::tolerations(),
        2 => pod["metadata"]["annotations"]["example.com/note"] = mark.into(),
        // No plugin can see this field, so only the pod's version changes for the driver.
        _ => pod["status"]["message"] = mark.into(),
    });
    Some(())
}

/// The other scheduler does not look whether the node has room.
fn add_foreign_pod(world: &mut World) -> Option<()> {
    let node = choose(world, kind::NODE, |_| true)?;
    let name = new_name(world, "f");
    let pod = objects::plain_pod(&mut world.rng, &name, OTHER_SCHEDULER);
    world.server.create(pod.clone());
    world.server.bind(&pod, name_of(&node), &BTreeMap::new());
    world.count("other scheduler binds its own pod");
    Some(())
}

fn bind_one_of_ours(world: &mut World) -> Option<()> {
    let node = choose(world, kind::NODE, |_| true)?;
    let is_bindable =
        |pod: &Value| node_of(pod).is_none() && !is_terminating(pod) && pod["spec"]["schedulingGates"].is_null();
    let pod = choose(world, kind::POD, is_bindable)?;
    world.server.bind(&pod, name_of(&node), &BTreeMap::new());
    world.count("other scheduler binds a pending pod");
    Some(())
}

fn add_node(world: &mut World) -> Option<()> {
    let name = format!("n{}", world.rng.u8(..MOST_NODES));
    world.server.create(objects::node(&mut world.rng, &name));
    Some(())
}

fn remove_node(world: &mut World) -> Option<()> {
    let node = choose(world, kind::NODE, |_| true)?;
    world.server.remove(&node);
    world.count("node removed");
    Some(())
}

fn edit_node(world: &mut World) -> Option<()> {
    let node = choose(world, kind::NODE, |_| true)?;
    let other = objects::node(&mut world.rng, name_of(&node));
    let edit = world.rng.u8(..4);
    world.server.update(&node, |node| match edit {
        0 => node["spec"]["taints"] = other["spec"]["taints"].clone(),
        1 => node["status"] = other["status"].clone(),
        2 => node["metadata"]["labels"]["zone"] = other["metadata"]["labels"]["zone"].clone(),
        _ => node["metadata"]["labels"]["disk"] = other["metadata"]["labels"]["disk"].clone(),
    });
    Some(())
}

fn add_volume(world: &mut World) -> Option<()> {
    let node = choose(world, kind::NODE, |_| true)?;
    let size = world.rng.u64(2..=3);
    world.server.create(objects::volume(&new_name(world, "v"), STATIC_CLASS, size, name_of(&node)));
    Some(())
}

/// Deletes a claim that no pod on a node uses, and sometimes makes one of the same name.
fn delete_claim(world: &mut World) -> Option<()> {
    let on_nodes = world.server.list(kind::POD).filter(|pod| node_of(pod).is_some());
    let in_use = Vec::from_iter(on_nodes.flat_map(|pod| claims_of(pod)));
    let claim = choose(world, kind::CLAIM, |claim| !in_use.contains(&key_of(claim)))?;
    world.server.remove(&claim);
    if world.rng.bool() {
        world.server.create(copy_of(&claim, name_of(&claim)));
    }
    Some(())
}
