//! `DynamicResources`: a node must reach the pod's allocated ResourceClaims, and have devices for the others.
//!
//! ```text
//! the pod's claims, classes -> demand ----------------\
//! slices, claims -> inventory -> pool -> candidates -> search -> a verdict, a score, or an allocation
//! ```
//!
//! No state passes between calls, so `reserve` searches the chosen node again. Claims are read without their names
//! unless a message needs them, so that all pods from one template share an answer.

mod allocation;
mod allocator;
mod amount;
mod api;
mod candidates;
mod capacity;
mod columns;
mod demand;
mod diagnosis;
mod extended;
mod filter;
mod inventory;
mod layout;
mod needs;
mod packing;
mod pool;
mod published;
mod reserve;
mod score;
mod search;
mod selectors;
mod slices;
mod taints;
mod usage;

use schemars::JsonSchema;
use serde::Deserialize;
use support::args::{Problems, TypeMeta, or_default};
use wasched_sdk::prelude::*;
use wasched_sdk::{Deriver, Description};

use crate::packing::Packing;

/// The key under which other policies find the devices that the pod would get on each node.
const PUBLISHED_DEVICES: &str = "devices";

/// The policy, with the arguments of kube-scheduler's and two of its own.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct DynamicResources {
    /// FirstFit takes devices in the order of their slices, as kube-scheduler does. Tight takes partly used devices
    /// first and then the smallest that serves, and prefers the nodes that have those.
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(with = "Option<Packing>", extend("default" = "FirstFit"))]
    packing: Packing,
    /// Whether pods of lower priority may be evicted to free their devices. kube-scheduler never does that.
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(with = "Option<bool>")]
    preempt_for_devices: bool,
    /// How long a placed pod waits for its devices' binding conditions.
    #[schemars(extend("default" = "10m"))]
    binding_timeout: Option<String>,
    /// Ignored. A search is limited by its number of steps, which is the same on every machine.
    filter_timeout: Option<String>,
    /// Ignored.
    _api_version: TypeMeta,
    /// Ignored.
    _kind: TypeMeta,
}

impl Describer for DynamicResources {
    const KINDS: &[&str] = &[api::CLAIM, api::CLASS, api::SLICE, api::TAINT_RULE];
    const SCHEMA: Option<&str> = Some(include_str!("../schema.json"));

    fn describe(&self, description: &Description) {
        description.name("DynamicResources");
        description.publishes(PUBLISHED_DEVICES);
    }
}

impl Validator for DynamicResources {
    fn validate(&self) -> Result {
        let mut problems = Problems::default();
        for (field, value) in [("bindingTimeout", &self.binding_timeout), ("filterTimeout", &self.filter_timeout)] {
            let Some(text) = value else { continue };
            let is_duration = cel_language::parse_duration(text).is_some_and(|nanos| nanos >= 0);
            problems.check(is_duration, || format!("{field}: {text:?} is not a duration such as 10m or 90s"));
        }
        problems.finish()
    }
}

impl Deriver for DynamicResources {
    fn derive(&self, key: &str) -> Result<Vec<u8>> {
        match key.split_once(' ') {
            Some((selectors::DERIVED_KEY, expression)) => Ok(selectors::compile(expression)),
            Some((packing::DERIVED_KEY, driver)) => packing::distinct_sizes(driver),
            _ => Err(format!("nothing is derived under {key:?}").into()),
        }
    }
}

export!(DynamicResources: Predicate, Scorer, Reserver, Validator, Describer, Deriver);
support::test_schema!(DynamicResources);
