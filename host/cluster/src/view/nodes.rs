//! Reads of the fields of nodes.

use std::sync::Arc;

use super::{Column, Result, View, bounded, first_rows, pick, renumber};
use crate::field::Field;
use crate::field_columns::{ABSENT, Interned};
use crate::fuel::Fuel;
use crate::node_read::NodeRead;
use crate::table::NODES;
use crate::{Row, Taint};

/// A list of nodes that a guest holds a handle to.
#[derive(Clone, Debug)]
pub struct NodeSet {
    pub(super) rows: Arc<[Row]>,
    /// The nodes came from the call's batch, and not from `all`.
    pub(super) of_batch: bool,
}

impl NodeSet {
    /// The number of nodes in the set. Unlike [`View::node_count`], this is not recorded as a read.
    pub fn count(&self) -> usize {
        self.rows.len()
    }

    /// The memory that the set takes up.
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.rows)
    }
}

impl View<'_> {
    pub fn batch(&self) -> NodeSet {
        NodeSet { rows: self.scene.batch.clone(), of_batch: true }
    }

    pub fn all(&self) -> NodeSet {
        self.pause_state.has_all_nodes.set(true);
        NodeSet { rows: self.scene.cluster.rows().clone(), of_batch: false }
    }

    pub fn node_count(&mut self, nodes: &NodeSet) -> u32 {
        self.note_node_set(nodes);
        nodes.rows.len() as u32
    }

    pub fn select_nodes(&mut self, nodes: &NodeSet, rows: &[u32]) -> Result<NodeSet> {
        self.note_node_set(nodes);
        self.fuel.spend(size_of_val(rows))?;
        Ok(NodeSet { rows: pick(&nodes.rows, rows)?.into(), of_batch: nodes.of_batch })
    }

    pub fn positions(&mut self, nodes: &NodeSet) -> Result<Vec<u32>> {
        self.note_node_set(nodes);
        self.reads.saw_all = true;
        self.fuel.spend(nodes.bytes())?;
        let positions = self.scene.cluster.positions();
        Ok(nodes.rows.iter().map(|&row| positions[row as usize]).collect())
    }

    pub fn names(&mut self, nodes: &NodeSet) -> Result<Vec<String>> {
        self.note_node_set(nodes);
        self.fuel.spend(4 * Fuel::VISIT * nodes.rows.len())?;
        Ok(nodes.rows.iter().map(|&row| self.scene.cluster.node(row).name().to_owned()).collect())
    }

    pub fn named(&mut self, nodes: &NodeSet, names: &[String]) -> Result<Vec<u32>> {
        self.note_node_set(nodes);
        self.fuel.spend(Fuel::VISIT * names.len())?;
        let cluster = self.scene.cluster;
        let found = names.iter().filter_map(|name| Some((cluster.positions()[cluster.row_of(name)? as usize], ())));
        let mut found: Vec<_> = found.collect();
        found.sort_unstable();
        found.dedup();
        Ok(self.within(nodes, found)?.into_iter().map(|(row, ())| row).collect())
    }

    pub fn node_label(&mut self, nodes: &NodeSet, key: &str) -> Result<Column<Option<String>>> {
        self.node_field_with(nodes, Field::Label(bounded(key)?), Self::text_column)
    }

    pub fn node_annotation(&mut self, nodes: &NodeSet, key: &str) -> Result<Column<Option<String>>> {
        self.node_field_with(nodes, Field::Annotation(bounded(key)?), Self::text_column)
    }

    pub fn node_field(&mut self, nodes: &NodeSet, pointer: &str) -> Result<Column<Option<String>>> {
        self.node_field_with(nodes, Field::parse(pointer)?, Self::text_column)
    }

    pub fn node_field_json(&mut self, nodes: &NodeSet, pointer: &str) -> Result<Column<Option<String>>> {
        self.node_field_with(nodes, Field::parse(pointer)?.quoted(), Self::text_column)
    }

    pub fn node_quantity(&mut self, nodes: &NodeSet, pointer: &str) -> Result<Vec<Option<i64>>> {
        self.node_field_with(nodes, Field::parse(pointer)?, Self::quantities)
    }

    pub fn domains(&mut self, nodes: &NodeSet, key: &str) -> Result<Vec<u32>> {
        self.node_field_with(nodes, Field::Label(bounded(key)?), |_, mut ids, values| {
            // With the absent value put first, it is numbered 0.
            ids.insert(0, ABSENT);
            let mut domains = renumber(ids, values.len()).index;
            domains.remove(0);
            Ok(domains)
        })
    }

    pub fn taints(&mut self, nodes: &NodeSet) -> Result<Column<Vec<Taint>>> {
        self.note(nodes, &NodeRead::Taints);
        let field = Field::Path(["spec".to_owned(), "taints".to_owned()].into());
        self.field_with(NODES, &nodes.rows, &field, |view, ids, interned| {
            let Column { values: used, index } = renumber(ids, interned.len());
            let texts = used.iter().map(|&id| interned[id as usize].text.as_deref().map_or(0, str::len));
            view.fuel.spend(texts.map(|bytes| Fuel::VISIT + 4 * bytes).sum::<usize>())?;
            let taints_of = |row: u32| view.scene.cluster.node(nodes.rows[row as usize]).node().taints.clone();
            let values = first_rows(&index, used.len()).map(taints_of).collect();
            Ok(Column { values, index })
        })
    }

    pub fn image(&mut self, nodes: &NodeSet, name: &str) -> Result<Vec<(u32, i64)>> {
        self.access.check_node_field(&Field::parse("/status/images")?)?;
        self.note(nodes, &NodeRead::Image(bounded(name)?));
        let cluster = self.scene.cluster;
        let holders = cluster.images.holders(name);
        self.fuel.spend(4 * Fuel::VISIT * holders.len())?;
        let positions = cluster.positions();
        let mut found: Vec<_> = holders.iter().map(|&(row, size)| (positions[row as usize], size)).collect();
        // The positions are mostly in order already, which the stable sort makes use of.
        found.sort_by_key(|(position, _)| *position);
        self.within(nodes, found)
    }

    pub fn capacity(&mut self, nodes: &NodeSet) -> Result<Vec<u32>> {
        let capacity = self.scene.capacity.filter(|_| nodes.of_batch);
        let capacity = capacity
            .ok_or_else(|| "`capacity` is known only in `score` and `propose`, for their own nodes".to_owned())?;
        self.note_node_set(nodes);
        self.reads.saw_capacity = true;
        self.fuel.spend(nodes.bytes())?;
        Ok(nodes.rows.iter().map(|&row| capacity.get(row as usize).copied().unwrap_or(u32::MAX)).collect())
    }

    /// Records `read` as a read of `nodes`.
    pub(super) fn note(&mut self, nodes: &NodeSet, read: &NodeRead) {
        self.note_node_set(nodes);
        self.reads.note_nodes(nodes.of_batch, read);
    }

    /// Whether `nodes` are all of the cluster's, in the order of their names.
    pub(super) fn is_whole(&self, nodes: &NodeSet) -> bool {
        Arc::ptr_eq(&nodes.rows, self.scene.cluster.rows())
    }

    /// Takes items that are keyed and sorted by position among all nodes. Returns the items of `nodes`, keyed by index
    /// in `nodes`.
    pub(super) fn within<T: Copy>(&mut self, nodes: &NodeSet, items: Vec<(u32, T)>) -> Result<Vec<(u32, T)>> {
        if self.is_whole(nodes) || items.is_empty() {
            return Ok(items);
        }
        self.fuel.spend(nodes.bytes())?;
        let positions = self.scene.cluster.positions();
        let mut found = Vec::new();
        let mut next = 0;
        let mut previous = None;
        for (index, position) in (0..).zip(nodes.rows.iter().map(|&row| positions[row as usize])) {
            // Positions nearly always ascend, which makes this a merge.
            if previous >= Some(position) || items.get(next + 4).is_some_and(|(other, _)| *other < position) {
                next = items.partition_point(|(other, _)| *other < position);
            }
            while items.get(next).is_some_and(|(other, _)| *other < position) {
                next += 1;
            }
            while let Some((_, item)) = items.get(next).filter(|(other, _)| *other == position) {
                self.fuel.spend(16)?;
                found.push((index, *item));
                next += 1;
            }
            previous = Some(position);
        }
        Ok(found)
    }

    /// Records that the answer depends on which nodes are in the set.
    pub(super) fn note_node_set(&mut self, nodes: &NodeSet) {
        if nodes.of_batch {
            self.reads.saw_batch = true;
        } else {
            self.reads.saw_all = true;
        }
    }

    pub(super) fn node_field_with<T>(
        &mut self,
        nodes: &NodeSet,
        field: Field,
        finish: impl FnOnce(&mut Self, Vec<u32>, &[Interned]) -> Result<T>,
    ) -> Result<T> {
        self.access.check_node_field(&field)?;
        self.note(nodes, &NodeRead::Field(field.clone()));
        self.field_with(NODES, &nodes.rows, &field, finish)
    }
}
