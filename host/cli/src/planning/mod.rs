//! Capacity planning: `--drain`, `--grow` and `--all-pods`. Each changes a snapshot as an administrator would change
//! the cluster, and then has the driver place pods.

mod all_pods;
mod budgets;
mod drain;
mod grow;
mod node_copies;
mod node_selection;

pub use self::all_pods::unplace_workloads;
pub use self::drain::{Drain, drain};
pub use self::grow::{Grower, Growth};
pub use self::node_selection::{find_node, select_nodes};
