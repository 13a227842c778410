//! The driver's notion of time.

/// A moment, as the time since the adapter started. It never goes back, whatever the wall clock does.
pub type Uptime = std::time::Duration;

/// The API server gives a request up after a minute. If a fence is denied, waiting for this long has to do instead.
pub const LONGEST_WRITE: Uptime = Uptime::from_secs(60);
