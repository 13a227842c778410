//! The kinds of arguments and results in tables of overloads. Each ties a CEL type to the Rust type that a body sees.

use std::marker::PhantomData;
use std::net::IpAddr;

use crate::value::Entry;
use crate::{Type, Value, scalars};

pub trait Kind {
    const TYPE: Type<'static>;
    type Rust<'a>;

    fn from_value(value: Value<'_>) -> Option<Self::Rust<'_>>;
    fn into_value(rust: Self::Rust<'_>) -> Value<'_>;
}

/// Declares kinds that stand for the variant of one name in `Type` and in `Value`.
macro_rules! variants {
    ($($kind:ident: $variant:ident($rust:ty);)*) => {$(
        pub struct $kind;

        impl Kind for $kind {
            const TYPE: Type<'static> = Type::$variant;
            type Rust<'a> = $rust;

            fn from_value(value: Value<'_>) -> Option<Self::Rust<'_>> {
                if let Value::$variant(rust) = value { Some(rust) } else { None }
            }

            fn into_value(rust: Self::Rust<'_>) -> Value<'_> {
                Value::$variant(rust)
            }
        }
    )*};
}

variants! {
    Bool: Bool(bool);
    Int: Int(i64);
    Uint: Uint(u64);
    Double: Double(f64);
    Text: String(&'a str);
    Bytes: Bytes(&'a [u8]);
    TypeName: Type(&'a str);
    Duration: Duration(i64);
    Timestamp: Timestamp(&'a scalars::Timestamp);
    Quantity: Quantity(&'a scalars::Quantity);
    Semver: Semver(&'a scalars::Semver<'a>);
    Url: Url(&'a scalars::Url<'a>);
    Ip: Ip(&'a IpAddr);
    Cidr: Cidr(&'a scalars::Cidr);
    Format: Format(&'static scalars::Format);
}

/// Declares kinds that take every value, and differ only for the checker.
macro_rules! wildcards {
    ($($kind:ident),*) => {$(
        pub struct $kind;

        impl Kind for $kind {
            const TYPE: Type<'static> = Type::$kind;
            type Rust<'a> = Value<'a>;

            fn from_value(value: Value<'_>) -> Option<Value<'_>> {
                Some(value)
            }

            fn into_value(rust: Self::Rust<'_>) -> Value<'_> {
                rust
            }
        }
    )*};
}

wildcards!(Dyn, Any, Ordered);

/// Only the first item's type is tested, which is enough to choose an overload. The body must test the others.
pub struct List<Item>(PhantomData<Item>);

impl<Item: Kind> Kind for List<Item> {
    const TYPE: Type<'static> = Type::List(&Item::TYPE);
    type Rust<'a> = &'a [Value<'a>];

    fn from_value(value: Value<'_>) -> Option<Self::Rust<'_>> {
        let Value::List(items) = value else { return None };
        items.first().is_none_or(|first| Item::from_value(*first).is_some()).then_some(items)
    }

    fn into_value(items: Self::Rust<'_>) -> Value<'_> {
        Value::List(items)
    }
}

pub struct Map<Key, Item>(PhantomData<(Key, Item)>);

impl<Key: Kind, Item: Kind> Kind for Map<Key, Item> {
    const TYPE: Type<'static> = Type::Map(&Key::TYPE, &Item::TYPE);
    type Rust<'a> = &'a [Entry<'a>];

    fn from_value(value: Value<'_>) -> Option<Self::Rust<'_>> {
        if let Value::Map(entries) = value { Some(entries) } else { None }
    }

    fn into_value(entries: Self::Rust<'_>) -> Value<'_> {
        Value::Map(entries)
    }
}

pub struct Optional<Content>(PhantomData<Content>);

impl<Content: Kind> Kind for Optional<Content> {
    const TYPE: Type<'static> = Type::Optional(&Content::TYPE);
    type Rust<'a> = Option<&'a Value<'a>>;

    fn from_value(value: Value<'_>) -> Option<Self::Rust<'_>> {
        if let Value::Optional(content) = value { Some(content) } else { None }
    }

    fn into_value(content: Self::Rust<'_>) -> Value<'_> {
        Value::Optional(content)
    }
}
