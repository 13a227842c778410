//! Builds Python and JavaScript projects, whose tools run the policy's module once and snapshot the interpreter.
//!
//! The world must be chosen before that run, and only the run can tell which hooks a class has, inherited ones
//! included. So the first build guesses the hooks from the source. If the guess is wrong, the SDK fails that build
//! and prints the real hooks, and a second build uses those.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use wasched_sandbox::Hook;

use super::tool::{Tool, run_quietly};
use crate::contract::{self, OPTIONAL_HOOKS, WORLD, has_placement_hook, method_name};
use crate::{Language, vendor};

const COMPONENTIZE_PY: Tool = Tool { names: &["componentize-py"], install: "pip install componentize-py==0.25.1" };
const JCO: Tool = Tool { names: &["jco"], install: "npm install --global @bytecodealliance/jco@1.42.0" };

const WIT: &str = ".wasched/wit";
/// Bindings for editors and type checkers. The build makes its own.
const TYPES: &str = ".wasched/types";
const JS_ENTRY: &str = ".wasched/entry.js";
const JS_BUNDLE_CONFIG: &str = ".wasched/sdk/bundle.mjs";

pub fn python(project: &Path, wasm: &Path) -> Result<Vec<u8>> {
    let componentize = || -> Result<_> {
        let mut command = COMPONENTIZE_PY.command(project)?;
        command.args(["--wit-path", WIT, "--world", WORLD]);
        // componentize-py takes packages from the virtual environment that is active.
        if project.join(".venv").is_dir() {
            command.env("VIRTUAL_ENV", project.join(".venv"));
        }
        Ok(command)
    };
    write_types(project, componentize()?.args(["bindings", TYPES]))?;
    build_with_detected_hooks(project, Language::Python, "policy.py", wasm, |_| {
        let paths = ["--python-path", ".", "--python-path", ".wasched/sdk"];
        run_quietly(componentize()?.args(["componentize", "wasched_exports"]).args(paths).arg("--output").arg(wasm))
    })
}

pub fn js(project: &Path, source: &str, wasm: &Path) -> Result<Vec<u8>> {
    write_types(project, JCO.command(project)?.args(["guest-types", WIT, "--world-name", WORLD, "--out-dir", TYPES]))?;
    let package = name_and_version(&fs::read(project.join("package.json")).unwrap_or_default());
    build_with_detected_hooks(project, Language::Js, source, wasm, |hooks| {
        let names: Vec<&str> = hooks.iter().map(|hook| method_name(*hook, Language::Js)).collect();
        let entry = format!(
            "import Policy from \"../{source}\";\nimport {{ exportsOf }} from \"./sdk/exports.js\";\n\n\
             export const {{ predicate, scorer, reserver, validator, describer, deriver, grouper, proposer }} =\n  \
             exportsOf(Policy, {names:?}, {package});\n"
        );
        vendor::write(&project.join(JS_ENTRY), entry)?;
        let mut jco = JCO.command(project)?;
        jco.args(["componentize", JS_ENTRY, "--bundle", "--bundle-config", JS_BUNDLE_CONFIG]);
        run_quietly(jco.args(["--wit", WIT, "--world-name", WORLD, "--out"]).arg(wasm))
    })
}

/// The `name` and `version` in a `package.json`, or null. The file is optional, and the bundler reports a malformed one.
fn name_and_version(package: &[u8]) -> Value {
    let package: Value = serde_json::from_slice(package).unwrap_or_default();
    json!({"name": package["name"].as_str(), "version": package["version"].as_str()})
}

fn write_types(project: &Path, generator: &mut std::process::Command) -> Result<()> {
    if project.join(TYPES).exists() {
        fs::remove_dir_all(project.join(TYPES)).with_context(|| format!("cannot replace {TYPES}"))?;
    }
    run_quietly(generator)
}

