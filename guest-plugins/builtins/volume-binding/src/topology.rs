//! Matches node selectors at a cost that grows with the nodes matched, and not with the size of the cluster.
//!
//! With local storage there are thousands of volumes, each with a selector that names one node by a label.

use rustc_hash::FxHashMap;
use serde::Deserialize;
use support::rows::rows_where;
use wasched_sdk::{Nodes, Requirement};

/// One alternative of a volume's node affinity.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Term {
    match_expressions: Option<Vec<Requirement>>,
    match_fields: Option<Vec<Requirement>>,
}

impl Term {
    /// The requirements on labels.
    pub fn expressions(&mut self) -> &mut Vec<Requirement> {
        self.match_expressions.get_or_insert_default()
    }

    /// The term's label requirements, or `None` if the term matches no node. As in kube-scheduler, `matchFields` are
    /// ignored.
    fn selector(&self) -> Option<&[Requirement]> {
        let [labels, fields] =
            [&self.match_expressions, &self.match_fields].map(|list| list.as_deref().unwrap_or_default());
        (!labels.is_empty() || !fields.is_empty()).then_some(labels)
    }
}

/// The rows that have each value of one label.
struct LabelIndex<'a> {
    ids: FxHashMap<&'a str, u32>,
    /// The rows of value `i` are `rows[starts[i]..starts[i + 1]]`.
    starts: Vec<u32>,
    rows: Vec<u32>,
}

impl<'a> LabelIndex<'a> {
    fn new(nodes: &'a Nodes<'a>, key: &str) -> Self {
        let column = nodes.label(key);
        let mut ids = FxHashMap::with_capacity_and_hasher(column.values().len(), Default::default());
        ids.extend(column.values().iter().zip(0..).filter_map(|(value, id)| Some((value.as_deref()?, id))));
        let mut starts = vec![0; column.values().len() + 1];
        column.index().iter().for_each(|&id| starts[id as usize] += 1);
        for id in 1..starts.len() {
            starts[id] += starts[id - 1];
        }
        // Each entry is now its value's end, and moves back to the start as the rows are filled in.
        let mut rows = vec![0; column.index().len()];
        for (row, &id) in column.index().iter().enumerate().rev() {
            starts[id as usize] -= 1;
            rows[starts[id as usize] as usize] = row as u32;
        }
        Self { ids, starts, rows }
    }

    /// The rows whose label has this value.
    fn rows(&self, value: &str) -> &[u32] {
        let Some(&id) = self.ids.get(value) else { return &[] };
        &self.rows[self.starts[id as usize] as usize..self.starts[id as usize + 1] as usize]
    }
}

/// Matches selectors against one batch of nodes. Results are in no particular order, and may repeat a row.
pub struct Topology<'a> {
    pub nodes: &'a Nodes<'a>,
    indexes: Vec<(String, LabelIndex<'a>)>,
    shortcuts_left: u32,
}

impl<'a> Topology<'a> {
    /// How often [`Self::by_node_name`] is tried. Each try scans a column, so after this many an index is cheaper.
    const SHORTCUTS: u32 = 8;

    pub fn new(nodes: &'a Nodes<'a>) -> Self {
        Self { nodes, indexes: Vec::new(), shortcuts_left: Self::SHORTCUTS }
    }

    pub fn every_row(&self) -> Vec<u32> {
        (0..self.nodes.len() as u32).collect()
    }

    fn index(&mut self, key: &str) -> &LabelIndex<'a> {
        let at = self.indexes.iter().position(|(known, _)| known == key).unwrap_or_else(|| {
            self.indexes.push((key.to_owned(), LabelIndex::new(self.nodes, key)));
            self.indexes.len() - 1
        });
        &self.indexes[at].1
    }

    /// The rows that match any of the terms.
    pub fn matching_any(&mut self, terms: &[Term]) -> Vec<u32> {
        terms.iter().filter_map(Term::selector).flat_map(|selector| self.matching(selector)).collect()
    }

    /// The rows that meet every requirement.
    pub fn matching(&mut self, selector: &[Requirement]) -> Vec<u32> {
        let listing = selector.iter().enumerate().filter(|(_, requirement)| requirement.operator == "In");
        let narrowest = listing.min_by_key(|(_, requirement)| self.count_matches(requirement, selector.len()));
        let (met, mut rows) = match narrowest {
            Some((at, requirement)) => (Some(at), self.listed(requirement)),
            None => (None, self.every_row()),
        };
        for (_, requirement) in selector.iter().enumerate().filter(|&(at, _)| Some(at) != met) {
            let labels = self.nodes.label(&requirement.key);
            rows.retain(|&row| meets(labels.text(row as usize), requirement));
        }
        rows
    }

    /// How many rows an `In` requirement matches. The count is skipped if the selector has no other requirement to
    /// rank.
    fn count_matches(&mut self, requirement: &Requirement, among: usize) -> usize {
        if among == 1 {
            return 0;
        }
        let index = self.index(&requirement.key);
        requirement.values.iter().map(|value| index.rows(value).len()).sum()
    }

    /// The rows that match an `In` requirement.
    fn listed(&mut self, requirement: &Requirement) -> Vec<u32> {
        self.by_node_name(requirement).unwrap_or_else(|| {
            let index = self.index(&requirement.key);
            requirement.values.iter().flat_map(|value| index.rows(value)).copied().collect()
        })
    }

    /// Matches a one-value `In` requirement without reading every node's label, which would cost a string per node.
    ///
    /// The value is usually a node's name too. If that node has the label, `domains` shows which others have the same
    /// value.
    fn by_node_name(&mut self, Requirement { key, values, .. }: &Requirement) -> Option<Vec<u32>> {
        self.shortcuts_left = self.shortcuts_left.checked_sub(1)?;
        let [value] = values.as_slice() else { return None };
        let &row = self.nodes.named(values).first()?;
        if self.nodes.select(&[row]).label(key).text(0) != Some(value) {
            return None;
        }
        let domains = self.nodes.domains(key);
        let wanted = domains[row as usize];
        Some(rows_where(domains.iter().map(|&domain| domain == wanted)))
    }
}

fn meets(label: Option<&str>, requirement: &Requirement) -> bool {
    let order = || match requirement.values.as_slice() {
        [bound] => Some(label?.parse::<i64>().ok()?.cmp(&bound.parse().ok()?)),
        _ => None,
    };
    match requirement.operator.as_str() {
        "Gt" => order().is_some_and(|order| order.is_gt()),
        "Lt" => order().is_some_and(|order| order.is_lt()),
        _ => requirement.admits(label),
    }
}

/// Turns a list of rows into `len` flags, which are true for those rows.
pub fn mask(rows: impl IntoIterator<Item = u32>, len: usize) -> Vec<bool> {
    let mut mask = vec![false; len];
    rows.into_iter().for_each(|row| mask[row as usize] = true);
    mask
}
