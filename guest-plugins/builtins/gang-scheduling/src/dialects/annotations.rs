//! The dialects that need no object: Koordinator's, and YuniKorn's, which is recognized only to be refused.

use serde::Deserialize;
use wasched_sdk::prelude::*;

use crate::gang::{Gang, GangError, GangResult, Mark, annotation};

const MINIMUM_LABEL: &str = "pod-group.scheduling.sigs.k8s.io/min-available";
const MINIMUM_ANNOTATION: &str = "gang.scheduling.koordinator.sh/min-available";
const GROUPS: &str = "gang.scheduling.koordinator.sh/groups";
const MATCH_POLICIES: [&str; 2] =
    ["gang.scheduling.koordinator.sh/match-policy", "pod-group.scheduling.sigs.k8s.io/match-policy"];
const NETWORK_TOPOLOGY: &str = "gang.scheduling.koordinator.sh/network-topology-spec";

const TASK_GROUP_NAME: &str = "yunikorn.apache.org/task-group-name";

pub fn koordinator(pod: &Pod, mark: Mark) -> GangResult<Gang> {
    let (field, text) = match pod.label(MINIMUM_LABEL).filter(|text| !text.is_empty()) {
        Some(text) => (format!("label {MINIMUM_LABEL}"), Some(text)),
        None => (format!("annotation {MINIMUM_ANNOTATION}"), pod.annotation(MINIMUM_ANNOTATION)),
    };
    let Some(text) = text else {
        return Err(GangError::Invalid(format!("the pod names the gang {:?}, but lacks the {field}", mark.name)));
    };
    let Ok(minimum) = text.parse() else {
        return Err(GangError::Invalid(format!("the pod's {field} is {text:?}, but must be a number of pods")));
    };
    let why = koordinator_refusal(&pod.namespace(), &mark.name, |key| pod.annotation(key));
    Ok(Gang { refusal: why.map(|why| format!("the pod's {why}")), ..Gang::new(mark, minimum) })
}

/// Says which of Koordinator's annotations, on a pod or a PodGroup, asks for something that is not implemented.
///
/// `mode`, `waiting-time` and `total-number` are ignored. They govern half-placed gangs, which wasched never has.
pub fn koordinator_refusal(namespace: &str, name: &str, annotation: impl Fn(&str) -> Option<String>) -> Option<String> {
    let stated = |key: &str| annotation(key).filter(|value| !value.is_empty());
    if let Some(groups) = stated(GROUPS) {
        let own = format!("{namespace}/{name}");
        match serde_json::from_str::<Vec<String>>(&groups) {
            Ok(gangs) if gangs.iter().all(|gang| *gang == own) => {}
            Ok(_) => return Some(format!("annotation {GROUPS} names other gangs, which is not implemented")),
            Err(_) => return Some(format!("annotation {GROUPS} must be a JSON list of namespace/name")),
        }
    }
    if let Some((key, policy)) = MATCH_POLICIES.into_iter().find_map(|key| Some((key, stated(key)?)))
        && !matches!(policy.as_str(), "once-satisfied" | "waiting-and-running")
    {
        return Some(format!("annotation {key} is {policy:?}, which is not implemented"));
    }
    stated(NETWORK_TOPOLOGY).map(|_| format!("annotation {NETWORK_TOPOLOGY} is not implemented"))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TaskGroup {
    min_member: u32,
}

/// Reads YuniKorn's marks, in order to refuse them. A task group's name is unique only within an application, so the
/// gang is the whole application.
pub fn yunikorn(pod: &Pod) -> GangResult<Option<Gang>> {
    if annotation(pod, TASK_GROUP_NAME).is_none() {
        return Ok(None);
    }
    let refusal = format!("the pod's annotation {TASK_GROUP_NAME} names a task group, which is not implemented");
    let mark = Mark::label(pod, "yunikorn.apache.org/app-id")
        .or_else(|| Mark::annotation(pod, "yunikorn.apache.org/app-id"))
        .or_else(|| Mark::label(pod, "applicationId"));
    let groups = pod.annotation("yunikorn.apache.org/task-groups");
    let groups = groups.and_then(|json| serde_json::from_str::<Vec<TaskGroup>>(&json).ok());
    let Some((mark, groups)) = mark.zip(groups) else { return Err(GangError::Invalid(refusal)) };
    let minimum = groups.iter().map(|group| group.min_member).fold(0, u32::saturating_add);
    Ok(Some(Gang { refusal: Some(refusal), ..Gang::new(mark, minimum) }))
}
