//! `wasched plugin bench`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::anyhow;
use serde::Serialize;
use serde_json::Value;
use wasched_author::{Bench, Cost};
use wasched_cluster::{Cluster, Object};
use wasched_manifests::{check_kinds, parse_documents};
use wasched_sandbox::Setup;

use super::author::{Limits, Subject};
use crate::failure::bad_input;
use crate::input::Input;
use crate::output::{Output, Table, amount, count, duration, percent, printable};

/// Measure the time, fuel and memory of each hook, against the budget
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Every call is a fresh one about all the nodes. The scheduler makes far fewer, since it reuses answers.

Examples:
  wasched plugin bench mine.wasm --nodes 5000 --args '{label: example.com/capacity, value: spot}'
  wasched plugin bench mine.wasm -f dump.json --pod shop/cart")]
pub struct Args {
    #[command(flatten)]
    subject: Subject,
    /// The policy's arguments, as a map in YAML or JSON
    #[arg(long, value_name = "MAP", default_value = "{}", value_parser = arguments)]
    args: String,
    /// A further kind that the policy may read, as in its spec.kinds
    #[arg(long = "kind", value_name = "KIND.GROUP")]
    kinds: Vec<String>,
    /// The size of a made-up fleet
    #[arg(long, value_name = "NUMBER", default_value_t = 5000, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    nodes: u32,
    /// Manifests or a dump to use instead of a made-up fleet
    #[arg(short = 'f', long = "filename", value_name = "PATH", conflicts_with = "nodes")]
    files: Vec<PathBuf>,
    /// The pod to ask about [default: the first pending one]
    #[arg(long, value_name = "[NAMESPACE/]NAME", requires = "files")]
    pod: Option<String>,
    /// How often to call each hook after the first time [default: for about a second]
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    calls: Option<u32>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    limits: Limits,
}

#[derive(Serialize)]
struct Report {
    nodes: usize,
    pod: String,
    fuel_budget: u64,
    memory_budget: usize,
    hooks: Vec<Cost>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        check_kinds("--kind", &self.kinds).map_err(bad_input)?;
        let (cluster, pod, now) = self.scene()?;
        let plugin = self.subject.load()?;
        let mut setup = Setup { args: self.args, budget: self.limits.budget(), ..Setup::default() };
        setup.access.kinds.extend(self.kinds);
        let path = self.subject.path.display();
        plugin
            .validate(&setup)
            .map_err(|failure| bad_input(format!("{path}: with --args '{}', it {failure}", printable(&setup.args))))?;

        let calls = self.calls.map(|calls| calls as usize);
        let hooks = Bench { plugin: &plugin, setup: &setup, cluster: &cluster, pod: &pod, now, calls }.run();
        let report = Report {
            nodes: cluster.node_count(),
            pod: pod.key().to_string(),
            fuel_budget: setup.budget.fuel,
            memory_budget: setup.budget.memory,
            hooks: hooks.map_err(|(hook, failure)| anyhow!("{path}: in {hook}, it {failure}"))?,
        };
        self.output.print(&report, || describe(&report))?;
        Ok(ExitCode::SUCCESS)
    }

    fn scene(&self) -> anyhow::Result<(Cluster, Arc<Object>, i64)> {
        let (cluster, named, now) = if self.files.is_empty() {
            (wasched_author::fleet(self.nodes as usize), None, jiff::Timestamp::now().as_second())
        } else {
            let snapshot = Input { files: self.files.clone(), ..Input::default() }.load()?;
            let cluster = snapshot.cluster();
            snapshot.warn_of_gaps(&cluster);
            let named = self.pod.as_ref().map(|name| snapshot.find_pod(&cluster, name)).transpose()?;
            (cluster, named, snapshot.now)
        };
        let pod = named.or_else(|| cluster.pending_pods().into_iter().next());
        Ok((
            cluster,
            pod.ok_or_else(|| bad_input("the input has no pending pod; name one to ask about with --pod"))?,
            now,
        ))
    }
}

fn arguments(text: &str) -> Result<String, String> {
    match &parse_documents("--args", text.as_bytes()).map_err(|error| error.to_string())?[..] {
        [only] if matches!(only.value, Value::Object(_)) => Ok(only.value.to_string()),
        _ => Err("it must be a map, such as '{label: example.com/spot}'".into()),
    }
}

fn describe(report: &Report) -> String {
    let mut table = Table::new([
        "HOOK",
        ">MEDIAN",
        ">P99",
        ">FIRST",
        ">FUEL",
        ">OF BUDGET",
        ">MEMORY",
        ">OF BUDGET",
        "INDEPENDENT",
    ]);
    for cost in &report.hooks {
        table.row([
            cost.hook.to_owned(),
            duration(cost.median_seconds),
            duration(cost.p99_seconds),
            duration(cost.first_seconds),
            fuel(cost.fuel),
            percent(cost.fuel as f64 / report.fuel_budget as f64),
            amount("memory", cost.memory as i64),
            percent(cost.memory as f64 / report.memory_budget as f64),
            if cost.independent { "yes" } else { "no" }.to_owned(),
        ]);
    }
    format!(
        "Pod {} against {}, with a budget of {} fuel and {} of memory for each call\n\n{table}",
        printable(&report.pod),
        count(report.nodes, "node"),
        fuel(report.fuel_budget),
        amount("memory", report.memory_budget as i64),
    )
}

fn fuel(units: u64) -> String {
    let scale = [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|(size, _)| units as f64 >= *size);
    scale.map_or_else(|| units.to_string(), |(size, suffix)| format!("{:.1}{suffix}", units as f64 / size))
}
