//! Sorts nodes into parts that a rule cannot tell apart, while the rule goes through those parts.
//!
//! This is what the contract's `partition` does. Rust does it here, because a loop over a column costs it less than the
//! further imports and calls to the host would.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use crate::Column;

/// A split leaves every part its number and its first row, and numbers new parts after all others.
pub struct Parts {
    rows: usize,
    /// For each row, its part. It is empty while there is only one.
    index: RefCell<Vec<u32>>,
    /// For each part, its first row.
    firsts: RefCell<Vec<u32>>,
    /// The part that the rule is deciding. Those before it are never split again.
    current: Cell<u32>,
    /// Every row that is left has a part of its own.
    is_by_row: Cell<bool>,
}

/// A rule's answers.
pub enum Decided<T> {
    /// The rule could tell no two rows apart.
    Same(T),
    ByPart(Column<T>),
}

impl Parts {
    /// One part that holds all of the rows, of which there is at least one.
    pub fn of(rows: usize) -> Self {
        Self {
            rows,
            index: RefCell::default(),
            firsts: vec![0].into(),
            current: Cell::new(0),
            is_by_row: Cell::new(false),
        }
    }

    /// Calls `rule` with the first row of each part. The rule splits the parts by each column that it reads.
    pub fn decide<T>(&self, rule: impl Fn(usize) -> T) -> Decided<T> {
        let mut answers = Vec::new();
        while let Some(row) = self.first_row(answers.len()) {
            self.current.set(answers.len() as u32);
            answers.push(rule(row));
        }
        if answers.len() == 1 {
            return Decided::Same(answers.remove(0));
        }
        Decided::ByPart(Column::new(answers, self.index.take()))
    }

    /// The host numbers a column's values in order of first appearance, which is how parts are numbered.
    pub fn split_by_column<T>(&self, column: &Column<T>) {
        let distinct = column.values().len();
        if distinct == 1 {
            return;
        }
        let mut firsts = self.firsts.borrow_mut();
        if firsts.len() > 1 {
            drop(firsts);
            return self.split_by(|row| column.index()[row].into());
        }
        for (row, &value) in (0..).zip(column.index()) {
            if value as usize == firsts.len() {
                firsts.push(row);
                if firsts.len() == distinct {
                    break;
                }
            }
        }
        self.index.replace(column.index().to_vec());
    }

    pub fn split_by_values<T: Copy + Into<i64>>(&self, values: &[T]) {
        self.split_by(|row| values[row].into());
    }

    /// `rows` are in ascending order.
    pub fn split_off(&self, rows: &[u32]) {
        if !rows.is_empty() {
            self.split_by(|row| rows.binary_search(&(row as u32)).is_ok().into());
        }
    }

    pub fn split_by_row(&self) {
        if !self.is_by_row.replace(true) {
            self.move_rows(|row, first, _| (row != first).then_some(NewPart::Own));
        }
    }

    fn split_by(&self, value_of: impl Fn(usize) -> i64) {
        if !self.is_by_row.get() {
            self.move_rows(|row, first, part| {
                let value = value_of(row);
                (value != value_of(first)).then_some(NewPart::SharedBy(part, value))
            });
        }
    }

    /// `new_part` is given a row, the first row of its part and that part, and says where the row goes if it leaves.
    fn move_rows(&self, new_part: impl Fn(usize, usize, u32) -> Option<NewPart>) {
        let mut index = self.index.borrow_mut();
        let mut firsts = self.firsts.borrow_mut();
        let mut shared = BTreeMap::new();
        index.resize(self.rows, 0);
        for (row, part) in index.iter_mut().enumerate().filter(|(_, part)| **part >= self.current.get()) {
            let leaves_for = new_part(row, firsts[*part as usize] as usize, *part);
            let mut add_part = || {
                firsts.push(row as u32);
                firsts.len() as u32 - 1
            };
            match leaves_for {
                Some(NewPart::Own) => *part = add_part(),
                Some(NewPart::SharedBy(old, value)) => *part = *shared.entry((old, value)).or_insert_with(add_part),
                None => {}
            }
        }
    }

    fn first_row(&self, part: usize) -> Option<usize> {
        self.firsts.borrow().get(part).map(|&row| row as usize)
    }
}

enum NewPart {
    Own,
    /// The rows of this old part that have this value.
    SharedBy(u32, i64),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_that_is_decided_is_not_split_by_what_later_parts_read() {
        let zones = Column::new(vec!["a", "b"], vec![0, 1, 0, 1, 1, 0]);
        let loads = [1_i64, 2, 3, 2, 4, 5];
        let parts = Parts::of(6);
        let Decided::ByPart(answers) = parts.decide(|row| {
            parts.split_by_column(&zones);
            if *zones.get(row) == "a" {
                return 0;
            }
            parts.split_by_values(&loads);
            loads[row]
        }) else {
            panic!("the rows differ");
        };
        assert_eq!(answers.values(), [0, 2, 4]);
        assert_eq!(Vec::from_iter(answers.iter().copied()), [0, 2, 0, 2, 4, 0]);
    }
}
