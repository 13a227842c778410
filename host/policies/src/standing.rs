//! Works out, from a policy's spec and how far it has loaded, which pods a `PolicySet` is to hold for it.

use wasched_cluster::{Requirement, Selector};
use wasched_engine::{Awaited, Enforcement, FailurePolicy, Policy, Scope};
use wasched_manifests::Problem;
use wasched_sandbox::printable;

use crate::object::Declared;
use crate::refusal::{Reason, Refusal};
use crate::reported::InForce;

const MAX_MESSAGE_BYTES: usize = 2048;
/// Awaited scopes are matched outside any budget, so one policy gets few.
const MAX_SCOPES: usize = 8;

/// Of the declared version.
#[derive(Clone, PartialEq)]
pub enum State {
    /// Its first attempt has not ended.
    Loading,
    /// As `Loading`, and the head start that even a mere preference gets is over.
    Overdue,
    Ready,
    Refused(Refused),
}

#[derive(Clone, PartialEq)]
pub struct Refused {
    pub refusal: Refusal,
    /// Whether the component only scores, if it got far enough to show that.
    pub only_scores: Option<bool>,
}

impl From<Refusal> for Refused {
    fn from(refusal: Refusal) -> Self {
        Self { refusal, only_scores: None }
    }
}

/// Whether any version of a policy has been enforced.
#[derive(Clone, Debug, PartialEq)]
pub enum History {
    Never,
    /// It is older than this process, and has no status that would tell.
    Unknown,
    Enforced(InForce),
}

/// What a spec says about going on without its policy, even if the rest of the spec is not valid.
pub fn enforcement(declared: &Declared, only_scores: bool) -> Enforcement {
    let choices = [("Fail", FailurePolicy::Fail), ("Ignore", FailurePolicy::Ignore)];
    let on_failure =
        choices.into_iter().find(|(name, _)| declared.says("failurePolicy", name)).map(|(_, choice)| choice);
    Enforcement { is_shadow: declared.says("mode", "Shadow"), on_failure, only_scores }
}

/// All that bears on the question.
pub struct Standing<'a> {
    pub declared: &'a Declared,
    pub state: &'a State,
    pub in_force: Option<&'a Policy>,
    pub history: &'a History,
    /// The namespaces whose pods keep the cluster and this scheduler running.
    pub system_namespaces: &'a [String],
}

impl Standing<'_> {
    /// The pods that must not be placed yet: those that the declared version selects, and no version is enforced for.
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
            (None, History::Enforced(version)) => version.only_scores(),
            (None, History::Never | History::Unknown) => false,
        };
        let enforcement = enforcement(self.declared, has_only_scored);
        match self.state {
            State::Ready => false,
            // A selector that cannot be read may mean any pod, and a slip in an update must not stop them all.
            _ if self.in_force.is_some() && self.declared.selector().is_none() => false,
            State::Loading => !enforcement.is_shadow,
            State::Overdue => enforcement.is_required(),
            State::Refused(refused) => {
                Enforcement { only_scores: refused.only_scores.unwrap_or(has_only_scored), ..enforcement }.is_required()
            }
        }
    }

    /// A rule that has never held cannot be what the cluster relies on, and a slip in it must not stop the cluster.
    fn exempt_namespaces(&self) -> &[String] {
        match (self.history, self.state) {
            (History::Never, State::Overdue) | (History::Never | History::Unknown, State::Refused(_)) => {
                self.system_namespaces
            }
            _ => &[],
        }
    }

    /// Why the declared version is not in force, for whoever may read the policy.
    pub fn why(&self) -> String {
        let State::Refused(refused) = self.state else { return "it is being fetched and compiled".into() };
        message_of(&refused.refusal.problem)
    }

    /// The cause and the cure, for the owners of pods. They may not read a cluster policy's spec or output.
    pub fn why_for_owners(&self) -> String {
        let State::Refused(Refused { refusal, .. }) = self.state else { return self.why() };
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
        let cure = match (&self.declared.file, &id.namespace) {
            (Some(_), _) => "an administrator must correct or remove it in the scheduler's policy directory".to_owned(),
            (None, None) => format!("an administrator must correct or delete ClusterSchedulingPolicy {}", id.name),
            (None, Some(_)) => format!("correct or delete SchedulingPolicy {}", id.name),
        };
        format!("{cause}; {cure}")
    }
}

/// A problem as one printable line that a status has room for.
pub fn message_of(problem: &Problem) -> String {
    let text = problem.to_string();
    printable(&text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)])
}

/// Scopes that together cover the pods of `scope` that `selector` does not match; all of it, if they would be many.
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
