//! `PodTopologySpread`: keeps the counts of like pods even across zones, hosts or other topology domains.

mod constraint;
mod filter;
mod score;

use serde::Deserialize;
use serde::de::IgnoredAny;
use support::args::{Problems, TypeMeta, or_default};
use wasched_sdk::is_label_key;
use wasched_sdk::prelude::*;

/// The policy, as kube-scheduler's `PodTopologySpreadArgs`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PodTopologySpread {
    #[serde(default, deserialize_with = "or_default")]
    defaulting_type: Defaulting,
    #[serde(default, deserialize_with = "or_default")]
    default_constraints: Vec<DefaultConstraint>,
    _api_version: TypeMeta,
    _kind: TypeMeta,
}

/// Where the constraints of a pod that has none come from.
#[derive(Default, Deserialize, PartialEq)]
enum Defaulting {
    #[default]
    #[serde(alias = "")]
    System,
    List,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a topology spread constraint")]
struct DefaultConstraint {
    max_skew: i32,
    topology_key: String,
    when_unsatisfiable: Action,
    min_domains: Option<i32>,
    node_affinity_policy: Option<Inclusion>,
    node_taints_policy: Option<Inclusion>,
    label_selector: Option<IgnoredAny>,
    /// Has no effect, in kube-scheduler either: the pod's default selector takes the place of what these would add.
    _match_label_keys: Option<Vec<String>>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
enum Action {
    DoNotSchedule,
    ScheduleAnyway,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
enum Inclusion {
    Honor,
    Ignore,
}

impl Validator for PodTopologySpread {
    fn validate(&self) -> Result {
        let constraints = &self.default_constraints;
        let mut problems = Problems::default();
        problems.check(constraints.is_empty() || self.defaulting_type == Defaulting::List, || {
            "defaultingType: must be List when there are defaultConstraints".to_owned()
        });
        for (index, constraint) in constraints.iter().enumerate() {
            let DefaultConstraint { max_skew, topology_key: key, when_unsatisfiable: action, .. } = constraint;
            let path = format!("defaultConstraints[{index}]");
            problems.check(*max_skew > 0, || format!("{path}.maxSkew: must be at least 1, not {max_skew}"));
            problems.check(is_label_key(key), || format!("{path}.topologyKey: {key:?} is not a valid label key"));
            problems.check(constraint.label_selector.is_none(), || {
                format!("{path}.labelSelector: must be left out, since it is worked out for each pod")
            });
            let repeats = |other: &DefaultConstraint| other.topology_key == *key && other.when_unsatisfiable == *action;
            problems.check(!constraints[..index].iter().any(repeats), || {
                format!("{path}: repeats the topologyKey and whenUnsatisfiable of an earlier constraint")
            });
        }
        problems.finish()
    }
}

export!(PodTopologySpread: Predicate, Scorer, Validator);
