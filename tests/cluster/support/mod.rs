//! A throwaway control plane, and the means to drive and disturb it. Everything blocks, and panics when it fails.
//!
//! ```ignore
//! let Some(plane) = Plane::start() else { return };
//! plane.api.create(node("a", 4));
//! let wasched = Wasched::run(&plane.kubeconfig(), &[]);
//! plane.api.create(pod("web", "1"));
//! assert_eq!(plane.api.wait_until_bound("web"), "a");
//! ```

mod api;
#[path = "../../offline/support.rs"]
mod binary;
mod mock;
mod objects;
mod plane;
mod pod_groups;
mod proxy;
mod server;

pub use api::{Api, Refused};
pub use binary::{Files, assert_contains, json, process as wasched_process, repository, stderr, stdout, wasched};
pub use mock::{Mock, Reply};
pub use objects::{With, condition_in, config_map, namespace, node, object, pod, puppet_policy};
pub use plane::Plane;
pub use pod_groups::{COSCHEDULING, KAI, VOLCANO};
pub use proxy::{ALWAYS, Fault, Proxy};
pub use serde_json::{Value, json};
pub use server::Wasched;
pub use wasched_control_plane::{PATIENCE, Process, Signal, eventually, free_port, program, wait_until};
use wasched_control_plane::{RUNTIME, client, exchange};
