//! Tracks each namespace's use of its share of time, for compiling or for trials. It works like a token bucket.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// The burst that a namespace may use at once, whatever its share. It is enough for a few components from Rust.
const BURST: Duration = Duration::from_secs(1);

/// However much a namespace has used, it is within its share again after this long without using any.
const MAX_PENALTY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct TimeShares {
    /// For each namespace, when its share will have covered all the time that it has used.
    covered_at: Mutex<HashMap<String, Instant>>,
}

impl TimeShares {
    /// Whether the namespace has used more than its `share`, which is above 0 and at most 1.
    pub fn is_over_share(&self, namespace: &str, share: f64, now: Instant) -> bool {
        !self.time_until_within_share(namespace, share, now).is_zero()
    }

    /// How long it is until the namespace is within its share again.
    pub fn time_until_within_share(&self, namespace: &str, share: f64, now: Instant) -> Duration {
        let covered_at = self.covered_at.lock().unwrap_or_else(PoisonError::into_inner);
        let allowed_until = now + BURST.div_f64(share);
        covered_at.get(namespace).map_or(Duration::ZERO, |moment| moment.saturating_duration_since(allowed_until))
    }

    /// Records work that began at `start` and took `used`.
    pub fn charge(&self, namespace: &str, share: f64, start: Instant, used: Duration) {
        let mut covered_at = self.covered_at.lock().unwrap_or_else(PoisonError::into_inner);
        covered_at.retain(|_, moment| *moment > start);
        let latest = start + used + MAX_PENALTY + BURST.div_f64(share);
        let moment = covered_at.entry(namespace.to_owned()).or_insert(start);
        *moment = latest.min(*moment + used.div_f64(share));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_that_exceeds_its_burst_waits_until_its_share_has_made_up_for_it() {
        let time_shares = TimeShares::default();
        let start = Instant::now();
        let seconds = Duration::from_secs;
        time_shares.charge("a", 0.25, start, BURST);
        assert!(!time_shares.is_over_share("a", 0.25, start));
        // Two seconds more take eight to earn.
        time_shares.charge("a", 0.25, start, seconds(2));
        assert_eq!([7, 8].map(|later| time_shares.is_over_share("a", 0.25, start + seconds(later))), [true, false]);
        assert!(!time_shares.is_over_share("b", 0.25, start));
        // It ends at 100 s, and is forgiven a minute later.
        time_shares.charge("b", 0.25, start, seconds(100));
        assert_eq!([159, 160].map(|later| time_shares.is_over_share("b", 0.25, start + seconds(later))), [true, false]);
    }
}
