//! `wasched plugin push` and `pull` beside oras, and signatures by cosign. These need a registry, and no cluster.

use std::fs;

use super::servers::{PASSWORD, Registry, USER, alter};
use super::*;

fn pull(registry: &Registry, reference: &str) -> assert_cmd::Command {
    let mut command = registry.wasched();
    command.args(["plugin", "pull", "--plain-http", &reference.replace("HOST", &registry.host)]);
    command
}

#[test]
fn what_wasched_pushes_oras_pulls_and_the_other_way_round() {
    let Some(registry) = Registry::start() else { return };
    let read = |name| fs::read(registry.files.path(name)).unwrap();
    let pushed = registry.push("team/mine:1.0", &puppet(0));
    assert_eq!(registry.push("team/mine:again", &puppet(0)), pushed);
    let resolved = registry.tool("oras resolve --plain-http HOST/team/mine:1.0");
    assert_eq!(pushed, format!("oci://{}/team/mine@{}", registry.host, resolved.trim()));
    registry.tool("oras pull --plain-http HOST/team/mine:1.0");
    assert!(read("mine.wasm") == puppet(0));

    let fetch = |words: &str| serde_json::from_str::<Value>(&registry.tool(words)).unwrap();
    let manifest = fetch("oras manifest fetch --plain-http HOST/team/mine:1.0");
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    assert_eq!(manifest["layers"][0]["mediaType"], "application/wasm");
    let config = fetch("oras manifest fetch-config --plain-http HOST/team/mine:1.0");
    assert_eq!(
        [&config["architecture"], &config["os"], &config["layerDigests"][0]],
        ["wasm", "wasip2", &digest(&puppet(0))]
    );
    assert_eq!(config["component"]["exports"][0], "wasched:policy/predicate@1.1.0");

    registry.files.write("notes.txt", "not a component");
    for (name, files) in [("typed", "mine.wasm:application/wasm notes.txt"), ("untyped", "mine.wasm")] {
        registry.tool(&format!("oras push --plain-http HOST/{name}:1 {files}"));
        assert_contains(&stdout(&mut pull(&registry, &format!("HOST/{name}:1"))), &format!("/{name}@sha256:"));
        assert!(fs::read(registry.files.path(&format!("{name}.wasm"))).unwrap() == puppet(0));
    }
    for (files, complaint) in [("notes.txt", "is not WebAssembly"), ("notes.txt mine.wasm", "must have one layer")] {
        registry.tool(&format!("oras push --plain-http HOST/other:1 {files}"));
        assert_contains(&stderr(&mut pull(&registry, "HOST/other:1"), 1), complaint);
    }
}

#[test]
fn push_and_pull_refuse_what_is_wrong_and_lose_nothing() {
    let Some(registry) = Registry::start() else { return };
    let pushed = registry.push("mine:1", &puppet(0));
    let local = registry.files.write("mine.wasm", "my own work");
    assert_contains(&stderr(&mut pull(&registry, &pushed), 2), "add --out mine.wasm");
    assert_contains(&stderr(&mut pull(&registry, "HOST/mine:2"), 1), "no such artifact");
    let over_tls = stderr(registry.wasched().args(["plugin", "pull", &pushed]), 1);
    assert_contains(&over_tls, "it seems to speak plain HTTP");

    let push = |reference: &str| {
        stderr(registry.wasched().args(["plugin", "push", "--plain-http", reference, "mine.wasm"]), 2)
    };
    assert_contains(&push(&format!("{}/mine:2", registry.host)), "mine.wasm: it is not WebAssembly");
    assert_contains(&push(&pushed), "push to a tag");
    assert_contains(&push("mine:2"), "must start with a registry's host");

    let layer = registry.stored(&digest(&puppet(0)));
    alter(&layer);
    assert_contains(
        &stderr(pull(&registry, &pushed).args(["--out", "mine.wasm"]), 1),
        "the component has been altered",
    );
    assert_eq!(fs::read(&local).unwrap(), b"my own work");
    alter(&layer);
    stdout(pull(&registry, &pushed).args(["--out", "mine.wasm"]));
    assert!(fs::read(&local).unwrap() == puppet(0));
    let manifest = registry.stored(&pushed);
    fs::write(&manifest, fs::read_to_string(&manifest).unwrap().replace("mine.wasm", "ours.wasm")).unwrap();
    assert_contains(&stderr(&mut pull(&registry, &pushed), 1), "the manifest has been altered");
}

