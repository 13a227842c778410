//! What is on disk. Every later release has to read it, so a change is either a field with a default or a new version.
//!
//! A segment holds two streams of lines. The journal has an [`Entry`] on each. The other has the writes to the cluster,
//! starting with all of its objects.

mod circumstances;
mod decision;
mod effect;
pub(crate) mod frames;
pub(crate) mod names;
pub(crate) mod objects;
mod policies;

use serde::{Deserialize, Serialize};

pub use self::decision::{Decision, FailedCall, Outcome, PodId, Shadow};
pub use self::effect::Effect;
pub use self::policies::{Awaited, Candidate, Policies, Profile, Scope, Version, VersionId};

/// The version of the format, which each segment states on its first line.
pub const VERSION: u32 = 1;

/// A time in seconds since 1970, and what happened then.
#[derive(Debug, Deserialize, Serialize)]
pub struct Entry(pub i64, pub Event);

/// Something that the journal notes.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Event {
    /// The first entry.
    Began {
        /// The version of the program.
        wasched: String,
        /// `None` if the segment before this one leads up to it. Otherwise why there is a gap.
        gap: Option<String>,
        /// Breaks ties between nodes.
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

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
