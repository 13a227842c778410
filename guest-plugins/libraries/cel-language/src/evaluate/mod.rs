//! Runs a program's tree.

mod loops;
mod select;

use crate::context::Context;
use crate::error::Result;
use crate::tree::{Node, Operation};
use crate::{Error, Value, Variables, library};

/// A variable of a macro.
#[derive(Clone, Copy)]
enum Slot<'a> {
    Ready(Value<'a>),
    /// The value of a `cel.bind` that nothing has used yet, so that it reads nothing unless it is needed.
    Pending(&'a Node<'a>),
}

pub(crate) struct Evaluator<'e, 'a> {
    context: &'e mut Context<'a>,
    variables: &'e mut dyn Variables<'a>,
    slots: &'a mut [Slot<'a>],
}

impl<'e, 'a> Evaluator<'e, 'a> {
    pub fn new(context: &'e mut Context<'a>, variables: &'e mut dyn Variables<'a>, slots: u16) -> Self {
        let slots = context.arena.alloc_slice_fill_copy(slots.into(), Slot::Ready(Value::Null));
        Self { context, variables, slots }
    }

    pub fn evaluate(&mut self, node: &Node<'a>) -> Result<Value<'a>> {
        match node.operation {
            Operation::Constant(value) => Ok(value),
            _ => self.operate(node).map_err(|error| error.at(node.span)),
        }
    }

    #[inline(never)]
    fn operate(&mut self, node: &Node<'a>) -> Result<Value<'a>> {
        self.context.charge(1 + node.operands.len() / 4)?;
        match (node.operation, node.operands) {
            (Operation::Local(slot), _) => match *self.slot(slot)? {
                Slot::Ready(value) => Ok(value),
                Slot::Pending(definition) => {
                    self.assign(slot, Value::Null)?;
                    let result = self.evaluate(definition);
                    *self.slot(slot)? = result.as_ref().map_or(Slot::Pending(definition), |value| Slot::Ready(*value));
                    result
                }
            },
            (Operation::Read(variable, access), keys) => self.read(variable.into(), keys, access),
            (Operation::Select(access), [target, key]) => {
                let target = self.evaluate(target)?;
                let key = self.evaluate(key)?;
                self.select(target, key, access)
            }
            (Operation::Call(overloads), operands) => {
                // Arguments go in a fixed array to save an allocation per call. No standard function takes more.
                let mut buffer = [Value::Null; 4];
                let arguments = buffer.get_mut(..operands.len()).ok_or_else(damaged)?;
                self.evaluate_into(operands, arguments)?;
                library::call(overloads, arguments, self.context)
            }
            (Operation::CallDeclared(function), operands) => {
                let arguments = self.context.arena.alloc_slice_fill_copy(operands.len(), Value::Null);
                self.evaluate_into(operands, arguments)?;
                self.variables.call(function.into(), arguments).map_err(Error::new)
            }
            (Operation::And, terms) => self.any_is(false, terms.len(), &mut |this, index| this.test(&terms[index])),
            (Operation::Or, terms) => self.any_is(true, terms.len(), &mut |this, index| this.test(&terms[index])),
            (Operation::Conditional, [condition, then, otherwise]) => {
                let branch = if self.test(condition)? { then } else { otherwise };
                self.evaluate(branch)
            }
            (Operation::List, items) => self.list(items),
            (Operation::Map, keys_and_values) => self.map(keys_and_values),
            (Operation::Bind(slot), [definition, result]) => {
                *self.slot(slot)? = Slot::Pending(definition);
                self.evaluate(result)
            }
            (Operation::OrOptional, [first, second]) => match self.optional(first)? {
                None => self.optional(second).map(Value::Optional),
                present => Ok(Value::Optional(present)),
            },
            (Operation::OrValue, [first, default]) => match self.optional(first)? {
                None => self.evaluate(default),
                Some(value) => Ok(*value),
            },
            (Operation::FlatMapOptional(slot), [target, result]) => match self.optional(target)? {
                None => Ok(Value::Optional(None)),
                Some(value) => {
                    self.assign(slot, *value)?;
                    self.optional(result).map(Value::Optional)
                }
            },
            (Operation::Loop { kind, slot, two_variables }, [range, condition @ .., body]) => {
                let range = self.evaluate(range)?;
                let condition = condition.first();
                self.run_loop(kind, &loops::Parts { range, slot, two_variables, condition, body })
            }
            _ => Err(damaged()),
        }
    }

    fn evaluate_into(&mut self, nodes: &[Node<'a>], values: &mut [Value<'a>]) -> Result<()> {
        for (node, value) in nodes.iter().zip(values) {
            *value = self.evaluate(node)?;
        }
        Ok(())
    }

    fn slot(&mut self, slot: u16) -> Result<&mut Slot<'a>> {
        self.slots.get_mut(usize::from(slot)).ok_or_else(damaged)
    }

    fn assign(&mut self, slot: u16, value: Value<'a>) -> Result<()> {
        *self.slot(slot)? = Slot::Ready(value);
        Ok(())
    }

    fn test(&mut self, node: &Node<'a>) -> Result<bool> {
        match self.evaluate(node)? {
            Value::Bool(value) => Ok(value),
            other => Err(wrong_type("a bool", other).at(node.span)),
        }
    }

    fn optional(&mut self, node: &Node<'a>) -> Result<Option<&'a Value<'a>>> {
        match self.evaluate(node)? {
            Value::Optional(value) => Ok(value),
            other => Err(wrong_type("an optional", other).at(node.span)),
        }
    }

    /// The logic of `||` and `exists` if `decisive` is true, and of `&&` and `all` if it is false: a decisive term
    /// settles the result even if an earlier one has failed.
    fn any_is(
        &mut self,
        decisive: bool,
        count: usize,
        term: &mut dyn FnMut(&mut Self, usize) -> Result<bool>,
    ) -> Result<Value<'a>> {
        let mut first_error = None;
        for index in 0..count {
            match term(self, index) {
                Ok(value) if value == decisive => return Ok(Value::Bool(decisive)),
                Ok(_) => {}
                Err(error) if error.is_over_budget() => return Err(error),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        first_error.map_or(Ok(Value::Bool(!decisive)), Err)
    }

    /// An item of a list or a value of a map, unless it is an optional one that is left out.
    fn item(&mut self, node: &Node<'a>) -> Result<Option<Value<'a>>> {
        match (node.operation, node.operands) {
            (Operation::IfPresent, [optional]) => Ok(self.optional(optional)?.copied()),
            _ => self.evaluate(node).map(Some),
        }
    }

    #[inline(never)]
    fn list(&mut self, nodes: &[Node<'a>]) -> Result<Value<'a>> {
        let mut items = Vec::with_capacity(nodes.len());
        for node in nodes {
            items.extend(self.item(node)?);
        }
        self.context.list(&items).map(Value::List)
    }

    #[inline(never)]
    fn map(&mut self, keys_and_values: &[Node<'a>]) -> Result<Value<'a>> {
        let mut entries = Vec::new();
        for [key, value] in keys_and_values.as_chunks().0 {
            let key = self.evaluate(key)?;
            entries.extend(self.item(value)?.map(|value| (key, value)));
        }
        self.context.map(&entries)
    }
}

#[cold]
fn damaged() -> Error {
    Error::new("the compiled expression is damaged")
}

#[cold]
#[inline(never)]
fn wrong_type(wanted: &str, found: Value) -> Error {
    Error::new(format!("expected {wanted}, found {found}"))
}
