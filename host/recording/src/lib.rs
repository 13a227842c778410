//! Keeps each decision of a live scheduler with the cluster and the policies that it was made on, and replays it.
//!
//! ```text
//! Driver -> Recorder -> backlog -> a thread of its own -> segments and components in a directory
//!
//! Recording -> a pod's History, or a Cursor over all decisions -> Replayer -> the engine
//! ```
//!
//! A recording holds the cluster as the driver saw it, with the driver's own placements and nominations, and not the
//! events that led there. So each decision can be replayed alone, under other policies or a later wasched, and a
//! different outcome for one does not affect the next. [`mod@format`] describes the files.
//!
//! A decision is a function of the pod, the cluster, the policies and the time, which are all recorded. So is what it
//! owed to timing: a call that ran out of time, lost its worker or found its policy resting, and a tenant's answer
//! about totals that had changed since. A replay can still differ in three cases:
//!
//! - A policy has falsely promised independent rows.
//! - A policy has the fuel for calls about changed nodes, but not for one call about all nodes.
//! - A policy ran out of time halfway through a search for victims.

pub mod format;
mod read;
mod replay;
mod write;

pub use read::{Attempt, Cursor, Eviction, Gap, History, Lookup, Recording, RecordingError, Rules};
pub use replay::{Changes, Components, Cost, Replayer};
pub use write::{Health, Recorder};
