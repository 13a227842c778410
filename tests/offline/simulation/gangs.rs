//! The gangs of a history: how they are marked, and what the controllers of their jobs do.
//!
//! A member has Koordinator's annotations, or coscheduling's label and a PodGroup that may come later than it.

use std::rc::Rc;

use serde_json::{Value, json};
use wasched_cluster::{Key, kind};

use super::objects::{self, copy_of, pick};
use super::server::{POD_GROUP, Server, annotation, is_terminating, key_of, label, namespace_of, node_of};
use super::users::{add_devices, add_volumes, choose, new_name};
use super::world::World;

pub const GROUP_LABEL: &str = "scheduling.x-k8s.io/pod-group";
pub const GANG_NAME: &str = "gang.scheduling.koordinator.sh/name";
pub const MIN_AVAILABLE: &str = "gang.scheduling.koordinator.sh/min-available";
pub const REQUIRED_TOPOLOGY: &str = "wasched.io/required-topology";
/// In the driver's cluster, a member that holds room has this annotation and is nominated.
pub const HOLDS_ROOM: &str = "wasched.io/holds-room";
/// How many members the job's controller keeps.
const JOB_SIZE: &str = "example.com/job-size";
/// The annotations that every member of a job is created with.
const TEMPLATE_ANNOTATIONS: [&str; 4] = [GANG_NAME, MIN_AVAILABLE, REQUIRED_TOPOLOGY, JOB_SIZE];

/// What a gang asks for.
pub struct Gang {
    pub key: Key,
    pub minimum: usize,
    /// The node label whose value its members must share.
    pub topology: Option<String>,
}

impl Gang {
    /// `None` if the pod is in no gang, or if its PodGroup is not among `groups`.
    pub fn of<'a>(pod: &'a Value, mut groups: impl Iterator<Item = &'a Value>) -> Option<Self> {
        let key = gang_of(pod)?;
        let (minimum, annotated) = match annotation(pod, MIN_AVAILABLE) {
            Some(minimum) => (minimum.parse().ok()?, pod),
            None => {
                let group = groups.find(|group| key_of(group) == key)?;
                (group["spec"]["minMember"].as_u64()? as usize, group)
            }
        };
        Some(Self { key, minimum, topology: annotation(annotated, REQUIRED_TOPOLOGY).map(String::from) })
    }

    /// The pod's gang as the API server has it.
    pub fn stored(pod: &Value, server: &Server) -> Option<Self> {
        Self::of(pod, server.list(POD_GROUP).map(Rc::as_ref))
    }

    /// Whether the pod is a member that is not being deleted.
    pub fn has(&self, pod: &Value) -> bool {
        gang_of(pod).as_ref() == Some(&self.key) && !is_terminating(pod)
    }

    pub fn bound_members<'a>(&'a self, server: &'a Server) -> impl Iterator<Item = &'a Rc<Value>> {
        server.list(kind::POD).filter(|pod| self.has(pod) && node_of(pod).is_some())
    }
}

pub fn gang_of(pod: &Value) -> Option<Key> {
    label(pod, GROUP_LABEL).or(annotation(pod, GANG_NAME)).map(|name| Key::new(namespace_of(pod), name))
}

/// As [`copy_of`], and a member of the pod's gang if it has one.
pub fn sibling_of(pod: &Value, name: &str) -> Value {
    let mut sibling = copy_of(pod, name);
    for key in TEMPLATE_ANNOTATIONS {
        sibling["metadata"]["annotations"][key] = annotation(pod, key).into();
    }
    sibling
}

/// Makes one change to a job, or none if it picks one for which there is no object.
pub fn act(world: &mut World, may_start_job: bool) -> Option<()> {
    match world.rng.u8(..16) {
        0 | 1 => delete_member(world),
        2 => end_job(world),
        3..14 if add_pod_group(world).or_else(|| add_missing_member(world)).is_some() => Some(()),
        _ if may_start_job => start_job(world),
        _ => None,
    }
}

