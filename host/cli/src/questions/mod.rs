//! The capacity questions: each changes a snapshot as an operator would change the cluster, and has the driver place pods.

mod afresh;
mod budgets;
mod drain;
mod grow;
mod node_copies;
mod node_selection;

pub use self::afresh::unplace_workloads;
pub use self::drain::{Drain, drain};
pub use self::grow::{Grower, Growth};
pub use self::node_selection::{find_node, select_nodes};
