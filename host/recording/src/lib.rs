//! Keeps each decision of a live scheduler with the cluster and the policies that it was made on, and replays it.
//!
//! ```text
//! Driver -> Recorder -> backlog -> a thread of its own -> segments and components in a directory
//!
//! Recording -> a pod's History, or a Cursor over all decisions -> Replayer -> the engine
//! ```
//!
//! What is kept is the cluster as the driver held it, with its own placements and nominations, and not the events that
//! led there. So each decision can be asked again on its own, under other policies or a later wasched, and a different
//! answer to one does not spoil the next. `docs/recording.md` describes the files.

pub mod format;
mod read;
mod replay;
mod write;

pub use read::{Attempt, Cursor, Eviction, Gap, History, Lookup, Recording, RecordingError, Rules};
pub use replay::{Changes, Components, Cost, Replayer};
pub use write::{Health, Recorder};
