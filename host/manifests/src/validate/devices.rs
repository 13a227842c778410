//! Validates ResourceClaims, ResourceSlices and a pod's references to claims.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::api::resource::v1::{DeviceSelector, DeviceToleration, ResourceClaimSpec, ResourceSliceSpec};

use super::{Check, indexed, stated};
use crate::error::Problem;

/// The API server's limits.
const MAX_REQUESTS: usize = 32;
const MAX_ALTERNATIVES: usize = 8;
const MAX_DEVICES: usize = 128;
const TAINT_EFFECTS: &[&str] = &["NoSchedule", "NoExecute", "None"];

impl Check<'_> {
    pub(super) fn resource_claim_spec(&mut self, parent: &str, spec: &ResourceClaimSpec) {
        let Some(devices) = &spec.devices else { return };
        let parent = format!("{parent}.devices");
        let requests = devices.requests.as_deref().unwrap_or_default();
        self.named_list(&format!("{parent}.requests"), requests.iter().map(|request| &request.name), MAX_REQUESTS);
        let mut names = HashSet::new();
        for (field, request) in indexed(&parent, "requests", Some(requests)) {
            let alternatives = request.first_available.as_deref().unwrap_or_default();
            self.exactly_one(
                &field,
                [("exactly", request.exactly.is_some()), ("firstAvailable", !alternatives.is_empty())],
            );
            names.insert(request.name.clone());
            if let Some(exact) = &request.exactly {
                let field = format!("{field}.exactly");
                self.amount(&field, &exact.device_class_name, stated(&exact.allocation_mode), exact.count);
                self.device_selectors(&field, exact.selectors.as_deref());
                self.device_tolerations(&field, exact.tolerations.as_deref());
            }
            let alternative_names = alternatives.iter().map(|alternative| &alternative.name);
            self.named_list(&format!("{field}.firstAvailable"), alternative_names, MAX_ALTERNATIVES);
            for (field, one) in indexed(&field, "firstAvailable", Some(alternatives)) {
                names.insert(format!("{}/{}", request.name, one.name));
                self.amount(&field, &one.device_class_name, stated(&one.allocation_mode), one.count);
                self.device_selectors(&field, one.selectors.as_deref());
                self.device_tolerations(&field, one.tolerations.as_deref());
            }
        }
        for (field, constraint) in indexed(&parent, "constraints", devices.constraints.as_deref()) {
            let attributes = [
                ("matchAttribute", &constraint.match_attribute),
                ("distinctAttribute", &constraint.distinct_attribute),
            ];
            self.exactly_one(&field, attributes.map(|(name, attribute)| (name, attribute.is_some())));
            for (name, attribute) in attributes {
                if let Some(attribute) = attribute.as_deref().filter(|attribute| !attribute.contains('/')) {
                    self.invalid(
                        &format!("{field}.{name}"),
                        attribute,
                        "needs its domain, as in gpu.example.com/model",
                    );
                }
            }
            for (field, request) in indexed(&field, "requests", constraint.requests.as_deref()) {
                if !names.contains(request) {
                    self.invalid(&field, &**request, "the claim has no request of this name");
                }
            }
        }
    }

    fn amount(&mut self, field: &str, class: &str, mode: Option<&str>, count: Option<i64>) {
        self.required(&format!("{field}.deviceClassName"), class);
        self.one_of(&format!("{field}.allocationMode"), mode, &["ExactCount", "All"]);
        match count {
            Some(count) if count < 0 => self.invalid(&format!("{field}.count"), count, "must be at least 1"),
            Some(count @ 1..) if mode == Some("All") => {
                self.invalid(&format!("{field}.count"), count, "cannot be set with allocationMode: All");
            }
            _ => {}
        }
    }

    pub(super) fn device_selectors(&mut self, parent: &str, selectors: Option<&[DeviceSelector]>) {
        for (field, selector) in indexed(parent, "selectors", selectors) {
            self.required(&format!("{field}.cel.expression"), selector.cel.as_ref().map_or("", |cel| &cel.expression));
        }
    }

    fn device_tolerations(&mut self, parent: &str, tolerations: Option<&[DeviceToleration]>) {
        for (field, toleration) in indexed(parent, "tolerations", tolerations) {
            self.one_of(&format!("{field}.operator"), stated(&toleration.operator), &["Equal", "Exists"]);
            self.one_of(&format!("{field}.effect"), stated(&toleration.effect), TAINT_EFFECTS);
        }
    }

    /// Checks the effect in a manifest only. A dump of a later Kubernetes may have new effects, which a scheduler must
    /// ignore.
    pub(super) fn device_taint_effect(&mut self, field: &str, effect: &str) {
        if !self.is_dumped {
            self.one_of(field, Some(effect), TAINT_EFFECTS);
        }
    }

    pub(super) fn resource_slice_spec(&mut self, spec: &ResourceSliceSpec) {
        self.required("spec.driver", &spec.driver);
        self.required("spec.pool.name", &spec.pool.name);
        if spec.pool.resource_slice_count < 1 {
            self.invalid(
                "spec.pool.resourceSliceCount",
                spec.pool.resource_slice_count,
                "must be the number of the pool's slices",
            );
        }
        self.exactly_one(
            "spec",
            [
                ("nodeName", stated(&spec.node_name).is_some()),
                ("nodeSelector", spec.node_selector.is_some()),
                ("allNodes", spec.all_nodes == Some(true)),
                ("perDeviceNodeSelection", spec.per_device_node_selection == Some(true)),
            ],
        );
        if let Some(selector) = &spec.node_selector {
            self.node_selector("spec.nodeSelector", selector);
        }
        let devices = spec.devices.as_deref().unwrap_or_default();
        self.named_list("spec.devices", devices.iter().map(|device| &device.name), MAX_DEVICES);
        for (field, device) in indexed("spec", "devices", Some(devices)) {
            for (field, taint) in indexed(&field, "taints", device.taints.as_deref()) {
                self.device_taint_effect(&format!("{field}.effect"), &taint.effect);
            }
        }
    }

    pub(super) fn claims_of_pod(&mut self, parent: &str, spec: &PodSpec) {
        let claims = spec.resource_claims.as_deref().unwrap_or_default();
        self.named_list(&format!("{parent}.resourceClaims"), claims.iter().map(|claim| &claim.name), usize::MAX);
        for (field, claim) in indexed(parent, "resourceClaims", Some(claims)) {
            let sources = [
                ("resourceClaimName", stated(&claim.resource_claim_name).is_some()),
                ("resourceClaimTemplateName", stated(&claim.resource_claim_template_name).is_some()),
            ];
            self.exactly_one(&field, sources);
        }
    }

    fn named_list<'a>(&mut self, field: &str, names: impl ExactSizeIterator<Item = &'a String>, most: usize) {
        if names.len() > most {
            self.errors.push(Problem::at(field, format!("has {} entries; the most is {most}", names.len())));
        }
        let mut seen = HashSet::new();
        for (index, name) in names.enumerate() {
            if name.is_empty() {
                self.missing(&format!("{field}[{index}].name"));
            } else if !seen.insert(name) {
                self.invalid(&format!("{field}[{index}].name"), &**name, "an earlier entry has this name");
            }
        }
    }

    fn exactly_one<const N: usize>(&mut self, field: &str, choices: [(&str, bool); N]) {
        if choices.iter().filter(|(_, is_set)| *is_set).count() != 1 {
            let names = choices.map(|(name, _)| name).join(", ");
            self.errors.push(Problem::at(field, format!("must have exactly one of {names}")));
        }
    }
}
