//! Whether a node has room.

use support::resources::amount;
use support::rows::rows_where;
use wasched_sdk::prelude::*;

use crate::NodeResourcesFit;

impl Predicate for NodeResourcesFit {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        let full = short_rows(nodes, "pods", 1);
        verdicts.reject(&full, &Rejection::new("Too many pods").preemption_may_help());
        verdicts.details(&full, |row| {
            format!("holds {} pod(s), and allows {}", nodes.requested("pods")[row], nodes.allocatable("pods")[row])
        });

        let mut requests = pod.requests();
        requests.retain(|(resource, request)| *request > 0 && resource != "pods" && !self.ignores(resource));
        // Only an extended resource can be another policy's to account for, and most pods request none.
        if requests.iter().any(|(resource, _)| resource.contains('/')) {
            let accounted = pod.accounted_resources();
            requests.retain(|(resource, _)| !accounted.contains(resource));
        }
        // Reasons come in kube-scheduler's order.
        let rank = |name: &str| ["cpu", "memory", "ephemeral-storage"].iter().position(|first| *first == name);
        requests.sort_by_key(|(resource, _)| rank(resource).unwrap_or(usize::MAX));
        for (resource, request) in &requests {
            require(nodes, verdicts, resource, *request);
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

fn require(nodes: &Nodes, verdicts: &Verdicts, resource: &str, request: i64) {
    let short = short_rows(nodes, resource, request);
    if short.is_empty() {
        return;
    }
    let (offered, used) = (nodes.allocatable(resource), nodes.requested(resource));
    let (too_small, too_full): (Vec<u32>, Vec<u32>) = short.iter().partition(|&&row| offered[row as usize] < request);
    let rejection = Rejection::new(format!("Insufficient {resource}"));
    verdicts.reject(&too_small, &rejection);
    verdicts.reject(&too_full, &rejection.preemption_may_help());

    let show = |number| amount(resource, number);
    verdicts.details(&too_small, |row| match offered[row] {
        0 => format!("{resource}: needs {}, but the node has none", show(request)),
        all => format!("{resource}: needs {}, but the node has only {} in all", show(request), show(all)),
    });
    verdicts.details(&too_full, |row| {
        let free = offered[row].saturating_sub(used[row]);
        let [needed, left, all, missing] = [request, free.max(0), offered[row], request.saturating_sub(free)].map(show);
        format!("{resource}: needs {needed}, but {left} of {all} is free ({missing} short)")
    });
}

/// The rows with less than `request` free, which must be positive.
fn short_rows(nodes: &Nodes, resource: &str, request: i64) -> Vec<u32> {
    // Negative exactly where a row is short: the second difference can wrap only where the first is negative already.
    let slack = |(&offered, &used): (&i64, &i64)| {
        let room = offered.wrapping_sub(request);
        offered | room | room.wrapping_sub(used)
    };
    let slacks = || nodes.allocatable(resource).iter().zip(nodes.requested(resource)).map(slack);
    if slacks().fold(0, |signs, slack| signs | slack) >= 0 {
        return Vec::new();
    }
    rows_where(slacks().map(|slack| slack < 0))
}
