//! What a reserver asked for, as the journal has it.

use serde::{Deserialize, Serialize};
use wasched_cluster::Key;

/// As [`wasched_cluster::Effect`]. A claim goes by its namespace and name.
#[allow(missing_docs, reason = "the variants are those of the contract")]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    AnnotatePod { key: String, value: String },
    SelectNodeForClaim { claim: (String, String) },
    BindVolume { claim: (String, String), volume: String },
}

impl Effect {
    pub(crate) fn of(effect: &wasched_cluster::Effect) -> Self {
        let names = |claim: Key| (claim.namespace.to_string(), claim.name.to_string());
        match effect.clone() {
            wasched_cluster::Effect::AnnotatePod { key, value } => Self::AnnotatePod { key, value },
            wasched_cluster::Effect::SelectNodeForClaim { claim } => Self::SelectNodeForClaim { claim: names(claim) },
            wasched_cluster::Effect::BindVolume { claim, volume } => Self::BindVolume { claim: names(claim), volume },
        }
    }

    /// The engine's form of it.
    pub fn restored(&self) -> wasched_cluster::Effect {
        let key = |(namespace, name): (String, String)| Key::new(&namespace, &name);
        match self.clone() {
            Self::AnnotatePod { key, value } => wasched_cluster::Effect::AnnotatePod { key, value },
            Self::SelectNodeForClaim { claim } => wasched_cluster::Effect::SelectNodeForClaim { claim: key(claim) },
            Self::BindVolume { claim, volume } => wasched_cluster::Effect::BindVolume { claim: key(claim), volume },
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        256 + if let Self::AnnotatePod { value, .. } = self { value.len() } else { 0 }
    }
}
