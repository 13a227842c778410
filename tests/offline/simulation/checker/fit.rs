//! Whether a pod may go to a node, worked out from JSON alone. It shares no code with the engine or the plugins, and
//! knows only the constraints that the simulated objects can have.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::simulation::devices;
use crate::simulation::gangs::{HOLDS_ROOM, gang_of};
use crate::simulation::objects::{
    POOL_FREE, POOL_SIZE, VOLUME_NODE, amount, claims_of, is_lvm, is_reserved_for, selected_node, size_of, volume_of,
};
use crate::simulation::policies::{EXCLUSIVE, Policies, Rule};
use crate::simulation::server::{
    annotation, elements, is_terminating, key_of, label, name_of, namespace_of, node_of, nomination_of, uid_of,
};

/// The rule that is broken, if any.
pub type Verdict = Result<(), &'static str>;

/// A cluster, and the policies that are declared in it.
#[derive(Clone)]
pub struct State<'a> {
    pub nodes: Vec<Value>,
    pub pods: Vec<Value>,
    pub claims: Vec<Value>,
    pub volumes: Vec<Value>,
    pub resource_claims: Vec<Value>,
    pub groups: Vec<Value>,
    pub policies: &'a Policies,
}

/// Pods, each with the name of its node.
type Placed<'a> = [(&'a Value, &'a str)];

