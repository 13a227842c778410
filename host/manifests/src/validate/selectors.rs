//! Validates labels, label selectors and node selectors.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorTerm};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use wasched_cluster::syntax::{is_label_key, is_label_value};

use super::check::{Check, indexed};
use crate::error::Problem;

const NODE_OPERATORS: &[&str] = &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];
const LABEL_OPERATORS: &[&str] = &["In", "NotIn", "Exists", "DoesNotExist"];

pub(super) fn check_label_key(check: &mut Check, field: &str, key: &str) {
    if key.is_empty() {
        check.missing(field);
    } else if !is_label_key(key) {
        check.invalid(
            field,
            key,
            "not a valid key: up to 63 letters, digits, '-', '_' or '.', after an optional 'domain/'",
        );
    }
}

/// Checks the value in a manifest only. A cluster keeps values that it accepted before Kubernetes checked them.
pub(super) fn check_label_value(check: &mut Check, field: &str, value: &str) {
    if !check.is_dumped() && !is_label_value(value) {
        check.invalid(field, value, "not a valid label value: up to 63 letters, digits, '-', '_' or '.'");
    }
}

pub(super) fn check_labels_to_match(check: &mut Check, field: &str, labels: Option<&BTreeMap<String, String>>) {
    for (key, value) in labels.into_iter().flatten() {
        check_label_key(check, field, key);
        check_label_value(check, &format!("{field}.{key}"), value);
    }
}

pub(super) fn check_label_selector(check: &mut Check, field: &str, selector: Option<&LabelSelector>) {
    let Some(selector) = selector else { return };
    check_labels_to_match(check, &format!("{field}.matchLabels"), selector.match_labels.as_ref());
    for (field, expression) in indexed(field, "matchExpressions", selector.match_expressions.as_deref()) {
        let values = expression.values.as_deref().unwrap_or_default();
        check_requirement(check, &field, &expression.key, &expression.operator, values, LABEL_OPERATORS);
    }
}

pub(super) fn check_node_selector(check: &mut Check, field: &str, selector: &NodeSelector) {
    if selector.node_selector_terms.is_empty() {
        check.error(Problem::at(format!("{field}.nodeSelectorTerms"), "needs at least one term"));
    }
    for (field, term) in indexed(field, "nodeSelectorTerms", Some(&selector.node_selector_terms)) {
        check_node_term(check, &field, term);
    }
}

pub(super) fn check_node_term(check: &mut Check, field: &str, term: &NodeSelectorTerm) {
    for (field, expression) in indexed(field, "matchExpressions", term.match_expressions.as_deref()) {
        let values = expression.values.as_deref().unwrap_or_default();
        check_requirement(check, &field, &expression.key, &expression.operator, values, NODE_OPERATORS);
    }
    for (field, expression) in indexed(field, "matchFields", term.match_fields.as_deref()) {
        check.one_of(&format!("{field}.key"), Some(&expression.key), &["metadata.name"]);
        check.one_of(&format!("{field}.operator"), Some(&expression.operator), &["In", "NotIn"]);
        let values = expression.values.as_deref().unwrap_or_default();
        if values.len() != 1 {
            check.invalid(&format!("{field}.values"), values, "must hold exactly one node name");
        }
    }
}

fn check_requirement(check: &mut Check, field: &str, key: &str, operator: &str, values: &[String], operators: &[&str]) {
    check_label_key(check, &format!("{field}.key"), key);
    check.one_of(&format!("{field}.operator"), Some(operator), operators);
    let field = format!("{field}.values");
    match (operator, values) {
        ("In" | "NotIn", []) => check.invalid(&field, values, format!("{operator} needs at least one value")),
        ("Exists" | "DoesNotExist", [_, ..]) => check.invalid(&field, values, format!("{operator} takes no values")),
        ("Gt" | "Lt", [value]) if !check.is_dumped() && value.parse::<i64>().is_err() => {
            check.warn(Problem::invalid(&field, values, "not a whole number, so the term matches no node"));
        }
        ("Gt" | "Lt", [] | [_, _, ..]) => check.invalid(&field, values, format!("{operator} takes exactly one value")),
        _ => values.iter().for_each(|value| check_label_value(check, &field, value)),
    }
}
