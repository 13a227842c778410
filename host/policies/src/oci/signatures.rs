//! Finds an artifact's signatures in the places where cosign puts them.

use serde_json::Value;

use super::Registry;
use super::reference::is_digest;
use super::registry::MAX_DOCUMENT_BYTES;
use crate::refusal::{Reason, Refusal};
use crate::signature::{Rejection, SIGNATURE_PREDICATE, Signers};

/// Whoever can push to a repository can attach anything to an artifact, so only this many of each sort are looked at.
const MAX_ATTACHMENTS: usize = 32;

impl Registry {
    /// The listed signer that has signed the manifest with this digest, as in `Fetched`.
    pub async fn signer(&mut self, digest: &str, signers: &Signers) -> Result<String, Refusal> {
        let tag = digest.replace(':', "-");
        let mut is_signed = false;
        let mut rejection = Rejection::default();

        // Where the list cannot be had, a signature may still be found under a tag. But "not signed" would be a guess.
        let listed = self.referrers(digest).await;
        let list_failure = listed.as_ref().err().map(|refusal| Reason::Unavailable.because(refusal.problem.clone()));
        let mut referrers = match listed {
            Ok(Some(referrers)) => referrers,
            // A registry without the referrers API has the same list under a tag.
            _ => entries(self.manifest(&tag).await?, "manifests"),
        };
        referrers.sort_by_key(|referrer| {
            let is_signature = referrer["annotations"]["dev.sigstore.bundle.predicateType"] == SIGNATURE_PREDICATE;
            (!is_signature, !is_bundle(&referrer["artifactType"]))
        });
        for referrer in referrers.iter().take(MAX_ATTACHMENTS) {
            let Some(referrer) = referrer["digest"].as_str().filter(|text| is_digest(text)) else { continue };
            let layers = entries(self.manifest(referrer).await?, "layers");
            if let Some(bundle) = self.attachment(layers.iter().find(|layer| is_bundle(&layer["mediaType"]))).await? {
                is_signed = true;
                match signers.of_bundle(digest, &bundle) {
                    Ok(signer) => return Ok(signer),
                    Err(next) => rejection = rejection.or(next),
                }
            }
        }

        let layers = entries(self.manifest(&format!("{tag}.sig")).await?, "layers");
        for layer in layers.iter().take(MAX_ATTACHMENTS) {
            is_signed = true;
            let payload = self.attachment(Some(layer)).await?.unwrap_or_default();
            match signers.of_payload(digest, &payload, &layer["annotations"]) {
                Ok(signer) => return Ok(signer),
                Err(next) => rejection = rejection.or(next),
            }
        }

        let valid = signers.wanted(&rejection);
        let text = if referrers.len().max(layers.len()) > MAX_ATTACHMENTS {
            format!("only {MAX_ATTACHMENTS} attachments of {digest} are looked at, and no signature there is {valid}")
        } else if is_signed {
            format!("no signature of {digest} is {valid}")
        } else {
            format!("{digest} is not signed, and the administrator requires a signature")
        };
        Err(list_failure.unwrap_or_else(|| Reason::Unverified.of_source(text)))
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
    list.into_iter().flatten().cloned().collect()
}

fn is_bundle(media_type: &Value) -> bool {
    media_type.as_str().is_some_and(|name| name.starts_with("application/vnd.dev.sigstore.bundle"))
}
