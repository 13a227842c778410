//! A loaded version of a policy, and the revision and reference that identify it.

use std::sync::Arc;

use wasched_engine::Policy;
use wasched_sandbox::digest;

use crate::object::Declared;
use crate::oci::Reference;
use crate::source::Source;

/// A policy that is ready for use, with the object that it was made from.
#[derive(Clone)]
pub struct Version {
    /// The object, with no `spec.candidate`: see [`Declared::stable`] and [`Declared::candidate`].
    pub declared: Declared,
    pub policy: Arc<Policy>,
    /// The signer that was verified when the component was [`Fetched`](crate::fetch::Fetched).
    pub signer: Option<String>,
    /// The digest of the OCI manifest, if the component came from a registry.
    pub manifest: Option<String>,
    /// The result of [`Declared::revision`].
    pub revision: String,
}

impl Declared {
    /// A short hash of the spec and of `component`, which is a digest. Every replica computes the same one.
    pub fn revision(&self, component: &str) -> String {
        // A built-in plugin's digest changes with each release of wasched, which must not make a new revision.
        let component = if self.is_builtin() { "" } else { component };
        let hash = digest(format!("{component} {}", self.body["spec"]).as_bytes());
        hash["sha256:".len()..][..12].to_owned()
    }

    /// The source in full, with a tag pinned to the digest `manifest`. A URL's query is left out, as it may hold a
    /// token.
    pub fn reference(&self, manifest: Option<&str>) -> Option<String> {
        Some(match self.source().ok()? {
            Source::Oci(reference) if reference.is_pinned() => reference.to_string(),
            Source::Oci(reference) => Reference { digest: manifest.map(str::to_owned), ..reference }.to_string(),
            Source::ConfigMap(object, key) => format!("configmap://{object}/{key}"),
            Source::Builtin(name) => format!("builtin://{name}"),
            Source::File(path) => path.display().to_string(),
            Source::Https(url) => url.as_str().split(['?', '#']).next()?.to_owned(),
        })
    }

    /// A copy of the policy that accepts only the component with the digest `component`. An OCI `reference` replaces
    /// the source, whose tag may have moved.
    pub fn pinned(&self, component: &str, reference: Option<&str>) -> Self {
        let mut pinned = self.clone();
        if let Some(spec) = pinned.body.get_mut("spec").and_then(|spec| spec.as_object_mut())
            && !self.is_builtin()
        {
            spec.insert("digest".into(), component.into());
            if let Some(reference) = reference.filter(|text| text.starts_with("oci://")) {
                spec.insert("source".into(), reference.into());
            }
        }
        pinned
    }

    pub fn is_builtin(&self) -> bool {
        matches!(self.source(), Ok(Source::Builtin(_)))
    }
}
