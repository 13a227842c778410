//! The annotations in which a placement says who made it, and what they recorded.

use std::collections::BTreeSet;

use wasched_cluster::{Effect, Object};
use wasched_engine::Placement;

/// Lists the policies, besides the profile's, that took part in placing a pod.
const PLACED_BY: &str = "wasched.io/policies";
/// Lists other annotations that policies wrote. The chart's admission policy keeps the pod's owner from changing them.
const RESERVED: &str = "wasched.io/reserved";

/// Adds both as the last effects. A value that the pod came with, or that a policy gave, is never left standing.
pub fn sign(pod: &Object, placement: &mut Placement) {
    placement.effects.retain(|effect| !matches!(annotation_key(effect), Some(PLACED_BY | RESERVED)));
    let written: BTreeSet<&str> =
        placement.effects.iter().filter_map(annotation_key).filter(|key| !is_always_guarded(key)).collect();
    let written = Vec::from_iter(written).join(",");
    let policies = placement.policies.iter().map(|policy| format!("{}@{}", policy.name, policy.plugin.digest()));
    let policies = Vec::from_iter(policies).join(",");
    for (key, value) in [(PLACED_BY, policies), (RESERVED, written)] {
        if !value.is_empty() || pod.annotations().get(key).is_some() {
            placement.effects.push(Effect::AnnotatePod { key: key.into(), value });
        }
    }
}

/// The admission policy knows these by their keys.
fn is_always_guarded(key: &str) -> bool {
    key.starts_with("wasched.io/selected-") || key.contains(".tenant.wasched.io/")
}

fn annotation_key(effect: &Effect) -> Option<&str> {
    match effect {
        Effect::AnnotatePod { key, .. } => Some(key),
        _ => None,
    }
}
