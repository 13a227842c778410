//! The requests that a pod gets without stating them.

use serde_json::Value;

use crate::values::{default, each_mut, entries, list, millis};

/// `limit_ranges` holds the namespace's entries for containers.
pub(super) fn default_requests(spec: &mut Value, limit_ranges: &[Value]) {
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
    for name in ["cpu", "memory"] {
        if let Some(total) = containers_request(spec, name) {
            let amount = if total % 1000 == 0 { (total / 1000).to_string() } else { format!("{total}m") };
            default(&mut spec["resources"]["requests"][name], amount);
        }
    }
    fill(spec, "requests", &limits);
}

/// The most that the containers need at one time, in thousandths; `None` if none of them asks.
fn containers_request(spec: &Value, name: &str) -> Option<i64> {
    let request = |container: &Value| millis(&container["resources"]["requests"][name]);
    let (init, main) = (list(&spec["initContainers"]), list(&spec["containers"]));
    init.iter().chain(main).find_map(request)?;

    let (mut running, mut peak) = (0_i64, 0);
    for container in init {
        let needed = running.saturating_add(request(container).unwrap_or_default());
        peak = peak.max(needed);
        if container["restartPolicy"] == "Always" {
            running = needed;
        }
    }
    Some(main.iter().filter_map(request).fold(running, i64::saturating_add).max(peak))
}
