//! Enforces the limits on nesting and values, and notices repeated keys, while either parser builds one object.

use serde_json::map::Entry;
use serde_json::{Map, Number, Value};

use crate::error::Problem;
use crate::limits;

#[derive(Default)]
pub(super) struct Tree {
    values: usize,
    pub repeated: Vec<Problem>,
}

impl Tree {
    /// Counts one more value at `depth`, and fails if that exceeds a limit.
    pub fn count(&mut self, depth: usize) -> Result<(), String> {
        self.values += 1;
        if depth > limits::DEPTH {
            Err(format!("nesting is deeper than the limit of {} levels", limits::DEPTH))
        } else if self.values > limits::OBJECT_VALUES {
            Err(format!("one object holds more than the limit of {} values", limits::OBJECT_VALUES))
        } else {
            Ok(())
        }
    }

    /// Adds an entry to a map at `depth`. As for kubectl, a key's last value counts.
    pub fn insert(
        &mut self,
        map: &mut Map<String, Value>,
        key: String,
        value: Value,
        depth: usize,
    ) -> Result<(), String> {
        match map.entry(key) {
            Entry::Vacant(entry) => drop(entry.insert(value)),
            Entry::Occupied(entry) if *entry.get() == value => {}
            Entry::Occupied(entry) if depth == 0 => {
                return Err(format!("{:?} is given twice; is a `---` missing between two objects?", entry.key()));
            }
            Entry::Occupied(mut entry) => {
                self.repeated.push(Problem::new(format!("{:?} is given twice, with different values", entry.key())));
                entry.insert(value);
            }
        }
        Ok(())
    }
}

/// Converts a float. A whole number becomes an integer however it was written, since kubectl sends `3.0` as `3`.
pub(super) fn float(number: f64) -> Option<Value> {
    const EXACT: f64 = (1u64 << 53) as f64;
    if number.fract() == 0.0 && number.abs() <= EXACT {
        return Some(Value::from(number as i64));
    }
    Number::from_f64(number).map(Value::Number)
}
