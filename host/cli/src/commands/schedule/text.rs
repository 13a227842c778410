//! Formats the result of `schedule` as tables and sentences.

use crate::output::{Table, amount, by_message, count, duration, first_of, paragraph, percent, printable};
use crate::planning::{Drain, Growth};
use crate::run_result::RunResult;

/// With `all`, tables show every row, and pods with the same message are not grouped.
pub fn describe(run: &RunResult, all: bool) -> String {
    let summary = &run.summary;
    let mut parts = Vec::new();
    if summary.placed > 0 {
        let columns = if run.placements().all(|[_, _, notes]| notes.is_empty()) { 2 } else { 3 };
        let mut table = Table::new(&["POD", "NODE", "NOTES"][..columns]).brief_unless(all);
        run.placements().for_each(|row| table.row(&row[..columns]));
        parts.push(table.to_string());
    }
    if summary.pending > 0 {
        let mut table = Table::new(["PENDING", "WHY"]).brief_unless(all);
        if all {
            let pending = run.results.iter().filter(|result| result.node.is_none());
            pending.for_each(|result| table.row([&*result.pod, result.message.as_deref().unwrap_or_default()]));
        } else {
            run.pending_groups().iter().for_each(|(pods, message)| table.row([pods, *message]));
        }
        parts.push(table.to_string());
    }
    if !run.refused.is_empty() {
        let mut table = Table::new(["REFUSED BY THE API SERVER", "WHY"]).brief_unless(all);
        run.refused_groups().iter().for_each(|(objects, message)| table.row([objects, *message]));
        parts.push(table.to_string());
    }
    if !summary.allocation.is_empty() {
        let mut table = Table::new(["RESOURCE", ">REQUESTED", ">ALLOCATABLE", ">SHARE"]);
        for (name, total) in &summary.allocation {
            table.row([
                name,
                &amount(name, total.requested),
                &amount(name, total.allocatable),
                &percent(total.share()),
            ]);
        }
        parts.push(table.to_string());
    }
    if !summary.devices.is_empty() {
        let mut table = Table::new(["DEVICES", ">ALLOCATED", ">TOTAL", ">SHARE"]);
        for (driver, used) in &summary.devices {
            table.row([driver, &used.allocated.to_string(), &used.total.to_string(), &percent(used.share())]);
        }
        parts.push(table.to_string());
    }

    let preempted = if summary.preempted > 0 { format!(", {} preempted", summary.preempted) } else { String::new() };
    let refused = if summary.refused > 0 { format!(", {} refused", summary.refused) } else { String::new() };
    let mut last = format!(
        "{} placed, {} pending{preempted}{refused}; {} of {} in use ({}).\n",
        count(summary.placed, "pod"),
        summary.pending,
        summary.nodes_used,
        count(summary.nodes, "node"),
        duration(summary.scheduling_seconds)
    );
    let is_as_given = run.drain.is_none() && run.growth.is_none();
    if let Some(result) = run.results.iter().find(|result| result.node.is_none()).filter(|_| is_as_given) {
        last += &format!(
            "`wasched explain {} --after-pending`, with the same flags, shows each node's verdict.\n",
            printable(&result.pod)
        );
    }
    parts.push(last);
    parts.extend(run.drain.iter().flat_map(|drain| drain_parts(drain, all)));
    parts.extend(run.growth.iter().flat_map(|growth| growth_parts(growth, all)));
    parts.join("\n")
}

fn drain_parts(drain: &Drain, all: bool) -> Vec<String> {
    let mut parts = Vec::new();
    if !drain.stranded.is_empty() {
        let mut table = Table::new(["WOULD NOT COME BACK", "FROM", "CAUSE", "DETAIL"]).brief_unless(all);
        drain.stranded.iter().for_each(|pod| table.row([&*pod.pod, &pod.node, pod.cause, &pod.message]));
        parts.push(table.to_string());
    }
    if !drain.blocking_budgets.is_empty() {
        let mut table = Table::new(["BLOCKING BUDGET", "PODS", "WHY"]).brief_unless(all);
        for budget in &drain.blocking_budgets {
            table.row([&budget.budget, &first_of(&budget.pods), &budget.message]);
        }
        parts.push(table.to_string());
    }
    parts.push(paragraph(drain.sentences()));
    parts
}

fn growth_parts(growth: &Growth, all: bool) -> Vec<String> {
    let mut parts = Vec::new();
    if !growth.unhelped.is_empty() {
        let mut table = Table::new(["NO NUMBER WOULD HELP", "ON AN EMPTY COPY"]).brief_unless(all);
        let unhelped = growth.unhelped.iter().map(|pod| (pod.pod.clone(), &*pod.message));
        let rows = if all { unhelped.collect() } else { by_message(unhelped) };
        rows.iter().for_each(|(pods, message)| table.row([pods, *message]));
        parts.push(table.to_string());
    }
    parts.push(paragraph([growth.sentence()]));
    parts
}
