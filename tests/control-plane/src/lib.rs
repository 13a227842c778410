//! A throwaway Kubernetes control plane on loopback, and the child processes and waits that it is built from.
//!
//! The cluster tests use this library. The benchmarks and the conformance recorder, which are in Python, run the
//! binary. Every function blocks, and panics when it fails.

mod http;
mod process;
mod servers;
mod wait;

pub use http::{client, exchange};
pub use process::{Process, Signal, free_port, program};
pub use servers::{ControlPlane, Tuning};
pub use wait::{PATIENCE, RUNTIME, eventually, wait_until};
