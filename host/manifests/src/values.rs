//! Helpers for objects that are held as JSON. The helpers that write assume that the object has passed validation.

use serde_json::{Map, Value};
use wasched_cluster::quantity::Quantity;

/// The text of a field; empty if it is absent.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The elements of a list; none if it is absent.
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The entries of a map; none if it is absent.
pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The elements of the list at `pointer`, which is not created if it is absent.
pub(crate) fn each_mut<'a>(value: &'a mut Value, pointer: &str) -> &'a mut [Value] {
    value.pointer_mut(pointer).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

/// Appends to a list that may be absent.
pub(crate) fn push(list: &mut Value, element: Value) {
    match list {
        Value::Array(list) => list.push(element),
        _ => *list = Value::Array(vec![element]),
    }
}

/// Gives an absent field a value.
pub(crate) fn default(field: &mut Value, value: impl Into<Value>) {
    if field.is_null() {
        *field = value.into();
    }
}

/// A quantity, written as text or as a bare number, in thousandths and rounded up.
pub(crate) fn millis(value: &Value) -> Option<i64> {
    match value {
        Value::String(text) => text_millis(text),
        Value::Number(number) => text_millis(&number.to_string()),
        _ => None,
    }
}

pub(crate) fn text_millis(text: &str) -> Option<i64> {
    text.trim().parse::<Quantity>().ok().map(|quantity| quantity.scaled(3))
}

/// Parses the value of a taint or toleration for `Gt` and `Lt`. Kubernetes accepts no plus sign and no leading zero.
pub(crate) fn whole_number(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number: &i64| number.to_string() == text)
}

/// Removes null fields and elements. A null for a label or its value is the empty text, as it is to the API server.
pub(crate) fn drop_nulls(value: &mut Value) {
    fn in_map(map: &mut Map<String, Value>) {
        map.retain(|key, value| {
            match (key.as_str(), &mut *value) {
                ("labels" | "annotations" | "matchLabels" | "nodeSelector", Value::Object(labels)) => {
                    labels.values_mut().for_each(|value| default(value, ""));
                }
                ("values", Value::Array(words)) => words.iter_mut().for_each(|word| default(word, "")),
                (_, value) => drop_nulls(value),
            }
            !value.is_null()
        });
    }
    match value {
        Value::Object(map) => in_map(map),
        Value::Array(list) => list.retain_mut(|element| {
            drop_nulls(element);
            !element.is_null()
        }),
        _ => {}
    }
}

/// `metadata.name`.
pub(crate) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// `metadata.namespace`.
pub(crate) fn namespace(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

/// A number that is not negative; `None` if it is absent.
pub(crate) fn count(value: &Value) -> Option<usize> {
    value.as_u64().map(|count| usize::try_from(count).unwrap_or(usize::MAX))
}

/// Which way a percentage of pods is rounded.
#[derive(Clone, Copy)]
pub(crate) enum Rounding {
    Up,
    Down,
}

/// A number, or a percentage such as `25%` of `total`; `None` if it is absent or neither.
pub(crate) fn count_or_share(value: &Value, total: usize, rounding: Rounding) -> Option<usize> {
    count(value).or_else(|| {
        let percent: usize = value.as_str()?.strip_suffix('%')?.parse().ok()?;
        let hundredths = total.saturating_mul(percent);
        Some(match rounding {
            Rounding::Up => hundredths.div_ceil(100),
            Rounding::Down => hundredths / 100,
        })
    })
}

/// Whether an object's status has a condition of one of these types that is true.
pub(crate) fn has_condition(object: &Value, types: &[&str]) -> bool {
    let conditions = list(&object["status"]["conditions"]);
    conditions.iter().any(|condition| condition["status"] == "True" && types.contains(&text(&condition["type"])))
}
