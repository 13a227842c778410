//! Partitions of nodes into parts that a rule cannot tell apart, so that the rule runs once for each part.

use std::sync::Arc;

use foldhash::HashMap;

use super::nodes::NodeSet;
use super::{Column, Result, View, bounded, first_rows, renumber};
use crate::field::Field;
use crate::node_read::NodeRead;
use crate::table::NODES;

/// Sorting one row into its part takes a comparison, and for some rows a look-up in a hash table.
const SPLIT_FUEL: usize = 8;

/// A set of nodes, divided into parts. When a part is split, it keeps its number and its first row.
#[derive(Clone, Debug)]
pub struct Partition {
    nodes: NodeSet,
    /// For each row, its part.
    index: Vec<u32>,
    /// For each part, its first row.
    firsts: Vec<u32>,
}

impl Partition {
    pub fn nodes(&self) -> &NodeSet {
        &self.nodes
    }

    /// For each row, its part.
    pub fn index(&self) -> &[u32] {
        &self.index
    }

    pub fn part_count(&self) -> usize {
        self.firsts.len()
    }

    /// The memory that the partition takes up.
    pub fn bytes(&self) -> usize {
        self.nodes.bytes() + 4 * (self.index.len() + self.firsts.len())
    }

    /// Moves the rows whose value differs from that of their part's first row into new parts. `values` has one value
    /// for each row. Parts before `start` are left alone.
    fn split<T: Copy + Eq + std::hash::Hash>(&mut self, start: u32, values: &[T]) {
        let first_values: Vec<T> = self.firsts.iter().map(|&row| values[row as usize]).collect();
        let mut new_parts = HashMap::default();
        for ((row, part), &value) in (0..).zip(&mut self.index).zip(values) {
            if value != first_values[*part as usize] && *part >= start {
                *part = *new_parts.entry((*part, value)).or_insert_with(|| {
                    self.firsts.push(row);
                    self.firsts.len() as u32 - 1
                });
            }
        }
    }

    /// As [`split`](Self::split) from part 0, for a partition that has one part and for ids below `bound`.
    fn split_only_part(&mut self, ids: Vec<u32>, bound: usize) {
        let Column { values, index } = renumber(ids, bound);
        self.firsts = first_rows(&index, values.len()).collect();
        self.index = index;
    }
}

