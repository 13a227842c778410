//! Repeats the API server's validation of the fields that affect placement, so that wasched does not guess at an object
//! that a cluster would refuse. Other fields are checked only for their type.
//!
//! An unknown field gets a warning. In a dump, it does so only if it is a likely misspelling or is in a pending pod's
//! spec.

mod devices;
mod pod;
mod selectors;
mod storage;
mod workload;

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::{batch, node, policy, resource::v1 as resource, scheduling, storage::v1 as csi};
use serde::de::DeserializeOwned;
use serde_json::Value;
use wasched_cluster::syntax::{is_label_key, is_label_value};

use crate::decode::{UnknownField, decode};
use crate::error::Problem;
use crate::kinds::{self, Kind};
use crate::values::{Rounding, count_or_share, entries, text};

const STANDARD_RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
const EFFECTS: &[&str] = &["NoSchedule", "PreferNoSchedule", "NoExecute"];
const PREEMPTION_POLICIES: &[&str] = &["PreemptLowerPriority", "Never"];

/// Checks an object whose null fields have been dropped. `warnings` may gain entries even if the check fails.
pub(crate) fn check(kind: Kind, object: &Value, warnings: &mut Vec<Problem>) -> Result<(), Problem> {
    let is_dumped = kinds::is_dumped(object);
    let mut check = Check { object, is_dumped, errors: Vec::new(), warnings, unknown: Vec::new() };
    check.kind(kind)?;
    let Check { errors, mut unknown, .. } = check;
    unknown.retain(|unknown| !is_workload_ref(&unknown.field));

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
    let mut check = Check { object: template, is_dumped: false, errors: Vec::new(), warnings, unknown: Vec::new() };
    check.pod_spec(&format!("{field}.spec"), &typed.spec.unwrap_or_default());
    check.errors.into_iter().next().map_or(Ok(()), Err)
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

struct Check<'a> {
    object: &'a Value,
    is_dumped: bool,
    errors: Vec<Problem>,
    warnings: &'a mut Vec<Problem>,
    unknown: Vec<UnknownField>,
}

