//! `wasched explain`.

mod trace;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::process::ExitCode;

use serde::Serialize;
use wasched_cluster::{Cluster, Object, kind};
use wasched_driver::queue_order;
use wasched_engine::{Explanation, NodeReport, Nomination, Outcome, Pending, Scheduler};

use self::trace::Call;
use crate::input::Input;
use crate::outcome::{IgnoredFailures, PodResult, names};
use crate::output::{self, Output, Table, count, printable};
use crate::rules::{Cycles, Rules};
use crate::simulate;

/// Show each node's verdict and scores for one pod, against the cluster as it stands
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  wasched explain shop/recommender -f examples/clusters/shop
  wasched explain web -n shop -f cluster.json -f web.yaml -o json
  wasched explain web -f cluster.json -f policy.yaml --trace=my-policy")]
pub struct Args {
    /// A pod, or a workload to take a pod of. One that has a node is judged as if it had none
    #[arg(value_name = "[NAMESPACE/]POD")]
    pod: String,
    /// First place the pending pods that are ahead of it in the queue, as `schedule` does
    #[arg(long)]
    after_pending: bool,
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
    /// List each plugin's reads with their answers; --trace=NAME lists one plugin's
    #[arg(long, value_name = "PLUGIN", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    trace: Option<String>,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    result: PodResult,
    feasible: Vec<&'a str>,
    rejected: BTreeMap<&'a str, Rejected<'a>>,
    scores: Option<BTreeMap<&'a str, BTreeMap<&'a str, u32>>>,
    totals: Option<BTreeMap<&'a str, u32>>,
    capacity: BTreeMap<&'a str, u32>,
    nominated: Option<&'a str>,
    victims: Option<Vec<String>>,
    logs: BTreeMap<&'a str, Vec<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace: Option<Vec<Call<'a>>>,
}

#[derive(Serialize)]
struct Rejected<'a> {
    plugin: &'a str,
    reasons: &'a [String],
    detail: Option<&'a str>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut snapshot = self.input.load()?;
        let mut scheduler = self.rules.scheduler(&mut snapshot, &[], &self.cycles)?;
        let mut cluster = snapshot.cluster();
        let given = snapshot.find_pod(&cluster, &self.pod)?;
        snapshot.warn_of_gaps(&cluster);
        if let Some(node) = given.node_name() {
            output::note(format_args!("note: {} is on {node}; this is how it would be placed anew", given.key()));
        }
        let pod = given.on_node(None);
        cluster.apply(pod.clone());
        if self.after_pending {
            place_those_ahead(&mut scheduler, &mut cluster, &pod, snapshot.now);
        }

        let explanation = scheduler.explain(&mut cluster, &pod, snapshot.now);
        IgnoredFailures::default().warn(&pod, &explanation.decision);
        let trace = self.trace.as_deref().map(|plugin| trace::calls_of(&explanation.calls, plugin)).transpose()?;
        let report = Report { trace, ..Report::new(&pod, &explanation) };
        self.output.print(&report, || self.tables(&report, &explanation.nodes))?;
        Ok(ExitCode::SUCCESS)
    }

    fn tables(&self, report: &Report<'_>, nodes: &[NodeReport]) -> String {
        let PodResult { pod, node, message, .. } = &report.result;
        let mut lines = vec![match node {
            Some(node) => {
                format!("{pod} goes to {node}; it fits {} of {}.", report.feasible.len(), count(nodes.len(), "node"))
            }
            None => format!("{pod} stays pending: {}", message.as_deref().unwrap_or_default()),
        }];
        if let (Some(node), Some(victims @ [_, ..])) = (report.nominated, report.victims.as_deref()) {
            lines.push(format!("  to make room on {node}, preemption would evict {}", victims.join(", ")));
        }
        lines.extend(report.result.notes().iter().map(|note| format!("  {note}")));
        let mut parts = vec![paragraph(lines)];
        parts.extend(self.ranking(nodes, node.as_deref()));
        parts.extend(self.rejections(report));
        let logs = report
            .logs
            .iter()
            .flat_map(|(policy, lines)| lines.iter().map(move |line| format!("log of {policy}: {line}")));
        parts.extend((!report.logs.is_empty()).then(|| paragraph(logs)));
        parts.extend(report.trace.iter().flatten().map(|call| paragraph(call.lines())));
        parts.join("\n")
    }

    /// The scored nodes, best first, with a column for each scorer that tells some of them apart.
    fn ranking(&self, nodes: &[NodeReport], chosen: Option<&str>) -> Option<String> {
        let mut scored: Vec<&NodeReport> = nodes.iter().filter(|node| node.total.is_some()).collect();
        scored.sort_by_key(|node| (Reverse(node.total), Some(&*node.name) != chosen));
        let scorers = &scored.first()?.scores;
        let (differing, equal): (Vec<usize>, Vec<usize>) =
            (0..scorers.len()).partition(|&index| scored.iter().any(|node| node.scores[index].1 != scorers[index].1));

        let headings = differing.iter().map(|&index| format!(">{}", scorers[index].0));
        let mut table =
            Table::new(["NODE".to_owned(), ">TOTAL".to_owned()].into_iter().chain(headings)).brief_unless(self.all);
        for node in &scored {
            let numbers = node.total.into_iter().chain(differing.iter().map(|&index| node.scores[index].1));
            table.row([node.name.clone()].into_iter().chain(numbers.map(|number| number.to_string())));
        }
        let equal: Vec<String> =
            equal.iter().map(|&index| format!("{} {}", scorers[index].0, scorers[index].1)).collect();
        let equal = (!equal.is_empty()).then(|| format!("The same on each: {}.", equal.join(", ")));
        Some(table.to_string() + &paragraph(equal))
    }

    /// A row for each node; or, when they are many, for each plugin and reason, with one node as an example.
    fn rejections(&self, report: &Report<'_>) -> Option<String> {
        const MOST_LISTED: usize = 20;
        let why = |rejected: &Rejected<'_>| rejected.detail.map_or_else(|| rejected.reasons.join(", "), str::to_owned);
        if report.rejected.is_empty() {
            return None;
        }
        if self.all || report.rejected.len() <= MOST_LISTED {
            let mut table = Table::new(["REJECTED", "BY", "WHY"]);
            report.rejected.iter().for_each(|(node, rejected)| table.row([node, rejected.plugin, &why(rejected)]));
            return Some(table.to_string());
        }
        let mut groups = HashMap::new();
        for (node, rejected) in &report.rejected {
            groups.entry((rejected.plugin, rejected.reasons)).or_insert((0, *node)).0 += 1;
        }
        let mut groups: Vec<(usize, &str)> = groups.into_values().collect();
        groups.sort_by_key(|&(nodes, first)| (Reverse(nodes), first));
        let mut table = Table::new([">REJECTED", "BY", "WHY"]).brief_unless(false);
        for (nodes, first) in groups {
            let rejected = &report.rejected[first];
            let detail = rejected.detail.map(|detail| format!(": {detail}")).unwrap_or_default();
            table.row([
                &nodes.to_string(),
                rejected.plugin,
                &format!("{} (such as {first}{detail})", rejected.reasons.join(", ")),
            ]);
        }
        Some(format!("{table}--all shows every node.\n"))
    }
}

