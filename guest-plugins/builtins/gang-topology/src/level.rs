//! The nodes, divided into domains by one label and by all wider ones.

use std::collections::BTreeMap;

use wasched_sdk::prelude::*;

use crate::room::Room;

/// The domain number of nodes that lack a label, as in [`Nodes::domains`], and of nodes that the gang may not use.
const NONE: u32 = 0;

/// One division of the nodes. Two racks of one name in different blocks are two domains.
pub struct Level<'a> {
    /// `None` for the whole cluster.
    key: Option<&'a str>,
    /// For each node, the number of its *part*. A part is a domain, or a set of nodes that lack this level's label but
    /// may be divided by a narrower one.
    parts: Vec<u32>,
    /// For each part, whether it is a domain.
    is_domain: Vec<bool>,
}

/// The totals of one part.
#[derive(Clone, Copy, Default)]
pub struct Domain {
    part: u32,
    nodes: u32,
    /// The sum of [`Room::at_most`].
    pub at_most: u32,
    /// The sum of [`Room::estimate`].
    pub estimate: u32,
    /// How many of the gang's members are there already.
    pub placed: u32,
}

impl Domain {
    /// Whether all pending members seem to fit here.
    pub fn seems_enough(&self, room: &Room) -> bool {
        self.at_most >= room.members && self.estimate >= room.typical_members
    }
}

impl<'a> Level<'a> {
    /// The domains of the required label, or else the whole cluster as one.
    pub fn widest(nodes: &Nodes, required: Option<&'a str>) -> Self {
        let parts = required.map_or_else(|| vec![1; nodes.len()], |key| nodes.domains(key).to_vec());
        let last = parts.iter().fold(NONE, |last, &part| part.max(last));
        Self { key: required, parts, is_domain: (0..=last).map(|part| part != NONE).collect() }
    }

    /// Divides each part by a narrower label.
    pub fn divided(&self, nodes: &Nodes, key: &'a str) -> Self {
        let values = nodes.domains(key);
        let last = values.iter().fold(NONE, |last, &value| value.max(last));
        // For each label value, the first wider part in which it occurs and its new part there. Values that also occur
        // in another wider part are rare, and go in `others`.
        let mut firsts = vec![(NONE, NONE); last as usize + 1];
        let mut others = BTreeMap::new();
        let mut is_domain = vec![false];
        let part_of = |(&wider, &value): (&u32, &u32)| {
            if wider == NONE {
                return NONE;
            }
            let mut new_part = || {
                is_domain.push(value != NONE);
                is_domain.len() as u32 - 1
            };
            let first = &mut firsts[value as usize];
            if first.0 == NONE {
                *first = (wider, new_part());
            }
            if first.0 == wider { first.1 } else { *others.entry((wider, value)).or_insert_with(new_part) }
        };
        let parts = self.parts.iter().zip(values).map(part_of).collect();
        Self { key: Some(key), parts, is_domain }
    }

    /// Every domain, in the order of its first node. `placed` has a node's row for each member on it.
    pub fn domains(&self, room: &Room, placed: &[u32]) -> Vec<Domain> {
        let mut domains: Vec<_> =
            (0..self.is_domain.len() as u32).map(|part| Domain { part, ..Domain::default() }).collect();
        for ((&part, &at_most), &estimate) in self.parts.iter().zip(&room.at_most).zip(&room.estimate) {
            let domain = &mut domains[part as usize];
            domain.nodes += 1;
            domain.at_most = domain.at_most.saturating_add(at_most);
            domain.estimate = domain.estimate.saturating_add(estimate);
        }
        for &row in placed {
            domains[self.parts[row as usize] as usize].placed += 1;
        }
        domains.retain(|domain| self.is_domain[domain.part as usize]);
        domains
    }

    /// Hands some of this level's domains to the host, in order.
    pub fn propose(&self, domains: &[Domain], nodes: &Nodes, proposals: &Proposals) {
        if domains.is_empty() {
            return;
        }
        let rows = self.rows_of(domains);
        let mut rest = rows.as_slice();
        let take = |domain: &Domain| rest.split_off(..domain.nodes as usize).expect("each node of a domain has a row");
        let lists: Vec<&[u32]> = domains.iter().map(take).collect();
        let Some(key) = self.key else { return proposals.domain("", &rows, Some(domains[0].at_most)) };

        let firsts = nodes.select(&Vec::from_iter(lists.iter().map(|rows| rows[0])));
        let mut name = [key.rsplit('/').next().unwrap_or(key), " "].concat();
        let prefix = name.len();
        for ((domain, rows), value) in domains.iter().zip(lists).zip(firsts.label(key).iter()) {
            name.truncate(prefix);
            name.push_str(value.as_deref().unwrap_or_default());
            proposals.domain(&name, rows, Some(domain.at_most));
        }
    }

    /// The rows of the domains' nodes, one domain after another.
    fn rows_of(&self, domains: &[Domain]) -> Vec<u32> {
        // For each part that is wanted, where its next row goes.
        let mut next = vec![None; self.is_domain.len()];
        let mut total = 0;
        for domain in domains {
            next[domain.part as usize] = Some(total);
            total += domain.nodes as usize;
        }
        let mut rows = vec![0; total];
        for (row, &part) in (0..).zip(&self.parts) {
            if let Some(at) = &mut next[part as usize] {
                rows[*at] = row;
                *at += 1;
            }
        }
        rows
    }
}
