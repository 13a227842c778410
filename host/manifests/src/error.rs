//! Where an object came from, and what is wrong with it.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;
use wasched_cluster::FieldError;

/// A position in one input. Numbers start at 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The input as a whole.
    Whole,
    /// A line of text.
    Line(usize),
    /// One of several JSON documents.
    Document(usize),
    /// An item of a JSON list.
    Item(usize),
}

/// Where an object was read. A generated pod or claim has the origin of its workload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The path as the user gave it, or `standard input`.
    pub file: Arc<str>,
    /// Where in the file.
    pub place: Place,
    /// Such as `Pod shop/cart`; empty until the object has been identified.
    pub object: String,
}

impl Origin {
    /// An input as a whole.
    pub fn file(name: &str) -> Self {
        Self { file: name.into(), place: Place::Whole, object: String::new() }
    }

    pub(crate) fn at(&self, place: Place) -> Self {
        Self { file: self.file.clone(), place, object: String::new() }
    }

    /// The file and position, without the object.
    pub(crate) fn position(&self) -> String {
        self.at(self.place).to_string()
    }

    /// Attaches this origin to a problem.
    pub fn error(&self, problem: Problem) -> InputError {
        InputError(Box::new((self.clone(), problem)))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place {
            Place::Whole => write!(f, "{}", self.file)?,
            Place::Line(line) => write!(f, "{}:{line}", self.file)?,
            Place::Document(number) => write!(f, "{}, document {number}", self.file)?,
            Place::Item(number) => write!(f, "{}, item {number}", self.file)?,
        }
        if self.object.is_empty() { Ok(()) } else { write!(f, ": {}", self.object) }
    }
}

/// What is wrong with one field of an object, or with an input as a whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Such as `spec.containers[0].resources`; empty if no one field is at fault.
    pub field: String,
    /// The offending value as JSON, cut short if it is long.
    pub value: Option<String>,
    /// What is wrong, and where known how to mend it.
    pub text: String,
}

impl Problem {
    /// A problem that belongs to no field.
    pub fn new(text: impl Into<String>) -> Self {
        Self::at("", text)
    }

    /// A problem with a field that has no value worth showing.
    pub fn at(field: impl Into<String>, text: impl Into<String>) -> Self {
        Self { field: field.into(), value: None, text: text.into() }
    }

    /// A problem with a field's value.
    pub fn invalid(field: impl Into<String>, value: impl Into<Value>, text: impl Into<String>) -> Self {
        const LONGEST: usize = 80;
        let mut value = value.into().to_string();
        // These characters come along when text is copied from a web page, and are invisible unless they are escaped.
        for invisible in ['\u{a0}', '\u{200b}', '\u{feff}'] {
            value = value.replace(invisible, &format!("\\u{:04x}", invisible as u32));
        }
        if let Some((end, _)) = value.char_indices().nth(LONGEST) {
            value.replace_range(end.., "...");
        }
        Self { field: field.into(), value: Some(value), text: text.into() }
    }

    /// Prefixes the problem's field with the path `parent`.
    pub fn within(mut self, parent: &str) -> Self {
        let dot = if parent.is_empty() || self.field.is_empty() { "" } else { "." };
        self.field = format!("{parent}{dot}{}", self.field);
        self
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.field.is_empty() {
            write!(f, "{}: ", self.field)?;
        }
        if let Some(value) = &self.value {
            write!(f, "{value}: ")?;
        }
        f.write_str(&self.text)
    }
}

impl std::error::Error for Problem {}

impl From<FieldError> for Problem {
    fn from(FieldError { field, value, problem }: FieldError) -> Self {
        Self { field, value: Some(value), text: problem }
    }
}

/// Input that cannot be used. Its text may quote the input, control characters included.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}: {}", .0.0, .0.1)]
pub struct InputError(Box<(Origin, Problem)>);

/// Returns the word in `known` that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // No Kubernetes name is this long, and the edit distance takes quadratic time.
    if word.len() > 320 {
        return None;
    }
    let plain = |text: &str| text.to_lowercase().replace(['_', '-'], "");
    let word = plain(word);
    let allowed = (word.len() / 5).clamp(1, 4);
    known
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&word, &plain(candidate)), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, candidate)| candidate)
}
