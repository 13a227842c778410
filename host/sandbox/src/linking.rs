//! Links a component, and checks what it exports and imports against the contract.

use wasmtime::component::{Component, Linker};

use crate::call::Call;
use crate::code::{self, Loaded};
use crate::component_info::ComponentInfo;
use crate::contract::{CONTRACT_VERSION, Hook};
use crate::text::line;

const WASM_PAGE_BYTES: u64 = 64 << 10;

/// Links a component. The error says what is wrong with it, and what to do.
pub fn link(linker: &Linker<Call>, component: &Component) -> Result<(Loaded, ComponentInfo), String> {
    let engine = linker.engine();
    let signature = component.component_type();
    let imports: Vec<String> = signature.imports(engine).map(|(name, _)| name.to_owned()).collect();
    let exports: Vec<String> = signature.exports(engine).map(|(name, _)| name.to_owned()).collect();
    let contract = contract_version(imports.iter().chain(&exports))?;
    let hooks = code::hooks(component);
    if let Some(unknown) = exports.iter().find(|name| is_unknown_hook(name)) {
        return Err(format!("it exports {}, which this wasched would never call; upgrade wasched", line(unknown)));
    }
    if Hook::OF_PLACEMENT.iter().all(|hook| hooks[*hook as usize].is_none()) {
        let found = if exports.is_empty() { "nothing".to_owned() } else { line(&exports.join(", ")) };
        return Err(format!(
            "it exports {found}, and no predicate, scorer, reserver, grouper or proposer; build it for a world of \
             wasched:policy@{CONTRACT_VERSION}, such as `policy`"
        ));
    }
    let loaded = Loaded::link(linker, component).map_err(|error| {
        let why = line(&format!("{error:#}"));
        format!("{why}; a plugin may import only wasched:policy@{CONTRACT_VERSION} and WASI 0.2")
    })?;
    let has_hook = hooks.map(|export| export.is_some());
    let pages = component.resources_required().map_or(u64::MAX, |needs| needs.max_initial_memory_size.unwrap_or(0));
    let initial_memory = pages.saturating_mul(WASM_PAGE_BYTES);
    Ok((loaded, ComponentInfo { has_hook, contract, imports, initial_memory }.sanitized()))
}

/// Whether `export` is an interface of the contract that this host would never call. Ignoring it would silently skip
/// the rule in it.
fn is_unknown_hook(export: &str) -> bool {
    let interface = export.strip_prefix("wasched:policy/").and_then(|rest| rest.split('@').next());
    interface.is_some_and(|interface| Hook::ALL.iter().all(|hook| hook.interface() != interface))
}

/// The newest version of the contract that any of the interface names has. Fails if this host does not implement one of
/// the versions.
fn contract_version<'a>(interfaces: impl Iterator<Item = &'a String>) -> Result<String, String> {
    let major_minor = |version: &str| {
        let mut numbers = version.split('.').map(|number| number.parse::<u64>().ok());
        numbers.next().flatten().zip(numbers.next().flatten())
    };
    let ours = major_minor(CONTRACT_VERSION);
    let mut newest = None;
    for interface in interfaces.filter(|name| name.starts_with("wasched:policy/")) {
        let version = interface.split_once('@').map_or("(no version)", |(_, version)| version);
        let theirs = major_minor(version);
        if theirs > ours || theirs.map(|(major, _)| major) != ours.map(|(major, _)| major) {
            let advice = if theirs > ours { "upgrade wasched, or build it" } else { "build it again" };
            return Err(format!(
                "it was built for wasched:policy@{}, and this wasched implements {CONTRACT_VERSION}; {advice} against \
                 {CONTRACT_VERSION}",
                line(version)
            ));
        }
        newest = newest.max(Some((theirs, version)));
    }
    Ok(newest.map_or(CONTRACT_VERSION, |(_, version)| version).to_owned())
}
