//! A Sigstore instance with no servers: fresh keys, their trusted root, and signatures in each of cosign's formats.
//!
//! `tests/cluster/policies/keyless.rs` has the real cosign verify what this writes.

#![allow(dead_code, reason = "each test binary that includes this file uses a part of it")]

mod authorities;
mod der;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use self::authorities::sha256;
pub use self::authorities::{Authority, Key};

pub const ISSUER: &str = "https://ci.example.com";
pub const IDENTITY: &str = "https://git.example.com/shop/rules/release.yaml@refs/tags/v1.2";
pub const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
pub const SIGNATURE_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
/// 2024-06-01. So every signer's certificate has long expired, as real ones have.
pub const SIGNED_AT: i64 = 1_717_200_000;
const CODE_SIGNING: &str = "1.3.6.1.5.5.7.3.3";
const LOG_HOST: &str = "log.example.com";
const TILED_LOG_HOST: &str = "tiles.example.com";

/// Who signs, when, and what proves that.
#[derive(Clone, Copy)]
pub struct Signing<'a> {
    pub issuer: &'a str,
    pub identity: &'a str,
    /// The certificate's extended key usage.
    pub usage: &'a str,
    /// The certificate is valid from a minute before [`SIGNED_AT`] until nine minutes after.
    pub second: i64,
    pub log: Log,
    pub has_timestamp: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Log {
    None,
    RekorV1,
    /// It signs no time, and so needs a timestamp.
    RekorV2,
}

/// By the identity that [`Sigstore::settings`] lists.
pub const USUAL: Signing<'static> = Signing {
    issuer: ISSUER,
    identity: IDENTITY,
    usage: CODE_SIGNING,
    second: SIGNED_AT,
    log: Log::RekorV1,
    has_timestamp: false,
};

pub struct Sigstore {
    pub root: Authority,
    pub fulcio: Authority,
    pub timestamps: Authority,
    pub certificate_log: Key,
    pub rekor_v1: Key,
    pub rekor_v2: Key,
}

impl Sigstore {
    pub fn new() -> Self {
        let root = Authority::for_certificates("root", None);
        Self {
            fulcio: Authority::for_certificates("fulcio", Some(&root)),
            timestamps: Authority::for_timestamps(&root),
            root,
            certificate_log: Key::p256(),
            rekor_v1: Key::p256(),
            rekor_v2: Key::ed25519(),
        }
    }

    pub fn trusted_root(&self) -> Value {
        let period = json!({"start": "2024-01-01T00:00:00Z"});
        let authority = |own: &Authority| {
            let chain = [own, &self.root].map(|link| json!({"rawBytes": base64(&link.certificate)}));
            json!({"uri": "https://ca.example.com", "certChain": {"certificates": chain}, "validFor": period})
        };
        let log = |host: &str, key: &Key, id: Vec<u8>| {
            let details = if matches!(key, Key::Ed25519(_)) { "PKIX_ED25519" } else { "PKIX_ECDSA_P256_SHA_256" };
            json!({"baseUrl": format!("https://{host}"), "hashAlgorithm": "SHA2_256", "logId": {"keyId": base64(&id)},
                "publicKey": {"rawBytes": base64(&key.public()), "keyDetails": details, "validFor": period}})
        };
        json!({
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "certificateAuthorities": [authority(&self.fulcio)],
            "timestampAuthorities": [authority(&self.timestamps)],
            "ctlogs": [log("ct.example.com", &self.certificate_log, self.certificate_log.id())],
            "tlogs": [
                log(LOG_HOST, &self.rekor_v1, self.rekor_v1.id()),
                log(TILED_LOG_HOST, &self.rekor_v2, self.rekor_v2_id()),
            ],
        })
    }

    /// Settings that require a signature by [`IDENTITY`] under this instance.
    pub fn settings(&self) -> Value {
        let identities = json!([{"issuer": ISSUER, "identity": IDENTITY}]);
        json!({"trustedRoot": self.trusted_root().to_string(), "signingIdentities": identities})
    }

