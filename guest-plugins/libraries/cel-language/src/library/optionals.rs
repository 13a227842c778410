//! Functions of optional values. `or`, `orValue`, `optMap` and `optFlatMap` are macros, which the checker expands.

use super::overload::{Overload, overloads};
use crate::context::Context;
use crate::error::{Result, fail};
use crate::scalars::Timestamp;
use crate::{Error, Value};

pub const OVERLOADS: &[Overload] = overloads! { context;
    fn "optional.none"() -> Optional<Dyn> = None;
    fn "optional.of"(value: Any) -> Optional<Any> = context.optional(Some(value));
    fn "optional.ofNonZeroValue"(value: Any) -> Optional<Any> = context.optional((!is_zero(value)).then_some(value));
    method "hasValue"(optional: Optional<Dyn>) -> Bool = optional.is_some();
    method "value"(optional: Optional<Any>) -> Any = *optional.ok_or_else(|| Error::new("the optional has no value"))?;
    method "first"(items: List<Any>) -> Optional<Any> = items.first();
    method "last"(items: List<Any>) -> Optional<Any> = items.last();
    fn "optional.unwrap"(optionals: List<Optional<Any>>) -> List<Any> = present(context, optionals)?;
    method "unwrapOpt"(optionals: List<Optional<Any>>) -> List<Any> = present(context, optionals)?;
};

fn is_zero(value: Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) | Value::Int(0) | Value::Uint(0) | Value::Duration(0) => true,
        Value::String("") | Value::Bytes([]) | Value::List([]) | Value::Map([]) => true,
        Value::Double(number) => number == 0.0,
        Value::Timestamp(time) => *time == Timestamp::EARLIEST,
        _ => false,
    }
}

fn present<'a>(context: &mut Context<'a>, optionals: &[Value<'a>]) -> Result<&'a [Value<'a>]> {
    context.charge(optionals.len())?;
    let mut values = Vec::new();
    for optional in optionals {
        let Value::Optional(content) = optional else { fail!("expected an optional, found {optional}") };
        values.extend(content.copied());
    }
    context.list(&values)
}
