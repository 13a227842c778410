//! Validates what all workloads have in common: a count, a selector and a pod template.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;

use super::check::{Check, indexed};
use super::pod::check_pod_spec;
use super::selectors::check_label_selector;
use super::storage::check_claim_spec;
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

pub(super) fn check_workload(check: &mut Check, kind: Kind) -> Result<(), Problem> {
    let (path, raw) = match kind {
        Kind::CronJob => ("spec.jobTemplate.spec", check.object().pointer("/spec/jobTemplate/spec")),
        _ => ("spec", check.object().get("spec")),
    };
    let raw = raw.ok_or_else(|| Problem::at(path, "is required"))?;
    let (spec, _): (Spec, _) = decode(raw).map_err(|problem| problem.within(path))?;

    for (field, count) in [("replicas", spec.replicas), ("parallelism", spec.parallelism)] {
        let field = format!("{path}.{field}");
        check.between(&field, count.unwrap_or_default(), 0, i32::MAX);
        let count = count.and_then(|count| usize::try_from(count).ok()).unwrap_or_default();
        if let Err(problem) = limits::check_replicas(&field, count) {
            check.error(problem);
        }
    }
    check.between(&format!("{path}.completions"), spec.completions.unwrap_or_default(), 0, i32::MAX);
    check.between("spec.ordinals.start", spec.ordinals.start, 0, i32::MAX);
    check.one_of(&format!("{path}.completionMode"), spec.completion_mode.as_deref(), &["NonIndexed", "Indexed"]);
    match kind {
        Kind::Deployment => check_strategy(check, "strategy", &["RollingUpdate", "Recreate"]),
        Kind::StatefulSet => check_strategy(check, "updateStrategy", &["RollingUpdate", "OnDelete", "Recreate"]),
        Kind::DaemonSet => check_strategy(check, "updateStrategy", &["RollingUpdate", "OnDelete"]),
        _ => {}
    }

    if !matches!(kind, Kind::Job | Kind::CronJob | Kind::ReplicationController) {
        match raw.get("selector") {
            None => check.missing("spec.selector"),
            Some(selector) => {
                let (typed, _): (LabelSelector, _) = decode(selector)?;
                check_label_selector(check, "spec.selector", Some(&typed));
                if typed == LabelSelector::default() {
                    check.invalid("spec.selector", selector.clone(), "needs matchLabels or matchExpressions");
                } else if !matching::selects(selector, &raw["template"]["metadata"]["labels"]) {
                    check.invalid("spec.selector", selector.clone(), "does not match spec.template.metadata.labels");
                }
            }
        }
    }
    check_pod_spec(check, &format!("{path}.template.spec"), &spec.template.spec.unwrap_or_default());
    for (field, claim) in indexed("spec", "volumeClaimTemplates", Some(&spec.volume_claim_templates)) {
        check.required(&format!("{field}.metadata.name"), claim.metadata.name.as_deref().unwrap_or_default());
        check_claim_spec(check, &format!("{field}.spec"), &claim.spec.clone().unwrap_or_default());
    }
    Ok(())
}

fn check_strategy(check: &mut Check, field: &str, types: &[&str]) {
    let stated = check.object()["spec"][field]["type"].as_str().filter(|stated| !stated.is_empty());
    check.one_of(&format!("spec.{field}.type"), stated, types);
    check.count_or_percentage(&format!("spec.{field}.rollingUpdate.maxSurge"));
    check.count_or_percentage(&format!("spec.{field}.rollingUpdate.maxUnavailable"));
}
