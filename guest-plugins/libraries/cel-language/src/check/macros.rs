//! Macros: what looks like a method, but declares variables or evaluates an argument only when it is needed.

use super::{Checked, Checker, Typed, pitfalls};
use crate::error::{Result, Span, fail_at};
use crate::syntax::{Form, Syntax};
use crate::tree::{Loop, Operation};
use crate::{Error, Type};

/// The forms of each comprehension. `x` and `y` are variables, and a `condition` comes before the body.
const COMPREHENSIONS: [(&str, Loop, &[&[&str]]); 10] = [
    ("all", Loop::All, TESTS),
    ("exists", Loop::Exists, TESTS),
    ("exists_one", Loop::ExistsOne, TESTS),
    ("existsOne", Loop::ExistsOne, TESTS),
    ("filter", Loop::Filter, &[&["x", "condition"]]),
    ("map", Loop::List, &[&["x", "result"], &["x", "condition", "result"]]),
    ("sortBy", Loop::SortBy, &[&["x", "key"]]),
    ("transformList", Loop::List, TRANSFORMS),
    ("transformMap", Loop::Map, TRANSFORMS),
    ("transformMapEntry", Loop::MergedMap, TRANSFORMS),
];
const TESTS: &[&[&str]] = &[&["x", "condition"], &["x", "y", "condition"]];
const TRANSFORMS: &[&[&str]] = &[&["x", "y", "result"], &["x", "y", "condition", "result"]];

pub fn names<'n>() -> impl Iterator<Item = &'n str> {
    COMPREHENSIONS.iter().map(|known| known.0).chain(["has", "or", "orValue", "optMap", "optFlatMap"])
}

