//! The scheduling loop: the queue, each pending pod's state, and the order of writes to the API server. An adapter
//! feeds the [`Driver`] with [`Event`]s and carries out its [`Action`]s.
//!
//! ```text
//! adapter -> Event -> Driver::handle        Driver::step -> one cycle, or one look at parked pods
//!    ^                                            |
//!    \------------- Action <- Driver::next_action-/
//! ```
//!
//! The driver has no clock, socket, thread or entropy. Time reaches it only as an event, so the same events and steps
//! always give the same actions. `wasched run` connects it to an API server, [`Offline`] to a snapshot, and the tests'
//! simulation to a model of an API server. `capacity` and `audit` have no queue, and call the engine directly.
//!
//! Start with `driver.rs`, which picks the next piece of work, and `pod.rs`, which has the diagram of a pod's states.
//!
//! | Word | Meaning in this crate |
//! | --- | --- |
//! | Turn | An entry in the queue, for one pod or one parked set |
//! | Attempt | One cycle for a pod or a gang, and the writes that follow from its decision |
//! | Parked set | The parked pods that wait for the same change, and so share one turn |
//! | Policy read | A consistent list of the policy objects, made after a pod arrives and before its cycle |
//! | Mark | The field and value that a gang's members share, by which the gang is identified |
//! | Hold | Room that is kept free for one waiting gang |
//! | Fence | A write that forces a new `resourceVersion`, so that an earlier conditional write can no longer succeed |
//! | Unsettled | Of a write: neither its answer nor the watch has yet shown for certain whether it happened |

mod action;
mod annotations;
mod attempt;
mod claim_checks;
mod claim_turns;
mod claim_users;
mod claims;
mod driver;
mod event;
mod gang_attempt;
mod gang_barriers;
mod holding;
mod lane;
mod lifecycle;
mod message_pace;
mod observing;
mod offline;
mod outbox;
mod parked;
mod placing;
mod pod;
mod pod_attempt;
mod pod_counts;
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
pub use driver::{Driver, Step};
pub use event::{Answer, ClaimVersion, Event, Evictions, Observed, Unscheduled, WatchEvent, WriteError, WriteFailure};
pub use offline::{Offline, Settled};
pub use pod_counts::PodCounts;
pub use queue::queue_order;
pub use settings::Settings;
pub use shares::{Shares, Work};
pub use time::Uptime;
