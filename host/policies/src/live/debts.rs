//! How far each namespace is beyond its share of time for compiling, or for trials.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// What a namespace may use at once, whatever its share: enough for a few components from Rust.
const ALLOWANCE: Duration = Duration::from_secs(1);

/// However much a namespace has used, it is within its share again after this long without using any.
const LONGEST_DEBT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Debts {
    /// When each namespace will have earned all that it has used.
    paid_off: Mutex<HashMap<String, Instant>>,
}

impl Debts {
    /// `share` is above 0, and at most 1.
    pub fn is_overdrawn(&self, namespace: &str, share: f64, now: Instant) -> bool {
        !self.overdrawn_for(namespace, share, now).is_zero()
    }

    /// How long it is until the namespace is within its share again.
    pub fn overdrawn_for(&self, namespace: &str, share: f64, now: Instant) -> Duration {
        let paid_off = self.paid_off.lock().unwrap_or_else(PoisonError::into_inner);
        let allowed_until = now + ALLOWANCE.div_f64(share);
        paid_off.get(namespace).map_or(Duration::ZERO, |moment| moment.saturating_duration_since(allowed_until))
    }

    pub fn charge(&self, namespace: &str, share: f64, start: Instant, used: Duration) {
        let mut paid_off = self.paid_off.lock().unwrap_or_else(PoisonError::into_inner);
        paid_off.retain(|_, moment| *moment > start);
        let latest = start + used + LONGEST_DEBT + ALLOWANCE.div_f64(share);
        let moment = paid_off.entry(namespace.to_owned()).or_insert(start);
        *moment = latest.min(*moment + used.div_f64(share));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_is_overdrawn_beyond_its_allowance_until_its_share_has_made_up_for_it() {
        let debts = Debts::default();
        let start = Instant::now();
        let seconds = Duration::from_secs;
        debts.charge("a", 0.25, start, ALLOWANCE);
        assert!(!debts.is_overdrawn("a", 0.25, start));
        // Two seconds more take eight to earn.
        debts.charge("a", 0.25, start, seconds(2));
        assert_eq!([7, 8].map(|later| debts.is_overdrawn("a", 0.25, start + seconds(later))), [true, false]);
        assert!(!debts.is_overdrawn("b", 0.25, start));
        // It ends at 100 s, and is forgiven a minute later.
        debts.charge("b", 0.25, start, seconds(100));
        assert_eq!([159, 160].map(|later| debts.is_overdrawn("b", 0.25, start + seconds(later))), [true, false]);
    }
}
