//! What a pending pod waits for: a change to something that its rejecters read.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use wasched_cluster::{Change, Cluster, Mark, Object, PodRead, Reads, Row, Tick, Touch};
use wasched_sandbox::Cause;

use crate::policy::Policy;

/// Tells when another attempt could end differently. [`Scheduler::is_worth_retrying`](crate::Scheduler) answers that.
///
/// A wait does not cover changes to the pod, to its own ResourceClaims or to the policies. The caller that parks the
/// pod must wake it for those.
#[derive(Clone, Debug)]
pub enum Wait {
    /// Only a change to the pod, to its claims or to the policies can help.
    Edit,
    /// The attempt failed for a reason that may pass without any change, so the pod is retried after a delay.
    Backoff,
    /// A change in the cluster, or the passing of time. Pods that the predicates cannot tell apart share one wake rule.
    Change(Rc<RefCell<WakeRule>>),
}

/// Which changes end a wait. It is made from what the predicates that rejected the pod have read.
#[derive(Debug, Default)]
pub struct WakeRule {
    pub id: u64,
    /// The journal has been checked up to this tick.
    pub tick: Tick,
    pub is_over: bool,
    /// Every question that the predicates asked about the pod. `None` if other pods may not share this wake rule.
    pub pod_reads: Option<Vec<PodRead>>,
    /// The predicates with independent rows that reject nodes, in order.
    pub rejecters: Vec<Rejecter>,
    /// Any change that touches one of these reads ends the wait.
    pub on_any_touch: Vec<Arc<Reads>>,
    /// The reads behind verdicts on the whole pod. Only a change that touches every row ends the wait.
    pub on_touch_of_all_rows: Vec<Arc<Reads>>,
    /// The reads behind rejections for nominated pods, with the rejected rows. A change that touches the reads on those
    /// rows ends the wait.
    pub on_touch_of_own_rows: Vec<(Arc<Reads>, FixedBitSet)>,
    /// The wait ends when the number of running members of one of these groups changes.
    pub groups: Vec<Mark>,
    /// A predicate rejects the whole pod, so a new node changes nothing.
    pub is_vetoed: bool,
    /// A new node matters only if each of these lists names it.
    pub only: Vec<Arc<BTreeSet<String>>>,
    /// The pod left room for nominated pods.
    pub has_left_room: bool,
    /// The pod's priority, if it is nominated. When a victim has left, the pod may be free to preempt again.
    pub nominated_with: Option<i32>,
    /// If the pod may preempt: the nodes whose rejection allows preemption, but where evictions are known not to help.
    pub beyond_preemption: Option<FixedBitSet>,
}

/// A predicate with independent rows, and the nodes that it rejects.
#[derive(Debug)]
pub struct Rejecter {
    pub policy: Arc<Policy>,
    pub reads: Arc<Reads>,
    /// The nodes that this predicate is the first to reject with their real residents, by cause.
    pub causes: Vec<(Arc<Cause>, FixedBitSet)>,
    /// The nodes in `causes`, and the nodes that the predicate rejects with their pods of lower priority gone.
    pub rows: FixedBitSet,
}

impl Wait {
    /// An ID that is equal exactly for waits that share a wake rule. `None` unless the wait is a [`Wait::Change`].
    pub fn id(&self) -> Option<u64> {
        self.wake_rule().map(|rule| rule.borrow().id)
    }

    /// The moment, in seconds since 1970, at which a rejecter's `reached` turns true, if there is one.
    pub fn timer(&self) -> Option<i64> {
        self.wake_rule()?.borrow().timer()
    }

    /// Whether this wait's attempt would have had the same outcome for every pod that shared `earlier` with the
    /// attempted pod.
    pub fn also_serves_pods_of(&self, earlier: &Self) -> bool {
        let Some((own, earlier)) = self.wake_rule().zip(earlier.wake_rule()) else { return false };
        match (&own.borrow().pod_reads, &earlier.borrow().pod_reads) {
            (Some(own), Some(earlier)) => own.iter().all(|read| earlier.contains(read)),
            _ => false,
        }
    }

