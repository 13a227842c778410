//! Finds the manifests under a directory.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

/// Every `.yaml`, `.yml` and `.json` file at any depth, in order of name. Hidden entries are left out, which also
/// keeps a mounted ConfigMap's files from being read twice.
pub fn manifests_under(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    walk(directory, &mut HashSet::new(), &mut found)?;
    Ok(found)
}

fn walk(directory: &Path, visited: &mut HashSet<PathBuf>, found: &mut Vec<PathBuf>) -> io::Result<()> {
    let named = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", directory.display()));
    if !visited.insert(directory.canonicalize().map_err(named)?) {
        return Ok(());
    }
    let entries = directory.read_dir().map_err(named)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>().map_err(named)?;
    paths.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    paths.sort();
    for path in paths {
        let extension = path.extension().unwrap_or_default();
        if path.is_dir() {
            walk(&path, visited, found)?;
        } else if ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known)) {
            found.push(path);
        }
    }
    Ok(())
}
