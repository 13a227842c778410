//! The requests that a pod gets without stating them.

use serde_json::Value;

use super::amounts;
use crate::values::{default, each_mut, entries};

/// `limit_ranges` holds the namespace's entries for containers.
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

/// A pod with limits of its own requests what its containers do, or failing that its limits.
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
