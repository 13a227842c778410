#[path = "../../../../tests/offline/sigstore/mod.rs"]
mod sigstore;

use serde_json::{Value, json};

use self::sigstore::*;
use super::*;
use crate::admission::admit;
use crate::quota::{over_quota, quota_refusal};

const WASM: &[u8] = b"a component";

fn settings(written: &Value) -> Settings {
    file::read(written).unwrap()
}

/// `name` is `NAME`, or a tenant's `NAMESPACE/NAME`.
fn declared(name: &str, spec: Value) -> Declared {
    let (namespace, name) = name.split_once('/').map_or((None, name), |(namespace, name)| (Some(namespace), name));
    let kind = if namespace.is_some() { "SchedulingPolicy" } else { "ClusterSchedulingPolicy" };
    let object = json!({"apiVersion": "wasched.io/v1alpha1", "kind": kind, "spec": spec,
        "metadata": {"name": name, "namespace": namespace}});
    Declared::new(&object, "default").unwrap()
}

/// A cluster policy, and one each of `shop` and `bank`.
fn policies() -> [Declared; 3] {
    ["rule", "shop/rule", "bank/rule"].map(|name| declared(name, json!({"source": "builtin://cel"})))
}

fn public_key() -> String {
    pem("PUBLIC KEY", &Key::p256().public())
}

#[test]
fn a_namespace_takes_what_it_leaves_out_from_tenants() {
    let settings = settings(&json!({
        "tenants": {"maxBudget": {"fuel": "5M", "memory": "32Mi"}, "maxPolicies": 1, "redirectHosts": ["a.example"],
            "nodeFields": ["/spec"], "registries": ["a.example"]},
        "namespaces": {"shop": {"maxBudget": {"fuel": "7M"}, "maxPolicies": 2, "maxCompileSeconds": 9,
            "redirectHosts": [], "registries": ["b.example"]}},
    }));
    let [_, shop, bank] = policies();
    let tenants = [&shop, &bank];
    let budgets = tenants.map(|policy| settings.greatest_budget(policy));
    assert_eq!(budgets, [7_000_000, 5_000_000].map(|fuel| Budget { fuel, memory: 32 << 20 }));
    assert_eq!(tenants.map(|policy| admit(&settings, policy).unwrap().setup.budget), budgets);
    assert_eq!(admit(&settings, &shop).unwrap().setup.access.node_fields.unwrap(), ["/spec"]);
    assert_eq!(tenants.map(|policy| settings.compile_limits(policy).cpu_time.as_secs()), [9, 120]);
    assert_eq!(tenants.map(|policy| settings.allowed_hosts(policy).only.unwrap().len()), [0, 1]);

    let admits = |name, host: &str| {
        let source = format!("oci://{host}/rule@sha256:{}", "0".repeat(64));
        admit(&settings, &declared(name, json!({"source": source}))).is_ok()
    };
    assert_eq!(["a.example", "b.example"].map(|host| admits("shop/rule", host)), [false, true]);
    assert_eq!(["a.example", "b.example"].map(|host| admits("bank/rule", host)), [true, false]);

    let all = ["shop/a", "shop/b", "shop/c", "bank/a", "bank/b"].map(|name| declared(name, json!({})));
    let surplus: Vec<String> = over_quota(&settings, all.iter()).iter().map(ToString::to_string).collect();
    assert_eq!(surplus, ["bank/b", "shop/c"]);
    assert!(quota_refusal(&settings, &shop).to_string().ends_with("at most 2 policies"));
}

#[test]
fn a_change_concerns_only_the_policies_that_it_could_affect() {
    let root = Sigstore::new().trusted_root();
    let key = public_key();
    let signer = json!([{"issuer": ISSUER, "identityRegexp": "a.*"}]);
    let written = json!({"trustedRoot": root, "namespaces": {"shop": {"signingIdentities": signer}}});
    let mut other_pattern = written["namespaces"].clone();
    other_pattern["shop"]["signingIdentities"][0]["identityRegexp"] = "b.*".into();
    // The columns are the cluster, shop and bank.
    let cases = [
        ("trustedRoot", json!(format!("{root:#}")), [false, false, false]),
        ("tenants", json!({"timeSharePercent": 50}), [false, false, false]),
        ("trustedRoot", Sigstore::new().trusted_root(), [false, true, false]),
        ("namespaces", other_pattern, [false, true, false]),
        ("tenants", json!({"maxWeight": 3}), [false, true, true]),
        ("tenants", json!({"signingKeys": [key]}), [false, true, true]),
        ("signingKeys", json!([key]), [true, true, true]),
        ("plainHTTP", json!(["a.example"]), [true, true, true]),
    ];
    let before = settings(&written);
    assert_eq!(before, settings(&written));
    for (field, value, wanted) in cases {
        let mut changed = written.clone();
        changed[field] = value;
        let after = settings(&changed);
        assert_eq!(policies().map(|policy| before.differs_for(&after, &policy)), wanted, "{field}");
    }
}

