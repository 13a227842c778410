//! One overload of a function: its signature and its code, and how a table of them is written.

use crate::context::Context;
use crate::error::Result;
use crate::{Type, Value};

pub(crate) struct Overload {
    pub name: &'static str,
    pub is_method: bool,
    pub parameters: &'static [Type<'static>],
    pub result: Type<'static>,
    /// Gives `None` if the arguments have other types.
    pub(super) run: for<'a> fn(&mut Context<'a>, &[Value<'a>]) -> Result<Option<Value<'a>>>,
}

impl Overload {
    pub fn text(&self) -> String {
        signature_text(self.name, self.is_method, self.parameters)
    }
}

/// Makes a table of overloads. A line reads `fn "name"(argument: Kind) -> Kind = body;`, with `method` for `fn` if the
/// first argument is a receiver. A body may use `?`, and the context by its name. Within the table, a name of
/// [`kinds`](super::kinds) hides any other, so an imported `Quantity` is `self::Quantity` there.
macro_rules! overloads {
    ($context:ident; $($style:tt $name:literal($($argument:ident: $kind:ty),*) -> $result:ty = $body:expr;)*) => {{
        use $crate::library::kinds::*;
        &[$($crate::library::overload::Overload {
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

pub(super) use overloads;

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
