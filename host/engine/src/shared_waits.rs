//! Lets pods share one wake rule if no predicate can tell them apart.
//!
//! The driver parks such pods as one group, and they share one search for victims. When the group wakes, its first pod
//! is attempted. If that pod is parked again after the same questions, the outcome holds for the whole group.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use wasched_cluster::{Cluster, Object, PodRead};

use crate::cycle::Cycle;
use crate::memo::{Memo, MemoEntry};
use crate::wait::{Wait, WakeRule};

/// Room for a thousand kinds of pods or more. Beyond this size, the oldest wake rules gain no more pods.
const MAX_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct SharedWaits {
    memo: Memo<Shared>,
    last_id: u64,
}

struct Shared {
    id: u64,
    /// The rule is dropped with the last pod that waits on it.
    rule: Weak<RefCell<WakeRule>>,
    predicates: Vec<usize>,
    scheduler_name: Box<str>,
    never_preempts: bool,
}

impl MemoEntry for Shared {
    fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.predicates)
    }

    fn last_use(&self) -> u64 {
        self.id
    }
}

impl SharedWaits {
    /// The facts about a pod that the host itself uses, whatever the predicates ask.
    pub const HOST_READS: [PodRead; 2] = [PodRead::Namespace, PodRead::Priority];

    /// A wake rule that this pod can share, and that was not over at its last check.
    pub fn find(&mut self, cycle: &Cycle, cluster: &Cluster) -> Option<Rc<RefCell<WakeRule>>> {
        let pod = cycle.pod.pod();
        let serves = |shared: &Shared| {
            shared.predicates == cycle.plan.predicates
                && shared.scheduler_name == pod.scheduler_name
                && shared.never_preempts == pod.never_preempts
                && shared.rule.upgrade().is_some_and(|rule| !rule.borrow().is_over)
        };
        let (entries, index) = self.memo.find(cycle.pod, cluster, serves)?;
        entries[index].rule.upgrade()
    }

    /// Wraps `rule` in a wait, and offers it to later pods unless it is only for this pod.
    pub fn add(&mut self, pod: &Object, cluster: &Cluster, predicates: &[usize], rule: WakeRule) -> Wait {
        let rule = self.number(rule);
        if let Some(reads) = &rule.borrow().pod_reads {
            let shared = Shared {
                id: self.last_id,
                rule: Rc::downgrade(&rule),
                predicates: predicates.to_vec(),
                scheduler_name: pod.pod().scheduler_name.clone(),
                never_preempts: pod.pod().never_preempts,
            };
            self.memo.insert(pod, cluster, reads, shared, MAX_BYTES);
        }
        Wait::Change(rule)
    }

    /// Wraps `rule` in a wait that no later pod may share.
    pub fn add_private(&mut self, rule: WakeRule) -> Wait {
        Wait::Change(self.number(rule))
    }

    fn number(&mut self, rule: WakeRule) -> Rc<RefCell<WakeRule>> {
        self.last_id += 1;
        Rc::new(RefCell::new(WakeRule { id: self.last_id, ..rule }))
    }

    /// Stops new pods from joining the existing wake rules, because the runners that the rules name have been
    /// renumbered.
    pub fn close_all(&mut self) {
        self.memo = Memo::default();
    }
}
