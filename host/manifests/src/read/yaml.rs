//! Parses a stream of YAML documents. It works from parser events, so that a list's items can be handed over one by
//! one.

use std::cell::Cell;
use std::collections::HashMap;
use std::io::{self, Read};

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle, ScanError, Span, Tag};

use super::document::{Document, Parsed, Receiver};
use super::json;
use super::text::{self, Meter};
use super::tree::{self, Tree};
use crate::error::{InputError, Origin, Place, Problem};
use crate::limits;

const RENDER_HINT: &str = "if this is a template, render it first, as with `helm template`";

/// `has_template_marks` says that the text holds `{{`, which then is the likely cause of any error of syntax.
pub(super) fn parse(
    origin: &Origin,
    text: impl Read,
    has_template_marks: bool,
    meter: &Meter,
    receiver: Receiver<'_>,
) -> Result<(), InputError> {
    let failure: Cell<Option<io::Error>> = Cell::new(None);
    let characters = text::characters(text).map_while(|next| next.map_err(|error| failure.set(Some(error))).ok());
    let events = Parser::new_from_iter_with_options(characters, granit_parser::options! { emit_comments: false });
    let anchors = HashMap::new();
    Builder { events, origin, has_template_marks, meter, receiver, failure: &failure, anchors, alias_bytes: 0, line: 1 }
        .documents()
}

struct Builder<'a, 'r, I> {
    events: I,
    origin: &'a Origin,
    has_template_marks: bool,
    meter: &'a Meter,
    receiver: Receiver<'r>,
    /// Why the text ended early, if it did.
    failure: &'a Cell<Option<io::Error>>,
    /// Anchored values as JSON text, which is compact and tells what an alias will cost.
    anchors: HashMap<usize, String>,
    alias_bytes: usize,
    /// The line of the latest event.
    line: usize,
}

