//! Reads the policy objects in a `--policy-dir`.

use std::path::{Path, PathBuf};

use serde_json::Value;
use wasched_manifests::{Document, InputError, Origin, Problem, manifests_under, read_documents};

use crate::object::GROUP;

/// Reads the policy objects in the `.yaml`, `.yml` and `.json` files under a directory. Other kinds are skipped.
pub fn read_directory(directory: &Path) -> Result<Vec<Document>, InputError> {
    let files = list(directory)?.into_iter().map(|path| read_file(&path));
    Ok(files.collect::<Result<Vec<_>, _>>()?.concat())
}

pub fn list(directory: &Path) -> Result<Vec<PathBuf>, InputError> {
    manifests_under(directory).map_err(|error| error_in(directory, &format!("cannot list {error}")))
}

/// An error about a file or directory as a whole.
pub fn error_in(path: &Path, text: &str) -> InputError {
    Origin::file(&path.display().to_string()).error(Problem::new(text))
}

pub fn read_file(path: &Path) -> Result<Vec<Document>, InputError> {
    let refuse = |why: &str| Err(error_in(path, why));
    match path.metadata() {
        Ok(found) if !found.is_file() => return refuse("it is not a regular file"),
        // A failed export or a full disk leaves an empty file, which must not turn its policies off.
        Ok(found) if found.len() == 0 => return refuse("it is empty; delete it if it is to hold no policies"),
        _ => {}
    }
    let mut policies = Vec::new();
    for Document { value, origin } in read_documents(path)? {
        let list = value["items"].as_array().or(value.as_array());
        let objects = list.map_or(std::slice::from_ref(&value), Vec::as_slice);
        let meant = objects.iter().filter(|object| is_meant_as_policy(object));
        policies.extend(meant.map(|object| Document { value: object.clone(), origin: origin.clone() }));
    }
    Ok(policies)
}

/// Matches loosely, so that a typo in `kind` or `apiVersion` is reported and does not turn a policy off.
fn is_meant_as_policy(object: &Value) -> bool {
    let kind = object["kind"].as_str();
    let version = object["apiVersion"].as_str();
    kind.is_some_and(|kind| kind.ends_with("SchedulingPolicy"))
        || version.is_some_and(|version| version.starts_with(GROUP))
        || (kind.is_none() && object.get("spec").is_some())
}
