//! Validates PersistentVolumeClaims, PersistentVolumes and StorageClasses.

use k8s_openapi::api::core::v1::{PersistentVolumeClaimSpec, PersistentVolumeSpec};
use k8s_openapi::api::storage::v1::StorageClass;

use super::check::{Check, indexed};
use super::selectors::{check_label_key, check_label_selector, check_node_selector};

const ACCESS_MODES: &[&str] = &["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"];

pub(super) fn check_claim_spec(check: &mut Check, field: &str, spec: &PersistentVolumeClaimSpec) {
    check_modes(check, field, spec.access_modes.as_deref(), spec.volume_mode.as_deref());
    check_label_selector(check, &format!("{field}.selector"), spec.selector.as_ref());
    let requests = spec.resources.as_ref().and_then(|resources| resources.requests.as_ref());
    if !requests.is_some_and(|requests| requests.contains_key("storage")) {
        check.missing(&format!("{field}.resources.requests.storage"));
    }
}

pub(super) fn check_volume_spec(check: &mut Check, spec: &PersistentVolumeSpec) {
    check_modes(check, "spec", spec.access_modes.as_deref(), spec.volume_mode.as_deref());
    if !spec.capacity.as_ref().is_some_and(|capacity| capacity.contains_key("storage")) {
        check.missing("spec.capacity.storage");
    }
    match spec.node_affinity.as_ref().map(|affinity| &affinity.required) {
        Some(Some(selector)) => check_node_selector(check, "spec.nodeAffinity.required", selector),
        Some(None) => check.missing("spec.nodeAffinity.required"),
        None => {}
    }
}

fn check_modes(check: &mut Check, parent: &str, access_modes: Option<&[String]>, volume_mode: Option<&str>) {
    for (field, mode) in indexed(parent, "accessModes", access_modes) {
        check.one_of(&field, Some(mode), ACCESS_MODES);
    }
    check.one_of(&format!("{parent}.volumeMode"), volume_mode, &["Filesystem", "Block"]);
}

pub(super) fn check_storage_class(check: &mut Check, class: &StorageClass) {
    check.required("provisioner", &class.provisioner);
    check.one_of("volumeBindingMode", class.volume_binding_mode.as_deref(), &["Immediate", "WaitForFirstConsumer"]);
    for (index, term) in class.allowed_topologies.iter().flatten().enumerate() {
        let parent = format!("allowedTopologies[{index}]");
        for (field, expression) in indexed(&parent, "matchLabelExpressions", term.match_label_expressions.as_deref()) {
            check_label_key(check, &format!("{field}.key"), &expression.key);
            if expression.values.is_empty() {
                check.missing(&format!("{field}.values"));
            }
        }
    }
}
