//! `wasched audit`: lists the running pods that the policies would reject on their present nodes.
//!
//! A rule that counts pods rejects all the pods that together exceed its limit, since each pod is judged with the
//! others in place. The topology of a gang is not judged.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use wasched_cluster::{Object, kind};
use wasched_engine::Scheduler;

use super::offline_flags::OfflineFlags;
use crate::exit;
use crate::output::{self, Progress, Table, count};
use crate::pod_result::IgnoredFailures;
use crate::world::World;

/// List the running pods that would be refused where they are
///
/// Each pod is taken off its node, and every policy is asked whether it may come back, with all others in place. With
/// --plugin or --policy-dir, this shows what a new rule means for what already runs.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  wasched audit -f examples/clusters/running
  wasched audit -f cluster.json --policy-dir policies --fail-on-violation")]
pub struct Args {
    #[command(flatten)]
    flags: OfflineFlags,
    /// Exit with status 3 if any running pod would be refused
    #[arg(long, alias = "fail-on-violations")]
    fail_on_violation: bool,
}

#[derive(Default, Serialize)]
struct Report {
    /// One entry for each pod and each enforced policy that rejects it or fails on it, sorted by pod.
    violations: Vec<Violation>,
    /// Like `violations`, for the policies in shadow mode.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    shadow_violations: Vec<Violation>,
    /// The enforced and the shadow violations, grouped by workload and policy.
    workloads: Vec<WorkloadViolation>,
    summary: Summary,
}

#[derive(Serialize)]
struct Violation {
    pod: String,
    node: String,
    plugin: String,
    reasons: Vec<String>,
}

#[derive(Serialize)]
struct WorkloadViolation {
    kind: String,
    /// As `namespace/name`.
    workload: String,
    plugin: String,
    shadow: bool,
    /// How many of the workload's pods the policy rejects.
    refused: usize,
    /// How many running pods the workload has.
    running: usize,
    /// The reasons that the first rejected pod got.
    reasons: Vec<String>,
}

#[derive(Default, Serialize)]
struct Summary {
    /// How many running pods were judged.
    audited: usize,
    /// How many of the judged pods an enforced policy rejects.
    refused: usize,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (mut snapshot, mut scheduler) = self.flags.load()?;
        snapshot.warn_of_incomplete_input();
        let report = audit(&mut scheduler, &mut snapshot.world)?;
        if report.summary.audited == 0 {
            output::warning("no pod is running, so there is nothing to audit; `wasched schedule` judges pending pods");
        }
        self.flags.output.print(&report, || self.tables(&report))?;
        let fails = self.fail_on_violation && !report.violations.is_empty();
        Ok(if fails { exit::FINDINGS.into() } else { ExitCode::SUCCESS })
    }

    fn tables(&self, report: &Report) -> String {
        let plugin = |name: &str, is_shadow: bool| if is_shadow { format!("{name} (shadow)") } else { name.to_owned() };
        let mut parts = Vec::new();
        if !report.workloads.is_empty() {
            let mut pods = Table::new(["POD", "NODE", "REFUSED BY", "WHY"]).brief_unless(self.flags.all);
            for (violations, is_shadow) in [(&report.violations, false), (&report.shadow_violations, true)] {
                for violation in violations {
                    let by = plugin(&violation.plugin, is_shadow);
                    pods.row([&violation.pod, &violation.node, &by, &violation.reasons.join(", ")]);
                }
            }
            let mut workloads = Table::new(["WORKLOAD", ">PODS", "REFUSED BY", "WHY"]).brief_unless(self.flags.all);
            for found in &report.workloads {
                workloads.row([
                    format!("{} {}", found.kind, found.workload),
                    format!("{} of {}", found.refused, found.running),
                    plugin(&found.plugin, found.shadow),
                    found.reasons.join(", "),
                ]);
            }
            parts.extend([pods.to_string(), workloads.to_string()]);
        }
        let Summary { audited, refused } = report.summary;
        parts.push(format!("{refused} of {} would be refused where they are.\n", count(audited, "running pod")));
        parts.join("\n")
    }
}

fn audit(scheduler: &mut Scheduler, world: &mut World) -> anyhow::Result<Report> {
    let cluster = &mut world.cluster;
    // No scheduler has a say in where a static pod runs.
    let is_judged = |pod: &&Arc<Object>| {
        pod.is_running() && !pod.is_static() && pod.node_name().is_some_and(|node| cluster.row_of(node).is_some())
    };
    let mut pods: Vec<Arc<Object>> = cluster.objects(kind::POD).filter(is_judged).cloned().collect();
    let has_claims = |pod: &&mut Arc<Object>| !pod.pod().claims.is_empty();
    if cluster.objects(kind::CLAIM).next().is_none() && pods.iter_mut().any(|pod| has_claims(&pod)) {
        output::warning("the input holds no PersistentVolumeClaims, so pods are judged without their volumes");
        for pod in pods.iter_mut().filter(has_claims) {
            *pod = pod.with_field(&["spec", "volumes"], Value::Null)?.into();
        }
    }
    // The engine can reuse most answers when the replicas of a workload are judged one after another.
    pods.sort_by(|left, right| workload_of(left).cmp(&workload_of(right)));

    let mut report = Report::default();
    let mut progress = Progress::new("Auditing pods", Some(pods.len()));
    let mut ignored = IgnoredFailures::default();
    for replicas in pods.chunk_by(|left, right| workload_of(left) == workload_of(right)) {
        let mut by_plugin = BTreeMap::new();
        for pod in replicas {
            let decision = scheduler.audit(cluster, pod, world.now);
            ignored.warn(pod, &decision);
            report.summary.refused += usize::from(decision.outcome.iter().any(|found| !found.is_shadow));
            for violation in decision.outcome {
                let entry = by_plugin.entry(violation.plugin.clone());
                entry.or_insert_with(|| new_workload_violation(pod, &violation, replicas.len())).refused += 1;
                let list = if violation.is_shadow { &mut report.shadow_violations } else { &mut report.violations };
                list.push(Violation {
                    pod: pod.key().to_string(),
                    node: pod.node_name().unwrap_or_default().to_owned(),
                    plugin: violation.plugin,
                    reasons: violation.reasons,
                });
            }
            progress.advance();
        }
        report.workloads.extend(by_plugin.into_values());
    }
    report.summary.audited = pods.len();
    report.violations.sort_by(|left, right| left.pod.cmp(&right.pod));
    report.shadow_violations.sort_by(|left, right| left.pod.cmp(&right.pod));
    Ok(report)
}

/// The namespace, name and kind of the pod's workload.
fn workload_of(pod: &Object) -> (&str, &str, &str) {
    let (kind, name) = pod.workload();
    (pod.namespace(), name, kind)
}

/// Starts the entry for the pod's workload and the rejecting policy, with `refused` at zero.
fn new_workload_violation(pod: &Object, found: &wasched_engine::Violation, running: usize) -> WorkloadViolation {
    let (namespace, name, kind) = workload_of(pod);
    WorkloadViolation {
        kind: kind.split('.').next().unwrap_or(kind).to_owned(),
        workload: format!("{namespace}/{name}"),
        plugin: found.plugin.clone(),
        shadow: found.is_shadow,
        refused: 0,
        running,
        reasons: found.reasons.clone(),
    }
}
