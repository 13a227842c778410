//! Parses JSON Pointers, and finds the value that one points to in JSON text.
//!
//! Objects keep their JSON as text, at about a tenth of the memory of a parsed tree. A read skips through that text.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

const MAX_POINTER_BYTES: usize = 1024;

/// A parsed pointer. Fields that objects hold in typed form have variants of their own, and need no scan.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Field {
    Name,
    Namespace,
    NodeName,
    Label(Arc<str>),
    Annotation(Arc<str>),
    Path(Arc<[String]>),
    /// A pod's effective request for a resource. No pointer leads to it, but it is cached like any field.
    Request(Arc<str>),
    /// Another field, read so that a string keeps its quotes.
    Json(Arc<Field>),
}

impl Field {
    pub fn parse(pointer: &str) -> Result<Self, String> {
        if pointer.len() > MAX_POINTER_BYTES {
            return Err(format!("a JSON Pointer of {} bytes is longer than {MAX_POINTER_BYTES}", pointer.len()));
        }
        let path =
            pointer.strip_prefix('/').ok_or_else(|| format!("JSON Pointer {pointer:?} must start with \"/\""))?;
        let segments: Vec<String> = path.split('/').map(unescape).collect();
        Ok(match segments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["metadata", "name"] => Self::Name,
            ["metadata", "namespace"] => Self::Namespace,
            ["metadata", "labels", key] => Self::Label(key.into()),
            ["metadata", "annotations", key] => Self::Annotation(key.into()),
            ["spec", "nodeName"] => Self::NodeName,
            _ => Self::Path(segments.into()),
        })
    }

    /// The same field, read so that a string keeps its quotes.
    pub fn quoted(self) -> Self {
        Self::Json(Arc::new(self))
    }

    /// The unescaped segments of the pointer.
    pub fn segments(&self) -> Vec<&str> {
        match self {
            Self::Name => vec!["metadata", "name"],
            Self::Namespace => vec!["metadata", "namespace"],
            Self::NodeName => vec!["spec", "nodeName"],
            Self::Label(key) => vec!["metadata", "labels", key],
            Self::Annotation(key) => vec!["metadata", "annotations", key],
            Self::Request(_) => Vec::new(),
            Self::Json(field) => field.segments(),
            Self::Path(segments) => segments.iter().map(String::as_str).collect(),
        }
    }

    /// Whether a read may have to search the object's text.
    pub fn is_in_text(&self) -> bool {
        match self {
            Self::Json(field) => field.is_in_text(),
            _ => matches!(self, Self::Path(_)),
        }
    }

    /// Roughly the number of short string comparisons in one read.
    pub fn weight(&self) -> usize {
        if self.is_in_text() { 16 } else { 2 }
    }
}

fn unescape(segment: &str) -> String {
    if segment.contains('~') { segment.replace("~1", "/").replace("~0", "~") } else { segment.to_owned() }
}

/// Whether one of the keys is nowhere in the text. Most fields that plugins look for are absent, and a substring search
/// shows that much faster than parsing.
pub fn lacks_a_key(json: &str, segments: &[String]) -> bool {
    let is_word = |key: &&String| key.bytes().all(|byte| byte.is_ascii_alphabetic());
    segments.iter().skip(1).rev().filter(is_word).any(|key| !json.contains(key.as_str()))
}

/// The JSON of the value at `segments`. A `*` stands for every element of an array, and the results form an array.
pub fn walk<'a>(json: &'a str, segments: &[String]) -> Option<Cow<'a, str>> {
    let plain = segments.iter().take_while(|segment| *segment != "*").count();
    let json = descend(json, &segments[..plain])?;
    let Some((star, rest)) = segments[plain..].split_first() else { return (json != "null").then_some(json.into()) };
    if !json.starts_with('[') {
        return walk(descend(json, std::slice::from_ref(star))?, rest);
    }
    let elements: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    let found: Vec<_> = elements.iter().map(|element| walk(element.get(), rest)).collect();
    let parts: Vec<&str> = found.iter().map(|part| part.as_deref().unwrap_or("null")).collect();
    found.iter().any(Option::is_some).then(|| format!("[{}]", parts.join(",")).into())
}

/// The value that these keys and indexes lead to. The text after that value is not parsed.
fn descend<'a>(json: &'a str, segments: &[String]) -> Option<&'a str> {
    if segments.is_empty() {
        return Some(json);
    }
    let mut found = None;
    // The parser reports an error for the members that are left unread, but `found` is set by then.
    let _ = Descent { segments, found: &mut found }.deserialize(&mut serde_json::Deserializer::from_str(json));
    found
}

pub fn unquote(json: Cow<'_, str>) -> Cow<'_, str> {
    match json {
        Cow::Borrowed(text) => serde_json::from_str::<Text>(text).map_or(json, |text| text.0),
        array => array,
    }
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Skips to the member that the first segment names, and continues inside it with the remaining segments.
struct Descent<'s, 'de> {
    segments: &'s [String],
    found: &'s mut Option<&'de str>,
}

impl<'de> DeserializeSeed<'de> for Descent<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if !self.segments.is_empty() {
            return deserializer.deserialize_any(self);
        }
        *self.found = Some(<&RawValue>::deserialize(deserializer)?.get());
        Ok(())
    }
}

impl<'de> Visitor<'de> for Descent<'_, 'de> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(Text(key)) = map.next_key()? {
            if key == self.segments[0] {
                return map.next_value_seed(Descent { segments: &self.segments[1..], found: self.found });
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<(), A::Error> {
        let segment = &self.segments[0];
        let Some(index) = segment.parse::<usize>().ok().filter(|index| index.to_string() == *segment) else {
            return Ok(());
        };
        for _ in 0..index {
            if seq.next_element::<IgnoredAny>()?.is_none() {
                return Ok(());
            }
        }
        seq.next_element_seed(Descent { segments: &self.segments[1..], found: self.found }).map(drop)
    }
}
