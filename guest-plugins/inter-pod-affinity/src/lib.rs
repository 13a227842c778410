//! `InterPodAffinity`: draws a pod towards some pods and keeps it from others, by its own terms and by theirs.

mod filter;
mod score;
mod terms;

use serde::Deserialize;
use support::args::{TypeMeta, or_default};
use wasched_sdk::prelude::*;

/// The policy, as kube-scheduler's `InterPodAffinityArgs`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct InterPodAffinity {
    hard_pod_affinity_weight: Option<i32>,
    #[serde(default, deserialize_with = "or_default")]
    ignore_preferred_terms_of_existing_pods: bool,
    _api_version: TypeMeta,
    _kind: TypeMeta,
}

impl InterPodAffinity {
    /// What a resident's required affinity to the pod is worth in the score.
    fn hard_weight(&self) -> i32 {
        self.hard_pod_affinity_weight.unwrap_or(1)
    }
}

impl Validator for InterPodAffinity {
    fn validate(&self) -> Result {
        match self.hard_weight() {
            0..=100 => Ok(()),
            weight => Err(format!("hardPodAffinityWeight: {weight} is not from 0 to 100").into()),
        }
    }
}

export!(InterPodAffinity: Predicate, Scorer, Validator);