impl<'a> Checker<'a> {
    /// Expands a macro. Returns `None` if no macro has this name.
    pub(super) fn method_macro(&mut self, name: &str, tree: &Syntax<'a>) -> Option<Checked<'a>> {
        let count = tree.children.len() - 1;
        Some(match (name, count) {
            ("or" | "orValue", 1) => self.or_else(name == "or", tree),
            ("or" | "orValue", _) => Err(usage(name, &[&["default"]], tree.span)),
            ("optMap" | "optFlatMap", 2) => self.map_optional(name == "optFlatMap", tree),
            ("optMap" | "optFlatMap", _) => Err(usage(name, &[&["x", "result"]], tree.span)),
            _ => {
                let (_, kind, forms) = COMPREHENSIONS.iter().find(|known| known.0 == name)?;
                match forms.iter().find(|form| form.len() == count) {
                    Some(form) => self.comprehension(*kind, form[1] == "y", tree),
                    None => Err(usage(name, forms, tree.span)),
                }
            }
        })
    }

    /// Brings a variable into scope, in a slot of its own. `height` is that of the value, if its first use computes it.
    #[inline(never)]
    fn declare(&mut self, name: &Syntax<'a>, ty: Type<'a>, height: usize) -> Result<u16> {
        let slot = self.slots;
        self.slots += 1;
        let local = self.leaf(Operation::Local(slot), ty, name.span);
        local.height += height;
        self.scope.push((variable_name(name)?, local));
        Ok(slot)
    }

    #[inline(never)]
    pub(super) fn bind(&mut self, tree: &Syntax<'a>) -> Checked<'a> {
        let [_, name, definition, result] = tree.children else {
            return Err(usage("cel.bind", &[&["x", "value", "result"]], tree.span));
        };
        let definition = self.check(definition)?;
        // A variable bound to a path is replaced by that path, so that selecting from it reads only the selected field.
        let is_alias = match definition.node.operation {
            Operation::Read(..) => definition.node.operands.iter().all(|key| key.constant().is_some()),
            operation => matches!(operation, Operation::Constant(_)),
        };
        let slot = if is_alias {
            self.scope.push((variable_name(name)?, definition));
            None
        } else {
            Some(self.declare(name, definition.ty, definition.height)?)
        };
        let result = self.check(result)?;
        self.scope.pop();
        slot.map_or(Ok(result), |slot| self.build(Operation::Bind(slot), &[definition, result], result.ty, tree.span))
    }

    #[inline(never)]
    fn or_else(&mut self, stays_optional: bool, tree: &Syntax<'a>) -> Checked<'a> {
        let first = self.check(tree.children[0])?;
        let content = first.optional_content()?;
        let second = self.check(tree.children[1])?;
        let default = if stays_optional { second.optional_content()? } else { second.ty };
        if !content.is_comparable_to(default) {
            return Err(unlike_default(content, second));
        }
        // `[]` and `{}` say nothing of their items, and must not erase what is known of the optional's.
        let joined = if second.is_empty() { content } else { content.join(default, self.arena) };
        let (operation, ty) = match stays_optional {
            true => (Operation::OrOptional, Type::Optional(joined.stored(self.arena))),
            false => (Operation::OrValue, joined),
        };
        Ok(self.fold(self.build(operation, &[first, second], ty, tree.span)?))
    }

    #[inline(never)]
    fn map_optional(&mut self, is_flat: bool, tree: &Syntax<'a>) -> Checked<'a> {
        let target = self.check(tree.children[0])?;
        let slot = self.declare(tree.children[1], target.optional_content()?, 0)?;
        let mut result = self.check(tree.children[2])?;
        self.scope.pop();
        if !is_flat {
            result = self.resolve("optional.of", false, &[result], tree.span)?;
        }
        let ty = Type::Optional(result.optional_content()?.stored(self.arena));
        self.build(Operation::FlatMapOptional(slot), &[target, result], ty, tree.span)
    }

    #[inline(never)]
    fn comprehension(&mut self, kind: Loop, two_variables: bool, tree: &Syntax<'a>) -> Checked<'a> {
        let range = self.check(tree.children[0])?;
        let (names, rest) = tree.children[1..].split_at(1 + usize::from(two_variables));
        let outer_scope = self.scope.len();
        let slot = self.slots;
        let first = self.declare_loop_variables(range, names)?;
        let mut operands = self.check_all(rest)?;
        self.scope.truncate(outer_scope);
        let ty = self.loop_result(kind, first, &operands)?;
        operands.insert(0, range);
        self.build(Operation::Loop { kind, slot, two_variables }, &operands, ty, tree.span)
    }

    /// Returns the type of the first variable.
    #[inline(never)]
    fn declare_loop_variables(&mut self, range: &Typed<'a>, names: &[&Syntax<'a>]) -> Result<Type<'a>> {
        let types = match range.ty {
            Type::List(item) if names.len() == 1 => [*item, Type::Dyn],
            Type::List(item) => [Type::Int, *item],
            Type::Map(key, value) => [*key, *value],
            Type::Object(_) => [Type::String, Type::Dyn],
            Type::Dyn => [Type::Dyn, Type::Dyn],
            other => fail_at!(range.node.span, "expected a list or a map, found {other}"),
        };
        if let [first, second] = names
            && variable_name(first)? == variable_name(second)?
        {
            fail_at!(second.span, "the two variables need different names");
        }
        for (name, ty) in names.iter().zip(types) {
            self.declare(name, ty, 0)?;
        }
        Ok(types[0])
    }

    #[inline(never)]
    fn loop_result(&self, kind: Loop, first: Type<'a>, condition_and_body: &[&Typed<'a>]) -> Result<Type<'a>> {
        let (body, condition) = condition_and_body.split_last().expect("every form has a body");
        condition.iter().try_for_each(|condition| condition.require(Type::Bool))?;
        let first = first.stored(self.arena);
        match kind {
            Loop::All | Loop::Exists | Loop::ExistsOne => body.require(Type::Bool).map(|()| Type::Bool),
            Loop::Filter => body.require(Type::Bool).map(|()| Type::List(first)),
            Loop::List => Ok(Type::List(body.ty.stored(self.arena))),
            Loop::Map => Ok(Type::Map(first, body.ty.stored(self.arena))),
            Loop::MergedMap => body.require(Type::Map(&Type::Dyn, &Type::Dyn)).map(|()| body.ty),
            Loop::SortBy if matches!(body.ty, Type::QuantityText) => Err(pitfalls::compared_as_text(body.node.span)),
            Loop::SortBy if body.ty.may_be_ordered() => Ok(Type::List(first)),
            Loop::SortBy => fail_at!(body.node.span, "values of type {} cannot be ordered", body.ty),
        }
    }
}

fn variable_name<'a>(tree: &Syntax<'a>) -> Result<&'a str> {
    let Form::Name(name) = tree.form else { fail_at!(tree.span, "expected the name of a new variable") };
    Ok(name)
}

#[cold]
#[inline(never)]
fn usage(name: &str, forms: &[&[&str]], span: Span) -> Error {
    let forms: Vec<String> = forms.iter().map(|form| format!("{name}({})", form.join(", "))).collect();
    Error::new(format!("wrong number of arguments; write {}", forms.join(" or "))).at(span)
}

#[cold]
#[inline(never)]
fn unlike_default(content: Type, default: &Typed) -> Error {
    Error::new(format!("the optional holds {content}, but its default is {}", default.ty)).at(default.node.span)
}