fn start_job(world: &mut World) -> Option<()> {
    let name = new_name(world, "g");
    let size = pick(&mut world.rng, &[2, 2, 3, 3, 4]);
    let mut template = objects::pod(&mut world.rng, &name);
    // Most members are small, or few gangs would fit on so few nodes.
    if !world.one_in(3) {
        let requests = json!({"cpu": pick(&mut world.rng, &["1", "1", "2"]), "memory": "1Gi"});
        template["spec"]["containers"][0]["resources"]["requests"] = requests;
    }
    template["metadata"]["annotations"][JOB_SIZE] = size.to_string().into();
    if world.rng.bool() {
        template["metadata"]["labels"][GROUP_LABEL] = name.into();
    } else {
        template["metadata"]["annotations"][GANG_NAME] = name.into();
        template["metadata"]["annotations"][MIN_AVAILABLE] = minimum(world, size).to_string().into();
        template["metadata"]["annotations"][REQUIRED_TOPOLOGY] = topology(world).into();
    }
    if world.rng.bool() {
        create_pod_group(world, &template);
    }
    let at_once = if world.rng.bool() { size } else { world.rng.usize(1..size) };
    let has_claims = !world.one_in(3);
    (0..at_once).for_each(|_| add_member(world, &template, has_claims));
    Some(())
}

fn minimum(world: &mut World, size: usize) -> usize {
    if world.one_in(3) { (size - 1).max(2) } else { size }
}

fn topology(world: &mut World) -> Option<&'static str> {
    world.one_in(3).then_some("zone")
}

fn job_size(member: &Value) -> usize {
    annotation(member, JOB_SIZE).and_then(|size| size.parse().ok()).expect("every member has its job's size")
}

/// A member with claims gets its own, as far as the history is about volumes or devices.
fn add_member(world: &mut World, like: &Value, has_claims: bool) {
    let mut member = sibling_of(like, &new_name(world, "m"));
    member["spec"]["volumes"] = Value::Null;
    member["spec"]["resourceClaims"] = Value::Null;
    if world.one_in(6) {
        member["spec"]["containers"][0]["resources"]["requests"]["cpu"] = pick(&mut world.rng, &["1", "2"]).into();
    }
    if has_claims && world.is_about_storage && world.rng.bool() {
        add_volumes(world, &mut member);
    }
    if has_claims && world.is_about_devices && !world.one_in(3) {
        let claim = add_devices(world, &mut member);
        world.server.create(claim);
    }
    world.server.create(member);
}

/// Does nothing for a member with Koordinator's annotations.
fn create_pod_group(world: &mut World, member: &Value) {
    let Some(name) = label(member, GROUP_LABEL) else { return };
    let annotations = json!({REQUIRED_TOPOLOGY: topology(world)});
    let group = json!({
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "PodGroup",
        "metadata": {"name": name, "namespace": namespace_of(member), "annotations": annotations},
        "spec": {"minMember": minimum(world, job_size(member))},
    });
    world.server.create(group);
}

fn add_pod_group(world: &mut World) -> Option<()> {
    let lacks_group = |pod: &&Rc<Value>| gang_of(pod).is_some() && Gang::stored(pod, &world.server).is_none();
    let member = world.rng.choice(Vec::from_iter(world.server.list(kind::POD).filter(lacks_group).cloned()))?;
    create_pod_group(world, &member);
    world.count("PodGroup comes after its pods");
    Some(())
}

fn members_like(member: &Value, server: &Server) -> Vec<Rc<Value>> {
    let members = server.list(kind::POD).filter(|pod| gang_of(pod) == gang_of(member) && !is_terminating(pod));
    members.cloned().collect()
}

fn is_member(pod: &Value) -> bool {
    gang_of(pod).is_some() && !is_terminating(pod)
}

fn add_missing_member(world: &mut World) -> Option<()> {
    let is_short = |pod: &&Rc<Value>| is_member(pod) && members_like(pod, &world.server).len() < job_size(pod);
    let member = world.rng.choice(Vec::from_iter(world.server.list(kind::POD).filter(is_short).cloned()))?;
    let has_claims = !member["spec"]["volumes"].is_null() || !member["spec"]["resourceClaims"].is_null();
    add_member(world, &member, has_claims);
    world.count(if node_of(&member).is_some() { "member joins a running gang" } else { "member comes late" });
    Some(())
}

fn delete_member(world: &mut World) -> Option<()> {
    let member = choose(world, kind::POD, is_member)?;
    world.server.delete_pod(&member);
    Some(())
}

fn end_job(world: &mut World) -> Option<()> {
    let member = choose(world, kind::POD, is_member)?;
    members_like(&member, &world.server).iter().for_each(|member| world.server.delete_pod(member));
    let group = world.server.get(POD_GROUP, &gang_of(&member)?)?.clone();
    world.server.remove(&group);
    Some(())
}
