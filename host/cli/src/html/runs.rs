//! The report of `schedule`, which shows one run, and of `compare`, which shows two side by side.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::charts::Group;
use super::escape::escape;
use super::page::{self, bar_card, table};
use super::side::{Side, requested};
use super::{nodes, planning};
use crate::moves::{self, Move};
use crate::output::{amount, count, duration, percent};
use crate::pod_result::Device;
use crate::run_result::{RunResult, Summary};

/// The flags that ask for an HTML report.
#[derive(Debug, clap::Args)]
pub struct HtmlFlags {
    /// Also write a self-contained report with charts
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// In that report, group nodes by this label [default: topology.kubernetes.io/zone]. May be repeated
    #[arg(long, value_name = "LABEL", requires = "html")]
    group_by: Vec<String>,
}

impl HtmlFlags {
    /// Writes the report if `--html` was given. Only a comparison has `moves`.
    pub fn write(&self, sides: &[Side<'_>], moves: Option<&[Move<'_>]>) -> anyhow::Result<()> {
        let Some(path) = &self.html else { return Ok(()) };
        let title = if moves.is_some() { "wasched compare" } else { "wasched schedule" };
        let legend = Vec::from_iter(sides.iter().map(|side| (side.name, side.description.as_str())));
        let run = sides[0].run;
        let sections = [
            figures(sides, moves),
            run.drain.as_ref().map(planning::drain).unwrap_or_default(),
            run.growth.as_ref().map(planning::growth).unwrap_or_default(),
            overview(sides),
            moves.map(causes).unwrap_or_default(),
            nodes::groups(sides, &self.group_by),
            nodes::each(sides),
            devices(sides),
            pending(sides),
            placements(sides, moves),
        ];
        page::write(path, title, &legend, &sections)
    }
}

