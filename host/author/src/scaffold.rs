//! Starts a new project as a copy of the example `prefer-label`, so the example's tests cover the scaffold too.

use std::path::Path;

use anyhow::Result;

use crate::{Language, UnusablePath, vendor};

const EXAMPLE: &str = "prefer-label";

/// The name and text of files in one of the example's directories.
macro_rules! example {
    ($directory:literal: $($name:literal),+) => {
        &[$(($name, include_str!(concat!("../../../examples/policies/prefer-label/", $directory, "/", $name)))),+]
    };
}

type Files = &'static [(&'static str, &'static str)];

const SHARED_FILES: Files = example!(".": "cases.yaml", "cluster.yaml", "policy.yaml");

/// A language's files, with the policy's source first, and its lines for `.gitignore`.
fn language_files(language: Language) -> (Files, &'static str) {
    match language {
        Language::Rust => {
            (example!("rust": "src/lib.rs", "Cargo.toml", "Cargo.lock", ".cargo/config.toml"), "target/\n")
        }
        Language::Python => (example!("python": "policy.py", "pyproject.toml"), ".venv/\n__pycache__/\n"),
        Language::Js => (example!("js": "policy.js", "package.json", "tsconfig.json"), "node_modules/\n"),
        Language::Go => (example!("go": "policy.go", "go.mod"), ""),
        Language::C => (example!("c": "policy.c", "compile_flags.txt"), ""),
    }
}

/// Starts a project in `directory`, and returns the name of the file that holds its policy. No file is overwritten.
pub fn scaffold(directory: &Path, language: Language) -> Result<&'static str> {
    if directory.exists() && !directory.is_dir() {
        return Err(UnusablePath::of(directory, "it is not a directory; choose another name").into());
    }
    let (own, ignored) = language_files(language);
    let files = || own.iter().chain(SHARED_FILES);
    // A project in another language is in the way too.
    let existing_marker = Language::of(directory).ok().map(|(_, marker)| marker);
    let mut must_be_absent = files().map(|(name, _)| *name).chain(existing_marker);
    if let Some(name) = must_be_absent.find(|name| directory.join(name).symlink_metadata().is_ok()) {
        return Err(UnusablePath::of(directory, format!("it holds {name} already; choose another directory")).into());
    }
    let name = project_name(&std::path::absolute(directory)?);
    for (file, text) in files() {
        vendor::write(&directory.join(file), text.replace(EXAMPLE, &name))?;
    }
    if directory.join(".gitignore").symlink_metadata().is_err() {
        vendor::write(&directory.join(".gitignore"), format!("*.wasm\n{ignored}"))?;
    }
    vendor::write_sdk(directory, language)?;
    Ok(own[0].0)
}

/// The directory's name in a form that cargo, npm, Go, Kubernetes and YAML all accept.
fn project_name(directory: &Path) -> String {
    const MAX_LENGTH: usize = 50;
    let name = directory.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-");
    name.truncate(MAX_LENGTH);
    // A single word may be a keyword, a dependency's name or a boolean.
    match name.trim_end_matches('-') {
        "" => "my-policy".into(),
        name if name.starts_with(|c: char| c.is_ascii_digit()) => format!("policy-{name}"),
        name if !name.contains('-') => format!("{name}-policy"),
        name => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_directory_gives_a_name_that_every_tool_accepts() {
        let names = [
            ("/a/prefer-spot", "prefer-spot"),
            ("/a/My \"Rule\"_2", "my-rule-2"),
            ("/a/true", "true-policy"),
            ("/a/3 zones", "policy-3-zones"),
            ("/a/\u{3b1}", "my-policy"),
            ("/", "my-policy"),
        ];
        for (directory, name) in names {
            assert_eq!(project_name(Path::new(directory)), name);
        }
    }
}
