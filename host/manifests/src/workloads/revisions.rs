//! Decides whether a workload's template has changed. The stored side has the API server's defaults, and the manifest
//! may not.
//!
//! If the input has only the workload's pods, the template has changed if they lack something that it states. A webhook
//! that rewrites images then looks like a change.

use std::sync::Arc;

use serde_json::{Value, json};
use wasched_cluster::Object;

use super::observed::Observed;
use super::plan::Workload;
use crate::control_plane::Mode;
use crate::values::{each_mut, entries, list, millis};

/// The fields within which nothing gets a default. Everything that a stored template has in them must be in the wanted
/// template too.
const WITHOUT_DEFAULTS: [&str; 5] =
    ["affinity", "nodeSelector", "resources", "tolerations", "topologySpreadConstraints"];

/// Further fields that a stored template has only if someone has set them. Any other that it has may be a default.
const NEVER_DEFAULTED: [&str; 25] = [
    "args",
    "command",
    "env",
    "envFrom",
    "hostAliases",
    "hostNetwork",
    "hostPort",
    "imagePullSecrets",
    "initContainers",
    "lifecycle",
    "livenessProbe",
    "nodeName",
    "ports",
    "priorityClassName",
    "readinessProbe",
    "resourceClaims",
    "runtimeClassName",
    "schedulingGates",
    "securityContext",
    "startupProbe",
    "value",
    "valueFrom",
    "volumeMounts",
    "volumes",
    "workingDir",
];

/// What a wanted template is compared with.
#[derive(Clone, Copy, PartialEq)]
enum Against {
    /// A stored template, which has gained only defaults.
    Template,
    /// A part of a stored template in which nothing gets a default.
    Exactly,
    /// A pod, which may have gained containers, volumes and much else by admission.
    Pod,
}

/// Whether applying the template `wanted` would leave the template `stored` as it is.
pub(super) fn is_same_template(wanted: &Value, stored: &Value) -> bool {
    is_within(&wanted["metadata"]["labels"], &stored["metadata"]["labels"], Against::Template)
        && is_within(&wanted["metadata"]["annotations"], &stored["metadata"]["annotations"], Against::Template)
        && is_within(&wanted["spec"], &stored["spec"], Against::Template)
}

/// Whether a pod could have been made from this pod spec.
fn is_made_from(spec: &Value, pod: &Object) -> bool {
    is_within(spec, &pod.to_json()["spec"], Against::Pod)
}

/// Tells a workload's old pods from its current ones, where no ReplicaSet does.
pub(super) enum Revision {
    AllCurrent,
    AllOld,
    /// The current pods have this `controller-revision-hash`.
    ByHash(String),
    /// A pod is current if it could have been made from this spec.
    ByPod(Value),
}

impl Revision {
    /// `spec` is the part of the template's spec that all of the workload's pods have in common.
    pub fn of(workload: &Workload, observed: &Observed<'_>, spec: Value) -> Self {
        let template = &workload.spec()["template"];
        let status = &workload.running.as_ref().unwrap_or(&workload.object)["status"];
        // Only a StatefulSet's status tells of a rollout that is under way.
        let as_stored =
            || status["updateRevision"].as_str().map_or(Self::AllCurrent, |hash| Self::ByHash(hash.to_owned()));
        match &workload.running {
            _ if observed.mode == Mode::AsWritten => Self::AllCurrent,
            Some(running) if is_same_template(template, &running["spec"]["template"]) => as_stored(),
            Some(_) => Self::AllOld,
            // The status shows that the controller has seen this template. If the pods differ, an admission webhook has
            // changed them.
            None if workload.is_dumped && entries(status).next().is_some() => as_stored(),
            None => Self::ByPod(without_environment_values(spec)),
        }
    }

    pub fn is_old(&self, pod: &Object) -> bool {
        match self {
            Self::AllCurrent => false,
            Self::AllOld => true,
            Self::ByHash(current) => pod.labels().get("controller-revision-hash").is_some_and(|hash| hash != current),
            Self::ByPod(spec) => !is_made_from(spec, pod),
        }
    }
}

