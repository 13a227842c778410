//! How much tenants' components may take in one segment, so that no tenant can push the history of all out of a recording.

use std::collections::HashMap;

/// The parts of a recording's size that are for all namespaces together, and for one.
const PART_FOR_ALL: u64 = 4;
const PART_FOR_ONE: u64 = 16;

pub struct TenantRoom {
    recording_bytes: u64,
    taken: HashMap<String, u64>,
}

impl TenantRoom {
    pub fn new(recording_bytes: u64) -> Self {
        Self { recording_bytes, taken: HashMap::new() }
    }

    /// Returns whether the namespace had this much room left.
    pub fn take(&mut self, namespace: &str, bytes: u64) -> bool {
        let by_all: u64 = self.taken.values().sum();
        let own = self.taken.entry(namespace.to_owned()).or_default();
        let fits_own_part = *own + bytes <= self.recording_bytes / PART_FOR_ONE;
        let fits = fits_own_part && by_all + bytes <= self.recording_bytes / PART_FOR_ALL;
        if fits {
            *own += bytes;
        }
        fits
    }
}
