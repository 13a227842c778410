//! Limits the size of tenants' components in one segment, so that no tenant can push everyone's history out of a
//! recording.

use std::collections::HashMap;

/// All namespaces together get a quarter of the recording's size, and one namespace gets a sixteenth.
const ALL_TENANTS_DIVISOR: u64 = 4;
const ONE_TENANT_DIVISOR: u64 = 16;

pub struct TenantQuota {
    recording_bytes: u64,
    taken: HashMap<String, u64>,
}

impl TenantQuota {
    pub fn new(recording_bytes: u64) -> Self {
        Self { recording_bytes, taken: HashMap::new() }
    }

    /// Charges `bytes` to the namespace. Returns false, and charges nothing, if that would exceed a limit.
    pub fn take(&mut self, namespace: &str, bytes: u64) -> bool {
        let by_all: u64 = self.taken.values().sum();
        let own = self.taken.entry(namespace.to_owned()).or_default();
        let fits_own_part = *own + bytes <= self.recording_bytes / ONE_TENANT_DIVISOR;
        let fits = fits_own_part && by_all + bytes <= self.recording_bytes / ALL_TENANTS_DIVISOR;
        if fits {
            *own += bytes;
        }
        fits
    }
}
