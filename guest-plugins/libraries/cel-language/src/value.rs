//! The values that expressions compute with.

use std::fmt::{self, Write};
use std::net::IpAddr;

use crate::error::shortened;
use crate::scalars::{Cidr, Format, Quantity, Semver, Timestamp, Url, double_text, duration_text};
use crate::{Arena, Type};

/// The most bytes of a value that a message shows.
const MAX_SHOWN: usize = 120;

pub(crate) type Entry<'a> = (Value<'a>, Value<'a>);

/// A CEL value. It displays as it would be written in an expression, on one line, and cut short if it is long.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(&'a str),
    Bytes(&'a [u8]),
    List(&'a [Value<'a>]),
    /// Sorted by key, so make one with [`Value::map`].
    Map(&'a [Entry<'a>]),
    Optional(Option<&'a Value<'a>>),
    /// A type, by the name that `type()` gives it.
    Type(&'a str),
    /// In nanoseconds.
    Duration(i64),
    Timestamp(&'a Timestamp),
    Quantity(&'a Quantity),
    Semver(&'a Semver<'a>),
    Url(&'a Url<'a>),
    Ip(&'a IpAddr),
    Cidr(&'a Cidr),
    Format(&'static Format),
}

impl Value<'_> {
    /// The value's type, with `dyn` for whatever it contains.
    pub fn outer_type(self) -> Type<'static> {
        match self {
            Self::Null => Type::Null,
            Self::Bool(_) => Type::Bool,
            Self::Int(_) => Type::Int,
            Self::Uint(_) => Type::Uint,
            Self::Double(_) => Type::Double,
            Self::String(_) => Type::String,
            Self::Bytes(_) => Type::Bytes,
            Self::List(_) => Type::List(&Type::Dyn),
            Self::Map(_) => Type::Map(&Type::Dyn, &Type::Dyn),
            Self::Optional(_) => Type::Optional(&Type::Dyn),
            Self::Type(_) => Type::Type,
            Self::Duration(_) => Type::Duration,
            Self::Timestamp(_) => Type::Timestamp,
            Self::Quantity(_) => Type::Quantity,
            Self::Semver(_) => Type::Semver,
            Self::Url(_) => Type::Url,
            Self::Ip(_) => Type::Ip,
            Self::Cidr(_) => Type::Cidr,
            Self::Format(_) => Type::Format,
        }
    }

    /// The type of a constant, with the types of what it contains.
    pub(crate) fn full_type(self, arena: &Arena) -> Type<'_> {
        let common = |values: &mut dyn Iterator<Item = Value>| {
            Type::common(&mut values.map(|value| value.full_type(arena)), arena).stored(arena)
        };
        match self {
            Self::List(items) => Type::List(common(&mut items.iter().copied())),
            Self::Map(entries) => Type::Map(
                common(&mut entries.iter().map(|entry| entry.0)),
                common(&mut entries.iter().map(|entry| entry.1)),
            ),
            Self::Optional(Some(value)) => Type::Optional(value.full_type(arena).stored(arena)),
            _ => self.outer_type(),
        }
    }

    /// Stops once the text is long enough, which also bounds the recursion.
    fn show(self, text: &mut String) -> fmt::Result {
        if text.len() > MAX_SHOWN {
            return Err(fmt::Error);
        }
        match self {
            Self::List(items) => {
                text.push('[');
                for (index, item) in items.iter().enumerate() {
                    text.push_str(if index > 0 { ", " } else { "" });
                    item.show(text)?;
                }
                text.write_char(']')
            }
            Self::Map(entries) => {
                text.push('{');
                for (index, (key, value)) in entries.iter().enumerate() {
                    text.push_str(if index > 0 { ", " } else { "" });
                    key.show(text)?;
                    text.push_str(": ");
                    value.show(text)?;
                }
                text.write_char('}')
            }
            Self::Optional(Some(value)) => {
                text.push_str("optional.of(");
                value.show(text)?;
                text.write_char(')')
            }
            _ => self.show_scalar(text),
        }
    }

    #[inline(never)]
    fn show_scalar(self, text: &mut String) -> fmt::Result {
        match self {
            Self::Null => text.write_str("null"),
            Self::Bool(value) => write!(text, "{value}"),
            Self::Int(value) => write!(text, "{value}"),
            Self::Uint(value) => write!(text, "{value}u"),
            Self::Double(value) if value.fract() == 0.0 && value.abs() < 1e15 => write!(text, "{}.0", value as i64),
            Self::Double(value) => text.write_str(&double_text(value)),
            Self::String(value) => {
                text.push('\'');
                for character in value.chars().take(MAX_SHOWN) {
                    if character.is_control() || matches!(character, '\'' | '\\') {
                        text.extend(character.escape_default());
                    } else {
                        text.push(character);
                    }
                }
                text.write_char('\'')
            }
            Self::Bytes(value) => write!(text, "b'{}'", value[..value.len().min(MAX_SHOWN)].escape_ascii()),
            Self::Type(name) => text.write_str(name),
            Self::Duration(nanos) => write!(text, "duration('{}')", duration_text(nanos)),
            Self::Timestamp(value) => write!(text, "timestamp('{value}')"),
            Self::Quantity(value) => write!(text, "quantity('{value}')"),
            Self::Semver(value) => write!(text, "semver('{value}')"),
            Self::Url(value) => write!(text, "url({})", Self::String(value.text)),
            Self::Ip(value) => write!(text, "ip('{value}')"),
            Self::Cidr(value) => write!(text, "cidr('{value}')"),
            Self::Format(value) => write!(text, "format.{}()", value.name),
            Self::Optional(_) | Self::List(_) | Self::Map(_) => text.write_str("optional.none()"),
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut text = String::new();
        // An error only means that the text is long enough.
        let _ = self.show(&mut text);
        formatter.write_str(&shortened(text, MAX_SHOWN))
    }
}
