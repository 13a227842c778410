//! Parses YAML or JSON into JSON values. A list's items are handed over one by one, so that memory does not grow with
//! the file.

mod document;
mod json;
mod text;
mod tree;
mod yaml;

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub use self::document::Document;
pub(crate) use self::document::{Parsed, Receiver};
use crate::error::{InputError, Origin, Problem};
use crate::limits;

/// Reads a file of YAML or JSON documents, in UTF-8 or in UTF-16 with a byte order mark, leaving out the empty ones.
///
/// YAML means what it does to kubectl: `yes` and `off` are booleans, `0644` is octal, and `<<` merges.
/// A key that is given two different values is an error.
pub fn read_documents(path: &Path) -> Result<Vec<Document>, InputError> {
    let name = path.display().to_string();
    parse_documents(&name, open(path, &Origin::file(&name))?)
}

/// As [`read_documents`], from any reader. Errors call it `name`.
pub fn parse_documents(name: &str, input: impl Read) -> Result<Vec<Document>, InputError> {
    let mut documents = Vec::new();
    let mut take = |mut parsed: Parsed| {
        if let Some(problem) = parsed.repeated.pop() {
            return Err(parsed.document.origin.error(problem));
        }
        documents.push(parsed.document);
        Ok(())
    };
    // All documents are held in memory at once, so together they may be only as large as a few objects.
    let most = 4 * limits::OBJECT_BYTES;
    parse(&Origin::file(name), input, most, Receiver { split_lists: false, take: &mut take })?;
    Ok(documents)
}

pub(crate) fn open(path: &Path, origin: &Origin) -> Result<File, InputError> {
    let unreadable = |error| origin.error(Problem::new(format!("cannot read it: {error}")));
    let file = File::open(path).map_err(unreadable)?;
    if file.metadata().map_err(unreadable)?.len() > limits::FILE_BYTES {
        return Err(origin.error(Problem::new(text::too_large(limits::FILE_BYTES))));
    }
    Ok(file)
}

/// Parses an input of at most `most` bytes.
pub(crate) fn parse(origin: &Origin, input: impl Read, most: u64, receiver: Receiver<'_>) -> Result<(), InputError> {
    /// How much of the input decides between JSON and YAML.
    const SAMPLE: u64 = 1 << 20;

    let unreadable = |error: std::io::Error| origin.error(Problem::new(error.to_string()));
    let meter = text::Meter::default();
    let mut text = text::Text::new(input, most, &meter);
    let mut sample = Vec::new();
    text.by_ref().take(SAMPLE).read_to_end(&mut sample).map_err(unreadable)?;
    let text = sample.as_slice().chain(text);
    if json::starts(&sample) {
        return json::parse(origin, text, &meter, receiver);
    }
    let has_template_marks = sample.windows(2).any(|pair| pair == b"{{");
    yaml::parse(origin, text, has_template_marks, &meter, receiver)
}
