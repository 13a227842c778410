//! Refuses calls that CEL allows but that would quietly give a wrong answer, such as comparing quantities as text.
//!
//! These checks apply only if the environment is strict, or declares the types of resources.

use super::{Checker, Typed, suggest};
use crate::error::{Result, Span, fail_at};
use crate::library;
use crate::tree::{Node, Operation};
use crate::{Error, Quantity, Type, Value};

/// Functions that order their arguments, or the items of a list.
const ORDERINGS: [&str; 8] = ["<", "<=", ">", ">=", "min", "max", "sort", "isSorted"];

/// Functions that test their arguments, or the items of lists, for equality.
const EQUALITIES: [&str; 9] =
    ["==", "!=", "in", "indexOf", "lastIndexOf", "distinct", "sets.contains", "sets.intersects", "sets.equivalent"];

/// Functions that make a quantity of their last argument.
const QUANTITY_MAKERS: [&str; 3] = ["quantity", "add", "sub"];

const NATIVE_RESOURCES: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pods"];

impl<'a> Checker<'a> {
    #[inline(never)]
    pub(super) fn refuse_pitfalls(&self, name: &str, arguments: &[&Typed<'a>], span: Span) -> Result<()> {
        if ORDERINGS.contains(&name) && arguments.iter().any(|argument| holds_quantity_text(argument.ty)) {
            return Err(compared_as_text(span));
        }
        if EQUALITIES.contains(&name) {
            self.check_equality(name, arguments, span)?;
        }
        if QUANTITY_MAKERS.contains(&name) && arguments.last().is_some_and(|last| self.is_millicores(&last.node)) {
            fail_at!(span, "this amount is in millicores, and a quantity would take it for cores; keep to integers");
        }
        Ok(())
    }

    fn check_equality(&self, name: &str, arguments: &[&Typed<'a>], span: Span) -> Result<()> {
        let (Some(first), Some(last)) = (arguments.first(), arguments.last()) else { return Ok(()) };
        let (left, right) = match (name, first.ty, last.ty) {
            ("in", item, Type::List(member) | Type::Map(member, _)) => (item, *member),
            ("indexOf" | "lastIndexOf", Type::List(member), item) => (*member, item),
            ("indexOf" | "lastIndexOf", ..) => return Ok(()),
            (_, left, right) => (left, right),
        };
        // No quantity is spelled '', so `orValue('') == ''` is a sound test of presence.
        if (holds_quantity_text(left) || holds_quantity_text(right)) && !first.is_empty() && !last.is_empty() {
            return Err(compared_as_text(span));
        }
        self.check_resource_name(left, last)?;
        self.check_resource_name(right, first)?;
        match (left, right) {
            _ if !self.environment.strict => Ok(()),
            (Type::Null, Type::Optional(_)) | (Type::Optional(_), Type::Null) => {
                fail_at!(span, "an optional is never null; test it with .hasValue()")
            }
            (Type::Null, other) | (other, Type::Null) if other.is_comparable_to_null() => {
                fail_at!(span, "a {other} is never null; test for a field with has(a.b)")
            }
            _ => Ok(()),
        }
    }

    /// Refuses a constant that stands where the name of a resource is `expected`, and that no resource can have.
    #[inline(never)]
    pub(super) fn check_resource_name(&self, expected: Type, given: &Typed) -> Result<()> {
        let (Type::ResourceName, Some(Value::String(name))) = (expected, given.node.constant()) else { return Ok(()) };
        let is_native = NATIVE_RESOURCES.contains(&name)
            || name.strip_prefix("hugepages-").and_then(Quantity::parse).is_some()
            || name.starts_with("attachable-volumes-");
        if is_native || name.contains('/') || !self.live {
            return Ok(());
        }
        let hint = suggest::closest(name, &mut NATIVE_RESOURCES.into_iter().filter(|_| name != "gpu"));
        let hint = hint.as_deref().unwrap_or("; an extended resource has a domain, as in 'nvidia.com/gpu'");
        fail_at!(given.node.span, "{} is not a resource{hint}", Value::String(name))
    }

    /// Whether it is an amount of CPU from one of the environment's functions, a sum of such, or the text of either.
    fn is_millicores(&self, node: &Node) -> bool {
        match node.operation {
            Operation::CallDeclared(index) => {
                let function = &self.environment.functions[usize::from(index)];
                matches!((function.parameters, function.result), ([Type::ResourceName], Type::Int))
                    && matches!(node.operands[0].constant(), Some(Value::String("cpu")))
            }
            Operation::Call([first, ..]) => {
                library::overloads().any(|(id, known)| id == *first && matches!(known.name, "+" | "-" | "string"))
                    && node.operands.iter().all(|operand| self.is_millicores(operand))
            }
            _ => false,
        }
    }
}

fn holds_quantity_text(ty: Type) -> bool {
    match ty {
        Type::List(inner) | Type::Optional(inner) | Type::Map(_, inner) => holds_quantity_text(*inner),
        _ => matches!(ty, Type::QuantityText),
    }
}

#[cold]
pub(super) fn compared_as_text(span: Span) -> Error {
    let message = "this compares quantities as text, where '4' > '16' and '1000m' != '1'; write \
                   quantity(a).compareTo(quantity(b)), or use an amount such as node.allocatable('cpu')";
    Error::new(message).at(span)
}
