//! Labels, and the selectors that match them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;
use serde::Deserialize;

/// Labels or annotations, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "BTreeMap<Box<str>, Box<str>>")]
pub struct Labels(Arc<[Entry]>);

type Entry = (Box<str>, Box<str>);

impl Labels {
    /// The value under `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        // A scan is fastest among a few keys, since most differ in length. Beyond that a binary search keeps the time
        // short, because a read costs the same fuel among thousands of keys.
        let start = if self.0.len() > 32 { self.0.partition_point(|(known, _)| **known < *key) } else { 0 };
        self.0[start..].iter().take(32).find(|(known, _)| **known == *key).map(|(_, value)| &**value)
    }

    /// Returns an equal set that this thread decoded recently, if there is one, so that the replicas of a workload
    /// share one allocation.
    fn shared(self) -> Self {
        // These two limits bound the memory that a thread keeps alive for deleted objects.
        const SLOTS: usize = 256;
        const MAX_BYTES: usize = 4096;
        thread_local! {
            static RECENT: RefCell<Vec<Labels>> = RefCell::new(vec![Labels::default(); SLOTS]);
        }
        if self.iter().map(|(key, value)| size_of::<Entry>() + key.len() + value.len()).sum::<usize>() > MAX_BYTES {
            return self;
        }
        let slot = FixedState::default().hash_one(&self) as usize % SLOTS;
        RECENT.with_borrow_mut(|recent| {
            if recent[slot] != self {
                recent[slot] = self;
            }
            recent[slot].clone()
        })
    }

    /// Keys and values, in key order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }
}

impl From<BTreeMap<Box<str>, Box<str>>> for Labels {
    fn from(map: BTreeMap<Box<str>, Box<str>>) -> Self {
        if map.is_empty() { Self::default() } else { Self(map.into_iter().collect()).shared() }
    }
}

/// One condition on a label or, in a node selector term, on a field.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Requirement {
    /// The label.
    pub key: String,
    /// The operator, as the Kubernetes API spells it.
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

    /// The `In` requirements. Every match has one of the listed values for each of them, so they can be looked up in an
    /// index.
    pub(crate) fn in_requirements(&self) -> impl Iterator<Item = &Requirement> {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(value: &str) -> Labels {
        BTreeMap::from([("app".into(), value.into())]).into()
    }

    #[test]
    fn equal_labels_share_their_memory_unless_they_are_large() {
        assert!(Arc::ptr_eq(&labels("cart").0, &labels("cart").0));
        let large = "x".repeat(5000);
        assert!(!Arc::ptr_eq(&labels(&large).0, &labels(&large).0));
    }

    #[test]
    fn labels_that_fall_in_one_slot_stay_apart() {
        for value in (0..1000).map(|number| number.to_string()) {
            assert_eq!(labels(&value).get("app"), Some(value.as_str()));
        }
    }
}
