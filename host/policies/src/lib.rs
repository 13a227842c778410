//! Policy objects, and the sources that their components come from.
//!
//! ```text
//! object -> Declared -> Admitted (well formed, and allowed) -> fetched and verified -> compiled -> validated -> Policy
//! ```
//!
//! Offline commands go that way once, with [`Loading::load_all`]. A running scheduler does so whenever a policy
//! changes, away from the thread that schedules.

mod fetch;
mod files;
mod grants;
mod live;
mod load;
mod lookup;
mod object;
mod oci;
mod refusal;
mod settings;
mod signature;
mod source;
mod web;

pub use files::read_directory;
pub use live::{Following, cluster_documents};
pub use load::Loading;
pub use lookup::Lookup;
pub use oci::{Reference, pull, push};
pub use refusal::Refusal;
pub use settings::Settings;
