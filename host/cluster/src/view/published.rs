//! Reads of the per-node values that one policy publishes for others.

use foldhash::HashMap;

use super::nodes::NodeSet;
use super::{Column, Result, View, renumber};
use crate::fuel::Fuel;
use crate::table::Row;

/// Whether a call produces published values or consumes them.
#[derive(Clone, Copy, Debug)]
pub enum Published<'a> {
    /// The call is made in order to get what the plugin publishes.
    Wanted,
    /// The call may read these publications.
    Given(&'a [Publication]),
}

/// The values that are published under one key.
#[derive(Clone, Debug)]
pub struct Publication {
    pub key: String,
    /// One value for each row of the batch. `None` if no policy has published the key.
    pub column: Option<Column<Option<String>>>,
}

impl View<'_> {
    /// No read is recorded here. The engine adds the publisher's reads to this call's.
    pub fn published(&mut self, nodes: &NodeSet, key: &str) -> Result<Column<Option<String>>> {
        let given = if let Published::Given(given) = self.scene.published { given } else { &[] };
        let publication = given.iter().find(|publication| publication.key == key);
        let publication = publication.ok_or_else(|| format!("its description does not say that it needs {key:?}"))?;
        if !nodes.of_batch {
            return Err("what is published is known only for the batch".to_owned().into());
        }
        self.note_node_set(nodes);
        self.fuel.spend(Fuel::VISIT * (self.scene.batch.len() + nodes.rows.len()))?;
        let Some(column) = &publication.column else {
            return Ok(Column { values: vec![None; nodes.rows.len().min(1)], index: vec![0; nodes.rows.len()] });
        };
        let by_row: HashMap<Row, u32> = self.scene.batch.iter().copied().zip(column.index.iter().copied()).collect();
        let Column { values: used, index } =
            renumber(nodes.rows.iter().map(|row| by_row[row]).collect(), column.values.len());
        let texts = used.iter().map(|&value| &column.values[value as usize]);
        self.fuel.spend(texts.clone().flatten().map(|text| Fuel::VISIT + text.len()).sum::<usize>())?;
        Ok(Column { values: texts.cloned().collect(), index })
    }
}
