//! Finds an artifact's signatures in the places where cosign puts them.

use serde_json::Value;

use super::Registry;
use super::reference::is_digest;
use super::registry::MAX_DOCUMENT_BYTES;
use crate::refusal::{LoadRefusal, Reason};
use crate::signature::{InvalidSignature, SIGNATURE_PREDICATE, Signers};

/// Whoever can push to a repository can attach anything to an artifact, so only this many referrers, and this many
/// `.sig` layers, are checked.
const MAX_ATTACHMENTS: usize = 32;

/// Finds a signature by one of `signers` for the manifest `digest`. Returns the signer, in the form of
/// `Fetched::signer`.
pub async fn find_signer(registry: &mut Registry, digest: &str, signers: &Signers) -> Result<String, LoadRefusal> {
    let tag = digest.replace(':', "-");
    let mut is_signed = false;
    let mut invalid = InvalidSignature::default();

    // If the referrers cannot be listed, a signature may still be found under a tag. If none is, the error is the
    // failed list, since "not signed" would be a guess.
    let listed = registry.referrers(digest).await;
    let list_failure = listed.as_ref().err().map(|refusal| Reason::Unavailable.because(refusal.problem.clone()));
    let mut referrers = match listed {
        Ok(Some(referrers)) => referrers,
        // A registry without the referrers API has the same list under a tag.
        _ => entries(registry.manifest(&tag).await?, "manifests"),
    };
    referrers.sort_by_key(|referrer| {
        let is_signature = referrer["annotations"]["dev.sigstore.bundle.predicateType"] == SIGNATURE_PREDICATE;
        (!is_signature, !is_bundle(&referrer["artifactType"]))
    });
    for referrer in referrers.iter().take(MAX_ATTACHMENTS) {
        let Some(referrer) = referrer["digest"].as_str().filter(|text| is_digest(text)) else { continue };
        let layers = entries(registry.manifest(referrer).await?, "layers");
        if let Some(bundle) = attachment(registry, layers.iter().find(|layer| is_bundle(&layer["mediaType"]))).await? {
            is_signed = true;
            match signers.verify_bundle(digest, &bundle) {
                Ok(signer) => return Ok(signer),
                Err(next) => invalid = invalid.or(next),
            }
        }
    }

    let layers = entries(registry.manifest(&format!("{tag}.sig")).await?, "layers");
    for layer in layers.iter().take(MAX_ATTACHMENTS) {
        is_signed = true;
        let payload = attachment(registry, Some(layer)).await?.unwrap_or_default();
        match signers.verify_payload(digest, &payload, &layer["annotations"]) {
            Ok(signer) => return Ok(signer),
            Err(next) => invalid = invalid.or(next),
        }
    }

    let valid = signers.describe_required(&invalid);
    let text = if referrers.len().max(layers.len()) > MAX_ATTACHMENTS {
        format!("only {MAX_ATTACHMENTS} attachments of {digest} are looked at, and no signature there is {valid}")
    } else if is_signed {
        format!("no signature of {digest} is {valid}")
    } else {
        format!("{digest} is not signed, and the administrator requires a signature")
    };
    Err(list_failure.unwrap_or_else(|| Reason::Unverified.at_source(text)))
}

/// Downloads an attached layer. A layer that is damaged or too large, such as a bill of materials, gives `None`, so
/// that it does not hide the others.
async fn attachment(registry: &mut Registry, layer: Option<&Value>) -> Result<Option<Vec<u8>>, LoadRefusal> {
    let Some(layer) = layer else { return Ok(None) };
    match registry.blob(layer, "a signature", MAX_DOCUMENT_BYTES).await {
        Err(refusal) if matches!(refusal.reason, Reason::InvalidComponent | Reason::Unverified) => Ok(None),
        fetched => fetched.map(Some),
    }
}

fn entries(document: Option<(Value, String)>, field: &str) -> Vec<Value> {
    let list = document.as_ref().and_then(|(document, _)| document[field].as_array());
    list.into_iter().flatten().cloned().collect()
}

fn is_bundle(media_type: &Value) -> bool {
    media_type.as_str().is_some_and(|name| name.starts_with("application/vnd.dev.sigstore.bundle"))
}