impl<I: Iterator<Item = Result<(Event<'static>, Span), ScanError>>> Builder<'_, '_, I> {
    fn documents(mut self) -> Result<(), InputError> {
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(()),
                Event::DocumentEnd => self.anchors.clear(),
                event if event.is_node() => self.hand_over(event, false)?,
                _ => {}
            }
        }
    }

    fn error(&self, text: impl Into<String>) -> InputError {
        self.origin.at(Place::Line(self.line)).error(Problem::new(text))
    }

    fn next(&mut self) -> Result<Event<'static>, InputError> {
        let next = self.events.next();
        if let Some(error) = self.failure.take() {
            return Err(self.origin.error(Problem::new(error.to_string())));
        }
        match next {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => {
                self.line = error.marker().line();
                let column = error.marker().col() + 1;
                let hint = if self.has_template_marks { format!("; {RENDER_HINT}") } else { String::new() };
                Err(self.error(format!("not valid YAML or JSON at column {column}: {}{hint}", error.info())))
            }
            None => Err(self.error("the text ends in the middle of a value")),
        }
    }

    fn hand_over(&mut self, first: Event<'static>, is_item: bool) -> Result<(), InputError> {
        let origin = self.origin.at(Place::Line(self.line));
        let mut tree = Tree::default();
        let value = self.value(first, &mut tree, 0, self.receiver.split_lists && !is_item)?;
        if value.is_null() {
            return Ok(());
        }
        self.meter.object_ended();
        (self.receiver.take)(Parsed { document: Document { value, origin }, is_item, repeated: tree.repeated })
    }

    /// Builds the value that starts with `first`. With `split`, the elements of an array, or of a document's `items`,
    /// are handed over instead.
    fn value(
        &mut self,
        first: Event<'static>,
        tree: &mut Tree,
        depth: usize,
        split: bool,
    ) -> Result<Value, InputError> {
        tree.count(depth).map_err(|text| self.error(text))?;
        let anchor = first.anchor_id();
        let split = split && anchor.is_none();
        let value = match first {
            Event::Scalar(text, style, _, tag) => scalar(text.into_owned(), style, tag.as_deref()),
            Event::SequenceStart(..) => self.sequence(tree, depth, split)?,
            Event::MappingStart(..) => self.mapping(tree, depth, split)?,
            Event::Alias(id) => {
                self.charge(self.anchors.get(&id).map_or(0, String::len))?;
                let text =
                    self.anchors.get(&id).ok_or_else(|| self.error("an alias refers to a value that holds it"))?;
                json::parse_nested(text, tree, depth).map_err(|text| self.error(text))?
            }
            _ => return Err(self.error("a value is missing")),
        };
        self.remember(anchor, &value)?;
        Ok(value)
    }

    fn remember(&mut self, anchor: Option<usize>, value: &Value) -> Result<(), InputError> {
        let Some(id) = anchor else { return Ok(()) };
        let text = value.to_string();
        self.charge(text.len())?;
        self.anchors.insert(id, text);
        Ok(())
    }

    fn charge(&mut self, bytes: usize) -> Result<(), InputError> {
        self.alias_bytes += bytes;
        if self.alias_bytes > limits::ALIAS_BYTES {
            return Err(
                self.error(format!("aliases expand to more than the limit of {} MiB", limits::ALIAS_BYTES >> 20))
            );
        }
        Ok(())
    }

    fn sequence(&mut self, tree: &mut Tree, depth: usize, split: bool) -> Result<Value, InputError> {
        let mut list = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(Value::Array(list)),
                event if split => self.hand_over(event, true)?,
                event => list.push(self.value(event, tree, depth + 1, false)?),
            }
        }
    }

    fn mapping(&mut self, tree: &mut Tree, depth: usize, split: bool) -> Result<Value, InputError> {
        let mut map = Map::new();
        let mut merged = Vec::new();
        loop {
            let event = self.next()?;
            let anchor = event.anchor_id();
            let (key, is_merge) = match event {
                Event::MappingEnd => break,
                Event::Scalar(text, style, ..) => {
                    if anchor.is_some() {
                        self.remember(anchor, &Value::from(&*text))?;
                    }
                    let is_merge = style == ScalarStyle::Plain && text == "<<";
                    (text.into_owned(), is_merge)
                }
                event => match self.value(event, tree, depth + 1, false)? {
                    Value::String(text) => (text, false),
                    _ => return Err(self.error(format!("a key is not text; {RENDER_HINT}"))),
                },
            };
            let key_line = self.line;
            let first = self.next()?;
            match self.value(first, tree, depth + 1, split && depth == 0 && key == "items")? {
                Value::Array(maps) if is_merge => merged.extend(maps),
                value if is_merge => merged.push(value),
                value => {
                    let known = tree.repeated.len();
                    self.line = key_line;
                    tree.insert(&mut map, key, value, depth).map_err(|text| self.error(text))?;
                    if let Some(problem) = tree.repeated.get_mut(known) {
                        problem.field = format!("line {key_line}");
                    }
                }
            }
        }
        for source in merged {
            let Value::Object(source) = source else { return Err(self.error("`<<` takes a map, or a list of maps")) };
            for (key, value) in source {
                map.entry(key).or_insert(value);
            }
        }
        Ok(Value::Object(map))
    }
}

/// Types a scalar by the rules of YAML 1.1, as kubectl does.
fn scalar(text: String, style: ScalarStyle, tag: Option<&Tag>) -> Value {
    let is_text = match tag.and_then(Tag::core_suffix) {
        Some(suffix) => !matches!(suffix, "int" | "float" | "bool" | "null"),
        None => style != ScalarStyle::Plain,
    };
    if is_text {
        return Value::String(text);
    }
    match text.as_str() {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => Value::Bool(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => Value::Bool(false),
        _ => number(&text).unwrap_or(Value::String(text)),
    }
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || matches!(first, '+' | '-' | '.')) {
        return None;
    }
    let text = text.replace('_', "");
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    match u64::from_str_radix(digits, radix) {
        Ok(_) if digits.starts_with('+') => None,
        Ok(magnitude) if !text.starts_with('-') => Some(magnitude.into()),
        Ok(magnitude) if magnitude <= i64::MAX as u64 => Some((-(magnitude as i64)).into()),
        _ => tree::float(text.parse().ok()?),
    }
}
