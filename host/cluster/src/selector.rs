//! Labels, and the selectors that match them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

/// Labels or annotations, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "BTreeMap<Box<str>, Box<str>>")]
pub struct Labels(Arc<[Entry]>);

type Entry = (Box<str>, Box<str>);

impl Labels {
    /// The value under `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        // Among a few keys a scan wins, since most differ in length. But a read costs the same fuel among thousands.
        let start = if self.0.len() > 32 { self.0.partition_point(|(known, _)| **known < *key) } else { 0 };
        self.0[start..].iter().take(32).find(|(known, _)| **known == *key).map(|(_, value)| &**value)
    }

    /// Keys and values, in key order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }
}

impl From<BTreeMap<Box<str>, Box<str>>> for Labels {
    fn from(map: BTreeMap<Box<str>, Box<str>>) -> Self {
        if map.is_empty() { Self::default() } else { Self(map.into_iter().collect()) }
    }
}

/// One condition on a label, or in a node selector term on a field.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Requirement {
    /// The label.
    pub key: String,
    /// As the API spells it.
    pub operator: String,
    /// Empty for `Exists` and `DoesNotExist`.
    #[serde(default)]
    pub values: Vec<String>,
}

impl Requirement {
    fn admits(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        match self.operator.as_str() {
            "In" => listed(),
            "NotIn" => !listed(),
            "Exists" => value.is_some(),
            _ => value.is_none(),
        }
    }
}

/// A label selector whose operators are all known. It deserializes from a `metav1.LabelSelector`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "LabelSelector")]
pub struct Selector(Vec<Requirement>);

impl Selector {
    /// All of `requirements` must hold. The error names an unknown operator.
    pub fn new(requirements: Vec<Requirement>) -> Result<Self, String> {
        const OPERATORS: [&str; 4] = ["In", "NotIn", "Exists", "DoesNotExist"];
        match requirements.iter().find(|requirement| !OPERATORS.contains(&requirement.operator.as_str())) {
            Some(unknown) => Err(format!("operator {:?} is not one of {}", unknown.operator, OPERATORS.join(", "))),
            None => Ok(Self(requirements)),
        }
    }

    /// Whether `labels` meet every requirement.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.admits(labels.get(&requirement.key)))
    }

    /// Empty for the selector that matches everything.
    pub fn requirements(&self) -> &[Requirement] {
        &self.0
    }

    /// The `In` requirements: whatever matches has one of the listed values for each.
    pub(crate) fn anchors(&self) -> impl Iterator<Item = &Requirement> {
        self.0.iter().filter(|requirement| requirement.operator == "In")
    }

    /// Roughly the number of short string comparisons in one match.
    pub(crate) fn weight(&self) -> usize {
        let weight = |text: &String| 1 + text.len() / 64;
        self.0.iter().map(|one| weight(&one.key) + one.values.iter().map(weight).sum::<usize>()).sum()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LabelSelector {
    match_labels: BTreeMap<String, String>,
    match_expressions: Vec<Requirement>,
}

impl TryFrom<LabelSelector> for Selector {
    type Error = String;

    fn try_from(selector: LabelSelector) -> Result<Self, String> {
        let exact = |(key, value)| Requirement { key, operator: "In".into(), values: vec![value] };
        Self::new(selector.match_labels.into_iter().map(exact).chain(selector.match_expressions).collect())
    }
}
