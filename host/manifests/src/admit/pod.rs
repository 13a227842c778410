//! A pod's defaults: priority, runtime class, host ports, tolerations and label keys.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::resources;
use crate::error::{Problem, closest};
use crate::kinds::Kind;
use crate::values::{default, each_mut, entries, list, push, text};

/// Every cluster has these, so a manifest may name them without defining them.
const SYSTEM_PRIORITIES: [(&str, i64); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

/// Completes a pod. `limits` are the `Container` entries of its namespace's LimitRanges.
pub(super) fn admit(pod: &mut Value, limits: &[&Value], classes: &PodClasses) -> Result<(), Problem> {
    let labels = pod["metadata"]["labels"].clone();
    default(&mut pod["status"]["phase"], "Pending");
    let spec = &mut pod["spec"];
    if text(&spec["schedulerName"]).is_empty() {
        spec["schedulerName"] = "default-scheduler".into();
    }
    resources::default_requests(spec, limits);
    host_ports(spec);
    classes.priority(spec)?;
    classes.runtime_class(spec)?;
    add_default_tolerations(spec);
    merge_label_keys(spec, &labels);
    Ok(())
}

/// The PriorityClasses and RuntimeClasses that a pod may name.
#[derive(Default)]
pub(super) struct PodClasses {
    priority_classes: HashMap<String, Value>,
    /// The value and name of the lowest PriorityClass that is marked `globalDefault`.
    default_priority: Option<(i64, String)>,
    runtime_classes: HashMap<String, Value>,
    /// PriorityClasses by name, as inferred from a dump's pods. They serve when the dump lacks the classes themselves.
    priorities_of_pods: HashMap<String, Value>,
}

impl PodClasses {
    /// Remembers a class, or what a pod shows of its PriorityClass.
    pub fn observe(&mut self, kind: Kind, object: &Value) {
        let name = || text(&object["metadata"]["name"]).to_owned();
        match kind {
            Kind::PriorityClass => {
                if object["globalDefault"] == true {
                    let candidate = (object["value"].as_i64().unwrap_or_default(), name());
                    self.default_priority = self.default_priority.take().into_iter().chain([candidate]).min();
                }
                self.priority_classes.insert(name(), object.clone());
            }
            Kind::RuntimeClass => drop(self.runtime_classes.insert(name(), object.clone())),
            Kind::Pod => {
                let spec = &object["spec"];
                if let (Some(class), Some(value)) = (spec["priorityClassName"].as_str(), spec["priority"].as_i64()) {
                    let told = || json!({"value": value, "preemptionPolicy": spec["preemptionPolicy"]});
                    self.priorities_of_pods.entry(class.to_owned()).or_insert_with(told);
                }
            }
            _ => {}
        }
    }

    /// Sets the pod's priority from its class. Unlike the API server, this accepts a `priority` without a class, so
    /// that a snapshot can be written by hand.
    fn priority(&self, spec: &mut Value) -> Result<(), Problem> {
        let stated = spec["priority"].as_i64();
        let name = match (text(&spec["priorityClassName"]), &self.default_priority) {
            ("", Some((_, name))) if stated.is_none() => name.clone(),
            (name, _) => name.to_owned(),
        };
        let class =
            self.priority_classes.get(&name).or(self.priorities_of_pods.get(&name).filter(|_| stated.is_none()));
        let system = SYSTEM_PRIORITIES.iter().find(|(known, _)| *known == name).map(|(_, value)| *value);
        let priority = match (class.map(|class| class["value"].as_i64().unwrap_or_default()).or(system), stated) {
            (Some(value), Some(stated)) if value != stated => {
                return Err(Problem::invalid(
                    "spec.priority",
                    stated,
                    format!("PriorityClass {name} has the value {value}"),
                ));
            }
            (Some(value), _) | (None, Some(value)) => value,
            (None, None) if name.is_empty() => 0,
            (None, None) => {
                let known =
                    self.priority_classes.keys().map(String::as_str).chain(SYSTEM_PRIORITIES.map(|(name, _)| name));
                return Err(missing_class("spec.priorityClassName", "PriorityClass", &name, known));
            }
        };
        spec["priority"] = priority.into();
        if !name.is_empty() {
            spec["priorityClassName"] = name.into();
        }
        let policy = class.and_then(|class| class["preemptionPolicy"].as_str());
        default(&mut spec["preemptionPolicy"], policy.unwrap_or("PreemptLowerPriority"));
        Ok(())
    }

    fn runtime_class(&self, spec: &mut Value) -> Result<(), Problem> {
        let name = text(&spec["runtimeClassName"]).to_owned();
        if name.is_empty() {
            return Ok(());
        }
        let known = self.runtime_classes.keys().map(String::as_str);
        let class = self
            .runtime_classes
            .get(&name)
            .ok_or_else(|| missing_class("spec.runtimeClassName", "RuntimeClass", &name, known))?;
        if let Some(overhead) = class["overhead"].get("podFixed") {
            spec["overhead"] = overhead.clone();
        }
        for (key, value) in entries(&class["scheduling"]["nodeSelector"]) {
            let own = &mut spec["nodeSelector"][key];
            default(own, value.clone());
            if own != value {
                let text = format!("RuntimeClass {name} requires {value}");
                return Err(Problem::invalid(format!("spec.nodeSelector.{key}"), own.clone(), text));
            }
        }
        for toleration in list(&class["scheduling"]["tolerations"]) {
            if !list(&spec["tolerations"]).contains(toleration) {
                push(&mut spec["tolerations"], toleration.clone());
            }
        }
        Ok(())
    }
}

/// The error for a class that a pod names and the input lacks.
fn missing_class<'a>(field: &str, kind: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Problem {
    let hint = match closest(name, known) {
        Some(known) => format!("did you mean {known:?}?"),
        None => format!("add it, or the output of `kubectl get {} -o yaml`", kind.to_lowercase()),
    };
    Problem::invalid(field, name, format!("the input has no such {kind}; {hint}"))
}

