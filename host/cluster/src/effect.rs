//! The writes that a placement needs besides the pod's node name, and how objects look after them.

use serde_json::{Value, json};

use crate::{ClaimEffect, Cluster, FieldError, Key, Object, kind};

/// Something that a policy's `reserve` step asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Sets an annotation on the pod.
    AnnotatePod {
        /// The annotation's key.
        key: String,
        /// The annotation's value.
        value: String,
    },
    /// Asks for a claim to be provisioned on the chosen node.
    SelectNodeForClaim {
        /// One of the pod's claims.
        claim: Key,
    },
    /// Gives an existing volume to a claim.
    BindVolume {
        /// One of the pod's claims.
        claim: Key,
        /// The name of the PersistentVolume.
        volume: String,
    },
    /// Reserves a ResourceClaim for the pod, after allocating or creating it if need be.
    ReserveClaim(ClaimEffect),
}

impl Effect {
    /// The annotation by which a claim tells its provisioner the node.
    pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

    /// The kind and key of the object that the effect changes.
    pub fn target(&self, pod: &Key) -> (&'static str, Key) {
        match self {
            Self::AnnotatePod { .. } => (kind::POD, pod.clone()),
            Self::SelectNodeForClaim { claim } => (kind::CLAIM, claim.clone()),
            Self::BindVolume { volume, .. } => (kind::VOLUME, Key::new("", volume)),
            Self::ReserveClaim(effect) => (kind::RESOURCE_CLAIM, effect.claim.clone()),
        }
    }

    /// The effect on a ResourceClaim, if it is one.
    pub fn on_resource_claim(&self) -> Option<&ClaimEffect> {
        if let Self::ReserveClaim(effect) = self { Some(effect) } else { None }
    }

    /// Returns `pod` after the effect, or `None` if the effect does not change the pod.
    pub(crate) fn applied_to_pod(&self, pod: &Object) -> Result<Option<Object>, FieldError> {
        let change = match self {
            Self::AnnotatePod { key, value } => Some(annotate(pod, key, value)),
            Self::ReserveClaim(effect) => {
                effect.pod_status().map(|status| pod.with_field(&["status", "extendedResourceClaimStatus"], status))
            }
            Self::SelectNodeForClaim { .. } | Self::BindVolume { .. } => None,
        };
        change.transpose()
    }

    /// Returns the [`target`](Self::target) after `pod` is placed on `node`. `None` if the target is the pod or does
    /// not exist.
    pub(crate) fn applied_to_target(
        &self,
        pod: &Object,
        node: &str,
        cluster: &Cluster,
    ) -> Result<Option<Object>, FieldError> {
        let (kind, key) = self.target(pod.key());
        match (self, cluster.get(kind, &key)) {
            (Self::ReserveClaim(effect), claim) => effect.applied_to(claim.map(|claim| &**claim), pod),
            (Self::AnnotatePod { .. }, _) | (_, None) => Ok(None),
            (Self::SelectNodeForClaim { .. }, Some(claim)) => annotate(claim, Self::SELECTED_NODE, node).map(Some),
            (Self::BindVolume { claim, .. }, Some(target)) => {
                let uid = cluster.get(kind::CLAIM, claim).map(|claim| claim.uid()).filter(|uid| !uid.is_empty());
                let reference: Value = json!({
                    "apiVersion": "v1",
                    "kind": kind::CLAIM,
                    "namespace": claim.namespace,
                    "name": claim.name,
                    "uid": uid,
                });
                let bound = target.with_field(&["spec", "claimRef"], reference)?;
                if target.field("/spec/claimRef").is_some() {
                    return Ok(Some(bound));
                }
                // This tells the volume controller that it may undo the binding.
                annotate(&bound, "pv.kubernetes.io/bound-by-controller", "yes").map(Some)
            }
        }
    }

    /// Checks that `pod` may have this effect on the current cluster. The error says why not.
    pub fn check(&self, pod: &Object, cluster: &Cluster) -> Result<(), String> {
        let claim = match self {
            Self::AnnotatePod { key, .. } if is_annotation_key(key) => return Ok(()),
            Self::AnnotatePod { key, .. } => return Err(format!("{key:?} is not a valid annotation key")),
            Self::SelectNodeForClaim { claim } | Self::BindVolume { claim, .. } => claim,
            // The constructors of `ClaimEffect` have checked it.
            Self::ReserveClaim(_) => return Ok(()),
        };
        if *claim.namespace != *pod.namespace() || !pod.pod().claims.iter().any(|own| own.name == claim.name) {
            return Err(format!("the pod does not use claim {claim}"));
        }
        cluster.get(kind::CLAIM, claim).ok_or_else(|| format!("claim {claim} does not exist"))?;
        let Self::BindVolume { volume: name, .. } = self else { return Ok(()) };
        let volume =
            cluster.get(kind::VOLUME, &Key::new("", name)).ok_or_else(|| format!("volume {name} does not exist"))?;
        match (volume.field("/spec/claimRef/namespace"), volume.field("/spec/claimRef/name")) {
            (namespace, Some(other)) if *other != *claim.name || namespace.as_deref() != Some(&claim.namespace) => {
                Err(format!("volume {name} is meant for claim {other}"))
            }
            _ => Ok(()),
        }
    }
}

fn annotate(object: &Object, key: &str, value: &str) -> Result<Object, FieldError> {
    object.with_field(&["metadata", "annotations", key], value.into())
}

/// Unlike a label key's prefix, an annotation key's may have capital letters.
fn is_annotation_key(key: &str) -> bool {
    crate::syntax::is_label_key(&key.to_ascii_lowercase())
}
