//! The languages that have an SDK, and how a project's language is detected.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::UnusablePath;

/// A language that has an SDK and a scaffold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// Built by cargo.
    Rust,
    /// Built by componentize-py.
    Python,
    /// JavaScript or TypeScript, built by jco.
    Js,
    /// Built by Go's own toolchain.
    Go,
    /// Built by `zig cc`.
    C,
}

impl Language {
    const ALL: [Self; 5] = [Self::Rust, Self::Python, Self::Js, Self::Go, Self::C];

    /// A project is in this language if it has one of these files.
    pub(crate) fn markers(self) -> &'static [&'static str] {
        match self {
            Self::Rust => &["Cargo.toml"],
            Self::Python => &["policy.py"],
            Self::Js => &["policy.js", "policy.ts"],
            Self::Go => &["go.mod"],
            Self::C => &["policy.c"],
        }
    }

    /// The language of the project in `directory`, and the marker file that was found.
    pub(crate) fn of(directory: &Path) -> Result<(Self, &'static str), UnusablePath> {
        let known = || Self::ALL.into_iter().flat_map(|it| it.markers().iter().map(move |marker| (it, *marker)));
        let found: Vec<_> = known().filter(|(_, marker)| directory.join(marker).is_file()).collect();
        match found[..] {
            [only] => Ok(only),
            [] if !directory.is_dir() => Err(UnusablePath::of(directory, "there is no such directory")),
            [] => {
                let markers = known().map(|(_, marker)| marker).collect::<Vec<_>>().join(", ");
                Err(UnusablePath::of(directory, format!("it holds none of {markers}; start with `wasched plugin new`")))
            }
            [(_, first), (_, second), ..] => {
                Err(UnusablePath::of(directory, format!("it holds both {first} and {second}; keep one policy there")))
            }
        }
    }
}

impl fmt::Display for Language {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Rust => "rust",
            Self::Python => "python",
            Self::Js => "js",
            Self::Go => "go",
            Self::C => "c",
        })
    }
}

impl FromStr for Language {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let name = if name.eq_ignore_ascii_case("javascript") { "js" } else { name };
        let found = Self::ALL.into_iter().find(|language| language.to_string().eq_ignore_ascii_case(name));
        found.ok_or("choose rust, python, js (which covers TypeScript), go or c")
    }
}
