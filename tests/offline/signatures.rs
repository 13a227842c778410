//! Keyless signatures beside a component, and whose signature counts for which policy.

use assert_cmd::Command;
use serde_json::{Value, json};
use wasched_sandbox::digest;

use crate::guests::PUPPET;
use crate::sigstore::*;
use crate::support::{Files, assert_contains, stderr, wasched};

const NOT_VALID: &str = "spec.source: the component's signature is not a valid one";

fn wasm() -> Vec<u8> {
    std::fs::read(&*PUPPET).unwrap()
}

/// Loads a policy of the namespace, or of the cluster, whose component has this signature beside it.
fn load(files: &Files, namespace: Option<&str>, settings: &Value, signature: Option<&str>) -> Command {
    let kind = if namespace.is_some() { "SchedulingPolicy" } else { "ClusterSchedulingPolicy" };
    let policy = json!({"apiVersion": "wasched.io/v1alpha1", "kind": kind, "spec": {"source": "rule.wasm"},
        "metadata": {"name": "rule", "namespace": namespace}});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"},
        "status": {"allocatable": {"cpu": "1", "memory": "1Gi", "pods": "1"}}});
    files.write("rule.wasm", wasm());
    if let Some(signature) = signature {
        files.write("rule.wasm.sig", signature);
    }
    let mut command = wasched();
    command.args(["schedule", "-f"]).arg(files.write("input.json", json!([node, policy]).to_string()));
    command.arg("--policy-settings").arg(files.write("settings.json", settings.to_string()));
    command
}

#[track_caller]
fn assert_accepted(settings: &Value, bundle: &Value) {
    stderr(&mut load(&Files::new(), None, settings, Some(&bundle.to_string())), 0);
}

#[track_caller]
fn assert_refused(settings: &Value, bundle: &Value, reason: &str) {
    let error = stderr(&mut load(&Files::new(), None, settings, Some(&bundle.to_string())), 2);
    assert_contains(&error, NOT_VALID);
    assert_contains(&error, reason);
}

/// The settings of an instance whose trusted root, given as a map, lacks these lists.
fn settings_without(sigstore: &Sigstore, lists: &[&str]) -> Value {
    let mut settings = sigstore.settings();
    settings["trustedRoot"] = sigstore.trusted_root();
    settings["trustedRoot"].as_object_mut().unwrap().retain(|list, _| !lists.contains(&list.as_str()));
    settings
}

#[test]
fn a_listed_identity_signs_in_any_format_with_a_certificate_that_has_since_expired() {
    let sigstore = Sigstore::new();
    let settings = sigstore.settings();
    let sign = |signing| sigstore.sign_blob(&wasm(), signing);
    assert_accepted(&settings, &sign(USUAL));
    assert_accepted(&settings, &as_legacy_file(&sign(USUAL)));
    assert_accepted(&settings, &sign(Signing { has_timestamp: true, ..USUAL }));
    assert_accepted(&settings, &sign(Signing { log: Log::RekorV2, has_timestamp: true, ..USUAL }));
    assert_contains(&stderr(&mut load(&Files::new(), None, &settings, None), 2), "the component is not signed");
}

#[test]
fn issuer_and_identity_must_be_those_of_one_entry_and_a_pattern_matches_the_whole() {
    let sigstore = Sigstore::new();
    let mut settings = sigstore.settings();
    settings["signingIdentities"] = json!([
        {"issuer": ISSUER, "identityRegexp": r"https://git\.example\.com/shop/.*@refs/tags/v[0-9.]+|ci@example\.com"},
        {"issuer": "https://login.example.com", "identity": "ada@example.com"},
    ]);
    let sign = |issuer, identity| sigstore.sign_blob(&wasm(), Signing { issuer, identity, ..USUAL });
    assert_accepted(&settings, &sign(ISSUER, IDENTITY));
    assert_accepted(&settings, &sign("https://login.example.com", "ada@example.com"));
    let strangers = [
        ("https://login.example.com", IDENTITY),
        ("https://ci.example.com.example.org", IDENTITY),
        (ISSUER, "ada@example.com"),
        (ISSUER, &format!("{IDENTITY}-rc")),
        (ISSUER, &format!("https://example.org/{IDENTITY}")),
        (ISSUER, "not-ci@example.com"),
        ("https://login.example.com", "ada@example.com.example.org"),
    ];
    for (issuer, identity) in strangers {
        assert_refused(&settings, &sign(issuer, identity), &format!("it is by {identity:?} of the issuer {issuer:?}"));
    }
}

#[test]
fn each_authority_must_be_the_trusted_roots_and_the_certificate_be_for_code() {
    type Swap = fn(&mut Sigstore, Sigstore);
    let swaps: [(Swap, &str); 4] = [
        (|own, other| own.fulcio = other.fulcio, "certificate chain is invalid"),
        (|own, other| own.rekor_v1 = other.rekor_v1, "unknown transparency log"),
        (|own, other| own.certificate_log = other.certificate_log, "invalid signed certificate timestamp"),
        (|own, other| own.timestamps = other.timestamps, "invalid RFC 3161 timestamp"),
    ];
    for (swap, reason) in swaps {
        let mut sigstore = Sigstore::new();
        let settings = sigstore.settings();
        swap(&mut sigstore, Sigstore::new());
        assert_refused(&settings, &sigstore.sign_blob(&wasm(), Signing { has_timestamp: true, ..USUAL }), reason);
    }
    let sigstore = Sigstore::new();
    let for_servers = sigstore.sign_blob(&wasm(), Signing { usage: "1.3.6.1.5.5.7.3.1", ..USUAL });
    assert_refused(&sigstore.settings(), &for_servers, "certificate chain is invalid");

    let mut retired = settings_without(&sigstore, &[]);
    retired["trustedRoot"]["certificateAuthorities"][0]["validFor"]["end"] = "2024-05-01T00:00:00Z".into();
    assert_refused(&retired, &sigstore.sign_blob(&wasm(), USUAL), "no trusted certificate authority is valid");
}

