//! Parses a stream of JSON documents.

use std::fmt;
use std::io::{BufReader, Read};

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::document::{Document, Parsed, Receiver};
use super::text::Meter;
use super::tree::{self, Tree};
use crate::error::{InputError, Origin, Place, Problem};

/// Whether the sample is the start of JSON. Text that only resembles JSON, such as YAML's flow style, is left to the
/// YAML parser.
pub(super) fn starts(sample: &[u8]) -> bool {
    if !matches!(sample.trim_ascii_start().first(), Some(b'{' | b'[')) {
        return false;
    }
    let mut documents = serde_json::Deserializer::from_slice(sample).into_iter::<IgnoredAny>();
    let mut whole_documents = 0;
    let mut end_of_last = 0;
    while let Some(document) = documents.next() {
        if let Err(error) = document {
            // Documents that follow each other without `---` cannot be YAML. The YAML parser would report the second
            // document, and not the real fault further on.
            let follows_unmarked =
                !matches!(sample[end_of_last..].trim_ascii_start().first(), Some(b'-' | b'#' | b'.' | b':'));
            return error.is_eof() || whole_documents > 1 || (whole_documents == 1 && follows_unmarked);
        }
        whole_documents += 1;
        end_of_last = documents.byte_offset();
    }
    true
}

pub(super) fn parse(origin: &Origin, text: impl Read, meter: &Meter, receiver: Receiver<'_>) -> Result<(), InputError> {
    let mut parser = serde_json::Deserializer::from_reader(BufReader::new(text));
    let mut stream = Stream { origin, meter, receiver, items: 0, receiver_error: None };
    let mut documents = 0;
    // `end` consumes nothing but white space, and fails with a syntax error if a further document follows.
    while let Err(error) = parser.end() {
        if error.is_io() {
            return Err(origin.error(Problem::new(error.to_string())));
        }
        documents += 1;
        let mut tree = Tree::default();
        let lists = stream.receiver.split_lists.then_some(&mut stream);
        match (Build { tree: &mut tree, depth: 0, lists }).deserialize(&mut parser) {
            Ok(value) => {
                let place = if documents == 1 { Place::Whole } else { Place::Document(documents) };
                stream.hand_over(value, place, tree)?;
            }
            Err(error) => {
                let hint = if error.is_eof() { "; is the file cut short?" } else { "" };
                return Err(stream
                    .receiver_error
                    .unwrap_or_else(|| origin.error(Problem::new(format!("{error}{hint}")))));
            }
        }
    }
    Ok(())
}

/// Parses JSON text as a value at `depth` within the object whose limits `tree` tracks.
pub(super) fn parse_nested(text: &str, tree: &mut Tree, depth: usize) -> Result<Value, String> {
    Build { tree, depth, lists: None }.deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(|error| {
        let text = error.to_string();
        text.rsplit_once(" at line ").map_or(text.as_str(), |(problem, _)| problem).to_owned()
    })
}

struct Stream<'a, 'r> {
    origin: &'a Origin,
    meter: &'a Meter,
    receiver: Receiver<'r>,
    items: usize,
    /// The receiver's error, which cannot travel through the parser's error type.
    receiver_error: Option<InputError>,
}

impl Stream<'_, '_> {
    fn hand_over(&mut self, value: Value, place: Place, tree: Tree) -> Result<(), InputError> {
        if value.is_null() {
            return Ok(());
        }
        self.meter.object_ended();
        let document = Document { value, origin: self.origin.at(place) };
        (self.receiver.take)(Parsed { document, is_item: matches!(place, Place::Item(_)), repeated: tree.repeated })
    }
}

struct Build<'b, 'a, 'r> {
    tree: &'b mut Tree,
    depth: usize,
    /// The stream that takes the elements one by one, if this value is a top-level array or a document with `items`.
    lists: Option<&'b mut Stream<'a, 'r>>,
}

impl<'de> DeserializeSeed<'de> for Build<'_, '_, '_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.tree.count(self.depth).map_err(de::Error::custom)?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Build<'_, '_, '_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        tree::float(value).ok_or_else(|| E::custom("number out of range"))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        let Some(stream) = self.lists else {
            let depth = self.depth + 1;
            while let Some(value) = elements.next_element_seed(Build { tree: self.tree, depth, lists: None })? {
                list.push(value);
            }
            return Ok(Value::Array(list));
        };
        loop {
            let mut tree = Tree::default();
            let Some(value) = elements.next_element_seed(Build { tree: &mut tree, depth: 0, lists: None })? else {
                return Ok(Value::Array(list));
            };
            stream.items += 1;
            if let Err(error) = stream.hand_over(value, Place::Item(stream.items), tree) {
                stream.receiver_error = Some(error);
                return Err(de::Error::custom("refused"));
            }
        }
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let lists = self.lists.as_deref_mut().filter(|_| self.depth == 0 && key == "items");
            let value = entries.next_value_seed(Build { tree: self.tree, depth: self.depth + 1, lists })?;
            self.tree.insert(&mut map, key, value, self.depth).map_err(de::Error::custom)?;
        }
        Ok(Value::Object(map))
    }
}
