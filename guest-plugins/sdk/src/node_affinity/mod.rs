//! Node selectors and node affinity, matched as kube-scheduler matches them.
//!
//! Each type answers for all of [`Nodes`] at once, deciding once per distinct label value, or for one [`Node`]. They
//! deserialize from Kubernetes' JSON, so they can stand in a policy's arguments or be read from a field:
//!
//! ```
//! use wasched_sdk::node_affinity::NodeSelector;
//!
//! let json = r#"{"nodeSelectorTerms": [{"matchExpressions": [{"key": "disk", "operator": "Is"}]}]}"#;
//! let error = serde_json::from_str::<NodeSelector>(json).unwrap_err();
//! assert!(error.to_string().starts_with("nodeSelectorTerms[0].matchExpressions[0].operator: "));
//! ```

mod schema;
mod term;
#[cfg(test)]
mod tests;

use std::fmt;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use self::term::{Columns, Term};
use crate::{Node, NodeSelectorTerm, Nodes, Pod, PreferredNodeTerm, Requirement};

/// What is wrong with some terms, each problem with the path of its field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError(Vec<String>);

impl fmt::Display for ParseError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.join("; "))
    }
}

impl std::error::Error for ParseError {}

/// Terms of which a node must match one, all known to be valid. Deserializes from `{"nodeSelectorTerms": [...]}`.
#[derive(Clone, Debug)]
pub struct NodeSelector(LazyErrorNodeSelector);

impl NodeSelector {
    /// Fails if any term is invalid.
    #[doc(alias = "NewNodeSelector")]
    pub fn new(terms: Vec<NodeSelectorTerm>) -> Result<Self, ParseError> {
        LazyErrorNodeSelector::new(terms).try_into()
    }

    /// Whether each row matches.
    pub fn matches(&self, nodes: &Nodes) -> Vec<bool> {
        self.0.mask(nodes)
    }

    /// Whether one node matches.
    #[doc(alias = "Match")]
    pub fn matches_node(&self, node: Node) -> bool {
        self.0.matches_node(node) == Ok(true)
    }

    /// Why a node does not match, in words for [`Rejection::detail`](crate::Rejection::detail). `None` if it does.
    pub fn mismatch(&self, node: Node) -> Option<String> {
        self.0.mismatch(node)
    }
}

impl TryFrom<LazyErrorNodeSelector> for NodeSelector {
    type Error = ParseError;

    fn try_from(selector: LazyErrorNodeSelector) -> Result<Self, ParseError> {
        selector.error.clone().map_or(Ok(Self(selector)), Err)
    }
}

/// Terms of which a node must match one. An invalid term matches nothing, and is an error only for a node that no other
/// term matches. Deserializes from `{"nodeSelectorTerms": [...]}`.
#[derive(Clone, Debug)]
pub struct LazyErrorNodeSelector {
    /// The valid terms that are not empty, each with its index in the original list.
    terms: Vec<(usize, Term)>,
    error: Option<ParseError>,
}

impl LazyErrorNodeSelector {
    /// A term without requirements matches no node, and neither does an empty list.
    #[doc(alias = "NewLazyErrorNodeSelector")]
    pub fn new(terms: Vec<NodeSelectorTerm>) -> Self {
        let mut selector = Self { terms: Vec::new(), error: None };
        for (index, term) in terms.into_iter().enumerate() {
            match Term::parse(term, || format!("nodeSelectorTerms[{index}]")) {
                Ok(term) if term.is_empty() => {}
                Ok(term) => selector.terms.push((index, term)),
                Err(error) => selector.error.get_or_insert(ParseError(Vec::new())).0.extend(error.0),
            }
        }
        selector
    }

    /// Whether each row matches a valid term. For rows that do not, [`error`](Self::error) applies.
    pub fn matches(&self, nodes: &Nodes) -> Vec<bool> {
        self.mask(nodes)
    }

