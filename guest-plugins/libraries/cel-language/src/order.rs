//! The order of values, which also keeps maps sorted. Numbers compare by value, whichever of the three types they have.

use std::cmp::Ordering;

use crate::error::{Result, fail};
use crate::value::Entry;
use crate::{Arena, Value};

impl<'a> Value<'a> {
    /// Makes a map of entries whose keys are distinct strings, integers or booleans.
    pub fn map(entries: &[Entry<'a>], arena: &'a Arena) -> Self {
        let entries = arena.alloc_slice_copy(entries);
        sort_by_key(entries);
        Self::Map(entries)
    }

    /// The value under a key, if this is a map that has the key.
    pub fn get(self, key: Value) -> Option<Value<'a>> {
        let Self::Map(entries) = self else { return None };
        entries.binary_search_by(|entry| key_order(entry.0, key)).ok().map(|index| entries[index].1)
    }
}

/// The order behind `<` and the like.
pub(crate) fn order(left: Value, right: Value) -> Result<Ordering> {
    match partial_order(left, right) {
        Some(order) => Ok(order),
        None => fail!("{left} and {right} cannot be ordered"),
    }
}

pub(crate) fn partial_order(left: Value, right: Value) -> Option<Ordering> {
    match (left, right) {
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        (Value::Int(left), Value::Int(right)) | (Value::Duration(left), Value::Duration(right)) => {
            Some(left.cmp(&right))
        }
        (Value::Uint(left), Value::Uint(right)) => Some(left.cmp(&right)),
        (Value::Int(left), Value::Uint(right)) => Some(i128::from(left).cmp(&right.into())),
        (Value::Uint(left), Value::Int(right)) => Some(i128::from(left).cmp(&right.into())),
        (Value::Bool(left), Value::Bool(right)) => Some(left.cmp(&right)),
        (Value::Bytes(left), Value::Bytes(right)) => Some(left.cmp(right)),
        (Value::Timestamp(left), Value::Timestamp(right)) => Some(left.cmp(right)),
        _ => as_double(left)?.partial_cmp(&as_double(right)?),
    }
}

fn as_double(value: Value) -> Option<f64> {
    match value {
        Value::Int(number) => Some(number as f64),
        Value::Uint(number) => Some(number as f64),
        Value::Double(number) => Some(number),
        _ => None,
    }
}

/// The order of a map's keys: booleans, numbers, strings. What cannot be a key comes after all that can.
pub(crate) fn key_order(left: Value, right: Value) -> Ordering {
    let rank = |value| match value {
        Value::Bool(_) => 0,
        Value::Int(_) | Value::Uint(_) => 1,
        Value::Double(number) if !number.is_nan() => 1,
        Value::String(_) => 2,
        _ => 3,
    };
    partial_order(left, right).unwrap_or_else(|| rank(left).cmp(&rank(right)))
}

/// A stable sort. It is the crate's only one, as each further use of `sort_by` would add kilobytes of code.
#[inline(never)]
pub(crate) fn sort_by_key(entries: &mut [Entry]) {
    entries.sort_by(|left, right| key_order(left.0, right.0));
}
