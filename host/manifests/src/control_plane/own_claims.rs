//! The claims that belong to one pod alone.

use std::sync::Arc;

use wasched_cluster::{Claim, Cluster, Key, Object, PodClaim, Store, kind, released};

/// The claims that were made for this pod alone: from a StatefulSet's templates, for `ephemeral` volumes, and for devices.
pub(super) fn own_claims<'a>(cluster: &'a Cluster, pod: &'a Object) -> impl Iterator<Item = &'a Arc<Object>> {
    let is_stateful = pod.workload().0 == "StatefulSet.apps";
    let is_own =
        move |claim: &&Claim| claim.ephemeral || (is_stateful && claim.name.ends_with(&format!("-{}", pod.name())));
    let volumes = pod.pod().claims.iter().filter(is_own).map(|claim| (kind::CLAIM, &claim.name));
    let generated = pod.pod().resource_claims.iter().filter(|reference| reference.is_generated);
    let devices = generated.filter_map(|reference| Some((kind::RESOURCE_CLAIM, reference.claim.as_ref()?)));
    volumes.chain(devices).filter_map(|(kind, name)| cluster.get(kind, &Key::new(pod.namespace(), name)))
}

/// Frees the devices that only this pod was using, and deletes the claim that was made for its extended resources.
pub(super) fn release_devices(store: &mut dyn Store, pod: &Object) {
    for key in PodClaim::keys_of(pod) {
        let Some(claim) = store.cluster().get(kind::RESOURCE_CLAIM, &key) else { continue };
        let is_stated = pod.pod().resource_claims.iter().any(|reference| reference.claim.as_ref() == Some(&key.name));
        match released(claim, pod, true) {
            _ if !is_stated => store.delete(kind::RESOURCE_CLAIM, &key),
            Some(released) => store.put(released.into()),
            None => {}
        }
    }
}

pub(super) fn ephemeral_claims_of(cluster: &Cluster, pod: &Object) -> Vec<Arc<Object>> {
    let ephemeral = pod.pod().claims.iter().filter(|claim| claim.ephemeral);
    ephemeral.filter_map(|claim| cluster.get(kind::CLAIM, &Key::new(pod.namespace(), &claim.name)).cloned()).collect()
}