    /// Whether one node matches, or an error if it matches no valid term and there is an invalid one.
    #[doc(alias = "Match")]
    pub fn matches_node(&self, node: Node) -> Result<bool, ParseError> {
        self.matches_row(node.nodes(), node.index())
    }

    /// What is wrong with the invalid terms, if there are any.
    pub fn error(&self) -> Option<&ParseError> {
        self.error.as_ref()
    }

    /// Why a node does not match, in words for [`Rejection::detail`](crate::Rejection::detail). `None` if it does.
    pub fn mismatch(&self, node: Node) -> Option<String> {
        self.row_mismatch(node.nodes(), node.index())
    }

    fn mask(&self, nodes: &impl Columns) -> Vec<bool> {
        let either = |mut mask: Vec<bool>, other: Vec<bool>| {
            mask.iter_mut().zip(other).for_each(|(matches, other)| *matches |= other);
            mask
        };
        let masks = self.terms.iter().map(|(_, term)| term.matches(nodes));
        masks.reduce(either).unwrap_or_else(|| vec![false; nodes.len()])
    }

    fn matches_row(&self, nodes: &impl Columns, row: usize) -> Result<bool, ParseError> {
        if self.terms.iter().any(|(_, term)| term.matches_row(nodes, row)) {
            return Ok(true);
        }
        self.error.clone().map_or(Ok(false), Err)
    }

    fn row_mismatch(&self, nodes: &impl Columns, row: usize) -> Option<String> {
        let describe = |(index, term): &(usize, Term)| {
            term.mismatch(nodes, row).map(|mismatch| format!("nodeSelectorTerms[{index}] {mismatch}"))
        };
        let mut parts = self.terms.iter().map(describe).collect::<Option<Vec<_>>>()?;
        parts.extend(self.error.iter().map(ParseError::to_string));
        Some(if parts.is_empty() { "nodeSelectorTerms has no requirements".to_owned() } else { parts.join("; ") })
    }
}

/// Weighted terms. Deserializes from a list of `{"weight": ..., "preference": {...}}`.
#[derive(Clone, Debug, Default)]
pub struct PreferredSchedulingTerms(Vec<(i64, Term)>);

impl PreferredSchedulingTerms {
    /// Skips terms of weight 0 and terms without requirements, and fails if any other is invalid.
    #[doc(alias = "NewPreferredSchedulingTerms")]
    pub fn new(terms: Vec<PreferredNodeTerm>) -> Result<Self, ParseError> {
        let mut parsed = Vec::new();
        let mut problems = Vec::new();
        for (index, term) in terms.into_iter().enumerate().filter(|(_, term)| term.weight != 0) {
            match Term::parse(term.preference, || format!("[{index}].preference")) {
                Ok(preference) if preference.is_empty() => {}
                Ok(preference) => parsed.push((term.weight.into(), preference)),
                Err(error) => problems.extend(error.0),
            }
        }
        if problems.is_empty() { Ok(Self(parsed)) } else { Err(ParseError(problems)) }
    }

    /// For each row, the sum of the weights of the terms that it matches.
    pub fn scores(&self, nodes: &Nodes) -> Vec<i64> {
        self.sums(nodes)
    }

    /// The sum of the weights of the terms that one node matches.
    #[doc(alias = "Score")]
    pub fn score_node(&self, node: Node) -> i64 {
        self.sum(node.nodes(), node.index())
    }

    fn sums(&self, nodes: &impl Columns) -> Vec<i64> {
        let mut sums = vec![0; nodes.len()];
        for (weight, term) in &self.0 {
            for (sum, matches) in sums.iter_mut().zip(term.matches(nodes)) {
                *sum += weight & -i64::from(matches);
            }
        }
        sums
    }

    fn sum(&self, nodes: &impl Columns, row: usize) -> i64 {
        self.0.iter().filter(|(_, term)| term.matches_row(nodes, row)).map(|(weight, _)| weight).sum()
    }
}

