//! The values that the JSON and YAML parsers hand to their caller.

use serde_json::Value;

use crate::error::{InputError, Origin, Problem};

/// One YAML or JSON document.
#[derive(Clone, Debug)]
pub struct Document {
    /// The document's content, which is never null.
    pub value: Value,
    /// Where the document starts.
    pub origin: Origin,
}

/// A value that the parser has finished.
pub(crate) struct Parsed {
    pub document: Document,
    /// Whether this is an item of a list. The list itself is handed over afterwards, without its items.
    pub is_item: bool,
    /// Keys that one map holds twice, with different values. The later value was kept.
    pub repeated: Vec<Problem>,
}

/// Takes values from a parser.
pub(crate) struct Receiver<'a> {
    /// Whether to hand over the elements of a top-level array, or of a top-level `items`, separately.
    pub split_lists: bool,
    pub take: &'a mut dyn FnMut(Parsed) -> Result<(), InputError>,
}
