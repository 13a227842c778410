//! The built witnesses leave out no function of the contract.

use std::collections::BTreeSet;

use crate::support::repository;

/// The functions that a WIT file declares, as `interface resource.function` or `interface function`.
fn declared(wit: &str) -> BTreeSet<String> {
    let mut functions = BTreeSet::new();
    let mut interface = "";
    let mut resource = String::new();
    for line in wit.lines().map(str::trim) {
        let words = Vec::from_iter(line.split([' ', ':', '(']).filter(|word| !word.is_empty()));
        match words[..] {
            ["interface", name, "{"] => interface = name,
            ["resource", name, "{"] => resource = format!("{name}."),
            ["}"] => resource.clear(),
            [name @ "constructor", ..] | [name, "func", ..] | [name, "static", "func", ..] if name != "///" => {
                functions.insert(format!("{interface} {resource}{}", name.trim_start_matches('%')));
            }
            _ => {}
        }
    }
    functions
}

/// The functions that a component imports or exports, named in the same way. It imports only those that it calls.
fn used(component: &[u8]) -> BTreeSet<String> {
    let decoded = wit_component::decode(component).unwrap();
    let mut functions = BTreeSet::new();
    for (_, interface) in &decoded.resolve().interfaces {
        for name in interface.functions.keys() {
            let plain = match name.split_once(']') {
                Some(("[constructor", resource)) => format!("{resource}.constructor"),
                Some((_, method)) => method.to_owned(),
                None => name.clone(),
            };
            functions.insert(format!("{} {plain}", interface.name.as_deref().unwrap()));
        }
    }
    functions
}

#[test]
fn the_witnesses_use_every_hook_and_function_of_contract_1_1() {
    let fixtures = repository().join("tests/fixtures");
    let contract = declared(&std::fs::read_to_string(fixtures.join("1.1.0/raw-witness/policy.wit")).unwrap());
    let witnesses = ["1.0.0/witness.wasm", "1.1.0/sdk-witness.wasm", "1.1.0/raw-witness.wasm"];
    let used =
        BTreeSet::from_iter(witnesses.iter().flat_map(|name| used(&std::fs::read(fixtures.join(name)).unwrap())));
    assert_eq!(Vec::from_iter(contract.symmetric_difference(&used)), [""; 0]);

    let current = std::fs::read_to_string(repository().join("wit/policy.wit")).unwrap();
    assert!(declared(&current).is_superset(&contract));
    if current.contains("package wasched:policy@1.1.0;") {
        assert_eq!(declared(&current), contract, "a new function needs a new version of the contract");
    }
}
