//! Computes an object's usage of a ResourceQuota, and whether the object is in a quota's scope.

use serde_json::Value;
use wasched_cluster::kind::qualified;

use super::amounts::{self, Amounts, ONE};
use crate::matching;
use crate::values::{count, list, text};

/// The most devices that one allocation can hold. A request for all devices of a class is charged this many.
const MOST_DEVICES: i64 = 32;

/// The object's usage, under the names that a quota's `hard` uses. `object` must be of a kind that quotas count here.
pub(super) fn of(object: &Value) -> Amounts {
    let kind = text(&object["kind"]);
    let plural = format!("{}s", kind.to_lowercase());
    let mut usage = Amounts::from([(format!("count/{}", qualified(text(&object["apiVersion"]), &plural)), ONE)]);
    match kind {
        "Pod" => of_pod(object, &mut usage),
        "PersistentVolumeClaim" => of_claim(object, &mut usage),
        "ResourceClaim" => of_resource_claim(object, &mut usage),
        "ReplicationController" => drop(usage.insert(plural, ONE)),
        _ => {}
    }
    usage
}

fn of_pod(pod: &Value, usage: &mut Amounts) {
    if ["Succeeded", "Failed"].contains(&text(&pod["status"]["phase"])) {
        return;
    }
    usage.insert("pods".to_owned(), ONE);
    let mut requests = amounts::of_pod(&pod["spec"], "requests");
    let mut limits = amounts::of_pod(&pod["spec"], "limits");
    let mut overhead = amounts::of(&pod["spec"]["overhead"]);
    amounts::add(&mut requests, &overhead);
    overhead.retain(|name, _| limits.get(name).is_some_and(|limit| *limit > 0));
    amounts::add(&mut limits, &overhead);

    for (name, amount) in requests {
        usage.insert(format!("requests.{name}"), amount);
        if !amounts::is_extended(&name) {
            usage.insert(name, amount);
        }
    }
    for name in ["cpu", "memory", "ephemeral-storage"] {
        usage.extend(limits.get(name).map(|amount| (format!("limits.{name}"), *amount)));
    }
}

fn of_claim(claim: &Value, usage: &mut Amounts) {
    let storage = amounts::of(&claim["spec"]["resources"]["requests"]).get("storage").copied().unwrap_or_default();
    let class = text(&claim["spec"]["storageClassName"]);
    for prefix in [String::new(), format!("{class}.storageclass.storage.k8s.io/")] {
        usage.insert(format!("{prefix}persistentvolumeclaims"), ONE);
        usage.insert(format!("{prefix}requests.storage"), storage);
    }
}

/// Charges each device class with the most that any of a request's alternatives asks of it.
fn of_resource_claim(claim: &Value, usage: &mut Amounts) {
    for request in list(&claim["spec"]["devices"]["requests"]) {
        let mut most = Amounts::new();
        for choice in request.get("exactly").into_iter().chain(list(&request["firstAvailable"])) {
            let exact = count(&choice["count"]).map_or(1, |count| i64::try_from(count).unwrap_or(i64::MAX));
            let devices = if choice["allocationMode"] == "All" { MOST_DEVICES } else { exact };
            let name = format!("{}.deviceclass.resource.k8s.io/devices", text(&choice["deviceClassName"]));
            amounts::raise(&mut most, &name, devices.saturating_mul(ONE));
        }
        amounts::add(usage, &most);
    }
}

/// Whether an object meets one requirement of a quota's `scopeSelector`.
pub(super) fn is_in_scope(requirement: &Value, object: &Value) -> bool {
    let spec = &object["spec"];
    let stated = |field: &str| spec[field].as_str().filter(|value| !value.is_empty());
    match (text(&object["kind"]), text(&requirement["scopeName"])) {
        ("Pod", "Terminating") => !spec["activeDeadlineSeconds"].is_null(),
        ("Pod", "NotTerminating") => spec["activeDeadlineSeconds"].is_null(),
        ("Pod", "BestEffort") => is_best_effort(spec),
        ("Pod", "NotBestEffort") => !is_best_effort(spec),
        ("Pod", "PriorityClass") => matching::holds(requirement, stated("priorityClassName")),
        ("Pod", "CrossNamespacePodAffinity") => has_terms_for_other_namespaces(spec),
        ("PersistentVolumeClaim", "VolumeAttributesClass") => {
            matching::holds(requirement, stated("volumeAttributesClassName"))
        }
        _ => false,
    }
}

fn is_best_effort(spec: &Value) -> bool {
    let asks = |part| {
        amounts::of_pod(spec, part).iter().any(|(name, amount)| *amount > 0 && matches!(&**name, "cpu" | "memory"))
    };
    !asks("requests") && !asks("limits")
}

fn has_terms_for_other_namespaces(spec: &Value) -> bool {
    ["podAffinity", "podAntiAffinity"].into_iter().any(|side| {
        let required = list(&spec["affinity"][side]["requiredDuringSchedulingIgnoredDuringExecution"]);
        let preferred = list(&spec["affinity"][side]["preferredDuringSchedulingIgnoredDuringExecution"]);
        let mut terms = required.iter().chain(preferred.iter().map(|weighted| &weighted["podAffinityTerm"]));
        terms.any(|term| !list(&term["namespaces"]).is_empty() || !term["namespaceSelector"].is_null())
    })
}
