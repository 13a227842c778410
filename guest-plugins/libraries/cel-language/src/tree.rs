//! A checked expression, as a tree of operations.

use crate::Value;
use crate::error::Span;
use crate::library::OverloadId;

#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    pub operation: Operation<'a>,
    pub operands: &'a [Node<'a>],
    pub span: Span,
}

/// Each variant's comment starts with its operands.
#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    Constant(Value<'a>),
    /// A variable of a macro, by its slot.
    Local(u16),
    /// Keys: the path within a variable of the environment.
    Read(u16, Access),
    /// A map, a list or an optional, and a key or an index.
    Select(Access),
    /// Arguments: calls the first of these overloads that takes them.
    Call(&'a [OverloadId]),
    /// Arguments: calls a function of the environment.
    CallDeclared(u16),
    /// Any number of terms.
    And,
    Or,
    /// A condition and two results.
    Conditional,
    /// Items.
    List,
    /// Keys and values in turn.
    Map,
    /// An optional: an item or a map's value that is left out if there is none.
    IfPresent,
    /// A value for the slot, evaluated on first use, and the result.
    Bind(u16),
    /// An optional, and the optional to use if it is empty.
    OrOptional,
    /// An optional, and the value to use if it is empty.
    OrValue,
    /// An optional whose value goes into the slot, and an optional result.
    FlatMapOptional(u16),
    /// A list or a map, perhaps a condition, and a body. The variable is in `slot`, and a second one in the next.
    Loop {
        kind: Loop,
        slot: u16,
        two_variables: bool,
    },
}

/// The kind of selection, which decides what a missing key gives.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Required,
    OrEmptyList,
    OrEmptyMap,
    OrEmptyString,
    OrZero,
    OrFalse,
    Optional,
    /// Whether the key is there.
    Presence,
}

/// What a comprehension makes of its body's values.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Loop {
    All,
    Exists,
    ExistsOne,
    /// The items for which the body is true.
    Filter,
    List,
    /// A map from each key or index to the body's value.
    Map,
    /// The maps that the body gives, merged.
    MergedMap,
    SortBy,
}

impl<'a> Node<'a> {
    pub fn constant(&self) -> Option<Value<'a>> {
        if let Operation::Constant(value) = self.operation { Some(value) } else { None }
    }

    fn constant_text(&self) -> Option<&'a str> {
        if let Some(Value::String(text)) = self.constant() { Some(text) } else { None }
    }

    pub fn collect_paths(&self, wanted: usize, paths: &mut Vec<Vec<&'a str>>) {
        if let Operation::Read(variable, _) = self.operation
            && usize::from(variable) == wanted
            && let Some(path) = self.operands.iter().map(Self::constant_text).collect()
            && !paths.contains(&path)
        {
            paths.push(path);
        }
        self.operands.iter().for_each(|operand| operand.collect_paths(wanted, paths));
    }
}

/// Whether a program can hold the value as a constant, within `room` items and bytes and `depth` levels.
pub(crate) fn fits(value: Value, room: &mut usize, depth: usize) -> bool {
    let size = match value {
        Value::String(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        _ => 0,
    };
    if depth == 0 || size >= *room {
        return false;
    }
    *room -= size + 1;
    match value {
        Value::List(items) => items.iter().all(|item| fits(*item, room, depth - 1)),
        Value::Map(entries) => entries.iter().all(|entry| fits(entry.0, room, 1) && fits(entry.1, room, depth - 1)),
        Value::Optional(Some(value)) => fits(*value, room, depth - 1),
        Value::Url(_) | Value::Ip(_) | Value::Cidr(_) | Value::Format(_) => false,
        _ => true,
    }
}
