//! Each policy's last good version, for a restart at which the declared one cannot be fetched or has been made bad.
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

pub use self::cluster::{ClusterStore, Wanted};
pub use self::disk::{DiskStore, Staged};
pub use self::header::Header;
pub use self::search::{Kept, Place, Stores};
