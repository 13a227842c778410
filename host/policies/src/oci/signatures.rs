//! Finds an artifact's signatures in the places where cosign puts them.

use serde_json::Value;

use super::Registry;
use super::registry::MAX_DOCUMENT_BYTES;
use crate::refusal::{Reason, Refusal};
use crate::signature::{SigningKey, bundle_signer, payload_signer};
use crate::source::is_digest;

/// Whoever can push to a repository can attach anything to an artifact, so only this many of each sort are looked at.
const MAX_ATTACHMENTS: usize = 32;

impl Registry {
    /// The fingerprint of a listed key that has signed the manifest with this digest.
    pub async fn signer(&mut self, digest: &str, keys: &[SigningKey]) -> Result<String, Refusal> {
        let (tag, mut is_signed) = (format!("manifests/{}", digest.replace(':', "-")), false);

        // A registry without the referrers API has the same list under a tag. Some refuse that API with other than 404.
        let referrers = match self.document(&format!("referrers/{digest}")).await {
            Ok(Some(index)) => Some(index),
            _ => self.document(&tag).await?,
        };
        for referrer in entries(referrers, "manifests") {
            let Some(referrer) = referrer["digest"].as_str().filter(|text| is_digest(text)) else { continue };
            let layers = entries(self.document(&format!("manifests/{referrer}")).await?, "layers");
            let is_bundle = |layer: &&Value| {
                layer["mediaType"].as_str().is_some_and(|kind| kind.starts_with("application/vnd.dev.sigstore.bundle"))
            };
            if let Some(bundle) = self.attachment(layers.iter().find(is_bundle)).await? {
                is_signed = true;
                if let Some(signer) = bundle_signer(keys, digest, &bundle) {
                    return Ok(signer);
                }
            }
        }

        for layer in entries(self.document(&format!("{tag}.sig")).await?, "layers") {
            let signature = layer["annotations"]["dev.cosignproject.cosign/signature"].as_str().unwrap_or_default();
            is_signed = true;
            let payload = self.attachment(Some(&layer)).await?.unwrap_or_default();
            if let Some(signer) = payload_signer(keys, digest, &payload, signature) {
                return Ok(signer);
            }
        }
        Err(Reason::Unverified.of_source(match is_signed {
            true => format!("no signature of {digest} is a valid one by a key that the administrator lists"),
            false => format!("{digest} is not signed, and the administrator requires a signature"),
        }))
    }

    /// One that is too large, such as a signed bill of materials, or damaged does not hide the others.
    async fn attachment(&mut self, layer: Option<&Value>) -> Result<Option<Vec<u8>>, Refusal> {
        let Some(layer) = layer else { return Ok(None) };
        match self.blob(layer, "a signature", MAX_DOCUMENT_BYTES).await {
            Err(refusal) if matches!(refusal.reason, Reason::InvalidComponent | Reason::Unverified) => Ok(None),
            fetched => fetched.map(Some),
        }
    }
}

fn entries(document: Option<(Value, String)>, field: &str) -> Vec<Value> {
    let list = document.as_ref().and_then(|(document, _)| document[field].as_array());
    list.into_iter().flatten().take(MAX_ATTACHMENTS).cloned().collect()
}
