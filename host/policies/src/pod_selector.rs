//! Parses and validates a policy's `podSelector`.

use wasched_cluster::syntax::{is_label_key, is_label_value};
use wasched_cluster::{Requirement, Selector};
use wasched_manifests::Problem;

use crate::field::Field;
use crate::problems::Problems;

/// The limit on keys and values together. No budget covers the matching of selectors, so their size is bounded.
const MAX_KEYS_AND_VALUES: usize = 256;

/// Returns `None` if any part of the selector is invalid.
pub fn read(field: &Field<'_>, problems: &mut Problems) -> Option<Selector> {
    let earlier_problems = problems.count();
    if field.is_given() {
        field.check_keys(&["matchLabels", "matchExpressions"], problems);
    }
    let mut requirements = Vec::new();
    for (key, value) in field.get("matchLabels").entries(problems) {
        let values = value.required(problems).into_iter().collect();
        requirements.push(Requirement { key: key.to_owned(), operator: "In".into(), values });
    }
    let expressions = field.get("matchExpressions");
    for item in expressions.items(problems) {
        let Some(requirement) = read_expression(&item, problems) else { continue };
        problems.ok(Selector::new(vec![requirement.clone()]).map_err(|text| expressions.problem(text)));
        requirements.push(requirement);
    }
    if requirements.iter().map(|requirement| 1 + requirement.values.len()).sum::<usize>() > MAX_KEYS_AND_VALUES {
        problems.add(field.problem(format!("must have at most {MAX_KEYS_AND_VALUES} keys and values in all")));
    }
    // A key or value that no pod can have would quietly turn the policy off.
    for Requirement { key, values, .. } in &requirements {
        if !is_label_key(key) {
            problems.add(Problem::invalid(&field.path, &**key, "not a label's key"));
        }
        for value in values.iter().filter(|value| !is_label_value(value)) {
            problems.add(Problem::invalid(&field.path, &**value, "not a label's value"));
        }
    }
    Selector::new(requirements).ok().filter(|_| problems.count() == earlier_problems)
}

fn read_expression(item: &Field<'_>, problems: &mut Problems) -> Option<Requirement> {
    let misspelt = item.check_keys(&["key", "operator", "values"], problems);
    item.value.as_object()?;
    let [key, operator] = ["key", "operator"].map(|name| {
        let field = item.get(name);
        if !field.is_given() && !misspelt.contains(&name) {
            problems.add(item.invalid(format!("missing field `{name}`")));
        }
        field.optional::<String>(problems)
    });
    let earlier_problems = problems.count();
    let field = item.get("values");
    let values: Vec<String> = field.items(problems).iter().filter_map(|value| value.required(problems)).collect();
    if problems.count() == earlier_problems && !misspelt.contains(&"values") {
        match (operator.as_deref(), values.is_empty()) {
            (Some("In" | "NotIn"), true) => problems.add(field.problem("must not be empty for In or NotIn")),
            (Some("Exists" | "DoesNotExist"), false) => {
                problems.add(field.problem("must be empty for Exists or DoesNotExist"));
            }
            _ => {}
        }
    }
    Some(Requirement { key: key?, operator: operator?, values })
}
