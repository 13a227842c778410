//! The standard functions and operators: CEL's own, and those that Kubernetes adds.
//!
//! Each module has a table of overloads, which gives the checker their types and the evaluator their code.

/// Makes a table of overloads. A line reads `fn "name"(argument: Kind) -> Kind = body;`, with `method` for `fn` if the
/// first argument is a receiver. A body may use `?`, and the context by its name. Within the table, a name of
/// [`kinds`] hides any other, so the module's own `Quantity` is `self::Quantity` there.
macro_rules! overloads {
    ($context:ident; $($style:tt $name:literal($($argument:ident: $kind:ty),*) -> $result:ty = $body:expr;)*) => {{
        use $crate::library::kinds::*;
        &[$($crate::library::Overload {
            name: $name,
            is_method: overloads!(@is_method $style),
            parameters: &[$(<$kind as Kind>::TYPE),*],
            result: <$result as Kind>::TYPE,
            run: |$context, arguments| {
                let _ = &$context;
                let &[$($argument),*] = arguments else { return Ok(None) };
                $(let Some($argument) = <$kind as Kind>::from_value($argument) else { return Ok(None) };)*
                Ok(Some(<$result as Kind>::into_value($body)))
            },
        }),*]
    }};
    (@is_method method) => { true };
    (@is_method fn) => { false };
}

mod context;
mod conversions;
mod duration;
mod formats;
mod interpolation;
mod kinds;
mod lists;
mod network;
mod operators;
mod optionals;
mod patterns;
mod quantity;
mod semver;
mod strings;
mod timestamp;
mod url;

pub(crate) use context::Context;
pub(crate) use conversions::double_text;
pub(crate) use duration::duration_text;
pub use formats::Format;
pub use network::Cidr;
pub(crate) use patterns::{Patterns, compile_pattern};
pub use quantity::Quantity;
pub use semver::Semver;
pub use timestamp::Timestamp;
pub use url::Url;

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

pub(crate) struct Overload {
    pub name: &'static str,
    pub is_method: bool,
    pub parameters: &'static [Type<'static>],
    pub result: Type<'static>,
    /// Gives `None` if the arguments have other types.
    run: for<'a> fn(&mut Context<'a>, &[Value<'a>]) -> Result<Option<Value<'a>>>,
}

impl Overload {
    pub fn text(&self) -> String {
        signature_text(self.name, self.is_method, self.parameters)
    }
}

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

pub(crate) fn is_operator(name: &str) -> bool {
    name == "in" || name.starts_with(|first: char| first.is_ascii_punctuation())
}

/// A call as messages show it: `int + string`, `size(int)`, `string.split(int)`.
pub(crate) fn signature_text(name: &str, is_method: bool, types: &[Type]) -> String {
    let list = |types: &[Type]| types.iter().take(6).map(Type::to_string).collect::<Vec<_>>().join(", ");
    match types {
        [operand] if is_operator(name) => format!("{name}{operand}"),
        [left, right] if is_operator(name) => format!("{left} {name} {right}"),
        [receiver, rest @ ..] if is_method => format!("{receiver}.{name}({})", list(rest)),
        _ => format!("{name}({})", list(types)),
    }
}
