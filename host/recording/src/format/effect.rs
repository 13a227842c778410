//! The stored form of the effects that a reserve step asks for.

use serde::{Deserialize, Serialize};
use wasched_cluster::{ClaimCreation, ClaimEffect, Key};

/// The stored form of a [`wasched_cluster::Effect`]. Each `claim` is a namespace and a name.
#[allow(missing_docs, reason = "the variants are those of the contract")]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    AnnotatePod {
        key: String,
        value: String,
    },
    SelectNodeForClaim {
        claim: (String, String),
    },
    BindVolume {
        claim: (String, String),
        volume: String,
    },
    /// `creation` has the spec and the request mappings.
    ReserveClaim {
        claim: (String, String),
        allocation: String,
        allocates: bool,
        creation: Option<(String, String)>,
    },
}

impl Effect {
    pub(crate) fn of(effect: &wasched_cluster::Effect) -> Self {
        let names = |claim: Key| (claim.namespace.to_string(), claim.name.to_string());
        match effect.clone() {
            wasched_cluster::Effect::AnnotatePod { key, value } => Self::AnnotatePod { key, value },
            wasched_cluster::Effect::SelectNodeForClaim { claim } => Self::SelectNodeForClaim { claim: names(claim) },
            wasched_cluster::Effect::BindVolume { claim, volume } => Self::BindVolume { claim: names(claim), volume },
            wasched_cluster::Effect::ReserveClaim(effect) => Self::ReserveClaim {
                claim: names(effect.claim),
                allocation: effect.allocation.to_string(),
                allocates: effect.allocates,
                creation: effect.creation.map(|creation| (creation.spec, creation.request_mappings)),
            },
        }
    }

    /// Converts back to the engine's form.
    pub fn restored(&self) -> wasched_cluster::Effect {
        let key = |(namespace, name): (String, String)| Key::new(&namespace, &name);
        match self.clone() {
            Self::AnnotatePod { key, value } => wasched_cluster::Effect::AnnotatePod { key, value },
            Self::SelectNodeForClaim { claim } => wasched_cluster::Effect::SelectNodeForClaim { claim: key(claim) },
            Self::BindVolume { claim, volume } => wasched_cluster::Effect::BindVolume { claim: key(claim), volume },
            Self::ReserveClaim { claim, allocation, allocates, creation } => {
                let creation = creation.map(|(spec, request_mappings)| ClaimCreation { spec, request_mappings });
                let effect = ClaimEffect { claim: key(claim), allocation: allocation.into(), allocates, creation };
                wasched_cluster::Effect::ReserveClaim(effect)
            }
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::AnnotatePod { value: text, .. } | Self::ReserveClaim { allocation: text, .. } => 256 + text.len(),
            _ => 256,
        }
    }
}
