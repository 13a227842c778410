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
/// It knows nothing of changes to the pod, to its own ResourceClaims or to the policies: whoever parks the pod must
/// wake it for those.
#[derive(Clone, Debug)]
pub enum Wait {
    /// Only such an edit can help.
    Edit,
    /// The attempt failed for a reason that no change is needed to cure.
    Backoff,
    /// A change in the cluster, or the passing of time. Pods that the predicates cannot tell apart share one wake rule.
    Change(Rc<RefCell<WakeRule>>),
}

/// Which changes end a wait. It is made from what the predicates that refused the pod have read.
#[derive(Debug, Default)]
pub struct WakeRule {
    pub id: u64,
    /// Up to here the journal has been gone through.
    pub tick: Tick,
    pub is_over: bool,
    /// Every question that the predicates asked about the pod. `None` if this wake rule is one pod's alone.
    pub pod_reads: Option<Vec<PodRead>>,
    /// The predicates with independent rows that refuse nodes, in order.
    pub rejecters: Vec<Rejecter>,
    /// Any change that touches one of these ends the wait.
    pub on_any_touch: Vec<Arc<Reads>>,
    /// These give verdicts on the whole pod, which only a change that touches every row can alter.
    pub on_touch_of_all_rows: Vec<Arc<Reads>>,
    /// These refuse some rows for their nominated pods. A change that touches one of them on its rows ends the wait.
    pub on_touch_of_own_rows: Vec<(Arc<Reads>, FixedBitSet)>,
    /// The groups for which it matters how many members run.
    pub groups: Vec<Mark>,
    /// A predicate rejects the whole pod, so a new node changes nothing.
    pub is_vetoed: bool,
    /// A new node matters only if each of these lists names it.
    pub only: Vec<Arc<BTreeSet<String>>>,
    /// The pod left room for nominated pods.
    pub has_left_room: bool,
    /// The pod's priority, if it is nominated. When a victim has left, it may be free to preempt again.
    pub nominated_with: Option<i32>,
    /// If the pod may preempt: the nodes on which evictions might help, and are known not to.
    pub beyond_preemption: Option<FixedBitSet>,
}

/// A predicate with independent rows, and the nodes that it refuses.
#[derive(Debug)]
pub struct Rejecter {
    pub policy: Arc<Policy>,
    pub reads: Arc<Reads>,
    /// The nodes that it is the first to refuse as they are, by cause.
    pub causes: Vec<(Arc<Cause>, FixedBitSet)>,
    /// Those, and the nodes that it refuses with their pods of lower priority gone.
    pub rows: FixedBitSet,
}

impl Wait {
    /// The same for waits that share a wake rule, and for no others. `None` unless it is for a change.
    pub fn id(&self) -> Option<u64> {
        self.wake_rule().map(|rule| rule.borrow().id)
    }

    /// The moment, in seconds since 1970, at which a rejecter's `reached` turns true, if there is one.
    pub fn timer(&self) -> Option<i64> {
        self.wake_rule()?.borrow().timer()
    }

    /// Whether the attempt that gave this wait would have ended alike for every pod that shared `earlier` with its pod.
    pub fn also_serves_pods_of(&self, earlier: &Self) -> bool {
        let Some((own, earlier)) = self.wake_rule().zip(earlier.wake_rule()) else { return false };
        match (&own.borrow().pod_reads, &earlier.borrow().pod_reads) {
            (Some(own), Some(earlier)) => own.iter().all(|read| earlier.contains(read)),
            _ => false,
        }
    }

    /// Has the next attempt take nothing for granted that this wait knows.
    pub fn end(&self) {
        self.wake_rule().into_iter().for_each(|rule| rule.borrow_mut().is_over = true);
    }

    pub(crate) fn wake_rule(&self) -> Option<&Rc<RefCell<WakeRule>>> {
        if let Self::Change(rule) = self { Some(rule) } else { None }
    }
}

impl WakeRule {
    /// Goes through the journal. Returns the rows that have to be judged again, or `None` if the whole pod has to be.
    pub fn touched_rows(&mut self, cluster: &Cluster, now: i64) -> Option<FixedBitSet> {
        if self.is_over || self.timer().is_some_and(|moment| now >= moment) {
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

    /// Whether nothing but a verdict on the node itself stands between the pod and a node of this name.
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
            // A list can show a pod's namesake as a change to the pod, and that may be one that can be evicted.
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
