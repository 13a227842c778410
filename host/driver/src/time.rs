//! The driver's notion of time.

/// A moment, as the time since the adapter started. It never goes back, whatever the wall clock does.
pub type Uptime = std::time::Duration;
