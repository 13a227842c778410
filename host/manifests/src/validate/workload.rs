//! What all workloads have in common: a count, a selector and a pod template.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;

use super::{Check, indexed};
use crate::decode::decode;
use crate::error::Problem;
use crate::kinds::Kind;
use crate::{limits, matching};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<i32>,
    parallelism: Option<i32>,
    completions: Option<i32>,
    completion_mode: Option<String>,
    ordinals: Ordinals,
    template: PodTemplateSpec,
    volume_claim_templates: Vec<PersistentVolumeClaim>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: i32,
}

impl Check<'_> {
    pub(super) fn workload(&mut self, kind: Kind) -> Result<(), Problem> {
        let raw = self.object.get("spec").ok_or_else(|| Problem::at("spec", "is required"))?;
        let (spec, _): (Spec, _) = decode(raw).map_err(|problem| problem.within("spec"))?;

        for (field, count) in [("spec.replicas", spec.replicas), ("spec.parallelism", spec.parallelism)] {
            let count = count.unwrap_or_default();
            self.between(field, count, 0, i32::MAX);
            if !self.is_live && count > limits::REPLICAS {
                self.invalid(field, count, format!("is above the limit of {} pods for one workload", limits::REPLICAS));
            }
        }
        self.between("spec.completions", spec.completions.unwrap_or_default(), 0, i32::MAX);
        self.between("spec.ordinals.start", spec.ordinals.start, 0, i32::MAX);
        self.one_of("spec.completionMode", spec.completion_mode.as_deref(), &["NonIndexed", "Indexed"]);

        if !matches!(kind, Kind::Job | Kind::ReplicationController) {
            match raw.get("selector") {
                None => self.missing("spec.selector"),
                Some(selector) => {
                    let (typed, _): (LabelSelector, _) = decode(selector)?;
                    self.label_selector("spec.selector", Some(&typed));
                    if typed == LabelSelector::default() {
                        self.invalid("spec.selector", selector.clone(), "needs matchLabels or matchExpressions");
                    } else if !matching::selects(selector, &raw["template"]["metadata"]["labels"]) {
                        self.invalid("spec.selector", selector.clone(), "does not match spec.template.metadata.labels");
                    }
                }
            }
        }
        self.pod_spec("spec.template.spec", &spec.template.spec.unwrap_or_default());
        for (field, claim) in indexed("spec", "volumeClaimTemplates", Some(&spec.volume_claim_templates)) {
            self.required(&format!("{field}.metadata.name"), claim.metadata.name.as_deref().unwrap_or_default());
            self.claim_spec(&format!("{field}.spec"), &claim.spec.clone().unwrap_or_default());
        }
        Ok(())
    }
}
