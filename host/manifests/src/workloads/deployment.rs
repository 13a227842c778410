//! Deployments: a ReplicaSet for each revision of the template, and a rollout from the old ones to the newest.

use std::collections::HashMap;

use serde_json::{Value, json};
use wasched_cluster::Object;

use super::observed::{Observed, hash_label};
use super::plan::{Plan, Update, Workload};
use super::replica_set::{sort_for_deletion, surplus};
use super::revisions::{Revision, is_same_template, note_on_edits};
use crate::control_plane::{Mode, OldPod, Pace, PodMaker};
use crate::error::Problem;
use crate::kinds::Kind;
use crate::names;
use crate::templates::{from_template, owned_by, pod_of, template_hash};
use crate::values::{Rounding, count_or_share, name, namespace, text};

/// `deployment` may also be an Argo Rollout that has been given a Deployment's `strategy`.
pub(crate) fn plan(deployment: &Workload, observed: &Observed<'_>) -> Result<Plan, Problem> {
    let replicas = observed.replicas(deployment)?;
    let label = hash_label(&deployment.identity.kind).unwrap_or_default();
    let mut sets: Vec<Value> = observed.replica_sets_of(&deployment.identity).iter().map(|set| set.object()).collect();
    sets.sort_by(|left, right| {
        text(&right["metadata"]["creationTimestamp"]).cmp(text(&left["metadata"]["creationTimestamp"]))
    });
    let pods = observed.active_pods_of(&deployment.identity);
    // A paused Deployment starts no revision, but still scales the newest that it has.
    let is_paused = deployment.spec()["paused"] == true;
    if is_paused && sets.is_empty() && pods.is_empty() {
        return Ok(Plan::idle("it is paused"));
    }
    let never_rolls = is_paused || observed.mode == Mode::AsWritten;
    let is_current: HashMap<&str, bool> =
        sets.iter().map(|set| (name(set), never_rolls || is_current_set(deployment, set, label))).collect();
    let revision = match never_rolls {
        true => Revision::AllCurrent,
        false => Revision::of(deployment, observed, deployment.spec()["template"]["spec"].clone()),
    };
    let is_old =
        |pod: &Object| is_current.get(owner_name(pod)).map_or_else(|| revision.is_old(pod), |is_current| !is_current);
    let note = if sets.is_empty() { note_on_edits(deployment, &revision, &pods) } else { None };
    let (mut old, mut current): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| is_old(pod));
    let surplus = surplus(&mut current, replicas);
    let lacking = replicas - current.len();
    if lacking == 0 && old.is_empty() {
        return Ok(Plan { surplus, note, idle_because: is_paused.then_some("it is paused"), ..Plan::default() });
    }

    let stored = sets.iter().find(|set| is_current[name(set)]).cloned();
    let mut set = stored.unwrap_or_else(|| {
        let running_hash = current.iter().find_map(|pod| pod.labels().get(label));
        replica_set(
            &deployment.object,
            label,
            &running_hash.map_or_else(|| template_hash(&deployment.object), String::from),
        )
    });
    set["spec"]["replicas"] = replicas.into();
    if set["metadata"]["uid"].is_null() {
        set["metadata"]["uid"] = names::uid(Kind::ReplicaSet.name(), namespace(&set), name(&set)).into();
    }
    let pod = pod_of(&set);
    let maker = PodMaker::new(deployment.source("spec.template"), move |_| pod.clone().into());
    sort_for_deletion(&mut old);
    let update = Update {
        pace: pace(&deployment.spec()["strategy"], replicas),
        old: old.iter().map(|pod| OldPod { key: pod.key().clone(), slot: 0 }).collect(),
        current: current.iter().map(|pod| pod.key().clone()).collect(),
    };
    let at_once = if old.is_empty() { lacking } else { 0 };
    Ok(Plan {
        child: Some((Kind::ReplicaSet, set)),
        surplus,
        note,
        ..Plan::of(maker, vec![0; at_once]).updating(update)
    })
}

fn owner_name(pod: &Object) -> &str {
    pod.pod().controller.as_ref().map_or("", |owner| &owner.name)
}

fn is_current_set(deployment: &Workload, set: &Value, hash_label: &str) -> bool {
    let wanted = &deployment.spec()["template"];
    let mut stored = set["spec"]["template"].clone();
    if let Some(labels) = stored.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
        labels.remove(hash_label);
    }
    // In a dump both templates have their defaults, so a field that either lacks is a change.
    let has_defaults = deployment.is_dumped && !wanted["spec"]["dnsPolicy"].is_null();
    is_same_template(wanted, &stored) && (!has_defaults || is_same_template(&stored, wanted))
}

fn replica_set(deployment: &Value, hash_label: &str, hash: &str) -> Value {
    let mut selector = deployment["spec"]["selector"].clone();
    let mut template = deployment["spec"]["template"].clone();
    selector["matchLabels"][hash_label] = hash.into();
    template["metadata"]["labels"][hash_label] = hash.into();
    let set = json!({
        "metadata": {"labels": template["metadata"]["labels"]},
        "spec": {"selector": selector, "template": template},
    });
    let mut set = owned_by(from_template(Kind::ReplicaSet, &set, deployment), deployment);
    set["metadata"]["name"] = format!("{}-{hash}", name(deployment)).into();
    set
}

fn pace(strategy: &Value, replicas: usize) -> Pace {
    if strategy["type"] == "Recreate" {
        return Pace::Pooled { replicas, max_surge: 0, max_unavailable: replicas };
    }
    let bound = |field: &str, rounding| {
        let stated = strategy["rollingUpdate"].get(field).cloned().unwrap_or_else(|| "25%".into());
        count_or_share(&stated, replicas, rounding).unwrap_or_default()
    };
    let max_surge = bound("maxSurge", Rounding::Up);
    // With `maxSurge` and `maxUnavailable` both at zero, the rollout could never start.
    let max_unavailable = bound("maxUnavailable", Rounding::Down).max(usize::from(max_surge == 0));
    Pace::Pooled { replicas, max_surge, max_unavailable }
}
