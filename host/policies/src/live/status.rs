//! Builds a policy's status, and the warning events that go with its conditions.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::activity::Activity;
use super::clock::now;
use super::entry::{Entry, summary};
use super::history::pullable_reference;
use crate::readiness::{EnforcementHistory, LoadState};
use crate::reported::{DEGRADED, HOLDING_PODS, InForce, READY};
use crate::source::Source;
use crate::version::Version;

/// Events last an hour, so a warning that still holds is given again.
const WARNING_INTERVAL: Duration = Duration::from_secs(30 * 60);

struct Condition {
    name: &'static str,
    is_true: bool,
    reason: &'static str,
    message: String,
    warning: Option<Warning>,
}

/// A warning event. Events about a cluster policy are in the namespace `default`, so they never quote its spec or
/// output.
#[derive(Clone, PartialEq)]
pub struct Warning {
    pub reason: &'static str,
    pub note: String,
}

pub struct Update {
    /// The status as a merge patch, in which null removes a field.
    pub status: Value,
    pub warnings: Vec<Warning>,
    /// When the status or a warning must be written again even if nothing happens.
    pub next: Option<Instant>,
}

/// Builds one policy's statuses, and remembers what it needs of the earlier ones.
#[derive(Default)]
pub struct StatusBuilder {
    /// By condition, whether it is true, and since when.
    transitions: HashMap<&'static str, (bool, String)>,
    /// By condition, the last warning and when it was posted.
    warnings: HashMap<&'static str, (Warning, Instant)>,
    /// The last `extenderRefusals` that this process has written.
    extender_refusals: Option<Value>,
}

impl StatusBuilder {
    pub fn update(
        &mut self,
        entry: &Entry,
        candidate: Option<&Entry>,
        system_namespaces: &[String],
        moment: Instant,
    ) -> Update {
        let mut conditions = Vec::new();
        let mut warnings = Vec::new();
        for condition in
            [ready(entry, candidate), degraded(entry, candidate, moment), holding_pods(entry, system_namespaces)]
        {
            let Condition { name, is_true, reason, message, warning } = condition;
            if self.transitions.get(name).is_none_or(|(was_true, _)| *was_true != is_true) {
                self.transitions.insert(name, (is_true, now()));
            }
            conditions.push(json!({
                "type": name,
                "status": if is_true { "True" } else { "False" },
                "reason": reason,
                "message": message,
                "observedGeneration": entry.declared.generation,
                "lastTransitionTime": self.transitions[name].1,
            }));
            let given = self.warnings.remove(name).filter(|(_, when)| moment < *when + WARNING_INTERVAL);
            let Some(warning) = warning else { continue };
            if let Some(given) = given.filter(|(earlier, _)| *earlier == warning) {
                self.warnings.insert(name, given);
            } else {
                self.warnings.insert(name, (warning.clone(), moment));
                warnings.push(warning);
            }
        }
        let repeats = self.warnings.values().map(|(_, when)| *when + WARNING_INTERVAL);
        let recoveries = [entry].into_iter().chain(candidate).filter_map(|entry| entry.record.activity.recovery());
        let endings = recoveries.chain(entry.record.budget_warning.as_ref().map(|warning| warning.expires));
        let next = repeats.chain(endings.filter(|ending| moment < *ending)).min();
        Update { status: status(entry, candidate, conditions, system_namespaces), warnings, next }
    }

    /// Returns the extender's status patch, if that has changed. It has a field of its own, as `wasched run` may be
    /// writing the rest. A replica that gets no requests refuses no pod, and so writes nothing.
    pub fn update_as_extender(&mut self, entry: &Entry) -> Option<Value> {
        let refusals = refusals(&entry.record.activity);
        let earlier = std::mem::replace(&mut self.extender_refusals, refusals.clone());
        (refusals != earlier).then(|| json!({"extenderRefusals": refusals}))
    }
}

fn status(entry: &Entry, candidate: Option<&Entry>, conditions: Vec<Value>, system_namespaces: &[String]) -> Value {
    let in_force = entry.in_force.as_ref();
    let activity = &entry.record.activity;
    let mut failures = activity.failures.to_json();
    failures["skippedPods"] = activity.skipped_pods.into();
    let exempt_namespaces = exempt_namespaces(entry, system_namespaces);
    let mut status = json!({
        "observedGeneration": entry.declared.generation,
        "conditions": conditions,
        "inForce": in_force.map(|version| InForce { spec: spec_in_force(entry, version), ..summary(version) }),
        "exemptNamespaces": Some(exempt_namespaces).filter(|namespaces| !namespaces.is_empty()),
        "failures": failures,
        "refusals": refusals(activity),
        "shadow": in_force.is_some_and(|version| version.policy.shadow).then(|| activity.shadow_json()),
        "history": Some(&entry.record.versions).filter(|versions| !versions.is_empty()),
        "failedTrial": entry.record.failed_trial,
        "lastGoodProblem": entry.record.store_problem,
    });
    // After a restart, omitting `shadow` and `candidate` from the patch keeps their counts while the versions load.
    if in_force.is_none()
        && entry.is_loading()
        && let Some(fields) = status.as_object_mut()
    {
        fields.remove("shadow");
    }
    if !candidate.is_some_and(|candidate| candidate.in_force.is_none() && candidate.is_loading()) {
        status["candidate"] = candidate.and_then(status_of_candidate).into();
    }
    // Unlike `inForce`, this outlasts a restart at which the policy cannot be loaded.
    if let EnforcementHistory::Enforced(InForce { digest, generation, hooks, .. }) = &entry.history {
        status["lastEnforced"] = json!({"digest": digest, "generation": generation, "hooks": hooks});
    }
    status
}

