//! `wasched plugin bench`: measures the time, fuel and memory of a component's hooks.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::anyhow;
use serde::Serialize;
use wasched_author::{Bench, Cost, FleetLimit, LARGEST_FLEET, fleet_limit};
use wasched_cluster::{Cluster, Object, Store};
use wasched_manifests::check_kinds;

use super::author::{ComponentArg, Limits, arguments};
use crate::exit::bad_input;
use crate::input::Input;
use crate::output::{Output, Table, amount, count, duration, percent, printable};

/// Measure the time, fuel and memory of each hook, against the budget
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Every call is a fresh one about all the nodes. The scheduler makes far fewer, since it reuses answers.

Examples:
  wasched plugin bench mine.wasm --nodes 5000 --args '{label: example.com/capacity, value: spot}'
  wasched plugin bench mine.wasm --nodes 5000 -f prices.yaml --kind ConfigMap
  wasched plugin bench mine.wasm -f dump.json --pod shop/cart")]
pub struct Args {
    #[command(flatten)]
    component: ComponentArg,
    /// The policy's arguments, as a map in YAML or JSON
    #[arg(long, value_name = "MAP", default_value = "{}", value_parser = arguments)]
    args: String,
    /// A further kind that the policy may read, as in its spec.kinds
    #[arg(long = "kind", value_name = "KIND.GROUP")]
    kinds: Vec<String>,
    /// The size of a made-up fleet [default: 5000, or none with -f]
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    nodes: Option<u32>,
    /// Manifests or a dump to use; with --nodes, they are added to the made-up fleet
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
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
    fleet_limit: Option<FleetLimit>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        check_kinds("--kind", &self.kinds).map_err(bad_input)?;
        let (mut cluster, pod, now) = self.cluster_and_pod()?;
        let tenant = self.limits.tenant.then(|| pod.namespace());
        let setup = self.limits.grants()?.setup(tenant, self.args, &self.kinds).map_err(bad_input)?;
        let path = self.component.path.display();
        let refuse = |failure| bad_input(format!("{path}: with --args '{}', it {failure}", printable(&setup.args)));
        let plugin = self.component.load()?.validate(&setup).map_err(refuse)?;

        let calls = self.calls.map(|calls| calls as usize);
        let hooks = Bench { plugin: &plugin, setup: &setup, cluster: &cluster, pod: &pod, now, calls }.run();
        let limit = fleet_limit(&plugin, &setup, &mut cluster, &pod, now);
        let hooks = hooks.map_err(|(hook, failure)| {
            let limit = limit.map(|limit| format!("\n{}", describe_limit(limit)));
            anyhow!("{path}: in {hook}, it {failure}{}", limit.unwrap_or_default())
        })?;
        let report = Report {
            nodes: cluster.node_count(),
            pod: pod.key().to_string(),
            fuel_budget: setup.budget.fuel,
            memory_budget: setup.budget.memory,
            hooks,
            fleet_limit: limit,
        };
        self.output.print(&report, || describe(&report))?;
        Ok(ExitCode::SUCCESS)
    }

    /// Returns the cluster to measure in, the pod to ask about, and the time that the plugin sees.
    fn cluster_and_pod(&self) -> anyhow::Result<(Cluster, Arc<Object>, i64)> {
        const USUAL_NODES: u32 = 5000;
        let mut given = Cluster::default();
        let mut named = None;
        let mut now = jiff::Timestamp::now().as_second();
        let nodes = self.nodes.or(self.files.is_empty().then_some(USUAL_NODES));
        let mut cluster = nodes.map(|nodes| wasched_author::fleet(nodes as usize));
        if !self.files.is_empty() {
            let snapshot = Input { files: self.files.clone(), ..Input::default() }.load()?;
            match &mut cluster {
                Some(fleet) => snapshot.world.objects().for_each(|object| fleet.put(object)),
                None => snapshot.warn_of_incomplete_input(),
            }
            named = self.pod.as_ref().map(|name| snapshot.find_pod(name)).transpose()?;
            now = snapshot.world.now;
            given = snapshot.world.cluster;
        }
        let first_pending = |cluster: &Cluster| cluster.pending_pods().into_iter().next();
        let pod = named.or_else(|| first_pending(&given)).or_else(|| first_pending(cluster.as_ref()?));
        let pod = pod.ok_or_else(|| bad_input("the input has no pending pod; name one to ask about with --pod"))?;
        Ok((cluster.unwrap_or(given), pod, now))
    }
}

fn describe_limit(limit: FleetLimit) -> String {
    let Some(resource) = limit.bound_by else {
        return format!("At this rate the budget holds beyond {}.", count(LARGEST_FLEET, "node"));
    };
    // The limit is only an estimate, so it is rounded down to two significant digits.
    let unit = 10_usize.pow(limit.nodes.checked_ilog10().unwrap_or(0).saturating_sub(1));
    format!("The budget holds up to about {}, where the {resource} runs out.", count(limit.nodes / unit * unit, "node"))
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
        "Pod {} against {}, with a budget of {} fuel and {} of memory for each call\n\n{table}{}",
        printable(&report.pod),
        count(report.nodes, "node"),
        fuel(report.fuel_budget),
        amount("memory", report.memory_budget as i64),
        report.fleet_limit.map(|limit| format!("\n{}\n", describe_limit(limit))).unwrap_or_default(),
    )
}

fn fuel(units: u64) -> String {
    let scale = [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|(size, _)| units as f64 >= *size);
    scale.map_or_else(|| units.to_string(), |(size, suffix)| format!("{:.1}{suffix}", units as f64 / size))
}
