//! Handles objects that the API server holds and wasched cannot read, such as those of a later Kubernetes.
//!
//! Most are left out, with an error in the log, and then affect no decision. An unreadable pod takes up an unknown
//! amount of room, so its node is shown with nothing allocatable for as long as the pod is there. An unreadable
//! ResourceClaim keeps its devices.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::json;
use wasched_cluster::{Cluster, Key, Object, kind};
use wasched_driver::{Observed, WatchEvent};

#[derive(Default)]
pub struct Unreadable {
    objects: BTreeMap<(Arc<str>, Key), Entry>,
    /// The true state of the nodes that are shown with nothing allocatable.
    real_nodes: HashMap<Key, Arc<Object>>,
}

struct Entry {
    message: String,
    node: Option<Key>,
}

impl Unreadable {
    pub fn messages(&self) -> impl Iterator<Item = &str> {
        self.objects.values().map(|entry| entry.message.as_str())
    }

    pub fn keys<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Key> {
        self.objects.keys().filter(move |(own, _)| **own == *kind).map(|(_, key)| key)
    }

    /// Adds to `out` the events for an object's new version, or for its deletion if `observed` is `None`.
    pub fn translate(
        &mut self,
        kind: &Arc<str>,
        key: Key,
        observed: Option<Observed>,
        cluster: &Cluster,
        out: &mut Vec<WatchEvent>,
    ) {
        let id = (kind.clone(), key);
        let earlier = self.objects.remove(&id);
        let mut nodes: Vec<Key> = earlier.iter().filter_map(|entry| entry.node.clone()).collect();
        if let Some(Observed { object, problem: Some(problem), .. }) = &observed {
            let node = object.resident_of().map(|name| Key::new("", name));
            let outcome = match &node {
                Some(node) => format!("node {node} takes no pods"),
                None if **kind == *kind::RESOURCE_CLAIM => "no further pod can use it".to_owned(),
                None => "it is left out".to_owned(),
            };
            let message = format!("{kind} {} cannot be read, so {outcome}: {problem}", id.1);
            if earlier.is_none_or(|earlier| earlier.message != message) {
                tracing::error!("{message}");
            }
            nodes.extend(node.clone());
            self.objects.insert(id.clone(), Entry { message, node });
        }

        let (kind, key) = id;
        if *kind == *kind::NODE {
            self.real_nodes.remove(&key);
        }
        let keeps_placeholder = matches!(&*kind, kind::POD | kind::RESOURCE_CLAIM);
        let event = match observed.filter(|observed| observed.problem.is_none() || keeps_placeholder) {
            Some(observed) if *kind == *kind::NODE => WatchEvent::Applied(self.show_node(observed.object)),
            Some(observed) => WatchEvent::Applied(observed),
            None => WatchEvent::Deleted(kind, key),
        };
        out.push(event);
        nodes.dedup();
        for key in nodes {
            let real = self.real_nodes.remove(&key).or_else(|| cluster.get(kind::NODE, &key).cloned());
            out.extend(real.map(|node| WatchEvent::Applied(self.show_node(node))));
        }
    }

    /// Returns the node as the scheduler is to see it: with nothing allocatable if an unreadable pod is on it.
    fn show_node(&mut self, node: Arc<Object>) -> Observed {
        if !self.objects.values().any(|entry| entry.node.as_ref() == Some(node.key())) {
            return Observed::unversioned(node);
        }
        let emptied = node.with_field(&["status", "allocatable"], json!({})).expect("no amounts are valid amounts");
        self.real_nodes.insert(node.key().clone(), node);
        Observed::unversioned(Arc::new(emptied))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::watch::{Decode, Resource};

    #[derive(Default)]
    struct Scene(Unreadable, Cluster);

    impl Scene {
        /// Applies or deletes the object named `a`, and returns the CPU that the node then offers.
        fn show(&mut self, kind: &str, json: Option<Value>) -> Option<i64> {
            let observed =
                json.map(|json| Observed::decode(&json.to_string(), &Resource::built_in(kind).unwrap()).unwrap());
            let mut events = Vec::new();
            self.0.translate(&kind.into(), Key::new("", "a"), observed, &self.1, &mut events);
            events.into_iter().for_each(|event| event.apply_to(&mut self.1));
            self.1.get(kind::NODE, &Key::new("", "a")).map(|node| node.node().allocatable("cpu"))
        }
    }

    fn node(cpu: &str) -> Option<Value> {
        Some(json!({"metadata": {"name": "a"}, "status": {"allocatable": {"cpu": cpu}}}))
    }

    fn pod(cpu: &str) -> Option<Value> {
        Some(json!({"metadata": {"name": "a"}, "spec": {"nodeName": "a", "overhead": {"cpu": cpu}}}))
    }

    #[test]
    fn a_node_offers_nothing_while_a_resident_cannot_be_read() {
        let mut scene = Scene::default();
        assert_eq!(scene.show(kind::POD, pod("lots")), None);
        assert_eq!(scene.show(kind::NODE, node("1")), Some(0));
        let message = scene.0.messages().next().unwrap();
        assert!(message.starts_with("Pod a cannot be read, so node a takes no pods: spec.overhead.cpu"), "{message}");
        assert_eq!(scene.show(kind::NODE, node("2")), Some(0));
        assert_eq!(scene.show(kind::POD, pod("1")), Some(2000));
        assert_eq!(scene.show(kind::POD, pod("more")), Some(0));
        assert_eq!(scene.show(kind::POD, pod("still more")), Some(0));
        assert_eq!(scene.show(kind::POD, None), Some(2000));
        assert_eq!(scene.0.messages().count(), 0);
    }

    #[test]
    fn a_node_that_becomes_unreadable_is_left_out() {
        let mut scene = Scene::default();
        assert_eq!(scene.show(kind::NODE, node("1")), Some(1000));
        assert_eq!(scene.show(kind::NODE, node("lots")), None);
        assert_eq!(scene.0.messages().count(), 1);
    }
}
