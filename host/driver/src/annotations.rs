//! The annotations in which a placement says who made it, and what they recorded.

use std::collections::BTreeMap;

use wasched_cluster::{Effect, Object};
use wasched_engine::{Placement, is_tenants_annotation};

/// Lists the policies, besides the profile's, that took part in placing a pod.
const PLACED_BY: &str = "wasched.io/policies";
/// Lists other annotations that policies wrote. The chart's admission policy keeps the pod's owner from changing them.
const RESERVED: &str = "wasched.io/reserved";

/// What the placement's policies wrote, and these two. For those, a value that the pod came with or that a policy gave
/// is never left standing.
pub fn annotations_to_bind(pod: &Object, placement: &Placement) -> BTreeMap<String, String> {
    let written = placement.effects.iter().filter_map(|effect| match effect {
        Effect::AnnotatePod { key, value } if key != PLACED_BY && key != RESERVED => Some((key.clone(), value.clone())),
        _ => None,
    });
    let mut annotations: BTreeMap<String, String> = written.collect();
    let reserved =
        Vec::from_iter(annotations.keys().map(String::as_str).filter(|key| !is_always_guarded(key))).join(",");
    let policies = placement.policies.iter().map(|policy| format!("{}@{}", policy.name, policy.plugin.digest()));
    let policies = Vec::from_iter(policies).join(",");
    for (key, value) in [(PLACED_BY, policies), (RESERVED, reserved)] {
        if !value.is_empty() || pod.annotations().get(key).is_some() {
            annotations.insert(key.into(), value);
        }
    }
    annotations
}

/// The admission policy knows these by their keys.
fn is_always_guarded(key: &str) -> bool {
    key.starts_with("wasched.io/selected-") || is_tenants_annotation(key)
}
