//! Works out which spread constraints apply to a pod, and counts the pods that each selects in every domain.

use std::cell::OnceCell;

use serde::Deserialize;
use support::domains::{ByDomain, any_unlabelled};
use support::rows::for_each_occupied;
use wasched_sdk::node_affinity::RequiredNodeAffinity;
use wasched_sdk::prelude::*;
use wasched_sdk::{LabelSelector, Requirement, Taint};

use crate::{Action, Defaulting, Inclusion, PodTopologySpread};

pub const HOSTNAME: &str = "kubernetes.io/hostname";

/// The key and `maxSkew` of the `ScheduleAnyway` constraints that `defaultingType: System` stands for.
const SYSTEM_DEFAULTS: [(&str, i32); 2] = [(HOSTNAME, 3), ("topology.kubernetes.io/zone", 5)];

pub struct Constraint {
    pub key: String,
    pub max_skew: i32,
    pub min_domains: i32,
    /// `None` selects no pod.
    pub selector: Option<Vec<Requirement>>,
    honors_affinity: bool,
    honors_taints: bool,
}

/// A constraint as the pod's JSON has it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SpreadConstraint {
    max_skew: i32,
    topology_key: String,
    when_unsatisfiable: String,
    label_selector: Option<LabelSelector>,
    min_domains: Option<i32>,
    node_affinity_policy: Option<String>,
    node_taints_policy: Option<String>,
    match_label_keys: Vec<String>,
}

/// The constraints of a pod that have the same `whenUnsatisfiable`.
pub struct Constraints {
    pub list: Vec<Constraint>,
    /// Whether a node that lacks any of the topology keys is left out. This is false under the system defaults, so that
    /// a cluster without zones still spreads over hosts.
    pub need_every_key: bool,
}

impl Constraint {
    fn new(key: &str, max_skew: i32) -> Self {
        let key = key.to_owned();
        Self { key, max_skew, min_domains: 1, selector: None, honors_affinity: true, honors_taints: false }
    }

    fn with(self, min_domains: Option<i32>, affinity: Option<Inclusion>, taints: Option<Inclusion>) -> Self {
        Self {
            min_domains: min_domains.unwrap_or(1),
            honors_affinity: affinity != Some(Inclusion::Ignore),
            honors_taints: taints == Some(Inclusion::Honor),
            ..self
        }
    }

    /// Returns `None` unless the constraint's action is `wanted`. A value that the API server would refuse is an error
    /// that names its field.
    fn of_pod(own: SpreadConstraint, wanted: Action, pod: &Pod) -> Result<Option<Self>> {
        let action = match own.when_unsatisfiable.as_str() {
            "DoNotSchedule" => Action::DoNotSchedule,
            "ScheduleAnyway" => Action::ScheduleAnyway,
            other => return Err(format!("whenUnsatisfiable: {other:?} is not DoNotSchedule or ScheduleAnyway").into()),
        };
        if own.max_skew < 1 {
            return Err(format!("maxSkew: must be at least 1, not {}", own.max_skew).into());
        }
        let inclusion = |field: &str, policy: Option<String>| match policy.as_deref() {
            None => Ok(None),
            Some("Honor") => Ok(Some(Inclusion::Honor)),
            Some("Ignore") => Ok(Some(Inclusion::Ignore)),
            Some(other) => Err(format!("{field}: {other:?} is not Honor or Ignore")),
        };
        let affinity = inclusion("nodeAffinityPolicy", own.node_affinity_policy)?;
        let taints = inclusion("nodeTaintsPolicy", own.node_taints_policy)?;
        if action != wanted {
            return Ok(None);
        }
        let selector = own.label_selector.map(LabelSelector::into_requirements).map(|mut selector| {
            // The API server has merged these already, unless the pod is older than that feature.
            for same in own.match_label_keys.iter().filter_map(|key| Some(Requirement::equals(key, &pod.label(key)?))) {
                if !selector.contains(&same) {
                    selector.push(same);
                }
            }
            selector
        });
        Ok(Some(Self {
            selector,
            ..Self::new(&own.topology_key, own.max_skew).with(own.min_domains, affinity, taints)
        }))
    }

    /// How many of each node's residents count. An empty selector counts none, though it matches every pod.
    pub fn count_pods(&self, pod: &Pod, nodes: &Nodes) -> Vec<u32> {
        let Some(selector) = self.selector.as_ref().filter(|selector| !selector.is_empty()) else {
            return vec![0; nodes.len()];
        };
        let query = PodQuery::new(selector);
        query.in_namespaces(&[pod.namespace()], None);
        query.with_field("/metadata/deletionTimestamp", false);
        nodes.count_pods(&query)
    }
}

