//! The disruption controller: gives PodDisruptionBudgets their status.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use wasched_cluster::{Cluster, FieldError, Labels, Object, Selector, kind};

use super::api_server::ApiServer;
use crate::identity::Identity;
use crate::values::{Rounding, count, count_or_share};

/// The replicas that each workload of the input wants. The pods of a Deployment's ReplicaSets count under the
/// Deployment.
pub(crate) type Scales = HashMap<Identity, usize>;

/// A budget's selector, or `None` if it selects no pod. An empty selector matches every pod, as it does for evictions
/// but not for kube-scheduler.
pub fn budget_selector(budget: &Value) -> Option<Selector> {
    Selector::deserialize(budget["spec"].get("selector")?).ok()
}

/// Gives a status to each budget that has none, and a new one to those in the namespaces whose pods have `changed`.
pub(crate) fn update(
    cluster: &mut Cluster,
    api: &ApiServer,
    scales: &Scales,
    changed: &HashSet<Arc<str>>,
) -> Result<(), FieldError> {
    let mut updated = Vec::new();
    let mut pods_by_namespace = HashMap::new();
    for budget in cluster.objects(kind::DISRUPTION_BUDGET) {
        let json = budget.to_json();
        let is_dry_run = api.is_declared(budget) && is_blank(&json["status"]);
        let has_status = !json["status"]["disruptionsAllowed"].is_null() && !is_dry_run;
        if has_status && !changed.contains(budget.namespace()) {
            continue;
        }
        let by_labels =
            pods_by_namespace.entry(budget.namespace()).or_insert_with(|| pods_by_labels(cluster, budget.namespace()));
        let selector = budget_selector(&json);
        let selected = by_labels.iter().filter(|(labels, _)| selector.as_ref().is_some_and(|it| it.matches(labels)));
        let pods: Vec<&Object> = selected.flat_map(|(_, pods)| pods).copied().collect();
        updated.push(budget.with_field(&["status"], status(&json["spec"], &pods, api, scales))?);
    }
    for budget in updated {
        cluster.apply(budget);
    }
    Ok(())
}

/// `kubectl create --dry-run` writes a status of zeros into a manifest, which the API server drops.
fn is_blank(status: &Value) -> bool {
    ["currentHealthy", "desiredHealthy", "disruptionsAllowed", "expectedPods"].iter().all(|field| status[field] == 0)
}

fn pods_by_labels<'a>(cluster: &'a Cluster, namespace: &'a str) -> HashMap<&'a Labels, Vec<&'a Object>> {
    let mut pods = HashMap::<_, Vec<&Object>>::new();
    cluster.objects_in(kind::POD, namespace).for_each(|pod| pods.entry(pod.labels()).or_default().push(pod));
    pods
}

fn status(spec: &Value, pods: &[&Object], api: &ApiServer, scales: &Scales) -> Value {
    let healthy = pods.iter().filter(|pod| api.is_ready(pod)).count();
    let Some((expected, desired)) = expected_and_desired(spec, pods, scales) else {
        return json!({"disruptionsAllowed": 0});
    };
    let allowed = if expected == 0 { 0 } else { healthy.saturating_sub(desired) };
    json!({"currentHealthy": healthy, "desiredHealthy": desired, "disruptionsAllowed": allowed, "expectedPods": expected})
}

/// How many pods there should be, and how many of them must be healthy. `None` where the controller gives up.
fn expected_and_desired(spec: &Value, pods: &[&Object], scales: &Scales) -> Option<(usize, usize)> {
    let min_available = &spec["minAvailable"];
    let max_unavailable = &spec["maxUnavailable"];
    if !max_unavailable.is_null() {
        let expected = scale_of(pods, scales)?;
        Some((expected, expected.saturating_sub(count_or_share(max_unavailable, expected, Rounding::Up)?)))
    } else if min_available.is_string() {
        let expected = scale_of(pods, scales)?;
        Some((expected, count_or_share(min_available, expected, Rounding::Up)?))
    } else {
        Some(count(min_available).map_or((0, 0), |desired| (pods.len(), desired)))
    }
}

/// Sums the replicas of the pods' workloads. A workload that the input lacks is taken to want the pods that it has.
/// Returns `None` if a pod belongs to a DaemonSet, a Job or a node, which have no replicas.
fn scale_of(pods: &[&Object], scales: &Scales) -> Option<usize> {
    let mut active = HashMap::<Identity, usize>::new();
    for pod in pods.iter().filter(|pod| pod.pod().controller.is_some()) {
        let (kind, name) = pod.workload();
        if matches!(kind, kind::DAEMON_SET | kind::NODE | "Job.batch") {
            return None;
        }
        *active.entry(Identity::new(kind, pod.namespace(), name)).or_default() += usize::from(pod.is_active());
    }
    Some(active.iter().map(|(workload, active)| scales.get(workload).unwrap_or(active)).sum())
}
