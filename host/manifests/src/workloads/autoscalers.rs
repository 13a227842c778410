//! Keeps a workload's replicas within the bounds of its HorizontalPodAutoscaler or KEDA ScaledObject. Load is not
//! known, so metrics are ignored.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;
use wasched_cluster::Cluster;

use crate::decode::decode;
use crate::error::Problem;
use crate::identity::Identity;
use crate::{kinds, limits};

const HORIZONTAL: &str = "HorizontalPodAutoscaler.autoscaling";
const KEDA: &str = "ScaledObject.keda.sh";
pub(crate) const KINDS: [&str; 2] = [HORIZONTAL, KEDA];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    scale_target_ref: Target,
    #[serde(alias = "minReplicaCount")]
    min_replicas: Option<u32>,
    #[serde(alias = "maxReplicaCount")]
    max_replicas: Option<u32>,
    idle_replica_count: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Target {
    kind: Option<String>,
    name: String,
}

#[derive(Clone, Copy)]
struct Bounds {
    least: usize,
    most: usize,
    /// Whether the bounds apply to a workload with zero replicas. They do not under a HorizontalPodAutoscaler, nor
    /// under KEDA if the workload may idle.
    wakes_from_zero: bool,
}

/// The bounds of each autoscaled workload, by its namespace, its kind without the group, and its name.
#[derive(Default)]
pub(crate) struct Autoscalers(HashMap<(String, String, String), Bounds>);

/// Refuses the manifest of an autoscaler whose bounds cannot be read. Any other object passes.
pub(crate) fn check(object: &Value) -> Result<(), Problem> {
    if kinds::is_dumped(object) || !KINDS.contains(&&*Identity::of(object).kind) {
        return Ok(());
    }
    let (spec, _) = decode::<Spec>(&object["spec"]).map_err(|problem| problem.within("spec"))?;
    limits::check_replicas("spec.minReplicas", spec.min_replicas.unwrap_or_default() as usize).map(drop)
}

impl Autoscalers {
    pub fn of(cluster: &Cluster) -> Self {
        let mut by_workload = HashMap::new();
        for autoscaler in KINDS.into_iter().flat_map(|kind| cluster.objects(kind)) {
            let Ok((spec, _)) = decode::<Spec>(&autoscaler.to_json()["spec"]) else { continue };
            let is_keda = autoscaler.kind() == KEDA;
            let annotation = |name: &str| autoscaler.annotations().get(&format!("autoscaling.keda.sh/{name}"));
            let pinned: Option<usize> = annotation("paused-replicas").and_then(|replicas| replicas.parse().ok());
            if pinned.is_none() && annotation("paused") == Some("true") {
                continue;
            }
            let bounds = Bounds {
                least: pinned.unwrap_or(spec.min_replicas.unwrap_or(if is_keda { 0 } else { 1 }) as usize),
                most: pinned.or(spec.max_replicas.map(|most| most as usize)).unwrap_or(usize::MAX),
                wakes_from_zero: is_keda && (pinned.is_some() || spec.idle_replica_count.is_none()),
            };
            let Target { kind, name } = spec.scale_target_ref;
            let kind = kind.unwrap_or_else(|| "Deployment".to_owned());
            by_workload.insert((autoscaler.namespace().to_owned(), kind, name), bounds);
        }
        Self(by_workload)
    }

    /// The replicas that a workload ends up with. Its manifest has `stated`, and it had `running` before the manifest
    /// was applied.
    pub fn scale(&self, workload: &Identity, stated: usize, running: usize) -> usize {
        let kind = workload.kind.split('.').next().unwrap_or_default();
        let target = (workload.key.namespace.to_string(), kind.to_owned(), workload.key.name.to_string());
        match self.0.get(&target) {
            // Assume that the load is unchanged, so that the autoscaler scales back up to the running replicas.
            Some(bounds) if stated > 0 || bounds.wakes_from_zero => {
                stated.max(running).min(bounds.most).max(bounds.least)
            }
            _ => stated,
        }
    }
}
