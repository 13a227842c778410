//! Builds a C project. The header gives each hook an export name, so the linked module shows which hooks it has.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use wasmparser::{Parser, Payload};

use super::tool::{Tool, run};
use crate::contract::{self, OPTIONAL_HOOKS};

const ZIG: Tool = Tool { names: &["zig", "python-zig"], install: "pip install ziglang==0.17.1" };
const SDK: &str = ".wasched/sdk";

pub fn build(project: &Path, wasm: &Path) -> Result<Vec<u8>> {
    let mut zig = ZIG.command(project)?;
    zig.args(["cc", "-target", "wasm32-wasi", "-mexec-model=reactor", "-O2", "-g0", "-UNDEBUG", "-Wall", "-I", SDK]);
    // A hook whose name is misspelt has no prototype, or else is static and unused.
    zig.args(["-Werror=missing-prototypes", "-Werror=unused-function"]);
    // Every call starts a fresh instance, and a small stack keeps the pages that it dirties together.
    zig.arg("-Wl,-z,stack-size=65536");
    run(zig.args(sources(project, ".")?).args(sources(project, SDK)?).arg("-o").arg(wasm))?;

    let module = without_dwarf(&fs::read(wasm)?)?;
    let exported = contract::exported_names(&module)?;
    let hooks: Vec<_> =
        OPTIONAL_HOOKS.into_iter().filter(|hook| exported.contains(&&*format!("policy_{hook}"))).collect();
    if !contract::has_placement_hook(&hooks) {
        return Err(contract::no_hooks(
            "define policy_filter, policy_score, policy_reserve, policy_assign_group or policy_propose_domains",
        ));
    }
    contract::component_with(module, &hooks)
}

/// Drops the C library's large DWARF sections. zig's flags for that also drop the function names, which the host needs
/// to say where a call ran out of fuel.
fn without_dwarf(module: &[u8]) -> Result<Vec<u8>> {
    let mut kept = Vec::new();
    let mut start = 0;
    for payload in Parser::new(0).parse_all(module) {
        let payload = payload?;
        // A section's range leaves out its header, which starts where the previous section ends.
        let end = match (&payload, payload.as_section()) {
            (Payload::Version { range, .. }, _) => range.end,
            (_, Some((_, range))) => range.end,
            (_, None) => continue,
        };
        if !matches!(&payload, Payload::CustomSection(section) if section.name().starts_with(".debug_")) {
            kept.extend_from_slice(&module[start..end]);
        }
        start = end;
    }
    Ok(kept)
}

/// The `.c` files in one directory of the project, sorted, as paths from the project.
fn sources(project: &Path, directory: &str) -> Result<Vec<PathBuf>> {
    let names = fs::read_dir(project.join(directory))?.map(|entry| Ok(Path::new(directory).join(entry?.file_name())));
    let mut paths = names.collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    paths.sort();
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dwarf_is_dropped_and_the_names_after_it_are_kept() {
        let header = b"\0asm\x01\0\0\0".as_slice();
        let dwarf = b"\0\x0d\x0b.debug_info!".as_slice();
        let names = b"\0\x05\x04name".as_slice();
        assert_eq!(without_dwarf(&[header, dwarf, names].concat()).unwrap(), [header, names].concat());
    }
}
