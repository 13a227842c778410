//! Rests a policy that keeps failing, so that it cannot burn its whole budget on every pod.
//!
//! Failures are counted by the pod's namespace: pods made to trip a policy then take it from their own namespace alone.

use std::time::Duration;

use foldhash::HashMap;
use wasched_sandbox::Failure;

use crate::backoff::Backoff;

/// The policy rests after each further failure.
const TOLERATED_FAILURES: u32 = 2;
const REST: Backoff = Backoff { first: Duration::from_secs(2), longest: Duration::from_secs(60) };
/// A streak that has not grown for this long after its rest is forgotten.
const MEMORY_SECONDS: i64 = 600;

#[derive(Default)]
pub struct Breaker(HashMap<Box<str>, Streak>);

struct Streak {
    failures: u32,
    last: Failure,
    rests_until: i64,
}

impl Breaker {
    /// The last failure, if the policy is resting for this namespace. When the rest ends, one call probes it.
    pub fn resting(&self, namespace: &str, now: i64) -> Option<&Failure> {
        self.0.get(namespace).filter(|streak| now < streak.rests_until).map(|streak| &streak.last)
    }

    pub fn succeeded(&mut self, namespace: &str) {
        if !self.0.is_empty() {
            self.0.remove(namespace);
        }
    }

    pub fn failed(&mut self, namespace: &str, failure: &Failure, now: i64) {
        self.0.retain(|_, streak| now < streak.rests_until + MEMORY_SECONDS);
        let failures = self.0.get(namespace).map_or(1, |streak| streak.failures.saturating_add(1));
        let rest = REST.after(failures.saturating_sub(TOLERATED_FAILURES)).as_secs() as i64;
        self.0.insert(namespace.into(), Streak { failures, last: failure.clone(), rests_until: now + rest });
    }
}

#[cfg(test)]
mod tests {
    use wasched_sandbox::FailureKind;

    use super::*;

    #[test]
    fn rests_begin_at_the_third_failure_double_and_spare_other_namespaces() {
        let (mut breaker, failure) = (Breaker::default(), Failure::from(FailureKind::OutOfFuel(1)));
        let mut rest_after_failure = || {
            breaker.failed("a", &failure, 0);
            assert!(breaker.resting("b", 0).is_none());
            (0..).take_while(|&now| breaker.resting("a", now).is_some()).count()
        };
        assert_eq!([(); 9].map(|()| rest_after_failure()), [0, 0, 2, 4, 8, 16, 32, 60, 60]);
        breaker.succeeded("a");
        assert!(breaker.resting("a", 0).is_none());
    }
}
