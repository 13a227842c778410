//! StatefulSets: a pod and its claims for each ordinal.

use serde_json::{Value, json};
use wasched_cluster::{Key, Object, kind};

use super::observed::Observed;
use super::plan::{Plan, Update, Workload};
use super::revisions::{Revision, note_on_edits};
use crate::control_plane::{NewPod, OldPod, Pace, PodMaker};
use crate::error::Problem;
use crate::kinds::Kind;
use crate::templates::{from_template, pod_of, template_hash};
use crate::values::{Rounding, count, count_or_share, entries, list, name};

pub(super) fn plan(set: &Workload, observed: &Observed<'_>) -> Result<Plan, Problem> {
    let spec = set.spec();
    let replicas = observed.replicas(set)?;
    let first = count(&spec["ordinals"]["start"]).unwrap_or_default();
    let ordinals = first..first + replicas;
    let owned = observed.active_pods_of(&set.identity);
    let is_surplus = |pod: &Object| ordinal_of(pod, &set.object).is_some_and(|ordinal| !ordinals.contains(&ordinal));
    let mut surplus: Vec<Key> = owned.iter().filter(|pod| is_surplus(pod)).map(|pod| pod.key().clone()).collect();

    let revision = Revision::of(set, observed, common_spec(spec));
    let strategy = &spec["updateStrategy"];
    let partition = count(&strategy["rollingUpdate"]["partition"]).unwrap_or_default();
    let mut lacking = Vec::new();
    let mut old = Vec::new();
    let mut current = Vec::new();
    for ordinal in ordinals.clone() {
        let key = Key::new(&set.identity.key.namespace, &format!("{}-{ordinal}", name(&set.object)));
        match observed.cluster.get(kind::POD, &key) {
            None => lacking.push(ordinal),
            Some(pod) if !pod.is_active() => {
                surplus.push(key);
                lacking.push(ordinal);
            }
            Some(pod) if pod.pod().controller.is_none() => {}
            Some(pod) if ordinal - first >= partition && revision.is_old(pod) => {
                old.push(OldPod { key, slot: ordinal })
            }
            Some(_) => current.push(key),
        }
    }
    old.reverse();

    let mut note = note_on_edits(set, &revision, &owned);
    let outdated = if strategy["type"] == "OnDelete" { std::mem::take(&mut old) } else { Vec::new() };
    if !outdated.is_empty() && !set.is_dumped {
        note = Some("its strategy is OnDelete, so its pods keep the old template".to_owned());
    }
    let max_unavailable = match strategy["type"] == "Recreate" {
        true => replicas,
        false => count_or_share(&strategy["rollingUpdate"]["maxUnavailable"], replicas, Rounding::Down).unwrap_or(1),
    };
    let waits_for_old_pods = spec["podManagementPolicy"] != "Parallel" && strategy["type"] != "Recreate";
    let pace = Pace::OldFirst { max_unavailable: max_unavailable.max(1), waits_for_old_pods };
    let [newest, previous] =
        [&set.object, set.running.as_ref().unwrap_or(&set.object)].map(|set| (set.clone(), template_hash(set)));
    let maker = PodMaker::new(set.source("spec.template"), move |ordinal| {
        let (set, hash) = if ordinal - first < partition { &previous } else { &newest };
        pod_and_claims(set, hash, ordinal)
    });
    let mut plan = Plan::of(maker, lacking).updating(Update { pace, old, current });
    plan.batches[0].outdated = outdated;
    Ok(Plan { surplus, note, ..plan })
}

fn ordinal_of(pod: &Object, set: &Value) -> Option<usize> {
    pod.name().strip_prefix(name(set))?.strip_prefix('-')?.parse().ok()
}

/// The template's spec, without the volumes that claims take the place of.
fn common_spec(set_spec: &Value) -> Value {
    let mut spec = set_spec["template"]["spec"].clone();
    let templates = list(&set_spec["volumeClaimTemplates"]);
    if let Some(volumes) = spec.get_mut("volumes").and_then(Value::as_array_mut) {
        volumes.retain(|volume| templates.iter().all(|template| volume["name"] != name(template)));
    }
    spec
}

fn pod_and_claims(set: &Value, hash: &str, ordinal: usize) -> NewPod {
    let spec = &set["spec"];
    let pod_name = format!("{}-{ordinal}", name(set));
    let mut pod = pod_of(set);
    pod["spec"] = common_spec(spec);
    pod["metadata"]["name"] = pod_name.as_str().into();
    let labels = &mut pod["metadata"]["labels"];
    labels["controller-revision-hash"] = format!("{}-{hash}", name(set)).into();
    labels["statefulset.kubernetes.io/pod-name"] = pod_name.as_str().into();
    labels["apps.kubernetes.io/pod-index"] = ordinal.to_string().into();

    let mut claims = Vec::new();
    let mut volumes = Vec::new();
    for template in list(&spec["volumeClaimTemplates"]) {
        let claim_name = format!("{}-{pod_name}", name(template));
        volumes.push(json!({"name": name(template), "persistentVolumeClaim": {"claimName": claim_name}}));
        let mut claim = from_template(Kind::Claim, template, set);
        claim["metadata"]["name"] = claim_name.into();
        for (key, value) in entries(&spec["selector"]["matchLabels"]) {
            claim["metadata"]["labels"][key] = value.clone();
        }
        claims.push(claim);
    }
    if !claims.is_empty() {
        volumes.extend_from_slice(list(&pod["spec"]["volumes"]));
        pod["spec"]["volumes"] = volumes.into();
    }
    NewPod { pod, claims }
}
