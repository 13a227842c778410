//! Programs as bytes. The format is private to one build of a plugin, so it has no version.
//!
//! A node is a tag, the fields of its operation, its span, and its operands. Numbers are little-endian.

use std::ptr;

use crate::error::{Result, Span};
use crate::library::OverloadId;
use crate::patterns::Patterns;
use crate::scalars::{Quantity, Semver, Timestamp};
use crate::tree::{Access, Loop, Node, Operation};
use crate::{Arena, Error, MAX_DEPTH, Program, Value};

// These two tables must list the variants in their order of declaration.
const ACCESSES: [Access; 8] = [
    Access::Required,
    Access::OrEmptyList,
    Access::OrEmptyMap,
    Access::OrEmptyString,
    Access::OrZero,
    Access::OrFalse,
    Access::Optional,
    Access::Presence,
];
const LOOPS: [Loop; 8] =
    [Loop::All, Loop::Exists, Loop::ExistsOne, Loop::Filter, Loop::List, Loop::Map, Loop::MergedMap, Loop::SortBy];

impl<'a> Program<'a> {
    /// The program in a form that [`Program::from_bytes`] loads without parsing or checking.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut writer = Writer::default();
        writer.short(self.slots);
        writer.tag(self.strict.into());
        writer.bytes(self.source);
        writer.node(&self.root);
        writer.output
    }

    /// Loads what [`Program::to_bytes`] gave. Strings stay where they are in `bytes`.
    pub fn from_bytes(bytes: &'a [u8], arena: &'a Arena) -> Result<Self> {
        let mut reader = Reader { input: bytes, arena, collections: Vec::new() };
        reader.program().ok_or_else(|| Error::new("the compiled expression is damaged"))
    }
}

#[derive(Default)]
struct Writer<'a> {
    output: Vec<u8>,
    /// The constant lists and maps so far. A table that an expression names twice is written once.
    collections: Vec<Value<'a>>,
}

impl<'a> Writer<'a> {
    fn tag(&mut self, tag: u8) -> &mut Self {
        self.raw(&[tag])
    }

    fn short(&mut self, number: u16) -> &mut Self {
        self.raw(&number.to_le_bytes())
    }

    fn length(&mut self, length: usize) -> &mut Self {
        self.raw(&(length as u32).to_le_bytes())
    }

    fn long(&mut self, number: u64) -> &mut Self {
        self.raw(&number.to_le_bytes())
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.length(bytes.len()).raw(bytes)
    }

    #[inline(never)]
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.output.extend_from_slice(bytes);
        self
    }

    fn node(&mut self, node: &Node<'a>) {
        match node.operation {
            Operation::Constant(value) => self.constant(value),
            Operation::Local(slot) => self.tag(3).short(slot),
            Operation::Read(variable, access) => self.tag(4).short(variable).tag(access as u8),
            Operation::Select(access) => self.tag(5).tag(access as u8),
            Operation::Call(overloads) => self.tag(6).bytes(overloads.as_flattened()),
            Operation::CallDeclared(function) => self.tag(7).short(function),
            Operation::And => self.tag(8),
            Operation::Or => self.tag(9),
            Operation::Conditional => self.tag(10),
            Operation::List => self.tag(11),
            Operation::Map => self.tag(12),
            Operation::IfPresent => self.tag(13),
            Operation::Bind(slot) => self.tag(14).short(slot),
            Operation::OrOptional => self.tag(15),
            Operation::OrValue => self.tag(16),
            Operation::FlatMapOptional(slot) => self.tag(17).short(slot),
            Operation::Loop { kind, slot, two_variables } => {
                self.tag(18).tag(kind as u8).short(slot).tag(two_variables.into())
            }
        };
        self.short(node.span.start).short(node.span.end).short(node.span.focus).length(node.operands.len());
        node.operands.iter().for_each(|operand| self.node(operand));
    }

    fn constant(&mut self, value: Value<'a>) -> &mut Self {
        if !matches!(value, Value::List(_) | Value::Map(_)) {
            return self.tag(0).value(value);
        }
        let earlier = self.collections.iter().position(|earlier| match (*earlier, value) {
            (Value::List(earlier), Value::List(items)) => ptr::eq(earlier, items),
            (Value::Map(earlier), Value::Map(entries)) => ptr::eq(earlier, entries),
            _ => false,
        });
        if let Some(index) = earlier {
            return self.tag(2).length(index);
        }
        self.collections.push(value);
        self.tag(1).value(value)
    }

    fn value(&mut self, value: Value) -> &mut Self {
        match value {
            Value::Null => self.tag(0),
            Value::Bool(value) => self.tag(1).tag(value.into()),
            Value::Int(number) => self.tag(2).long(number as u64),
            Value::Uint(number) => self.tag(3).long(number),
            Value::Double(number) => self.tag(4).long(number.to_bits()),
            Value::String(text) => self.tag(5).bytes(text.as_bytes()),
            Value::Bytes(bytes) => self.tag(6).bytes(bytes),
            Value::List(items) => items.iter().fold(self.tag(7).length(items.len()), |out, item| out.value(*item)),
            Value::Map(entries) => {
                entries.iter().fold(self.tag(8).length(entries.len()), |out, entry| out.value(entry.0).value(entry.1))
            }
            Value::Optional(None) => self.tag(9),
            Value::Optional(Some(value)) => self.tag(10).value(*value),
            Value::Type(name) => self.tag(11).bytes(name.as_bytes()),
            Value::Duration(nanos) => self.tag(12).long(nanos as u64),
            Value::Timestamp(time) => self.tag(13).long(time.seconds as u64).raw(&time.nanos.to_le_bytes()),
            Value::Quantity(amount) => self.tag(14).raw(&amount.digits.to_le_bytes()).raw(&amount.scale.to_le_bytes()),
            Value::Semver(version) => {
                let [major, minor, patch] = version.numbers;
                self.tag(15).long(major).long(minor).long(patch).bytes(version.prerelease.as_bytes())
            }
            Value::Url(_) | Value::Ip(_) | Value::Cidr(_) | Value::Format(_) => {
                unreachable!("the checker makes a constant only of what `fits`")
            }
        }
    }
}

