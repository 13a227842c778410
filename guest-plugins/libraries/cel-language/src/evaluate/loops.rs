//! Comprehensions: `all`, `exists`, `map` and the other macros that go through a list or a map.

use super::{Evaluator, wrong_type};
use crate::Value;
use crate::error::Result;
use crate::tree::{Loop, Node};
use crate::value::Entry;

pub(super) struct Parts<'a> {
    pub range: Value<'a>,
    pub slot: u16,
    pub two_variables: bool,
    pub condition: Option<&'a Node<'a>>,
    pub body: &'a Node<'a>,
}

impl<'a> Evaluator<'_, 'a> {
    #[inline(never)]
    pub(super) fn run_loop(&mut self, kind: Loop, parts: &Parts<'a>) -> Result<Value<'a>> {
        let count = match parts.range {
            Value::List(items) => items.len(),
            Value::Map(entries) if kind != Loop::SortBy => entries.len(),
            other => return Err(wrong_type("a list or a map", other)),
        };
        if let Loop::All | Loop::Exists = kind {
            return self.any_is(kind == Loop::Exists, count, &mut |this, index| {
                this.enter(parts, index)?;
                this.test(parts.body)
            });
        }
        // For each iteration that passes the condition, the first variable and the body's value.
        let mut turns = Vec::new();
        for index in 0..count {
            let first = self.enter(parts, index)?;
            if let Loop::ExistsOne | Loop::Filter = kind {
                if self.test(parts.body)? {
                    turns.push((first, first));
                }
            } else if parts.condition.map_or(Ok(true), |condition| self.test(condition))? {
                turns.push((first, self.evaluate(parts.body)?));
            }
        }
        self.gather(kind, turns)
    }

    /// Sets the loop variables for one iteration, and returns the first.
    #[inline(never)]
    fn enter(&mut self, parts: &Parts<'a>, index: usize) -> Result<Value<'a>> {
        self.context.charge(1)?;
        let (first, second) = match parts.range {
            Value::Map(entries) => entries[index],
            Value::List(items) if parts.two_variables => (Value::Int(index as i64), items[index]),
            Value::List(items) => (items[index], Value::Null),
            other => return Err(wrong_type("a list or a map", other)),
        };
        self.assign(parts.slot, first)?;
        if parts.two_variables {
            self.assign(parts.slot + 1, second)?;
        }
        Ok(first)
    }

    #[inline(never)]
    fn gather(&mut self, kind: Loop, mut turns: Vec<Entry<'a>>) -> Result<Value<'a>> {
        match kind {
            Loop::ExistsOne => Ok(Value::Bool(turns.len() == 1)),
            Loop::Map => self.context.map(&turns),
            Loop::MergedMap => {
                let mut merged = Vec::new();
                for (_, result) in turns {
                    let Value::Map(entries) = result else { return Err(wrong_type("a map", result)) };
                    self.context.charge(entries.len())?;
                    merged.extend_from_slice(entries);
                }
                self.context.map(&merged)
            }
            Loop::SortBy => {
                turns.iter_mut().for_each(|turn| *turn = (turn.1, turn.0));
                self.context.sorted(&mut turns).map(Value::List)
            }
            _ => self.context.list(&turns.iter().map(|turn| turn.1).collect::<Vec<_>>()).map(Value::List),
        }
    }
}
