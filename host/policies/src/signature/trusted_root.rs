//! Parses Sigstore's `trusted_root.json`, which lists the trusted certificate authorities, logs and timestamp
//! authorities.
//!
//! A signature needs an entry in one of the root's `tlogs`, and a receipt from one of its `ctlogs`, if it has any.

use std::fmt;

use serde_json::Value;
use sigstore_verify::{VerificationPolicy, Verifier, trust_root};

use super::crypto;

const MEDIA_TYPE: &str = "application/vnd.dev.sigstore.trustedroot";

pub struct TrustedRoot {
    /// The digest of the parsed JSON, so that whitespace does not make another root.
    pub(super) digest: String,
    pub(super) verifier: Verifier,
    /// This accepts any identity. The caller compares the identity with those in the settings.
    pub(super) policy: VerificationPolicy,
}

impl TrustedRoot {
    /// Takes the file's text, or its contents as a map.
    pub fn read(written: &Value) -> Result<Self, String> {
        const RULE: &str = "must be the text of Sigstore's trusted_root.json";
        let mut document = match written {
            Value::String(text) => serde_json::from_str(text).map_err(|error| format!("{RULE}: {error}"))?,
            other => other.clone(),
        };
        if !document["mediaType"].as_str().is_some_and(|name| name.starts_with(MEDIA_TYPE)) {
            return Err(format!("{RULE}, whose mediaType starts with {MEDIA_TYPE}"));
        }
        fill_in_addresses(&mut document);
        let digest = wasched_sandbox::digest(document.to_string().as_bytes());
        let root: trust_root::TrustedRoot =
            serde_json::from_value(document).map_err(|error| format!("{RULE}: {error}"))?;
        if root.certificate_authorities.is_empty() {
            return Err("has no certificateAuthorities".into());
        }
        if root.tlogs.is_empty() && root.timestamp_authorities.is_empty() {
            return Err("has neither tlogs nor timestampAuthorities, so nothing could prove a signature's time".into());
        }
        crypto::install();
        let verifier = Verifier::new(&root).map_err(|error| format!("cannot be used: {error}"))?;

        // A private instance may run without either sort of log. A proven time is needed in any case.
        let mut policy = VerificationPolicy::any_identity();
        if root.tlogs.is_empty() {
            policy = policy.skip_tlog_unsafe();
        }
        if root.ctlogs.is_empty() {
            policy = policy.skip_sct();
        }
        Ok(Self { digest, verifier, policy })
    }
}

/// `cosign trusted-root create` leaves out the addresses that it is not given, and the library's parser wants them.
fn fill_in_addresses(document: &mut Value) {
    for (list, field) in [("certificateAuthorities", "uri"), ("tlogs", "baseUrl"), ("ctlogs", "baseUrl")] {
        let services = document.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for service in services.filter_map(Value::as_object_mut) {
            service.entry(field).or_insert("".into());
        }
    }
}

impl PartialEq for TrustedRoot {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl fmt::Debug for TrustedRoot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TrustedRoot").field(&self.digest).finish()
    }
}
