//! Repeats the API server's validation of the fields that affect placement, so that wasched does not guess at an object
//! that a cluster would refuse. Other fields are checked only for their type.
//!
//! An unknown field gets a warning. In a dump, it does so only if it is a likely misspelling or is in a pending pod's
//! spec.

mod check;
mod devices;
mod pod;
mod selectors;
mod storage;
mod workload;

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::{batch, node, policy, resource::v1 as resource, scheduling, storage::v1 as csi};
use serde_json::Value;
use wasched_cluster::syntax::{is_label_key, is_label_value};

use self::check::{Check, EFFECTS, PREEMPTION_POLICIES, STANDARD_RESOURCES};
use self::devices::{
    check_device_selectors, check_device_taint_effect, check_resource_claim_spec, check_resource_slice_spec,
};
use self::pod::{check_pod_spec, check_tolerations};
use self::selectors::{check_label_key, check_label_selector, check_label_value, check_labels_to_match};
use self::storage::{check_claim_spec, check_storage_class, check_volume_spec};
use self::workload::check_workload;
use crate::decode::{UnknownField, decode};
use crate::error::Problem;
use crate::kinds::{self, Kind};
use crate::values::{entries, text};

/// Checks an object whose null fields have been dropped. `warnings` may gain entries even if the check fails.
pub(crate) fn check(kind: Kind, object: &Value, warnings: &mut Vec<Problem>) -> Result<(), Problem> {
    let is_dumped = kinds::is_dumped(object);
    let mut check = Check::new(object, is_dumped, warnings);
    check_kind(&mut check, kind)?;
    check.allow_fields(is_workload_ref);
    let (errors, unknown) = check.finish();

    let is_resident = kind == Kind::Pod && !text(&object["spec"]["nodeName"]).is_empty();
    let is_pending = kind == Kind::Pod && !is_resident;
    // A dump of a newer cluster is full of fields that we do not know, and nearly all are harmless.
    let matters = |unknown: &&UnknownField| {
        !is_dumped || unknown.suggestion.is_some() || (is_pending && unknown.field.starts_with("spec."))
    };
    warnings.extend(unknown.iter().filter(matters).map(UnknownField::problem));

    // An API server has accepted this resident or workload, so one oddity in it is only a warning and must not fail the
    // whole dump.
    if is_dumped && (is_resident || kind.is_workload()) {
        warnings.extend(errors);
        return Ok(());
    }
    errors.into_iter().next().map_or(Ok(()), Err)
}

/// Checks a pod template that stands at `field` in an operator's object, and whose nulls are gone.
pub(crate) fn check_template(field: &str, template: &Value, warnings: &mut Vec<Problem>) -> Result<(), Problem> {
    let (typed, unknown) = decode::<core::PodTemplateSpec>(template).map_err(|problem| problem.within(field))?;
    warnings.extend(unknown.iter().map(|unknown| unknown.problem().within(field)));
    let mut check = Check::new(template, false, warnings);
    check_pod_spec(&mut check, &format!("{field}.spec"), &typed.spec.unwrap_or_default());
    let (errors, _) = check.finish();
    errors.into_iter().next().map_or(Ok(()), Err)
}

/// The paths of the fields in a pod's spec that no Kubernetes release which we know has.
pub fn unknown_spec_fields(pod: &Value) -> Vec<String> {
    let unknown = decode::<core::PodSpec>(&pod["spec"]).map(|(_, unknown)| unknown).unwrap_or_default();
    unknown.iter().map(|unknown| format!("spec.{}", unknown.field)).filter(|field| !is_workload_ref(field)).collect()
}

/// Only Kubernetes 1.35 has this field of a pod's spec, which `GangScheduling` reads and checks.
fn is_workload_ref(field: &str) -> bool {
    field == "spec.workloadRef" || field.ends_with(".template.spec.workloadRef")
}