/// A pod's `nodeSelector` and required node affinity, both of which must hold.
#[derive(Clone, Debug)]
pub struct RequiredNodeAffinity {
    labels: Term,
    affinity: Option<LazyErrorNodeSelector>,
}

impl RequiredNodeAffinity {
    /// Reads both from a pod.
    #[doc(alias = "GetRequiredNodeAffinity")]
    pub fn of(pod: &Pod) -> Self {
        Self::new(&pod.node_selector(), pod.required_node_terms())
    }

    /// Takes what [`Pod::node_selector`] and [`Pod::required_node_terms`] return.
    pub fn new(node_selector: &[(String, String)], terms: Option<Vec<NodeSelectorTerm>>) -> Self {
        Self { labels: Term::of_labels(node_selector), affinity: terms.map(LazyErrorNodeSelector::new) }
    }

    /// Whether the pod has neither, so that every node matches.
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.affinity.is_none()
    }

    /// Whether each row matches. An invalid term matches nothing.
    pub fn matches(&self, nodes: &Nodes) -> Vec<bool> {
        self.mask(nodes)
    }

    /// Whether one node matches. Errors are those of [`LazyErrorNodeSelector::matches_node`].
    #[doc(alias = "Match")]
    pub fn matches_node(&self, node: Node) -> Result<bool, ParseError> {
        self.matches_row(node.nodes(), node.index())
    }

    /// Why a node does not match, in words for [`Rejection::detail`](crate::Rejection::detail). `None` if it does.
    pub fn mismatch(&self, node: Node) -> Option<String> {
        let labels = self.labels.mismatch(node.nodes(), node.index());
        labels.map(|mismatch| format!("nodeSelector {mismatch}")).or_else(|| self.affinity.as_ref()?.mismatch(node))
    }

    fn mask(&self, nodes: &impl Columns) -> Vec<bool> {
        let mut mask = self.affinity.as_ref().map_or_else(|| vec![true; nodes.len()], |terms| terms.mask(nodes));
        self.labels.narrow(nodes, &mut mask);
        mask
    }

    fn matches_row(&self, nodes: &impl Columns, row: usize) -> Result<bool, ParseError> {
        if !self.labels.matches_row(nodes, row) {
            return Ok(false);
        }
        self.affinity.as_ref().map_or(Ok(true), |terms| terms.matches_row(nodes, row))
    }
}

impl<'de> Deserialize<'de> for NodeSelectorTerm {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a node selector term")]
        struct Fields {
            match_expressions: Option<Vec<Requirement>>,
            match_fields: Option<Vec<Requirement>>,
        }
        let fields = Fields::deserialize(deserializer)?;
        Ok(Self {
            match_expressions: fields.match_expressions.unwrap_or_default(),
            match_fields: fields.match_fields.unwrap_or_default(),
        })
    }
}

impl<'de> Deserialize<'de> for PreferredNodeTerm {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields, expecting = "a weight and a preference")]
        struct Fields {
            weight: Option<i32>,
            preference: Option<NodeSelectorTerm>,
        }
        let Fields { weight, preference } = Fields::deserialize(deserializer)?;
        let empty = NodeSelectorTerm { match_expressions: Vec::new(), match_fields: Vec::new() };
        Ok(Self { weight: weight.unwrap_or_default(), preference: preference.unwrap_or(empty) })
    }
}

impl<'de> Deserialize<'de> for LazyErrorNodeSelector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a node selector")]
        struct Fields {
            node_selector_terms: Option<Vec<NodeSelectorTerm>>,
        }
        Ok(Self::new(Fields::deserialize(deserializer)?.node_selector_terms.unwrap_or_default()))
    }
}

impl<'de> Deserialize<'de> for NodeSelector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        LazyErrorNodeSelector::deserialize(deserializer)?.try_into().map_err(D::Error::custom)
    }
}

impl<'de> Deserialize<'de> for PreferredSchedulingTerms {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(Vec::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
