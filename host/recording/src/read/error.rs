//! The error for a recording that cannot be read or replayed.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// What is wrong with a file or a directory. Its text may quote the file, control characters included.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {problem}", .path.display())]
pub struct RecordingError {
    path: PathBuf,
    problem: String,
}

impl RecordingError {
    pub(crate) fn new(path: &Path, problem: impl Display) -> Self {
        Self { path: path.to_owned(), problem: problem.to_string() }
    }

    /// What is wrong, without the path.
    pub fn problem(&self) -> &str {
        &self.problem
    }
}
