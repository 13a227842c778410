//! What a pending pod waits for: a change to something that its rejecters read.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use wasched_cluster::{Change, Cluster, Reads, Tick, Touch};

/// Tells when another attempt could end differently.
///
/// It knows nothing of changes to the pod itself or to the policies: whoever parks the pod must wake it for those.
#[derive(Clone, Debug)]
pub struct Wait(Until);

#[derive(Clone, Debug)]
enum Until {
    Edited,
    BackedOff,
    Changed(Box<Watch>),
}

#[derive(Clone, Debug)]
pub(crate) struct Watch {
    tick: Tick,
    /// What each rejecter read, with the rows on which it matters, or `None` if it does on all.
    grounds: Vec<(Arc<Reads>, Option<FixedBitSet>)>,
    /// Set if the pod left room for nominated pods.
    nominations_freed: Option<u64>,
    /// The pod's priority, if it is nominated. When a victim has left, it may be free to preempt again.
    preempts_below: Option<i32>,
}

impl Watch {
    pub fn new(cluster: &Cluster, left_room: bool, preempts_below: Option<i32>) -> Self {
        let nominations_freed = left_room.then(|| cluster.nominations_freed());
        Self { tick: cluster.tick(), grounds: Vec::new(), nominations_freed, preempts_below }
    }

    pub fn add(&mut self, reads: Arc<Reads>, rows: Option<FixedBitSet>) {
        self.grounds.push((reads, rows));
    }

    fn is_touched(&self, cluster: &Cluster, change: &Change) -> bool {
        let victim_left = matches!(change, Change::Resident { old: Some(old), new: None, .. }
            if old.is_terminating() && self.preempts_below.is_some_and(|priority| old.pod().priority < priority));
        victim_left
            || self.grounds.iter().any(|(reads, rows)| {
                let mut matters = false;
                let on_row = |row: u32| matters |= rows.as_ref().is_none_or(|rows| rows.contains(row as usize));
                reads.touch(cluster, change, on_row) == Touch::Everything || matters
            })
    }
}

impl Wait {
    pub(crate) fn for_edit() -> Self {
        Self(Until::Edited)
    }

    pub(crate) fn for_backoff() -> Self {
        Self(Until::BackedOff)
    }

    pub(crate) fn for_change(watch: Watch) -> Self {
        Self(Until::Changed(Box::new(watch)))
    }

    /// The attempt failed for a reason that no change is needed to cure, so another should follow after a backoff.
    pub fn needs_only_backoff(&self) -> bool {
        matches!(self.0, Until::BackedOff)
    }

    /// The moment, in seconds since 1970, at which a rejecter's `reached` turns true, if there is one.
    pub fn timer(&self) -> Option<i64> {
        let Until::Changed(watch) = &self.0 else { return None };
        watch.grounds.iter().map(|(reads, _)| reads.period().end).min().filter(|&end| end < i64::MAX)
    }

    /// Whether a change in the cluster or the passing of time has made another attempt worthwhile.
    /// Each change is looked at only once, so this is cheap to call often.
    pub fn is_over(&mut self, cluster: &Cluster, now: i64) -> bool {
        let timer = self.timer();
        let Until::Changed(watch) = &mut self.0 else { return false };
        let over = timer.is_some_and(|moment| now >= moment)
            || watch.nominations_freed.is_some_and(|freed| freed != cluster.nominations_freed())
            || cluster
                .changes_since(watch.tick)
                .is_none_or(|mut changes| changes.any(|change| watch.is_touched(cluster, change)));
        if !over {
            watch.tick = cluster.tick();
        }
        over
    }
}
