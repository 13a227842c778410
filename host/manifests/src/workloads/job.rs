//! Plans the pods that a Job runs at one time, and one run of a CronJob.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use wasched_cluster::Object;

use super::observed::{Observed, has_ended};
use super::plan::{Plan, Workload};
use crate::control_plane::{PodMaker, Source};
use crate::error::Problem;
use crate::kinds::Kind;
use crate::templates::{from_template, owned_by, pod_of};
use crate::values::{count, default, name, namespace, text};
use crate::{limits, names};

const INDEX_KEY: &str = "batch.kubernetes.io/job-completion-index";

pub(super) fn plan(job: &Workload, observed: &Observed<'_>) -> Result<Plan, Problem> {
    plan_pods(&job.object, observed.pods_of(&job.identity), job.source("spec.template"))
}

/// A CronJob makes one run, unless the input is a dump that shows it keeping its own schedule.
pub(super) fn plan_run(cron_job: &Workload, observed: &Observed<'_>) -> Result<Plan, Problem> {
    if cron_job.spec()["suspend"] == true {
        return Ok(Plan::idle("it is suspended"));
    }
    if cron_job.is_dumped && observed.has_run_under_way(&cron_job.identity) {
        return Ok(Plan::default());
    }
    if cron_job.is_dumped && !observed.is_export() && !cron_job.object["status"]["lastScheduleTime"].is_null() {
        return Ok(Plan::unsimulated("it is between runs in this dump; to try one, remove its status"));
    }
    let owner = &cron_job.object;
    let mut job = owned_by(from_template(Kind::Job, &cron_job.spec()["jobTemplate"], owner), owner);
    job["metadata"]["name"] = format!("{}-next", name(owner)).into();
    job["metadata"]["uid"] = names::uid(Kind::Job.name(), namespace(&job), name(&job)).into();
    let plan = plan_pods(&job, &[], cron_job.source("spec.jobTemplate.spec.template"))?;
    Ok(Plan { child: Some((Kind::Job, job)), ..plan })
}

fn plan_pods(job: &Value, pods: &[&Arc<Object>], source: Source) -> Result<Plan, Problem> {
    let spec = &job["spec"];
    if spec["suspend"] == true {
        return Ok(Plan::idle("it is suspended"));
    }
    if spec["managedBy"].as_str().is_some_and(|manager| manager != "kubernetes.io/job-controller") {
        return Ok(Plan::idle("another controller manages it"));
    }
    let with_status = |field: &str, seen: usize| count(&job["status"][field]).unwrap_or_default().max(seen);
    let succeeded = with_status("succeeded", pods.iter().filter(|pod| pod.pod().succeeded).count());
    let failed = with_status("failed", pods.iter().filter(|pod| pod.pod().finished && !pod.pod().succeeded).count());
    let parallelism = limits::check_replicas("spec.parallelism", count(&spec["parallelism"]).unwrap_or(1))?;
    // Without `completions`, the first pod that succeeds ends the Job.
    let remaining = match count(&spec["completions"]) {
        Some(completions) => completions.saturating_sub(succeeded),
        None if succeeded > 0 => 0,
        None => parallelism,
    };
    // `backoffLimit` decides only without a `podFailurePolicy`, which may ignore failures, and without a
    // `backoffLimitPerIndex`, which lifts it.
    let counts_failures = spec["podFailurePolicy"].is_null() && spec["backoffLimitPerIndex"].is_null();
    let has_failed = counts_failures && failed > count(&spec["backoffLimit"]).unwrap_or(6);
    if has_failed || has_ended(job) || (succeeded > 0 && remaining == 0) {
        return Ok(Plan::idle("it has finished"));
    }

    let active = pods.iter().filter(|pod| pod.is_active()).count();
    let lacking = parallelism.min(remaining).saturating_sub(active);
    let slots = match spec["completionMode"] == "Indexed" {
        true => open_indexes(job, pods).take(lacking).collect(),
        false => vec![0; lacking],
    };
    let job = job.clone();
    Ok(Plan::of(PodMaker::new(source, move |index| job_pod(&job, index).into()), slots))
}

/// The indexes that have no pod and have neither completed nor failed, lowest first.
fn open_indexes(job: &Value, pods: &[&Arc<Object>]) -> impl Iterator<Item = usize> {
    let done =
        ["completedIndexes", "failedIndexes"].into_iter().flat_map(|field| text(&job["status"][field]).split(','));
    let done = done.filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some((first.parse::<usize>().ok()?, last.parse::<usize>().ok()?))
    });
    let holders = pods.iter().filter(|pod| pod.is_active() || pod.pod().succeeded);
    let held = holders.filter_map(|pod| pod.annotations().get(INDEX_KEY).or(pod.labels().get(INDEX_KEY))?.parse().ok());
    // The ranges of taken indexes, as a map from the first index to the last.
    let mut taken = BTreeMap::<usize, usize>::new();
    for (first, last) in held.map(|index| (index, index)).chain(done) {
        taken.entry(first).and_modify(|known| *known = last.max(*known)).or_insert(last);
    }
    let completions = count(&job["spec"]["completions"]).or(count(&job["spec"]["parallelism"])).unwrap_or(1);
    let mut next = 0;
    taken.into_iter().chain([(completions, completions)]).flat_map(move |(first, last)| {
        let gap = next..first.min(completions);
        next = last.saturating_add(1).max(next);
        gap
    })
}

/// A pod of a Job that has its name and uid. `index` counts only if the Job is indexed.
pub(crate) fn job_pod(job: &Value, index: usize) -> Value {
    let spec = &job["spec"];
    let mut pod = pod_of(job);
    if spec["manualSelector"] != true {
        for prefix in ["", "batch.kubernetes.io/"] {
            let labels = &mut pod["metadata"]["labels"];
            default(&mut labels[format!("{prefix}job-name")], name(job));
            default(&mut labels[format!("{prefix}controller-uid")], job["metadata"]["uid"].clone());
        }
    }
    if spec["completionMode"] == "Indexed" {
        pod["metadata"]["generateName"] = format!("{}-{index}-", name(job)).into();
        for field in ["labels", "annotations"] {
            pod["metadata"][field][INDEX_KEY] = index.to_string().into();
        }
    }
    pod
}