/// Warns of a dump's workload that counts as rolled out although none of its pods has the template's resources. The
/// user may have edited the dump.
pub(super) fn note_on_edits(workload: &Workload, revision: &Revision, pods: &[&Arc<Object>]) -> Option<String> {
    let template = &workload.spec()["template"];
    let is_unlike = |pod: &&Arc<Object>| !revision.is_old(pod) && !has_resources_of(template, pod);
    let is_edited = workload.is_dumped && !pods.is_empty() && pods.iter().all(is_unlike);
    let text = "its pods have other resources than its template, and stay as they are; \
                to try the template as a rollout, remove its status";
    is_edited.then(|| text.to_owned())
}

/// Whether a pod's containers ask for what those of the template do.
pub(super) fn has_resources_of(template: &Value, pod: &Object) -> bool {
    let containers = list(&template["spec"]["containers"]).iter();
    let containers =
        containers.map(|container| json!({"name": container["name"], "resources": container["resources"]}));
    is_made_from(&json!({"containers": Vec::from_iter(containers)}), pod)
}

/// Removes the values of environment variables, which the `Cluster` does not keep for pods.
fn without_environment_values(mut spec: Value) -> Value {
    for containers in ["/containers", "/initContainers"] {
        for container in each_mut(&mut spec, containers) {
            let variables = each_mut(container, "/env").iter_mut().filter_map(Value::as_object_mut);
            variables.for_each(|variable| drop(variable.remove("value")));
        }
    }
    spec
}

/// Whether `stored` has all that `wanted` states, and nothing more that a change could have removed.
fn is_within(wanted: &Value, stored: &Value, against: Against) -> bool {
    if wanted.is_object() || stored.is_object() {
        is_map_within(wanted, stored, against)
    } else if wanted.is_array() || stored.is_array() {
        is_list_within(list(wanted), list(stored), against)
    } else if is_empty(wanted) {
        // An empty text may have got a default.
        is_empty(stored) || (wanted == "" && against != Against::Exactly)
    } else {
        wanted == stored
    }
}

fn is_map_within(wanted: &Value, stored: &Value, against: Against) -> bool {
    let is_kept = |(key, value): (&String, &Value)| {
        let is_exact = against == Against::Template && WITHOUT_DEFAULTS.contains(&key.as_str());
        is_same_quantity(key, value, &stored[key])
            || is_within(value, &stored[key], if is_exact { Against::Exactly } else { against })
    };
    let is_removed = |(key, value): (&String, &Value)| {
        let was_set = WITHOUT_DEFAULTS.contains(&key.as_str()) || NEVER_DEFAULTED.contains(&key.as_str());
        let counts = against == Against::Exactly || (against == Against::Template && was_set);
        counts && wanted[key].is_null() && !is_empty(value)
    };
    entries(wanted).all(is_kept) && !entries(stored).any(is_removed)
}

/// Whether both values are the same quantity. The API server rewrites quantities, so that 0.5 becomes 500m. A bare
/// number that is stored as text must be a quantity too.
fn is_same_quantity(key: &str, wanted: &Value, stored: &Value) -> bool {
    let names_one = matches!(key, "cpu" | "memory" | "ephemeral-storage" | "storage" | "sizeLimit" | "divisor")
        || key.starts_with("hugepages-")
        || key.contains('/');
    (names_one || wanted.is_number()) && millis(wanted).is_some_and(|amount| millis(stored) == Some(amount))
}

fn is_list_within(wanted: &[Value], stored: &[Value], against: Against) -> bool {
    if against != Against::Pod {
        return wanted.len() == stored.len()
            && wanted.iter().zip(stored).all(|(left, right)| is_within(left, right, against));
    }
    // Admission adds elements anywhere, but keeps the order of those that were there.
    let mut rest = stored.iter();
    wanted.iter().all(|element| rest.any(|candidate| is_within(element, candidate, against)))
}

/// Whether the value is a zero value, which the API server does not store.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Bool(true) => false,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(elements) => elements.is_empty(),
        Value::Object(map) => map.values().all(is_empty),
    }
}
