//! Embeds the WIT, and uses it to write a policy's world, generate bindings and wrap a core module as a component.

use anyhow::{Context, Result};
use wasched_sandbox::Hook;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_bindgen_core::wit_parser::{Resolve, WorldId};
use wit_bindgen_core::{Files, WorldGenerator};
use wit_component::{ComponentEncoder, StringEncoding};

use crate::Language;

pub const WIT: &str = include_str!("../../../wit/policy.wit");

/// The name of the world that [`world`] describes.
pub const WORLD: &str = "plugin";

/// The hooks that a policy may or may not have. Every component that is built here exports `validate` and
/// `describe` too.
pub const OPTIONAL_HOOKS: [Hook; 6] =
    [Hook::Filter, Hook::Score, Hook::Reserve, Hook::Derive, Hook::Assign, Hook::Propose];

/// Whether the scheduler would call any of `hooks` for a pod. `derive` is called only on behalf of another hook.
pub fn has_placement_hook(hooks: &[Hook]) -> bool {
    hooks.iter().any(|hook| Hook::OF_PLACEMENT.contains(hook))
}

/// The name of the method behind a hook, in the languages whose builds find hooks by name. Go capitalises it.
///
/// A policy for contract 1.0 may well have a helper called `assign` or `propose`, so those two have longer names.
pub fn method_name(hook: Hook, language: Language) -> &'static str {
    match (language, hook) {
        (Language::Js | Language::Go, Hook::Assign) => "assignGroup",
        (Language::Js | Language::Go, Hook::Propose) => "proposeDomains",
        (_, Hook::Assign) => "assign_group",
        (_, Hook::Propose) => "propose_domains",
        _ => hook.name(),
    }
}

/// A world of the contract's package that exports these hooks, `validate` and `describe`.
pub fn world(hooks: &[Hook]) -> String {
    let all_hooks = hooks.iter().chain(&[Hook::Validate, Hook::Describe]);
    let exports: String = all_hooks.map(|hook| format!("  export {};\n", hook.interface())).collect();
    format!("world {WORLD} {{\n  include imports;\n{exports}}}\n")
}

fn resolve(hooks: &[Hook]) -> Result<(Resolve, WorldId)> {
    let mut resolve = Resolve::default();
    let package = resolve.push_str("policy.wit", &format!("{WIT}\n{}", world(hooks)))?;
    let world = resolve.select_world(&[package], Some(WORLD))?;
    Ok((resolve, world))
}

/// Generates bindings for every hook. Returns each file's name and text.
pub fn bindings(mut generator: Box<dyn WorldGenerator>) -> Result<Vec<(String, String)>> {
    let (mut resolve, world) = resolve(&OPTIONAL_HOOKS)?;
    let mut files = Files::default();
    generator.generate(&mut resolve, world, &mut files)?;
    Ok(files.iter().map(|(name, bytes)| (name.to_owned(), String::from_utf8_lossy(bytes).into_owned())).collect())
}

/// Makes a component of a core module that was built with [`bindings`]. It exports what [`world`] lists.
pub fn component_with(mut module: Vec<u8>, hooks: &[Hook]) -> Result<Vec<u8>> {
    let (resolve, world) = resolve(hooks)?;
    wit_component::embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
    component(&module)
}

/// Makes a component of a core module that describes its own world. The WASI 0.1 adapter is added only if the
/// module imports WASI 0.1.
pub fn component(module: &[u8]) -> Result<Vec<u8>> {
    let encode = || {
        let encoder = ComponentEncoder::default().module(module)?;
        encoder.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?.encode()
    };
    encode().context("making a component of the compiled module")
}

/// The names that a core module exports.
pub fn exported_names(module: &[u8]) -> Result<Vec<&str>> {
    for payload in wasmparser::Parser::new(0).parse_all(module) {
        if let wasmparser::Payload::ExportSection(exports) = payload? {
            return exports.into_iter().map(|export| Ok(export?.name)).collect();
        }
    }
    Ok(Vec::new())
}

/// The error for a policy that would export nothing of the contract.
pub fn no_hooks(remedy: &str) -> anyhow::Error {
    anyhow::anyhow!("the policy has no hook that the scheduler would call; {remedy}")
}
