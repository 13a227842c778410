//! Computes a PodGroup's status from the progress of its members, in each dialect's format.
//!
//! Kubernetes' condition is false, with the message, and then true for good; `DisruptionTarget` follows a preemption.
//! Volcano's phase is `Inqueue` at once, `Running` with `minMember` bound, `Unknown` if some members run and the rest
//! cannot, and `Completed` when they have ended.

use serde_json::{Map, Value, json};
use wasched_driver::GangWait;
use wasched_engine::{PendingKind, shorten_message};

use crate::api::now_as_time;
use crate::dialect::Dialect;

/// The limit on the message of a `metav1.Condition`. The CRDs set none, but etcd limits the whole object.
const MAX_MESSAGE_BYTES: usize = 32 << 10;
const PREEMPTED: &str = "PreemptionByScheduler";
const KAI_CONDITION: &str = "UnschedulableOnNodePool";
/// KAI's name for all nodes that are in no other pool.
const KAI_POOL: &str = "default";

/// Counts a group's members by state. A pod counts as bound only once the watch has shown that.
#[derive(Clone, Default)]
pub struct Progress {
    /// The group's minimum number of members, which is at least 1.
    pub minimum: usize,
    pub pending: usize,
    /// The bound members that are not terminating.
    pub bound: usize,
    /// The members that are being deleted or have been evicted.
    pub terminating: usize,
    /// How many bound members have finished or been deleted while this process watched.
    pub ended: usize,
    /// `None` until the finished members have been listed.
    pub finished: Option<Finished>,
    pub waiting: Option<GangWait>,
    /// Members have been evicted, and the group has not reached its minimum since.
    pub was_preempted: bool,
}

/// Counts the members that have finished and still exist. The watch leaves those out.
#[derive(Clone, Copy, Default)]
pub struct Finished {
    pub succeeded: usize,
    pub failed: usize,
}

impl Progress {
    pub fn has_members(&self) -> bool {
        self.pending + self.bound + self.terminating > 0
    }

    /// Whether enough members have got their nodes, even if some of them have ended since.
    pub fn is_placed(&self) -> bool {
        self.bound >= self.minimum || (self.pending == 0 && self.bound + self.ended >= self.minimum)
    }

    /// Whether Volcano's next phase depends on finished members that have not been searched for.
    pub fn needs_finished(&self, phase: &str) -> bool {
        if self.finished.is_some() || self.bound >= self.minimum {
            return false;
        }
        match phase {
            "Running" => !self.has_members() || self.is_stuck(),
            "Unknown" | "Inqueue" if self.has_members() => self.is_stuck() || (self.bound > 0 && self.pending == 0),
            "Unknown" => true,
            "Inqueue" => self.ended > 0,
            _ => false,
        }
    }

    /// Whether some members are bound while others exist and cannot be placed.
    fn is_stuck(&self) -> bool {
        self.bound > 0 && self.waiting.as_ref().is_some_and(|wait| wait.kind != PendingKind::AwaitsGang)
    }
}

/// Returns the fields of the group's status that have to change, or `None` if it is up to date.
pub fn changes(dialect: Dialect, group: &Value, progress: &Progress) -> Option<Value> {
    let status = &group["status"];
    let wanted = match dialect {
        Dialect::Volcano => volcano(status, progress),
        Dialect::Kubernetes => kubernetes(group, progress),
        Dialect::Kai => kai(status, progress),
        // Coscheduling's own controller writes these statuses, which have no field for a message.
        Dialect::Coscheduling | Dialect::EarlyCoscheduling => Vec::new(),
    };
    let is_same = |old: &Value, new: &Value| old == new || (old.is_null() && *new == json!([]));
    let changed = wanted.into_iter().filter(|(field, value)| !is_same(&status[*field], value));
    let changed = Map::from_iter(changed.map(|(field, value)| (field.to_owned(), value)));
    (!changed.is_empty()).then_some(Value::Object(changed))
}

type Fields = Vec<(&'static str, Value)>;

fn volcano(status: &Value, progress: &Progress) -> Fields {
    let phase = volcano_phase(status["phase"].as_str().unwrap_or_default(), progress);
    let is_whole = progress.bound + progress.finished.map_or(0, |finished| finished.succeeded) >= progress.minimum;
    let mut conditions = Conditions::of(&status["conditions"]);
    match &progress.waiting {
        Some(wait) if !(is_whole && phase == "Running") => {
            let reason = if wait.kind == PendingKind::AwaitsGang { "NotEnoughTasks" } else { "NotEnoughResources" };
            conditions.remove(|old| old["type"] == "Scheduled");
            conditions.set(condition("Unschedulable", "True", reason, &wait.message));
        }
        _ if matches!(phase, "Running" | "Completed") => {
            conditions.remove(|old| old["type"] == "Unschedulable");
            conditions.set(condition("Scheduled", "True", "Scheduled", ""));
        }
        _ => {}
    }
    vec![("phase", phase.into()), ("conditions", conditions.0.into())]
}

/// Returns the next phase. Volcano's controllers create no pod before `Inqueue`, and may restart a job on `Unknown`.
fn volcano_phase<'a>(present: &'a str, progress: &Progress) -> &'a str {
    let Finished { succeeded, failed } = progress.finished.unwrap_or_default();
    let has_run = matches!(present, "Running" | "Unknown");
    let is_winding_down = progress.terminating > 0 && progress.pending == 0;
    if progress.bound > 0 && progress.bound + succeeded >= progress.minimum {
        "Running"
    } else if !progress.has_members() && (succeeded + failed >= progress.minimum || present == "Completed") {
        "Completed"
    } else if progress.is_stuck() && progress.finished.is_some() {
        "Unknown"
    } else if has_run && (progress.bound > 0 || is_winding_down) {
        present
    } else {
        "Inqueue"
    }
}

