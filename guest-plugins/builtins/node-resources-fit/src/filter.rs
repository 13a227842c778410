//! Rejects the nodes that lack a pod slot, or room for one of the pod's requests.
//!
//! Nearly all nodes differ in what is requested of them, and this runs for every pod. So the rule, [`Usage::lacks`], is
//! applied to whole columns, which compiles to wasm SIMD, and not through [`Verdicts::check`].

use support::device_classes::class_serving;
use support::resources::amount;
use support::rows::rows_where;
use wasched_sdk::prelude::*;

use crate::NodeResourcesFit;

impl Predicate for NodeResourcesFit {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        let full = rows_that_lack(nodes, "pods", 1);
        verdicts.reject(&full, &Rejection::new("Too many pods").preemption_may_help());
        verdicts.details(&full, |row| {
            let node = nodes.get(row);
            format!("holds {} pod(s), and allows {}", node.requested("pods"), node.allocatable("pods"))
        });

        let mut requests = pod.requests();
        requests.retain(|(resource, request)| *request > 0 && resource != "pods" && !self.ignores(resource));
        // Other policies can account only for extended resources. Most pods request none, and skip this read.
        if requests.iter().any(|(resource, _)| resource.contains('/')) {
            let accounted = pod.accounted_resources();
            requests.retain(|(resource, _)| !accounted.contains(resource));
        }
        // Reasons come in kube-scheduler's order.
        let rank = |name: &str| ["cpu", "memory", "ephemeral-storage"].iter().position(|first| *first == name);
        requests.sort_by_key(|(resource, _)| rank(resource).unwrap_or(usize::MAX));
        for (resource, request) in &requests {
            require(nodes, verdicts, resource, *request, self.use_device_classes != Some(false));
        }
        Ok(())
    }
}

impl NodeResourcesFit {
    /// Only extended resources can be ignored: those with a prefix that is not Kubernetes' own.
    fn ignores(&self, resource: &str) -> bool {
        let Some((group, _)) = resource.split_once('/') else { return false };
        let listed = self.ignored_resources.iter().any(|name| name == resource)
            || self.ignored_resource_groups.iter().any(|name| name == group);
        listed && !group.ends_with("kubernetes.io") && !group.starts_with("requests.")
    }
}

/// One resource on one node.
#[derive(Clone, Copy)]
struct Usage {
    allocatable: i64,
    requested: i64,
}

impl Usage {
    /// Whether less than `request`, which must be positive, is free.
    #[inline]
    fn lacks(self, request: i64) -> bool {
        // The subtraction can wrap only if the first test is true. `|` is used because `||` would add a branch.
        (request > self.allocatable) | (self.requested > self.allocatable.wrapping_sub(request))
    }
}

fn rows_that_lack(nodes: &Nodes, resource: &str, request: i64) -> Vec<u32> {
    let columns = nodes.allocatable(resource).iter().zip(nodes.requested(resource));
    let lacking = columns.map(|(&allocatable, &requested)| Usage { allocatable, requested }.lacks(request));
    // Usually every node has room. Unlike `any`, a fold has no early exit, so it is vectorized.
    let any_lacks = lacking.clone().fold(false, |found, lacks| found | lacks);
    if any_lacks { rows_where(lacking) } else { Vec::new() }
}

/// Rejects the nodes that lack `request` of one resource. Preemption may help unless the node's whole allocatable
/// amount is too small.
fn require(nodes: &Nodes, verdicts: &Verdicts, resource: &str, request: i64, uses_device_classes: bool) {
    let mut short = rows_that_lack(nodes, resource, request);
    if short.is_empty() {
        return;
    }
    let allocatable = nodes.allocatable(resource);
    let offers_none = |row: &u32| allocatable[*row as usize] == 0;
    if uses_device_classes
        && resource.contains('/')
        && short.iter().any(offers_none)
        && class_serving(resource).is_some()
    {
        short.retain(|row| !offers_none(row));
    }
    let (too_small, too_full): (Vec<u32>, Vec<u32>) =
        short.iter().partition(|&&row| request > allocatable[row as usize]);
    let rejection = Rejection::new(format!("Insufficient {resource}"));
    verdicts.reject(&too_small, &rejection);
    verdicts.reject(&too_full, &rejection.preemption_may_help());
    verdicts.details(&short, |row| describe_shortfall(nodes.get(row), resource, request));
}

fn describe_shortfall(node: Node, resource: &str, request: i64) -> String {
    let allocatable = node.allocatable(resource);
    let free = allocatable.saturating_sub(node.requested(resource));
    let amounts = [request, free.max(0), allocatable, request.saturating_sub(free)];
    let [needed, left, all, missing] = amounts.map(|number| amount(resource, number));
    if allocatable == 0 {
        format!("{resource}: needs {needed}, but the node has none")
    } else if request > allocatable {
        format!("{resource}: needs {needed}, but the node has only {all} in all")
    } else {
        format!("{resource}: needs {needed}, but {left} of {all} is free ({missing} short)")
    }
}
