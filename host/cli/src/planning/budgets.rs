//! Finds the PodDisruptionBudgets that would block a drain.
//!
//! A drain retries each eviction until it is allowed, and a pod that is ready again elsewhere gives its disruption back
//! to the budget. So a budget blocks if it allows no disruption to begin with, or if pods that do not come back can use
//! it up. The API server also refuses to evict a pod that two budgets cover.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use wasched_cluster::{Cluster, Key, Object, kind};
use wasched_manifests::budget_selector;

use crate::output::count;

#[derive(Serialize)]
pub struct BlockingBudget {
    /// As `namespace/name`.
    pub budget: String,
    pub disruptions_allowed: usize,
    /// The pods on the drained nodes that the budget covers.
    pub pods: Vec<String>,
    pub message: String,
}

/// A pod that a drain has to evict.
pub(super) struct Eviction {
    pub pod: Arc<Object>,
    pub is_ready: bool,
    /// Why the pod's controller would not replace it.
    pub why_not_replaced: Option<String>,
    /// Whether the pod runs elsewhere before the drained nodes are deleted.
    pub comes_back: bool,
}

/// The pods that have become ready, and the ready pods that have gone, since the budgets' status was computed.
#[derive(Default)]
pub(super) struct ReadinessChanges {
    pub gained: Vec<Arc<Object>>,
    pub lost: Vec<Arc<Object>>,
}

pub(super) fn blocking(
    cluster: &Cluster,
    evictions: &[Eviction],
    readiness_changes: &ReadinessChanges,
) -> Vec<BlockingBudget> {
    let mut by_namespace = BTreeMap::<&str, Vec<&Eviction>>::new();
    evictions.iter().for_each(|eviction| by_namespace.entry(eviction.pod.namespace()).or_default().push(eviction));
    let mut budgets = Vec::new();
    let mut budgets_of_pod = HashMap::<&Key, usize>::new();
    for (namespace, evictions) in &by_namespace {
        for object in cluster.objects_in(kind::DISRUPTION_BUDGET, namespace) {
            let json = object.to_json();
            let Some(selector) = budget_selector(&json) else { continue };
            let covers = |pod: &Object| pod.namespace() == *namespace && selector.matches(pod.labels());
            let covered: Vec<&Eviction> = evictions.iter().copied().filter(|eviction| covers(&eviction.pod)).collect();
            if covered.is_empty() {
                continue;
            }
            covered.iter().for_each(|eviction| *budgets_of_pod.entry(eviction.pod.key()).or_default() += 1);
            let [gained, lost] = [&readiness_changes.gained, &readiness_changes.lost]
                .map(|pods| pods.iter().filter(|pod| covers(pod)).count());
            budgets.push((object.key(), BudgetState::of(&json, gained, lost), covered));
        }
    }

    let blocks = |(key, state, covered): (&Key, BudgetState, Vec<&Eviction>)| {
        let shared = covered.iter().find(|eviction| budgets_of_pod[eviction.pod.key()] > 1);
        let message = match shared {
            Some(eviction) => {
                format!("another budget covers {} too, and such a pod cannot be evicted", eviction.pod.key())
            }
            None => state.why_it_blocks(&covered)?,
        };
        let pods = covered.iter().map(|eviction| eviction.pod.key().to_string()).collect();
        Some(BlockingBudget { budget: key.to_string(), disruptions_allowed: state.allowed, pods, message })
    };
    budgets.into_iter().filter_map(blocks).collect()
}

/// What a budget allows when the drain begins.
struct BudgetState {
    allowed: usize,
    /// Whether pods that are not ready may be evicted even when the budget allows no disruption.
    lets_unready_go: bool,
    /// Whether the budget's status counts no healthy pod. Pods of a live cluster are read without their readiness, so
    /// they count as ready unless this is set.
    has_no_healthy_pod: bool,
}

impl BudgetState {
    /// Since the budget's status was computed, `gained` of its pods have become ready and `lost` ready pods have gone.
    fn of(budget: &Value, gained: usize, lost: usize) -> Self {
        let stated = |field: &str| budget["status"][field].as_u64().map(|number| number as usize);
        let shortfall =
            stated("desiredHealthy").zip(stated("currentHealthy")).map(|(desired, now)| desired.saturating_sub(now));
        let spare = stated("disruptionsAllowed").unwrap_or_default() + gained;
        let owed = shortfall.unwrap_or_default() + lost;
        // A budget that expects no pods, or whose controller has failed, allows nothing however many are ready.
        let is_working = stated("disruptionsAllowed") > Some(0) || stated("expectedPods") > Some(0);
        Self {
            allowed: if is_working { spare.saturating_sub(owed) } else { 0 },
            lets_unready_go: budget["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow"
                || (is_working && spare >= owed),
            has_no_healthy_pod: stated("currentHealthy") == Some(0) && gained == 0,
        }
    }

    /// Returns why the budget blocks these evictions, or `None` if it lets them all through.
    fn why_it_blocks(&self, covered: &[&Eviction]) -> Option<String> {
        let is_ready = |eviction: &Eviction| eviction.is_ready && !self.has_no_healthy_pod;
        let ready = covered.iter().filter(|eviction| is_ready(eviction)).count();
        let lost = covered.iter().filter(|eviction| is_ready(eviction) && !eviction.comes_back).count();
        let allowed = count(self.allowed, "disruption");
        if self.allowed == 0 && (ready > 0 || !self.lets_unready_go) {
            Some("it allows no disruption".to_owned())
        } else if lost > self.allowed {
            Some(format!("it allows {allowed}, and {lost} of its pods would not come back during the drain"))
        } else if lost == self.allowed && ready > lost {
            Some(format!("it allows {allowed}, which pods that do not come back use up if they are evicted first"))
        } else {
            None
        }
    }
}