fn figures(sides: &[Side<'_>], moves: Option<&[Move<'_>]>) -> String {
    let figure = |label: &str, value: &dyn Fn(&Summary) -> String| {
        let values = sides
            .iter()
            .enumerate()
            .map(|(index, side)| format!(r#"<b class="s{index}">{}</b>"#, value(&side.run.summary)));
        format!(r#"<div class="card"><p>{label}</p>{}</div>"#, values.collect::<String>())
    };
    let figures = [
        figure("Pods placed", &|summary| summary.placed.to_string()),
        figure("Pods pending", &|summary| summary.pending.to_string()),
        figure("Pods preempted", &|summary| summary.preempted.to_string()),
        figure("Nodes used", &|summary| format!("{} of {}", summary.nodes_used, summary.nodes)),
        figure("Scheduling time", &|summary| duration(summary.scheduling_seconds)),
    ];
    let moved = moves.map(|moves| format!("<p>{} ended up elsewhere.</p>", count(moves.len(), "pod")));
    format!(r#"{}<div class="figures">{}</div>"#, moved.unwrap_or_default(), figures.concat())
}

/// Returns a group of bars for each key that `values` gives on any side, with the greatest sum first.
fn ranked(
    sides: &[Side<'_>],
    values: impl Fn(&RunResult) -> BTreeMap<String, f64>,
    show: impl Fn(f64) -> String,
) -> Vec<Group> {
    let values: Vec<_> = sides.iter().map(|side| values(side.run)).collect();
    let labels: std::collections::BTreeSet<&String> = values.iter().flat_map(BTreeMap::keys).collect();
    let group = |label: &String| {
        let bars =
            values.iter().map(|side| side.get(label).copied().unwrap_or_default()).map(|value| (value, show(value)));
        Group { label: label.clone(), bars: bars.collect() }
    };
    let mut groups: Vec<Group> = labels.into_iter().map(group).collect();
    let sum = |group: &Group| group.bars.iter().map(|(value, _)| value).sum::<f64>();
    groups.sort_by(|left, right| sum(right).total_cmp(&sum(left)));
    groups
}

fn overview(sides: &[Side<'_>]) -> String {
    let allocation = |resource: &String| {
        let bars = sides.iter().map(|side| side.run.summary.allocation[resource]).map(|total| {
            let used = amount(resource, total.requested);
            let all = amount(resource, total.allocatable);
            (total.share(), format!("{}, {used} of {all}", percent(total.share())))
        });
        Group { label: resource.clone(), bars: bars.collect() }
    };
    let allocation: Vec<Group> = requested(sides).map(allocation).collect();
    let mut cards = bar_card("Requested, of all that is allocatable", &allocation, Some(1.0));
    let reasons =
        |run: &RunResult| run.summary.reasons.iter().map(|(reason, pods)| (reason.clone(), *pods as f64)).collect();
    let reasons = ranked(sides, reasons, |pods| count(pods as usize, "pod"));
    if !reasons.is_empty() {
        cards += &bar_card("Why pods are pending (one pod may have several reasons)", &reasons, None);
    }
    format!(r#"<h2>Outcome</h2><div class="charts">{cards}</div>"#)
}

fn causes(moves: &[Move<'_>]) -> String {
    if moves.is_empty() {
        return String::new();
    }
    let rows = moves::causes(moves).into_iter().map(|(cause, pods)| [count(pods, "pod"), cause.to_owned()]);
    format!("<h2>Why placements moved</h2>{}", table(["Moves", "Cause"], rows.collect()))
}

fn devices(sides: &[Side<'_>]) -> String {
    let allocated = |driver: &String| {
        let bars = sides.iter().map(|side| side.run.summary.devices[driver]);
        let bars = bars.map(|used| (used.share(), format!("{} of {}", used.allocated, used.total)));
        Group { label: driver.clone(), bars: bars.collect() }
    };
    let drivers: Vec<Group> = sides[0].run.summary.devices.keys().map(allocated).collect();
    if drivers.is_empty() {
        return String::new();
    }
    let chart = bar_card("Allocated, of each driver's devices", &drivers, Some(1.0));
    let mut section = format!(r#"<h2>Devices</h2><div class="charts">{chart}</div>"#);
    for side in sides {
        let mut rows = Vec::new();
        for result in &side.run.results {
            for (claim, devices) in &result.devices {
                let row = |one: &Device| {
                    [&result.pod, claim, &one.request, &one.driver, &one.pool, &one.device].map(String::clone)
                };
                rows.extend(devices.iter().map(row));
            }
        }
        if !rows.is_empty() {
            let whose = if sides.len() > 1 { format!("<h3>{}</h3>", escape(side.name)) } else { String::new() };
            section += &(whose + &table(["Pod", "Claim", "Request", "Driver", "Pool", "Device"], rows));
        }
    }
    section
}

fn pending(sides: &[Side<'_>]) -> String {
    let section = |side: &Side<'_>| {
        let rows = side.run.pending_groups().into_iter().map(|(pods, message)| [pods, message.to_owned()]).collect();
        let whose = if sides.len() > 1 { format!(": {}", escape(side.name)) } else { String::new() };
        format!("<h2>Pending pods{whose}</h2>{}", table(["Pods", "Message"], rows))
    };
    let mut sections: String = sides.iter().filter(|side| side.run.summary.pending > 0).map(section).collect();
    let refused = sides[sides.len() - 1].run.refused_groups();
    if !refused.is_empty() {
        let rows = refused.into_iter().map(|(objects, message)| [objects, message.to_owned()]).collect();
        sections += &format!("<h2>Refused by the API server</h2>{}", table(["Objects", "Message"], rows));
    }
    sections
}

fn placements(sides: &[Side<'_>], moves: Option<&[Move<'_>]>) -> String {
    let seconds =
        |run: &RunResult| run.summary.policies.iter().map(|(name, policy)| (name.clone(), policy.seconds)).collect();
    let time = bar_card("Time per policy", &ranked(sides, seconds, duration), None);
    let time = format!(r#"<h2>Cost</h2><div class="charts">{time}</div>"#);
    match moves {
        Some([]) => time,
        Some(moves) => {
            let rows = moves.iter().map(|moved| moved.cells().map(str::to_owned)).collect();
            let moves = table(["Pod", sides[0].name, sides[1].name, "Cause"], rows);
            format!("{time}<h2>Placements that moved</h2>{moves}")
        }
        None => {
            format!("{time}<h2>Placements</h2>{}", table(["Pod", "Node", "Notes"], sides[0].run.placements().collect()))
        }
    }
}
