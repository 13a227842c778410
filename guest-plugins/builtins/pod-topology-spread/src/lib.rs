//! `PodTopologySpread`: spreads matching pods evenly across zones, hosts or other topology domains.
//!
//! This file has the arguments. The hooks are in `filter` and `score`, and `constraint` says which pods are counted.

mod constraint;
mod filter;
mod score;

use schemars::JsonSchema;
use serde::Deserialize;
use support::args::{Ignored, Problems, TypeMeta, or_default};
use wasched_sdk::prelude::*;
use wasched_sdk::{Description, is_label_key};

/// The policy, as kube-scheduler's `PodTopologySpreadArgs`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PodTopologySpread {
    /// For a pod without constraints: System spreads over hosts and zones, List uses defaultConstraints.
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(with = "Option<Defaulting>", extend("default" = "System"))]
    defaulting_type: Defaulting,
    /// Constraints as in a pod, without labelSelector. They count the pods of its Services and controller.
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(with = "Option<Vec<DefaultConstraint>>")]
    default_constraints: Vec<DefaultConstraint>,
    /// Ignored.
    _api_version: TypeMeta,
    /// Ignored.
    _kind: TypeMeta,
}

/// Where the constraints of a pod that has none come from.
#[derive(Default, Deserialize, JsonSchema, PartialEq)]
#[schemars(extend("enum" = ["System", "List", ""]))]
enum Defaulting {
    #[default]
    #[serde(alias = "")]
    System,
    List,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a topology spread constraint")]
struct DefaultConstraint {
    max_skew: i32,
    topology_key: String,
    when_unsatisfiable: Action,
    min_domains: Option<i32>,
    node_affinity_policy: Option<Inclusion>,
    node_taints_policy: Option<Inclusion>,
    /// Must be left out, since it is worked out for each pod.
    label_selector: Option<Ignored>,
    /// Has no effect, in kube-scheduler either: the pod's default selector takes the place of what these would add.
    _match_label_keys: Option<Vec<String>>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq)]
enum Action {
    DoNotSchedule,
    ScheduleAnyway,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq)]
enum Inclusion {
    Honor,
    Ignore,
}

impl Describer for PodTopologySpread {
    const SCHEMA: Option<&str> = Some(include_str!("../schema.json"));

    fn describe(&self, description: &Description) {
        description.name("PodTopologySpread");
    }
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

export!(PodTopologySpread: Predicate, Scorer, Validator, Describer);
support::test_schema!(PodTopologySpread);