#[test]
fn an_earlier_signer_is_trusted_while_its_signature_would_still_be_accepted() {
    let sigstore = Sigstore::new();
    let for_shop = |root: &Value, issuer: &str, identity: &str| {
        let shop = json!({"signingIdentities": [{"issuer": issuer, "identity": identity}]});
        settings(&json!({"trustedRoot": root, "signingKeys": [public_key()], "namespaces": {"shop": shop}}))
    };
    let root = sigstore.trusted_root();
    let first = for_shop(&root, ISSUER, IDENTITY);
    let [_, shop, _] = policies();
    let bundle = sigstore.sign_blob(WASM, USUAL).to_string();
    let signer = first.signers(&shop).verify_blob(WASM, bundle.as_bytes()).unwrap();
    assert_eq!(policies().map(|policy| first.trusts(&policy, Some(&signer))), [false, true, false]);
    assert!(!first.trusts(&shop, None));

    let retired_on = |day: &str| {
        let mut root = root.clone();
        root["certificateAuthorities"][0]["validFor"]["end"] = format!("{day}T00:00:00Z").into();
        root
    };
    let later = [
        (for_shop(&retired_on("2024-07-01"), ISSUER, IDENTITY), true),
        (for_shop(&retired_on("2024-05-01"), ISSUER, IDENTITY), false),
        (for_shop(&Sigstore::new().trusted_root(), ISSUER, IDENTITY), false),
        (for_shop(&root, "https://example.org", IDENTITY), false),
        (for_shop(&root, ISSUER, "ada@example.com"), false),
        (Settings::default(), true),
    ];
    for (index, (settings, wanted)) in later.into_iter().enumerate() {
        assert_eq!(settings.trusts(&shop, Some(&signer)), wanted, "{index}");
    }
}

#[test]
fn a_slip_is_an_error_and_lifts_no_need_for_signatures() {
    let key = public_key();
    let root = Sigstore::new().trusted_root();
    let shop = |section: Value| json!({"signingKeys": [key], "namespaces": {"shop": section}});
    let signer = |entry: Value| json!({"trustedRoot": root, "signingIdentities": [entry]});
    let root_with = |field: &str, value: Value| {
        let mut root = root.clone();
        root[field] = value;
        json!({"trustedRoot": root, "signingKeys": [key]})
    };
    let cases = [
        (json!({"namespaces": null}), "namespaces: has no value"),
        (json!({"namespace": {}}), "namespace: unknown field; did you mean \"namespaces\"?"),
        (json!({"namespaces": {"Shop": {}}}), "namespaces: \"Shop\": a namespace's name has"),
        (json!({"namespaces": {"shop-*": {}}}), "namespaces: \"shop-*\": a namespace's name has"),
        (json!({"namespaces": {"shop.eu": {}}}), "namespaces: \"shop.eu\": a namespace's name has"),
        (json!({"namespaces": {"shop": {"signingKeys": []}}}), "namespaces.shop: leaves no signer"),
        (json!({"tenants": {"allowUnsigned": false}}), "tenants.allowUnsigned: false: needs signingKeys"),
        (json!({"tenants": {"signingKeys": null}}), "tenants.signingKeys: has no value"),
        (shop(Value::Null), "namespaces.shop: null: must be a map"),
        (shop(json!({"signingKeys": null})), "namespaces.shop.signingKeys: has no value"),
        (shop(json!({"signingKeys": []})), "namespaces.shop: leaves no signer"),
        (shop(json!({"signingKeys": ""})), "namespaces.shop.signingKeys: \"\": must be a list"),
        (shop(json!({"signingKeys": [""]})), "namespaces.shop.signingKeys[0]: must be the text of"),
        (shop(json!({"signingKey": [key]})), "namespaces.shop.signingKey: unknown field"),
        (shop(json!({"allowUnsigned": "false"})), "namespaces.shop.allowUnsigned: \"false\": must be true or false"),
        (
            shop(json!({"allowUnsigned": true, "signingKeys": [key]})),
            "namespaces.shop.allowUnsigned: true: contradicts",
        ),
        (shop(json!({"registries": null})), "namespaces.shop.registries: has no value"),
        (shop(json!({"timeSharePercent": 5})), "namespaces.shop.timeSharePercent: is the same for all"),
        (json!({"signingIdentities": null}), "signingIdentities: has no value"),
        (json!({"signingIdentities": [{"issuer": "a", "identity": "b"}]}), "signingIdentities: needs trustedRoot"),
        (json!({"trustedRoot": root, "signingIdentities": []}), "trustedRoot: alone requires no signatures"),
        (json!({"trustedRoot": null}), "trustedRoot: must be the text of"),
        (json!({"trustedRoot": "trusted_root.json"}), "trustedRoot: must be the text of"),
        (root_with("certificateAuthorities", json!([])), "trustedRoot: has no certificateAuthorities"),
        (root_with("tlogs", json!([3])), "trustedRoot: must be the text of"),
        (signer(json!({"identity": "b"})), "signingIdentities[0].issuer: must have a value"),
        (signer(json!({"issuer": "a"})), "signingIdentities[0]: must have either"),
        (
            signer(json!({"issuer": "a", "identity": "b", "identityRegexp": "b"})),
            "signingIdentities[0]: must have either",
        ),
        (
            signer(json!({"issuer": "a", "identityRegexp": ""})),
            "signingIdentities[0].identityRegexp: must have a value",
        ),
        (
            signer(json!({"issuer": "a", "identityRegexp": "a)|(b"})),
            "signingIdentities[0].identityRegexp: \"a)|(b\": not",
        ),
    ];
    for (written, wanted) in cases {
        let error = file::read(&written).unwrap_err().to_string();
        assert!(error.starts_with(wanted) && !error.contains(" Also "), "expected only {wanted:?}, got {error:?}");
    }
}

