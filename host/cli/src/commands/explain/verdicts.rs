//! Turns a cycle's rejections and scores, node by node, into the JSON and the tables of `explain`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use wasched_engine::{Explanation, NodeReport, Nomination, Outcome, Pending};

use super::trace::{self, Call};
use crate::output::{Table, paragraph};
use crate::pod_result::names;

#[derive(Serialize)]
pub struct Verdicts {
    pub feasible: Vec<String>,
    rejected: BTreeMap<String, Rejected>,
    scores: Option<BTreeMap<String, BTreeMap<String, u32>>>,
    totals: Option<BTreeMap<String, u32>>,
    capacity: BTreeMap<String, u32>,
    nominated: Option<String>,
    victims: Option<Vec<String>>,
    logs: BTreeMap<String, Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace: Option<Vec<Call>>,
    #[serde(skip)]
    pub nodes: Vec<NodeReport>,
}

#[derive(Serialize)]
struct Rejected {
    plugin: String,
    reasons: Vec<String>,
    detail: Option<String>,
}

impl Verdicts {
    /// `traced` is the value of `--trace`.
    pub fn new(
        Explanation { decision, nodes, logs, calls }: Explanation,
        traced: Option<&str>,
    ) -> anyhow::Result<Self> {
        let scored = || nodes.iter().filter(|node| node.total.is_some());
        let is_scored = scored().next().is_some();
        let rejected = |node: &NodeReport| {
            let why = node.rejection.clone()?;
            Some((node.name.clone(), Rejected { plugin: why.plugin, reasons: why.reasons, detail: why.detail }))
        };
        let (nominated, victims) = match decision.outcome {
            Outcome::Pending(Pending { nomination: Nomination::Node { node, victims }, .. }) => {
                (Some(node), Some(names(&victims)))
            }
            _ => (None, None),
        };
        let mut by_policy = BTreeMap::<String, Vec<String>>::new();
        logs.into_iter().for_each(|(policy, line)| by_policy.entry(policy).or_default().push(line));
        Ok(Self {
            feasible: nodes.iter().filter(|node| node.feasible).map(|node| node.name.clone()).collect(),
            rejected: nodes.iter().filter_map(rejected).collect(),
            scores: is_scored
                .then(|| scored().map(|node| (node.name.clone(), node.scores.iter().cloned().collect())).collect()),
            totals: is_scored.then(|| scored().filter_map(|node| Some((node.name.clone(), node.total?))).collect()),
            capacity: nodes.iter().filter_map(|node| Some((node.name.clone(), node.capacity?))).collect(),
            nominated,
            victims,
            logs: by_policy,
            trace: traced.map(|plugin| trace::calls_of(calls, plugin)).transpose()?,
            nodes,
        })
    }

    /// The nominated node and the victims, if preemption would evict any pod.
    pub fn preemption(&self) -> Option<(&str, &[String])> {
        self.nominated.as_deref().zip(self.victims.as_deref()).filter(|(_, victims)| !victims.is_empty())
    }

    /// The tables, the logs and the trace. Unless `all` is set, long tables are cut short.
    pub fn paragraphs(&self, chosen: Option<&str>, all: bool) -> Vec<String> {
        let mut parts = Vec::from_iter(self.ranking(chosen, all));
        parts.extend(self.rejections(all));
        let logs = self
            .logs
            .iter()
            .flat_map(|(policy, lines)| lines.iter().map(move |line| format!("log of {policy}: {line}")));
        parts.extend((!self.logs.is_empty()).then(|| paragraph(logs)));
        parts.extend(self.trace.iter().flatten().map(|call| paragraph(call.lines())));
        parts
    }

    /// A table of the scored nodes, best first. Only the scorers whose scores differ between nodes get a column.
    fn ranking(&self, chosen: Option<&str>, all: bool) -> Option<String> {
        let mut scored: Vec<&NodeReport> = self.nodes.iter().filter(|node| node.total.is_some()).collect();
        scored.sort_by_key(|node| (Reverse(node.total), Some(&*node.name) != chosen));
        let scorers = &scored.first()?.scores;
        let (differing, equal): (Vec<usize>, Vec<usize>) =
            (0..scorers.len()).partition(|&index| scored.iter().any(|node| node.scores[index].1 != scorers[index].1));

        let headings = differing.iter().map(|&index| format!(">{}", scorers[index].0));
        let mut table =
            Table::new(["NODE".to_owned(), ">TOTAL".to_owned()].into_iter().chain(headings)).brief_unless(all);
        for node in &scored {
            let numbers = node.total.into_iter().chain(differing.iter().map(|&index| node.scores[index].1));
            table.row([node.name.clone()].into_iter().chain(numbers.map(|number| number.to_string())));
        }
        let equal: Vec<String> =
            equal.iter().map(|&index| format!("{} {}", scorers[index].0, scorers[index].1)).collect();
        let equal = (!equal.is_empty()).then(|| format!("The same on each: {}.", equal.join(", ")));
        Some(table.to_string() + &paragraph(equal))
    }

    /// A table of the rejected nodes. If there are many, it has a row for each plugin and reason, with one node as an
    /// example.
    fn rejections(&self, all: bool) -> Option<String> {
        const MOST_LISTED: usize = 20;
        let why = |rejected: &Rejected| rejected.detail.clone().unwrap_or_else(|| rejected.reasons.join(", "));
        if self.rejected.is_empty() {
            return None;
        }
        if all || self.rejected.len() <= MOST_LISTED {
            let mut table = Table::new(["REJECTED", "BY", "WHY"]);
            self.rejected.iter().for_each(|(node, rejected)| table.row([node, &rejected.plugin, &why(rejected)]));
            return Some(table.to_string());
        }
        let mut groups = HashMap::new();
        for (node, rejected) in &self.rejected {
            groups.entry((&rejected.plugin, &rejected.reasons)).or_insert((0, node.as_str())).0 += 1;
        }
        let mut groups: Vec<(usize, &str)> = groups.into_values().collect();
        groups.sort_by_key(|&(nodes, first)| (Reverse(nodes), first));
        let mut table = Table::new([">REJECTED", "BY", "WHY"]).brief_unless(false);
        for (nodes, first) in groups {
            let rejected = &self.rejected[first];
            let detail = rejected.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
            table.row([
                &nodes.to_string(),
                &rejected.plugin,
                &format!("{} (such as {first}{detail})", rejected.reasons.join(", ")),
            ]);
        }
        Some(format!("{table}--all shows every node.\n"))
    }
}