fn status_of_candidate(candidate: &Entry) -> Option<Value> {
    let version = candidate.in_force.as_ref()?;
    let activity = &candidate.record.activity;
    Some(json!({
        "revision": version.revision,
        "digest": version.policy.plugin.digest(),
        "reference": pullable_reference(version),
        "percent": candidate.share.0,
        "decisions": activity.decisions,
        "shadow": activity.shadow_json(),
        "failures": activity.failures.to_json(),
        "refusals": refusals(activity),
    }))
}

fn refusals(activity: &Activity) -> Option<Value> {
    let sampled_count = &activity.refused_pods.sampled_count;
    (!sampled_count.is_empty()).then(|| sampled_count.to_json())
}

/// The version's spec as JSON, with a tag pinned to its digest. Returns `None` if that equals the object's own spec.
fn spec_in_force(entry: &Entry, version: &Version) -> Option<String> {
    let mut spec = version.declared.body["spec"].clone();
    if let Ok(Source::Oci(reference)) = version.declared.source()
        && !reference.is_pinned()
    {
        spec["source"] = version.declared.reference(version.manifest.as_deref()).into();
    }
    let is_declared = version.declared.generation == entry.declared.generation && spec == entry.declared.body["spec"];
    (!is_declared).then(|| spec.to_string())
}

fn ready(stable: &Entry, candidate: Option<&Entry>) -> Condition {
    let entry = candidate.filter(|_| stable.state == LoadState::Ready).unwrap_or(stable);
    let reason = match &entry.state {
        LoadState::Loading | LoadState::Overdue => "Loading",
        LoadState::Ready => "Loaded",
        LoadState::Refused(refused) => refused.refusal.reason.name(),
    };
    // If both versions are refused, the message also gives the candidate's own problems, so that one edit can fix all.
    let mut message = entry.message();
    if matches!(stable.state, LoadState::Refused(_))
        && let Some(problem) = candidate.and_then(Entry::problem_of_candidate)
        && problem.contains("spec.candidate.")
    {
        message += &format!(". Also {problem}");
    }
    Condition { name: READY, is_true: entry.state == LoadState::Ready, reason, message, warning: None }
}

fn degraded(entry: &Entry, candidate: Option<&Entry>, moment: Instant) -> Condition {
    let activities = || [entry].into_iter().chain(candidate).map(|entry| &entry.record.activity);
    let (reason, message, note) = if let Some(failure) = entry.record.activity.failing(moment) {
        let effect = match failure.is_ignored() {
            _ if failure.policy.shadow => "it is not being compared",
            true => "pods are being placed without it",
            false => "its pods stay pending",
        };
        let message = format!("{effect}: in {} it {}", failure.hook, failure.cause());
        ("Failing", message, format!("the policy is failing, and {effect}; its status has the details"))
    } else if let Some(failure) = candidate.and_then(|candidate| candidate.record.activity.failing(moment)) {
        let effect = "the stable version answers where its candidate fails";
        let message = format!("{effect}: in {} it {}", failure.hook, failure.cause());
        ("CandidateFailing", message, format!("{effect}; the policy's status has the details"))
    } else if let Some(warning) = entry.record.budget_warning.as_ref().filter(|warning| moment < warning.expires) {
        ("OverBudget", warning.message.clone(), warning.message.clone())
    } else if let Some(broken) = activities().find_map(|activity| activity.broken_promise.as_ref()) {
        ("BrokenPromise", broken.clone(), broken.clone())
    } else {
        let message = "no call has failed lately".to_owned();
        return Condition { name: DEGRADED, is_true: false, reason: "NoFailures", message, warning: None };
    };
    Condition { name: DEGRADED, is_true: true, reason, message, warning: Some(Warning { reason, note }) }
}

/// The value of `status.exemptNamespaces`: the namespaces whose pods the policy selects but does not hold.
fn exempt_namespaces(entry: &Entry, system_namespaces: &[String]) -> Vec<String> {
    let awaited = entry.awaited(system_namespaces).into_iter().next();
    let mut namespaces = awaited.map(|awaited| awaited.exempt_namespaces).unwrap_or_default();
    namespaces.retain(|namespace| entry.declared.id.namespace.as_ref().is_none_or(|own| own == namespace));
    namespaces
}

fn holding_pods(entry: &Entry, system_namespaces: &[String]) -> Condition {
    let awaited = entry.awaited(system_namespaces);
    let Some(awaited) = awaited.first() else {
        let message = "no pod waits for it to be loaded".to_owned();
        return Condition { name: HOLDING_PODS, is_true: false, reason: "NotHolding", message, warning: None };
    };
    let exception = match &exempt_namespaces(entry, system_namespaces)[..] {
        [] => String::new(),
        namespaces => format!(", except those of {}", namespaces.join(" and ")),
    };
    let message = format!("the pods that it selects wait{exception}: {}", awaited.why);
    let warning = (entry.state != LoadState::Loading).then(|| Warning { reason: HOLDING_PODS, note: message.clone() });
    Condition { name: HOLDING_PODS, is_true: true, reason: "NotLoaded", message, warning }
}
