use std::cell::Cell;

use serde_json::{Value, from_value, json};

use super::*;
use crate::TextColumn;

/// Nodes named `n0`, `n1` and so on, with one label, `k`.
struct Cluster {
    label: TextColumn,
    domains: Vec<u32>,
    fetched_text: Cell<bool>,
}

fn encode(values: impl IntoIterator<Item = Option<String>>) -> TextColumn {
    let mut distinct = Vec::new();
    let mut index = Vec::new();
    for value in values {
        if !distinct.contains(&value) {
            distinct.push(value.clone());
        }
        index.push(distinct.iter().position(|known| *known == value).unwrap() as u32);
    }
    TextColumn::new(distinct, index)
}

/// `-` stands for a node without the label.
fn cluster<T: AsRef<str>>(values: &[T]) -> Cluster {
    let label = encode(values.iter().map(|value| Some(value.as_ref().to_owned()).filter(|value| value != "-")));
    let present: Vec<_> = label.values().iter().filter(|value| value.is_some()).collect();
    let domain = |value| present.iter().position(|known| *known == value).map_or(0, |at| at as u32 + 1);
    Cluster { domains: label.iter().map(domain).collect(), label, fetched_text: Cell::new(false) }
}

impl Columns for Cluster {
    fn len(&self) -> usize {
        self.domains.len()
    }

    fn label(&self, _: &str) -> &TextColumn {
        self.fetched_text.set(true);
        &self.label
    }

    fn label_of_rows(&self, _: &str, rows: &[u32]) -> TextColumn {
        encode(rows.iter().map(|&row| self.label.get(row as usize).clone()))
    }

    fn domains(&self, _: &str) -> &[u32] {
        &self.domains
    }

    fn named(&self, names: &[String]) -> Vec<u32> {
        (0..self.len() as u32).filter(|row| names.contains(&format!("n{row}"))).collect()
    }
}

fn label(operator: &str, values: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": "k", "operator": operator, "values": values}]})
}

fn name(operator: &str, values: &[&str]) -> Value {
    json!({"matchFields": [{"key": "metadata.name", "operator": operator, "values": values}]})
}

fn selector(terms: &[Value]) -> LazyErrorNodeSelector {
    from_value(json!({"nodeSelectorTerms": terms})).unwrap()
}

/// The rows that match, on which the column and the single-node forms must agree.
fn matching(selector: &LazyErrorNodeSelector, nodes: &Cluster) -> Vec<usize> {
    let mask = selector.mask(nodes);
    for (row, &matches) in mask.iter().enumerate() {
        assert_eq!(selector.matches_row(nodes, row) == Ok(true), matches);
        assert_eq!(selector.row_mismatch(nodes, row).is_none(), matches);
    }
    (0..mask.len()).filter(|&row| mask[row]).collect()
}

#[test]
fn each_operator_selects_the_nodes_that_kubernetes_documents() {
    let nodes = cluster(&["3", "-", "10", "ssd", ""]);
    for (term, rows) in [
        (label("In", &["3", "ssd"]), vec![0, 3]),
        (label("In", &[""]), vec![4]),
        (label("NotIn", &["3", "ssd"]), vec![1, 2, 4]),
        (label("Exists", &[]), vec![0, 2, 3, 4]),
        (label("DoesNotExist", &[]), vec![1]),
        (label("Gt", &["3"]), vec![2]),
        (label("Lt", &["10"]), vec![0]),
        (name("In", &["n1"]), vec![1]),
        (name("NotIn", &["n1"]), vec![0, 2, 3, 4]),
        (json!({"matchFields": [{"key": "spec.other", "operator": "In", "values": ["n1"]}]}), vec![]),
        (json!({}), vec![]),
    ] {
        assert_eq!(matching(&selector(std::slice::from_ref(&term)), &nodes), rows, "{term}");
    }
}

#[test]
fn a_node_must_meet_all_requirements_of_any_one_term() {
    let mut both = label("In", &["a"]);
    both["matchFields"] = name("NotIn", &["n0"])["matchFields"].clone();
    assert_eq!(matching(&selector(&[both, label("In", &["c"])]), &cluster(&["a", "a", "b", "c"])), [1, 3]);
}

