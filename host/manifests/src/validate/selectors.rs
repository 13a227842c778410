//! Validates labels, label selectors and node selectors.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorTerm};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use wasched_cluster::syntax::{is_label_key, is_label_value};

use super::{Check, indexed};
use crate::error::Problem;

const NODE_OPERATORS: &[&str] = &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];
const LABEL_OPERATORS: &[&str] = &["In", "NotIn", "Exists", "DoesNotExist"];

impl Check<'_> {
    pub(super) fn label_key(&mut self, field: &str, key: &str) {
        if key.is_empty() {
            self.missing(field);
        } else if !is_label_key(key) {
            self.invalid(
                field,
                key,
                "not a valid key: up to 63 letters, digits, '-', '_' or '.', after an optional 'domain/'",
            );
        }
    }

    /// Checks the value in a manifest only. A cluster keeps values that it accepted before Kubernetes checked them.
    pub(super) fn label_value(&mut self, field: &str, value: &str) {
        if !self.is_dumped && !is_label_value(value) {
            self.invalid(field, value, "not a valid label value: up to 63 letters, digits, '-', '_' or '.'");
        }
    }

    pub(super) fn labels_to_match(&mut self, field: &str, labels: Option<&BTreeMap<String, String>>) {
        for (key, value) in labels.into_iter().flatten() {
            self.label_key(field, key);
            self.label_value(&format!("{field}.{key}"), value);
        }
    }

    pub(super) fn label_selector(&mut self, field: &str, selector: Option<&LabelSelector>) {
        let Some(selector) = selector else { return };
        self.labels_to_match(&format!("{field}.matchLabels"), selector.match_labels.as_ref());
        for (field, expression) in indexed(field, "matchExpressions", selector.match_expressions.as_deref()) {
            let values = expression.values.as_deref().unwrap_or_default();
            self.requirement(&field, &expression.key, &expression.operator, values, LABEL_OPERATORS);
        }
    }

    pub(super) fn node_selector(&mut self, field: &str, selector: &NodeSelector) {
        if selector.node_selector_terms.is_empty() {
            self.errors.push(Problem::at(format!("{field}.nodeSelectorTerms"), "needs at least one term"));
        }
        for (field, term) in indexed(field, "nodeSelectorTerms", Some(&selector.node_selector_terms)) {
            self.node_term(&field, term);
        }
    }

    pub(super) fn node_term(&mut self, field: &str, term: &NodeSelectorTerm) {
        for (field, expression) in indexed(field, "matchExpressions", term.match_expressions.as_deref()) {
            let values = expression.values.as_deref().unwrap_or_default();
            self.requirement(&field, &expression.key, &expression.operator, values, NODE_OPERATORS);
        }
        for (field, expression) in indexed(field, "matchFields", term.match_fields.as_deref()) {
            self.one_of(&format!("{field}.key"), Some(&expression.key), &["metadata.name"]);
            self.one_of(&format!("{field}.operator"), Some(&expression.operator), &["In", "NotIn"]);
            let values = expression.values.as_deref().unwrap_or_default();
            if values.len() != 1 {
                self.invalid(&format!("{field}.values"), values, "must hold exactly one node name");
            }
        }
    }

    fn requirement(&mut self, field: &str, key: &str, operator: &str, values: &[String], operators: &[&str]) {
        self.label_key(&format!("{field}.key"), key);
        self.one_of(&format!("{field}.operator"), Some(operator), operators);
        let field = format!("{field}.values");
        match (operator, values) {
            ("In" | "NotIn", []) => self.invalid(&field, values, format!("{operator} needs at least one value")),
            ("Exists" | "DoesNotExist", [_, ..]) => self.invalid(&field, values, format!("{operator} takes no values")),
            ("Gt" | "Lt", [value]) if !self.is_dumped && value.parse::<i64>().is_err() => {
                self.warnings.push(Problem::invalid(&field, values, "not a whole number, so the term matches no node"));
            }
            ("Gt" | "Lt", [] | [_, _, ..]) => {
                self.invalid(&field, values, format!("{operator} takes exactly one value"))
            }
            _ => values.iter().for_each(|value| self.label_value(&field, value)),
        }
    }
}