#[test]
fn null_outside_signers_and_namespaces_is_the_default() {
    for written in [json!({"tenants": null, "plainHTTP": null}), json!({"signingKeys": [], "tenants": {"kinds": null}})]
    {
        assert_eq!(settings(&written), Settings::default());
    }
}

#[test]
fn a_damaged_certificate_or_proof_is_refused_without_a_panic() {
    let sigstore = Sigstore::new();
    let settings = settings(&sigstore.settings());
    let bundle = sigstore.sign_blob(WASM, Signing { has_timestamp: true, ..USUAL });
    let accepts = |bundle: &Value| settings.0.signers.verify_blob(WASM, bundle.to_string().as_bytes()).is_ok();
    assert!(accepts(&bundle));
    let parts = [
        "/verificationMaterial/certificate/rawBytes",
        "/verificationMaterial/tlogEntries/0/canonicalizedBody",
        "/verificationMaterial/tlogEntries/0/logId/keyId",
        "/verificationMaterial/tlogEntries/0/inclusionPromise/signedEntryTimestamp",
        "/verificationMaterial/tlogEntries/0/inclusionProof/hashes/0",
        "/verificationMaterial/timestampVerificationData/rfc3161Timestamps/0/signedTimestamp",
        "/messageSignature/signature",
        "/messageSignature/messageDigest/digest",
    ];
    for part in parts {
        let bytes = bytes_of(bundle.pointer(part).unwrap());
        let accepts_with = |bytes: &[u8]| {
            let mut damaged = bundle.clone();
            *damaged.pointer_mut(part).unwrap() = base64(bytes).into();
            accepts(&damaged)
        };
        for index in (0..bytes.len()).step_by(bytes.len() / 24) {
            let mut flipped = bytes.clone();
            flipped[index] ^= 0x81;
            // A timestamp has parts that nobody signs or reads, such as a copy of its authority's certificate.
            assert!(!accepts_with(&flipped) || part.ends_with("/signedTimestamp"), "{part} at {index}");
            assert!(!accepts_with(&bytes[..index]), "{part} up to {index}");
        }
    }
    for field in ["integratedTime", "logIndex", "inclusionProof/treeSize", "inclusionProof/checkpoint/envelope"] {
        for value in ["-1", "0", "9223372036854775807", "18446744073709551615", "", "a\n1\n\n\n\u{2014} a YQ==\n"] {
            let mut damaged = bundle.clone();
            *damaged.pointer_mut(&format!("/verificationMaterial/tlogEntries/0/{field}")).unwrap() = value.into();
            assert!(!accepts(&damaged), "{field}: {value}");
        }
    }
}
