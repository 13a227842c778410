//! The index from container images to the nodes that have them.

use foldhash::HashMap;

use crate::object::Object;
use crate::table::Row;

/// For each image name, the rows of the nodes that have it, in ascending order, each with the size that the node
/// reports.
#[derive(Default)]
pub struct Images(HashMap<Box<str>, Vec<(Row, i64)>>);

impl Images {
    pub fn holders(&self, name: &str) -> &[(Row, i64)] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn on_write(&mut self, row: Row, old: Option<&Object>, new: Option<&Object>) {
        let size_on = |node: Option<&Object>, name: &str| node?.node().image_size(name);
        let names = old.into_iter().chain(new).flat_map(|node| node.node().image_names());
        for name in names.filter(|name| size_on(old, name) != size_on(new, name)) {
            let holders = match self.0.get_mut(name) {
                Some(holders) => holders,
                None => self.0.entry(name.into()).or_default(),
            };
            match (holders.binary_search_by_key(&row, |(row, _)| *row), size_on(new, name)) {
                (Ok(index), Some(size)) => holders[index].1 = size,
                (Ok(index), None) => drop(holders.remove(index)),
                (Err(index), Some(size)) => holders.insert(index, (row, size)),
                (Err(_), None) => {}
            }
            if holders.is_empty() {
                self.0.remove(name);
            }
        }
    }
}
