//! Decides which pods must wait for a policy that is loading or refused, and words the reason.
//!
//! If an earlier version is enforced, only the pods that it does not select wait. A shadow holds no pods. A policy
//! whose failures are ignored holds them only during the grace period. After that period, a policy that has never been
//! enforced spares the system namespaces.

use wasched_cluster::{Requirement, Selector};
use wasched_engine::{Awaited, Enforcement, FailurePolicy, Policy, Scope};
use wasched_manifests::Problem;
use wasched_sandbox::printable;

use crate::object::Declared;
use crate::refusal::{LoadRefusal, Reason};
use crate::reported::InForce;

/// The longest message that a status holds.
const MAX_MESSAGE_BYTES: usize = 2048;
/// No budget covers the matching of awaited scopes, so each policy gets only a few.
const MAX_SCOPES: usize = 8;

/// How far the declared version of a policy has got.
#[derive(Clone, PartialEq)]
pub enum LoadState {
    /// The first attempt to load it is running, and its pods wait.
    Loading,
    /// The first attempt has outlasted the grace period. Only a required policy still holds its pods.
    Overdue,
    Ready,
    Refused(RefusedVersion),
}

/// A refusal, with what the attempt has learnt about the component.
#[derive(Clone, PartialEq)]
pub struct RefusedVersion {
    pub refusal: LoadRefusal,
    /// Whether the component only scores. `None` if the attempt ended before that was known.
    pub only_scores: Option<bool>,
}

impl From<LoadRefusal> for RefusedVersion {
    fn from(refusal: LoadRefusal) -> Self {
        Self { refusal, only_scores: None }
    }
}

/// Whether any version of a policy has been enforced.
#[derive(Clone, Debug, PartialEq)]
pub enum EnforcementHistory {
    Never,
    /// The policy is older than this process, and has no status that would tell.
    Unknown,
    Enforced(InForce),
}

/// Reads `mode` and `failurePolicy`, even if the rest of the spec is invalid.
pub fn enforcement(declared: &Declared, only_scores: bool) -> Enforcement {
    let on_failure = match declared.body["spec"]["failurePolicy"].as_str() {
        Some("Fail") => Some(FailurePolicy::Fail),
        Some("Ignore") => Some(FailurePolicy::Ignore),
        _ => None,
    };
    Enforcement { is_shadow: declared.body["spec"]["mode"] == "Shadow", on_failure, only_scores }
}

/// The facts about one policy that decide which pods wait for it.
pub struct Readiness<'a> {
    pub declared: &'a Declared,
    pub state: &'a LoadState,
    pub in_force: Option<&'a Policy>,
    pub history: &'a EnforcementHistory,
    /// The namespaces whose pods keep the cluster and this scheduler running.
    pub system_namespaces: &'a [String],
}

impl Readiness<'_> {
    /// The pods that must wait: those that the declared version selects and no enforced version covers.
    pub fn awaited(&self) -> Vec<Awaited> {
        if !self.holds_pods() {
            return Vec::new();
        }
        let scopes = match self.in_force.filter(|policy| !policy.shadow) {
            Some(enforced) => outside(self.declared.scope(), &enforced.scope.selector),
            None => vec![self.declared.scope()],
        };
        let awaited = |scope| Awaited {
            exempt_namespaces: self.exempt_namespaces().to_vec(),
            ..Awaited::new(self.declared.id.to_string(), scope, self.why_for_owners())
        };
        scopes.into_iter().map(awaited).collect()
    }

    fn holds_pods(&self) -> bool {
        let has_only_scored = match (self.in_force, self.history) {
            (Some(policy), _) => policy.plugin.only_scores(),
            (None, EnforcementHistory::Enforced(version)) => version.only_scores(),
            (None, EnforcementHistory::Never | EnforcementHistory::Unknown) => false,
        };
        let enforcement = enforcement(self.declared, has_only_scored);
        match self.state {
            LoadState::Ready => false,
            // An invalid selector counts as selecting every pod, and a typo in an update must not stop them all.
            _ if self.in_force.is_some() && self.declared.selector().is_none() => false,
            LoadState::Loading => !enforcement.is_shadow,
            LoadState::Overdue => enforcement.is_required(),
            LoadState::Refused(refused) => {
                Enforcement { only_scores: refused.only_scores.unwrap_or(has_only_scored), ..enforcement }.is_required()
            }
        }
    }

    /// The namespaces whose pods do not wait. The cluster cannot rely on a policy that has never been enforced, so a
    /// mistake in one must not stop the cluster's own pods.
    fn exempt_namespaces(&self) -> &[String] {
        match (self.history, self.state) {
            (EnforcementHistory::Never, LoadState::Overdue)
            | (EnforcementHistory::Never | EnforcementHistory::Unknown, LoadState::Refused(_)) => {
                self.system_namespaces
            }
            _ => &[],
        }
    }

    /// Why the declared version is not in force, for whoever may read the policy.
    pub fn why(&self) -> String {
        let LoadState::Refused(refused) = self.state else { return "it is being fetched and compiled".into() };
        message_of(&refused.refusal.problem)
    }

    /// The cause and the fix, for pods' owners. They may not read a cluster policy's spec or output, so neither is
    /// quoted.
    pub fn why_for_owners(&self) -> String {
        let LoadState::Refused(RefusedVersion { refusal, .. }) = self.state else { return self.why() };
        let id = &self.declared.id;
        let cause = match refusal.reason {
            Reason::InvalidSpec if id.namespace.is_none() => "its spec is not valid".to_owned(),
            Reason::ValidationFailed | Reason::FailedTrial if id.namespace.is_none() => {
                "the plugin failed when it was checked".to_owned()
            }
            _ => self.why(),
        };
        if refusal.reason == Reason::OverBudget {
            return cause;
        }
        let fix = match (&self.declared.file, &id.namespace) {
            (Some(_), _) => "an administrator must correct or remove it in the scheduler's policy directory".to_owned(),
            (None, None) => format!("an administrator must correct or delete ClusterSchedulingPolicy {}", id.name),
            (None, Some(_)) => format!("correct or delete SchedulingPolicy {}", id.name),
        };
        format!("{cause}; {fix}")
    }
}

