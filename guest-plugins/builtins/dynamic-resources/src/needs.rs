//! Reads what a pod needs of devices: allocated claims that limit its nodes, and what is still to be allocated on each
//! node.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::Value;
use wasched_sdk::node_affinity::LazyErrorNodeSelector;
use wasched_sdk::prelude::*;
use wasched_sdk::{ClaimState, ResourceClaim};

use crate::api::ClaimSpec;
use crate::demand::{AllocationError, Claim, ClassCache, Demand, without_position};
use crate::extended::{ExtendedClaim, Served, served_resources};

pub struct Needs<'a> {
    pub pod: &'a Pod,
    pub claims: Vec<ResourceClaim>,
    pub served: Vec<Served>,
    pub class_cache: ClassCache,
    unallocated: Vec<Rc<Claim>>,
}

/// Why the pod can run on no node.
pub struct PodRejection {
    pub reason: String,
    /// The index of a claim whose deallocation would let the pod go on.
    pub to_deallocate: Option<usize>,
}

/// Nodes on which the same claims have to be allocated. Nodes differ in which extended resources they offer themselves.
pub struct NodeGroup {
    pub rows: Vec<u32>,
    pub demand: Demand,
    /// The claim to create for extended resources on these nodes, unless the pod already has one.
    pub to_create: Option<ExtendedClaim>,
    /// The index of the pod's claim for extended resources, if that is not the one that these nodes need.
    pub mismatched_claim: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Allocation {
    node_selector: Option<LazyErrorNodeSelector>,
}

impl<'a> Needs<'a> {
    /// `None` for a pod that needs no devices.
    pub fn of(pod: &'a Pod) -> Option<std::result::Result<Self, PodRejection>> {
        let claims = pod.resource_claims();
        let served = served_resources(pod);
        if claims.is_empty() && served.is_empty() {
            return None;
        }
        let mut needs = Self { pod, claims, served, class_cache: ClassCache::default(), unallocated: Vec::new() };
        Some(needs.read_claims().map(|()| needs))
    }

    fn read_claims(&mut self) -> std::result::Result<(), PodRejection> {
        if let Some(rejection) = (0..self.claims.len()).find_map(|index| self.why_unusable(index)) {
            return Err(rejection);
        }
        let rejection = |reason| PodRejection { reason, to_deallocate: None };
        for (index, claim) in self.claims.iter().enumerate().filter(|(_, claim)| claim.allocation.is_none()) {
            let spec: ClaimSpec = serde_json::from_str(&claim.spec).map_err(|error| {
                rejection(format!(
                    "{} asks for what is not supported: {}",
                    self.title(Some(index)),
                    without_position(&error)
                ))
            })?;
            self.unallocated
                .push(Rc::new(Claim::new(Some(index), spec.devices, &self.class_cache).map_err(rejection)?));
        }
        Ok(())
    }

    fn why_unusable(&self, index: usize) -> Option<PodRejection> {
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
        Some(PodRejection { reason, to_deallocate: may_be_removed.then_some(index) })
    }

    /// Names a claim for messages, as in `claim shop/gpus`. Reading the name keeps other pods from sharing the call's
    /// answer.
    pub fn title(&self, index: Option<usize>) -> String {
        match index {
            Some(index) => format!("claim {}/{}", self.pod.namespace(), self.pod.resource_claim_names()[index]),
            None => "the claim for extended resources".to_owned(),
        }
    }

    pub fn message(&self, failure: &AllocationError) -> String {
        match failure {
            AllocationError::Plain(message) => message.to_string(),
            AllocationError::OfClaim(index, rest) => self.title(*index) + rest,
        }
    }

    /// The node selector of each allocated claim that has one, with the claim's index.
    pub fn node_selectors(&self) -> Result<Vec<(usize, LazyErrorNodeSelector)>> {
        let mut node_selectors = Vec::new();
        for (index, claim) in self.claims.iter().enumerate() {
            let allocation: Option<Allocation> = claim.allocation.as_deref().map(serde_json::from_str).transpose()?;
            node_selectors.extend(allocation.and_then(|allocation| Some((index, allocation.node_selector?))));
        }
        Ok(node_selectors)
    }

    /// Groups the nodes by which of the pod's extended resources they leave to a DeviceClass.
    pub fn groups(&self, nodes: &Nodes) -> Result<Vec<NodeGroup>> {
        let offered: Vec<&[i64]> = self.served.iter().map(|served| nodes.allocatable(&served.resource)).collect();
        let mut by_resources = BTreeMap::<Vec<bool>, Vec<u32>>::new();
        if offered.is_empty() {
            by_resources.insert(Vec::new(), (0..nodes.len() as u32).collect());
        } else {
            for row in 0..nodes.len() {
                let is_left_to_class = offered.iter().map(|amounts| amounts[row] == 0).collect();
                by_resources.entry(is_left_to_class).or_default().push(row as u32);
            }
        }
        by_resources.into_iter().map(|(is_left, rows)| self.group(&is_left, rows)).collect()
    }

    fn group(&self, is_left_to_class: &[bool], rows: Vec<u32>) -> Result<NodeGroup> {
        let served = self.served.iter().zip(is_left_to_class).filter(|(_, is_left)| **is_left);
        let served: Vec<&Served> = served.map(|(served, _)| served).collect();
        let needed = (!served.is_empty()).then(|| ExtendedClaim::new(self.pod, &served)).transpose()?;
        let mut group = NodeGroup {
            rows,
            demand: Demand { claims: self.unallocated.clone() },
            to_create: None,
            mismatched_claim: None,
        };
        if let Some(index) = self.claims.iter().position(|claim| claim.is_for_extended_resources) {
            let present: Value = serde_json::from_str(&self.claims[index].spec)?;
            group.mismatched_claim = needed.is_none_or(|needed| needed.spec != present).then_some(index);
        } else if let Some(needed) = needed {
            let spec: ClaimSpec = serde_json::from_str(&needed.spec.to_string())?;
            group.demand.claims.push(Rc::new(Claim::new(None, spec.devices, &self.class_cache)?));
            group.to_create = Some(needed);
        }
        Ok(group)
    }
}
