//! Builds the annotations that are written together with a pod's node: those that policies set, and wasched's own two.

use std::collections::BTreeMap;

use wasched_cluster::{Effect, Object};
use wasched_engine::{Placement, is_tenants_annotation};

/// Lists the policies, besides the profile's, that took part in placing a pod.
const PLACED_BY: &str = "wasched.io/policies";
/// Lists the annotations that policies wrote, except those that are always guarded. The chart's admission policy keeps
/// the pod's owner from changing the listed ones.
const RESERVED: &str = "wasched.io/reserved";

/// Returns the annotations that the placement's policies wrote, plus [`PLACED_BY`] and [`RESERVED`].
///
/// Those two always replace a value that the pod came with or that a policy gave. With nothing to list, each is absent,
/// or empty if the pod came with it.
pub fn annotations_to_bind(pod: &Object, placement: &Placement) -> BTreeMap<String, String> {
    let written = placement.effects.iter().filter_map(|effect| match effect {
        Effect::AnnotatePod { key, value } if key != PLACED_BY && key != RESERVED => Some((key.clone(), value.clone())),
        _ => None,
    });
    let mut annotations: BTreeMap<String, String> = written.collect();
    let reserved = annotations.keys().map(String::as_str).filter(|key| !is_always_guarded(key));
    let reserved = Vec::from_iter(reserved).join(",");
    let policies = placement.policies.iter().map(|policy| format!("{}@{}", policy.name, policy.plugin.digest()));
    let policies = Vec::from_iter(policies).join(",");
    for (key, value) in [(PLACED_BY, policies), (RESERVED, reserved)] {
        if !value.is_empty() || pod.annotations().get(key).is_some() {
            annotations.insert(key.into(), value);
        }
    }
    annotations
}

/// Whether the chart's admission policy guards this annotation by its key alone.
fn is_always_guarded(key: &str) -> bool {
    key.starts_with("wasched.io/selected-") || is_tenants_annotation(key)
}
