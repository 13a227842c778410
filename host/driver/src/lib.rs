//! Everything that a scheduler does over time: the queue, each pod's state, nominations, waking and undoing.
//!
//! ```text
//! adapter -> Event -> Driver::handle        Driver::step -> one cycle, or one look at parked pods
//!    ^                                            |
//!    \------------- Action <- Driver::next_action-/
//! ```
//!
//! The [`Driver`] has no clock, socket, thread or entropy, so the same events and steps always give the same actions.
//! `wasched run` connects it to an API server, and [`Offline`] to a snapshot.

mod action;
mod annotations;
mod census;
mod claim_checks;
mod claim_turns;
mod claim_users;
mod claims;
mod driver;
mod event;
mod holding;
mod lane;
mod launches;
mod lifecycle;
mod message_pace;
mod observing;
mod offline;
mod outbox;
mod parked;
mod placing;
mod pod;
mod preempting;
mod preemption_record;
mod preemptors;
mod provisioning;
mod queue;
mod read_pace;
mod settings;
mod shares;
mod status;
mod time;
mod volumes;
mod waiting_gangs;
mod worker_waits;

pub use action::{
    Action, AttemptResult, ClaimRelease, ClaimWrite, GangReport, GangWait, PodEvent, Report, Request, RequestId,
    StatusWrite, VolumeWrite,
};
pub use census::Census;
pub use driver::{Driver, Step};
pub use event::{Answer, ClaimVersion, Event, Evictions, Observed, Unscheduled, WatchEvent, WriteError, WriteFailure};
pub use offline::{Offline, Settled, place_pending};
pub use queue::queue_order;
pub use settings::Settings;
pub use shares::{Shares, Work};
pub use time::Uptime;
