//! Validates ResourceClaims, ResourceSlices and a pod's references to claims.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::api::resource::v1::{DeviceSelector, DeviceToleration, ResourceClaimSpec, ResourceSliceSpec};

use super::check::{Check, indexed, stated};
use super::selectors::check_node_selector;
use crate::error::Problem;

/// The API server's limits.
const MAX_REQUESTS: usize = 32;
const MAX_ALTERNATIVES: usize = 8;
const MAX_DEVICES: usize = 128;
const TAINT_EFFECTS: &[&str] = &["NoSchedule", "NoExecute", "None"];

pub(super) fn check_resource_claim_spec(check: &mut Check, parent: &str, spec: &ResourceClaimSpec) {
    let Some(devices) = &spec.devices else { return };
    let parent = format!("{parent}.devices");
    let requests = devices.requests.as_deref().unwrap_or_default();
    check_named_list(check, &format!("{parent}.requests"), requests.iter().map(|request| &request.name), MAX_REQUESTS);
    let mut names = HashSet::new();
    for (field, request) in indexed(&parent, "requests", Some(requests)) {
        let alternatives = request.first_available.as_deref().unwrap_or_default();
        check_exactly_one(
            check,
            &field,
            [("exactly", request.exactly.is_some()), ("firstAvailable", !alternatives.is_empty())],
        );
        names.insert(request.name.clone());
        if let Some(exact) = &request.exactly {
            let field = format!("{field}.exactly");
            check_amount(check, &field, &exact.device_class_name, stated(&exact.allocation_mode), exact.count);
            check_device_selectors(check, &field, exact.selectors.as_deref());
            check_device_tolerations(check, &field, exact.tolerations.as_deref());
        }
        let alternative_names = alternatives.iter().map(|alternative| &alternative.name);
        check_named_list(check, &format!("{field}.firstAvailable"), alternative_names, MAX_ALTERNATIVES);
        for (field, one) in indexed(&field, "firstAvailable", Some(alternatives)) {
            names.insert(format!("{}/{}", request.name, one.name));
            check_amount(check, &field, &one.device_class_name, stated(&one.allocation_mode), one.count);
            check_device_selectors(check, &field, one.selectors.as_deref());
            check_device_tolerations(check, &field, one.tolerations.as_deref());
        }
    }
    for (field, constraint) in indexed(&parent, "constraints", devices.constraints.as_deref()) {
        let attributes =
            [("matchAttribute", &constraint.match_attribute), ("distinctAttribute", &constraint.distinct_attribute)];
        check_exactly_one(check, &field, attributes.map(|(name, attribute)| (name, attribute.is_some())));
        for (name, attribute) in attributes {
            if let Some(attribute) = attribute.as_deref().filter(|attribute| !attribute.contains('/')) {
                check.invalid(&format!("{field}.{name}"), attribute, "needs its domain, as in gpu.example.com/model");
            }
        }
        for (field, request) in indexed(&field, "requests", constraint.requests.as_deref()) {
            if !names.contains(request) {
                check.invalid(&field, &**request, "the claim has no request of this name");
            }
        }
    }
}

fn check_amount(check: &mut Check, field: &str, class: &str, mode: Option<&str>, count: Option<i64>) {
    check.required(&format!("{field}.deviceClassName"), class);
    check.one_of(&format!("{field}.allocationMode"), mode, &["ExactCount", "All"]);
    match count {
        Some(count) if count < 0 => check.invalid(&format!("{field}.count"), count, "must be at least 1"),
        Some(count @ 1..) if mode == Some("All") => {
            check.invalid(&format!("{field}.count"), count, "cannot be set with allocationMode: All");
        }
        _ => {}
    }
}

pub(super) fn check_device_selectors(check: &mut Check, parent: &str, selectors: Option<&[DeviceSelector]>) {
    for (field, selector) in indexed(parent, "selectors", selectors) {
        check.required(&format!("{field}.cel.expression"), selector.cel.as_ref().map_or("", |cel| &cel.expression));
    }
}

fn check_device_tolerations(check: &mut Check, parent: &str, tolerations: Option<&[DeviceToleration]>) {
    for (field, toleration) in indexed(parent, "tolerations", tolerations) {
        check.one_of(&format!("{field}.operator"), stated(&toleration.operator), &["Equal", "Exists"]);
        check.one_of(&format!("{field}.effect"), stated(&toleration.effect), TAINT_EFFECTS);
    }
}

/// Checks the effect in a manifest only. A dump of a later Kubernetes may have new effects, which a scheduler must
/// ignore.
pub(super) fn check_device_taint_effect(check: &mut Check, field: &str, effect: &str) {
    if !check.is_dumped() {
        check.one_of(field, Some(effect), TAINT_EFFECTS);
    }
}

pub(super) fn check_resource_slice_spec(check: &mut Check, spec: &ResourceSliceSpec) {
    check.required("spec.driver", &spec.driver);
    check.required("spec.pool.name", &spec.pool.name);
    if spec.pool.resource_slice_count < 1 {
        check.invalid(
            "spec.pool.resourceSliceCount",
            spec.pool.resource_slice_count,
            "must be the number of the pool's slices",
        );
    }
    check_exactly_one(
        check,
        "spec",
        [
            ("nodeName", stated(&spec.node_name).is_some()),
            ("nodeSelector", spec.node_selector.is_some()),
            ("allNodes", spec.all_nodes == Some(true)),
            ("perDeviceNodeSelection", spec.per_device_node_selection == Some(true)),
        ],
    );
    if let Some(selector) = &spec.node_selector {
        check_node_selector(check, "spec.nodeSelector", selector);
    }
    let devices = spec.devices.as_deref().unwrap_or_default();
    check_named_list(check, "spec.devices", devices.iter().map(|device| &device.name), MAX_DEVICES);
    for (field, device) in indexed("spec", "devices", Some(devices)) {
        for (field, taint) in indexed(&field, "taints", device.taints.as_deref()) {
            check_device_taint_effect(check, &format!("{field}.effect"), &taint.effect);
        }
    }
}

pub(super) fn check_claims_of_pod(check: &mut Check, parent: &str, spec: &PodSpec) {
    let claims = spec.resource_claims.as_deref().unwrap_or_default();
    check_named_list(check, &format!("{parent}.resourceClaims"), claims.iter().map(|claim| &claim.name), usize::MAX);
    for (field, claim) in indexed(parent, "resourceClaims", Some(claims)) {
        let sources = [
            ("resourceClaimName", stated(&claim.resource_claim_name).is_some()),
            ("resourceClaimTemplateName", stated(&claim.resource_claim_template_name).is_some()),
        ];
        check_exactly_one(check, &field, sources);
    }
}

fn check_named_list<'a>(check: &mut Check, field: &str, names: impl ExactSizeIterator<Item = &'a String>, most: usize) {
    if names.len() > most {
        check.error(Problem::at(field, format!("has {} entries; the most is {most}", names.len())));
    }
    let mut seen = HashSet::new();
    for (index, name) in names.enumerate() {
        if name.is_empty() {
            check.missing(&format!("{field}[{index}].name"));
        } else if !seen.insert(name) {
            check.invalid(&format!("{field}[{index}].name"), &**name, "an earlier entry has this name");
        }
    }
}

fn check_exactly_one<const N: usize>(check: &mut Check, field: &str, choices: [(&str, bool); N]) {
    if choices.iter().filter(|(_, is_set)| *is_set).count() != 1 {
        let names = choices.map(|(name, _)| name).join(", ");
        check.error(Problem::at(field, format!("must have exactly one of {names}")));
    }
}
