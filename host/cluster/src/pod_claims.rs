//! Finds the ResourceClaims that a pod needs, and whether the pod can use them now.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::devices::{Consumer, ResourceClaim};
use crate::object::{Key, Object, kind};
use crate::pod::ClaimReference;
use crate::tables::Tables;

/// As `claim-state` in `wit/policy.wit`.
#[allow(missing_docs, reason = "the contract documents each")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ClaimState {
    Usable,
    NotGenerated,
    Missing,
    NotOwned,
    Terminating,
    FullyReserved,
    Unfinished,
}

/// One ResourceClaim of one pod. Its hash covers what `pod.resource-claims` tells a plugin, which does not include the
/// name.
#[derive(Debug)]
pub struct PodClaim<'a> {
    /// The claim's key. If the claim is not generated yet, the name is that of the entry in the pod's spec.
    pub key: Key,
    /// Whether the pod can use the claim.
    pub state: ClaimState,
    /// The claim, if it exists.
    pub object: Option<&'a Arc<Object>>,
    /// The claim is reserved for a consumer other than this pod.
    pub has_other_consumers: bool,
    /// The claim is generated from a template.
    pub is_generated: bool,
    /// A scheduler created the claim for the pod's extended resources.
    pub is_for_extended_resources: bool,
}

impl<'a> PodClaim<'a> {
    /// The pod's claims, each once and in the order of its spec. The claim for its extended resources, if that exists,
    /// comes last.
    pub fn all_of(pod: &Object, tables: &'a Tables) -> Vec<Self> {
        let mut claims = Vec::<Self>::new();
        for reference in &pod.pod().resource_claims {
            let claim = Self::referred_to(reference, pod, tables);
            if claim.state == ClaimState::NotGenerated || claims.iter().all(|earlier| earlier.key != claim.key) {
                claims.push(claim);
            }
        }
        claims.extend(Self::for_extended_resources(pod, tables));
        claims
    }

    /// The keys of all claims that [`all_of`](Self::all_of) looks for, whether or not they exist.
    pub fn keys_of(pod: &Object) -> impl Iterator<Item = Key> {
        let named = pod.pod().resource_claims.iter().filter_map(|reference| reference.claim.clone());
        named.chain(extended_claim_names(pod)).map(|name| Key { namespace: pod.key().namespace.clone(), name })
    }

    /// The key of the claim that this scheduler creates for a pod's extended resources. It depends only on the pod, so
    /// the next leader finds the same claim.
    pub fn extended_claim_key(pod: &Object) -> Key {
        const MAX_STEM_BYTES: usize = 200;
        let stem = pod.name()[..pod.name().floor_char_boundary(MAX_STEM_BYTES)].trim_end_matches(['-', '.']);
        // FNV-1a of the uid. The claim of an earlier pod of the same name may not have been garbage-collected yet.
        let hash = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let suffix = pod.uid().bytes().fold(0x811c_9dc5, hash);
        Key::new(pod.namespace(), &format!("{stem}-extended-resources-{suffix:08x}"))
    }

    /// The JSON of the claim's `spec`.
    pub fn spec(&self) -> Cow<'a, str> {
        self.object.and_then(|claim| claim.field("/spec")).unwrap_or("{}".into())
    }

    /// The JSON of the claim's `status.allocation`.
    pub fn allocation(&self) -> Option<Cow<'a, str>> {
        self.object.filter(|claim| claim.resource_claim().allocation.is_some())?.field("/status/allocation")
    }

    fn referred_to(reference: &ClaimReference, pod: &Object, tables: &'a Tables) -> Self {
        let name = reference.claim.as_ref().unwrap_or(&reference.name).clone();
        let key = Key { namespace: pod.key().namespace.clone(), name };
        let object = tables.get(kind::RESOURCE_CLAIM, &key).filter(|_| reference.claim.is_some());
        let other_consumers = object.map_or(0, |claim| other_consumers(claim, pod));
        let state = match object {
            None if reference.claim.is_none() => ClaimState::NotGenerated,
            None => ClaimState::Missing,
            Some(claim) if claim.is_terminating() => ClaimState::Terminating,
            Some(claim) if reference.is_generated && !is_owned_by(claim, pod) => ClaimState::NotOwned,
            Some(_) if other_consumers >= ResourceClaim::MAX_CONSUMERS => ClaimState::FullyReserved,
            Some(_) => ClaimState::Usable,
        };
        Self {
            key,
            state,
            object,
            has_other_consumers: other_consumers > 0,
            is_generated: reference.is_generated,
            is_for_extended_resources: false,
        }
    }

    fn for_extended_resources(pod: &Object, tables: &'a Tables) -> Option<Self> {
        let find = |name| tables.get(kind::RESOURCE_CLAIM, &Key { namespace: pod.key().namespace.clone(), name });
        let claim = extended_claim_names(pod).filter_map(find).find(|claim| is_owned_by(claim, pod))?;
        let is_finished = claim.resource_claim().allocation.is_some()
            && !claim.is_terminating()
            && pod.pod().extended_resource_claim.as_deref() == Some(claim.name());
        Some(Self {
            key: claim.key().clone(),
            state: if is_finished { ClaimState::Usable } else { ClaimState::Unfinished },
            object: Some(claim),
            has_other_consumers: other_consumers(claim, pod) > 0,
            is_generated: false,
            is_for_extended_resources: true,
        })
    }
}

impl Hash for PodClaim<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.state, self.has_other_consumers, self.is_for_extended_resources).hash(hasher);
        (self.spec(), self.allocation()).hash(hasher);
    }
}

/// The names that the claim for extended resources can have: the one in the pod's status, which another scheduler may
/// have chosen, and this scheduler's.
fn extended_claim_names(pod: &Object) -> impl Iterator<Item = Arc<str>> {
    let own = pod.pod().requests.extended().next().map(|_| PodClaim::extended_claim_key(pod).name);
    pod.pod().extended_resource_claim.clone().into_iter().chain(own)
}

fn other_consumers(claim: &Object, pod: &Object) -> usize {
    let is_other = |consumer: &&Consumer| !consumer.is(pod.name(), pod.uid());
    claim.resource_claim().reserved_for.iter().filter(is_other).count()
}

fn is_owned_by(claim: &Object, pod: &Object) -> bool {
    claim.resource_claim().controller.as_ref().is_some_and(|owner| owner == pod.uid() || owner == pod.name())
}
