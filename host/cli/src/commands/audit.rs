//! `wasched audit`.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use wasched_cluster::{Object, kind};
use wasched_engine::Scheduler;

use crate::failure;
use crate::input::Input;
use crate::outcome::IgnoredFailures;
use crate::output::{self, Output, Progress, Table, count};
use crate::rules::{Cycles, Rules};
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
    input: Input,
    #[command(flatten)]
    rules: Rules,
    #[command(flatten)]
    cycles: Cycles,
    #[command(flatten)]
    output: Output,
    /// Show every row of long tables
    #[arg(long)]
    all: bool,
    /// Exit with status 3 if any running pod would be refused
    #[arg(long, alias = "fail-on-violations")]
    fail_on_violation: bool,
}

#[derive(Default, Serialize)]
struct Report {
    /// One for each pod and each policy that refuses it, by pod.
    violations: Vec<Violation>,
    /// The same for policies in shadow mode.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    shadow_violations: Vec<Violation>,
    /// Both kinds, by workload and policy.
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
    /// How many of its running pods the policy refuses, and how many it has.
    refused: usize,
    running: usize,
    /// Those of the first pod.
    reasons: Vec<String>,
}

#[derive(Default, Serialize)]
struct Summary {
    /// The running pods that were judged.
    audited: usize,
    /// Those that some enforced policy refuses.
    refused: usize,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut snapshot = self.input.load()?;
        let mut scheduler = self.rules.scheduler(&mut snapshot, &[], &self.cycles)?;
        snapshot.warn_of_gaps();
        let report = audit(&mut scheduler, &mut snapshot.world)?;
        if report.summary.audited == 0 {
            output::warning("no pod is running, so there is nothing to audit; `wasched schedule` judges pending pods");
        }
        self.output.print(&report, || self.tables(&report))?;
        let fails = self.fail_on_violation && !report.violations.is_empty();
        Ok(if fails { failure::FINDINGS.into() } else { ExitCode::SUCCESS })
    }

    fn tables(&self, report: &Report) -> String {
        let plugin = |name: &str, is_shadow: bool| if is_shadow { format!("{name} (shadow)") } else { name.to_owned() };
        let mut parts = Vec::new();
        if !report.workloads.is_empty() {
            let mut pods = Table::new(["POD", "NODE", "REFUSED BY", "WHY"]).brief_unless(self.all);
            for (violations, is_shadow) in [(&report.violations, false), (&report.shadow_violations, true)] {
                for violation in violations {
                    let by = plugin(&violation.plugin, is_shadow);
                    pods.row([&violation.pod, &violation.node, &by, &violation.reasons.join(", ")]);
                }
            }
            let mut workloads = Table::new(["WORKLOAD", ">PODS", "REFUSED BY", "WHY"]).brief_unless(self.all);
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
    // Replicas that follow each other share most answers.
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
            for found in decision.outcome {
                by_plugin
                    .entry(found.plugin.clone())
                    .or_insert_with(|| of_workload(pod, &found, replicas.len()))
                    .refused += 1;
                let list = if found.is_shadow { &mut report.shadow_violations } else { &mut report.violations };
                let node = pod.node_name().unwrap_or_default().to_owned();
                list.push(Violation { pod: pod.key().to_string(), node, plugin: found.plugin, reasons: found.reasons });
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

/// Its namespace, name and kind.
fn workload_of(pod: &Object) -> (&str, &str, &str) {
    let (kind, name) = pod.workload();
    (pod.namespace(), name, kind)
}

/// With no pod counted yet.
fn of_workload(pod: &Object, found: &wasched_engine::Violation, running: usize) -> WorkloadViolation {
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
