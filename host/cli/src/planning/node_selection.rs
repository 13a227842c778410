//! Finds the nodes that a flag selects, by name or by a label selector in the syntax of `kubectl -l`.

use std::collections::BTreeSet;
use std::sync::Arc;

use wasched_cluster::syntax::{is_label_key, is_label_value};
use wasched_cluster::{Cluster, Key, Object, Requirement, Selector, kind};
use wasched_manifests::closest;

use crate::exit::bad_input;

/// `name` may start with `node/`, as `kubectl get -o name` prints it.
fn node_named<'a>(cluster: &'a Cluster, name: &str) -> Option<&'a Arc<Object>> {
    let name = name.trim();
    cluster.get(kind::NODE, &Key::new("", name.strip_prefix("node/").unwrap_or(name)))
}

fn hint(cluster: &Cluster, wanted: &str) -> String {
    let known = closest(wanted, cluster.objects(kind::NODE).map(|node| node.name()));
    known.map(|name| format!("; did you mean {name}?")).unwrap_or_default()
}

/// Finds the node of this name. The error names `flag`.
pub fn find_node(cluster: &Cluster, flag: &str, name: &str) -> anyhow::Result<Arc<Object>> {
    let missing = || bad_input(format!("{flag} {name}: there is no such node{}", hint(cluster, name)));
    node_named(cluster, name).cloned().ok_or_else(missing)
}

/// Returns the names of the nodes that any of `choices` selects. A choice that selects no node is an error.
pub fn select_nodes(cluster: &Cluster, flag: &str, choices: &[String]) -> anyhow::Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for choice in choices {
        let listed: Option<Vec<_>> = choice.split(',').map(|name| node_named(cluster, name)).collect();
        let nodes = match listed {
            Some(nodes) => nodes,
            None => {
                let selector = parse(choice).map_err(|why| bad_input(format!("{flag} {choice}: {why}")))?;
                cluster.objects(kind::NODE).filter(|node| selector.matches(node.labels())).collect()
            }
        };
        if nodes.is_empty() {
            return Err(bad_input(format!(
                "{flag} {choice}: no node has this name or these labels{}",
                hint(cluster, choice)
            )));
        }
        names.extend(nodes.iter().map(|node| node.name().to_owned()));
    }
    Ok(names)
}

fn parse(selector: &str) -> Result<Selector, String> {
    let mut is_in_parentheses = false;
    let ends_requirement = |character| {
        is_in_parentheses = character == '(' || (is_in_parentheses && character != ')');
        character == ',' && !is_in_parentheses
    };
    let unreadable =
        |part: &str| format!("{part:?} is neither a node's name nor a requirement such as zone=a or zone in (a,b)");
    let requirements =
        selector.split(ends_requirement).map(|part| requirement(part.trim()).ok_or_else(|| unreadable(part)));
    Selector::new(requirements.collect::<Result<_, _>>()?)
}

fn requirement(text: &str) -> Option<Requirement> {
    let (key, operator, values) = if let Some((head, listed)) = text.split_once('(') {
        let (key, word) = head.trim_end().rsplit_once(' ')?;
        let (_, operator) = [("in", "In"), ("notin", "NotIn")].into_iter().find(|(known, _)| *known == word)?;
        (key, operator, listed.strip_suffix(')')?.split(',').collect())
    } else if let Some((key, value)) = text.split_once("!=") {
        (key, "NotIn", vec![value])
    } else if let Some((key, value)) = text.split_once("==").or_else(|| text.split_once('=')) {
        (key, "In", vec![value])
    } else if let Some(key) = text.strip_prefix('!') {
        (key, "DoesNotExist", Vec::new())
    } else {
        (text, "Exists", Vec::new())
    };
    let key = key.trim().to_owned();
    let values: Vec<String> = values.into_iter().map(|value| value.trim().to_owned()).collect();
    let is_valid = is_label_key(&key) && values.iter().all(|value| is_label_value(value));
    is_valid.then(|| Requirement { key, operator: operator.to_owned(), values })
}
