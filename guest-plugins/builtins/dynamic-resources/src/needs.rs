//! What a pod needs of devices: the claims that tie it to some nodes, and what is still to be allocated on each node.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::Value;
use wasched_sdk::node_affinity::LazyErrorNodeSelector;
use wasched_sdk::prelude::*;
use wasched_sdk::{ClaimState, ResourceClaim};

use crate::api::ClaimSpec;
use crate::demand::{Catalogue, Claim, Demand, Failure, without_position};
use crate::extended::{ExtendedClaim, Served, served_resources};

pub struct Needs<'a> {
    pub pod: &'a Pod,
    pub claims: Vec<ResourceClaim>,
    pub served: Vec<Served>,
    pub catalogue: Catalogue,
    unallocated: Vec<Rc<Claim>>,
}

/// Why the pod can run on no node.
pub struct Veto {
    pub reason: String,
    /// The index of a claim whose removal would cure it.
    pub in_the_way: Option<usize>,
}

/// Some rows on which the same has to be allocated.
pub struct Group {
    pub rows: Vec<u32>,
    pub demand: Demand,
    /// What extended resources need there, unless the pod has a claim for those already.
    pub to_create: Option<ExtendedClaim>,
    /// The index of the pod's claim for extended resources, if that is not the one that these nodes need.
    pub unfitting: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Allocation {
    node_selector: Option<LazyErrorNodeSelector>,
}

impl<'a> Needs<'a> {
    /// `None` for a pod that needs no devices.
    pub fn of(pod: &'a Pod) -> Option<std::result::Result<Self, Veto>> {
        let claims = pod.resource_claims();
        let served = served_resources(pod);
        if claims.is_empty() && served.is_empty() {
            return None;
        }
        let mut needs = Self { pod, claims, served, catalogue: Catalogue::default(), unallocated: Vec::new() };
        Some(needs.read_claims().map(|()| needs))
    }

    fn read_claims(&mut self) -> std::result::Result<(), Veto> {
        if let Some(veto) = (0..self.claims.len()).find_map(|index| self.why_unusable(index)) {
            return Err(veto);
        }
        let veto = |reason| Veto { reason, in_the_way: None };
        for (index, claim) in self.claims.iter().enumerate().filter(|(_, claim)| claim.allocation.is_none()) {
            let spec: ClaimSpec = serde_json::from_str(&claim.spec).map_err(|error| {
                veto(format!(
                    "{} asks for what is not supported: {}",
                    self.title(Some(index)),
                    without_position(&error)
                ))
            })?;
            self.unallocated.push(Rc::new(Claim::new(Some(index), spec.devices, &self.catalogue).map_err(veto)?));
        }
        Ok(())
    }

    fn why_unusable(&self, index: usize) -> Option<Veto> {
        let claim = &self.claims[index];
        if claim.state == ClaimState::Usable {
            return None;
        }
        let name = self.pod.resource_claim_names().swap_remove(index);
        let namespace = self.pod.namespace();
        let pod = || format!("{namespace}/{}", self.pod.name());
        let reason = match claim.state {
            ClaimState::Usable | ClaimState::NotGenerated => {
                format!("pod \"{}\": ResourceClaim not created yet", pod())
            }
            ClaimState::Missing => format!("could not find ResourceClaim \"{namespace}/{name}\""),
            ClaimState::NotOwned => {
                format!("ResourceClaim {namespace}/{name} was not created for pod {} (pod is not owner)", pod())
            }
            ClaimState::Terminating => format!("resourceclaim \"{name}\" is being deleted"),
            ClaimState::FullyReserved => format!("resourceclaim \"{name}\" is reserved for 256 other pods"),
            ClaimState::Unfinished => format!("resourceclaim \"{name}\" is left from an earlier attempt"),
        };
        let may_be_removed = claim.state == ClaimState::Unfinished && !claim.has_other_consumers;
        Some(Veto { reason, in_the_way: may_be_removed.then_some(index) })
    }

    /// Such as `claim shop/gpus`. The call's answer then serves no other pod.
    pub fn title(&self, index: Option<usize>) -> String {
        match index {
            Some(index) => format!("claim {}/{}", self.pod.namespace(), self.pod.resource_claim_names()[index]),
            None => "the claim for extended resources".to_owned(),
        }
    }

    pub fn message(&self, failure: &Failure) -> String {
        match failure {
            Failure::Plain(message) => message.to_string(),
            Failure::OfClaim(index, rest) => self.title(*index) + rest,
        }
    }

    /// The index of each allocated claim that not every node reaches, with the nodes that do.
    pub fn ties(&self) -> Result<Vec<(usize, LazyErrorNodeSelector)>> {
        let mut ties = Vec::new();
        for (index, claim) in self.claims.iter().enumerate() {
            let allocation: Option<Allocation> = claim.allocation.as_deref().map(serde_json::from_str).transpose()?;
            ties.extend(allocation.and_then(|allocation| Some((index, allocation.node_selector?))));
        }
        Ok(ties)
    }

    /// The rows, by which of the pod's extended resources they leave to a class.
    pub fn groups(&self, nodes: &Nodes) -> Result<Vec<Group>> {
        let offered: Vec<&[i64]> = self.served.iter().map(|served| nodes.allocatable(&served.resource)).collect();
        let mut by_resources = BTreeMap::<Vec<bool>, Vec<u32>>::new();
        if offered.is_empty() {
            by_resources.insert(Vec::new(), (0..nodes.len() as u32).collect());
        } else {
            for row in 0..nodes.len() {
                by_resources
                    .entry(offered.iter().map(|amounts| amounts[row] == 0).collect())
                    .or_default()
                    .push(row as u32);
            }
        }
        by_resources.into_iter().map(|(is_left, rows)| self.group(&is_left, rows)).collect()
    }

    fn group(&self, is_left_to_class: &[bool], rows: Vec<u32>) -> Result<Group> {
        let served = self.served.iter().zip(is_left_to_class).filter(|(_, is_left)| **is_left);
        let served: Vec<&Served> = served.map(|(served, _)| served).collect();
        let needed = (!served.is_empty()).then(|| ExtendedClaim::new(self.pod, &served)).transpose()?;
        let mut group =
            Group { rows, demand: Demand { claims: self.unallocated.clone() }, to_create: None, unfitting: None };
        if let Some(index) = self.claims.iter().position(|claim| claim.is_for_extended_resources) {
            let present: Value = serde_json::from_str(&self.claims[index].spec)?;
            group.unfitting = needed.is_none_or(|needed| needed.spec != present).then_some(index);
        } else if let Some(needed) = needed {
            let spec: ClaimSpec = serde_json::from_str(&needed.spec.to_string())?;
            group.demand.claims.push(Rc::new(Claim::new(None, spec.devices, &self.catalogue)?));
            group.to_create = Some(needed);
        }
        Ok(group)
    }
}
