//! PodDisruptionBudgets, as preemption weighs them.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use wasched_cluster::{Cluster, Selector, Slot, kind};

/// The cluster's budgets, by namespace.
pub struct Budgets(HashMap<Arc<str>, Vec<Budget>>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Budget {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    selector: Selector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    disruptions_allowed: i64,
    disrupted_pods: BTreeMap<String, IgnoredAny>,
}

impl Budgets {
    /// As in kube-scheduler, a budget whose selector is empty or invalid protects nothing.
    pub fn of(cluster: &Cluster) -> Self {
        let mut budgets = HashMap::<_, Vec<_>>::default();
        for object in cluster.objects(kind::DISRUPTION_BUDGET) {
            let budget = Budget::deserialize(object.to_json()).unwrap_or_default();
            if !budget.spec.selector.requirements().is_empty() {
                budgets.entry(object.key().namespace.clone()).or_default().push(budget);
            }
        }
        Self(budgets)
    }

    /// For each of `pods`, whether evicting it after all those before it would overdraw a budget.
    pub fn violations(&self, cluster: &Cluster, pods: &[Slot]) -> Vec<bool> {
        let mut drawn = HashMap::<_, i64>::default();
        let mut violates = |&slot: &Slot| {
            let pod = cluster.pod(slot);
            let budgets = self.0.get(pod.namespace()).filter(|_| pod.labels().iter().len() > 0).into_iter().flatten();
            let counting = budgets.enumerate().filter(|(_, budget)| {
                budget.spec.selector.matches(pod.labels()) && !budget.status.disrupted_pods.contains_key(pod.name())
            });
            counting.fold(false, |violates, (index, budget)| {
                let drawn = drawn.entry((pod.namespace(), index)).or_default();
                *drawn += 1;
                violates || *drawn > budget.status.disruptions_allowed
            })
        };
        pods.iter().map(&mut violates).collect()
    }
}
