//! Reads of nodes' residents: totals, counts and lists.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::nodes::NodeSet;
use super::objects::ObjectSet;
use super::{Result, View, bounded};
use crate::field::Field;
use crate::fuel::{Fuel, ReadError};
use crate::node_columns::{NodeColumn, UNKNOWN};
use crate::node_read::NodeRead;
use crate::query::TermQuery;
use crate::reads::ObjectRead;
use crate::table::{CLAIMS, PODS, TableId, Tag};
use crate::{AffinityKind, Cluster, Key, Labels, PodFilter, PodRead, Query, Row, Slot, kind};

/// The nodes whose residents have an affinity term that selects the pod, for one topology key and weight.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TermGroup {
    pub topology_key: String,
    pub weight: i32,
    pub rows: Vec<u32>,
}

type List = Option<Box<[Slot]>>;

impl View<'_> {
    pub fn allocatable(&mut self, nodes: &NodeSet, resource: &str) -> Result<Vec<i64>> {
        self.numbers(nodes, &NodeRead::Allocatable(bounded(resource)?))
    }

    pub fn requested(&mut self, nodes: &NodeSet, resource: &str, fallback: i64) -> Result<Vec<i64>> {
        let read = NodeRead::Requested(bounded(resource)?, fallback);
        let mut totals = self.numbers(nodes, &read)?;
        self.pause_state.rewind_totals(&read, &nodes.rows, &mut totals);
        Ok(totals)
    }

    pub fn count_pods(&mut self, nodes: &NodeSet, query: &Arc<Query>) -> Result<Vec<u32>> {
        Ok(self.numbers(nodes, &NodeRead::Count(query.clone()))?.iter().map(|&count| count as u32).collect())
    }

    pub fn total_pods(&mut self, nodes: &NodeSet, query: &Arc<Query>) -> Result<u32> {
        Ok(self.count_pods(nodes, query)?.into_iter().fold(0, u32::saturating_add))
    }

    pub fn total_pods_by(&mut self, nodes: &NodeSet, query: &Arc<Query>, key: &str) -> Result<Vec<(String, u32)>> {
        let domains = self.node_label(nodes, key)?;
        let mut totals = vec![0_u32; domains.values.len()];
        for (count, domain) in self.count_pods(nodes, query)?.into_iter().zip(domains.index) {
            totals[domain as usize] = totals[domain as usize].saturating_add(count);
        }
        self.fuel.spend(4 * Fuel::VISIT * totals.len())?;
        let labelled = domains.values.into_iter().zip(totals).filter_map(|(value, total)| Some((value?, total)));
        let mut totals: Vec<_> = labelled.collect();
        totals.sort_unstable();
        Ok(totals)
    }

    pub fn total_request(&mut self, nodes: &NodeSet, query: &Arc<Query>, resource: &str) -> Result<i64> {
        // With this filter, pods that do not request the resource cost no fuel, and do not outdate the answer when they
        // come and go.
        let mut requesting = Query::clone(query);
        requesting.narrow(PodFilter::Requesting(bounded(resource)?.to_string()));
        let pods = self.residents(nodes, &Arc::new(requesting))?;
        Ok(self.request(&pods, resource)?.into_iter().fold(0, i64::saturating_add))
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
        // Record only the labels that some term tests. Pods of a StatefulSet or a Job each have unique labels, which
        // terms hardly ever test, and can then still share answers.
        let keys = cluster.table(PODS).term_keys().of(kind, &namespace.name);
        let keys = keys.filter(|_| cluster.trial_residents.is_empty());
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
        self.reads.note_nodes(nodes.of_batch, &NodeRead::Terms(query.clone()));

        let candidates = self.placed(query.candidates(cluster.table(PODS)), &self.added_in_trials());
        self.fuel.spend(Fuel::VISIT * self.visible_among(candidates.len()))?;
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (row, slot) in candidates {
            for term in query.terms_of(cluster.pod(slot)) {
                self.fuel.spend(4 * Fuel::VISIT)?;
                let position = cluster.positions()[row as usize];
                groups.entry((&term.topology_key, term.weight)).or_default().push((position, ()));
            }
        }
        // "No resident of any node has such a term" stays true when nodes come and go, until such a resident arrives.
        if nodes.of_batch || !groups.is_empty() {
            self.note_node_set(nodes);
        }
        let mut found = Vec::new();
        for ((key, weight), mut positions) in groups {
            positions.sort_unstable();
            let rows: Vec<u32> = self.within(nodes, positions)?.into_iter().map(|(row, ())| row).collect();
            if !rows.is_empty() {
                found.push(TermGroup { topology_key: key.clone(), weight, rows });
            }
        }
        Ok(found)
    }

    /// The number of index `candidates` to charge for. A tenant pays for its own residents instead, so that other
    /// namespaces cannot affect its fuel.
    fn visible_among(&self, candidates: usize) -> usize {
        let own = self.access.namespace.as_deref();
        own.map_or(candidates, |own| self.scene.cluster.table(PODS).tagged(&Tag::Namespace(own)).len())
    }

    /// Charges for each row. For a query it also charges for these nodes' share of the pods that may have to be tested.
    fn pay_for_rows(&mut self, nodes: &NodeSet, read: &NodeRead) -> Result<()> {
        self.fuel.spend(8 * nodes.rows.len() + Fuel::VISIT * read.weight())?;
        let (NodeRead::Count(query) | NodeRead::Residents(query)) = read else { return Ok(()) };
        let cluster = self.scene.cluster;
        let candidates = query.candidate_count(cluster.table(PODS)).unwrap_or(cluster.residents.count());
        let share = self.visible_among(candidates).saturating_mul(nodes.rows.len()) / cluster.node_count().max(1);
        self.fuel.spend(share.saturating_mul(Fuel::VISIT / 2 + 2 * query.weight()))
    }

    fn numbers(&mut self, nodes: &NodeSet, read: &NodeRead) -> Result<Vec<i64>> {
        self.note(nodes, read);
        self.pay_for_rows(nodes, read)?;
        let cluster = self.scene.cluster;
        let is_whole = self.is_whole(nodes);
        let look_up = |column: &mut NodeColumn<i64>| {
            column.cells.resize(cluster.row_capacity(), UNKNOWN);
            cached_numbers(cluster, read, &mut column.cells, &nodes.rows, is_whole)
        };
        let mut numbers =
            cluster.node_columns.borrow_mut().numbers.with(read, self.cache_user(), || NodeColumn::new(read), look_up);
        if is_whole {
            for (row, residents) in &cluster.trial_residents {
                numbers[cluster.positions()[*row as usize] as usize] = number_on(cluster, read, *row, residents);
            }
        } else if !cluster.trial_residents.is_empty() {
            for (number, &row) in numbers.iter_mut().zip(nodes.rows.iter()) {
                if let Some(residents) = cluster.trial_residents_on(row) {
                    *number = number_on(cluster, read, row, residents);
                }
            }
        }
        Ok(numbers)
    }

    fn lists(&mut self, nodes: &NodeSet, read: &NodeRead, table: TableId) -> Result<ObjectSet> {
        self.note(nodes, read);
        self.pay_for_rows(nodes, read)?;
        let cluster = self.scene.cluster;
        let mut found = ObjectSet { table, slots: Vec::new(), parents: Vec::new() };
        if cluster.table(table).len() == 0 {
            return Ok(found);
        }
        // A set that names one node many times must not have its residents copied beyond what the call can pay for.
        let most = usize::try_from(self.fuel.0 / 8).unwrap_or(usize::MAX);
        let look_up = |column: &mut NodeColumn<List>| {
            self.fill_lists(read, column, &nodes.rows);
            for (index, &row) in (0..).zip(nodes.rows.iter()) {
                let tried = cluster.trial_residents_on(row).map(|residents| self.list_on(read, row, residents));
                let list = tried.as_deref().or(column.cells[row as usize].as_deref()).unwrap_or_default();
                let list = self.visible_part(table, list);
                found.slots.extend(list);
                found.parents.extend(list.iter().map(|_| index));
                if found.slots.len() > most {
                    return Err(ReadError::OutOfFuel);
                }
            }
            Ok(())
        };
        cluster.node_columns.borrow_mut().lists.with(read, self.cache_user(), || NodeColumn::new(read), look_up)?;
        self.fuel.spend(found.bytes())?;
        Ok(found)
    }

    /// Computes the lists of those `rows` that have none cached.
    fn fill_lists(&self, read: &NodeRead, column: &mut NodeColumn<List>, rows: &[Row]) {
        let cluster = self.scene.cluster;
        column.cells.resize(cluster.row_capacity(), None);
        let unknown: Vec<Row> = rows.iter().copied().filter(|&row| column.cells[row as usize].is_none()).collect();
        if let NodeRead::Residents(query) = read
            && is_index_faster(cluster, unknown.len())
        {
            let mut lists = vec![Vec::new(); cluster.row_capacity()];
            matching(cluster, query).for_each(|(row, pod)| lists[row as usize].push(pod));
            lists.iter_mut().for_each(|list| cluster.table(PODS).sort(list));
            column.cells = lists.into_iter().map(|list| Some(list.into())).collect();
        } else {
            for &row in &unknown {
                column.cells[row as usize].get_or_insert_with(|| self.list_on(read, row, cluster.residents.on(row)));
            }
        }
        if is_index_faster(cluster, unknown.len()) {
            *column = NodeColumn::of_lists(read, std::mem::take(&mut column.cells));
        }
    }

    fn list_on(&self, read: &NodeRead, row: Row, residents: &[Slot]) -> Box<[Slot]> {
        let cluster = self.scene.cluster;
        let (table, mut list): (_, Vec<Slot>) = match read {
            NodeRead::Related(kind, field) => {
                return self.holders(cluster.table_id(kind), field, cluster.node(row).name()).into();
            }
            NodeRead::Claims => {
                let keys = residents.iter().map(|&slot| cluster.pod(slot)).flat_map(|pod| {
                    let names = pod.pod().claims.iter().map(|claim| claim.name.clone());
                    names.map(|name| Key { namespace: pod.key().namespace.clone(), name })
                });
                (CLAIMS, keys.filter_map(|key| cluster.table(CLAIMS).slot_of(&key)).collect())
            }
            _ => (PODS, residents.iter().copied().filter(|&slot| read.share(cluster.pod(slot)) > 0).collect()),
        };
        cluster.table(table).sort(&mut list);
        list.dedup();
        list.into()
    }
}

