//! Whether members may go to their nodes together, and how many could. It adds one member at a time to a [`State`].

use std::collections::BTreeSet;

use serde_json::{Value, json};
use wasched_cluster::{Effect, Key};

use super::fit::{State, Verdict};
use crate::simulation::devices;
use crate::simulation::gangs::Gang;
use crate::simulation::objects::{SELECTED_NODE, claims_of, reference_to};
use crate::simulation::policies::{EXCLUSIVE, Rule};
use crate::simulation::server::{key_of, label, name_of, node_of, uid_of};

/// A member on a node.
#[derive(Clone, Copy)]
pub struct Seat<'a> {
    pub pod: &'a Value,
    pub node: &'a str,
    pub effects: &'a [Effect],
}

impl State<'_> {
    pub fn gang(&self, pod: &Value) -> Option<Gang> {
        Gang::of(pod, self.groups.iter())
    }

    pub fn running_members(&self, gang: &Gang) -> Vec<&Value> {
        self.pods.iter().filter(|pod| gang.has(pod) && node_of(pod).is_some()).collect()
    }

    pub fn pending_members(&self, gang: &Gang) -> Vec<&Value> {
        self.pods.iter().filter(|pod| gang.has(pod) && node_of(pod).is_none()).collect()
    }

    /// How many members must be placed for any to be.
    pub fn needed(&self, gang: &Gang) -> usize {
        gang.minimum.saturating_sub(self.running_members(gang).len()).max(1)
    }

    /// The sets of nodes that the gang may use, given where its members run. Another scheduler or a new label can have
    /// put those in several domains, and then any of them will do.
    pub fn domains(&self, gang: &Gang) -> Vec<Vec<&Value>> {
        let domain_of = |node: &Value| gang.topology.as_ref().and_then(|key| label(node, key)).map(String::from);
        let running = self.running_members(gang);
        let is_used = |node: &&Value| running.iter().any(|member| node_of(member) == Some(name_of(node)));
        let used = BTreeSet::from_iter(self.nodes.iter().filter(is_used).map(domain_of));
        let allowed = if used.is_empty() { self.nodes.iter().map(domain_of).collect() } else { used };
        allowed.iter().map(|domain| self.nodes.iter().filter(|node| domain_of(node) == *domain).collect()).collect()
    }

    pub fn is_in_one_domain(&self, gang: &Gang, seats: &[Seat]) -> bool {
        let holds = |nodes: &[&Value], seat: &Seat| nodes.iter().any(|node| name_of(node) == seat.node);
        self.domains(gang).iter().any(|nodes| seats.iter().all(|seat| holds(nodes, seat)))
    }

    /// Whether the members fit one after another in some order, without the pods whose UIDs are `evicted`.
    pub fn fit_together(&self, seats: &[Seat], evicted: &[&str]) -> Verdict {
        let mut verdict = Ok(());
        for (index, seat) in seats.iter().enumerate() {
            let later = [&seats[..index], &seats[index + 1..]].concat();
            verdict = self.fits(seat.pod, self.node(seat.node), evicted);
            verdict = verdict.and_then(|()| self.with(seat).fit_together(&later, evicted));
            if verdict.is_ok() {
                break;
            }
        }
        verdict
    }

    /// Whether enough pending members are sure to fit as things are: one will do, or they are alike and have no claims.
    pub fn has_room_for(&self, gang: &Gang) -> bool {
        let needed = self.needed(gang);
        let mut members = self.pending_members(gang);
        members.retain(|member| member["spec"]["schedulingGates"].is_null());
        let is_plain = |pod: &Value| claims_of(pod).chain(devices::claims_of(pod)).next().is_none();
        let is_like_first = |pod: &Value| {
            pod["spec"] == members[0]["spec"] && pod["metadata"]["labels"] == members[0]["metadata"]["labels"]
        };
        let is_certain = needed == 1 || members.iter().all(|member| is_plain(member) && is_like_first(member));
        is_certain
            && !members.iter().any(|member| self.is_held(member))
            && self.domains(gang).iter().any(|nodes| self.first_fit_count(&members, nodes) >= needed)
    }

    fn first_fit_count(&self, members: &[&Value], nodes: &[&Value]) -> usize {
        let Some((pod, later)) = members.split_first() else { return 0 };
        let exclusive = Effect::AnnotatePod { key: EXCLUSIVE.into(), value: "yes".into() };
        let effects = &Vec::from_iter(self.is_covered_by(Rule::OneCachePerNode, pod).then_some(exclusive));
        match nodes.iter().find(|node| self.fits(pod, node, &[]).is_ok()) {
            Some(node) => 1 + self.with(&Seat { pod, node: name_of(node), effects }).first_fit_count(later, nodes),
            None => self.first_fit_count(later, nodes),
        }
    }

    fn with(&self, Seat { pod, node, effects }: &Seat) -> Self {
        let mut state = self.clone();
        let mut placed = Value::clone(pod);
        placed["spec"]["nodeName"] = (*node).into();
        for effect in *effects {
            match effect {
                Effect::AnnotatePod { key, value } => placed["metadata"]["annotations"][key] = value.as_str().into(),
                Effect::SelectNodeForClaim { claim } => {
                    find(&mut state.claims, claim)["metadata"]["annotations"][SELECTED_NODE] = (*node).into();
                }
                Effect::BindVolume { claim, volume } => {
                    let reference = reference_to(find(&mut state.claims, claim));
                    find(&mut state.volumes, &Key::new("", volume))["spec"]["claimRef"] = reference;
                }
                Effect::ReserveClaim(effect) => {
                    let allocation: Value = serde_json::from_str(&effect.allocation).unwrap();
                    find(&mut state.resource_claims, &effect.claim)["status"] = json!({"allocation": allocation});
                }
            }
        }
        state.pods.retain(|other| uid_of(other) != uid_of(pod));
        state.pods.push(placed);
        state
    }
}

fn find<'a>(objects: &'a mut [Value], key: &Key) -> &'a mut Value {
    objects.iter_mut().find(|object| key_of(object) == *key).unwrap_or_else(|| panic!("an effect names {key}"))
}