impl State<'_> {
    pub fn node(&self, name: &str) -> &Value {
        self.nodes.iter().find(|node| name_of(node) == name).unwrap_or_else(|| panic!("there is no node {name}"))
    }

    /// Whether the pod may not be placed at all for now.
    pub fn is_held(&self, pod: &Value) -> bool {
        let is_blocked = |(rule, is_loaded): (Rule, bool)| covers(rule, pod) && (!is_loaded || rule == Rule::Failing);
        is_terminating(pod) || !pod["spec"]["schedulingGates"].is_null() || self.policies.rules().any(is_blocked)
    }

    pub fn is_covered_by(&self, rule: Rule, pod: &Value) -> bool {
        covers(rule, pod) && self.policies.rules().any(|(declared, _)| declared == rule)
    }

    /// The state as it is for a pod that has its place already, and keeps it whatever room is held.
    pub fn without_held_room(mut self) -> Self {
        self.pods.retain(|pod| !holds_room(pod));
        self
    }

    /// A node on which the pod fits as things are.
    pub fn node_with_room(&self, pod: &Value) -> Option<&str> {
        self.nodes.iter().find(|node| self.fits(pod, node, &[]).is_ok()).map(name_of)
    }

    /// Judges the node without the pods whose UIDs are `evicted`, both with and without its nominated pods.
    pub fn fits(&self, pod: &Value, node: &Value, evicted: &[&str]) -> Verdict {
        let others = self.pods.iter().filter(|other| uid_of(other) != uid_of(pod) && !evicted.contains(&uid_of(other)));
        let mut placed = Vec::from_iter(others.clone().filter_map(|other| Some((other, self.resident_of(other)?))));
        self.fits_among(pod, node, &placed)?;
        let is_nominee = |other: &&Value| node_of(other).is_none() && nomination_of(other) == Some(name_of(node));
        let nominees = others.filter(is_nominee).filter(|other| !is_terminating(other) && gives_way(pod, other));
        placed.extend(nominees.map(|nominee| (nominee, name_of(node))));
        self.fits_among(pod, node, &placed)
    }

    /// The pod's node, unless that has been deleted.
    fn resident_of(&self, pod: &Value) -> Option<&str> {
        self.nodes.iter().map(name_of).find(|name| node_of(pod) == Some(name))
    }

    fn fits_among(&self, pod: &Value, node: &Value, placed: &Placed) -> Verdict {
        let neighbours = Vec::from_iter(placed.iter().filter(|(_, on)| *on == name_of(node)).map(|(other, _)| *other));
        let zone = pod["spec"]["nodeSelector"]["zone"].as_str();
        require(node["spec"]["taints"].is_null() || !pod["spec"]["tolerations"].is_null(), "taint")?;
        require(zone.is_none() || zone == label(node, "zone"), "node selector")?;
        has_room(node, neighbours.iter().copied().chain([pod]))?;
        let is_repelled = neighbours.iter().any(|other| repels(pod, other) || repels(other, pod));
        require(!is_repelled || self.skips_anti_affinity(pod), "anti-affinity")?;
        require(self.keeps_spread(pod, node, placed), "topology spread")?;
        for key in claims_of(pod) {
            let claim = self.claims.iter().find(|claim| key_of(claim) == key).ok_or("missing claim")?;
            self.serves_claim(claim, node, placed)?;
        }
        let holds_devices = |other: &&Value| holds_room(other) && devices::claims_of(other).next().is_some();
        let are_devices_held = neighbours.iter().any(holds_devices) && nomination_of(pod) != Some(name_of(node));
        for key in devices::claims_of(pod) {
            let claim =
                self.resource_claims.iter().find(|claim| key_of(claim) == key).ok_or("missing ResourceClaim")?;
            let free = devices::free_devices(name_of(node), self.resource_claims.iter());
            match devices::devices_of(claim).first() {
                Some((pool, _)) => require(*pool == name_of(node), "allocated devices")?,
                None if are_devices_held => return Err("devices that are held for a gang"),
                None => require(free.len() >= devices::count_of(claim), "free devices")?,
            }
        }
        let is_kept = |rule| match rule {
            Rule::DatabasesOnSsd => label(node, "disk") == Some("ssd"),
            Rule::OneCachePerNode => neighbours.iter().all(|other| annotation(other, EXCLUSIVE).is_none()),
            Rule::TenantInOneZone => label(node, "zone") == Some("x"),
            Rule::Failing => false,
        };
        require(self.policies.rules().all(|(rule, _)| !covers(rule, pod) || is_kept(rule)), "policy")
    }

    /// As in kube-scheduler, nominated pods' terms count only for a pod on which its own or a resident's terms bear.
    fn skips_anti_affinity(&self, pod: &Value) -> bool {
        let is_resident = |other: &Value| self.resident_of(other).is_some();
        pod["spec"]["affinity"].is_null() && !self.pods.iter().any(|other| repels(other, pod) && is_resident(other))
    }

    fn keeps_spread(&self, pod: &Value, node: &Value, placed: &Placed) -> bool {
        let Some(constraint) = elements(&pod["spec"]["topologySpreadConstraints"]).first() else { return true };
        let is_counted = |other: &Value| selects(constraint, pod, other) && !is_terminating(other);
        let mut by_zone = BTreeMap::new();
        for node in &self.nodes {
            let count = placed.iter().filter(|(other, on)| *on == name_of(node) && is_counted(other)).count();
            *by_zone.entry(label(node, "zone")).or_insert(0) += count;
        }
        let with_pod = by_zone[&label(node, "zone")] + usize::from(is_counted(pod));
        by_zone.values().all(|count| with_pod <= count + 1)
    }

    fn serves_claim(&self, claim: &Value, node: &Value, placed: &Placed) -> Verdict {
        let is_here = |volume: &Value| label(volume, VOLUME_NODE) == Some(name_of(node));
        if volume_of(claim).is_some() {
            return require(self.bound_volume(claim).is_some_and(is_here), "bound volume");
        }
        if is_lvm(claim) {
            return match self.home(claim, placed) {
                Some(home) if home != name_of(node) => Err("home of the claim"),
                Some(_) if selected_node(claim).is_some() => Ok(()),
                Some(_) => require(self.free_space(node, placed).is_some(), "pool"),
                None => require(Some(size_of(claim)) <= self.free_space(node, placed), "pool"),
            };
        }
        if let Some(reserved) = self.volumes.iter().find(|volume| is_reserved_for(volume, claim)) {
            return require(is_here(reserved), "reserved volume");
        }
        let mut free = self.volumes.iter().filter(|volume| !is_lvm(volume) && volume["spec"]["claimRef"].is_null());
        require(free.any(|volume| is_here(volume) && size_of(volume) >= size_of(claim)), "no free volume")
    }

    fn bound_volume(&self, claim: &Value) -> Option<&Value> {
        let key = volume_of(claim)?;
        self.volumes.iter().find(|volume| *name_of(volume) == *key.name)
    }

    /// An LVM claim's home, as `docs/lvm.md` defines it.
    fn home<'a>(&'a self, claim: &'a Value, placed: &Placed<'a>) -> Option<&'a str> {
        let of_volume = self.bound_volume(claim).and_then(|volume| label(volume, VOLUME_NODE));
        of_volume.or(selected_node(claim)).or_else(|| node_of_user(claim, placed))
    }

    /// `None` if more has been promised than the pool holds.
    fn free_space(&self, node: &Value, placed: &Placed) -> Option<u64> {
        let is_gone = |name: &str| self.nodes.iter().all(|node| name_of(node) != name);
        let is_homed = |claim: &&Value| match self.home(claim, placed) {
            // The plugin errs on the safe side with a claim that waits for a node which is gone.
            Some(home) if is_gone(home) && self.bound_volume(claim).is_none() => {
                node_of_user(claim, placed) == Some(name_of(node))
            }
            home => home == Some(name_of(node)),
        };
        let homed = self.claims.iter().filter(|claim| is_lvm(claim)).filter(is_homed);
        let unmade: u64 = homed.clone().filter(|claim| self.bound_volume(claim).is_none()).map(size_of).sum();
        let labels = &node["metadata"]["labels"];
        let by_size = amount(&labels[POOL_SIZE]).checked_sub(homed.map(size_of).sum());
        by_size.min(amount(&labels[POOL_FREE]).checked_sub(unmade))
    }
}

