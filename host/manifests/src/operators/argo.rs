//! Argo Rollouts, which are planned as Deployments. Their steps and analyses are taken to pass.

use serde_json::{Value, json};

use super::resource::Resource;
use crate::error::Problem;
use crate::identity::Identity;
use crate::kinds::Kind;
use crate::validate;
use crate::values::{drop_nulls, text};
use crate::workloads::{DEPLOYMENT, Observed, Plan, Workload, deployment};

pub(super) fn plan(rollout: &Resource<'_>, observed: &Observed<'_>) -> Result<Plan, Problem> {
    let Workload { identity, origin, is_dumped, .. } = rollout.workload;
    if *is_dumped && !observed.replica_sets_of(identity).is_empty() {
        return Ok(Plan::default());
    }
    let own = rollout.spec().value;
    let referenced = Identity::new(DEPLOYMENT, &identity.key.namespace, text(&own["workloadRef"]["name"]));
    let with_template = match observed.input(&referenced) {
        _ if !own["template"].is_null() => own.clone(),
        Some(deployment) => deployment.object()["spec"].take(),
        None => return Ok(Plan::unsimulated("the Deployment of its workloadRef is not in the input")),
    };
    let mut spec = json!({
        "replicas": own["replicas"],
        "paused": own["paused"],
        "selector": own.get("selector").unwrap_or(&with_template["selector"]),
        "template": with_template["template"],
        "strategy": {"rollingUpdate": bounds(&own["strategy"])},
    });
    drop_nulls(&mut spec);
    let as_deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {}, "spec": spec});
    validate::check(Kind::Deployment, &as_deployment, &mut rollout.warnings.borrow_mut())?;

    let mut object = rollout.object().clone();
    object["spec"] = spec;
    let workload = Workload {
        kind: Some(Kind::Deployment),
        identity: identity.clone(),
        object,
        origin: origin.clone(),
        is_dumped: *is_dumped,
        running: rollout.workload.running.clone().filter(|running| !running["spec"]["template"].is_null()),
    };
    deployment::plan(&workload, observed)
}

/// Translates a Rollout's strategy into a Deployment's `rollingUpdate`. With blue-green, or a canary whose traffic is
/// routed, all old pods stay until all new pods are ready.
fn bounds(strategy: &Value) -> Value {
    let canary = &strategy["canary"];
    let is_routed = !canary["trafficRouting"].is_null() && canary["dynamicStableScale"] != true;
    if is_routed || !strategy["blueGreen"].is_null() {
        return json!({"maxSurge": "100%", "maxUnavailable": 0});
    }
    json!({"maxSurge": canary["maxSurge"], "maxUnavailable": canary["maxUnavailable"]})
}
