//! Gets a component's bytes, and checks them against their digest and signature.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::StatusCode;
use wasched_manifests::Problem;
use wasched_sandbox::{MAX_COMPONENT_BYTES, digest};

use crate::admission::Admitted;
use crate::config_map::{ConfigMapLocation, read_config_map};
use crate::lookup::Lookup;
use crate::oci::{ManifestCache, Registry, find_signer, resolve};
use crate::refusal::{LoadRefusal, Reason};
use crate::settings::Settings;
use crate::signature::{MAX_SIGNATURE_BYTES, SIGNATURE_SUFFIX};
use crate::source::Source;
use crate::web;

/// The timeout for all the requests of one fetch together.
const FETCH_TIMEOUT: Duration = Duration::from_secs(120);

/// A component whose digest and signature have been checked, where those are required.
pub struct Fetched {
    pub wasm: Vec<u8>,
    /// The signer, if signatures are required: a key's fingerprint, or some kilobytes of JSON for a keyless signature.
    /// It is meant for `Settings::trusts`, not for display.
    pub signer: Option<String>,
    /// The digest of the OCI manifest, if the component came from a registry.
    pub manifest: Option<String>,
}

impl Fetched {
    /// A built-in plugin is as trustworthy as the program that holds it, so it needs no signature.
    pub fn builtin(name: &str) -> Self {
        let builtin = wasched_builtins::find(name).expect("a source names only plugins that are built in");
        Self { wasm: builtin.wasm.to_vec(), signer: None, manifest: None }
    }
}

/// Where the signature of the component at `path` is.
pub fn signature_path(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(SIGNATURE_SUFFIX);
    name.into()
}

/// Fetches and verifies a component. Policies share no downloads, so knowing a digest does not give a tenant what
/// another has fetched.
pub(crate) async fn fetch(
    settings: &Settings,
    lookup: &Lookup,
    policy: &Admitted,
    manifests: &ManifestCache,
) -> Result<Fetched, LoadRefusal> {
    let timed_out = |_| Reason::Unavailable.at_source(format!("fetching it takes more than {FETCH_TIMEOUT:?}"));
    let fetched = tokio::time::timeout(FETCH_TIMEOUT, fetch_signed(settings, lookup, policy, manifests))
        .await
        .map_err(timed_out)??;
    match policy.spec.digest.as_ref().map(|wanted| (wanted, digest(&fetched.wasm))) {
        Some((wanted, found)) if *wanted != found => {
            let text = format!("the component has been altered: its digest is {found}, not {wanted}");
            Err(Reason::Unverified.because(Problem::at("spec.digest", text)))
        }
        _ => Ok(fetched),
    }
}

async fn fetch_signed(
    settings: &Settings,
    lookup: &Lookup,
    Admitted { declared, spec, .. }: &Admitted,
    manifests: &ManifestCache,
) -> Result<Fetched, LoadRefusal> {
    let signers = settings.signers(declared);
    let is_required = signers.are_required();
    let allowed_hosts = settings.allowed_hosts(declared);
    let (wasm, signature) = match &spec.source {
        Source::Builtin(name) => return Ok(Fetched::builtin(name)),
        Source::Oci(reference) => {
            let credentials = match &spec.pull_secret {
                Some(secret) => lookup.credentials(secret, reference).await?,
                None => None,
            };
            let mut registry = Registry::new(reference, "pull", credentials, allowed_hosts, manifests.clone())?;
            let (layer, digest) = resolve(&mut registry, reference).await?;
            let signer = if is_required { Some(find_signer(&mut registry, &digest, signers).await?) } else { None };
            return Ok(Fetched {
                wasm: registry.blob(&layer, "the component", MAX_COMPONENT_BYTES).await?,
                signer,
                manifest: Some(digest),
            });
        }
        Source::File(path) => {
            let unreadable = |error| Reason::Unavailable.at_source(format!("cannot read {}: {error}", path.display()));
            let wasm = read(path.clone(), MAX_COMPONENT_BYTES).await.map_err(unreadable)?;
            (wasm, read(signature_path(path), MAX_SIGNATURE_BYTES).await.ok())
        }
        Source::ConfigMap(object, key) => {
            let location = ConfigMapLocation { object: object.clone(), key: key.clone() };
            read_config_map(&location, lookup).await?
        }
        Source::Https(url) => {
            let wasm =
                web::body(allowed_hosts.get(url, |get| get).await?, "the component", MAX_COMPONENT_BYTES).await?;
            let mut signature_url = url.clone();
            signature_url.set_path(&format!("{}{SIGNATURE_SUFFIX}", url.path()));
            let response = if is_required { Some(allowed_hosts.get(&signature_url, |get| get).await?) } else { None };
            match response.filter(|response| response.status() != StatusCode::NOT_FOUND) {
                Some(response) => (wasm, Some(web::body(response, "the signature", MAX_SIGNATURE_BYTES).await?)),
                None => (wasm, None),
            }
        }
    };
    if !is_required {
        return Ok(Fetched { wasm, signer: None, manifest: None });
    }
    let text = match signature.map(|signature| signers.verify_blob(&wasm, &signature)) {
        Some(Ok(signer)) => return Ok(Fetched { wasm, signer: Some(signer), manifest: None }),
        Some(Err(invalid)) => format!("the component's signature is not {}", signers.describe_required(&invalid)),
        None => "the component is not signed, and the administrator requires a signature beside it, as NAME.sig".into(),
    };
    Err(Reason::Unverified.at_source(text))
}

async fn read(path: PathBuf, max: usize) -> io::Result<Vec<u8>> {
    let read = move || {
        // Opening a pipe would wait for ever.
        if !std::fs::metadata(&path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        // One byte too many is enough for the sandbox to refuse it.
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(max as u64 + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    tokio::task::spawn_blocking(read).await?
}
