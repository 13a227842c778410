//! Stores each policy's last good version, to stand in after a restart if the declared version is slow to load or
//! refused.
//!
//! | Where | Of which policies | Outlasts |
//! | --- | --- | --- |
//! | On disk | All | A container, or whatever the volume does |
//! | In ConfigMaps of our own namespace | Cluster policies | Every pod |
//! | In the status, as a spec and a digest to fetch again | All but a directory's | Every pod, while the source has it |

mod cluster;
mod disk;
mod header;
mod search;

pub use self::cluster::{ClusterStore, DesiredVersions};
pub use self::disk::{DiskStore, Staged};
pub use self::header::Header;
pub use self::search::{Location, StoredVersion, Stores};