impl PodTopologySpread {
    /// The constraints with this action. The defaults apply only to a pod that has no constraints of either action.
    pub(crate) fn constraints(&self, pod: &Pod, action: Action) -> Result<Constraints> {
        let own: Vec<SpreadConstraint> = pod.json("/spec/topologySpreadConstraints")?.unwrap_or_default();
        if !own.is_empty() {
            let mut list = Vec::new();
            for (index, constraint) in own.into_iter().enumerate() {
                let parsed = Constraint::of_pod(constraint, action, pod);
                list.extend(parsed.map_err(|error| format!("spec.topologySpreadConstraints[{index}].{error}"))?);
            }
            return Ok(Constraints { list, need_every_key: true });
        }
        let mut list: Vec<Constraint> = match (&self.defaulting_type, action) {
            (Defaulting::System, Action::DoNotSchedule) => Vec::new(),
            (Defaulting::System, _) => SYSTEM_DEFAULTS.map(|(key, max_skew)| Constraint::new(key, max_skew)).into(),
            (Defaulting::List, _) => (self.default_constraints.iter())
                .filter(|given| given.when_unsatisfiable == action)
                .map(|given| {
                    let constraint = Constraint::new(&given.topology_key, given.max_skew);
                    constraint.with(given.min_domains, given.node_affinity_policy, given.node_taints_policy)
                })
                .collect(),
        };
        if !list.is_empty() {
            let selector = pod.default_selector();
            if selector.is_empty() {
                list.clear();
            }
            list.iter_mut().for_each(|constraint| constraint.selector = Some(selector.clone()));
        }
        Ok(Constraints { list, need_every_key: self.defaulting_type == Defaulting::List })
    }
}

/// Which nodes of the cluster count for a pod's constraints. Each mask is `None` if it would be true for every node.
pub struct EligibleNodes<'a> {
    pod: &'a Pod,
    pub all: Nodes<'a>,
    /// The nodes that have every key that is needed.
    pub labelled: Option<Vec<bool>>,
    /// The nodes that match the pod's node selector and required affinity.
    matching_affinity: OnceCell<Option<Vec<bool>>>,
    /// The nodes whose hard taints the pod tolerates.
    tolerated: OnceCell<Option<Vec<bool>>>,
}

impl<'a> EligibleNodes<'a> {
    pub fn new(pod: &'a Pod, constraints: &Constraints) -> Self {
        let all = Nodes::all();
        let needed = constraints.list.iter().filter(|_| constraints.need_every_key);
        let labelled = needed
            .filter(|constraint| any_unlabelled(&all, &constraint.key))
            .map(|constraint| all.domains(&constraint.key).iter().map(|&domain| domain != 0).collect::<Vec<_>>())
            .reduce(|mask, other| both(mask, &other));
        Self { pod, all, labelled, matching_affinity: OnceCell::new(), tolerated: OnceCell::new() }
    }

    /// The nodes whose residents and domains a constraint takes into account.
    pub fn eligible(&self, constraint: &Constraint) -> Option<Vec<bool>> {
        let matching_affinity = constraint.honors_affinity.then(|| {
            self.matching_affinity.get_or_init(|| {
                let required = RequiredNodeAffinity::of(self.pod);
                (!required.is_empty()).then(|| required.matches(&self.all))
            })
        });
        let tolerated = constraint.honors_taints.then(|| {
            self.tolerated.get_or_init(|| {
                let tolerations = self.pod.tolerations();
                let repels = |taint: &Taint| taint.is_hard() && !taint.is_tolerated(&tolerations);
                Some(self.all.taints().map(|taints| !taints.iter().any(repels)).iter().copied().collect())
            })
        });
        let mut masks = [Some(&self.labelled), matching_affinity, tolerated].into_iter().flatten().flatten();
        let first = masks.next()?.clone();
        Some(masks.fold(first, |mask, other| both(mask, other)))
    }

    /// For each domain, the sum of its eligible nodes' counts. `counts` and `eligible` are indexed by position.
    pub fn totals(&self, key: &str, counts: &[u32], eligible: Option<&[bool]>) -> ByDomain<'_, u32> {
        let mut totals = ByDomain::new(&self.all, key, 0);
        for_each_occupied(counts, |position, count| {
            *totals.at_mut(position) += count * u32::from(eligible.is_none_or(|eligible| eligible[position]));
        });
        totals
    }
}

fn both(mut mask: Vec<bool>, other: &[bool]) -> Vec<bool> {
    mask.iter_mut().zip(other).for_each(|(kept, other)| *kept &= other);
    mask
}
