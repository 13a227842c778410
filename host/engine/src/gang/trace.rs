//! Traces the calls of groupers and proposers for an explanation.

use wasched_cluster::{Cluster, Object};

use super::context::{Conditions, GangContext, Notes};
use super::domains::ask_proposers;
use super::members::{Grouping, grouping};
use crate::cycles::Cycles;
use crate::policy_set::PolicySet;
use crate::runner::CallNotes;

/// Calls the pod's groupers, and its gang's proposers, once more. Returns their logs and reads.
pub fn trace(
    cycles: &mut Cycles,
    set: &PolicySet,
    cluster: &mut Cluster,
    pod: &Object,
    conditions: Conditions,
) -> CallNotes {
    let mut notes = Notes { traced: Some(cycles.trace_groupers(cluster, pod, conditions.now)), ..Notes::default() };
    if let Grouping::Gang(gang) = grouping(cycles, set, cluster, pod, conditions.now, conditions.is_replay)
        && gang.obstacle.is_none()
    {
        // The gang's decision already reports any failure.
        drop(ask_proposers(&mut GangContext { cycles, gang: &gang, conditions, notes: &mut notes }, cluster));
    }
    notes.traced.unwrap_or_default()
}
