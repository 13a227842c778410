//! Limits the rate of pods' status messages, so that thousands of them do not delay the next binding.

use std::time::Duration;

use crate::time::Uptime;

/// A token bucket that takes its time from the caller.
pub struct MessagePace {
    interval: Duration,
    /// The allowance of this much time may be saved up, and then used at once.
    burst: Duration,
    /// Advances by `interval` with each message, and is never more than `burst` ahead of the present.
    used_until: Uptime,
}

impl MessagePace {
    /// Fifty a second, which is what kube-scheduler allows itself for all its requests by default.
    pub const FOR_ALL: Self =
        Self { interval: Duration::from_millis(20), burst: Duration::from_secs(10), used_until: Uptime::ZERO };

    /// For the messages that tenants' policies cause, all namespaces together. A tenant can cause any number of them.
    pub const FOR_TENANTS: Self =
        Self { interval: Duration::from_millis(200), burst: Duration::from_secs(10), used_until: Uptime::ZERO };

    /// The earliest moment at which the next message may be sent.
    pub fn next(&self) -> Uptime {
        (self.used_until + self.interval).saturating_sub(self.burst)
    }

    pub fn record(&mut self, now: Uptime) {
        self.used_until = (self.used_until.max(now) + self.interval).min(now + self.burst);
    }
}
