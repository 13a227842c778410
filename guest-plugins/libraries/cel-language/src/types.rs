//! Types, as far as they are known before an expression runs, with the declared fields of objects.

use std::{fmt, mem};

use crate::Arena;

/// Types that nest deeper than this are cut off with `dyn`, which bounds every recursion over a type.
const MAX_TYPE_DEPTH: usize = 8;

/// The type of a variable, a field or an expression.
#[derive(Clone, Copy, Debug)]
pub enum Type<'a> {
    /// Known only when the expression runs.
    Dyn,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    String,
    /// A string that spells a quantity. Comparing it as text is refused.
    QuantityText,
    /// A string that names a resource. A constant that cannot is refused in its place. A function from one to an int
    /// is taken to give `cpu` in millicores.
    ResourceName,
    Bytes,
    List(&'a Type<'a>),
    /// With the types of its keys and of its values.
    Map(&'a Type<'a>, &'a Type<'a>),
    /// A map from strings whose fields are declared.
    Object(&'a Shape<'a>),
    Optional(&'a Type<'a>),
    Type,
    Duration,
    Timestamp,
    Quantity,
    Semver,
    Url,
    Ip,
    Cidr,
    Format,
    /// In a function's signature: any type, but the same one wherever it appears.
    Any,
    /// As `Any`, for a type whose values can be ordered.
    Ordered,
}

/// The fields of an object.
#[derive(Debug)]
pub struct Shape<'a> {
    /// What messages call it. Shapes with the same name count as the same.
    pub name: &'a str,
    pub fields: &'a [Field<'a>],
    /// Whether there can be no other fields. If so, an expression that names another is refused.
    pub closed: bool,
}

#[derive(Debug)]
pub struct Field<'a> {
    pub name: &'a str,
    pub ty: Type<'a>,
    pub absence: Absence,
}

/// What it means that an object lacks a field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Absence {
    /// Selecting the field is an error.
    Missing,
    /// A bool, int, string, list or map reads as its zero value, which Kubernetes leaves out. `has()` is still false.
    Zero,
    /// The field is always there, so for a field of a variable `has()` is true without a read.
    Never,
}

impl<'a> Shape<'a> {
    pub fn field(&self, name: &str) -> Option<&'a Field<'a>> {
        self.fields.iter().find(|field| field.name == name)
    }
}

