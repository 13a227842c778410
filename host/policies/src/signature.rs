//! Signatures as `cosign` makes them with a key pair. No transparency log or other service is consulted.

use base64::prelude::{BASE64_STANDARD, Engine};
use p256::ecdsa::signature::Verifier;
use p256::ecdsa::{Signature, VerifyingKey};
use p256::pkcs8::DecodePublicKey;
use serde_json::Value;

/// A public key that the administrator trusts.
#[derive(Clone, Debug)]
pub struct SigningKey {
    key: VerifyingKey,
    /// Tells it from other keys.
    pub fingerprint: String,
}

impl SigningKey {
    pub fn from_pem(pem: &str) -> Result<Self, String> {
        let key = VerifyingKey::from_public_key_pem(pem.trim())
            .map_err(|_| "must be the text of an ECDSA P-256 public key in PEM, such as cosign.pub")?;
        Ok(Self { fingerprint: wasched_sandbox::digest(&key.to_sec1_bytes()), key })
    }
}

/// The fingerprint of the key that made a signature, which is given in base64.
fn signer(keys: &[SigningKey], message: &[u8], signature: &str) -> Option<String> {
    let signature = Signature::from_der(&BASE64_STANDARD.decode(signature.trim()).ok()?).ok()?;
    keys.iter().find(|listed| listed.key.verify(message, &signature).is_ok()).map(|listed| listed.fingerprint.clone())
}

/// For what `cosign sign-blob` writes: a bundle, or a bare signature.
pub fn blob_signer(keys: &[SigningKey], wasm: &[u8], proof: &[u8]) -> Option<String> {
    match serde_json::from_slice::<Value>(proof) {
        Ok(bundle) => {
            signer(keys, wasm, bundle["messageSignature"]["signature"].as_str().or(bundle["base64Signature"].as_str())?)
        }
        Err(_) => signer(keys, wasm, str::from_utf8(proof).ok()?),
    }
}

/// For the signed payload that cosign 2 attaches to the manifest with this digest.
pub fn payload_signer(keys: &[SigningKey], digest: &str, payload: &[u8], signature: &str) -> Option<String> {
    let claim = &serde_json::from_slice::<Value>(payload).ok()?["critical"];
    let is_about_it =
        claim["type"] == "cosign container image signature" && claim["image"]["docker-manifest-digest"] == digest;
    is_about_it.then(|| signer(keys, payload, signature))?
}

/// For the Sigstore bundle that cosign 3 attaches to the manifest with this digest.
pub fn bundle_signer(keys: &[SigningKey], digest: &str, bundle: &[u8]) -> Option<String> {
    const IN_TOTO: &str = "application/vnd.in-toto+json";
    let envelope = &serde_json::from_slice::<Value>(bundle).ok()?["dsseEnvelope"];
    let payload = BASE64_STANDARD.decode(envelope["payload"].as_str()?).ok()?;
    let statement: Value = serde_json::from_slice(&payload).ok()?;
    let names_it = |subject: &Value| subject["digest"]["sha256"] == digest.trim_start_matches("sha256:");
    // The same key may sign other statements about an artifact, such as a scan that found it wanting.
    if statement["predicateType"] != "https://sigstore.dev/cosign/sign/v1"
        || !statement["subject"].as_array()?.iter().any(names_it)
    {
        return None;
    }
    let message = [format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), payload.len()).as_bytes(), &payload].concat();
    signer(keys, &message, envelope["signatures"][0]["sig"].as_str()?)
}
