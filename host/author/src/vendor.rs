//! Maintains a project's directory `.wasched`, which holds this binary's SDK and WIT, and a build's generated files.
//!
//! The directory is rewritten before every build, so the SDKs need not be published as packages.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use include_dir::{Dir, DirEntry, include_dir};
use wasched_sandbox::Hook;

use crate::{Language, contract};

pub const DIRECTORY: &str = ".wasched";

static RUST_SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../guest-plugins/sdk/src");
static OTHER_SDKS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../sdks");

/// Each file's content, by its path within the SDK.
type Tree = BTreeMap<PathBuf, Vec<u8>>;

/// Writes the SDK to `.wasched/sdk`, and the contract to `.wasched/wit`.
pub fn write_sdk(project: &Path, language: Language) -> Result<()> {
    let vendored = project.join(DIRECTORY);
    write(&vendored.join(".gitignore"), "*\n")?;
    // jco copies the WIT's comments into block comments, which a pointer with a `*` segment would end.
    let wit = if language == Language::Js { &contract::WIT.replace("*/", "*\\/") } else { contract::WIT };
    write(&vendored.join("wit/policy.wit"), wit)?;
    write_world(project, &contract::OPTIONAL_HOOKS)?;
    let directory = vendored.join("sdk");
    let files = sdk_files(language)?;
    for (path, content) in &files {
        write(&directory.join(path), content)?;
    }
    remove_stale_files(&directory, Path::new(""), &files).with_context(|| format!("tidying {}", directory.display()))
}

/// Makes the world in `.wasched/wit` one that exports these hooks.
pub fn write_world(project: &Path, hooks: &[Hook]) -> Result<()> {
    write(&project.join(DIRECTORY).join("wit/world.wit"), contract::world(hooks))
}

/// Writes a file and its directories. An unchanged file keeps its modification time, so that it is not recompiled.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    if fs::read(path).is_ok_and(|present| present == content.as_ref()) {
        return Ok(());
    }
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, content));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Removes the files under `root/within` that are not in `kept`, which another version of the SDK has left.
fn remove_stale_files(root: &Path, within: &Path, kept: &Tree) -> std::io::Result<()> {
    for entry in fs::read_dir(root.join(within))? {
        let entry = entry?;
        let path = within.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            remove_stale_files(root, &path, kept)?;
        } else if !kept.contains_key(&path) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

fn sdk_files(language: Language) -> Result<Tree> {
    let mut files = Tree::new();
    if let Some(own) = OTHER_SDKS.get_dir(language.to_string()) {
        collect(own, &|path| path.iter().skip(1).collect(), &mut files);
    }
    let further = match language {
        Language::Rust => {
            collect(&RUST_SDK, &|path| Path::new("src").join(path), &mut files);
            let manifest = include_str!("../../../guest-plugins/sdk/Cargo.toml");
            vec![("Cargo.toml".into(), manifest.into()), ("wit/policy.wit".into(), contract::WIT.into())]
        }
        Language::Go => go_bindings()?,
        Language::C => c_bindings()?,
        // Their own tools generate bindings.
        Language::Python | Language::Js => Vec::new(),
    };
    files.extend(further.into_iter().map(|(name, text)| (name.into(), text.into_bytes())));
    Ok(files)
}

/// Adds every file under `directory` to `files`, at the path that `rename` gives it.
fn collect(directory: &Dir, rename: &dyn Fn(&Path) -> PathBuf, files: &mut Tree) {
    for entry in directory.entries() {
        match entry {
            DirEntry::Dir(inner) => collect(inner, rename, files),
            DirEntry::File(file) => {
                files.insert(rename(file.path()), file.contents().to_vec());
            }
        }
    }
}

fn go_bindings() -> Result<Vec<(String, String)>> {
    let options = wit_bindgen_go::Opts {
        format: wit_bindgen_go::Format::False,
        pkg_name: Some("wasched.io/sdk/contract".into()),
        ..Default::default()
    };
    // The generated code imports a runtime module that would have to be downloaded, and a package for each export.
    // Those imports are pointed at the SDK's own packages.
    let relink = |text: String| {
        let text = text.replace("go.bytecodealliance.org/pkg/wit/runtime", "wasched.io/sdk/internal/abi");
        let text = text.replace("go.bytecodealliance.org/pkg/wit/types", "wasched.io/sdk/wit");
        // This call unpins what the host has copied in, and our allocator pins nothing.
        let text = text.replace("witRuntime.Unpin()", "");
        Hook::ALL.iter().fold(text.replace("witTypes.Unit", "struct{}"), |text, hook| {
            let package = format!("export_wasched_policy_{}", hook.interface());
            text.replace(
                &format!("\"wasched.io/sdk/contract/{package}\""),
                &format!("{package} \"wasched.io/sdk/exports\""),
            )
        })
    };
    let files = contract::bindings(options.build())?;
    Ok(files.into_iter().map(|(name, text)| (format!("contract/{name}"), relink(text))).collect())
}

fn c_bindings() -> Result<Vec<(String, String)>> {
    let options = wit_bindgen_c::Opts {
        autodrop_borrows: wit_bindgen_c::Enabled::Yes,
        no_object_file: true,
        rename_world: Some("contract".into()),
        ..Default::default()
    };
    let mut files = contract::bindings(options.build())?;
    for (_, text) in files.iter_mut().filter(|(name, _)| name.ends_with(".c")) {
        // The warnings that the build turns on are meant for the policy.
        text.insert_str(0, "#pragma clang diagnostic ignored \"-Weverything\"\n");
    }
    Ok(files)
}
