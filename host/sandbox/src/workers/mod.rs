//! The scheduler's side of workers: the confined processes in which tenants' policies run, one for each namespace.
//!
//! ```text
//! a call -> a turn in a lane -> the namespace's worker, woken or started -> requests, served by the scheduling thread
//!        -> the worker is stopped again, and ended once it has been idle for long
//! ```
//!
//! Nothing that a worker sends is trusted, and a worker that misbehaves fails only the call in progress.

mod artifact;
mod background;
mod code;
mod lane;
mod pool;
mod request_server;
mod supervisor;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod worker;

pub use self::artifact::{Artifact, Storage};
pub use self::background::{BackgroundCall, Progress};
pub use self::code::TenantCode;
pub use self::lane::{Pace, Turn};
pub use self::pool::WorkerPool;
