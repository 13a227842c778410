//! The kubelets, the controllers of volumes and claims, and the drivers of LVM and devices. They make one write at a time.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;
use wasched_cluster::{Key, kind};
use wasched_driver::Uptime;

use super::devices;
use super::gangs::GROUP_LABEL;
use super::objects::{
    self, BOUND_BY_CONTROLLER, LVM_CLASS, OTHER_SCHEDULER, POOL_FREE, POOL_SIZE, SELECTED_NODE, VOLUME_NODE, amount,
    claim_of, claims_of, copy_of, is_lvm, is_reserved_for, reference_to, selected_node, size_of, volume_of,
};
use super::server::{Server, Version, condition, is_terminating, key_of, label, name_of, node_of, uid_of};
use super::world::World;

enum Chore {
    /// The pod is terminating, or its node is gone.
    RemovePod(Rc<Value>),
    Provision {
        claim: Rc<Value>,
        node: String,
    },
    MarkVolumeBound(Rc<Value>),
    BindClaim {
        claim: Rc<Value>,
        volume: Rc<Value>,
    },
    /// The volume's claim is gone, or is bound to another.
    Reclaim(Rc<Value>),
    PublishFreeSpace {
        node: Rc<Value>,
        free: String,
    },
    /// Some pod that the ResourceClaim is reserved for is gone.
    Unreserve {
        claim: Rc<Value>,
        status: Value,
    },
    AttachDevices(Rc<Value>),
}

pub struct Controllers {
    /// The other scheduler gives each evicted pod's room to a replacement.
    replaces_victims: bool,
    next_turn: Uptime,
    /// There was nothing to do at this version.
    idle_at: Option<Version>,
}

impl Controllers {
    pub fn new(world: &mut World) -> Self {
        Self { replaces_victims: world.one_in(4), next_turn: Uptime::ZERO, idle_at: None }
    }

    pub fn next_due(&self, server: &Server) -> Option<Uptime> {
        (self.idle_at != Some(server.version())).then_some(self.next_turn)
    }

    pub fn take_turn(&mut self, world: &mut World) {
        self.next_turn = world.server.now + world.pause(if world.is_about_storage { 1000 } else { 200 });
        if world.chance(world.faults.controller) {
            let pause = world.pause(8000);
            self.next_turn += pause;
            return world.fault("controllers stall", format_args!("for {pause:?}"));
        }
        let mut chores = chores(&world.server);
        if world.is_calm {
            // Binding a claim that no pod waits for would hide a write that the driver should have undone.
            chores.retain(|chore| !binds_unwanted_claim(chore, &world.server));
        }
        match world.rng.choice(chores) {
            Some(chore) => self.perform(chore, world),
            None => self.idle_at = Some(world.server.version()),
        }
    }

    fn perform(&self, chore: Chore, world: &mut World) {
        match chore {
            Chore::RemovePod(pod) => {
                world.server.remove(&pod);
                if self.replaces_victims && condition(&pod, "DisruptionTarget").is_some() {
                    replace(&pod, world);
                }
            }
            Chore::Provision { claim, .. } if world.chance(3.0 * world.faults.controller) => {
                world.fault("provisioning fails", key_of(&claim));
                world.server.update(&claim, |claim| claim["metadata"]["annotations"][SELECTED_NODE] = Value::Null);
            }
            Chore::Provision { claim, node } => {
                let mut volume = objects::volume(&format!("pvc-{}", uid_of(&claim)), LVM_CLASS, size_of(&claim), &node);
                volume["spec"]["claimRef"] = reference_to(&claim);
                volume["status"]["phase"] = "Bound".into();
                world.server.create(volume);
            }
            Chore::MarkVolumeBound(volume) => {
                world.server.update(&volume, |volume| volume["status"]["phase"] = "Bound".into());
            }
            Chore::BindClaim { claim, volume } => world.server.update(&claim, |claim| {
                claim["spec"]["volumeName"] = name_of(&volume).into();
                claim["metadata"]["annotations"]["pv.kubernetes.io/bind-completed"] = "yes".into();
                claim["status"]["phase"] = "Bound".into();
            }),
            Chore::Reclaim(volume) if is_lvm(&volume) => world.server.remove(&volume),
            Chore::Reclaim(volume) => world.server.update(&volume, |volume| {
                volume["spec"]["claimRef"] = Value::Null;
                volume["metadata"]["annotations"][BOUND_BY_CONTROLLER] = Value::Null;
                volume["status"]["phase"] = "Available".into();
            }),
            Chore::PublishFreeSpace { node, free } => {
                world.server.update(&node, |node| node["metadata"]["labels"][POOL_FREE] = free.into());
            }
            Chore::Unreserve { claim, status } => world.server.update(&claim, |claim| claim["status"] = status),
            Chore::AttachDevices(claim) => devices::attach(&claim, world),
        }
    }
}