    /// As `cosign sign-blob --bundle` writes it.
    pub fn sign_blob(&self, blob: &[u8], signing: Signing<'_>) -> Value {
        let (certificate, signature) = self.sign(blob, &signing);
        let digest = base64(&sha256(blob));
        let body = match signing.log {
            Log::RekorV2 => {
                let verifier = json!({"keyDetails": "PKIX_ECDSA_P256_SHA_256",
                    "x509Certificate": {"rawBytes": base64(&certificate)}});
                json!({"apiVersion": "0.0.2", "kind": "hashedrekord", "spec": {"hashedRekordV002": {
                    "data": {"algorithm": "SHA2_256", "digest": digest},
                    "signature": {"content": base64(&signature), "verifier": verifier}}}})
            }
            _ => {
                let key = json!({"content": base64(pem("CERTIFICATE", &certificate).as_bytes())});
                json!({"apiVersion": "0.0.1", "kind": "hashedrekord", "spec": {"data": {"hash": logged_hash(blob)},
                    "signature": {"content": base64(&signature), "publicKey": key}}})
            }
        };
        let mut bundle = self.bundle(&certificate, &signature, &body, &signing);
        bundle["messageSignature"] =
            json!({"messageDigest": {"algorithm": "SHA2_256", "digest": digest}, "signature": base64(&signature)});
        bundle
    }

    /// A statement about the artifact with this digest, as `cosign sign` and `cosign attest` write it.
    pub fn attest(&self, digest: &str, predicate: &str, signing: Signing<'_>) -> Value {
        const IN_TOTO: &str = "application/vnd.in-toto+json";
        let statement = json!({"_type": "https://in-toto.io/Statement/v1", "predicateType": predicate, "predicate": {},
            "subject": [{"digest": {"sha256": digest.trim_start_matches("sha256:")}, "annotations": {}}]})
        .to_string();
        let message = format!("DSSEv1 {} {IN_TOTO} {} {statement}", IN_TOTO.len(), statement.len());
        let (certificate, signature) = self.sign(message.as_bytes(), &signing);
        let envelope = json!({"payload": base64(statement.as_bytes()), "payloadType": IN_TOTO,
            "signatures": [{"sig": base64(&signature)}]});
        let verifier = base64(pem("CERTIFICATE", &certificate).as_bytes());
        let body = json!({"apiVersion": "0.0.1", "kind": "dsse", "spec": {
            "envelopeHash": logged_hash(envelope.to_string().as_bytes()),
            "payloadHash": logged_hash(statement.as_bytes()),
            "signatures": [{"signature": base64(&signature), "verifier": verifier}]}});
        let mut bundle = self.bundle(&certificate, &signature, &body, &signing);
        bundle["dsseEnvelope"] = envelope;
        bundle
    }

    /// The certificate of a new key, and that key's signature.
    fn sign(&self, message: &[u8], signing: &Signing<'_>) -> (Vec<u8>, Vec<u8>) {
        let key = Key::p256();
        (self.fulcio.certify(&key, signing, &self.certificate_log), key.sign(message))
    }

    fn bundle(&self, certificate: &[u8], signature: &[u8], body: &Value, signing: &Signing<'_>) -> Value {
        let mut material = json!({"certificate": {"rawBytes": base64(certificate)}});
        if signing.log != Log::None {
            material["tlogEntries"] = json!([self.log_entry(body, signing)]);
        }
        if signing.has_timestamp {
            let token = base64(&self.timestamps.timestamp(signature, signing.second));
            material["timestampVerificationData"] = json!({"rfc3161Timestamps": [{"signedTimestamp": token}]});
        }
        json!({"mediaType": BUNDLE_TYPE, "verificationMaterial": material})
    }

