//! The error for a path that the user should not have given.

use std::fmt::Display;
use std::path::Path;

/// A path that cannot be used as the user asked, so the command line reports bad input and not a failed build.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnusablePath(String);

impl UnusablePath {
    pub(crate) fn of(path: &Path, why: impl Display) -> Self {
        Self(format!("{}: {why}", path.display()))
    }
}
