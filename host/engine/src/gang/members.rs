//! Finds the members of a pod's gang, and checks whether the gang can be attempted.
//!
//! A grouper names the field that the members share, and the cluster finds them by an index of that field. So the
//! engine knows no gang dialect.

use std::cmp::Reverse;
use std::sync::Arc;

use wasched_cluster::{Cluster, Group, Object, Reads};
use wasched_sandbox::{Delay, printable};

use crate::cycles::Cycles;
use crate::decision::{Decision, Nomination, Outcome, Pending, PendingKind};
use crate::failure::PolicyFailure;
use crate::groupers::Assignment;
use crate::hold::hold;
use crate::policy_set::PolicySet;
use crate::wait::{Wait, WakeRule};

/// Whether a pod is decided alone or with a gang.
pub enum Grouping {
    /// The pod is decided alone. The list holds any failures of groupers that the pod may go on without.
    Single(Vec<PolicyFailure>),
    /// The pod's group is not known, so the pod waits.
    Unknown(Box<Decision>),
    /// The pod is decided with the other members of this gang.
    Gang(Box<Gang>),
}

/// A group, with its current members.
#[derive(Clone)]
pub struct Gang {
    /// The group. If members disagree on the minimum, the greatest applies.
    pub group: Arc<Group>,
    /// The members that are to be placed, by priority, age and name. There is at least one.
    pub members: Vec<Arc<Object>>,
    /// How many other members count towards the minimum, because they are running or have succeeded.
    pub counted: usize,
    /// Some of the counted members are running.
    pub has_running_members: bool,
    /// Why no member is attempted.
    pub(super) obstacle: Option<Pending>,
    /// What the groupers read.
    pub(super) reads: Vec<Arc<Reads>>,
    pub(super) failures: Vec<PolicyFailure>,
}

impl Gang {
    /// As `namespace/name`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.group.mark.namespace, self.group.name)
    }

    /// How many of `members` must fit before any is placed.
    pub fn needed(&self) -> usize {
        (self.group.minimum as usize).saturating_sub(self.counted).max(1)
    }

    /// Whether the gang has its minimum without any of `members`.
    pub fn has_its_minimum(&self) -> bool {
        self.counted >= self.group.minimum as usize
    }

    /// Whether some members are running while the gang is still below its minimum.
    pub fn is_partly_bound(&self) -> bool {
        self.has_running_members && !self.has_its_minimum()
    }

    /// The lowest priority among `members`. The gang evicts only pods of lower priority than this.
    pub fn priority(&self) -> i32 {
        self.members.last().map_or(0, |member| member.pod().priority)
    }
}

/// Finds out whether `pod` is decided alone or with a gang. `pod` must be in the cluster.
pub fn grouping(
    cycles: &mut Cycles,
    set: &PolicySet,
    cluster: &Cluster,
    pod: &Object,
    now: i64,
    is_replay: bool,
) -> Grouping {
    let assignment = cycles.assign(cluster, pod, now, is_replay);
    let mut obstacle = obstacle_in(&assignment, cycles.options.live);
    if pod.pod().names_group && !cycles.planner.groupers.has_any_for(pod) {
        let why = "the pod's spec names a group, and none of its policies reads groups; enable GangScheduling";
        obstacle = Some(Pending::new(PendingKind::Unsupported, why.into(), Wait::Edit));
    }
    let group = assignment.membership.as_ref().and_then(|membership| membership.group.clone());
    if group.is_none() && obstacle.is_none() || !pod.is_pending() || hold(pod, cluster, set).is_some() {
        return Grouping::Single(assignment.failures);
    }
    match (group, obstacle) {
        (Some(group), _) => {
            let gang = gather(cycles, set, cluster, group, now, is_replay);
            // A grouper that reads the clock may answer otherwise the second time.
            if gang.members.iter().any(|member| member.key() == pod.key()) {
                return Grouping::Gang(Box::new(gang));
            }
            let why = format!("gang {}: a grouper no longer counts the pod among its members", gang.name());
            let pending = Pending::new(PendingKind::PolicyFailed, why, Wait::Backoff);
            Grouping::Unknown(Box::new(Decision::new(Outcome::Pending(pending))))
        }
        (None, Some(mut pending)) => {
            if let Some(reads) = assignment.reads {
                let rule = WakeRule { tick: cluster.tick(), on_any_touch: vec![reads], ..WakeRule::default() };
                pending.wait = cycles.waits.add_private(rule);
            }
            Grouping::Unknown(Box::new(Decision {
                failures: assignment.failures,
                ..Decision::new(Outcome::Pending(pending))
            }))
        }
        (None, None) => Grouping::Single(assignment.failures),
    }
}