impl<'a> Type<'a> {
    /// Moves the type into the arena, to be part of another.
    pub(crate) fn stored(self, arena: &'a Arena) -> &'a Self {
        if self.depth() < MAX_TYPE_DEPTH { arena.alloc(self) } else { &Type::Dyn }
    }

    fn depth(self) -> usize {
        match self {
            Self::List(inner) | Self::Optional(inner) => 1 + inner.depth(),
            Self::Map(key, value) => 1 + key.depth().max(value.depth()),
            _ => 0,
        }
    }

    /// Whether both are the same type, whatever they contain.
    pub(crate) fn is(self, other: Type) -> bool {
        mem::discriminant(&self) == mem::discriminant(&other) || (self.is_string() && other.is_string())
    }

    fn is_string(self) -> bool {
        matches!(self, Self::String | Self::QuantityText | Self::ResourceName)
    }

    /// Whether a value of this type may turn out to be an `other`.
    pub(crate) fn may_be(self, other: Type) -> bool {
        self.is(Type::Dyn) || self.is(other)
    }

    pub(crate) fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Uint | Self::Double)
    }

    pub(crate) fn may_be_ordered(self) -> bool {
        self.is_number()
            || self.is_string()
            || matches!(self, Self::Dyn | Self::Bool | Self::Bytes | Self::Duration | Self::Timestamp)
    }

    /// Kubernetes' checker lets these be compared with null, though none of their values equals it.
    pub(crate) fn is_comparable_to_null(self) -> bool {
        matches!(self, Self::Optional(_) | Self::Duration | Self::Timestamp | Self::Quantity | Self::Semver)
    }

    /// Whether it makes sense to compare values of the two types.
    pub(crate) fn is_comparable_to(self, other: Self) -> bool {
        match (self, other) {
            (Self::Dyn, _) | (_, Self::Dyn) => true,
            (Self::List(left), Self::List(right)) | (Self::Optional(left), Self::Optional(right)) => {
                left.is_comparable_to(*right)
            }
            (Self::Map(left_key, left), Self::Map(right_key, right)) => {
                left_key.is_comparable_to(*right_key) && left.is_comparable_to(*right)
            }
            (Self::Object(_), Self::Map(..)) | (Self::Map(..), Self::Object(_)) => true,
            (Self::Null, other) | (other, Self::Null) if other.is_comparable_to_null() => true,
            _ => self.is(other) || (self.is_number() && other.is_number()),
        }
    }

    /// The narrowest type that covers both.
    pub(crate) fn join(self, other: Self, arena: &'a Arena) -> Self {
        let join = |left: &Self, right: &Self| left.join(*right, arena).stored(arena);
        match (self, other) {
            (Self::List(left), Self::List(right)) => Self::List(join(left, right)),
            (Self::Optional(left), Self::Optional(right)) => Self::Optional(join(left, right)),
            (Self::Map(left_key, left), Self::Map(right_key, right)) => {
                Self::Map(join(left_key, right_key), join(left, right))
            }
            (Self::Object(left), Self::Object(right)) if left.name != right.name => Self::Dyn,
            (Self::QuantityText, text) | (text, Self::QuantityText) if text.is_string() => Self::QuantityText,
            (Self::ResourceName, Self::String) => Self::String,
            _ if self.is(other) => self,
            _ => Self::Dyn,
        }
    }

    /// The narrowest type that covers all, or `dyn` if there is none.
    pub(crate) fn common(types: &mut dyn Iterator<Item = Self>, arena: &'a Arena) -> Self {
        types.reduce(|left, right| left.join(right, arena)).unwrap_or(Self::Dyn)
    }

    /// The name that `type()` gives to values of this type.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Dyn => "dyn",
            Self::Null => "null_type",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Uint => "uint",
            Self::Double => "double",
            Self::String | Self::QuantityText | Self::ResourceName => "string",
            Self::Bytes => "bytes",
            Self::List(_) => "list",
            Self::Map(..) | Self::Object(_) => "map",
            Self::Optional(_) => "optional_type",
            Self::Type => "type",
            Self::Duration => "google.protobuf.Duration",
            Self::Timestamp => "google.protobuf.Timestamp",
            Self::Quantity => "kubernetes.Quantity",
            Self::Semver => "kubernetes.Semver",
            Self::Url => "kubernetes.URL",
            Self::Ip => "net.IP",
            Self::Cidr => "net.CIDR",
            Self::Format => "kubernetes.NamedFormat",
            Self::Any | Self::Ordered => "T",
        }
    }

    /// The name, if an expression can use it to speak of a type, as in `type(x) == string`.
    pub(crate) fn named(name: &str) -> Option<&'static str> {
        const NAMED: [Type; 15] = [
            Type::Null,
            Type::Bool,
            Type::Int,
            Type::Uint,
            Type::Double,
            Type::String,
            Type::Bytes,
            Type::List(&Type::Dyn),
            Type::Map(&Type::Dyn, &Type::Dyn),
            Type::Optional(&Type::Dyn),
            Type::Type,
            Type::Duration,
            Type::Timestamp,
            Type::Ip,
            Type::Cidr,
        ];
        NAMED.iter().map(|known| known.name()).find(|known| *known == name)
    }
}

impl fmt::Display for Type<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::List(Type::Dyn) | Self::Map(Type::Dyn, Type::Dyn) => formatter.write_str(self.name()),
            Self::List(item) => write!(formatter, "list({item})"),
            Self::Map(key, value) => write!(formatter, "map({key}, {value})"),
            Self::Optional(Type::Dyn) => formatter.write_str("optional"),
            Self::Optional(value) => write!(formatter, "optional({value})"),
            Self::Object(shape) => formatter.write_str(shape.name),
            Self::Null => formatter.write_str("null"),
            _ => formatter.write_str(self.name().rsplit('.').next().unwrap_or_default()),
        }
    }
}
