//! Keyless signatures in a registry, and cosign's verdict on the same signatures. These need no cluster.

use super::servers::Registry;
use super::*;
use crate::sigstore::*;

const NOT_VALID: &str = "is a valid one by a signer that the administrator lists";

/// A registry whose directory has the trusted root, and settings that list the usual identity.
fn start(sigstore: &Sigstore) -> Option<Registry> {
    let registry = Registry::start()?;
    registry.files.write("root.json", sigstore.trusted_root().to_string());
    registry.files.write("settings.json", sigstore.settings().with(json!({"plainHTTP": [registry.host]})).to_string());
    Some(registry)
}

#[track_caller]
fn load(registry: &Registry, source: &str, status: i32) -> String {
    registry.files.write("input.json", json!([node("a", 1), policy("rule", source, json!({}))]).to_string());
    stderr(registry.wasched().args(["schedule", "-f", "input.json", "--policy-settings", "settings.json"]), status)
}

#[track_caller]
fn assert_cosign_accepts(registry: &Registry, subcommand: &str, rest: &str) {
    let signer = format!("--certificate-identity {IDENTITY} --certificate-oidc-issuer {ISSUER}");
    registry.tool(&format!("cosign {subcommand} --trusted-root root.json {signer} {rest}"));
}

fn digest_of(source: &str) -> &str {
    source.rsplit('@').next().unwrap()
}

#[test]
fn cosign_and_wasched_accept_the_same_bundles_of_a_blob() {
    let sigstore = Sigstore::new();
    let Some(registry) = start(&sigstore) else { return };
    registry.files.write("file.wasm", puppet(0));
    let sign = |signing| sigstore.sign_blob(&puppet(0), signing);
    let cases = [
        (sign(USUAL), "--new-bundle-format=true"),
        (sign(Signing { has_timestamp: true, ..USUAL }), "--use-signed-timestamps"),
        (sign(Signing { log: Log::RekorV2, has_timestamp: true, ..USUAL }), "--use-signed-timestamps"),
    ];
    for (bundle, flag) in cases {
        registry.files.write("file.wasm.sig", bundle.to_string());
        assert_cosign_accepts(&registry, "verify-blob", &format!("{flag} --bundle file.wasm.sig file.wasm"));
        load(&registry, "file.wasm", 0);
    }
}

#[test]
fn cosign_and_wasched_accept_the_same_file_of_cosign_2() {
    let sigstore = Sigstore::new();
    let Some(registry) = start(&sigstore) else { return };
    let files = &registry.files;
    files.write("file.wasm", puppet(0));
    files.write("file.wasm.sig", as_legacy_file(&sigstore.sign_blob(&puppet(0), USUAL)).to_string());
    load(&registry, "file.wasm", 0);

    // For this format cosign takes no trusted root, but its parts. The proxy refuses whatever it might send.
    let proxy = Mock::start(|_| None);
    let chain = [&sigstore.fulcio, &sigstore.root].map(|link| pem("CERTIFICATE", &link.certificate));
    let public = |name, key: &Key| files.write(name, pem("PUBLIC KEY", &key.public()));
    let mut cosign = assert_cmd::Command::new(program("cosign").unwrap());
    cosign.env_clear().env("HOME", files.path("")).current_dir(files.path("")).timeout(PATIENCE);
    cosign.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|variable| (variable, format!("http://{}", proxy.host))));
    cosign.env("SIGSTORE_ROOT_FILE", files.write("chain.pem", chain.concat()));
    cosign.env("SIGSTORE_REKOR_PUBLIC_KEY", public("rekor.pem", &sigstore.rekor_v1));
    cosign.env("SIGSTORE_CT_LOG_PUBLIC_KEY_FILE", public("ct.pem", &sigstore.certificate_log));
    cosign.args(["verify-blob", "--new-bundle-format=false", "--bundle", "file.wasm.sig", "file.wasm"]);
    stdout(cosign.args(["--certificate-identity", IDENTITY, "--certificate-oidc-issuer", ISSUER]));
    assert_eq!(proxy.requests(), [""; 0]);
}