impl Check<'_> {
    fn typed<T: DeserializeOwned>(&mut self) -> Result<T, Problem> {
        let (typed, unknown) = decode(self.object)?;
        self.unknown = unknown;
        Ok(typed)
    }

    fn kind(&mut self, kind: Kind) -> Result<(), Problem> {
        match kind {
            Kind::Pod => {
                let pod: core::Pod = self.typed()?;
                self.pod_spec("spec", &pod.spec.unwrap_or_default());
            }
            Kind::Node => {
                let node = self.typed()?;
                self.node(&node);
            }
            Kind::Claim => {
                let claim: core::PersistentVolumeClaim = self.typed()?;
                self.claim_spec("spec", &claim.spec.unwrap_or_default());
            }
            Kind::Volume => {
                let volume: core::PersistentVolume = self.typed()?;
                self.volume_spec(&volume.spec.unwrap_or_default());
            }
            Kind::StorageClass => {
                let class = self.typed()?;
                self.storage_class(&class);
            }
            Kind::StorageCapacity => {
                let capacity: csi::CSIStorageCapacity = self.typed()?;
                self.required("storageClassName", &capacity.storage_class_name);
                self.label_selector("nodeTopology", capacity.node_topology.as_ref());
            }
            Kind::DisruptionBudget => {
                let budget: policy::v1::PodDisruptionBudget = self.typed()?;
                self.label_selector("spec.selector", budget.spec.and_then(|spec| spec.selector).as_ref());
                self.count_or_percentage("spec.minAvailable");
                self.count_or_percentage("spec.maxUnavailable");
            }
            Kind::PriorityClass => {
                let class: scheduling::v1::PriorityClass = self.typed()?;
                self.one_of("preemptionPolicy", class.preemption_policy.as_deref(), PREEMPTION_POLICIES);
            }
            Kind::RuntimeClass => {
                let class: node::v1::RuntimeClass = self.typed()?;
                let scheduling = class.scheduling.unwrap_or_default();
                self.labels_to_match("scheduling.nodeSelector", scheduling.node_selector.as_ref());
                self.tolerations("scheduling", scheduling.tolerations.as_deref());
            }
            Kind::DeviceClass => {
                let class: resource::DeviceClass = self.typed()?;
                self.device_selectors("spec", class.spec.unwrap_or_default().selectors.as_deref());
            }
            Kind::DeviceTaintRule => {
                let rule: resource::DeviceTaintRule = self.typed()?;
                // Up to Kubernetes 1.34, a rule could select devices as a request does.
                let is_of_1_34 = |field: &str| {
                    matches!(field, "spec.deviceSelector.deviceClassName" | "spec.deviceSelector.selectors")
                };
                self.unknown.retain(|unknown| !is_of_1_34(&unknown.field));
                self.device_taint_effect("spec.taint.effect", &rule.spec.taint.effect);
            }
            Kind::ResourceClaim => {
                let claim: resource::ResourceClaim = self.typed()?;
                self.resource_claim_spec("spec", &claim.spec.unwrap_or_default());
            }
            Kind::ResourceClaimTemplate => {
                let template: resource::ResourceClaimTemplate = self.typed()?;
                self.resource_claim_spec("spec.spec", &template.spec.unwrap_or_default().spec.unwrap_or_default());
            }
            Kind::ResourceSlice => {
                let slice: resource::ResourceSlice = self.typed()?;
                self.resource_slice_spec(&slice.spec);
            }
            Kind::Deployment => self.typed::<apps::Deployment>().and_then(|_| self.workload(kind))?,
            Kind::ReplicaSet => self.typed::<apps::ReplicaSet>().and_then(|_| self.workload(kind))?,
            Kind::StatefulSet => self.typed::<apps::StatefulSet>().and_then(|_| self.workload(kind))?,
            Kind::DaemonSet => self.typed::<apps::DaemonSet>().and_then(|_| self.workload(kind))?,
            Kind::Job => self.typed::<batch::v1::Job>().and_then(|_| self.workload(kind))?,
            Kind::CronJob => self.typed::<batch::v1::CronJob>().and_then(|_| self.workload(kind))?,
            Kind::ResourceQuota => self.typed::<core::ResourceQuota>().map(drop)?,
            Kind::ReplicationController => {
                self.typed::<core::ReplicationController>().and_then(|_| self.workload(kind))?
            }
            Kind::Namespace => self.typed::<core::Namespace>().map(drop)?,
            Kind::Service => self.typed::<core::Service>().map(drop)?,
            Kind::LimitRange => self.typed::<core::LimitRange>().map(drop)?,
            Kind::CsiDriver => self.typed::<csi::CSIDriver>().map(drop)?,
            Kind::CsiNode => self.typed::<csi::CSINode>().map(drop)?,
            Kind::VolumeAttachment => self.typed::<csi::VolumeAttachment>().map(drop)?,
        }
        if !self.is_dumped {
            for (key, value) in entries(&self.object["metadata"]["labels"]) {
                if !is_label_key(key) || !is_label_value(text(value)) {
                    let field = format!("metadata.labels.{key}");
                    self.warnings.push(Problem::invalid(field, value.clone(), "a cluster would refuse this label"));
                }
            }
        }
        Ok(())
    }

    fn node(&mut self, node: &core::Node) {
        let taints = node.spec.as_ref().and_then(|spec| spec.taints.as_deref()).unwrap_or_default();
        let mut seen = std::collections::HashSet::new();
        for (index, taint) in taints.iter().enumerate() {
            let field = format!("spec.taints[{index}]");
            self.label_key(&format!("{field}.key"), &taint.key);
            self.label_value(&format!("{field}.value"), taint.value.as_deref().unwrap_or_default());
            self.one_of(&format!("{field}.effect"), Some(&taint.effect), EFFECTS);
            if !seen.insert((&taint.key, &taint.effect)) {
                self.invalid(&format!("{field}.key"), &*taint.key, "an earlier taint has the same key and effect");
            }
        }
        let status = node.status.as_ref();
        let offered = status.and_then(|status| status.allocatable.as_ref().or(status.capacity.as_ref()));
        if self.is_dumped {
            return;
        }
        if !offered.is_some_and(|offered| offered.contains_key("pods")) {
            let text = "not set, so the node takes no pods; a kubelet offers 110";
            self.warnings.push(Problem::at("status.allocatable.pods", text));
        }
        for name in offered.into_iter().flat_map(|offered| offered.keys()) {
            if let Some(known) = crate::closest(name, STANDARD_RESOURCES).filter(|known| known != name && name != "gpu")
            {
                let text = format!("unknown resource; did you mean {known:?}?");
                self.warnings.push(Problem::at(format!("status.allocatable.{name}"), text));
            }
        }
    }

    fn invalid(&mut self, field: &str, value: impl Into<Value>, text: impl Into<String>) {
        self.errors.push(Problem::invalid(field, value, text));
    }

    fn missing(&mut self, field: &str) {
        self.errors.push(Problem::at(field, "is required"));
    }

    fn required(&mut self, field: &str, value: &str) {
        if value.is_empty() {
            self.missing(field);
        }
    }

    fn one_of(&mut self, field: &str, value: Option<&str>, allowed: &[&str]) {
        if let Some(value) = value.filter(|value| !allowed.contains(value)) {
            self.invalid(field, value, format!("must be one of {}", allowed.join(", ")));
        }
    }

    /// Checks that the field is a count or a percentage. `field` is a path from the object's root.
    fn count_or_percentage(&mut self, field: &str) {
        let value = field.split('.').fold(self.object, |parent, key| &parent[key]);
        if !value.is_null() && count_or_share(value, 0, Rounding::Up).is_none() {
            self.invalid(field, value.clone(), "must be a whole number without quotes, or a percentage such as 25%");
        }
    }

    fn between(&mut self, field: &str, value: i32, least: i32, most: i32) {
        if most == i32::MAX && value < least {
            self.invalid(field, value, format!("must be at least {least}"));
        } else if !(least..=most).contains(&value) {
            self.invalid(field, value, format!("must be from {least} to {most}"));
        }
    }
}

/// The elements of a list that may be absent, each with its path.
fn indexed<'a, T>(parent: &'a str, name: &'a str, list: Option<&'a [T]>) -> impl Iterator<Item = (String, &'a T)> {
    list.into_iter().flatten().enumerate().map(move |(index, element)| (format!("{parent}.{name}[{index}]"), element))
}

/// The string unless it is empty, since the API server treats an empty string as absent.
fn stated(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}
