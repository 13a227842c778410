//! Tools for plugin authors: scaffolding, building, testing and measuring.
//!
//! The `wasched` binary embeds every SDK and the WIT, and writes them into a project, so an author needs no package of
//! ours.

mod bench;
mod build;
mod cases;
mod contract;
mod fleet;
mod fleet_limit;
mod grants;
mod group_attempt;
mod language;
mod scaffold;
mod unusable_path;
mod vendor;

pub use bench::{Bench, Cost};
pub use build::{build, is_stale, replace};
pub use cases::{Case, Facts, Outcome, read_cases};
pub use fleet::fleet;
pub use fleet_limit::{FleetLimit, LARGEST_FLEET, fleet_limit};
pub use grants::{Grants, TenantGrants};
pub use language::Language;
pub use scaffold::scaffold;
pub use unusable_path::UnusablePath;
