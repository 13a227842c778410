//! Limits the rate of policy reads, however fast pods arrive.
//!
//! A namespace with a flood of pods takes every regular read as soon as it is allowed, and the others' pods would wait
//! for the next. So one extra read in each interval is kept for namespaces that the last regular read did not serve.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::time::Uptime;

const INTERVAL: Duration = Duration::from_millis(20);

/// Pods that their own tenant's policies delay share one policy read in each interval of this length.
const SHARED_INTERVAL: Duration = Duration::from_millis(250);

/// The first shared policy read at or after `earliest`.
pub fn next_shared_read(earliest: Uptime) -> Uptime {
    let intervals = earliest.as_nanos().div_ceil(SHARED_INTERVAL.as_nanos());
    Duration::from_nanos_u128(intervals * SHARED_INTERVAL.as_nanos())
}

#[derive(Default)]
pub struct ReadPace {
    next_regular: Uptime,
    next_extra: Uptime,
    /// The namespaces of the last regular read.
    served: BTreeSet<Arc<str>>,
}

impl ReadPace {
    /// The earliest moment for a read on behalf of pods in the `waiting` namespaces.
    pub fn earliest<'a>(&self, waiting: impl IntoIterator<Item = &'a Arc<str>>) -> Uptime {
        let has_newcomer = waiting.into_iter().any(|namespace| !self.served.contains(namespace));
        if has_newcomer { self.next_regular.min(self.next_extra) } else { self.next_regular }
    }

    pub fn record(&mut self, namespaces: &BTreeSet<Arc<str>>, now: Uptime) {
        if now < self.next_regular {
            self.next_extra = now + INTERVAL;
        } else {
            self.next_regular = now + INTERVAL;
            self.served.clone_from(namespaces);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_leaves_one_read_in_each_interval_to_the_others() {
        let [flood, quiet, third] = ["flood", "quiet", "third"].map(|name| BTreeSet::from([Arc::from(name)]));
        let start = Uptime::ZERO;
        let mut pace = ReadPace::default();
        pace.record(&flood, start);
        assert_eq!(pace.earliest(&flood), start + INTERVAL);
        assert_eq!(pace.earliest(&quiet), start);

        pace.record(&quiet, start + INTERVAL / 2);
        assert_eq!(pace.earliest(&flood), start + INTERVAL);
        assert_eq!(pace.earliest(&third), start + INTERVAL);
    }
}