#[test]
fn a_bundle_among_the_referrers_counts_if_it_is_a_listed_identitys_signature_of_this_artifact() {
    let sigstore = Sigstore::new();
    let Some(registry) = start(&sigstore) else { return };
    let source = registry.push("rule", &puppet(0));
    let other = registry.push("rule", &puppet(1));
    let attach = |bundle: Value| {
        registry.files.write("bundle.json", bundle.to_string());
        let flags = format!("--plain-http --artifact-type {BUNDLE_TYPE}");
        registry.tool(&format!("oras attach {flags} {source} bundle.json:{BUNDLE_TYPE}"));
    };
    assert_contains(&load(&registry, &source, 2), "is not signed");

    attach(sigstore.attest(digest_of(&other), SIGNATURE_PREDICATE, USUAL));
    attach(sigstore.attest(digest_of(&source), "https://example.com/scan", USUAL));
    attach(sigstore.attest(digest_of(&source), SIGNATURE_PREDICATE, Signing { identity: "eve@example.com", ..USUAL }));
    assert_contains(&load(&registry, &source, 2), &format!("{NOT_VALID}: it is by \"eve@example.com\""));
    attach(Sigstore::new().attest(digest_of(&source), SIGNATURE_PREDICATE, USUAL));
    assert_contains(&load(&registry, &source, 2), NOT_VALID);

    attach(sigstore.attest(digest_of(&source), SIGNATURE_PREDICATE, USUAL));
    assert_cosign_accepts(&registry, "verify", &source);
    load(&registry, &source, 0);
}

#[test]
fn a_signature_manifest_of_cosign_2_counts_likewise() {
    let sigstore = Sigstore::new();
    let Some(registry) = start(&sigstore) else { return };
    let source = registry.push("rule", &puppet(0));
    let other = registry.push("rule", &puppet(1));
    let attach = |signed: &str, signing| {
        let payload = registry.tool(&format!("cosign generate {signed}"));
        let annotations = as_legacy_annotations(&sigstore.sign_blob(payload.as_bytes(), signing));
        registry.files.write("payload.json", payload);
        registry.files.write("annotations.json", json!({"payload.json": annotations}).to_string());
        let target = format!("HOST/rule:{}.sig", digest_of(&source).replace(':', "-"));
        let layer = "payload.json:application/vnd.dev.cosign.simplesigning.v1+json";
        registry.tool(&format!("oras push --plain-http --annotation-file annotations.json {target} {layer}"));
    };
    let refusals = [
        (&other, USUAL, ""),
        (&source, Signing { issuer: "https://example.org", ..USUAL }, ": it is by"),
        (&source, Signing { second: SIGNED_AT + 541, ..USUAL }, ": certificate had expired"),
        (&source, Signing { log: Log::None, ..USUAL }, ": bundle error"),
    ];
    for (signed, signing, reason) in refusals {
        attach(signed, signing);
        assert_contains(&load(&registry, &source, 2), &format!("{NOT_VALID}{reason}"));
    }
    attach(&source, USUAL);
    assert_cosign_accepts(&registry, "verify", &format!("--new-bundle-format=false {source}"));
    load(&registry, &source, 0);

    let mut root = sigstore.trusted_root();
    root["tlogs"] = json!([]);
    let settings = sigstore.settings().with(json!({"trustedRoot": root.to_string(), "plainHTTP": [registry.host]}));
    registry.files.write("settings.json", settings.to_string());
    attach(&source, Signing { log: Log::None, has_timestamp: true, ..USUAL });
    let flags = "--new-bundle-format=false --insecure-ignore-tlog --use-signed-timestamps";
    assert_cosign_accepts(&registry, "verify", &format!("{flags} {source}"));
    load(&registry, &source, 0);
}

#[test]
fn a_trusted_root_that_cosign_creates_can_be_used() {
    let sigstore = Sigstore::new();
    let Some(registry) = start(&sigstore) else { return };
    let chain = [&sigstore.fulcio, &sigstore.root].map(|link| pem("CERTIFICATE", &link.certificate));
    registry.files.write("chain.pem", chain.concat());
    registry.files.write("rekor.pem", pem("PUBLIC KEY", &sigstore.rekor_v1.public()));
    let flags = "--certificate-chain chain.pem --rekor-key rekor.pem --rekor-start-time 2024-01-01T00:00:00Z";
    registry.tool(&format!("cosign trusted-root create {flags} --out created.json"));
    let root = std::fs::read_to_string(registry.files.path("created.json")).unwrap();
    registry.files.write("settings.json", sigstore.settings().with(json!({"trustedRoot": root})).to_string());
    registry.files.write("file.wasm", puppet(0));
    registry.files.write("file.wasm.sig", sigstore.sign_blob(&puppet(0), USUAL).to_string());
    load(&registry, "file.wasm", 0);
}
