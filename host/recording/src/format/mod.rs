//! The files of a recording. Every later release has to read them, so a change must be either a new field with a
//! default or a new [`VERSION`]. A reader refuses a version that is too new.
//!
//! | File | Holds |
//! | --- | --- |
//! | `NUMBER.segment` | A snapshot of the cluster, and the writes and decisions after it. It needs no other segment |
//! | `sha256-HASH.wasm.zst` | A component, compressed with Zstandard |
//! | `NUMBER.uses` | The digests of a segment's components. A component is deleted with the last segment that uses it |
//!
//! A segment starts with the line `wasched recording, format 1`. Frames follow, which carry two Zstandard streams of
//! lines; `frames.rs` has their layout. Stream 1 is the journal, with one [`Entry`] as JSON on each line. Stream 2 has
//! the writes to the cluster, starting with all of its objects; `objects.rs` has the form of its lines.

mod circumstances;
mod decision;
mod defaults;
mod effect;
pub(crate) mod frames;
pub(crate) mod names;
pub(crate) mod objects;
mod policies;

use serde::{Deserialize, Serialize};

pub use self::decision::{Decision, FailedCall, Outcome, PodId, Shadow};
pub use self::effect::Effect;
pub use self::frames::VERSION;
pub use self::policies::{Awaited, Candidate, Policies, Profile, Scope, Version, VersionId};

/// One line of the journal: a time in seconds since 1970, and what happened then.
#[derive(Debug, Deserialize, Serialize)]
pub struct Entry(pub i64, pub Event);

/// Something that the journal notes.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Event {
    /// The first entry of a segment.
    Began {
        /// The version of wasched that wrote the segment.
        wasched: String,
        /// The reason for the gap before this segment, or `None` if it directly follows the previous one.
        gap: Option<String>,
        /// The seed that breaks ties between nodes.
        seed: u64,
    },
    /// A version of a policy, before the first entry that refers to it.
    Version(Box<Version>),
    /// The scheduler's profiles.
    Profiles(Vec<Profile>),
    /// The policies that are in force from now on.
    Policies(Policies),
    /// A cycle has run.
    Decided(Box<Decision>),
    /// The pod's last placement has been seen in the cluster.
    Bound(PodId),
    /// The pod's last placement has come to nothing, for this reason.
    Undone(PodId, String),
    /// The first pod has been deleted to make room for the second.
    Evicted(PodId, PodId),
    /// Nothing else has happened up to now.
    Idle,
    /// The last entry, unless the process was killed or the disk failed.
    Ended,
}