    /// Ends the wait, so that the next attempt reuses none of its findings.
    pub fn end(&self) {
        if let Some(rule) = self.wake_rule() {
            rule.borrow_mut().is_over = true;
        }
    }

    pub(crate) fn wake_rule(&self) -> Option<&Rc<RefCell<WakeRule>>> {
        if let Self::Change(rule) = self { Some(rule) } else { None }
    }
}

impl WakeRule {
    /// Reads the journal since the last check. Returns the rows to judge again, or `None` if the pod needs a whole
    /// attempt.
    pub fn touched_rows(&mut self, cluster: &Cluster, now: i64) -> Option<FixedBitSet> {
        if self.is_over || self.timer().is_some_and(|deadline| now >= deadline) {
            return None;
        }
        let mut touched = FixedBitSet::new();
        for change in cluster.changes_since(self.tick)? {
            if self.is_ended_by(cluster, change) {
                return None;
            }
            for rejecter in &self.rejecters {
                let note = |row: Row| touched.extend(rejecter.rows.contains(row as usize).then_some(row as usize));
                if rejecter.reads.touch(cluster, change, note) == Touch::Everything {
                    return None;
                }
            }
            if let Change::Membership { row } = *change {
                self.forget_row(row);
                touched.grow_and_insert(row as usize);
            }
        }
        self.tick = cluster.tick();
        Some(touched)
    }

    /// Whether every predicate's `only` list allows a node of this name.
    pub fn admits(&self, node: &str) -> bool {
        self.only.iter().all(|names| names.contains(node))
    }

    fn is_ended_by(&self, cluster: &Cluster, change: &Change) -> bool {
        let touch = |reads: &Arc<Reads>| reads.touch(cluster, change, |_| {});
        let frees_room = match change {
            Change::Nominee { .. } => self.has_left_room,
            Change::Resident { old: Some(old), new: None, .. } => {
                old.is_terminating() && self.nominated_with.is_some_and(|priority| old.pod().priority < priority)
            }
            // After a relist, a new pod with the same name shows as a change, and its lower priority may allow its
            // eviction.
            Change::Resident { old: Some(old), new: Some(new), .. } => new.pod().priority < old.pod().priority,
            _ => false,
        };
        let touches_own_rows = |(reads, rows): &(Arc<Reads>, FixedBitSet)| {
            let mut is_touched = false;
            let touch = reads.touch(cluster, change, |row| is_touched |= rows.contains(row as usize));
            is_touched || touch == Touch::Everything
        };
        frees_room
            || self.groups.iter().any(|mark| changes_running_members(mark, change))
            || self.on_touch_of_own_rows.iter().any(touches_own_rows)
            || self.on_any_touch.iter().any(|reads| touch(reads) != Touch::Nothing)
            || self.on_touch_of_all_rows.iter().any(|reads| touch(reads) == Touch::Everything)
    }

    fn forget_row(&mut self, row: Row) {
        let of_rejecters = self
            .rejecters
            .iter_mut()
            .flat_map(|rejecter| rejecter.causes.iter_mut().map(|(_, rows)| rows).chain([&mut rejecter.rows]));
        for rows in of_rejecters.chain(&mut self.beyond_preemption).filter(|rows| rows.contains(row as usize)) {
            rows.remove(row as usize);
        }
    }

    fn timer(&self) -> Option<i64> {
        let of_rejecters = self.rejecters.iter().map(|rejecter| &rejecter.reads);
        let of_nominees = self.on_touch_of_own_rows.iter().map(|(reads, _)| reads);
        let all = of_rejecters.chain(of_nominees).chain(&self.on_any_touch).chain(&self.on_touch_of_all_rows);
        all.map(|reads| reads.period().end).min().filter(|&end| end < i64::MAX)
    }
}

fn changes_running_members(mark: &Mark, change: &Change) -> bool {
    let Change::Resident { old, new, .. } = change else { return false };
    let is_running_member =
        |pod: &Option<Arc<Object>>| pod.as_ref().is_some_and(|pod| !pod.is_terminating() && mark.is_on(pod));
    is_running_member(old) != is_running_member(new)
}
