//! Compares values for equality and searches lists and maps, charging the work to the evaluation's budget.

use std::cmp::Ordering;

use crate::context::Context;
use crate::error::{Result, fail};
use crate::order::partial_order;
use crate::{MAX_DEPTH, Value};

pub(crate) const OPTIONAL_HINT: &str = "; take the value of an optional with orValue()";

impl Context<'_> {
    /// CEL's `==`. Values of different types are unequal, unless strictness makes an error of an optional among them.
    pub fn equal(&mut self, left: Value, right: Value) -> Result<bool> {
        self.equal_within(left, right, MAX_DEPTH)
    }

    fn equal_within(&mut self, left: Value, right: Value, depth: usize) -> Result<bool> {
        self.charge(1)?;
        let Some(depth) = depth.checked_sub(1) else { fail!("a value is nested more than {MAX_DEPTH} deep") };
        Ok(match (left, right) {
            (Value::String(left), Value::String(right)) | (Value::Type(left), Value::Type(right)) => {
                self.charge_bytes(left.len().min(right.len()))?;
                left == right
            }
            (Value::Bytes(left), Value::Bytes(right)) => {
                self.charge_bytes(left.len().min(right.len()))?;
                left == right
            }
            (Value::List(left), Value::List(right)) if left.len() == right.len() => {
                for (left, right) in left.iter().zip(right) {
                    if !self.equal_within(*left, *right, depth)? {
                        return Ok(false);
                    }
                }
                true
            }
            (Value::Map(left), Value::Map(right)) if left.len() == right.len() => {
                for (left, right) in left.iter().zip(right) {
                    if !self.equal_within(left.0, right.0, depth)? || !self.equal_within(left.1, right.1, depth)? {
                        return Ok(false);
                    }
                }
                true
            }
            (Value::Optional(Some(left)), Value::Optional(Some(right))) => self.equal_within(*left, *right, depth)?,
            (Value::Optional(None), Value::Optional(None)) | (Value::Null, Value::Null) => true,
            (Value::Optional(_), Value::Optional(_)) => false,
            (optional @ Value::Optional(_), plain) | (plain, optional @ Value::Optional(_)) if self.strict => {
                fail!("{optional} cannot be compared with {plain}{OPTIONAL_HINT}")
            }
            (Value::Quantity(left), Value::Quantity(right)) => left.compare(right).is_eq(),
            (Value::Semver(left), Value::Semver(right)) => left.compare(right).is_eq(),
            (Value::Url(left), Value::Url(right)) => left.text == right.text,
            (Value::Ip(left), Value::Ip(right)) => left == right,
            (Value::Cidr(left), Value::Cidr(right)) => left == right,
            (Value::Format(left), Value::Format(right)) => left.name == right.name,
            _ => partial_order(left, right) == Some(Ordering::Equal),
        })
    }

    /// The value under a key of a map.
    pub fn entry<'v>(&self, map: Value<'v>, key: Value) -> Result<Option<Value<'v>>> {
        if self.strict && matches!(key, Value::Optional(_)) {
            fail!("{key} cannot be the key of a map{OPTIONAL_HINT}");
        }
        Ok(map.get(key))
    }

    /// The position of the first item that equals `wanted`.
    pub fn position(&mut self, items: &[Value], wanted: Value) -> Result<Option<usize>> {
        for (index, item) in items.iter().enumerate() {
            if self.equal(*item, wanted)? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }
}