struct Reader<'a> {
    input: &'a [u8],
    arena: &'a Arena,
    collections: Vec<Value<'a>>,
}

impl<'a> Reader<'a> {
    fn program(&mut self) -> Option<Program<'a>> {
        let slots = self.short()?;
        let strict = self.tag()? > 0;
        let source = self.bytes()?;
        let root = self.node(MAX_DEPTH)?;
        self.input.is_empty().then(|| Program { root, slots, strict, source, patterns: Patterns::default() })
    }

    fn raw<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.input.split_first_chunk()?;
        self.input = rest;
        Some(*bytes)
    }

    fn tag(&mut self) -> Option<usize> {
        self.raw().map(|[tag]| tag.into())
    }

    fn short(&mut self) -> Option<u16> {
        self.raw().map(u16::from_le_bytes)
    }

    fn long(&mut self) -> Option<u64> {
        self.raw().map(u64::from_le_bytes)
    }

    /// Reads the number of items that follow. Each item takes at least a byte, which bounds the number.
    fn length(&mut self) -> Option<usize> {
        Some(u32::from_le_bytes(self.raw()?) as usize).filter(|&length| length <= self.input.len())
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.length()?;
        self.input.split_off(..length)
    }

    fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    fn node(&mut self, depth: usize) -> Option<Node<'a>> {
        let depth = depth.checked_sub(1)?;
        let operation = self.operation()?;
        let span = Span { start: self.short()?, end: self.short()?, focus: self.short()? };
        let leaf = Node { operation, operands: &[], span };
        let operands = self.arena.alloc_slice_fill_copy(self.length()?, leaf);
        for operand in operands.iter_mut() {
            *operand = self.node(depth)?;
        }
        Some(Node { operands, ..leaf })
    }

    fn operation(&mut self) -> Option<Operation<'a>> {
        Some(match self.tag()? {
            0 => Operation::Constant(self.value(MAX_DEPTH)?),
            1 => {
                let collection = self.value(MAX_DEPTH)?;
                self.collections.push(collection);
                Operation::Constant(collection)
            }
            2 => {
                let index = u32::from_le_bytes(self.raw()?);
                Operation::Constant(*self.collections.get(index as usize)?)
            }
            3 => Operation::Local(self.short()?),
            4 => Operation::Read(self.short()?, *ACCESSES.get(self.tag()?)?),
            5 => Operation::Select(*ACCESSES.get(self.tag()?)?),
            6 => Operation::Call(self.bytes()?.as_chunks::<{ size_of::<OverloadId>() }>().0),
            7 => Operation::CallDeclared(self.short()?),
            8 => Operation::And,
            9 => Operation::Or,
            10 => Operation::Conditional,
            11 => Operation::List,
            12 => Operation::Map,
            13 => Operation::IfPresent,
            14 => Operation::Bind(self.short()?),
            15 => Operation::OrOptional,
            16 => Operation::OrValue,
            17 => Operation::FlatMapOptional(self.short()?),
            18 => {
                Operation::Loop { kind: *LOOPS.get(self.tag()?)?, slot: self.short()?, two_variables: self.tag()? > 0 }
            }
            _ => return None,
        })
    }

    fn value(&mut self, depth: usize) -> Option<Value<'a>> {
        let depth = depth.checked_sub(1)?;
        let arena = self.arena;
        Some(match self.tag()? {
            0 => Value::Null,
            1 => Value::Bool(self.tag()? > 0),
            2 => Value::Int(self.long()? as i64),
            3 => Value::Uint(self.long()?),
            4 => Value::Double(f64::from_bits(self.long()?)),
            5 => Value::String(self.text()?),
            6 => Value::Bytes(self.bytes()?),
            7 => {
                let items = arena.alloc_slice_fill_copy(self.length()?, Value::Null);
                for item in items.iter_mut() {
                    *item = self.value(depth)?;
                }
                Value::List(items)
            }
            8 => {
                let entries = arena.alloc_slice_fill_copy(self.length()?, (Value::Null, Value::Null));
                for entry in entries.iter_mut() {
                    *entry = (self.value(depth)?, self.value(depth)?);
                }
                Value::Map(entries)
            }
            9 => Value::Optional(None),
            10 => Value::Optional(Some(arena.alloc(self.value(depth)?))),
            11 => Value::Type(self.text()?),
            12 => Value::Duration(self.long()? as i64),
            13 => {
                let time = Timestamp::new(self.long()? as i64, u32::from_le_bytes(self.raw()?).into());
                Value::Timestamp(arena.alloc(time.ok()?))
            }
            14 => {
                let digits = i128::from_le_bytes(self.raw()?);
                Value::Quantity(arena.alloc(Quantity::new(digits, i16::from_le_bytes(self.raw()?))))
            }
            15 => {
                let numbers = [self.long()?, self.long()?, self.long()?];
                Value::Semver(arena.alloc(Semver { numbers, prerelease: self.text()? }))
            }
            _ => return None,
        })
    }
}
