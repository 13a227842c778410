//! C. The header gives each hook an export name, so the linked module shows which ones are defined.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::tool::{Tool, run};
use crate::contract::{self, OPTIONAL_HOOKS};

const ZIG: Tool = Tool { names: &["zig", "python-zig"], install: "pip install ziglang==0.17.1" };
const SDK: &str = ".wasched/sdk";

pub fn build(project: &Path, wasm: &Path) -> Result<Vec<u8>> {
    let mut zig = ZIG.command(project)?;
    zig.args(["cc", "-target", "wasm32-wasi", "-mexec-model=reactor", "-O2", "-s", "-UNDEBUG", "-Wall", "-I", SDK]);
    // A hook whose name is misspelt has no prototype, or else is static and unused.
    zig.args(["-Werror=missing-prototypes", "-Werror=unused-function"]);
    // Every call starts a fresh instance, and a small stack keeps the pages that it dirties together.
    zig.arg("-Wl,-z,stack-size=65536");
    run(zig.args(sources(project, ".")?).args(sources(project, SDK)?).arg("-o").arg(wasm))?;

    let module = fs::read(wasm)?;
    let exported = contract::exported_names(&module)?;
    let hooks: Vec<_> =
        OPTIONAL_HOOKS.into_iter().filter(|hook| exported.contains(&&*format!("policy_{hook}"))).collect();
    if hooks.is_empty() {
        return Err(contract::no_hooks("define policy_filter, policy_score or policy_reserve"));
    }
    contract::component_with(module, &hooks)
}

fn sources(project: &Path, directory: &str) -> Result<Vec<PathBuf>> {
    let names = fs::read_dir(project.join(directory))?.map(|entry| Ok(Path::new(directory).join(entry?.file_name())));
    let mut paths = names.collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    paths.sort();
    Ok(paths)
}