fn replace(victim: &Value, world: &mut World) {
    let Some(node) = node_of(victim) else { return };
    let mut replacement = copy_of(victim, &format!("f{}", world.server.version() + 1));
    replacement["spec"]["schedulerName"] = OTHER_SCHEDULER.into();
    replacement["metadata"]["labels"][GROUP_LABEL] = Value::Null;
    replacement["spec"]["volumes"] = Value::Null;
    replacement["spec"]["resourceClaims"] = Value::Null;
    world.server.create(replacement.clone());
    world.server.bind(&replacement, node, &BTreeMap::new());
    world.count("other scheduler replaces a victim");
}

fn chores(server: &Server) -> Vec<Chore> {
    let is_gone = |node: &str| server.get(kind::NODE, &Key::new("", node)).is_none();
    let leaving = server.list(kind::POD).filter(|pod| is_terminating(pod) || node_of(pod).is_some_and(is_gone));
    let mut chores = Vec::from_iter(leaving.cloned().map(Chore::RemovePod));
    chores.extend(server.list(kind::CLAIM).filter_map(|claim| claim_chore(claim, server)));
    chores.extend(server.list(kind::VOLUME).filter_map(|volume| volume_chore(volume, server)));
    chores.extend(server.list(kind::NODE).filter_map(|node| node_chore(node, server)));
    for claim in server.list(kind::RESOURCE_CLAIM) {
        let status = devices::status_after_departures(claim, server);
        chores.extend(status.map(|status| Chore::Unreserve { claim: claim.clone(), status }));
        chores.extend(devices::awaits_attachment(claim).then(|| Chore::AttachDevices(claim.clone())));
    }
    chores
}

fn claim_chore(claim: &Rc<Value>, server: &Server) -> Option<Chore> {
    let node = selected_node(claim)?.to_owned();
    let has_volume = server.list(kind::VOLUME).any(|volume| is_reserved_for(volume, claim));
    (!has_volume).then(|| Chore::Provision { claim: claim.clone(), node })
}

fn volume_chore(volume: &Rc<Value>, server: &Server) -> Option<Chore> {
    let claim = server.get(kind::CLAIM, &claim_of(volume)?).filter(|claim| is_reserved_for(volume, claim));
    let Some(claim) = claim else { return Some(Chore::Reclaim(volume.clone())) };
    match volume_of(claim) {
        Some(bound) => (bound != key_of(volume)).then(|| Chore::Reclaim(volume.clone())),
        None if volume["status"]["phase"] != "Bound" => Some(Chore::MarkVolumeBound(volume.clone())),
        None => Some(Chore::BindClaim { claim: claim.clone(), volume: volume.clone() }),
    }
}

fn node_chore(node: &Rc<Value>, server: &Server) -> Option<Chore> {
    let is_in_pool = |volume: &&Rc<Value>| is_lvm(volume) && label(volume, VOLUME_NODE) == Some(name_of(node));
    let used: u64 = server.list(kind::VOLUME).filter(is_in_pool).map(|volume| size_of(volume)).sum();
    let free = format!("{}Gi", amount(&node["metadata"]["labels"][POOL_SIZE]).saturating_sub(used));
    (label(node, POOL_FREE) != Some(&free)).then(|| Chore::PublishFreeSpace { node: node.clone(), free })
}

fn binds_unwanted_claim(chore: &Chore, server: &Server) -> bool {
    let claim = match chore {
        Chore::Provision { claim, .. } => Some(key_of(claim)),
        Chore::MarkVolumeBound(volume) => claim_of(volume),
        _ => None,
    };
    claim.is_some_and(|claim| !server.list(kind::POD).any(|pod| claims_of(pod).any(|used| used == claim)))
}