fn kubernetes(group: &Value, progress: &Progress) -> Fields {
    let is_of_1_36 = group["apiVersion"] == "scheduling.k8s.io/v1alpha2";
    let scheduled = if is_of_1_36 { "PodGroupScheduled" } else { "PodGroupInitiallyScheduled" };
    let observing = |mut condition: Value| {
        if let Some(generation) = group["metadata"].get("generation") {
            condition["observedGeneration"] = generation.clone();
        }
        condition
    };
    let mut conditions = Conditions::of(&group["status"]["conditions"]);
    let was_scheduled = conditions.0.iter().any(|old| old["type"] == scheduled && old["status"] == "True");
    match &progress.waiting {
        _ if was_scheduled => {}
        _ if progress.is_placed() => conditions.set(observing(condition(scheduled, "True", "Scheduled", ""))),
        Some(wait) => {
            let is_error = !matches!(wait.kind, PendingKind::Unschedulable | PendingKind::AwaitsGang);
            let reason = if is_error { "SchedulerError" } else { "Unschedulable" };
            conditions.set(observing(condition(scheduled, "False", reason, &wait.message)));
        }
        None => {}
    }
    if progress.bound >= progress.minimum {
        conditions.remove(|old| old["type"] == "DisruptionTarget" && old["reason"] == PREEMPTED);
    } else if progress.was_preempted {
        let message = "preempted to make room for pods of higher priority";
        conditions.set(observing(condition("DisruptionTarget", "True", PREEMPTED, message)));
    }
    vec![("conditions", conditions.0.into())]
}

fn kai(status: &Value, progress: &Progress) -> Fields {
    let mut conditions = Conditions::of(&status["schedulingConditions"]);
    let is_ours = |old: &Value| old["type"] == KAI_CONDITION && old["nodePool"] == KAI_POOL;
    match &progress.waiting {
        _ if progress.is_placed() => conditions.remove(is_ours),
        Some(wait) => {
            let mut new = condition(KAI_CONDITION, "True", "Unschedulable", &wait.message);
            // KAI takes the condition with the highest of these numbers for the latest.
            let ids = conditions.0.iter().filter_map(|old| old["transitionID"].as_str()?.parse::<u32>().ok());
            new["transitionID"] = (ids.max().map_or(0, u64::from) + 1).to_string().into();
            new["nodePool"] = KAI_POOL.into();
            new["reasons"] = json!([{"reason": new["reason"], "message": new["message"]}]);
            conditions.set(new);
        }
        None => {}
    }
    vec![("schedulingConditions", conditions.0.into())]
}

