//! How fast pods are told why they wait, so that thousands of messages do not slow the next binding down.

use std::time::Duration;

use crate::time::Uptime;

pub struct MessagePace {
    interval: Duration,
    /// The messages of this much time may be saved up, and then go at once.
    savings: Duration,
    /// Moves on by an interval with each message, and is never further ahead of the present than the savings.
    used_until: Uptime,
}

impl MessagePace {
    /// Fifty a second, which is what kube-scheduler allows itself for all its requests by default.
    pub const OF_ALL: Self =
        Self { interval: Duration::from_millis(20), savings: Duration::from_secs(10), used_until: Uptime::ZERO };

    /// For the messages that tenants' policies cause, all namespaces together. A tenant can cause any number of them.
    pub const OF_TENANTS: Self =
        Self { interval: Duration::from_millis(200), savings: Duration::from_secs(10), used_until: Uptime::ZERO };

    /// From when the next may be sent.
    pub fn next(&self) -> Uptime {
        (self.used_until + self.interval).saturating_sub(self.savings)
    }

    pub fn record(&mut self, now: Uptime) {
        self.used_until = (self.used_until.max(now) + self.interval).min(now + self.savings);
    }
}
