//! Fields, indexes and tests of presence.
//!
//! A selection from a variable lengthens the path of its `Read`, so that the caller is asked for as little as possible.
//! Such a path has no steps in between: `has(pod.spec.affinity.podAffinity)` is false for a pod without `affinity`.

use super::{Checked, Checker, Typed, suggest};
use crate::error::{Result, Span, fail_at};
use crate::syntax::{Form, Syntax};
use crate::tree::{Access, Node, Operation};
use crate::{Absence, Error, Type, Value};

impl<'a> Checker<'a> {
    #[inline(never)]
    pub(super) fn field(&mut self, tree: &Syntax<'a>, name: &'a str, optional: bool) -> Checked<'a> {
        if let Some(type_name) = self.qualified_type(tree) {
            return Ok(self.constant(Value::Type(type_name), Type::Type, tree.span));
        }
        let target = self.check(tree.children[0])?;
        self.refuse_unquoted_key(target, name, optional, tree.span)?;
        let key = self.constant(Value::String(name), Type::String, tree.span);
        self.select(target, key, if optional { Access::Optional } else { Access::Required }, tree.span)
    }

    /// A string has no fields and cannot be divided, so `labels.example.com/a` is an error however it is parsed.
    #[inline(never)]
    fn refuse_unquoted_key(&self, target: &Typed<'a>, name: &str, optional: bool, span: Span) -> Result<()> {
        let container = if let Type::Optional(content) = target.ty { *content } else { target.ty };
        let key = suggest::qualified_key(self.source.get(span.focus.into()..).unwrap_or_default());
        if matches!(container, Type::Map(_, value) if value.is(Type::String)) && key.len() > name.len() {
            let map = self.source.get(target.node.span.focus.into()..target.node.span.end.into()).unwrap_or_default();
            let map = if map.len() < 32 && map.bytes().all(|byte| byte.is_ascii_alphabetic()) { map } else { "" };
            let mark = if optional { "?" } else { "" };
            fail_at!(span, "a key with `.`, `-` or `/` goes in brackets; write {map}[{mark}{}]", Value::String(key));
        }
        Ok(())
    }

    #[inline(never)]
    fn qualified_type(&self, tree: &Syntax) -> Option<&'static str> {
        let name = tree.dotted_name()?;
        Type::named(&name).filter(|_| name.split('.').next().is_some_and(|root| !self.is_defined(root)))
    }

    #[inline(never)]
    pub(super) fn index(&mut self, tree: &Syntax<'a>, optional: bool) -> Checked<'a> {
        let target = self.check(tree.children[0])?;
        let key = self.check(tree.children[1])?;
        self.select(target, key, if optional { Access::Optional } else { Access::Required }, tree.span)
    }

    #[inline(never)]
    pub(super) fn has(&mut self, tree: &Syntax<'a>) -> Checked<'a> {
        let [Syntax { form: Form::Field { name, .. }, children: [target], span, .. }] = tree.children else {
            fail_at!(tree.span, "has() takes one field, as in has(a.b); to test for a key, write 'key' in a");
        };
        let target = self.check(target)?;
        let key = self.constant(Value::String(name), Type::String, *span);
        self.select(target, key, Access::Presence, *span)
    }

    /// `access` is `Required`, `Optional` or `Presence`, as the expression has it.
    #[inline(never)]
    pub(super) fn select(&mut self, target: &Typed<'a>, key: &Typed<'a>, access: Access, span: Span) -> Checked<'a> {
        let (container, access) = match target.ty {
            Type::Optional(content) if access == Access::Required => (*content, Access::Optional),
            Type::Optional(content) => (*content, access),
            plain => (plain, access),
        };
        let member = member_type(container, key, self.environment.strict).map_err(|error| error.at(span))?;
        if let Type::Map(keys, _) = container {
            self.check_resource_name(*keys, key)?;
        }
        let is_variable = matches!((target.node.operation, target.node.operands), (Operation::Read(..), []));
        let (access, ty) = match (access, absence(container, key), member) {
            (Access::Presence, Absence::Never, _) if is_variable => {
                return Ok(self.constant(Value::Bool(true), Type::Bool, span));
            }
            (Access::Presence, ..) => (access, Type::Bool),
            (Access::Optional, ..) => (access, Type::Optional(member.stored(self.arena))),
            (_, Absence::Zero, Type::List(_)) => (Access::OrEmptyList, member),
            (_, Absence::Zero, Type::Map(..)) => (Access::OrEmptyMap, member),
            (_, Absence::Zero, Type::String) => (Access::OrEmptyString, member),
            (_, Absence::Zero, Type::Int) => (Access::OrZero, member),
            (_, Absence::Zero, Type::Bool) => (Access::OrFalse, member),
            _ => (access, member),
        };

        let mut target = *target;
        match target.node.operation {
            Operation::Read(variable, _) if !matches!(container, Type::List(_)) && key.ty.may_be(Type::String) => {
                let keys = self.arena.alloc_slice_copy(&[target.node.operands, &[key.node]].concat());
                let read = self.build(Operation::Read(variable, access), &[key], ty, span)?;
                let node = Node { operands: keys, ..read.node };
                return Ok(self.arena.alloc(Typed { node, height: read.height.max(target.height), ..*read }));
            }
            // A declared object that is absent has no fields, just as on the path of a `Read`.
            Operation::Select(Access::Required) if matches!(container, Type::Object(_)) && is_field(&target.node) => {
                target.node.operation = Operation::Select(Access::OrEmptyMap);
            }
            _ => {}
        }
        let selected = self.build(Operation::Select(access), &[&target, key], ty, span)?;
        if !target.is_declared_constant {
            return Ok(self.fold(selected));
        }
        match self.evaluate_now(selected) {
            Some(Ok(value)) => Ok(self.declared_constant(value, span)),
            Some(Err(error)) => Err(with_similar_key(error, &target, key)),
            None => Ok(selected),
        }
    }
}

