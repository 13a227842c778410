//! `wasched run`: what it does for pods, what it tells operators, and the faults that other schedulers have had.

mod connections;
mod devices;
mod faults;
mod gangs;
mod leaders;
mod operating;
mod pod_groups;
mod preemption;
mod recording;
mod volumes;
mod waking;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::support::*;

/// Returns once the scheduler has seen every change to pods so far, and attempted those that were ready.
/// It needs a node that takes a pod which asks for nothing.
#[track_caller]
fn settle(api: &Api) {
    static MADE: AtomicU32 = AtomicU32::new(0);
    let name = format!("marker-{}", MADE.fetch_add(1, Ordering::Relaxed));
    api.create(pod(&name, "0"));
    api.wait_for_event(&name, "Scheduled");
}

trait Pods: With + Sized {
    fn on(self, node: &str) -> Self {
        self.with(json!({"spec": {"nodeName": node}}))
    }

    /// It needs a node on which this label is `yes`.
    fn needing(self, label: &str) -> Self {
        self.with(json!({"spec": {"nodeSelector": {label: "yes"}}}))
    }

    /// Its PriorityClass is one that [`priorities`] has made.
    fn of_priority(self, value: u32) -> Self {
        self.with(json!({"spec": {"priorityClassName": format!("p{value}")}}))
    }
}

impl Pods for Value {}

/// Makes priority classes, and waits until pods may name them.
fn priorities(api: &Api, values: &[u32]) {
    for &value in values {
        api.create(object("PriorityClass", &format!("p{value}")).with(json!({"value": value})));
        let trial = pod("trial", "0").of_priority(value);
        eventually("the class", || api.request("POST", "/api/v1/namespaces/default/pods?dryRun=All", Some(&trial)));
    }
}

fn label(api: &Api, node: &str, label: &str) {
    api.patch("Node", node, json!({}).labelled(label, "yes"));
}

/// How many pods each node has.
fn census(api: &Api) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for pod in api.list("Pod") {
        pod["spec"]["nodeName"].as_str().into_iter().for_each(|node| *counts.entry(node.into()).or_default() += 1);
    }
    counts
}

fn condition(pod: &Value, kind: &str) -> Value {
    condition_in(&pod["status"], kind)
}

fn count_requests(proxy: &Proxy, part: &str) -> usize {
    proxy.requests().iter().filter(|request| request.contains(part)).count()
}

#[track_caller]
fn wait_for_metric(wasched: &Wasched, name: &str, labels: &[&str], wanted: u32) {
    eventually(&format!("{name}{labels:?} to be {wanted}"), || match wasched.metric(name, labels) {
        value if value == f64::from(wanted) => Ok(()),
        value => Err(value),
    });
}