/// A problem as one printable line that a status has room for.
pub fn message_of(problem: &Problem) -> String {
    let text = problem.to_string();
    printable(&text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)])
}

/// Returns scopes that together cover the pods in `scope` that `selector` does not match. If that would take more than
/// [`MAX_SCOPES`], returns all of `scope`.
fn outside(scope: Scope, selector: &Selector) -> Vec<Scope> {
    let own = scope.selector.requirements();
    let failing = |requirement: &Requirement| {
        let operator = match requirement.operator.as_str() {
            "In" => "NotIn",
            "NotIn" => "In",
            "Exists" => "DoesNotExist",
            _ => "Exists",
        };
        let opposite = Requirement { operator: operator.into(), ..requirement.clone() };
        let selector = Selector::new([own, &[opposite]].concat()).expect("these operators are known");
        Scope { namespace: scope.namespace.clone(), selector }
    };
    let dropped: Vec<_> = selector.requirements().iter().filter(|requirement| !own.contains(requirement)).collect();
    if dropped.len() > MAX_SCOPES { vec![scope.clone()] } else { dropped.into_iter().map(failing).collect() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use wasched_cluster::Labels;

    use super::*;

    #[test]
    fn an_update_holds_just_the_pods_that_it_newly_selects() {
        let selectors = [
            json!({}),
            json!({"matchLabels": {"a": "1"}}),
            json!({"matchLabels": {"a": "1", "b": "1"}}),
            json!({"matchExpressions": [{"key": "a", "operator": "NotIn", "values": ["2"]}]}),
            json!({"matchExpressions": [{"key": "a", "operator": "Exists"}, {"key": "b", "operator": "DoesNotExist"}]}),
        ];
        let selectors = selectors.map(|json| serde_json::from_value::<Selector>(json).unwrap());
        let pods = [json!({}), json!({"a": "1"}), json!({"a": "2"}), json!({"b": "1"}), json!({"a": "1", "b": "1"})];
        for labels in pods.map(|json| serde_json::from_value::<Labels>(json).unwrap()) {
            for (old, new) in selectors.iter().flat_map(|old| selectors.iter().map(move |new| (old, new))) {
                let held = outside(Scope { namespace: None, selector: new.clone() }, old);
                let is_held = held.iter().any(|scope| scope.selector.matches(&labels));
                assert_eq!(is_held, new.matches(&labels) && !old.matches(&labels), "{labels:?}: {old:?} to {new:?}");
            }
        }
    }

    #[test]
    fn an_update_that_drops_many_requirements_holds_all_of_its_pods_in_one_scope() {
        let requiring = |count: usize| {
            let exists = |key: usize| Requirement { key: key.to_string(), operator: "Exists".into(), values: vec![] };
            Selector::new((0..count).map(exists).collect()).unwrap()
        };
        assert_eq!(outside(Scope::default(), &requiring(MAX_SCOPES)).len(), MAX_SCOPES);
        assert_eq!(outside(Scope::default(), &requiring(MAX_SCOPES + 1)), [Scope::default()]);
    }
}
