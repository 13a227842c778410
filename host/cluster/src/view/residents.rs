//! Reads of what stands on nodes: totals, counts and lists. These are the reads that a trial changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Fuel, NodeSet, ObjectSet, Result, View, bounded};
use crate::cluster::{CLAIMS, NODES, PODS, TableId};
use crate::field::Field;
use crate::node_columns::{Cell, UNKNOWN};
use crate::query::TermQuery;
use crate::reads::{NodeRead, ObjectRead};
use crate::{AffinityKind, Key, Labels, PodRead, Query, Slot, kind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TermGroup {
    pub topology_key: String,
    pub weight: i32,
    pub rows: Vec<u32>,
}

type List = Option<Box<[Slot]>>;

/// With more labels than this in residents' terms, hashing all of a pod's labels is cheaper than looking up each.
const MAX_TERM_KEYS: usize = 16;

impl View<'_> {
    pub fn allocatable(&mut self, nodes: &NodeSet, resource: &str) -> Result<Vec<i64>> {
        self.numbers(nodes, &NodeRead::Allocatable(bounded(resource)?))
    }

    pub fn requested(&mut self, nodes: &NodeSet, resource: &str, fallback: i64) -> Result<Vec<i64>> {
        self.numbers(nodes, &NodeRead::Requested(bounded(resource)?, fallback))
    }

    pub fn count_pods(&mut self, nodes: &NodeSet, query: &Arc<Query>) -> Result<Vec<u32>> {
        Ok(self.numbers(nodes, &NodeRead::Count(query.clone()))?.iter().map(|&count| count as u32).collect())
    }

    pub fn residents(&mut self, nodes: &NodeSet, query: &Arc<Query>) -> Result<ObjectSet> {
        self.lists(nodes, &NodeRead::Residents(query.clone()), PODS)
    }

    pub fn claims(&mut self, nodes: &NodeSet) -> Result<ObjectSet> {
        self.access.check_kind(kind::CLAIM)?;
        self.lists(nodes, &NodeRead::Claims, CLAIMS)
    }

    pub fn related(&mut self, nodes: &NodeSet, kind: &str, node_name: &str) -> Result<ObjectSet> {
        self.access.check_kind(kind)?;
        self.lists(nodes, &NodeRead::Related(kind.into(), Field::parse(node_name)?), self.scene.cluster.table_id(kind))
    }

    pub fn terms_selecting(&mut self, nodes: &NodeSet, kind: AffinityKind) -> Result<Vec<TermGroup>> {
        let cluster = self.scene.cluster;
        let namespace = Key::new("", self.pod(PodRead::Namespace).namespace());
        // Pods of a StatefulSet or a Job each have labels of their own, which terms hardly ever go by.
        let keys = Some(cluster.table(PODS).term_keys(kind));
        let keys = keys.filter(|keys| keys.len() <= MAX_TERM_KEYS && self.scene.trial.is_empty());
        let keys: Option<Box<[_]>> = keys.map(|keys| keys.cloned().collect());
        match &keys {
            Some(keys) => keys.iter().for_each(|key| self.reads.note_pod(PodRead::Field(Field::Label(key.clone())))),
            None => self.reads.note_pod(PodRead::Labels),
        }
        let query = Arc::new(TermQuery {
            kind,
            labels: self.scene.pod.labels().clone(),
            keys,
            namespace: namespace.name.to_string(),
            namespace_labels: cluster
                .get(kind::NAMESPACE, &namespace)
                .map_or_else(Labels::default, |one| one.labels().clone()),
            confined: self.access.namespace.is_some(),
        });
        self.reads.note_objects(ObjectRead::Named(kind::NAMESPACE.into(), namespace));
        self.note(nodes, &NodeRead::Terms(query.clone()));

        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (row, slot) in self.placed(query.candidates(cluster.table(PODS)))? {
            for term in query.terms_of(cluster.pod(slot)) {
                self.fuel.spend(Fuel::VISIT)?;
                groups.entry((&term.topology_key, term.weight)).or_default().push((row, ()));
            }
        }
        let mut found = Vec::new();
        for ((key, weight), mut rows) in groups {
            rows.sort_unstable();
            let rows: Vec<u32> = self.within(nodes, rows)?.into_iter().map(|(row, ())| row).collect();
            if !rows.is_empty() {
                found.push(TermGroup { topology_key: key.clone(), weight, rows });
            }
        }
        Ok(found)
    }

    /// The row and slot of each candidate that is a resident, with the trial's nodes holding what the trial says, whole.
    pub(super) fn placed(&mut self, candidates: Vec<Slot>) -> Result<Vec<(u32, Slot)>> {
        let (cluster, trial) = (self.scene.cluster, self.scene.trial);
        let tried = trial.nodes().iter().flat_map(|(row, pods)| pods.iter().map(|&slot| (*row, slot)));
        self.fuel.spend(4 * Fuel::VISIT * (candidates.len() + tried.clone().count()))?;
        let located =
            candidates.into_iter().filter_map(|slot| Some((cluster.row_of(cluster.pod(slot).resident_of()?)?, slot)));
        Ok(located.filter(|(row, _)| trial.residents(*row).is_none()).chain(tried).collect())
    }

    fn numbers(&mut self, nodes: &NodeSet, read: &NodeRead) -> Result<Vec<i64>> {
        self.note(nodes, read);
        self.fuel.spend(8 * nodes.rows.len() + Fuel::VISIT * read.weight())?;
        let cluster = self.scene.cluster;
        let (slots, capacity) = (&cluster.layout().slots, cluster.table(NODES).capacity());
        let mut columns = cluster.node_columns.borrow_mut();
        let cells = i64::cache(&mut columns).cells(read, capacity, cluster.cache_bytes(), || -> Result<_> {
            self.fuel.spend(8 * capacity)?;
            let NodeRead::Count(query) = read else { return Ok(Vec::new()) };
            let mut counts = vec![0; capacity];
            self.matching(query)?.into_iter().for_each(|(node, _)| counts[node as usize] += 1);
            Ok(counts)
        })?;
        let mut numbers = match (cluster.layout().rows_are_slots, self.is_whole(nodes)) {
            (true, true) => cells[..slots.len()].to_vec(),
            (true, false) => gather(cells, &nodes.rows),
            (false, true) => gather(cells, slots),
            (false, false) => gather(cells, &gather(slots, &nodes.rows)),
        };
        // Mostly one cell is unknown, that of the last placement, and a block without any is passed in a few steps.
        for (numbers, rows) in numbers.chunks_mut(128).zip(nodes.rows.chunks(128)) {
            if numbers.iter().fold(0, |bits, number| bits | number) < 0 {
                for (number, &row) in numbers.iter_mut().zip(rows).filter(|(number, _)| **number == UNKNOWN) {
                    *number = self.number(read, row, cluster.residents(row))?;
                    cells[slots[row as usize] as usize] = *number;
                }
            }
        }
        if !matches!(read, NodeRead::Allocatable(_)) {
            for (index, row, residents) in self.tried_rows(nodes) {
                numbers[index] = self.number(read, row, residents)?;
            }
        }
        Ok(numbers)
    }

    fn number(&mut self, read: &NodeRead, row: u32, residents: &[Slot]) -> Result<i64> {
        let cluster = self.scene.cluster;
        if let NodeRead::Allocatable(resource) = read {
            self.fuel.spend(2 * Fuel::VISIT)?;
            return Ok(cluster.node(row).node().allocatable(resource));
        }
        self.fuel.spend((1 + residents.len()) * match_cost(read))?;
        Ok(residents.iter().fold(0, |total, &slot| total.saturating_add(read.share(cluster.pod(slot)))))
    }

    fn lists(&mut self, nodes: &NodeSet, read: &NodeRead, table: TableId) -> Result<ObjectSet> {
        self.note(nodes, read);
        self.fuel.spend(8 * nodes.rows.len() + Fuel::VISIT * read.weight())?;
        let mut found = ObjectSet { table, slots: Vec::new(), parents: Vec::new() };
        let (cluster, trial) = (self.scene.cluster, self.scene.trial);
        if cluster.table(table).len() == 0 {
            return Ok(found);
        }
        let (slots, capacity) = (&cluster.layout().slots, cluster.table(NODES).capacity());
        let mut columns = cluster.node_columns.borrow_mut();
        let cells = List::cache(&mut columns).cells(read, capacity, cluster.cache_bytes(), || -> Result<_> {
            self.fuel.spend(Fuel::VISIT * capacity)?;
            let NodeRead::Residents(query) = read else { return Ok(Vec::new()) };
            let mut lists = vec![Vec::new(); capacity];
            self.matching(query)?.into_iter().for_each(|(node, pod)| lists[node as usize].push(pod));
            lists.iter_mut().for_each(|list| cluster.table(PODS).sort(list));
            Ok(lists.into_iter().map(|list| Some(list.into())).collect())
        })?;
        let expected = cluster.table(table).len().min(8 * nodes.rows.len());
        found.slots.reserve(expected);
        found.parents.reserve(expected);
        for (index, &row) in (0..).zip(nodes.rows.iter()) {
            let tried;
            let list = match (trial.residents(row), &mut cells[slots[row as usize] as usize]) {
                (Some(residents), _) => {
                    tried = self.list_on(read, row, residents)?;
                    &tried
                }
                (None, Some(list)) => &*list,
                (None, empty) => &*empty.insert(self.list_on(read, row, cluster.residents(row))?),
            };
            self.fuel.spend(8 * list.len())?;
            found.slots.extend(list.iter().copied());
            found.parents.extend(list.iter().map(|_| index));
        }
        self.hide_foreign(found)
    }

    fn list_on(&mut self, read: &NodeRead, row: u32, residents: &[Slot]) -> Result<Box<[Slot]>> {
        let cluster = self.scene.cluster;
        if let NodeRead::Related(kind, field) = read {
            return Ok(self.holders(cluster.table_id(kind), field, cluster.node(row).name())?.into());
        }
        self.fuel.spend((1 + residents.len()) * match_cost(read))?;
        let (table, mut list): (_, Vec<Slot>) = if matches!(read, NodeRead::Claims) {
            let keys = residents.iter().map(|&slot| cluster.pod(slot)).flat_map(|pod| {
                pod.pod()
                    .claims
                    .iter()
                    .map(|claim| Key { namespace: pod.key().namespace.clone(), name: claim.name.clone() })
            });
            (CLAIMS, keys.filter_map(|key| cluster.table(CLAIMS).slot_of(&key)).collect())
        } else {
            (PODS, residents.iter().copied().filter(|&slot| read.share(cluster.pod(slot)) > 0).collect())
        };
        cluster.table(table).sort(&mut list);
        list.dedup();
        Ok(list.into())
    }

    /// The node slot and pod slot of each true resident that matches, found through the index.
    fn matching(&mut self, query: &Query) -> Result<Vec<(Slot, Slot)>> {
        let cluster = self.scene.cluster;
        let pods = cluster.table(PODS);
        let mut found = Vec::new();
        let cost = 2 * Fuel::VISIT + 8 * query.weight();
        for (slot, pod) in query.candidates(pods).into_iter().filter_map(|slot| Some((slot, pods.at(slot)?))) {
            self.fuel.spend(cost)?;
            let node = pod.resident_of().filter(|_| query.matches(pod)).and_then(|name| cluster.node_slot(name));
            found.extend(node.map(|node| (node, slot)));
        }
        Ok(found)
    }
}

impl<'a> View<'a> {
    /// The rows of `nodes` that the trial changes: each one's index in `nodes`, row in the cluster, and residents.
    fn tried_rows(&self, nodes: &NodeSet) -> Vec<(usize, u32, &'a [Slot])> {
        let trial = self.scene.trial;
        if trial.nodes().is_empty() || self.is_whole(nodes) {
            return trial.nodes().iter().map(|&(row, residents)| (row as usize, row, residents)).collect();
        }
        nodes.rows.iter().enumerate().filter_map(|(index, &row)| Some((index, row, trial.residents(row)?))).collect()
    }
}

fn match_cost(read: &NodeRead) -> usize {
    Fuel::VISIT + 8 * read.weight()
}

/// The values at `places`, which are all in range.
fn gather<T: Copy>(values: &[T], places: &[u32]) -> Vec<T> {
    // Clamping spares the loop a bounds check, and so lets it be unrolled.
    let Some(last) = values.len().checked_sub(1) else { return Vec::new() };
    places.iter().map(|&place| values[(place as usize).min(last)]).collect()
}