/// Why the groupers do not let a pod be attempted.
fn obstacle_in(assignment: &Assignment, is_live: bool) -> Option<Pending> {
    if let Some(failure) = assignment.fatal_failure() {
        let pending = Pending::new(PendingKind::PolicyFailed, failure.message(is_live), Wait::Backoff);
        return Some(Pending { policies: vec![failure.policy.clone()], ..pending });
    }
    Some(match assignment.membership.as_ref()?.delay.as_ref()? {
        Delay::Held(why) => not_attempted(PendingKind::AwaitsGang, why),
        Delay::Refused(why) => not_attempted(PendingKind::Unsupported, why),
    })
}

/// The outcome for a member that is not attempted. Such a wait has no time limit, so the pod loses its nomination.
fn not_attempted(kind: PendingKind, why: &str) -> Pending {
    Pending { nomination: Nomination::Clear, ..Pending::new(kind, printable(why), Wait::Edit) }
}

/// Collects the members of `group`. The result is the same whichever member led to the group.
fn gather(
    cycles: &mut Cycles,
    set: &PolicySet,
    cluster: &Cluster,
    group: Arc<Group>,
    now: i64,
    is_replay: bool,
) -> Gang {
    let marked: Vec<&Arc<Object>> =
        cluster.marked_pods(&group.mark).into_iter().map(|slot| cluster.pod(slot)).collect();
    let mut pending: Vec<&Arc<Object>> =
        marked.iter().copied().filter(|pod| pod.is_pending() && !pod.is_terminating()).collect();
    pending.sort_by_key(|pod| (Reverse(pod.pod().priority), pod.created().unwrap_or(i64::MAX)));

    let mut gang = Gang {
        group,
        members: Vec::new(),
        counted: 0,
        has_running_members: false,
        obstacle: None,
        reads: Vec::new(),
        failures: Vec::new(),
    };
    let mut first_left_out = None;
    for pod in pending {
        if let Some(held) = hold(pod, cluster, set) {
            first_left_out.get_or_insert_with(|| format!("; {}: {}", pod.name(), held.summary));
            continue;
        }
        let assignment = cycles.assign(cluster, pod, now, is_replay);
        let own = assignment.membership.as_ref().and_then(|membership| membership.group.as_ref());
        let Some(own) = own.filter(|own| own.mark == gang.group.mark) else { continue };
        if gang.members.is_empty() || own.minimum > gang.group.minimum {
            gang.group = own.clone();
        }
        gang.members.push(pod.clone());
        gang.obstacle = gang.obstacle.take().or_else(|| obstacle_in(&assignment, cycles.options.live));
        let is_new = |reads: &Arc<Reads>| gang.reads.last().is_none_or(|last| !Arc::ptr_eq(last, reads));
        let reads = assignment.reads.filter(is_new);
        gang.reads.extend(reads);
        if gang.failures.is_empty() {
            gang.failures = assignment.failures;
        }
    }

    let running = marked.iter().filter(|pod| pod.is_running()).count();
    // The next run of a CronJob has the same mark, and must not count the pods that an earlier run has left behind.
    let shares_controller =
        |pod: &Object| gang.members.iter().any(|member| member.pod().controller == pod.pod().controller);
    let succeeded = marked.iter().filter(|pod| pod.pod().succeeded && (running > 0 || shares_controller(pod))).count();
    gang.counted = running + succeeded;
    gang.has_running_members = running > 0;
    gang.obstacle = gang.obstacle.take().or_else(|| obstacle_among_members(&gang, first_left_out));
    gang
}

/// `left_out` is a clause about the first pod with the mark that cannot be attempted.
fn obstacle_among_members(gang: &Gang, left_out: Option<String>) -> Option<Pending> {
    let waiting = |kind, why: String| not_attempted(kind, &format!("gang {}: {why}", gang.name()));
    let scheduler = &gang.members.first()?.pod().scheduler_name;
    if let Some(other) = gang.members.iter().find(|member| member.pod().scheduler_name != *scheduler) {
        let names = format!("{scheduler} and {}", other.pod().scheduler_name);
        return Some(waiting(PendingKind::Unsupported, format!("its members differ in spec.schedulerName: {names}")));
    }
    (gang.members.len() < gang.needed()).then(|| {
        let count = gang.counted + gang.members.len();
        let state = left_out.map_or("exist".to_owned(), |clause| format!("are ready{clause}"));
        waiting(PendingKind::AwaitsGang, format!("waiting for members: {count} of {} {state}", gang.group.minimum))
    })
}
