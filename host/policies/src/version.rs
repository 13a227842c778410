//! One loaded version of a policy, and the names by which it can be found again.

use std::sync::Arc;

use wasched_engine::Policy;
use wasched_sandbox::digest;

use crate::object::Declared;
use crate::oci::Reference;
use crate::source::Source;

/// A policy that is ready for use, with the object that it was made from.
#[derive(Clone)]
pub struct Version {
    /// Without a candidate: see [`Declared::stable`] and [`Declared::candidate`].
    pub declared: Declared,
    pub policy: Arc<Policy>,
    /// As in [`Fetched`](crate::fetch::Fetched).
    pub signer: Option<String>,
    /// The digest of its manifest, if it came from a registry.
    pub manifest: Option<String>,
    /// As [`Declared::revision`] gives it.
    pub revision: String,
}

impl Declared {
    /// A short name for this spec with the component that has this digest. It is the same in every replica.
    pub fn revision(&self, component: &str) -> String {
        // A built-in plugin changes with wasched, and the policy stays the same.
        let component = if self.is_builtin() { "" } else { component };
        digest(format!("{component} {}", self.body["spec"]).as_bytes())["sha256:".len()..][..12].to_owned()
    }

    /// The source in full, with a tag replaced by the digest of the manifest that it led to. A URL's query is left out,
    /// as it may hold a token.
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

    /// The same policy, for which only the component with this digest will do. `reference` replaces a tag.
    pub fn pinned(&self, component: &str, reference: Option<&str>) -> Self {
        let mut pinned = self.clone();
        if let Some(spec) = pinned.body.get_mut("spec").and_then(|spec| spec.as_object_mut())
            && !self.is_builtin()
        {
            spec.insert("digest".into(), component.into());
            spec.extend(reference.filter(|text| text.starts_with("oci://")).map(|text| ("source".into(), text.into())));
        }
        pinned
    }

    pub fn is_builtin(&self) -> bool {
        matches!(self.source(), Ok(Source::Builtin(_)))
    }
}
