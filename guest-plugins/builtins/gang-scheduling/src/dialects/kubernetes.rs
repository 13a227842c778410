//! Kubernetes' own gangs: a Workload's in 1.35, and PodGroups from 1.36, in the shape of any version.

use serde_json::Value;
use support::gangs::{KUBERNETES_POD_GROUP, WORKLOAD, WORKLOAD_REF};
use wasched_sdk::prelude::*;

use super::check_priority_class;
use crate::gang::{Gang, GangError, GangResult, Mark, find_object};
use crate::spec::Spec;

const SCHEDULING_GROUP: &str = "/spec/schedulingGroup";

/// The gang that the pod's `spec.schedulingGroup` names.
pub fn by_scheduling_group(pod: &Pod) -> GangResult<Option<Gang>> {
    let Some(mut reference) = field_of(pod, SCHEDULING_GROUP) else { return Ok(None) };
    let name = reference.take_text("podGroupName");
    if let Some(problem) = reference.finish() {
        return Err(GangError::Invalid(problem));
    }
    let Some(name) = name else { return Ok(None) };
    let object = find_object(pod, KUBERNETES_POD_GROUP, &name)?;
    let mut spec = Spec::of(&object);
    let minimum = take_minimum(&mut spec, "schedulingPolicy")?;
    // These name the template from which the other fields were copied.
    spec.ignore(&["podGroupTemplateRef", "workloadRef"]);
    check_priority(pod, &mut spec);
    let is_evicted_together = take_disruption_mode(&mut spec);
    let is_constrained = spec.within("schedulingConstraints", take_topology).unwrap_or(false);
    Ok(Some(Gang {
        mark: Mark { pointer: format!("{SCHEDULING_GROUP}/podGroupName"), name },
        kind: Some(KUBERNETES_POD_GROUP),
        object: Some(object),
        minimum,
        is_evicted_together,
        is_constrained,
        refusal: spec.finish(),
    }))
}

/// The gang that the pod's `spec.workloadRef` names. Each replica of each of a Workload's groups is a gang.
pub fn by_workload(pod: &Pod) -> GangResult<Option<Gang>> {
    let Some(mut reference) = field_of(pod, WORKLOAD_REF) else { return Ok(None) };
    let workload = reference.take_text("name");
    let group = reference.take_text("podGroup");
    let replica = reference.take_text("podGroupReplicaKey");
    let (workload, group) = match (workload, group) {
        (Some(workload), Some(group)) => (workload, group),
        (Some(_), None) => return Err(reference.invalid("podGroup", "must name one of the Workload's groups")),
        (None, Some(_)) => return Err(reference.invalid("name", "must name a Workload")),
        (None, None) => return reference.finish().map_or(Ok(None), |problem| Err(GangError::Invalid(problem))),
    };
    let object = find_object(pod, WORKLOAD, &workload)?;
    let mut spec = Spec::of(&object);
    spec.ignore(&["controllerRef"]);
    let groups = if let Some(Value::Array(groups)) = spec.take("podGroups") { groups } else { Vec::new() };
    let Some((index, entry)) = groups.into_iter().enumerate().find(|(_, entry)| entry["name"] == *group) else {
        return Err(spec.invalid("podGroups", &format!("has no group {group:?}")));
    };
    let minimum = spec.within_value(&format!("podGroups[{index}]"), entry, |entry| {
        entry.ignore(&["name"]);
        take_minimum(entry, "policy")
    })?;
    let parts: Vec<String> = [workload, group].into_iter().chain(replica).collect();
    let mark = Mark { pointer: WORKLOAD_REF.into(), name: parts.join("-") };
    Ok(Some(Gang { object: Some(object), refusal: reference.finish().or(spec.finish()), ..Gang::new(mark, minimum) }))
}

/// Reads one object in the pod's `spec`.
fn field_of(pod: &Pod, pointer: &str) -> Option<Spec> {
    let value = serde_json::from_str(&pod.field_json(pointer)?).ok()?;
    Some(Spec::new(format!("the pod's {}", pointer[1..].replace('/', ".")), value))
}

/// Takes the gang's minimum from the policy in `field`. The policy `basic` has a minimum of 0.
fn take_minimum(spec: &mut Spec, field: &str) -> GangResult<u32> {
    let read_gang = |gang: &mut Spec| match gang.take_count("minCount")? {
        0 => Err(gang.invalid("minCount", "must be at least 1")),
        count => Ok(count),
    };
    let policy = spec.within(field, |policy| (policy.within("gang", read_gang), policy.within("basic", |_| ())));
    match policy {
        Some((Some(minimum), None)) => minimum,
        Some((None, Some(()))) => Ok(0),
        _ => Err(spec.invalid(field, "must have either gang or basic")),
    }
}

fn check_priority(pod: &Pod, spec: &mut Spec) {
    let class = spec.take_text("priorityClassName");
    // The API server resolves the class to a number. A manifest in a file may have the class alone.
    match (spec.take("priority"), class) {
        (Some(priority), _) if priority != pod.priority() => {
            let own = pod.priority();
            spec.refuse("priority", &format!("is {priority}, but the pod has {own}; give its pods the same priority"));
        }
        (None, Some(class)) => check_priority_class(pod, &class, spec),
        _ => {}
    }
    if let Some(policy) = spec.take_text("preemptionPolicy").filter(|policy| policy != "PreemptLowerPriority")
        && pod.field("/spec/preemptionPolicy").as_ref() != Some(&policy)
    {
        spec.refuse("preemptionPolicy", &format!("is {policy:?}, but the pod's is not; give its pods the same policy"));
    }
}

/// Whether the members are evicted together. The field is a string in 1.36, and later an object with one field.
fn take_disruption_mode(spec: &mut Spec) -> bool {
    let Some(mode) = spec.take("disruptionMode") else { return false };
    let word = match &mode {
        Value::Object(fields) if fields.len() == 1 => fields.keys().next().map(String::as_str),
        other => other.as_str(),
    };
    match word {
        Some("PodGroup" | "all") => true,
        Some("Pod" | "single") => false,
        _ => {
            spec.refuse("disruptionMode", &format!("is {mode}, which is not implemented"));
            false
        }
    }
}

/// Whether there is a topology constraint, which `TopologyPlacementGenerator` then reads.
fn take_topology(constraints: &mut Spec) -> bool {
    let Some(topology) = constraints.take("topology") else { return false };
    match topology {
        Value::Array(mut entries) if entries.len() == 1 => {
            constraints.within_value("topology[0]", entries.remove(0), |entry| {
                if entry.take_text("key").is_none() {
                    entry.refuse("key", "must name a node label");
                }
            });
        }
        _ => constraints.refuse("topology", "must be a list of one constraint"),
    }
    true
}
