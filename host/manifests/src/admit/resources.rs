//! Gives a pod the requests and limits that it does not state.

use serde_json::Value;

use super::amounts;
use crate::values::{default, each_mut, entries};

/// Fills in requests and limits. `limit_ranges` holds the namespace's LimitRange entries of type `Container`.
pub(super) fn default_requests(spec: &mut Value, limit_ranges: &[&Value]) {
    for containers in ["/containers", "/initContainers"] {
        for container in each_mut(spec, containers) {
            let limits = container["resources"]["limits"].clone();
            fill(container, "requests", &limits);
        }
    }
    pod_level(spec);
    // Admission follows defaulting, so a container's own limit outranks the namespace's default request. Defaulting
    // then runs once more, when the pod is stored.
    for containers in ["/containers", "/initContainers"] {
        for container in each_mut(spec, containers) {
            for range in limit_ranges {
                for source in ["default", "max"] {
                    fill(container, "limits", &range[source]);
                }
                for source in ["defaultRequest", "default", "max", "min"] {
                    fill(container, "requests", &range[source]);
                }
            }
        }
    }
    pod_level(spec);
}

fn fill(holder: &mut Value, part: &str, amounts: &Value) {
    for (name, amount) in entries(amounts) {
        default(&mut holder["resources"][part][name], amount.clone());
    }
}

/// Defaults the pod-level requests of a pod that has pod-level limits: to its containers' requests, or else to those
/// limits.
fn pod_level(spec: &mut Value) {
    let limits = spec["resources"]["limits"].clone();
    if entries(&limits).next().is_none() {
        return;
    }
    let requested = amounts::of_containers(spec, "requests");
    for name in ["cpu", "memory"] {
        if let Some(total) = requested.get(name) {
            let amount = if total % 1000 == 0 { (total / 1000).to_string() } else { format!("{total}m") };
            default(&mut spec["resources"]["requests"][name], amount);
        }
    }
    fill(spec, "requests", &limits);
}
