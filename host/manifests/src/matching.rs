//! Selectors as the controllers that we stand in for read them. No pod is placed by these: the DaemonSet controller
//! uses them to decide which pods exist, and the plugins then judge those pods like any others.

use serde_json::Value;

use crate::values::{entries, list, text, whole_number};

/// Does a label selector match these labels?
pub(crate) fn selects(selector: &Value, labels: &Value) -> bool {
    has_all(&selector["matchLabels"], labels) && all_hold(&selector["matchExpressions"], labels)
}

/// Would a DaemonSet with this pod spec want a pod on the node?
pub(crate) fn wants_daemon(spec: &Value, name: &str, labels: &Value, taints: &Value) -> bool {
    let matches = |term: &Value| {
        let (expressions, fields) = (&term["matchExpressions"], list(&term["matchFields"]));
        !(list(expressions).is_empty() && fields.is_empty())
            && all_hold(expressions, labels)
            && fields.iter().all(|requirement| holds(requirement, Some(name)))
    };
    let is_tolerated = |taint: &Value| list(&spec["tolerations"]).iter().any(|toleration| tolerates(toleration, taint));
    let required = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    [name, ""].contains(&text(&spec["nodeName"]))
        && has_all(&spec["nodeSelector"], labels)
        && (required.is_null() || list(&required["nodeSelectorTerms"]).iter().any(matches))
        && list(taints).iter().all(|taint| taint["effect"] == "PreferNoSchedule" || is_tolerated(taint))
}

fn tolerates(toleration: &Value, taint: &Value) -> bool {
    let covers = |field: &str| ["", text(&taint[field])].contains(&text(&toleration[field]));
    let numbers = whole_number(text(&taint["value"])).zip(whole_number(text(&toleration["value"])));
    let value_fits = match text(&toleration["operator"]) {
        "Exists" => true,
        "Gt" => numbers.is_some_and(|(taint, toleration)| taint > toleration),
        "Lt" => numbers.is_some_and(|(taint, toleration)| taint < toleration),
        _ => text(&toleration["value"]) == text(&taint["value"]),
    };
    covers("key") && covers("effect") && value_fits
}

fn has_all(wanted: &Value, labels: &Value) -> bool {
    entries(wanted).all(|(key, value)| labels[key] == *value)
}

fn all_hold(requirements: &Value, labels: &Value) -> bool {
    list(requirements).iter().all(|requirement| holds(requirement, labels[text(&requirement["key"])].as_str()))
}

fn holds(requirement: &Value, actual: Option<&str>) -> bool {
    let is_listed = actual.is_some_and(|actual| list(&requirement["values"]).iter().any(|value| value == actual));
    let order = || Some(actual?.parse::<i64>().ok()?.cmp(&text(&requirement["values"][0]).parse().ok()?));
    match text(&requirement["operator"]) {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => actual.is_some(),
        "DoesNotExist" => actual.is_none(),
        "Gt" => order().is_some_and(|order| order.is_gt()),
        "Lt" => order().is_some_and(|order| order.is_lt()),
        _ => false,
    }
}