    /// The second entry of a log that has two.
    fn log_entry(&self, body: &Value, signing: &Signing<'_>) -> Value {
        let (host, origin, key, id) = match signing.log {
            Log::RekorV2 => (TILED_LOG_HOST, TILED_LOG_HOST.to_owned(), &self.rekor_v2, self.rekor_v2_id()),
            _ => (LOG_HOST, format!("{LOG_HOST} - 1"), &self.rekor_v1, self.rekor_v1.id()),
        };
        let text = body.to_string();
        let sibling = sha256(b"\0an earlier entry");
        let leaf = sha256(format!("\0{text}").as_bytes());
        let root = base64(&sha256(&[&[1], &sibling[..], &leaf].concat()));
        let note = format!("{origin}\n2\n{root}\n");
        let checkpoint =
            format!("{note}\n\u{2014} {host} {}\n", base64(&[&id[..4], &key.sign(note.as_bytes())].concat()));
        let mut entry = json!({
            "logIndex": "1",
            "logId": {"keyId": base64(&id)},
            "kindVersion": {"kind": body["kind"], "version": body["apiVersion"]},
            "canonicalizedBody": base64(text.as_bytes()),
            "inclusionProof": {"logIndex": "1", "treeSize": "2", "rootHash": root, "hashes": [base64(&sibling)],
                "checkpoint": {"envelope": checkpoint}},
        });
        if signing.log == Log::RekorV1 {
            entry["integratedTime"] = signing.second.to_string().into();
            let promise = key.sign(promised(&entry).to_string().as_bytes());
            entry["inclusionPromise"] = json!({"signedEntryTimestamp": base64(&promise)});
        }
        entry
    }

    fn rekor_v2_id(&self) -> Vec<u8> {
        sha256(&[TILED_LOG_HOST.as_bytes(), b"\n\x01", self.rekor_v2.raw_public()].concat())
    }
}

/// A bundle of [`Sigstore::sign_blob`], as cosign 2 writes it beside a blob.
pub fn as_legacy_file(bundle: &Value) -> Value {
    json!({"base64Signature": bundle["messageSignature"]["signature"], "rekorBundle": rekor_bundle(bundle),
        "cert": base64(certificate_of(bundle).as_bytes())})
}

/// Likewise, as the annotations of a layer in a `.sig` manifest.
pub fn as_legacy_annotations(bundle: &Value) -> Value {
    let mut annotations = json!({"dev.cosignproject.cosign/signature": bundle["messageSignature"]["signature"],
        "dev.sigstore.cosign/certificate": certificate_of(bundle)});
    if let Some(rekor) = rekor_bundle(bundle) {
        annotations["dev.sigstore.cosign/bundle"] = rekor.to_string().into();
    }
    if let Some(token) = bundle.pointer("/verificationMaterial/timestampVerificationData/rfc3161Timestamps/0") {
        let timestamp = json!({"SignedRFC3161Timestamp": token["signedTimestamp"]});
        annotations["dev.sigstore.cosign/rfc3161timestamp"] = timestamp.to_string().into();
    }
    annotations
}

fn rekor_bundle(bundle: &Value) -> Option<Value> {
    let entry = bundle.pointer("/verificationMaterial/tlogEntries/0")?;
    Some(json!({"SignedEntryTimestamp": entry["inclusionPromise"]["signedEntryTimestamp"], "Payload": promised(entry)}))
}

/// What a signed entry timestamp signs. Its keys are in the order of canonical JSON.
fn promised(entry: &Value) -> Value {
    let second: i64 = entry["integratedTime"].as_str().unwrap().parse().unwrap();
    let log = hex(&bytes_of(&entry["logId"]["keyId"]));
    json!({"body": entry["canonicalizedBody"], "integratedTime": second, "logID": log, "logIndex": 1})
}

fn certificate_of(bundle: &Value) -> String {
    pem("CERTIFICATE", &bytes_of(&bundle["verificationMaterial"]["certificate"]["rawBytes"]))
}

fn logged_hash(bytes: &[u8]) -> Value {
    json!({"algorithm": "sha256", "value": hex(&sha256(bytes))})
}

pub fn pem(label: &str, bytes: &[u8]) -> String {
    let lines: String = bytes.chunks(48).map(|chunk| base64(chunk) + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}

pub fn base64(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

pub fn bytes_of(base64: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(base64.as_str().unwrap()).unwrap()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
