//! Reads policy objects, fetches their components, and holds tenants to the administrator's limits.
//!
//! ```text
//! object -> Declared -> Admitted (well formed, and allowed) -> fetched and verified -> compiled -> validated -> Policy
//! ```
//!
//! Offline commands take these steps once, with [`PolicyLoader::load_all`]. A running scheduler takes them whenever a
//! policy changes, away from the scheduling thread: see [`LiveOptions::start`].
//!
//! A *version* is one spec with one component. A version that cannot be loaded is *refused*, and the last good version
//! then stays *in force*. A version in force is *enforced* unless it is a shadow.

mod admission;
mod candidate;
mod cluster;
mod config_map;
mod fetch;
mod field;
mod files;
mod in_force;
mod live;
mod load;
mod lookup;
mod object;
mod oci;
mod pod_selector;
mod problems;
mod quota;
mod readiness;
mod refusal;
mod reported;
mod settings;
mod signature;
mod source;
mod spec;
mod version;
mod web;

pub use cluster::cluster_documents;
pub use config_map::{ConfigMapLocation, PushError, Pushed, push_config_map, read_config_map};
pub use fetch::signature_path;
pub use files::read_directory;
pub use in_force::load_in_force;
pub use live::LiveOptions;
pub use load::PolicyLoader;
pub use lookup::Lookup;
pub use oci::{Reference, pull, push};
pub use refusal::LoadRefusal;
pub use settings::{Settings, TenantLimits};
