//! Holds each binding and each allocation of ours against the API server's ResourceClaims at the moment when it commits.

use serde_json::Value;
use wasched_cluster::kind;

use crate::simulation::devices::{claims_of, devices_of, is_attached, is_reserved_for, pods_of};
use crate::simulation::objects::OTHER_SCHEDULER;
use crate::simulation::server::{Server, key_of, name_of, node_of, uid_of};

/// The pod's claims are reserved for it, with devices on its node that no other claim has.
pub fn check_binding(pod: &Value, server: &Server) {
    for key in claims_of(pod) {
        let claim = server.get(kind::RESOURCE_CLAIM, &key).filter(|claim| is_reserved_for(claim, uid_of(pod)));
        let claim = claim.unwrap_or_else(|| panic!("{} is bound, and {key} is not reserved for it", key_of(pod)));
        let is_local = devices_of(claim).iter().all(|(pool, _)| node_of(pod) == Some(pool));
        assert!(is_local && !devices_of(claim).is_empty(), "{} is bound away from its devices", key_of(pod));
        assert!(is_attached(claim), "{} is bound before its devices are attached", key_of(pod));
        // Where somebody else has bound a pod with the claim, the harm is done and is not ours.
        let is_in_use = |claim: &Value| {
            pods_of(claim, server).any(|other| node_of(other).is_some() && uid_of(other) != uid_of(pod))
        };
        if let Some(rival) = rivals(claim, server).find(|rival| is_in_use(rival) && !is_in_use(claim)) {
            panic!("{} is bound with a device that {} has too", key_of(pod), key_of(rival));
        }
    }
}

/// We may not have seen the other scheduler's allocations, but must know our own. Returns whether it has such a rival.
pub fn check_allocation(claim: &Value, server: &Server) -> bool {
    let is_foreign = |rival: &Value| name_of(rival).starts_with(OTHER_SCHEDULER);
    if let Some(own) = rivals(claim, server).find(|rival| !is_foreign(rival)) {
        panic!("we have given a device to both {} and {}", key_of(claim), key_of(own));
    }
    rivals(claim, server).next().is_some()
}

fn rivals<'a>(claim: &'a Value, server: &'a Server) -> impl Iterator<Item = &'a Value> {
    let others = server.list(kind::RESOURCE_CLAIM).map(|other| &**other).filter(|other| uid_of(other) != uid_of(claim));
    others.filter(|other| devices_of(other).iter().any(|device| devices_of(claim).contains(device)))
}
