//! Tracks the pods that wait for their namespace's worker, while pods of other namespaces go on.
//!
//! ```text
//! a cycle starts a call -> the namespace is blocked -> the call ends -> the cycle is run again, before any other
//!                             ^---------------(it starts another call)--------------------/
//! ```
//!
//! The engine keeps the answers that the pod has had, so each repeated cycle gets one call further. A namespace has one
//! such pod at a time, because placing another of its pods meanwhile would outdate what the call has read.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use wasched_cluster::Key;

use crate::shares::Shares;
use crate::time::Uptime;

/// A decision that has begun may make this many calls even if its namespace is over its share, which it pays back
/// later. Five policies with three hooks each need 15.
const CALLS_ON_CREDIT: u32 = 16;

/// The cycle that is to be run again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cycle {
    /// The cycle of an attempt. The pod keeps its turn in the queue meanwhile.
    Attempt,
    /// The last check of an assumed pod whose volumes and devices are ready.
    BeforeBinding,
}

pub struct WorkerWait {
    pub pod: Key,
    pub cycle: Cycle,
    /// How many calls the decision has started.
    calls: u32,
}

#[derive(Default)]
pub struct WorkerWaits {
    by_namespace: HashMap<Arc<str>, WorkerWait>,
    /// The namespaces whose calls have ended, in that order.
    ended: VecDeque<Arc<str>>,
}

impl WorkerWaits {
    /// Records that a cycle has started a call, and blocks its namespace. `earlier` is the pod's previous wait, if the
    /// cycle was a repeat.
    pub fn begin(&mut self, pod: &Key, cycle: Cycle, earlier: Option<&WorkerWait>, shares: &mut Shares) {
        let calls = earlier.map_or(1, |earlier| earlier.calls.saturating_add(1));
        self.by_namespace.insert(pod.namespace.clone(), WorkerWait { pod: pod.clone(), cycle, calls });
        shares.block(&pod.namespace);
    }

    pub fn end_call(&mut self, namespace: Arc<str>) {
        self.ended.push_back(namespace);
    }

    /// Removes a wait whose cycle may now be run again, and unblocks its namespace.
    pub fn pop(&mut self, now: Uptime, shares: &mut Shares) -> Option<WorkerWait> {
        let index = self.ended.iter().position(|namespace| self.due(namespace, shares) <= now)?;
        let namespace = self.ended.remove(index)?;
        shares.unblock(&namespace);
        self.by_namespace.remove(&namespace)
    }

    /// When [`pop`](Self::pop) will next find something, unless a call ends first.
    pub fn next_due(&self, shares: &Shares) -> Option<Uptime> {
        self.ended.iter().map(|namespace| self.due(namespace, shares)).min()
    }

    pub fn is_empty(&self) -> bool {
        self.by_namespace.is_empty()
    }

    fn due(&self, namespace: &str, shares: &Shares) -> Uptime {
        let has_credit = self.by_namespace.get(namespace).is_none_or(|wait| wait.calls <= CALLS_ON_CREDIT);
        if has_credit { Uptime::ZERO } else { shares.used_until(namespace) }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_namespace_is_blocked_until_its_call_ends_and_cannot_go_on_calling_beyond_its_share() {
        let mut shares = Shares::new(0.1);
        let mut waits = WorkerWaits::default();
        let pod = Key::new("a", "p");
        let mut earlier = None;
        let mut resumed = 0;
        loop {
            waits.begin(&pod, Cycle::Attempt, earlier.as_ref(), &mut shares);
            assert_eq!((shares.namespace_release("a"), shares.namespace_release("b")), (Uptime::MAX, Uptime::ZERO));
            assert!(waits.pop(Uptime::ZERO, &mut shares).is_none());
            shares.charge("a".into(), Duration::from_secs(1), Duration::ZERO, Uptime::ZERO);
            waits.end_call("a".into());
            earlier = waits.pop(Uptime::ZERO, &mut shares);
            if earlier.is_none() {
                break;
            }
            resumed += 1;
        }
        assert_eq!(resumed, CALLS_ON_CREDIT);
        // Each of the 17 seconds is paid for with ten.
        assert_eq!(waits.next_due(&shares), Some(Duration::from_secs(170)));
    }
}
