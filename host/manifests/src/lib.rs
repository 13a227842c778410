//! Reads manifests and dumps as people have them.
//!
//! A [`Loader`] turns files into the objects that a cluster would hold once they were applied:
//!
//! ```text
//! bytes -> documents and list items -> checked objects -+- with a uid: unchanged ------------------+-> sink
//!                                                       +- without: defaulted, workloads expanded -+
//! ```
//!
//! [`read_documents`] and [`decode`] serve every other file that a user writes.

mod admit;
mod apply;
mod controllers;
mod decode;
mod error;
mod files;
mod forecast;
mod grants;
mod kinds;
mod limits;
mod loader;
mod matching;
mod names;
mod read;
mod validate;
mod values;
mod warnings;

pub use apply::Loaded;
pub use controllers::ephemeral_claims;
pub use decode::{UnknownField, decode};
pub use error::{InputError, Origin, Place, Problem, closest};
pub use files::manifests_under;
pub use grants::check_kinds;
pub use loader::{Loader, into_cluster};
pub use read::{Document, parse_documents, read_documents};
pub use validate::unknown_spec_fields;
