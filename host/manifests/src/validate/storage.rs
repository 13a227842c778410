//! Validates PersistentVolumeClaims, PersistentVolumes and StorageClasses.

use k8s_openapi::api::core::v1::{PersistentVolumeClaimSpec, PersistentVolumeSpec};
use k8s_openapi::api::storage::v1::StorageClass;

use super::{Check, indexed};

const ACCESS_MODES: &[&str] = &["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"];

impl Check<'_> {
    pub(super) fn claim_spec(&mut self, field: &str, spec: &PersistentVolumeClaimSpec) {
        self.modes(field, spec.access_modes.as_deref(), spec.volume_mode.as_deref());
        self.label_selector(&format!("{field}.selector"), spec.selector.as_ref());
        let requests = spec.resources.as_ref().and_then(|resources| resources.requests.as_ref());
        if !requests.is_some_and(|requests| requests.contains_key("storage")) {
            self.missing(&format!("{field}.resources.requests.storage"));
        }
    }

    pub(super) fn volume_spec(&mut self, spec: &PersistentVolumeSpec) {
        self.modes("spec", spec.access_modes.as_deref(), spec.volume_mode.as_deref());
        if !spec.capacity.as_ref().is_some_and(|capacity| capacity.contains_key("storage")) {
            self.missing("spec.capacity.storage");
        }
        match spec.node_affinity.as_ref().map(|affinity| &affinity.required) {
            Some(Some(selector)) => self.node_selector("spec.nodeAffinity.required", selector),
            Some(None) => self.missing("spec.nodeAffinity.required"),
            None => {}
        }
    }

    fn modes(&mut self, parent: &str, access_modes: Option<&[String]>, volume_mode: Option<&str>) {
        for (field, mode) in indexed(parent, "accessModes", access_modes) {
            self.one_of(&field, Some(mode), ACCESS_MODES);
        }
        self.one_of(&format!("{parent}.volumeMode"), volume_mode, &["Filesystem", "Block"]);
    }

    pub(super) fn storage_class(&mut self, class: &StorageClass) {
        self.required("provisioner", &class.provisioner);
        self.one_of("volumeBindingMode", class.volume_binding_mode.as_deref(), &["Immediate", "WaitForFirstConsumer"]);
        for (index, term) in class.allowed_topologies.iter().flatten().enumerate() {
            let parent = format!("allowedTopologies[{index}]");
            for (field, expression) in
                indexed(&parent, "matchLabelExpressions", term.match_label_expressions.as_deref())
            {
                self.label_key(&format!("{field}.key"), &expression.key);
                if expression.values.is_empty() {
                    self.missing(&format!("{field}.values"));
                }
            }
        }
    }
}