#[test]
fn push_and_pull_use_the_login_that_oras_keeps() {
    let Some(mut registry) = Registry::start() else { return };
    registry.require_login();
    assert_contains(&stderr(&mut pull(&registry, "HOST/mine"), 1), "wants a login");
    registry.tool(&format!("oras login --plain-http -u {USER} -p {PASSWORD} HOST"));
    let pushed = registry.push("mine", &puppet(0));
    assert_eq!(stdout(&mut pull(&registry, "HOST/mine")).trim(), pushed);

    let wrong = json!({"auths": {&registry.host: {"username": USER, "password": "guess"}}});
    registry.files.write(".docker/config.json", wrong.to_string());
    assert_contains(&stderr(&mut pull(&registry, "HOST/mine"), 1), "refused the login");
}

#[test]
fn only_a_signature_of_this_artifact_by_a_listed_key_counts() {
    let Some(registry) = Registry::start() else { return };
    let keys = ["spare", "trusted", "stranger"].map(|name| registry.generate_key(name));
    registry.files.write("settings.json", json!({"signingKeys": keys[..2], "plainHTTP": [registry.host]}).to_string());
    let load = |source: &str| {
        registry
            .files
            .write("input.json", json!([node("a", 1), pod("p", "1"), policy("rule", source, json!({}))]).to_string());
        let mut command = registry.wasched();
        command.args(["schedule", "--fail-on-pending", "-f", "input.json", "--policy-settings", "settings.json"]);
        command
    };
    let invalid = "a valid one by a key that the administrator lists";

    // cosign 3 attaches a bundle, and cosign 2 a payload under a tag of its own.
    for (name, format, suffix) in [("bundle", "true", ""), ("payload", "false", ".sig")] {
        let signed = registry.push(name, &puppet(0));
        let other = registry.push(name, &puppet(1));
        let sign = |key| registry.cosign("sign", key, &format!("--new-bundle-format={format} {signed}"));
        assert_contains(&stderr(&mut load(&signed), 2), "is not signed");
        sign("stranger");
        assert_contains(&stderr(&mut load(&signed), 2), invalid);
        sign("trusted");
        stdout(&mut load(&signed));

        let tag = |reference: &str| format!("sha256-{}{suffix}", reference.rsplit(':').next().unwrap());
        registry.tool(&format!("oras tag --plain-http HOST/{name}:{} {}", tag(&signed), tag(&other)));
        assert_contains(&stderr(&mut load(&other), 2), invalid);
    }

    let attested = registry.push("attested", &puppet(0));
    registry.files.write("scan.json", r#"{"verdict": "do not run this"}"#);
    registry.cosign("attest", "trusted", &format!("--predicate scan.json --type https://example.com/scan {attested}"));
    assert_contains(&stderr(&mut load(&attested), 2), invalid);

    registry.files.write("file.wasm", puppet(0));
    assert_contains(&stderr(&mut load("file.wasm"), 2), "the component is not signed");
    registry.cosign("sign-blob", "stranger", "--bundle file.wasm.sig file.wasm");
    assert_contains(&stderr(&mut load("file.wasm"), 2), invalid);
    for flags in ["--bundle", "--new-bundle-format=false --bundle", "--new-bundle-format=false --output-signature"] {
        registry.files.write("file.wasm", puppet(0));
        fs::remove_file(registry.files.path("file.wasm.sig")).unwrap();
        registry.cosign("sign-blob", "trusted", &format!("{flags} file.wasm.sig file.wasm"));
        stdout(&mut load("file.wasm"));
        registry.files.write("file.wasm", puppet(1));
        assert_contains(&stderr(&mut load("file.wasm"), 2), invalid);
    }
}