#[test]
fn the_certificate_must_have_been_valid_at_a_time_that_is_proven_for_this_signature() {
    let sigstore = Sigstore::new();
    let settings = sigstore.settings();
    let sign = |signing| sigstore.sign_blob(&wasm(), signing);
    let late = sign(Signing { second: SIGNED_AT + 541, ..USUAL });
    assert_accepted(&settings, &sign(Signing { second: SIGNED_AT + 540, ..USUAL }));
    assert_refused(&settings, &late, "certificate had expired");
    assert_refused(&settings, &as_legacy_file(&late), "certificate had expired");
    assert_refused(&settings, &sign(Signing { second: SIGNED_AT - 61, ..USUAL }), "certificate is not yet valid");

    let mut backdated = late.clone();
    backdated["verificationMaterial"]["tlogEntries"][0]["integratedTime"] = SIGNED_AT.to_string().into();
    assert_refused(&settings, &backdated, "invalid inclusion promise");
    // A proof of inclusion does not cover the time.
    backdated["verificationMaterial"]["tlogEntries"][0].as_object_mut().unwrap().remove("inclusionPromise");
    assert_refused(&settings, &backdated, "no verified timestamp");
    assert_refused(&settings, &sign(Signing { log: Log::RekorV2, ..USUAL }), "no verified timestamp");

    let mut borrowing = late;
    borrowing["verificationMaterial"]["tlogEntries"] = sign(USUAL)["verificationMaterial"]["tlogEntries"].take();
    assert_refused(&settings, &borrowing, "log entry does not match the bundle");

    let unproven = sign(Signing { log: Log::None, ..USUAL });
    assert_refused(&settings, &unproven, "inclusion proof");
    assert_refused(&settings, &as_legacy_file(&unproven), "inclusion proof");
}

#[test]
fn a_timestamp_alone_proves_the_time_only_where_the_trusted_root_has_no_log() {
    let sigstore = Sigstore::new();
    let settings = settings_without(&sigstore, &["tlogs", "ctlogs"]);
    let sign =
        |second, has_timestamp| sigstore.sign_blob(&wasm(), Signing { log: Log::None, has_timestamp, second, ..USUAL });
    let mut stamped = sign(SIGNED_AT, true);
    assert_accepted(&settings, &stamped);
    assert_refused(&sigstore.settings(), &stamped, "inclusion proof");
    assert_refused(&settings, &sign(SIGNED_AT + 541, true), "certificate had expired");

    let mut borrowing = sign(SIGNED_AT, false);
    assert_refused(&settings, &borrowing, "timestamp");
    borrowing["verificationMaterial"]["timestampVerificationData"] =
        stamped["verificationMaterial"]["timestampVerificationData"].take();
    assert_refused(&settings, &borrowing, "invalid RFC 3161 timestamp");
}

#[test]
fn a_signature_must_be_of_this_component() {
    let sigstore = Sigstore::new();
    let settings = sigstore.settings();
    let mut altered = wasm();
    altered[100] ^= 1;
    let mut other = sigstore.sign_blob(&altered, USUAL);
    let mut own = sigstore.sign_blob(&wasm(), USUAL);
    assert_refused(&settings, &other, "artifact does not match");
    assert_refused(&settings, &as_legacy_file(&other), "invalid artifact signature");
    other["messageSignature"]["messageDigest"] = own["messageSignature"]["messageDigest"].clone();
    assert_refused(&settings, &other, "invalid artifact signature");

    let mut scan = sigstore.attest(&digest(&wasm()), "https://example.com/scan", USUAL);
    assert_refused(&settings, &scan, "");
    scan["messageSignature"] = own["messageSignature"].clone();
    assert_refused(&settings, &scan, "");

    let entries = &mut own["verificationMaterial"]["tlogEntries"];
    *entries = vec![entries[0].clone(); 5].into();
    assert_refused(&settings, &own, "more than 4 log entries");
}

#[test]
fn a_namespaces_signers_count_for_no_other_policy() {
    let sigstore = Sigstore::new();
    let [admin, shop] = [Key::p256(), Key::p256()];
    let public = |key: &Key| pem("PUBLIC KEY", &key.public());
    let settings = json!({"trustedRoot": sigstore.trusted_root(), "signingKeys": [public(&admin)], "namespaces": {
        "shop": {"signingKeys": [public(&shop)]},
        "bank": {"signingIdentities": [{"issuer": ISSUER, "identity": IDENTITY}]},
        "lab": {"allowUnsigned": true},
    }});
    let by_key = |key: &Key| Some(base64(&key.sign(&wasm())));
    let keyless = Some(sigstore.sign_blob(&wasm(), USUAL).to_string());
    // The columns are the cluster, shop, bank, lab and any other namespace.
    let cases = [
        (by_key(&admin), [true, false, true, true, true]),
        (by_key(&shop), [false, true, false, true, false]),
        (keyless, [false, false, true, true, false]),
        (None, [false, false, false, true, false]),
    ];
    for (signature, wanted) in cases {
        let loads = |namespace| load(&Files::new(), namespace, &settings, signature.as_deref()).ok().is_ok();
        assert_eq!([None, Some("shop"), Some("bank"), Some("lab"), Some("other")].map(loads), wanted, "{signature:?}");
    }
}
