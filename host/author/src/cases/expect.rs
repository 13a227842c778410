//! Converts a case's `expect` to [`Facts`], and compares those with the facts that a policy's answers give.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wasched_manifests::Problem;

/// The `expect` of a case, as it is written.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Expect {
    error: Option<String>,
    log: Option<String>,
    pod_rejected: Option<Value>,
    only: Option<BTreeSet<String>>,
    rejected: Option<BTreeMap<String, Value>>,
    preemptible: Option<BTreeSet<String>>,
    details: Option<BTreeMap<String, String>>,
    capacity: Option<BTreeMap<String, u32>>,
    scores: Option<Value>,
    annotations: Option<BTreeMap<String, String>>,
    claims: Option<BTreeMap<String, String>>,
    placed: Option<BTreeMap<String, String>>,
    group: Option<WrittenGroup>,
    held: Option<String>,
    refused: Option<String>,
    domains: Option<Vec<WrittenDomain>>,
    required_members: Option<BTreeSet<String>>,
    group_rejected: Option<String>,
}

/// A group, as a case gives or expects it.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WrittenGroup {
    pub name: String,
    pub kind: Option<String>,
    pub minimum: u32,
    pub mark: String,
    #[serde(default)]
    pub evicted_together: bool,
}

/// A proposed domain, as a case expects it.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WrittenDomain {
    #[serde(default)]
    pub name: String,
    pub nodes: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_most: Option<u32>,
}

/// Facts about a case, under the names of the fields of `expect`. Each is a scalar, a list, or a map by node or key.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Facts(BTreeMap<&'static str, Value>);

/// A case that leaves these out expects that there is none. Other facts are checked only if the case names them.
const ALWAYS_CHECKED: [&str; 7] = ["podRejected", "only", "rejected", "group", "held", "refused", "groupRejected"];

/// The value of `scores` for a policy that gives no scores.
pub const SKIPPED: &str = "skip";

impl Expect {
    /// Checks the expectations, and converts them for comparison.
    pub fn facts(self) -> Result<Facts, Problem> {
        let reasons = |field: String, written: Value| match written {
            Value::String(_) => Ok(json!([written])),
            Value::Array(ref list) if !list.is_empty() && list.iter().all(Value::is_string) => Ok(written),
            _ => Err(Problem::invalid(field, written, "must be a reason, or a list of reasons")),
        };
        let is_score = |score: &Value| score.as_u64().is_some_and(|score| score <= 100);
        let is_scores = |written: &Value| written.as_object().is_some_and(|scores| scores.values().all(is_score));
        if let Some(scores) = self.scores.clone().filter(|scores| scores != SKIPPED && !is_scores(scores)) {
            return Err(Problem::invalid("scores", scores, "must be `skip`, or a score from 0 to 100 for each node"));
        }
        let pod_rejected = self.pod_rejected.map(|written| reasons("podRejected".into(), written)).transpose()?;
        let mut rejected = self.rejected;
        for (node, written) in rejected.iter_mut().flatten() {
            *written = reasons(format!("rejected.{node}"), written.take())?;
        }

        let mut facts = Facts::default();
        facts.set("podRejected", pod_rejected);
        facts.set("only", self.only);
        facts.set("rejected", rejected);
        facts.set("preemptible", self.preemptible);
        facts.set("details", self.details);
        facts.set("capacity", self.capacity);
        facts.set("scores", self.scores);
        facts.set("annotations", self.annotations);
        facts.set("claims", self.claims);
        facts.set("placed", self.placed);
        facts.set("group", self.group);
        facts.set("held", self.held);
        facts.set("refused", self.refused);
        facts.set("domains", self.domains);
        facts.set("requiredMembers", self.required_members);
        facts.set("groupRejected", self.group_rejected);
        if let Some(field) = facts.0.keys().next().filter(|_| self.error.is_some()) {
            return Err(Problem::at(*field, "a call that fails gives no answer; expect either this or `error`"));
        }
        facts.set("error", self.error);
        facts.set("log", self.log);
        Ok(facts)
    }
}

impl Facts {
    /// Records a fact, unless it is `None`.
    pub(crate) fn set(&mut self, field: &'static str, fact: impl Serialize) {
        let value = json!(fact);
        if !value.is_null() {
            self.0.insert(field, value);
        }
    }

    pub(crate) fn has(&self, field: &str) -> bool {
        self.0.contains_key(field)
    }

    fn get(&self, field: &str) -> &Value {
        self.0.get(field).unwrap_or(&Value::Null)
    }

    /// Each node that a fact is about, with the fact's name.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let placed = self.get("placed").as_object().into_iter().flat_map(|nodes| nodes.values());
        let by_node = ["rejected", "preemptible", "details", "capacity", "scores"].into_iter().flat_map(|field| {
            let keys = self.get(field).as_object().into_iter().flatten().map(|(node, _)| node.as_str());
            let listed = self.get(field).as_array().into_iter().flatten().filter_map(Value::as_str);
            keys.chain(listed).map(move |node| (field, node))
        });
        by_node.chain(placed.filter_map(Value::as_str).map(|node| ("placed", node)))
    }

    /// The name and detail of each node that has one.
    pub(crate) fn details(&self) -> impl Iterator<Item = (&String, &str)> {
        self.get("details").as_object().into_iter().flatten().filter_map(|(node, text)| Some((node, text.as_str()?)))
    }

    /// The pods that are expected to get a node.
    pub(crate) fn placed_pods(&self) -> impl Iterator<Item = &str> {
        self.get("placed").as_object().into_iter().flat_map(|nodes| nodes.keys()).map(String::as_str)
    }

    /// A line for each way in which `found`, with its log, is not what these facts expect.
    pub(crate) fn differences(&self, found: &Self, log: &[String]) -> Vec<String> {
        let mut lines = Vec::new();
        match (self.get("error").as_str(), found.get("error").as_str()) {
            (Some(part), Some(error)) if error.contains(part) => {}
            (Some(part), Some(error)) => lines.push(format!("error: expected one that holds {part:?}, got: {error}")),
            (Some(part), None) => lines.push(format!("error: expected one that holds {part:?}, got none")),
            (None, Some(error)) => lines.push(error.to_owned()),
            (None, None) => {
                let named = self.0.keys().copied().filter(|field| *field != "log" && !ALWAYS_CHECKED.contains(field));
                for field in ALWAYS_CHECKED.into_iter().chain(named) {
                    compare(field, self.get(field), found.get(field), &mut lines);
                }
            }
        }
        if let Some(part) = self.get("log").as_str().filter(|part| !log.iter().any(|line| line.contains(part))) {
            lines.push(format!("log: expected a line that holds {part:?}"));
        }
        lines
    }
}

/// Adds a line for each difference. Maps are compared key by key, and an absent map counts as an empty one.
fn compare(path: &str, expected: &Value, found: &Value, lines: &mut Vec<String>) {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    if is_map(expected) && is_map(found) {
        let entries = [expected, found].into_iter().filter_map(Value::as_object).flatten();
        for key in entries.map(|(key, _)| key).collect::<BTreeSet<_>>() {
            compare(&format!("{path}.{key}"), &expected[key], &found[key], lines);
        }
    } else if expected != found {
        lines.push(format!("{path}: expected {}, got {}", show(expected), show(found)));
    }
}

/// Formats a value for a message. A list of one is shown as its only item.
pub fn show(value: &Value) -> String {
    match value {
        Value::Null => "none".into(),
        Value::Array(list) if list.len() == 1 => list[0].to_string(),
        value => value.to_string(),
    }
}
