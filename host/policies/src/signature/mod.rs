//! Signatures as `cosign` makes them, with a key pair or keyless. No transparency log or other service is consulted.
//!
//! This module knows what each of cosign's formats must say about a component. Its submodules check who said it.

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

/// What tells the bundle of a signature from that of an attestation.
pub const SIGNATURE_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
/// A reason may quote the signature, which anybody may have written.
const MAX_REASON_BYTES: usize = 600;

/// Those whose signature lets a policy have a component. If there are none, it needs no signature.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signers {
    pub keys: Arc<[SigningKey]>,
    pub identities: Arc<[Identity]>,
    /// There if and only if there are identities.
    pub root: Option<Arc<TrustedRoot>>,
}

/// A signature does not count. For a keyless one, this says why.
#[derive(Debug, Default)]
pub struct Rejection(Option<String>);

impl Rejection {
    fn because(reason: &str) -> Self {
        Self(Some(cut(reason, MAX_REASON_BYTES)))
    }

    /// Of two, the first that has a reason.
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
    pub fn wanted(&self, rejection: &Rejection) -> String {
        let signer = if self.identities.is_empty() { "a key" } else { "a signer" };
        let reason = rejection.0.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        format!("a valid one by {signer} that the administrator lists{reason}")
    }

    /// For what `cosign sign-blob` writes: a bundle, or a bare signature.
    pub fn of_blob(&self, wasm: &[u8], proof: &[u8]) -> Result<String, Rejection> {
        let Ok(written) = serde_json::from_slice::<Value>(proof) else {
            let signature = str::from_utf8(proof).unwrap_or_default();
            return key::signer(&self.keys, wasm, signature).ok_or_else(Rejection::default);
        };
        let signature = written["messageSignature"]["signature"].as_str().or(written["base64Signature"].as_str());
        if let Some(signer) = signature.and_then(|signature| key::signer(&self.keys, wasm, signature)) {
            return Ok(signer);
        }
        // An envelope holds a statement about the component, such as a scan that found it wanting.
        if signature.is_none() || written.get("dsseEnvelope").is_some() {
            return Err(Rejection::default());
        }
        let artifact = digest(wasm);
        self.of_keyless(legacy::of_blob(&written, &artifact).unwrap_or(written), &artifact)
    }

    /// For the signed payload that cosign 2 attaches to the manifest with this digest, and its layer's annotations.
    pub fn of_payload(&self, manifest: &str, payload: &[u8], annotations: &Value) -> Result<String, Rejection> {
        let claim = &serde_json::from_slice::<Value>(payload).unwrap_or_default()["critical"];
        if claim["type"] != "cosign container image signature" || claim["image"]["docker-manifest-digest"] != manifest {
            return Err(Rejection::default());
        }
        let signature = annotations["dev.cosignproject.cosign/signature"].as_str().unwrap_or_default();
        if let Some(signer) = key::signer(&self.keys, payload, signature) {
            return Ok(signer);
        }
        let artifact = digest(payload);
        self.of_keyless(legacy::of_layer(signature, annotations, &artifact).unwrap_or_default(), &artifact)
    }

    /// For the Sigstore bundle that cosign 3 attaches to the manifest with this digest.
    pub fn of_bundle(&self, manifest: &str, bundle: &[u8]) -> Result<String, Rejection> {
        const IN_TOTO: &str = "application/vnd.in-toto+json";
        let bundle: Value = serde_json::from_slice(bundle).unwrap_or_default();
        let envelope = &bundle["dsseEnvelope"];
        let payload = BASE64_STANDARD.decode(envelope["payload"].as_str().unwrap_or_default()).unwrap_or_default();
        if !is_signature_of(manifest, &payload) {
            return Err(Rejection::default());
        }
        let message = [format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), payload.len()).as_bytes(), &payload].concat();
        let signature = envelope["signatures"][0]["sig"].as_str().unwrap_or_default();
        match key::signer(&self.keys, &message, signature) {
            Some(signer) => Ok(signer),
            // With both, what is verified might not be the envelope that was just read.
            None if bundle.get("messageSignature").is_some() => Err(Rejection::default()),
            None => self.of_keyless(bundle, manifest),
        }
    }

    fn of_keyless(&self, bundle: Value, artifact: &str) -> Result<String, Rejection> {
        let material = &bundle["verificationMaterial"];
        let has_certificate = material.get("certificate").or(material.get("x509CertificateChain")).is_some();
        let root = self.root.as_ref().filter(|_| has_certificate).ok_or_else(Rejection::default)?;
        let signature = KeylessSignature::verify(bundle, artifact, root).map_err(|why| Rejection::because(&why))?;
        if !self.lists(&signature) {
            let KeylessSignature { identity, issuer, .. } = signature;
            return Err(Rejection::because(&format!("it is by {identity:?} of the issuer {issuer:?}")));
        }
        Ok(signature.record())
    }

    fn lists(&self, signature: &KeylessSignature) -> bool {
        self.identities.iter().any(|listed| listed.matches(&signature.issuer, &signature.identity))
    }
}

/// The same signer may make other statements about an artifact, such as a scan that found it wanting.
fn is_signature_of(manifest: &str, statement: &[u8]) -> bool {
    let statement: Value = serde_json::from_slice(statement).unwrap_or_default();
    let names_it = |subject: &Value| subject["digest"]["sha256"] == manifest.trim_start_matches("sha256:");
    statement["predicateType"] == SIGNATURE_PREDICATE
        && statement["subject"].as_array().is_some_and(|subjects| subjects.iter().any(names_it))
}
