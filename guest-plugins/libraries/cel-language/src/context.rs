//! What functions share during one evaluation: the arena, the budget and the compiled patterns.

use crate::error::{Result, fail};
use crate::order::{key_order, order, sort_by_key};
use crate::patterns::Patterns;
use crate::value::Entry;
use crate::{Arena, Error, Value};

/// Whatever is allocated here is charged for, so the budget bounds memory as well as time.
pub(crate) struct Context<'a> {
    pub arena: &'a Arena,
    pub patterns: Patterns,
    /// See [`Environment::strict`](crate::Environment::strict).
    pub strict: bool,
    budget: usize,
}

impl<'a> Context<'a> {
    pub fn new(arena: &'a Arena, patterns: Patterns, budget: usize, strict: bool) -> Self {
        Self { arena, patterns, strict, budget }
    }

    pub fn charge(&mut self, cost: usize) -> Result<()> {
        self.budget = self.budget.checked_sub(cost).ok_or_else(Error::over_budget)?;
        Ok(())
    }

    pub fn charge_bytes(&mut self, count: usize) -> Result<()> {
        self.charge(count / 8)
    }

    #[inline(never)]
    pub fn text(&mut self, text: &str) -> Result<&'a str> {
        self.charge_bytes(text.len())?;
        Ok(self.arena.alloc_str(text))
    }

    #[inline(never)]
    pub fn list(&mut self, items: &[Value<'a>]) -> Result<&'a [Value<'a>]> {
        self.charge(items.len())?;
        Ok(self.arena.alloc_slice_copy(items))
    }

    /// Makes a list of however many strings there turn out to be.
    pub fn strings(&mut self, texts: &mut dyn Iterator<Item = &'a str>) -> Result<&'a [Value<'a>]> {
        let items: Vec<Value> = texts.take(self.budget + 1).map(Value::String).collect();
        self.list(&items)
    }

    #[inline(never)]
    pub fn optional(&self, content: Option<Value<'a>>) -> Option<&'a Value<'a>> {
        content.map(|content| &*self.arena.alloc(content))
    }

    /// Fails if a key is repeated, or has a type that keys cannot have.
    pub fn map(&mut self, entries: &[Entry<'a>]) -> Result<Value<'a>> {
        self.charge(2 * entries.len())?;
        for (key, _) in entries {
            match key {
                Value::String(text) => self.charge_bytes(text.len())?,
                Value::Int(_) | Value::Uint(_) | Value::Bool(_) => {}
                _ => fail!("{key} cannot be the key of a map"),
            }
        }
        let entries = self.arena.alloc_slice_copy(entries);
        sort_by_key(entries);
        if let Some(pair) = entries.windows(2).find(|pair| key_order(pair[0].0, pair[1].0).is_eq()) {
            fail!("the key {} is repeated", pair[0].0);
        }
        Ok(Value::Map(entries))
    }

    /// The values of the entries, in the order of their keys.
    pub fn sorted(&mut self, entries: &mut [Entry<'a>]) -> Result<&'a [Value<'a>]> {
        for (key, _) in entries.iter() {
            // Keys of one type, none of them NaN, have the total order that sorting needs.
            order(entries[0].0, *key)?;
            if !key.outer_type().is(entries[0].0.outer_type()) {
                fail!("{} and {key} have different types, and cannot be sorted", entries[0].0);
            }
            self.charge(if let Value::String(text) = key { 2 + text.len() / 8 } else { 2 })?;
        }
        sort_by_key(entries);
        self.list(&entries.iter().map(|entry| entry.1).collect::<Vec<_>>())
    }
}
