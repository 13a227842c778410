//! `NodeAffinity`: a pod's `nodeSelector` and node affinity, and the affinity that the profile adds to every pod.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;
use support::args::{TypeMeta, or_default};
use support::checks::OrderedChecks;
use wasched_sdk::node_affinity::{NodeSelector, PreferredSchedulingTerms, RequiredNodeAffinity};
use wasched_sdk::prelude::*;
use wasched_sdk::{Description, NodeSelectorTerm, PreferredNodeTerm};

const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// The policy, as kube-scheduler's `NodeAffinityArgs`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NodeAffinity {
    /// A node affinity that applies to every pod, as well as the pod's own.
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(with = "Option<AddedAffinity>")]
    added_affinity: AddedAffinity,
    /// Ignored.
    _api_version: TypeMeta,
    /// Ignored.
    _kind: TypeMeta,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a node affinity")]
struct AddedAffinity {
    /// Terms of which a node must match one.
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<NodeSelector>,
    /// Terms whose weights count towards the score of the nodes that match them.
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution", deserialize_with = "or_default")]
    #[schemars(with = "Option<Vec<PreferredNodeTerm>>")]
    preferred: Vec<PreferredNodeTerm>,
}

impl Describer for NodeAffinity {
    const SCHEMA: Option<&str> = Some(include_str!("../schema.json"));

    fn describe(&self, description: &Description) {
        description.name("NodeAffinity");
    }
}

impl Validator for NodeAffinity {
    fn validate(&self) -> Result {
        parse_preferred(self.added_affinity.preferred.clone(), "addedAffinity").map(drop)
    }
}

impl Predicate for NodeAffinity {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        let terms = pod.required_node_terms();
        match terms.as_deref().and_then(only_names) {
            Some(names) if names.is_empty() => {
                verdicts.reject_pod(&Rejection::new("pod affinity terms conflict"));
                return Ok(());
            }
            Some(names) => verdicts.only(&names),
            None => {}
        }
        let mut checks = OrderedChecks::new(nodes, verdicts);
        if let Some(added) = &self.added_affinity.required {
            let rejection = Rejection::new("node(s) didn't match scheduler-enforced node affinity");
            checks.require(added.matches(nodes), rejection, |node| {
                format!("addedAffinity: {}", added.mismatch(node).unwrap_or_default())
            });
        }
        let required = RequiredNodeAffinity::new(&pod.node_selector(), terms);
        if !required.is_empty() {
            let rejection = Rejection::new("node(s) didn't match Pod's node affinity/selector");
            checks.require(required.matches(nodes), rejection, |node| required.mismatch(node).unwrap_or_default());
        }
        Ok(())
    }
}

impl Scorer for NodeAffinity {
    fn score(&self, pod: &Pod, nodes: &Nodes) -> Result<Scores> {
        let mut terms = pod.preferred_node_terms();
        // The pod's terms come first, so that the index in an error refers to them. The added terms were checked at
        // load.
        terms.extend_from_slice(&self.added_affinity.preferred);
        if terms.is_empty() {
            rows_are_independent();
            return Ok(Scores::skip());
        }
        Ok(Scores::from(parse_preferred(terms, "spec.affinity.nodeAffinity")?.scores(nodes)).normalize())
    }
}

fn parse_preferred(terms: Vec<PreferredNodeTerm>, path: &str) -> Result<PreferredSchedulingTerms> {
    PreferredSchedulingTerms::new(terms).map_err(|error| format!("{path}.{PREFERRED}{error}").into())
}

/// The only nodes that can match, if every term names its nodes, as the pods of a DaemonSet do.
fn only_names(terms: &[NodeSelectorTerm]) -> Option<Vec<String>> {
    let mut names = BTreeSet::new();
    for term in terms {
        let lists = term.match_fields.iter().filter(|field| field.key == "metadata.name" && field.operator == "In");
        let first = lists.clone().next()?;
        names.extend(first.values.iter().filter(|name| lists.clone().all(|list| list.values.contains(name))));
    }
    (!terms.is_empty()).then(|| names.into_iter().cloned().collect())
}

export!(NodeAffinity: Predicate, Scorer, Validator, Describer);
support::test_schema!(NodeAffinity);
