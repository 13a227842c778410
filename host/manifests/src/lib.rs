//! Reads manifests and dumps as people have them, and stands in for the control plane that they would be applied to.
//!
//! A [`Loader`] fills a cluster with the objects that a real one would hold:
//!
//! ```text
//! bytes -> documents and list items -> checked objects -+- with a uid: unchanged -------------+-> cluster
//!                                                       +- without: defaulted and admitted ---+
//!                                                       +- workloads: the pods that they lack +
//! ```
//!
//! Its [`ControlPlane`] then does what depends on where pods go, such as the later steps of a rollout.
//! [`read_documents`] and [`decode`] serve every other file that a user writes.

mod admit;
mod apply;
mod control_plane;
mod decode;
mod error;
mod files;
mod grants;
mod identity;
mod incomplete;
mod inventory;
mod kinds;
mod limits;
mod loader;
mod matching;
mod names;
mod operators;
mod planning;
mod read;
mod sources;
mod templates;
mod unrendered;
mod validate;
mod values;
mod warnings;
mod workloads;

pub use apply::Loaded;
pub use control_plane::{
    ControlPlane, Copies, PodCopy, RefusedObject, budget_selector, is_pinned, is_reachable, volumes_of,
    would_fail_its_job,
};
pub use decode::{UnknownField, decode};
pub use error::{InputError, Origin, Place, Problem, closest};
pub use files::manifests_under;
pub use grants::check_kinds;
pub use loader::Loader;
pub use read::{Document, parse_documents, read_documents};
pub use validate::unknown_spec_fields;
pub use workloads::{daemon_follows_to, daemon_models};
