//! The Services and the controller that a pod belongs to, and through them its peers.

use std::collections::BTreeMap;

use crate::{LabelSelector, ObjectName, Objects, Pod, Requirement, TextColumn};

const SELECTOR: &str = "/spec/selector";

impl Pod {
    /// The Services of the pod's namespace that select it. The policy must be granted `Service`.
    #[doc(alias = "GetPodServices")]
    pub fn services(&self) -> Objects {
        let services = Objects::list("Service", Some(&self.namespace()), &[]);
        let mut labels = Labels::new(|key| self.label(key));
        services.select(&services.text(SELECTOR).rows_where(|selector| labels.selected_by(selector).is_some()))
    }

    /// Selects the pod's peers: it joins the selectors of the pod's [`services`](Self::services) and of the
    /// ReplicationController, ReplicaSet or StatefulSet that controls it. It is empty for a pod that has none of them.
    ///
    /// The policy must be granted `Service`, `ReplicationController`, `ReplicaSet.apps` and `StatefulSet.apps`.
    #[doc(alias = "DefaultSelector")]
    pub fn default_selector(&self) -> Vec<Requirement> {
        let namespace = self.namespace();
        let services = Objects::list("Service", Some(&namespace), &[]).text(SELECTOR);
        let controller = self
            .controller()
            .filter(|owner| matches!(&*owner.kind, "ReplicationController" | "ReplicaSet.apps" | "StatefulSet.apps"))
            .map(|owner| {
                let object = Objects::get(&owner.kind, &[ObjectName::namespaced(&namespace, &owner.name)]);
                (owner.kind, object.text(SELECTOR))
            });
        let controller = controller.as_ref().and_then(|(kind, selector)| Some((kind.as_str(), selector.text(0)?)));
        join_selectors(&services, controller, |key| self.label(key))
    }
}

/// `controller` is its kind and its selector's JSON. As in kube-scheduler, a selector that cannot be read adds nothing.
fn join_selectors(
    services: &TextColumn,
    controller: Option<(&str, &str)>,
    label: impl Fn(&str) -> Option<String>,
) -> Vec<Requirement> {
    let mut labels = Labels::new(label);
    let mut equalities = BTreeMap::new();
    for selector in services.values() {
        equalities.extend(labels.selected_by(selector).into_iter().flatten());
    }
    let mut expressions = Vec::new();
    match controller {
        Some(("ReplicationController", selector)) => equalities.extend(label_map(selector)),
        Some((_, selector)) => {
            expressions = serde_json::from_str::<LabelSelector>(selector).unwrap_or_default().into_requirements();
        }
        None => {}
    }
    let mut selector: Vec<_> = equalities.into_iter().map(|(key, value)| Requirement::equals(key, value)).collect();
    expressions.retain(|requirement| !selector.contains(requirement));
    selector.extend(expressions);
    selector
}

/// Valid labels need no escapes in JSON, so they can be borrowed from it.
fn label_map(json: &str) -> BTreeMap<&str, &str> {
    serde_json::from_str(json).unwrap_or_default()
}

/// The pod's labels, each read when a selector first names it: the rest then cannot spoil the reuse of an answer.
struct Labels<F> {
    read: F,
    known: Vec<(String, Option<String>)>,
}

impl<F: Fn(&str) -> Option<String>> Labels<F> {
    fn new(read: F) -> Self {
        Self { read, known: Vec::new() }
    }

    /// A Service's selector, if it has one that selects the pod.
    fn selected_by<'a>(&mut self, selector: &'a Option<String>) -> Option<BTreeMap<&'a str, &'a str>> {
        let wanted = label_map(selector.as_deref()?);
        (!wanted.is_empty() && wanted.iter().all(|(key, value)| self.has(key, value))).then_some(wanted)
    }

    fn has(&mut self, key: &str, value: &str) -> bool {
        let at = self.known.iter().position(|(known, _)| known == key).unwrap_or_else(|| {
            self.known.push((key.to_owned(), (self.read)(key)));
            self.known.len() - 1
        });
        self.known[at].1.as_deref() == Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined(services: &[Option<&str>], controller: Option<(&str, &str)>) -> Vec<String> {
        let values = services.iter().map(|selector| selector.map(str::to_owned)).collect();
        let services = TextColumn::new(values, (0..services.len() as u32).collect());
        let labels = BTreeMap::from([("app", "web"), ("tier", "front")]);
        let selector = join_selectors(&services, controller, |key| labels.get(key).map(|&value| value.to_owned()));
        selector.iter().map(Requirement::to_string).collect()
    }

    #[test]
    fn only_services_that_select_the_pod_add_to_its_selector() {
        let services = [None, Some("{}"), Some(r#"{"app":"web"}"#), Some(r#"{"tier":"front","track":"canary"}"#)];
        assert_eq!(joined(&services, None), ["app=web"]);
        assert!(joined(&services[..2], None).is_empty());
    }

    #[test]
    fn a_replica_set_adds_its_expressions_and_a_replication_controller_its_labels() {
        let services = [Some(r#"{"app":"web"}"#)];
        let set = r#"{"matchLabels":{"app":"web"},"matchExpressions":[{"key":"tier","operator":"Exists"}]}"#;
        assert_eq!(joined(&services, Some(("ReplicaSet.apps", set))), ["app=web", "tier Exists"]);
        let controller = ("ReplicationController", r#"{"tier":"front"}"#);
        assert_eq!(joined(&services, Some(controller)), ["app=web", "tier=front"]);
    }
}
