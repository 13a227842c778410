//! Pushes and pulls components as OCI artifacts.
//!
//! The few requests are made here and not by a library, because a tenant's registry must not be able to send us
//! elsewhere: each redirect and token realm is checked before it is followed.

mod artifact;
mod credentials;
mod manifests;
mod reference;
mod registry;
mod signatures;

pub use artifact::{pull, push, resolve};
pub use credentials::Credentials;
pub use manifests::ManifestCache;
pub use reference::{Reference, is_digest, is_host, is_repository};
pub use registry::Registry;
pub use signatures::find_signer;
