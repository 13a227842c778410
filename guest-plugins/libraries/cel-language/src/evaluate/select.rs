//! Fields, keys and indexes, of values and of the environment's variables.

use super::{Evaluator, wrong_type};
use crate::context::Context;
use crate::error::{Result, fail};
use crate::tree::{Access, Node};
use crate::{Error, Value};

impl<'a> Evaluator<'_, 'a> {
    /// Asks the caller for the value at the end of a path, and for nothing above it.
    #[inline(never)]
    pub(super) fn read(&mut self, variable: usize, keys: &[Node<'a>], access: Access) -> Result<Value<'a>> {
        let path = self.context.arena.alloc_slice_fill_copy(keys.len(), "");
        for (index, key) in keys.iter().enumerate() {
            match self.evaluate(key)? {
                Value::String(text) => path[index] = text,
                other => return self.read_then_select(variable, &path[..index], other, &keys[index + 1..], access),
            }
        }
        let path = &*path;
        if access == Access::Presence {
            return self.variables.contains(variable, path).map(Value::Bool).map_err(Error::new);
        }
        let found = self.variables.read(variable, path).map_err(Error::new)?;
        self.deliver(found, Value::String(path.last().unwrap_or(&"")), access)
    }

    /// Goes on from a key of type `dyn` that has turned out not to be a string, and so cannot be part of a path.
    #[inline(never)]
    fn read_then_select(
        &mut self,
        variable: usize,
        path: &'a [&'a str],
        mut key: Value<'a>,
        later_keys: &[Node<'a>],
        access: Access,
    ) -> Result<Value<'a>> {
        let Some(mut target) = self.variables.read(variable, path).map_err(Error::new)? else {
            return self.deliver(None, Value::String(path.last().unwrap_or(&"")), access);
        };
        for later in later_keys {
            let Some(inner) = look_up(self.context, target, key)? else { return self.deliver(None, key, access) };
            target = inner;
            key = self.evaluate(later)?;
        }
        self.select(target, key, access)
    }

    #[inline(never)]
    pub(super) fn select(&mut self, target: Value<'a>, key: Value<'a>, access: Access) -> Result<Value<'a>> {
        match target {
            // Once a chain of selections is optional, all the rest of it is.
            Value::Optional(inner) => {
                let found = inner.map(|inner| look_up(self.context, *inner, key)).transpose()?.flatten();
                self.deliver(found, key, if access == Access::Presence { access } else { Access::Optional })
            }
            _ => match (look_up(self.context, target, key)?, target) {
                (None, Value::List(items)) if access == Access::Required => {
                    fail!("index {key} is out of range for a list of {}", items.len())
                }
                (found, _) => self.deliver(found, key, access),
            },
        }
    }

    fn deliver(&self, found: Option<Value<'a>>, key: Value, access: Access) -> Result<Value<'a>> {
        match access {
            Access::Required => found
                .ok_or_else(|| Error::missing_key(key, if let Value::String(name) = key { Some(name) } else { None })),
            Access::OrEmptyList => Ok(found.unwrap_or(Value::List(&[]))),
            Access::OrEmptyMap => Ok(found.unwrap_or(Value::Map(&[]))),
            Access::OrEmptyString => Ok(found.unwrap_or(Value::String(""))),
            Access::OrZero => Ok(found.unwrap_or(Value::Int(0))),
            Access::OrFalse => Ok(found.unwrap_or(Value::Bool(false))),
            Access::Optional => Ok(Value::Optional(self.context.optional(found))),
            Access::Presence => Ok(Value::Bool(found.is_some())),
        }
    }
}

fn look_up<'a>(context: &Context, target: Value<'a>, key: Value) -> Result<Option<Value<'a>>> {
    let items = match target {
        Value::Map(_) => return context.entry(target, key),
        Value::List(items) => items,
        _ => fail!("cannot select {key} from {target}"),
    };
    let index = match key {
        Value::Int(index) => usize::try_from(index).ok(),
        Value::Uint(index) => usize::try_from(index).ok(),
        Value::Double(index) if index.fract() == 0.0 => (index >= 0.0).then_some(index as usize),
        _ => return Err(wrong_type("an int as the index of a list", key)),
    };
    Ok(index.and_then(|index| items.get(index)).copied())
}
