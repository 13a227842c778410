//! `reserve`: allocates the pod's claims on the chosen node, and reserves each for the pod.

use wasched_sdk::ObjectName;
use wasched_sdk::prelude::*;

use crate::DynamicResources;
use crate::allocation::Allocation;
use crate::allocator::{Outcome, for_each_node};
use crate::needs::Needs;

impl Reserver for DynamicResources {
    fn reserve(&self, pod: &Pod, chosen: &Nodes, effects: &Effects) -> Result {
        let Some(needs) = Needs::of(pod) else { return Ok(()) };
        let needs = needs.map_err(|rejection| rejection.reason)?;
        let groups = needs.groups(chosen)?;
        let namespace = pod.namespace();
        let names = pod.resource_claim_names();
        let uid = pod.field("/metadata/uid").unwrap_or_default();
        let key = |index: usize| ObjectName::namespaced(&namespace, &names[index]);
        for (index, _) in needs.claims.iter().enumerate().filter(|(_, claim)| claim.allocation.is_some()) {
            effects.allocate_claim(&key(index), None);
        }
        for_each_node(self.packing, false, &needs, chosen, &groups, |visit| {
            let picks = match visit.outcome {
                Outcome::Fits(picks) => picks,
                Outcome::Failed(failure) => return Err(needs.message(failure).into()),
                _ => return Err("the chosen node has no devices for the pod".into()),
            };
            for (position, claim) in visit.group.demand.claims.iter().enumerate() {
                let own: Vec<_> = picks.iter().filter(|pick| pick.claim == position).collect();
                let identity = format!("{uid} {namespace}/{} {:?}", pod.name(), claim.index);
                let allocation = serde_json::to_string(&Allocation::new(claim, &own, &chosen.names()[0], &identity))?;
                match (claim.index, &visit.group.to_create) {
                    (Some(index), _) => effects.allocate_claim(&key(index), Some(&allocation)),
                    (None, Some(new)) => {
                        effects.create_claim(&new.spec.to_string(), &allocation, &new.request_mappings.to_string());
                    }
                    (None, None) => unreachable!("a claim without an index is one to create"),
                }
            }
            Ok(())
        })
        .map(drop)
    }
}
