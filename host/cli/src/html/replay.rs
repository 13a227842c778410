//! The report of `compare --recording`.

use std::collections::BTreeMap;
use std::path::Path;

use super::charts::Group;
use super::escape::escape;
use super::page::{self, bar_card, table};
use crate::output::count;
use crate::replay::text::{conclusion, cost_rows, period, worst_first};
use crate::replay::{Difference, Replay, Tally};

/// Writes the report. `candidate` is the legend's description of the candidate.
pub fn write_replay(path: &Path, replay: &Replay, candidate: &str) -> anyhow::Result<()> {
    let legend = [("Recording", &*period(replay)), ("Candidate", candidate)];
    let cost = table(["Policy", "Side", "Calls", "Failed", "Fuel for a call", "Time"], cost_rows(replay));
    let sections = [figures(replay), charts(replay), differences(replay), format!("<h2>Cost</h2>{cost}")];
    page::write(path, "wasched compare", &legend, &sections)
}

fn figures(replay: &Replay) -> String {
    let figures = [
        ("Decisions", replay.decisions),
        ("Would move", replay.moved.len()),
        ("Would go unplaced", replay.unplaced),
        ("Would be placed", replay.placed),
    ];
    let figures = figures.map(|(label, number)| format!(r#"<div class="card"><p>{label}</p><b>{number}</b></div>"#));
    let skipped = replay.skipped.iter().map(|(why, number)| format!("{} left out: {why}", count(*number, "decision")));
    let gaps = replay.gaps.iter().map(|gap| gap.text.clone());
    let sentences = [conclusion(replay)].into_iter().chain(skipped).chain(gaps);
    let sentences: String = sentences.map(|sentence| format!("<p>{}</p>", escape(&sentence))).collect();
    format!(r#"{sentences}<div class="figures">{}</div>"#, figures.concat())
}

fn charts(replay: &Replay) -> String {
    let chart = |title: &str, tallies: &BTreeMap<String, Tally>| {
        let group = |(label, &Tally { decisions, moved, unplaced }): (&String, &Tally)| Group {
            label: label.clone(),
            bars: vec![
                (moved as f64, format!("{moved} of {decisions} move")),
                (unplaced as f64, format!("{unplaced} unplaced")),
            ],
        };
        bar_card(title, &Vec::from_iter(worst_first(tallies).map(group)), None)
    };
    if replay.moved.is_empty() {
        return String::new();
    }
    let cards = chart("By workload", &replay.workloads) + &chart("By cause", &replay.causes);
    format!(r#"<h2>What would move</h2><div class="charts">{cards}</div>"#)
}

fn differences(replay: &Replay) -> String {
    let rows: Vec<_> = replay.moved.iter().chain(&replay.changed).map(Difference::cells).collect();
    if rows.is_empty() {
        return String::new();
    }
    format!("<h2>Decisions that would differ</h2>{}", table(["Pod", "Time", "Recorded", "Candidate", "Cause"], rows))
}
