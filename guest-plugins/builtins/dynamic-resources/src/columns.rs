//! Reads one field of many objects at once, or one field of every element of a list in them.
//!
//! Nodes of one model list the same devices, except for serial numbers. So a single field has few distinct values in a
//! whole cluster, and each value is parsed once.

use std::cell::OnceCell;

use serde::de::DeserializeOwned;
use wasched_sdk::{Objects, TextColumn};

/// A field that holds JSON of type `T`. It is fetched when it is first asked for.
pub struct Parsed<T> {
    pointer: String,
    fetched: OnceCell<(TextColumn, Vec<OnceCell<Option<T>>>)>,
}

/// A field of each element of a list. Its pointer has a `*`.
pub type ByElement<T> = Parsed<Vec<Option<T>>>;

impl<T: DeserializeOwned> Parsed<T> {
    pub fn at(pointer: impl Into<String>) -> Self {
        Self { pointer: pointer.into(), fetched: OnceCell::new() }
    }

    /// Numbers the field's distinct values: rows with the same number have the same value.
    pub fn number(&self, objects: &Objects, row: usize) -> u32 {
        self.fetch(objects).0.index()[row]
    }

    /// Panics if the value is not a `T`. The API server and the host's reader of manifests have both checked that.
    pub fn of(&self, objects: &Objects, row: usize) -> Option<&T> {
        let (texts, values) = self.fetch(objects);
        let parse = |text| {
            serde_json::from_str(text).unwrap_or_else(|error| {
                let name = objects.select(&[row as u32]).text("/metadata/name").get(0).clone().unwrap_or_default();
                panic!("{} of {name} cannot be read: {error}", self.pointer)
            })
        };
        values[texts.index()[row] as usize].get_or_init(|| texts.text(row).map(parse)).as_ref()
    }

    fn fetch(&self, objects: &Objects) -> &(TextColumn, Vec<OnceCell<Option<T>>>) {
        self.fetched.get_or_init(|| {
            let texts = objects.field_json(&self.pointer);
            let values = texts.values().iter().map(|_| OnceCell::new()).collect();
            (texts, values)
        })
    }
}

impl<T: DeserializeOwned> ByElement<T> {
    pub fn element(&self, objects: &Objects, row: usize, index: usize) -> Option<&T> {
        self.of(objects, row)?.get(index)?.as_ref()
    }
}

/// The range of indexes at which `parents`, which is sorted, equals `parent`.
pub fn children(parents: &[u32], parent: usize) -> std::ops::Range<usize> {
    let start = parents.partition_point(|&other| (other as usize) < parent);
    start..start + parents[start..].iter().take_while(|&&other| other as usize == parent).count()
}