#[test]
fn an_invalid_term_is_an_error_only_where_no_other_term_matches() {
    let lazy = selector(&[label("Gt", &["many"]), label("In", &["a"])]);
    let nodes = cluster(&["a", "b"]);
    let problem = "nodeSelectorTerms[0].matchExpressions[0].values: Gt needs an integer, not \"many\"";
    assert_eq!(lazy.matches_row(&nodes, 0), Ok(true));
    assert_eq!(lazy.matches_row(&nodes, 1).unwrap_err().to_string(), problem);
    assert_eq!(NodeSelector::try_from(lazy).unwrap_err().to_string(), problem);
}

#[test]
fn terms_that_kube_scheduler_cannot_parse_are_invalid() {
    for term in [
        label("In", &[]),
        label("In", &["two words"]),
        label("Exists", &["a"]),
        label("Gt", &["1", "2"]),
        label("Gt", &["-1"]),
        label("Equals", &["a"]),
        name("In", &["n0", "n1"]),
        name("Exists", &[]),
        json!({"matchExpressions": [{"key": "a/b/c", "operator": "Exists"}]}),
    ] {
        assert!(selector(std::slice::from_ref(&term)).error().is_some(), "{term}");
    }
}

#[test]
fn a_hostname_is_matched_without_fetching_text_even_if_two_nodes_share_it() {
    let mut values: Vec<String> = (0..40).map(|row| format!("n{row}")).collect();
    values[30] = "n7".into();
    let nodes = cluster(&values);
    let wanted = selector(&[label("In", &["n7", "n9"])]);
    wanted.mask(&nodes);
    assert!(!nodes.fetched_text.get());
    assert_eq!(matching(&wanted, &nodes), [7, 9, 30]);
    assert_eq!(matching(&selector(&[label("NotIn", &["n7"])]), &nodes).len(), 38);
}

#[test]
fn a_hostname_that_differs_from_the_name_is_matched_by_its_text() {
    let mut values: Vec<String> = (0..40).map(|row| format!("n{row}")).collect();
    values.swap(1, 2);
    values[3] = "n4".into();
    values[5] = "n3".into();
    let nodes = cluster(&values);
    assert_eq!(matching(&selector(&[label("In", &["n1"])]), &nodes), [2]);
    assert_eq!(matching(&selector(&[label("In", &["n3", "n4"])]), &nodes), [3, 4, 5]);
}

#[test]
fn preferred_terms_add_their_weights_and_one_of_weight_zero_is_not_even_parsed() {
    let terms: PreferredSchedulingTerms = from_value(json!([
        {"weight": 5, "preference": label("Exists", &[])},
        {"weight": 0, "preference": label("Nonsense", &[])},
        {"weight": 9, "preference": {}},
        {"weight": 20, "preference": label("In", &["b"])},
    ]))
    .unwrap();
    let nodes = cluster(&["a", "b", "-"]);
    assert_eq!(terms.sums(&nodes), [5, 25, 0]);
    assert_eq!([0, 1, 2].map(|row| terms.sum(&nodes, row)), [5, 25, 0]);
    let invalid = json!([{"weight": 1, "preference": label("Nonsense", &[])}]);
    assert!(from_value::<PreferredSchedulingTerms>(invalid).is_err());
}

#[test]
fn a_node_selector_and_an_affinity_must_both_hold() {
    let nodes = cluster(&["a", "a", "b"]);
    let labels = [("k".to_owned(), "a".to_owned())];
    let terms = vec![from_value(name("NotIn", &["n0"])).unwrap()];
    for (required, expected) in [
        (RequiredNodeAffinity::new(&labels, Some(terms)), [false, true, false]),
        (RequiredNodeAffinity::new(&labels, None), [true, true, false]),
        (RequiredNodeAffinity::new(&[], None), [true; 3]),
        (RequiredNodeAffinity::new(&[], Some(Vec::new())), [false; 3]),
    ] {
        assert_eq!(required.mask(&nodes), expected);
        assert_eq!([0, 1, 2].map(|row| required.matches_row(&nodes, row).unwrap()), expected);
    }
}
