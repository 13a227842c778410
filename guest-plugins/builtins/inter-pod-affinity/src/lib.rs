//! `InterPodAffinity`: filters and scores nodes by the pod's affinity and anti-affinity to other pods, and by theirs to
//! it.

mod filter;
mod score;
mod terms;

use schemars::JsonSchema;
use serde::Deserialize;
use support::args::{TypeMeta, or_default};
use wasched_sdk::Description;
use wasched_sdk::prelude::*;

/// The policy, as kube-scheduler's `InterPodAffinityArgs`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct InterPodAffinity {
    /// What a running pod's required affinity to the pod adds to the score, from 0 to 100.
    #[schemars(extend("default" = 1))]
    hard_pod_affinity_weight: Option<i32>,
    /// Whether to give no score for a pod that has no preferred terms of its own.
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(with = "Option<bool>")]
    ignore_preferred_terms_of_existing_pods: bool,
    /// Ignored.
    _api_version: TypeMeta,
    /// Ignored.
    _kind: TypeMeta,
}

impl InterPodAffinity {
    /// What a resident's required affinity to the pod is worth in the score.
    fn hard_weight(&self) -> i32 {
        self.hard_pod_affinity_weight.unwrap_or(1)
    }
}

impl Describer for InterPodAffinity {
    const SCHEMA: Option<&str> = Some(include_str!("../schema.json"));

    fn describe(&self, description: &Description) {
        description.name("InterPodAffinity");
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

export!(InterPodAffinity: Predicate, Scorer, Validator, Describer);
support::test_schema!(InterPodAffinity);