/// Whether the node holds all these pods together.
pub fn has_room<'a>(node: &Value, pods: impl Iterator<Item = &'a Value> + Clone) -> Verdict {
    let allocatable = &node["status"]["allocatable"];
    for resource in ["cpu", "memory"] {
        let requests = pods.clone().map(|pod| amount(&pod["spec"]["containers"][0]["resources"]["requests"][resource]));
        require(requests.sum::<u64>() <= amount(&allocatable[resource]), resource)?;
    }
    require(pods.count() as u64 <= amount(&allocatable["pods"]), "number of pods")
}

pub fn priority(pod: &Value) -> i64 {
    pod["spec"]["priority"].as_i64().expect("every pod has a priority")
}

fn holds_room(pod: &Value) -> bool {
    annotation(pod, HOLDS_ROOM).is_some()
}

/// Whether the pod has to leave room for a nominee, on the node that the nominee is nominated for.
fn gives_way(pod: &Value, nominee: &Value) -> bool {
    let is_sibling = gang_of(pod).is_some() && gang_of(pod) == gang_of(nominee);
    // Held room does not count against an equal whose victims have left that node for it.
    let came_first = holds_room(nominee) && !holds_room(pod) && nomination_of(pod) == nomination_of(nominee);
    !is_sibling && (priority(nominee) > priority(pod) || priority(nominee) == priority(pod) && !came_first)
}

fn node_of_user<'a>(claim: &Value, placed: &Placed<'a>) -> Option<&'a str> {
    placed.iter().find(|(pod, _)| claims_of(pod).any(|used| used == key_of(claim))).map(|(_, node)| *node)
}

fn require(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(rule) }
}

fn covers(rule: Rule, pod: &Value) -> bool {
    label(pod, "app") == Some(rule.app()) && (rule != Rule::TenantInOneZone || namespace_of(pod) == "t2")
}

fn repels(pod: &Value, other: &Value) -> bool {
    let terms = &pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    elements(terms).iter().any(|term| selects(term, pod, other))
}

/// Whether a term or constraint of `owner` selects `other`.
fn selects(term: &Value, owner: &Value, other: &Value) -> bool {
    namespace_of(owner) == namespace_of(other)
        && term["labelSelector"]["matchLabels"]["app"].as_str() == label(other, "app")
}