fn condition(r#type: &str, status: &str, reason: &str, message: &str) -> Value {
    let message = shorten_message(message, MAX_MESSAGE_BYTES);
    json!({"type": r#type, "status": status, "reason": reason, "message": message, "lastTransitionTime": now_as_time()})
}

/// Edits a list of conditions, and leaves those of other writers unchanged.
struct Conditions(Vec<Value>);

impl Conditions {
    fn of(list: &Value) -> Self {
        Self(list.as_array().cloned().unwrap_or_default())
    }

    /// Adds or replaces a condition. Does nothing if the list has it with the same status, reason and message.
    fn set(&mut self, mut new: Value) {
        let same_sort = self.0.iter_mut().find(|old| old["type"] == new["type"] && old["nodePool"] == new["nodePool"]);
        let Some(old) = same_sort else { return self.0.push(new) };
        // Go's clients leave out an empty string.
        let agrees = |field: &&str| old[*field].as_str().unwrap_or_default() == new[*field];
        if ["status", "reason", "message"].iter().all(agrees) {
            return;
        }
        if let Some(time) = old.get("lastTransitionTime").filter(|_| old["status"] == new["status"]) {
            new["lastTransitionTime"] = time.clone();
        }
        *old = new;
    }

    fn remove(&mut self, is_unwanted: impl Fn(&Value) -> bool) {
        self.0.retain(|condition| !is_unwanted(condition));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The progress of a group with a minimum of 4.
    fn progress(pending: usize, bound: usize, kind: Option<PendingKind>) -> Progress {
        let waiting = kind.map(|kind| GangWait { kind, message: "why".into() });
        Progress { minimum: 4, pending, bound, waiting, ..Progress::default() }
    }

    /// Applies the changes, checks that none are left, and returns the conditions as `type=status:reason`.
    fn settle(dialect: Dialect, group: &mut Value, progress: &Progress) -> String {
        for (field, value) in changes(dialect, group, progress).iter().flat_map(|new| new.as_object().unwrap()) {
            group["status"][field] = value.clone();
        }
        assert_eq!(changes(dialect, group, progress), None);
        let list = if dialect == Dialect::Kai { "schedulingConditions" } else { "conditions" };
        let show = |one: &Value| format!("{}={}:{}", one["type"], one["status"], one["reason"]).replace('"', "");
        Vec::from_iter(Conditions::of(&group["status"][list]).0.iter().map(show)).join(" ")
    }

    #[test]
    fn volcanos_phase_follows_the_members_and_finished_ones_are_searched_for_only_where_they_matter() {
        let full = Some(PendingKind::Unschedulable);
        let too_few = Some(PendingKind::AwaitsGang);
        // The third column holds the succeeded and failed members that a search finds, if a search is needed.
        let cases = [
            ("", progress(0, 0, None), None, "Inqueue"),
            ("Pending", progress(4, 0, full), None, "Inqueue"),
            ("Inqueue", progress(2, 2, None), None, "Inqueue"),
            ("Inqueue", progress(1, 4, full), None, "Running"),
            ("Inqueue", Progress { ended: 4, ..progress(0, 0, None) }, Some((4, 0)), "Completed"),
            ("Running", progress(0, 1, None), None, "Running"),
            ("Running", progress(1, 1, too_few), None, "Running"),
            ("Running", progress(1, 3, full), Some((0, 1)), "Unknown"),
            ("Running", progress(1, 3, full), Some((1, 0)), "Running"),
            ("Running", Progress { terminating: 4, ..progress(0, 0, None) }, None, "Running"),
            ("Running", progress(0, 0, None), Some((3, 1)), "Completed"),
            ("Running", progress(0, 0, None), Some((1, 0)), "Inqueue"),
            ("Unknown", progress(0, 2, None), Some((2, 0)), "Running"),
            ("Completed", progress(0, 0, None), None, "Completed"),
            ("Completed", progress(4, 0, None), None, "Inqueue"),
        ];
        for (number, (present, mut progress, found, next)) in cases.into_iter().enumerate() {
            assert_eq!(progress.needs_finished(present), found.is_some(), "case {number}");
            progress.finished = found.map(|(succeeded, failed)| Finished { succeeded, failed });
            assert_eq!(volcano_phase(present, &progress), next, "case {number}");
        }
    }

    #[test]
    fn kubernetes_condition_is_that_of_the_version_and_stays_true() {
        for (version, name) in [("v1alpha2", "PodGroupScheduled"), ("v1beta1", "PodGroupInitiallyScheduled")] {
            let mut group = json!({"apiVersion": format!("scheduling.k8s.io/{version}")});
            let mut after = |progress| settle(Dialect::Kubernetes, &mut group, &progress).replace(name, "ours");
            assert_eq!(after(progress(4, 0, None)), "");
            assert_eq!(after(progress(4, 0, Some(PendingKind::Unsupported))), "ours=False:SchedulerError");
            assert_eq!(after(progress(4, 0, Some(PendingKind::Unschedulable))), "ours=False:Unschedulable");
            assert_eq!(after(progress(0, 4, None)), "ours=True:Scheduled");
            let preempted = Progress { was_preempted: true, ..progress(4, 0, Some(PendingKind::Unschedulable)) };
            assert_eq!(after(preempted), "ours=True:Scheduled DisruptionTarget=True:PreemptionByScheduler");
            assert_eq!(after(progress(0, 4, None)), "ours=True:Scheduled");
        }
    }

    #[test]
    fn a_long_message_is_cut_and_the_conditions_of_others_stay() {
        let theirs = json!({"type": KAI_CONDITION, "nodePool": "a100", "status": "True", "reason": "OverLimit", "transitionID": "7"});
        let mut group = json!({"status": {"schedulingConditions": [theirs]}});
        let waiting = Some(GangWait { kind: PendingKind::Unschedulable, message: "é".repeat(MAX_MESSAGE_BYTES) });
        settle(Dialect::Kai, &mut group, &Progress { waiting, ..progress(4, 0, None) });
        let ours = &group["status"]["schedulingConditions"][1];
        assert_eq!(ours["transitionID"], "8");
        assert!(ours["message"].as_str().unwrap().len() <= MAX_MESSAGE_BYTES);
        settle(Dialect::Kai, &mut group, &progress(0, 4, None));
        assert_eq!(group["status"]["schedulingConditions"], json!([theirs]));
    }
}
