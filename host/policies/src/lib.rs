//! Policy objects, and the sources that their components come from.
//!
//! ```text
//! object -> Declared -> Admitted (well formed, and allowed) -> fetched and verified -> compiled -> validated -> Policy
//! ```
//!
//! Offline commands go that way once, with [`Loading::load_all`]. A running scheduler does so whenever a policy
//! changes, away from the thread that schedules.

mod candidate;
mod cluster;
mod config_map;
mod draft;
mod fetch;
mod field;
mod files;
mod grants;
mod in_force;
mod live;
mod load;
mod lookup;
mod object;
mod oci;
mod pod_selector;
mod problems;
mod quota;
mod refusal;
mod reported;
mod settings;
mod signature;
mod source;
mod standing;
mod version;
mod web;

pub use cluster::cluster_documents;
pub use config_map::{ConfigMapLocation, PushError, Pushed};
pub use fetch::signature_path;
pub use files::read_directory;
pub use live::Following;
pub use load::Loading;
pub use lookup::Lookup;
pub use oci::{Reference, pull, push};
pub use refusal::Refusal;
pub use settings::{Settings, TenantLimits};