/// Returns the numbers of `rows` from a column's `cells`, computing the unknown ones first.
fn cached_numbers(cluster: &Cluster, read: &NodeRead, cells: &mut [i64], rows: &[Row], is_whole: bool) -> Vec<i64> {
    let is_in_order = is_whole && cluster.rows_are_positions();
    let mut numbers = if is_in_order { cells[..rows.len()].to_vec() } else { gather(cells, rows) };
    let mut unknown = Vec::new();
    // Usually only the last placement's cell is unknown. Unknown cells are negative, so one OR over a block shows
    // whether it has any.
    for (start, block) in (0..).step_by(128).zip(numbers.chunks(128)) {
        if block.iter().fold(0, |bits, number| bits | number) < 0 {
            unknown.extend((start..).zip(block).filter(|(_, number)| **number == UNKNOWN).map(|(index, _)| index));
        }
    }
    if let NodeRead::Count(query) = read
        && is_index_faster(cluster, unknown.len())
    {
        cells.fill(0);
        matching(cluster, query).for_each(|(row, _)| cells[row as usize] += 1);
    }
    for index in unknown {
        let row: Row = rows[index];
        if cells[row as usize] == UNKNOWN {
            cells[row as usize] = number_on(cluster, read, row, cluster.residents.on(row));
        }
        numbers[index] = cells[row as usize];
    }
    numbers
}

