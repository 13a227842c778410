//! Exponential backoff, for every retry in the host.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// After this many doublings, a millisecond has outgrown any `longest` that the host uses.
const MAX_DOUBLINGS: u32 = 32;

/// Delays that double from `first` up to `longest`.
///
/// A `Backoff` has no clock and no state. The caller counts the failures and does the waiting, so the driver can use it
/// too.
#[derive(Clone, Copy)]
pub struct Backoff {
    /// The delay after the first failure.
    pub first: Duration,
    /// No delay is longer.
    pub longest: Duration,
}

impl Backoff {
    /// How long to wait after `failures` failures in a row. The delay is zero for zero failures.
    pub fn after(self, failures: u32) -> Duration {
        let delays = ExponentialBuilder::new().with_min_delay(self.first).with_max_delay(self.longest);
        let delay = delays.with_max_times(failures.min(MAX_DOUBLINGS) as usize).build().last().unwrap_or_default();
        // backon multiplies in floating point, which leaves stray nanoseconds.
        Duration::from_millis((delay.as_secs_f64() * 1000.0).round() as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_exactly_and_stay_at_the_longest() {
        let backoff = Backoff { first: Duration::from_millis(50), longest: Duration::from_secs(1) };
        let millis = [0, 1, 2, 3, 4, 5, 6, u32::MAX].map(|failures| backoff.after(failures).as_millis());
        assert_eq!(millis, [0, 50, 100, 200, 400, 800, 1000, 1000]);
    }
}
