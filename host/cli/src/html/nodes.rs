//! The parts of a report that show how full the nodes are: by a label, and one by one.

use std::collections::BTreeMap;

use super::charts::{self, Group};
use super::escape::escape;
use super::page::{MOST_BARS, bar_card, card};
use super::side::{Side, requested};
use crate::output::{self, count, percent};
use crate::usage::{self, NodeUse};

const ZONE: &str = "topology.kubernetes.io/zone";
/// How many of the fullest nodes get a bar when there are too many nodes to give each one.
const FULLEST: usize = 10;

/// Returns the length and the text of the bar for a set of nodes, or `None` if they lack the resource that it measures.
type BarOfNodes<'a> = dyn Fn(&[&NodeUse]) -> Option<(f64, String)> + 'a;

/// Returns a section for each of `labels`. Without labels, nodes are grouped by zone if any node has one.
pub fn groups(sides: &[Side<'_>], labels: &[String]) -> String {
    let is_on_a_node = |label: &str| sides[0].run.nodes.iter().any(|node| node.labels.get(label).is_some());
    if labels.is_empty() {
        return if is_on_a_node(ZONE) { by_label(sides, ZONE) } else { String::new() };
    }
    for label in labels.iter().filter(|label| !is_on_a_node(label)) {
        output::warning(format_args!("--group-by {label}: no node has this label"));
    }
    labels.iter().filter(|label| is_on_a_node(label)).map(|label| by_label(sides, label)).collect()
}

fn by_label(sides: &[Side<'_>], label: &str) -> String {
    // For each value of the label, its nodes on each side.
    let mut by_value = BTreeMap::<&str, Vec<Vec<&NodeUse>>>::new();
    for (index, side) in sides.iter().enumerate() {
        for node in &side.run.nodes {
            let value = node.labels.get(label).unwrap_or("(without the label)");
            by_value.entry(value).or_insert_with(|| vec![Vec::new(); sides.len()])[index].push(node);
        }
    }
    let chart = |title: &str, bar: &BarOfNodes<'_>| {
        let group = |(value, nodes): (&&str, &Vec<Vec<&NodeUse>>)| {
            Some(Group {
                label: (*value).to_owned(),
                bars: nodes.iter().map(|nodes| bar(nodes)).collect::<Option<_>>()?,
            })
        };
        let mut groups: Vec<Group> = by_value.iter().filter_map(group).collect();
        if groups.len() <= MOST_BARS {
            return bar_card(title, &groups, Some(1.0));
        }
        let total = groups.len();
        keep_fullest(&mut groups, MOST_BARS);
        bar_card(&format!("{title}: the fullest {MOST_BARS} of {total}"), &groups, Some(1.0))
    };
    let mut cards = chart("Nodes in use", &|nodes| {
        let used = nodes.iter().filter(|node| node.is_used).count();
        Some((used as f64 / nodes.len().max(1) as f64, format!("{used} of {}", count(nodes.len(), "node"))))
    });
    for resource in requested(sides) {
        cards += &chart(resource, &|nodes| {
            let share = usage::totals(nodes.iter().copied()).get(resource)?.share();
            Some((share, percent(share)))
        });
    }
    format!(r#"<h2>By {}</h2><div class="charts">{cards}</div>"#, escape(label))
}

/// Returns the section on single nodes. A small cluster gets a bar for each node. A large one gets a curve of all
/// nodes, and bars for the fullest.
pub fn each(sides: &[Side<'_>]) -> String {
    let cards = |resource: &String| {
        let mut by_node = BTreeMap::<&str, Vec<f64>>::new();
        for (index, side) in sides.iter().enumerate() {
            for node in &side.run.nodes {
                if let Some(allocation) = node.resources.get(resource) {
                    by_node.entry(&node.name).or_insert_with(|| vec![0.0; sides.len()])[index] = allocation.share();
                }
            }
        }
        let group = |(name, shares): (&&str, &Vec<f64>)| Group {
            label: (*name).to_owned(),
            bars: shares.iter().map(|share| (*share, percent(*share))).collect(),
        };
        let mut groups: Vec<Group> = by_node.iter().map(group).collect();
        if groups.len() <= MOST_BARS {
            return bar_card(resource, &groups, Some(1.0));
        }
        let series =
            Vec::from_iter((0..sides.len()).map(|index| by_node.values().map(|shares| shares[index]).collect()));
        keep_fullest(&mut groups, FULLEST);
        card(resource, &charts::profile(resource, &series))
            + &bar_card(&format!("{resource}: the fullest nodes"), &groups, Some(1.0))
    };
    format!(r#"<h2>Node use</h2><div class="charts">{}</div>"#, requested(sides).map(cards).collect::<String>())
}

/// Keeps the `most` groups with the longest bars, longest first. Each side of a comparison picks an equal number.
fn keep_fullest(groups: &mut Vec<Group>, most: usize) {
    let sides = groups.first().map_or(1, |group| group.bars.len());
    let mut kept = Vec::new();
    for side in 0..sides {
        groups.sort_by(|left, right| right.bars[side].0.total_cmp(&left.bars[side].0));
        kept.extend(groups.drain(..groups.len().min(most / sides)));
    }
    *groups = kept;
}