impl View<'_> {
    pub fn partition(&mut self, nodes: &NodeSet) -> Result<Partition> {
        self.note_node_set(nodes);
        self.fuel.spend(nodes.rows.len())?;
        let firsts = if nodes.rows.is_empty() { Vec::new() } else { vec![0] };
        Ok(Partition { nodes: nodes.clone(), index: vec![0; nodes.rows.len()], firsts })
    }

    pub fn split_by_label(&mut self, partition: &mut Partition, start: u32, key: &str) -> Result<()> {
        self.split_by(partition, start, Field::Label(bounded(key)?))
    }

    pub fn split_by_field(&mut self, partition: &mut Partition, start: u32, pointer: &str) -> Result<()> {
        let field = Field::parse(pointer)?;
        if pointer == "/spec/taints" {
            // Record this as a read of `taints`, so that other changes to a node can be dismissed without searching its
            // JSON.
            self.note(&partition.nodes, &NodeRead::Taints);
            let rows = partition.nodes.rows.clone();
            return self.field_with(NODES, &rows, &field, |view, ids, values| {
                view.split_by_ids(partition, start, ids, values.len())
            });
        }
        // Names, labels and annotations are always strings, so their plain column will do.
        self.split_by(partition, start, if field.is_in_text() { field.quoted() } else { field })
    }

    pub fn split_by_values(&mut self, partition: &mut Partition, start: u32, values: &[i64]) -> Result<()> {
        let rows = partition.index.len();
        if values.len() != rows {
            return Err(format!("it split {rows} rows by {} values", values.len()).into());
        }
        self.fuel.spend(SPLIT_FUEL * rows)?;
        partition.split(start, values);
        Ok(())
    }

    pub fn firsts(&mut self, partition: &Partition) -> Result<NodeSet> {
        self.select_nodes(&partition.nodes, &partition.firsts)
    }

    pub fn spread(&mut self, partition: &Partition, scores: &[u8]) -> Result<Vec<u8>> {
        if scores.len() != partition.part_count() {
            return Err(format!("it gave {} scores for {} parts", scores.len(), partition.part_count()).into());
        }
        self.fuel.spend(2 * partition.index.len())?;
        Ok(partition.index.iter().map(|&part| scores[part as usize]).collect())
    }

    /// The rows of the batch that are in these parts, in ascending order.
    pub fn batch_rows_in(&mut self, partition: &Partition, parts: &[u32]) -> Result<Vec<u32>> {
        if !partition.nodes.of_batch || !Arc::ptr_eq(&partition.nodes.rows, self.scene.batch) {
            return Err("it gave a verdict on a partition of other nodes than its batch".to_owned().into());
        }
        self.fuel.spend(SPLIT_FUEL * partition.index.len())?;
        let count = partition.part_count();
        let mut is_wanted = vec![false; count];
        for &part in parts {
            *is_wanted.get_mut(part as usize).ok_or_else(|| format!("it named part {part} of {count}"))? = true;
        }
        // Writing every row and advancing past the wanted ones has no branch to mispredict.
        let mut rows = vec![0; partition.index.len()];
        let mut found = 0;
        for (row, &part) in (0..).zip(&partition.index) {
            rows[found] = row;
            found += usize::from(is_wanted[part as usize]);
        }
        rows.truncate(found);
        Ok(rows)
    }

    fn split_by(&mut self, partition: &mut Partition, start: u32, field: Field) -> Result<()> {
        let nodes = partition.nodes.clone();
        self.node_field_with(&nodes, field, |view, ids, values| view.split_by_ids(partition, start, ids, values.len()))
    }

    /// The first split costs no extra fuel: it only numbers the column's values, which the price of reading the column
    /// includes.
    fn split_by_ids(&mut self, partition: &mut Partition, start: u32, ids: Vec<u32>, bound: usize) -> Result<()> {
        // Tests whether every id equals the next, as one `memcmp` of two slices.
        let has_one_value = ids.is_empty() || ids[1..] == ids[..ids.len() - 1];
        if has_one_value {
            return Ok(());
        }
        if partition.part_count() == 1 && start == 0 {
            partition.split_only_part(ids, bound);
        } else {
            self.fuel.spend(SPLIT_FUEL * ids.len())?;
            partition.split(start, &ids);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_split_gives_the_parts_that_the_general_one_would() {
        let mut rng = fastrand::Rng::with_seed(1);
        for rows in 1..60 {
            let ids: Vec<u32> = (0..rows).map(|_| rng.u32(0..7)).collect();
            let nodes = NodeSet { rows: (0..rows as u32).collect(), of_batch: true };
            let mut general = Partition { nodes, index: vec![0; rows], firsts: vec![0] };
            let mut first = general.clone();
            general.split(0, &ids);
            first.split_only_part(ids, 7);
            assert_eq!((first.index, first.firsts), (general.index, general.firsts));
        }
    }

    /// A rule that reads a second and a third column only for some values of the earlier ones, as an SDK would run it.
    #[test]
    fn every_row_gets_the_answer_that_the_rule_would_give_it_alone() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let rows = rng.usize(1..40);
            let columns: Vec<Vec<i64>> = (0..3).map(|_| (0..rows).map(|_| rng.i64(0..3)).collect()).collect();
            let rule = |read: &mut dyn FnMut(usize) -> i64| match read(0) {
                0 => 100,
                1 => 10 + read(1),
                _ if read(2) == 0 => 20 + read(1),
                _ => 30,
            };
            let nodes = NodeSet { rows: (0..rows as u32).collect(), of_batch: true };
            let mut partition = Partition { nodes, index: vec![0; rows], firsts: vec![0] };
            let mut is_split = [false; 3];
            let mut answers = Vec::new();
            while answers.len() < partition.part_count() {
                let part = answers.len();
                answers.push(rule(&mut |column| {
                    if !std::mem::replace(&mut is_split[column], true) {
                        partition.split(part as u32, &columns[column]);
                    }
                    columns[column][partition.firsts[part] as usize]
                }));
            }
            let found: Vec<i64> = partition.index.iter().map(|&part| answers[part as usize]).collect();
            let alone: Vec<i64> = (0..rows).map(|row| rule(&mut |column| columns[column][row])).collect();
            assert_eq!(found, alone);
            let distinct: std::collections::BTreeSet<_> =
                (0..rows).map(|row| [0, 1, 2].map(|column| columns[column][row])).collect();
            assert!(answers.len() <= distinct.len());
        }
    }
}
