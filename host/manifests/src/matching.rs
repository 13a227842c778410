//! Matches selectors and tolerations for the simulated controllers. This code places no pod: the DaemonSet controller
//! uses it to decide which pods exist, and the plugins then judge those pods like any others.

use serde_json::Value;
use wasched_cluster::{Object, Taint};

use crate::values::{entries, list, text, whole_number};

/// Whether a label selector matches these labels.
pub(crate) fn selects(selector: &Value, labels: &Value) -> bool {
    has_all(&selector["matchLabels"], labels) && all_hold(&selector["matchExpressions"], labels)
}

/// Whether a node selector with `nodeSelectorTerms` admits the node. An absent selector admits every node.
pub(crate) fn admits_node(selector: &Value, node: &Object) -> bool {
    let matches = |term: &Value| {
        let expressions = list(&term["matchExpressions"]);
        let fields = list(&term["matchFields"]);
        !(expressions.is_empty() && fields.is_empty())
            && expressions.iter().all(|requirement| holds(requirement, node.labels().get(text(&requirement["key"]))))
            && fields.iter().all(|requirement| holds(requirement, Some(node.name())))
    };
    selector.is_null() || list(&selector["nodeSelectorTerms"]).iter().any(matches)
}

/// Whether a DaemonSet with this pod spec would start a pod on the node.
pub(crate) fn wants_daemon(spec: &Value, node: &Object) -> bool {
    keeps_daemon(spec, node) && tolerates_all(spec, node, "NoSchedule")
}

/// Whether a DaemonSet with this pod spec would leave its pod running on the node.
pub(crate) fn keeps_daemon(spec: &Value, node: &Object) -> bool {
    let required = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    [node.name(), ""].contains(&text(&spec["nodeName"]))
        && entries(&spec["nodeSelector"]).all(|(key, value)| node.labels().get(key) == value.as_str())
        && admits_node(required, node)
        && tolerates_all(spec, node, "NoExecute")
}

fn tolerates_all(spec: &Value, node: &Object, effect: &str) -> bool {
    let mut taints = node.node().taints.iter().filter(|taint| taint.effect == effect);
    taints.all(|taint| list(&spec["tolerations"]).iter().any(|toleration| tolerates(toleration, taint)))
}

fn tolerates(toleration: &Value, taint: &Taint) -> bool {
    let covers = |field: &str, value: &str| ["", value].contains(&text(&toleration[field]));
    let numbers = whole_number(&taint.value).zip(whole_number(text(&toleration["value"])));
    let value_fits = match text(&toleration["operator"]) {
        "Exists" => true,
        "Gt" => numbers.is_some_and(|(taint, toleration)| taint > toleration),
        "Lt" => numbers.is_some_and(|(taint, toleration)| taint < toleration),
        _ => text(&toleration["value"]) == taint.value,
    };
    covers("key", &taint.key) && covers("effect", &taint.effect) && value_fits
}

fn has_all(wanted: &Value, labels: &Value) -> bool {
    entries(wanted).all(|(key, value)| labels[key] == *value)
}

fn all_hold(requirements: &Value, labels: &Value) -> bool {
    list(requirements).iter().all(|requirement| holds(requirement, labels[text(&requirement["key"])].as_str()))
}

/// Whether a requirement with an `operator` and `values` holds for the value `actual`.
pub(crate) fn holds(requirement: &Value, actual: Option<&str>) -> bool {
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