/// Runs `build` with the guessed hooks, and again with the reported ones if those differ. Returns the component.
fn build_with_detected_hooks(
    project: &Path,
    language: Language,
    source: &str,
    wasm: &Path,
    build: impl Fn(&[Hook]) -> Result<()>,
) -> Result<Vec<u8>> {
    let attempt = |hooks: &[Hook]| vendor::write_world(project, hooks).and_then(|()| build(hooks));
    let text = fs::read(project.join(source)).with_context(|| format!("cannot read {source}"))?;
    let guess = guess_hooks(&String::from_utf8_lossy(&text), language);
    if let Err(error) = attempt(&guess) {
        let hooks = reported_hooks(&error.to_string(), language).ok_or(error)?;
        if !has_placement_hook(&hooks) {
            let methods = Hook::OF_PLACEMENT.map(|hook| format!("`{}`", method_name(hook, language)));
            return Err(contract::no_hooks(&format!("give its class one of the methods {}", methods.join(", "))));
        }
        attempt(&hooks)?;
    }
    Ok(fs::read(wasm)?)
}

/// The hooks that some line seems to declare. The guess always has a placement hook, so that a policy without one fails
/// its first build.
fn guess_hooks(source: &str, language: Language) -> Vec<Hook> {
    let starts = || source.lines().map(|line| line.trim_start().trim_start_matches("def "));
    let is_declared =
        |hook: &Hook| starts().any(|line| line.starts_with(&format!("{}(", method_name(*hook, language))));
    let hooks: Vec<Hook> = OPTIONAL_HOOKS.into_iter().filter(is_declared).collect();
    if has_placement_hook(&hooks) { hooks } else { vec![Hook::Filter] }
}

/// Finds `wasched-hooks=[filter,score]` in a failed build's output. A traceback may also quote the SDK's source line
/// that prints this, which is skipped.
fn reported_hooks(printed: &str, language: Language) -> Option<Vec<Hook>> {
    printed.split("wasched-hooks=[").skip(1).find_map(|rest| {
        let names = rest.split_once(']')?.0.split_terminator(',');
        names.map(|name| OPTIONAL_HOOKS.into_iter().find(|hook| method_name(*hook, language) == name)).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Language::{Js, Python};

    #[test]
    fn the_usual_ways_to_declare_hooks_need_one_build() {
        let python = include_str!("../../../../examples/policies/prefer-label/python/policy.py");
        let js = include_str!("../../../../examples/policies/prefer-label/js/policy.js");
        assert_eq!(guess_hooks(python, Python), [Hook::Filter, Hook::Score]);
        assert_eq!(guess_hooks(js, Js), [Hook::Filter, Hook::Score]);
        assert_eq!(guess_hooks("  score(pod, nodes) {\n    return nodes\n      .filter(isBig)", Js), [Hook::Score]);
    }

    #[test]
    fn a_hook_for_groups_may_stand_alone_and_goes_by_its_long_name() {
        assert_eq!(guess_hooks("def assign_group(self, pod, membership):\ndef propose(self):", Python), [Hook::Assign]);
        assert_eq!(guess_hooks("assign(pod) {\nproposeDomains(pod, nodes, proposals) {", Js), [Hook::Propose]);
        assert_eq!(reported_hooks("Error: wasched-hooks=[assignGroup]", Js), Some(vec![Hook::Assign]));
    }

    #[test]
    fn derive_is_guessed_only_beside_a_hook_for_placement() {
        assert_eq!(
            guess_hooks("def derive(self, key):\ndef score(self, pod, nodes):", Python),
            [Hook::Score, Hook::Derive]
        );
        assert_eq!(guess_hooks("def derive(self, key):", Python), [Hook::Filter]);
    }

    #[test]
    fn a_package_gives_what_it_has_of_a_name_and_a_version() {
        assert_eq!(name_and_version(br#"{"name": "a", "version": 1}"#), json!({"name": "a", "version": null}));
        assert_eq!(name_and_version(b""), json!({"name": null, "version": null}));
    }

    #[test]
    fn hooks_are_read_from_the_message_and_not_from_the_line_that_raised_it() {
        let traceback = "raise RuntimeError(f\"wasched-hooks=[{names}]\")\nRuntimeError: wasched-hooks=[score,reserve]";
        assert_eq!(reported_hooks(traceback, Python), Some(vec![Hook::Score, Hook::Reserve]));
        assert_eq!(reported_hooks("Error: wasched-hooks=[]", Js), Some(vec![]));
        assert_eq!(reported_hooks("SyntaxError: invalid syntax", Python), None);
    }
}
