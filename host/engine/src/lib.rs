//! The scheduling cycle: filter, score, reserve, preempt, and reuse of answers.
//!
//! ```text
//! hold? -> filter (each predicate) -> score (each scorer) -> weigh, pick -> reserve -> Outcome::Placed
//!              \-> no node fits -> preempt -> Outcome::Pending, with what to wait for
//! ```
//!
//! [`Scheduler::decide`] changes nothing in the cluster; [`assume`] and [`place_pending`] do. Offline and live runs
//! share all of this. No placement rule lives here: every verdict and score comes from a plugin.

mod answer;
mod assume;
mod breaker;
mod cycle;
mod decision;
mod disruption;
mod explain;
mod filter;
mod hold;
mod memo;
mod offline;
mod policy;
mod preempt;
mod promise;
mod reserve;
mod reuse;
mod rows;
mod scheduler;
mod score;
mod shadow;
mod trials;
mod unschedulable;
mod wait;

pub use assume::assume;
pub use decision::{
    BrokenPromise, Decision, Nomination, Outcome, Pending, PendingKind, Placement, PolicyFailure, ShadowNote,
};
pub use explain::{Explanation, NodeReport, Rejection};
pub use offline::{Settled, place_pending, queue_order};
pub use policy::{Awaited, FailurePolicy, MAX_WEIGHT, Policy, Preemption, Profile, Scope, Spared};
pub use reuse::HookStats;
pub use scheduler::{Options, Scheduler, Totals, Verdicts};
pub use wait::Wait;
