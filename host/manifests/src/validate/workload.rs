//! Validates what all workloads have in common: a count, a selector and a pod template.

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
        let (path, raw) = match kind {
            Kind::CronJob => ("spec.jobTemplate.spec", self.object.pointer("/spec/jobTemplate/spec")),
            _ => ("spec", self.object.get("spec")),
        };
        let raw = raw.ok_or_else(|| Problem::at(path, "is required"))?;
        let (spec, _): (Spec, _) = decode(raw).map_err(|problem| problem.within(path))?;

        for (field, count) in [("replicas", spec.replicas), ("parallelism", spec.parallelism)] {
            let field = format!("{path}.{field}");
            self.between(&field, count.unwrap_or_default(), 0, i32::MAX);
            let count = count.and_then(|count| usize::try_from(count).ok()).unwrap_or_default();
            self.errors.extend(limits::check_replicas(&field, count).err());
        }
        self.between(&format!("{path}.completions"), spec.completions.unwrap_or_default(), 0, i32::MAX);
        self.between("spec.ordinals.start", spec.ordinals.start, 0, i32::MAX);
        self.one_of(&format!("{path}.completionMode"), spec.completion_mode.as_deref(), &["NonIndexed", "Indexed"]);
        match kind {
            Kind::Deployment => self.strategy("strategy", &["RollingUpdate", "Recreate"]),
            Kind::StatefulSet => self.strategy("updateStrategy", &["RollingUpdate", "OnDelete", "Recreate"]),
            Kind::DaemonSet => self.strategy("updateStrategy", &["RollingUpdate", "OnDelete"]),
            _ => {}
        }

        if !matches!(kind, Kind::Job | Kind::CronJob | Kind::ReplicationController) {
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
        self.pod_spec(&format!("{path}.template.spec"), &spec.template.spec.unwrap_or_default());
        for (field, claim) in indexed("spec", "volumeClaimTemplates", Some(&spec.volume_claim_templates)) {
            self.required(&format!("{field}.metadata.name"), claim.metadata.name.as_deref().unwrap_or_default());
            self.claim_spec(&format!("{field}.spec"), &claim.spec.clone().unwrap_or_default());
        }
        Ok(())
    }

    fn strategy(&mut self, field: &str, types: &[&str]) {
        let stated = self.object["spec"][field]["type"].as_str().filter(|stated| !stated.is_empty());
        self.one_of(&format!("spec.{field}.type"), stated, types);
        self.count_or_percentage(&format!("spec.{field}.rollingUpdate.maxSurge"));
        self.count_or_percentage(&format!("spec.{field}.rollingUpdate.maxUnavailable"));
    }
}
