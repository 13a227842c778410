//! A circuit breaker that rests a failing hook, so that the hook cannot use up its whole budget on every pod.
//!
//! Only a live run rests hooks. From the third failure in a row, a hook rests for 2 to 60 seconds, and counts as failed
//! without being called. A resting `Fail` predicate therefore lets no pod through. A successful call resets the count,
//! and a new version of the policy starts with a new breaker.
//!
//! Failures are counted by the pod's namespace, so pods that are crafted to make a policy fail affect only their own
//! namespace.

use std::time::Duration;

use foldhash::HashMap;
use wasched_sandbox::Failure;

use crate::backoff::Backoff;

/// A hook may fail this many times in a row before it rests.
const TOLERATED_FAILURES: u32 = 2;
const REST: Backoff = Backoff { first: Duration::from_secs(2), longest: Duration::from_secs(60) };
/// A streak of failures is forgotten this long after its last rest has ended.
const MEMORY_SECONDS: i64 = 600;

#[derive(Default)]
/// The streaks of failures of one hook, by namespace.
pub struct Breaker(HashMap<Box<str>, Streak>);

struct Streak {
    failures: u32,
    last: Failure,
    rests_until: i64,
}

impl Breaker {
    /// The last failure, if the hook is resting for this namespace. After the rest, the next call probes the hook.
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
        let mut breaker = Breaker::default();
        let failure = Failure::from(FailureKind::OutOfFuel(1));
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
