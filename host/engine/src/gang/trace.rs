//! The calls of groupers and proposers, for whoever asks how a decision came about.

use wasched_cluster::{Cluster, Object};

use super::domains::ask_proposers;
use super::judge::{Judge, Moment, Notes};
use super::members::{Grouping, grouping};
use crate::cycles::Cycles;
use crate::policy_set::PolicySet;
use crate::runner::CallNotes;

/// Calls the pod's groupers, and its gang's proposers, once more. Returns their logs and reads.
pub fn trace(cycles: &mut Cycles, set: &PolicySet, cluster: &mut Cluster, pod: &Object, moment: Moment) -> CallNotes {
    let mut notes = Notes { traced: Some(cycles.trace_groupers(cluster, pod, moment.now)), ..Notes::default() };
    if let Grouping::Gang(gang) = grouping(cycles, set, cluster, pod, moment.now, moment.is_replay)
        && gang.obstacle.is_none()
    {
        // The decision has the failure, if there is one.
        drop(ask_proposers(&mut Judge { cycles, gang: &gang, moment, notes: &mut notes }, cluster));
    }
    notes.traced.unwrap_or_default()
}
