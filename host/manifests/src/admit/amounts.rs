//! Adds up resource lists as the API server's admission plugins do.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::values::{entries, list, millis};

/// The amount of each resource, in thousandths of its unit.
pub(crate) type Amounts = BTreeMap<String, i64>;

/// One whole unit, such as one object in a count of them.
pub(crate) const ONE: i64 = 1000;

/// Reads a resource list, which may be absent.
pub(crate) fn of(resources: &Value) -> Amounts {
    entries(resources).filter_map(|(name, amount)| Some((name.clone(), millis(amount)?))).collect()
}

pub(crate) fn add(total: &mut Amounts, more: &Amounts) {
    for (name, amount) in more {
        let sum = total.entry(name.clone()).or_default();
        *sum = sum.saturating_add(*amount);
    }
}

/// Raises the amount of one resource to at least `least`.
pub(crate) fn raise(amounts: &mut Amounts, name: &str, least: i64) {
    let amount = amounts.entry(name.to_owned()).or_default();
    *amount = least.max(*amount);
}

/// The most that a pod's containers need at one time. `part` is `requests` or `limits`.
pub(super) fn of_containers(spec: &Value, part: &str) -> Amounts {
    let mut running = Amounts::new();
    let mut peak = Amounts::new();
    for container in list(&spec["initContainers"]) {
        let own = of(&container["resources"][part]);
        if container["restartPolicy"] == "Always" {
            add(&mut running, &own);
            continue;
        }
        for (name, amount) in &own {
            raise(&mut peak, name, amount.saturating_add(running.get(name).copied().unwrap_or_default()));
        }
    }
    for container in list(&spec["containers"]) {
        add(&mut running, &of(&container["resources"][part]));
    }
    peak.iter().for_each(|(name, amount)| raise(&mut running, name, *amount));
    running
}

/// Like [`of_containers`], but pod-level resources override the containers' sum.
pub(super) fn of_pod(spec: &Value, part: &str) -> Amounts {
    let mut amounts = of_containers(spec, part);
    amounts.extend(of(&spec["resources"][part]));
    amounts
}

/// A pod's containers and init containers.
pub(super) fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    list(&spec["containers"]).iter().chain(list(&spec["initContainers"]))
}

/// Whether a resource is one that Kubernetes does not define, such as `nvidia.com/gpu`.
pub(super) fn is_extended(name: &str) -> bool {
    (name.contains('/') && !name.contains("kubernetes.io/")) || name.starts_with("deviceclass.resource.kubernetes.io/")
}

/// Formats thousandths as a quantity, with a binary suffix where one is exact.
pub(super) fn quantity(thousandths: i64) -> String {
    if thousandths % ONE != 0 {
        return format!("{thousandths}m");
    }
    let units = thousandths / ONE;
    let suffixes = [(40, "Ti"), (30, "Gi"), (20, "Mi")];
    match suffixes.into_iter().find(|(bits, _)| units != 0 && units % (1 << bits) == 0) {
        Some((bits, suffix)) => format!("{}{suffix}", units >> bits),
        None => units.to_string(),
    }
}
