//! Verifies `cosign` signatures, with a key pair or keyless. No transparency log or other service is contacted.
//!
//! This module checks that a signature in each of cosign's formats is about the component. Its submodules check who
//! signed it.

mod crypto;
mod identity;
mod key;
mod keyless;
mod legacy;
mod trusted_root;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use wasched_sandbox::digest;

pub use self::identity::{Identity, Subject};
pub use self::key::SigningKey;
use self::keyless::KeylessSignature;
pub use self::keyless::MAX_SIGNATURE_BYTES;
pub use self::trusted_root::TrustedRoot;
use crate::problems::cut;

/// Outside registries, a signature has the component's file name, URL or key with this suffix.
pub const SIGNATURE_SUFFIX: &str = ".sig";
/// The predicate type that tells a signature's bundle from an attestation's.
pub const SIGNATURE_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
/// A reason may quote the signature, which anybody may have written.
const MAX_REASON_BYTES: usize = 600;

/// The keys and identities that may sign a policy's component. If there are none, no signature is needed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signers {
    pub keys: Arc<[SigningKey]>,
    pub identities: Arc<[Identity]>,
    /// This is set if and only if there are identities.
    pub root: Option<Arc<TrustedRoot>>,
}

/// A signature was not accepted. For a keyless signature, this holds the reason.
#[derive(Debug, Default)]
pub struct InvalidSignature(Option<String>);

impl InvalidSignature {
    fn because(reason: &str) -> Self {
        Self(Some(cut(reason, MAX_REASON_BYTES)))
    }

    /// Returns `self` if it has a reason, and otherwise `other`.
    pub fn or(self, other: Self) -> Self {
        Self(self.0.or(other.0))
    }
}

/// The methods that check a signature return its signer, in the form that [`Signers::include`] takes.
impl Signers {
    pub fn are_required(&self) -> bool {
        !self.keys.is_empty() || !self.identities.is_empty()
    }

    /// Whether a signature that was accepted earlier, perhaps under other settings, would be accepted now.
    pub fn include(&self, signer: &str) -> bool {
        let is_listed = |root: &Arc<TrustedRoot>| {
            KeylessSignature::from_record(signer, root).is_some_and(|signature| self.lists(&signature))
        };
        self.keys.iter().any(|key| key.fingerprint == signer) || self.root.as_ref().is_some_and(is_listed)
    }

    /// Ends a sentence such as "the signature is not".
    pub fn describe_required(&self, invalid: &InvalidSignature) -> String {
        let signer = if self.identities.is_empty() { "a key" } else { "a signer" };
        let reason = invalid.0.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        format!("a valid one by {signer} that the administrator lists{reason}")
    }

    /// Verifies what `cosign sign-blob` writes: a bundle, or a bare signature.
    pub fn verify_blob(&self, wasm: &[u8], file: &[u8]) -> Result<String, InvalidSignature> {
        let Ok(written) = serde_json::from_slice::<Value>(file) else {
            let signature = str::from_utf8(file).unwrap_or_default();
            return key::signer(&self.keys, wasm, signature).ok_or_else(InvalidSignature::default);
        };
        let signature = written["messageSignature"]["signature"].as_str().or(written["base64Signature"].as_str());
        if let Some(signer) = signature.and_then(|signature| key::signer(&self.keys, wasm, signature)) {
            return Ok(signer);
        }
        // A DSSE envelope holds an attestation, such as a failed security scan, which must not count as approval.
        if signature.is_none() || written.get("dsseEnvelope").is_some() {
            return Err(InvalidSignature::default());
        }
        let artifact = digest(wasm);
        self.verify_keyless(legacy::bundle_of_blob(&written, &artifact).unwrap_or(written), &artifact)
    }

    /// Verifies the payload that cosign 2 attaches to the manifest with this digest. `annotations` are its layer's.
    pub fn verify_payload(
        &self,
        manifest: &str,
        payload: &[u8],
        annotations: &Value,
    ) -> Result<String, InvalidSignature> {
        let claim = &serde_json::from_slice::<Value>(payload).unwrap_or_default()["critical"];
        if claim["type"] != "cosign container image signature" || claim["image"]["docker-manifest-digest"] != manifest {
            return Err(InvalidSignature::default());
        }
        let signature = annotations["dev.cosignproject.cosign/signature"].as_str().unwrap_or_default();
        if let Some(signer) = key::signer(&self.keys, payload, signature) {
            return Ok(signer);
        }
        let artifact = digest(payload);
        self.verify_keyless(legacy::bundle_of_layer(signature, annotations, &artifact).unwrap_or_default(), &artifact)
    }

    /// Verifies the Sigstore bundle that cosign 3 attaches to the manifest with this digest.
    pub fn verify_bundle(&self, manifest: &str, bundle: &[u8]) -> Result<String, InvalidSignature> {
        const IN_TOTO: &str = "application/vnd.in-toto+json";
        let bundle: Value = serde_json::from_slice(bundle).unwrap_or_default();
        let envelope = &bundle["dsseEnvelope"];
        let payload = BASE64_STANDARD.decode(envelope["payload"].as_str().unwrap_or_default()).unwrap_or_default();
        if !is_signature_of(manifest, &payload) {
            return Err(InvalidSignature::default());
        }
        let message = [format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), payload.len()).as_bytes(), &payload].concat();
        let signature = envelope["signatures"][0]["sig"].as_str().unwrap_or_default();
        match key::signer(&self.keys, &message, signature) {
            Some(signer) => Ok(signer),
            // If the bundle also has a message signature, the library might verify that instead of the envelope.
            None if bundle.get("messageSignature").is_some() => Err(InvalidSignature::default()),
            None => self.verify_keyless(bundle, manifest),
        }
    }

    fn verify_keyless(&self, bundle: Value, artifact: &str) -> Result<String, InvalidSignature> {
        let material = &bundle["verificationMaterial"];
        let has_certificate = material.get("certificate").or(material.get("x509CertificateChain")).is_some();
        let root = self.root.as_ref().filter(|_| has_certificate).ok_or_else(InvalidSignature::default)?;
        let signature =
            KeylessSignature::verify(bundle, artifact, root).map_err(|why| InvalidSignature::because(&why))?;
        if !self.lists(&signature) {
            let KeylessSignature { identity, issuer, .. } = signature;
            return Err(InvalidSignature::because(&format!("it is by {identity:?} of the issuer {issuer:?}")));
        }
        Ok(signature.record())
    }

    fn lists(&self, signature: &KeylessSignature) -> bool {
        self.identities.iter().any(|listed| listed.matches(&signature.issuer, &signature.identity))
    }
}

/// Whether an in-toto statement is a signature of `manifest`. A trusted signer may also make attestations, such as a
/// failed security scan, and those do not count.
fn is_signature_of(manifest: &str, statement: &[u8]) -> bool {
    let statement: Value = serde_json::from_slice(statement).unwrap_or_default();
    let names_it = |subject: &Value| subject["digest"]["sha256"] == manifest.trim_start_matches("sha256:");
    statement["predicateType"] == SIGNATURE_PREDICATE
        && statement["subject"].as_array().is_some_and(|subjects| subjects.iter().any(names_it))
}
