//! A loaded version of a policy.

use std::sync::Arc;

use wasched_engine::Policy;

use crate::object::Declared;

/// A policy that is ready for use, with the object that it was made from.
#[derive(Clone)]
pub struct Version {
    /// The object, with no `spec.candidate`: see [`Declared::stable`] and [`read_candidate`](crate::candidate::read_candidate).
    pub declared: Declared,
    pub policy: Arc<Policy>,
    /// The signer that was verified when the component was [`Fetched`](crate::fetch::Fetched).
    pub signer: Option<String>,
    /// The digest of the OCI manifest, if the component came from a registry.
    pub manifest: Option<String>,
    /// The result of [`Declared::revision`].
    pub revision: String,
}
