//! Formats a replay's result as sentences and rows, for the terminal and the HTML report alike.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Cost, Difference, Replay, Tally};
use crate::output::{Table, count, duration, paragraph, percent};

pub fn period(replay: &Replay) -> String {
    let Replay { from, to, recorded_until, .. } = replay;
    format!("{} from {from} to {to}; it ends at {recorded_until}", count(replay.decisions, "decision"))
}

pub fn conclusion(replay: &Replay) -> String {
    let moved = replay.moved.len();
    let mut text = format!("{moved} of {} would move", count(replay.decisions, "decision"));
    if moved > 0 {
        text += &format!(
            " ({}); {} of those would leave a pod unplaced",
            percent(moved as f64 / replay.decisions as f64),
            replay.unplaced
        );
    }
    if replay.placed > 0 {
        text += &format!(", and {} would place one that stayed pending", replay.placed);
    }
    if !replay.changed.is_empty() {
        text += &format!(". {} more would differ only in effects or reasons", replay.changed.len());
    }
    if !replay.skipped.is_empty() {
        text += &format!(". {} more could not be compared", replay.skipped.values().sum::<usize>());
    }
    text + "."
}

/// Each policy's calls, failures, fuel for a call and time, on the recorded side and on the candidate's.
pub fn cost_rows(replay: &Replay) -> Vec<[String; 6]> {
    let sides = [("recorded", &replay.cost.baseline), ("candidate", &replay.cost.candidate)];
    let names: BTreeSet<&String> = sides.iter().flat_map(|(_, costs)| costs.keys()).collect();
    let mut rows = Vec::new();
    for name in names {
        for (side, costs) in sides {
            let Some(&Cost { calls, failures, fuel, seconds }) = costs.get(name).filter(|cost| cost.calls > 0) else {
                continue;
            };
            let fuel = fuel.checked_div(calls.saturating_sub(failures)).map_or("-".into(), |fuel| fuel.to_string());
            rows.push([name.clone(), side.into(), calls.to_string(), failures.to_string(), fuel, duration(seconds)]);
        }
    }
    rows
}

/// Unless `all` is set, long tables are cut short.
pub fn report(replay: &Replay, candidate: &str, all: bool) -> String {
    let mut parts = vec![paragraph([format!("Recording: {}", period(replay)), format!("Candidate: {candidate}")])];
    let mut add = |headings: &[&str], rows: Vec<Vec<String>>, all: bool| {
        let mut table = Table::new(headings).brief_unless(all);
        let has_rows = !rows.is_empty();
        rows.into_iter().for_each(|row| table.row(row));
        parts.extend(has_rows.then(|| table.to_string()));
    };
    let workload = |(name, tally): (&String, &Tally)| {
        vec![name.clone(), tally.decisions.to_string(), tally.moved.to_string(), tally.unplaced.to_string()]
    };
    add(
        &["WORKLOAD", ">DECISIONS", ">MOVED", ">UNPLACED"],
        worst_first(&replay.workloads).map(workload).collect(),
        all,
    );
    let cause =
        |(cause, tally): (&String, &Tally)| vec![tally.moved.to_string(), tally.unplaced.to_string(), cause.clone()];
    add(&[">MOVED", ">UNPLACED", "CAUSE"], worst_first(&replay.causes).map(cause).collect(), all);
    let differences = replay.moved.iter().chain(&replay.changed).map(|difference| difference.cells().to_vec());
    add(&["POD", "TIME", "RECORDED", "CANDIDATE", "CAUSE"], differences.collect(), all);
    let costs = cost_rows(replay).into_iter().map(Vec::from).collect();
    add(&["POLICY", "SIDE", ">CALLS", ">FAILED", ">FUEL/CALL", ">TIME"], costs, true);
    parts.push(paragraph([conclusion(replay)]));
    parts.join("\n")
}

/// Sorts the tallies by unplaced pods and then by moved pods, most first.
pub fn worst_first(tallies: &BTreeMap<String, Tally>) -> impl Iterator<Item = (&String, &Tally)> {
    let mut tallies = Vec::from_iter(tallies);
    tallies.sort_by_key(|(_, tally)| Reverse((tally.unplaced, tally.moved)));
    tallies.into_iter()
}

impl Difference {
    pub fn cells(&self) -> [String; 5] {
        let node = |node: &Option<String>| node.clone().unwrap_or("(pending)".into());
        [self.pod.clone(), self.time.clone(), node(&self.baseline), node(&self.candidate), self.cause.clone()]
    }
}
