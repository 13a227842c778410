//! Restates cosign 2's keyless signatures as Sigstore bundles. Nothing here is trusted: the bundle is then verified.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sigstore_verify::types::{DerCertificate, Sha256Hash};

/// Converts the file that `cosign sign-blob --bundle` writes. `artifact` is the digest of the blob.
pub fn bundle_of_blob(written: &Value, artifact: &str) -> Option<Value> {
    let certificate = String::from_utf8(BASE64_STANDARD.decode(written["cert"].as_str()?).ok()?).ok()?;
    bundle(written["base64Signature"].as_str()?, &certificate, &written["rekorBundle"], &Value::Null, artifact)
}

/// Converts a layer of a `.sig` manifest. `artifact` is the digest of the layer's payload.
pub fn bundle_of_layer(signature: &str, annotations: &Value, artifact: &str) -> Option<Value> {
    let text = |name: &str| annotations[format!("dev.sigstore.cosign/{name}")].as_str();
    let document = |name| text(name).and_then(|text| serde_json::from_str::<Value>(text).ok()).unwrap_or_default();
    let timestamp = &document("rfc3161timestamp")["SignedRFC3161Timestamp"];
    bundle(signature, text("certificate")?, &document("bundle"), timestamp, artifact)
}

/// `rekor` and `timestamp` may be null. The trusted root has the certificate's chain.
fn bundle(signature: &str, certificate: &str, rekor: &Value, timestamp: &Value, artifact: &str) -> Option<Value> {
    let certificate = BASE64_STANDARD.encode(DerCertificate::from_pem(certificate).ok()?.as_bytes());
    let entries = Vec::from_iter(log_entry(rekor));
    let timestamps = Vec::from_iter(timestamp.as_str().map(|token| json!({"signedTimestamp": token})));
    // Only version 0.1 accepts a log's promise without an inclusion proof, but it requires a log entry.
    let version = if entries.is_empty() { "0.2" } else { "0.1" };
    let digest = hash_in_base64(artifact.trim_start_matches("sha256:"))?;
    Some(json!({
        "mediaType": format!("application/vnd.dev.sigstore.bundle+json;version={version}"),
        "verificationMaterial": {
            "x509CertificateChain": {"certificates": [{"rawBytes": certificate}]},
            "tlogEntries": entries,
            "timestampVerificationData": {"rfc3161Timestamps": timestamps},
        },
        "messageSignature": {"messageDigest": {"algorithm": "SHA2_256", "digest": digest}, "signature": signature},
    }))
}

fn log_entry(rekor: &Value) -> Option<Value> {
    let payload = &rekor["Payload"];
    Some(json!({
        "logIndex": payload["logIndex"].as_u64()?.to_string(),
        "logId": {"keyId": hash_in_base64(payload["logID"].as_str()?)?},
        "kindVersion": {"kind": "hashedrekord", "version": "0.0.1"},
        "integratedTime": payload["integratedTime"].as_u64()?.to_string(),
        "inclusionPromise": {"signedEntryTimestamp": rekor["SignedEntryTimestamp"]},
        "canonicalizedBody": payload["body"],
    }))
}

fn hash_in_base64(hex: &str) -> Option<String> {
    Some(BASE64_STANDARD.encode(Sha256Hash::from_hex(hex).ok()?.as_bytes()))
}