fn number_on(cluster: &Cluster, read: &NodeRead, row: Row, residents: &[Slot]) -> i64 {
    match read {
        NodeRead::Allocatable(resource) => cluster.node(row).node().allocatable(resource),
        _ => residents.iter().fold(0, |total, &slot| total.saturating_add(read.share(cluster.pod(slot)))),
    }
}

/// Whether so many cells are unknown that one search of the index is quicker than going through each node's residents.
fn is_index_faster(cluster: &Cluster, unknown_cells: usize) -> bool {
    8 * unknown_cells > cluster.node_count()
}

/// The row and slot of each resident that matches, found through the index.
fn matching<'a>(cluster: &'a Cluster, query: &'a Query) -> impl Iterator<Item = (Row, Slot)> + 'a {
    let candidates = query.candidates(cluster.table(PODS)).into_iter();
    let located = candidates.filter_map(|slot| Some((cluster.residents.row_of_pod(slot)?, slot)));
    located.filter(|&(_, slot)| query.matches(cluster.pod(slot)))
}

/// The values at `places`, which are all in range.
fn gather<T: Copy>(values: &[T], places: &[u32]) -> Vec<T> {
    // Clamping spares the loop a bounds check, and so lets it be unrolled.
    let Some(last) = values.len().checked_sub(1) else { return Vec::new() };
    places.iter().map(|&place| values[(place as usize).min(last)]).collect()
}
