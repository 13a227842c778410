//! The driver's notion of time.

/// A moment, as the time since the adapter started. It never goes back, whatever the wall clock does.
pub type Uptime = std::time::Duration;

/// The API server abandons a request after a minute. If a fence is denied, the driver waits this long to be sure that
/// the earlier write can no longer succeed.
pub const LONGEST_WRITE: Uptime = Uptime::from_secs(60);
