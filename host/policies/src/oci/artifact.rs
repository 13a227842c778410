//! Pushes and pulls artifacts in the CNCF wasm layout: a configuration, and one layer that is the component.

use serde_json::{Value, json};
use wasched_sandbox::{MAX_COMPONENT_BYTES, digest};

use super::registry::{MANIFEST, check_digest};
use super::{Credentials, ManifestCache, Reference, Registry};
use crate::refusal::{LoadRefusal, Reason};
use crate::web::AllowedHosts;

const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const LAYER: &str = "application/wasm";

/// The descriptor of the artifact's component, and the digest of its manifest.
pub async fn resolve(registry: &mut Registry, reference: &Reference) -> Result<(Value, String), LoadRefusal> {
    let found = registry.manifest(reference.version()).await?;
    let (manifest, found) = found.ok_or_else(|| Reason::Unavailable.at_source("the registry has no such artifact"))?;
    check_digest("the manifest", &found, reference.digest.as_ref().unwrap_or(&found))?;
    let layers = manifest["layers"].as_array().map_or(&[][..], Vec::as_slice);
    let of_wasm: Vec<&Value> = layers.iter().filter(|layer| layer["mediaType"] == LAYER).collect();
    match (&of_wasm[..], layers) {
        // `oras push` labels a file as a tar archive unless it is told otherwise.
        (&[layer], _) | ([], [layer]) => Ok((layer.clone(), found)),
        _ => Err(Reason::InvalidComponent.at_source(format!("the artifact must have one layer of type {LAYER}"))),
    }
}

fn as_user(reference: &Reference, actions: &str, plain_http: bool) -> Result<Registry, LoadRefusal> {
    let credentials = Credentials::of_user(reference).map_err(|text| Reason::Unavailable.at_source(text))?;
    let plain_http = plain_http.then(|| reference.host.clone()).into_iter().collect();
    Registry::new(reference, actions, credentials, AllowedHosts { plain_http, only: None }, ManifestCache::default())
}

/// Downloads a component with the user's Docker login. Returns it with its reference by digest.
pub async fn pull(reference: &Reference, plain_http: bool) -> Result<(Vec<u8>, Reference), LoadRefusal> {
    let mut registry = as_user(reference, "pull", plain_http)?;
    let (layer, digest) = resolve(&mut registry, reference).await?;
    let wasm = registry.blob(&layer, "the component", MAX_COMPONENT_BYTES).await?;
    if !wasm.starts_with(b"\0asm") {
        return Err(Reason::InvalidComponent.at_source("the artifact is not WebAssembly"));
    }
    Ok((wasm, Reference { tag: None, digest: Some(digest), ..reference.clone() }))
}

/// Uploads a component with the user's Docker login, and returns its reference by digest.
///
/// Nothing in the artifact depends on when or where it is made, so the same bytes keep their digest and signatures.
pub async fn push(
    reference: &Reference,
    plain_http: bool,
    wasm: &[u8],
    imports: &[String],
    exports: &[String],
) -> Result<Reference, LoadRefusal> {
    let config = json!({
        "created": "1970-01-01T00:00:00Z",
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [digest(wasm)],
        "component": {"imports": imports, "exports": exports},
    });
    let config = config.to_string().into_bytes();
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": {"mediaType": CONFIG, "digest": digest(&config), "size": config.len()},
        "layers": [{
            "mediaType": LAYER,
            "digest": digest(wasm),
            "size": wasm.len(),
            // The name under which `oras pull` saves it.
            "annotations": {"org.opencontainers.image.title": format!("{}.wasm", reference.name())},
        }],
    });
    let manifest = manifest.to_string().into_bytes();
    let mut registry = as_user(reference, "pull,push", plain_http)?;
    registry.put_blob(wasm).await?;
    registry.put_blob(&config).await?;
    registry.put_manifest(reference.version(), &manifest).await?;
    Ok(Reference { tag: None, digest: Some(digest(&manifest)), ..reference.clone() })
}
