//! Turns paths and streams into single objects. It walks directories, unpacks lists, and skips documents that are not
//! Kubernetes objects.

use std::collections::{BTreeSet, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::error::{InputError, Origin, Place, Problem};
use crate::kinds::Kind;
use crate::read::{self, Document, Parsed, Receiver};
use crate::values::text;
use crate::{files, limits, unrendered};

/// Receives the objects and the warnings of the input.
pub(crate) trait Sink {
    /// Receives a map that is not a `List`. Nothing else about it has been checked.
    fn object(&mut self, object: Value, origin: Origin) -> Result<(), InputError>;

    fn warn(&mut self, origin: &Origin, problem: Problem);
}

/// How an input was chosen. A file that was only found in a directory may well not be a manifest.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Selection {
    Explicit,
    InDirectory,
}

/// Reads paths, and no file twice.
#[derive(Default)]
pub(crate) struct Paths {
    read: HashSet<PathBuf>,
}

impl Paths {
    /// Reads a file, every manifest under a directory, or for `-` standard input.
    pub fn read(&mut self, path: &Path, sink: &mut impl Sink) -> Result<(), InputError> {
        if path == Path::new("-") {
            return read_stream(&Origin::file("standard input"), std::io::stdin().lock(), Selection::Explicit, sink);
        }
        if !path.is_dir() {
            unrendered::check_file(path)?;
            return self.read_file(path, Selection::Explicit, sink);
        }
        let origin = Origin::file(&path.display().to_string());
        let found =
            files::manifests_under(path).map_err(|error| origin.error(Problem::new(format!("cannot list {error}"))))?;
        let parents = found.iter().flat_map(|file| file.ancestors().skip(1).take_while(|parent| *parent != path));
        let directories: BTreeSet<&Path> = parents.chain([path]).collect();
        directories.into_iter().try_for_each(unrendered::check_directory)?;
        if found.is_empty() {
            return Err(origin.error(Problem::new("the directory holds no .yaml, .yml or .json file")));
        }
        found.iter().try_for_each(|file| self.read_file(file, Selection::InDirectory, sink))
    }

    fn read_file(&mut self, path: &Path, selection: Selection, sink: &mut impl Sink) -> Result<(), InputError> {
        let origin = Origin::file(&path.display().to_string());
        let file = read::open(path, &origin)?;
        if path.canonicalize().is_ok_and(|path| !self.read.insert(path)) {
            return Ok(());
        }
        read_stream(&origin, file, selection, sink)
    }
}

/// Reads YAML or JSON documents.
pub(crate) fn read_stream(
    file: &Origin,
    input: impl Read,
    selection: Selection,
    sink: &mut impl Sink,
) -> Result<(), InputError> {
    // The items of a typed list have no kind of their own, and the list's `kind` may come after them. They are kept as
    // text until then.
    let mut untyped: Vec<(Origin, Box<str>)> = Vec::new();
    let mut is_empty = true;
    let mut take = |Parsed { document: Document { value, origin }, is_item, repeated }| {
        is_empty = false;
        for mut problem in repeated {
            problem.text.push_str("; the last one counts");
            sink.warn(&origin, problem);
        }
        if is_item && (value.get("kind").is_none() || !untyped.is_empty()) {
            if untyped.len() == limits::OBJECTS {
                return Err(origin.error(limits::too_many_objects()));
            }
            untyped.push((origin, value.to_string().into()));
            return Ok(());
        }
        for (origin, item) in untyped.drain(..) {
            let item = serde_json::from_str(&item).expect("it was JSON within the nesting limit when it was stored");
            read_value(typed_like(&value, item), origin, selection, sink)?;
        }
        read_value(value, origin, selection, sink)
    };
    read::parse(file, input, limits::FILE_BYTES, Receiver { split_lists: true, take: &mut take })?;
    if is_empty && selection == Selection::Explicit {
        sink.warn(file, Problem::new("holds no objects"));
    }
    Ok(())
}

/// Reads an object, a `List` or an array of objects.
pub(crate) fn read_value(
    mut value: Value,
    origin: Origin,
    selection: Selection,
    sink: &mut impl Sink,
) -> Result<(), InputError> {
    unrendered::check_document(&value).map_err(|problem| origin.error(problem))?;
    if selection == Selection::InDirectory && is_not_kubernetes(&value) {
        sink.warn(&origin, Problem::new("skipped, since it is not a Kubernetes object"));
        return Ok(());
    }
    let is_list = text(&value["kind"]).ends_with("List") && value["metadata"].get("name").is_none();
    // As for kubectl, whatever has `items` is a list.
    let items = match &mut value {
        Value::Null => return Ok(()),
        Value::Array(items) => std::mem::take(items),
        Value::Object(map) => match map.get_mut("items") {
            Some(Value::Array(items)) => std::mem::take(items),
            Some(Value::Null) => Vec::new(),
            Some(other) => return Err(origin.error(Problem::invalid("items", other.take(), "must be a list"))),
            None if is_list => return Err(origin.error(Problem::at("items", "is required in a list"))),
            None => return sink.object(value, origin),
        },
        _ => return Err(origin.error(Problem::invalid("", value, "not a Kubernetes object"))),
    };
    items.into_iter().enumerate().try_for_each(|(index, item)| {
        let place = if origin.place == Place::Whole { Place::Item(index + 1) } else { origin.place };
        read_value(typed_like(&value, item), origin.at(place), selection, sink)
    })
}

/// Whether a value is clearly no Kubernetes object, as opposed to one that lacks its `kind` or `apiVersion`.
fn is_not_kubernetes(value: &Value) -> bool {
    let has = |field: &str| !value[field].is_null();
    let is_list = value.is_array() || value["items"].is_array();
    let is_complete = has("apiVersion") && has("kind");
    let is_incomplete = Kind::is_named(text(&value["kind"]))
        || (value["metadata"].is_object() && (has("apiVersion") || has("kind") || value["spec"].is_object()));
    !(value.is_null() || is_list || is_complete || is_incomplete)
}

/// Gives an item of a list such as `PodList` its kind.
fn typed_like(list: &Value, mut item: Value) -> Value {
    if let (Some(kind), Value::Object(item)) = (text(&list["kind"]).strip_suffix("List"), &mut item)
        && !kind.is_empty()
    {
        item.entry("kind").or_insert_with(|| kind.into());
        item.entry("apiVersion").or_insert_with(|| list["apiVersion"].clone());
    }
    item
}