fn check_kind(check: &mut Check, kind: Kind) -> Result<(), Problem> {
    match kind {
        Kind::Pod => {
            let pod: core::Pod = check.typed()?;
            check_pod_spec(check, "spec", &pod.spec.unwrap_or_default());
        }
        Kind::Node => {
            let node = check.typed()?;
            check_node(check, &node);
        }
        Kind::Claim => {
            let claim: core::PersistentVolumeClaim = check.typed()?;
            check_claim_spec(check, "spec", &claim.spec.unwrap_or_default());
        }
        Kind::Volume => {
            let volume: core::PersistentVolume = check.typed()?;
            check_volume_spec(check, &volume.spec.unwrap_or_default());
        }
        Kind::StorageClass => {
            let class = check.typed()?;
            check_storage_class(check, &class);
        }
        Kind::StorageCapacity => {
            let capacity: csi::CSIStorageCapacity = check.typed()?;
            check.required("storageClassName", &capacity.storage_class_name);
            check_label_selector(check, "nodeTopology", capacity.node_topology.as_ref());
        }
        Kind::DisruptionBudget => {
            let budget: policy::v1::PodDisruptionBudget = check.typed()?;
            check_label_selector(check, "spec.selector", budget.spec.and_then(|spec| spec.selector).as_ref());
            check.count_or_percentage("spec.minAvailable");
            check.count_or_percentage("spec.maxUnavailable");
        }
        Kind::PriorityClass => {
            let class: scheduling::v1::PriorityClass = check.typed()?;
            check.one_of("preemptionPolicy", class.preemption_policy.as_deref(), PREEMPTION_POLICIES);
        }
        Kind::RuntimeClass => {
            let class: node::v1::RuntimeClass = check.typed()?;
            let scheduling = class.scheduling.unwrap_or_default();
            check_labels_to_match(check, "scheduling.nodeSelector", scheduling.node_selector.as_ref());
            check_tolerations(check, "scheduling", scheduling.tolerations.as_deref());
        }
        Kind::DeviceClass => {
            let class: resource::DeviceClass = check.typed()?;
            check_device_selectors(check, "spec", class.spec.unwrap_or_default().selectors.as_deref());
        }
        Kind::DeviceTaintRule => {
            let rule: resource::DeviceTaintRule = check.typed()?;
            // Up to Kubernetes 1.34, a rule could select devices as a request does.
            let is_of_1_34 =
                |field: &str| matches!(field, "spec.deviceSelector.deviceClassName" | "spec.deviceSelector.selectors");
            check.allow_fields(is_of_1_34);
            check_device_taint_effect(check, "spec.taint.effect", &rule.spec.taint.effect);
        }
        Kind::ResourceClaim => {
            let claim: resource::ResourceClaim = check.typed()?;
            check_resource_claim_spec(check, "spec", &claim.spec.unwrap_or_default());
        }
        Kind::ResourceClaimTemplate => {
            let template: resource::ResourceClaimTemplate = check.typed()?;
            check_resource_claim_spec(check, "spec.spec", &template.spec.unwrap_or_default().spec.unwrap_or_default());
        }
        Kind::ResourceSlice => {
            let slice: resource::ResourceSlice = check.typed()?;
            check_resource_slice_spec(check, &slice.spec);
        }
        Kind::Deployment => check.typed::<apps::Deployment>().and_then(|_| check_workload(check, kind))?,
        Kind::ReplicaSet => check.typed::<apps::ReplicaSet>().and_then(|_| check_workload(check, kind))?,
        Kind::StatefulSet => check.typed::<apps::StatefulSet>().and_then(|_| check_workload(check, kind))?,
        Kind::DaemonSet => check.typed::<apps::DaemonSet>().and_then(|_| check_workload(check, kind))?,
        Kind::Job => check.typed::<batch::v1::Job>().and_then(|_| check_workload(check, kind))?,
        Kind::CronJob => check.typed::<batch::v1::CronJob>().and_then(|_| check_workload(check, kind))?,
        Kind::ResourceQuota => check.typed::<core::ResourceQuota>().map(drop)?,
        Kind::ReplicationController => {
            check.typed::<core::ReplicationController>().and_then(|_| check_workload(check, kind))?
        }
        Kind::Namespace => check.typed::<core::Namespace>().map(drop)?,
        Kind::Service => check.typed::<core::Service>().map(drop)?,
        Kind::LimitRange => check.typed::<core::LimitRange>().map(drop)?,
        Kind::CsiDriver => check.typed::<csi::CSIDriver>().map(drop)?,
        Kind::CsiNode => check.typed::<csi::CSINode>().map(drop)?,
        Kind::VolumeAttachment => check.typed::<csi::VolumeAttachment>().map(drop)?,
    }
    if !check.is_dumped() {
        for (key, value) in entries(&check.object()["metadata"]["labels"]) {
            if !is_label_key(key) || !is_label_value(text(value)) {
                let field = format!("metadata.labels.{key}");
                check.warn(Problem::invalid(field, value.clone(), "a cluster would refuse this label"));
            }
        }
    }
    Ok(())
}

fn check_node(check: &mut Check, node: &core::Node) {
    let taints = node.spec.as_ref().and_then(|spec| spec.taints.as_deref()).unwrap_or_default();
    let mut seen = std::collections::HashSet::new();
    for (index, taint) in taints.iter().enumerate() {
        let field = format!("spec.taints[{index}]");
        check_label_key(check, &format!("{field}.key"), &taint.key);
        check_label_value(check, &format!("{field}.value"), taint.value.as_deref().unwrap_or_default());
        check.one_of(&format!("{field}.effect"), Some(&taint.effect), EFFECTS);
        if !seen.insert((&taint.key, &taint.effect)) {
            check.invalid(&format!("{field}.key"), &*taint.key, "an earlier taint has the same key and effect");
        }
    }
    let status = node.status.as_ref();
    let offered = status.and_then(|status| status.allocatable.as_ref().or(status.capacity.as_ref()));
    if check.is_dumped() {
        return;
    }
    if !offered.is_some_and(|offered| offered.contains_key("pods")) {
        let text = "not set, so the node takes no pods; a kubelet offers 110";
        check.warn(Problem::at("status.allocatable.pods", text));
    }
    for name in offered.into_iter().flat_map(|offered| offered.keys()) {
        if let Some(known) = crate::closest(name, STANDARD_RESOURCES).filter(|known| known != name && name != "gpu") {
            let text = format!("unknown resource; did you mean {known:?}?");
            check.warn(Problem::at(format!("status.allocatable.{name}"), text));
        }
    }
}
