//! What Kubernetes' own workload controllers would do, given the pods that there are. Nothing here writes to the cluster.

pub(crate) mod autoscalers;
mod daemon_set;
pub(crate) mod deployment;
pub(crate) mod job;
mod observed;
mod plan;
mod replica_set;
mod revisions;
mod size_estimate;
mod stateful_set;

pub use self::daemon_set::{daemon_follows_to, daemon_models};
pub(crate) use self::observed::{ARGO_ROLLOUT, DEPLOYMENT, Observed};
pub(crate) use self::plan::{Batch, Plan, Update, Workload};
pub(crate) use self::size_estimate::SizeEstimate;
use crate::error::Problem;
use crate::kinds::Kind;
use crate::values::list;

pub(crate) fn plan(workload: &Workload, observed: &Observed<'_>) -> Result<Plan, Problem> {
    let spec = workload.spec();
    let template =
        if workload.kind == Some(Kind::CronJob) { &spec["jobTemplate"]["spec"]["template"] } else { &spec["template"] };
    if !workload.object["metadata"]["deletionTimestamp"].is_null() {
        return Ok(Plan::idle("it is being deleted"));
    }
    // Only a dump's workload can lack containers here, and validation has warned of it.
    if list(&template["spec"]["containers"]).is_empty() {
        return Ok(Plan::default());
    }
    let mut plan = match workload.kind {
        Some(Kind::Deployment) => deployment::plan(workload, observed)?,
        Some(Kind::StatefulSet) => stateful_set::plan(workload, observed)?,
        Some(Kind::DaemonSet) => daemon_set::plan(workload, observed),
        Some(Kind::Job) => job::plan(workload, observed)?,
        Some(Kind::CronJob) => job::plan_run(workload, observed)?,
        _ => replica_set::plan(workload, observed)?,
    };
    let is_deployments_set = observed.deployment_of(&workload.identity).is_some();
    if plan.pod_count() == 0 && plan.idle_because.is_none() && !is_deployments_set {
        let why = match observed.active_pods_of(&workload.identity).is_empty() {
            true => "it wants none",
            false => "it has all that it wants",
        };
        plan.idle_because = Some(why);
    }
    Ok(plan)
}