fn paragraph(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| format!("{}\n", printable(&line))).collect()
}

fn place_those_ahead(scheduler: &mut Scheduler, cluster: &mut Cluster, pod: &Object, now: i64) {
    let mut queue = cluster.pending_pods();
    queue.sort_by_key(|pod| queue_order(pod));
    let behind: Vec<_> = queue.into_iter().skip_while(|other| other.key() != pod.key()).collect();
    for other in &behind {
        cluster.remove(kind::POD, other.key());
    }
    simulate::place(scheduler, cluster, now);
    for other in behind {
        cluster.apply(other);
    }
}

impl<'a> Report<'a> {
    fn new(pod: &Object, Explanation { decision, nodes, logs, .. }: &'a Explanation) -> Self {
        let scored = || nodes.iter().filter(|node| node.total.is_some());
        let is_scored = scored().next().is_some();
        let scores =
            |node: &'a NodeReport| node.scores.iter().map(|(plugin, score)| (plugin.as_str(), *score)).collect();
        let rejected = |node: &'a NodeReport| {
            let why = node.rejection.as_ref()?;
            Some((&*node.name, Rejected { plugin: &why.plugin, reasons: &why.reasons, detail: why.detail.as_deref() }))
        };
        let (nominated, victims) = match &decision.outcome {
            Outcome::Pending(Pending { nomination: Nomination::Node { node, victims }, .. }) => {
                (Some(&**node), Some(names(victims)))
            }
            _ => (None, None),
        };
        let mut by_policy = BTreeMap::<&str, Vec<&str>>::new();
        logs.iter().for_each(|(policy, line)| by_policy.entry(policy).or_default().push(line));
        Self {
            result: PodResult::new(pod, decision, &[]),
            feasible: nodes.iter().filter(|node| node.feasible).map(|node| &*node.name).collect(),
            rejected: nodes.iter().filter_map(rejected).collect(),
            scores: is_scored.then(|| scored().map(|node| (&*node.name, scores(node))).collect()),
            totals: is_scored.then(|| scored().filter_map(|node| Some((&*node.name, node.total?))).collect()),
            capacity: nodes.iter().filter_map(|node| Some((&*node.name, node.capacity?))).collect(),
            nominated,
            victims,
            logs: by_policy,
            trace: None,
        }
    }
}
