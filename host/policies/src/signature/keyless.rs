//! Verifies a Sigstore bundle against a trusted root, and keeps a record of it.
//!
//! `sigstore-verify` checks that a log's signed entry timestamp or an RFC 3161 timestamp proves when this very
//! signature existed, that the certificate was then valid for code signing under one of the root's authorities, and
//! that its key signed the artifact's digest.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sigstore_verify::types::{Bundle, Sha256Hash};

use super::TrustedRoot;

/// The size limit on a signature of any form. A keyless bundle is the largest, with its certificates and log entries.
pub const MAX_SIGNATURE_BYTES: usize = 64 << 10;
/// Each log entry, timestamp and certificate costs signature checks. cosign writes one, or a chain of three.
const MAX_LIST_ITEMS: usize = 4;
const LISTS: [&str; 3] =
    ["/tlogEntries", "/timestampVerificationData/rfc3161Timestamps", "/x509CertificateChain/certificates"];

/// A verified signature. The caller still has to check that the settings list its signer.
#[derive(Serialize, Deserialize)]
pub struct KeylessSignature {
    pub issuer: String,
    pub identity: String,
    /// The digest of the root that it was verified against.
    root: String,
    /// The digest of the signed artifact. With the bundle, that is enough to verify the signature against a later root.
    artifact: String,
    bundle: Value,
}

impl KeylessSignature {
    /// Verifies a bundle for `artifact`, which is a digest such as `sha256:...`. The error may quote the bundle.
    pub fn verify(bundle: Value, artifact: &str, root: &TrustedRoot) -> Result<Self, String> {
        check_size(&bundle)?;
        let parsed = Bundle::deserialize(&bundle).map_err(|error| format!("it is not a Sigstore bundle: {error}"))?;
        let hash = Sha256Hash::from_hex(artifact.trim_start_matches("sha256:")).map_err(|error| error.to_string())?;
        let verified = root.verifier.verify(hash, &parsed, &root.policy).map_err(|error| error.to_string())?;
        Ok(Self {
            issuer: verified.issuer().ok_or("its certificate names no issuer")?.to_owned(),
            identity: verified.identity().ok_or("its certificate names no email address or URI")?.as_str().to_owned(),
            root: root.digest.clone(),
            artifact: artifact.to_owned(),
            bundle,
        })
    }

    /// Serialises the signature as one line of JSON, which cannot be mistaken for a key's fingerprint.
    pub fn record(&self) -> String {
        serde_json::to_string(self).expect("texts and JSON values can be written as JSON")
    }

    /// Parses a [`record`](Self::record), and verifies it again if `root` has changed. Sigstore's root changes whenever
    /// a key is rotated, and that must not cost a policy its last good version.
    pub fn from_record(record: &str, root: &TrustedRoot) -> Option<Self> {
        let recorded: Self = serde_json::from_str(record).ok()?;
        if recorded.root == root.digest {
            return Some(recorded);
        }
        Self::verify(recorded.bundle, &recorded.artifact, root).ok()
    }
}

fn check_size(bundle: &Value) -> Result<(), String> {
    if bundle.to_string().len() > MAX_SIGNATURE_BYTES {
        return Err(format!("it has more than {} KiB", MAX_SIGNATURE_BYTES >> 10));
    }
    let mut lists = LISTS.iter().filter_map(|pointer| bundle["verificationMaterial"].pointer(pointer)?.as_array());
    if lists.any(|list| list.len() > MAX_LIST_ITEMS) {
        return Err(format!("it has more than {MAX_LIST_ITEMS} log entries, timestamps or certificates"));
    }
    Ok(())
}
