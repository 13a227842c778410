//! Tells preemption which evictions would violate a PodDisruptionBudget.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use wasched_cluster::{Cluster, Object, Selector, Slot, kind};

/// The budgets of the namespaces that have been asked about.
#[derive(Default)]
pub struct DisruptionBudgets(HashMap<Arc<str>, Vec<DisruptionBudget>>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct DisruptionBudget {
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

impl DisruptionBudgets {
    /// The budgets as they will be once these pods have been evicted.
    pub fn after(cluster: &Cluster, evicted: &[Arc<Object>]) -> Self {
        let mut budgets = Self::default();
        for pod in evicted {
            budgets.covering(cluster, pod).for_each(|(_, budget)| budget.status.disruptions_allowed -= 1);
        }
        budgets
    }

    /// For each of `pods`, whether evicting it after all earlier ones would violate a budget.
    pub fn violations(&mut self, cluster: &Cluster, pods: &[Slot]) -> Vec<bool> {
        let mut drawn = HashMap::<_, i64>::default();
        let mut violates = |&slot: &Slot| {
            let pod = cluster.pod(slot);
            self.covering(cluster, pod).fold(false, |violates, (index, budget)| {
                let drawn = drawn.entry((pod.namespace(), index)).or_default();
                *drawn += 1;
                violates || *drawn > budget.status.disruptions_allowed
            })
        };
        pods.iter().map(&mut violates).collect()
    }

    /// The budgets that an eviction of `pod` counts against, each with its index among the namespace's budgets.
    fn covering(&mut self, cluster: &Cluster, pod: &Object) -> impl Iterator<Item = (usize, &mut DisruptionBudget)> {
        let namespace = pod.key().namespace.clone();
        let budgets = self.0.entry(namespace).or_insert_with(|| budgets_in(cluster, pod.namespace()));
        budgets.iter_mut().filter(|_| pod.labels().iter().len() > 0).enumerate().filter(|(_, budget)| {
            budget.spec.selector.matches(pod.labels()) && !budget.status.disrupted_pods.contains_key(pod.name())
        })
    }
}

/// As in kube-scheduler, a budget whose selector is empty or invalid protects nothing.
fn budgets_in(cluster: &Cluster, namespace: &str) -> Vec<DisruptionBudget> {
    let objects = cluster.objects_in(kind::DISRUPTION_BUDGET, namespace);
    let budgets = objects.filter_map(|object| DisruptionBudget::deserialize(object.to_json()).ok());
    budgets.filter(|budget| !budget.spec.selector.requirements().is_empty()).collect()
}