/// Defaults each port's protocol, and on the host's network its `hostPort`.
fn host_ports(spec: &mut Value) {
    let on_host_network = spec["hostNetwork"] == true;
    for containers in ["/containers", "/initContainers"] {
        for port in each_mut(spec, containers).iter_mut().flat_map(|container| each_mut(container, "/ports")) {
            if text(&port["protocol"]).is_empty() {
                port["protocol"] = "TCP".into();
            }
            if on_host_network && port["hostPort"].as_i64().unwrap_or_default() == 0 {
                port["hostPort"] = port["containerPort"].clone();
            }
        }
    }
}

/// Adds the two `NoExecute` tolerations, as the DefaultTolerationSeconds admission plugin does.
fn add_default_tolerations(spec: &mut Value) {
    for key in ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"] {
        let covers =
            |own: &Value| [key, ""].contains(&text(&own["key"])) && ["NoExecute", ""].contains(&text(&own["effect"]));
        if !list(&spec["tolerations"]).iter().any(covers) {
            let toleration = json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
            push(&mut spec["tolerations"], toleration);
        }
    }
}

/// Turns `matchLabelKeys` and `mismatchLabelKeys` into requirements on the pod's own values of those labels.
fn merge_label_keys(spec: &mut Value, labels: &Value) {
    let merge = |term: &mut Value| {
        for (keys, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
            for key in list(&term[keys]).to_vec() {
                if let (Some(value), Some(selector)) = (labels.get(text(&key)), term.get_mut("labelSelector")) {
                    push(
                        &mut selector["matchExpressions"],
                        json!({"key": key, "operator": operator, "values": [value]}),
                    );
                }
            }
        }
    };
    each_mut(spec, "/topologySpreadConstraints").iter_mut().for_each(merge);
    for side in ["/affinity/podAffinity", "/affinity/podAntiAffinity"] {
        let Some(side) = spec.pointer_mut(side) else { continue };
        each_mut(side, "/requiredDuringSchedulingIgnoredDuringExecution").iter_mut().for_each(merge);
        let preferred = each_mut(side, "/preferredDuringSchedulingIgnoredDuringExecution");
        preferred.iter_mut().filter_map(|weighted| weighted.get_mut("podAffinityTerm")).for_each(merge);
    }
}