/// Whether a `Select` takes a field by its name, and not an item of a list.
fn is_field(select: &Node) -> bool {
    matches!(select.operands[1].constant(), Some(Value::String(_)))
}

fn absence(container: Type, key: &Typed) -> Absence {
    let (Type::Object(shape), Some(Value::String(name))) = (container, key.node.constant()) else {
        return Absence::Missing;
    };
    shape.field(name).map_or(Absence::Missing, |field| field.absence)
}

fn member_type<'a>(container: Type<'a>, key: &Typed<'a>, strict: bool) -> Result<Type<'a>> {
    let name = if let Some(Value::String(name)) = key.node.constant() { Some(name) } else { None };
    let message = match (container, name) {
        (Type::Dyn, _) => return Ok(Type::Dyn),
        (Type::List(item), _) if key.ty.may_be(Type::Int) || key.ty.is(Type::Uint) => return Ok(*item),
        (Type::Map(keys, value), _) if keys.is_comparable_to(key.ty) => return Ok(*value),
        (Type::Object(_), None) if key.ty.may_be(Type::String) => return Ok(Type::Dyn),
        (Type::Object(shape), Some(name)) => match shape.field(name) {
            Some(field) => return Ok(field.ty),
            None => {
                let known: Vec<&str> = shape.fields.iter().map(|field| field.name).collect();
                let is_refused =
                    shape.closed || (strict && suggest::misspelled(name, &mut known.iter().copied()).is_some());
                if !is_refused {
                    return Ok(Type::Dyn);
                }
                let hint = suggest::closest(name, &mut known.iter().copied());
                let hint = hint.unwrap_or_else(|| suggest::listing("fields", &known));
                format!("{} has no field {}{hint}", shape.name, Value::String(name))
            }
        },
        (_, Some(name)) => format!("{container} has no field {}", Value::String(name)),
        (_, None) => format!("{container} cannot be indexed by {}", key.ty),
    };
    Err(Error::new(message))
}

fn with_similar_key(error: Error, target: &Typed, key: &Typed) -> Error {
    let (Some(Value::Map(entries)), Some(Value::String(name))) = (target.node.constant(), key.node.constant()) else {
        return error;
    };
    let mut keys = entries.iter().filter_map(|entry| if let Value::String(key) = entry.0 { Some(key) } else { None });
    error.followed_by(&suggest::closest(name, &mut keys).unwrap_or_default())
}
