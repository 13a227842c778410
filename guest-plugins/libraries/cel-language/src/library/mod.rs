//! The standard functions and operators: CEL's own, and those that Kubernetes adds.
//!
//! Each module but `overload` and `kinds` has a table of overloads, which gives the checker their types and the
//! evaluator their code.

mod conversions;
mod duration;
mod formats;
mod interpolation;
mod kinds;
mod lists;
mod network;
mod operators;
mod optionals;
mod overload;
mod patterns;
mod quantity;
mod semver;
mod strings;
mod timestamp;
mod url;

pub(crate) use overload::{Overload, is_operator, signature_text};

use crate::context::Context;
use crate::error::Result;
use crate::{Error, Type, Value};

static TABLES: [&[Overload]; 14] = [
    operators::OVERLOADS,
    conversions::OVERLOADS,
    strings::OVERLOADS,
    interpolation::OVERLOADS,
    patterns::OVERLOADS,
    lists::OVERLOADS,
    optionals::OVERLOADS,
    duration::OVERLOADS,
    timestamp::OVERLOADS,
    quantity::OVERLOADS,
    semver::OVERLOADS,
    url::OVERLOADS,
    network::OVERLOADS,
    formats::OVERLOADS,
];

/// A table, and a position in it.
pub(crate) type OverloadId = [u8; 2];

pub(crate) fn overloads() -> impl Iterator<Item = (OverloadId, &'static Overload)> {
    (0..).zip(&TABLES).flat_map(|(table, overloads)| {
        (0..).zip(*overloads).map(move |(position, overload)| ([table, position], overload))
    })
}

/// Runs the first of the candidates that takes these arguments.
#[inline(never)]
pub(crate) fn call<'a>(
    candidates: &[OverloadId],
    arguments: &[Value<'a>],
    context: &mut Context<'a>,
) -> Result<Value<'a>> {
    for argument in arguments {
        match argument {
            Value::String(text) => context.charge_bytes(text.len())?,
            Value::Bytes(bytes) => context.charge_bytes(bytes.len())?,
            _ => {}
        }
    }
    let find = |&[table, position]: &OverloadId| TABLES.get(usize::from(table))?.get(usize::from(position));
    for overload in candidates.iter().filter_map(find) {
        if let Some(result) = (overload.run)(context, arguments)? {
            return Ok(result);
        }
    }
    let types: Vec<Type> = arguments.iter().map(|argument| argument.outer_type()).collect();
    let wanted = candidates.first().and_then(find).map(|first| signature_text(first.name, first.is_method, &types));
    Err(Error::new(format!("{} is not defined", wanted.unwrap_or_default())))
}
