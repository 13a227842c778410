//! A `partition` while a rule goes through its parts, split by each column that the rule reads.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};

use crate::bindings::wasched::policy::cluster::{Nodes, Partition, PodQuery};
use crate::escape_key;

/// A column that tells nodes apart.
#[derive(Clone, Copy)]
pub enum Split<'a> {
    Label(&'a str),
    Annotation(&'a str),
    Field(&'a str),
    Allocatable(&'a str),
    Requested(&'a str),
    /// With the number of the query.
    Count(&'a PodQuery, u32),
    Capacity,
    /// Whether a node has this name.
    Name(&'a str),
    /// Something that no two nodes share.
    Row,
}

impl<'a> Split<'a> {
    #[inline(always)]
    fn identity(self) -> (u8, Cow<'a, str>) {
        match self {
            Self::Label(key) => (0, key.into()),
            Self::Annotation(key) => (1, key.into()),
            Self::Field(pointer) => (2, pointer.into()),
            Self::Allocatable(resource) => (3, resource.into()),
            Self::Requested(resource) => (4, resource.into()),
            Self::Count(_, number) => (5, number.to_string().into()),
            Self::Capacity => (6, "".into()),
            Self::Name(name) => (7, name.into()),
            Self::Row => (8, "".into()),
        }
    }
}

pub struct Parts<'a> {
    nodes: &'a Nodes,
    partition: Partition,
    count: Cell<u32>,
    /// The part that the rule is deciding. Those before it are never split again.
    current: Cell<u32>,
    split_by: RefCell<Vec<(u8, String)>>,
    /// For each part, its first row. It is known once every row that is left has a part of its own.
    first_rows: OnceCell<Vec<u32>>,
}

impl<'a> Parts<'a> {
    /// `nodes` must have a row.
    pub fn of(nodes: &'a Nodes) -> Self {
        Self {
            nodes,
            partition: Partition::new(nodes),
            count: Cell::new(1),
            current: Cell::new(0),
            split_by: RefCell::default(),
            first_rows: OnceCell::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.count.get() as usize
    }

    pub fn firsts(&self) -> Nodes {
        self.partition.firsts()
    }

    pub fn begin(&self, part: usize) {
        self.current.set(part as u32);
    }

    pub fn into_partition(self) -> Partition {
        self.partition
    }

    /// Inlined so that a component imports only the splits that it can reach: every call pays to set up each import.
    #[inline(always)]
    pub fn split(&self, column: Split) {
        if !self.note(column.identity()) {
            return;
        }
        let start = self.current.get();
        let by_values = |values: Vec<i64>| self.partition.split_by_values(start, &values);
        self.count.set(match column {
            Split::Label(key) => self.partition.split_by_label(start, key),
            Split::Annotation(key) => {
                self.partition.split_by_field(start, &format!("/metadata/annotations/{}", escape_key(key)))
            }
            Split::Field(pointer) => self.partition.split_by_field(start, pointer),
            Split::Allocatable(resource) => self.partition.split_by_allocatable(start, resource),
            Split::Requested(resource) => self.partition.split_by_requested(start, resource),
            Split::Count(query, _) => self.partition.split_by_count(start, query),
            Split::Capacity => by_values(self.nodes.capacity().into_iter().map(i64::from).collect()),
            Split::Name(name) => by_values(self.marks_of_name(name)),
            Split::Row => by_values((0..i64::from(self.nodes.len())).collect()),
        });
    }

    /// Returns whether this is the first split by the column.
    fn note(&self, (kind, key): (u8, Cow<str>)) -> bool {
        let mut split_by = self.split_by.borrow_mut();
        let is_new = !split_by.iter().any(|(known_kind, known_key)| *known_kind == kind && *known_key == key);
        if is_new {
            split_by.push((kind, key.into_owned()));
        }
        is_new
    }

    /// 1 for the row whose node has this name, and 0 for the others.
    fn marks_of_name(&self, name: &str) -> Vec<i64> {
        let mut marks = vec![0; self.nodes.len() as usize];
        for row in self.nodes.named(&[name.to_owned()]) {
            marks[row as usize] = 1;
        }
        marks
    }

    /// Gives every row that is left a part of its own, and returns the row of `part`.
    pub fn only_row_of(&self, part: usize) -> usize {
        let first_rows = self.first_rows.get_or_init(|| {
            self.split(Split::Row);
            let mut first_rows = vec![0; self.count()];
            for (row, part) in self.partition.index().into_iter().enumerate().rev() {
                first_rows[part as usize] = row as u32;
            }
            first_rows
        });
        first_rows[part] as usize
    }
}
