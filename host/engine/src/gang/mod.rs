//! One decision about a gang: its members are placed one by one in a transaction, which is kept only if enough fit.
//!
//! ```text
//! members -> domains, from the proposers -> fill each, in one order or several -+-> enough fit: Placed
//!                                                                               +-> evict, then enough fit: Preempting
//!                                                                               +-> Waiting, and perhaps future room
//! ```

mod confirm;
mod context;
mod decision;
mod domains;
mod evictions;
mod fill;
mod future_room;
mod last_decision;
mod members;
mod message;
mod orders;
mod search;
mod trace;

pub use context::Conditions;
pub use decision::{GangDecision, GangStep, GangVerdict};
pub use domains::Prospect;
pub use future_room::find_future_room;
pub use last_decision::LastDecision;
pub use members::{Gang, Grouping, grouping};
pub use search::{Search, decide, try_decide};
pub use trace::trace;
