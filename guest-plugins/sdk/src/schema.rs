//! The schema that is derived from a policy's type.

use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};

/// The JSON Schema of `P`, as text.
pub fn of<P: JsonSchema>() -> String {
    let mut schema = schemars::schema_for!(P);
    RecursiveTransform(leave_keys_to_serde).transform(&mut schema);
    schema.as_value().to_string()
}

/// Maps with numbers or enums as keys, and flattened structs, give keywords that the host refuses. Deserializing checks
/// those keys anyway.
fn leave_keys_to_serde(schema: &mut Schema) {
    if schema.remove("patternProperties").is_some() {
        schema.remove("additionalProperties");
    }
    schema.remove("propertyNames");
    schema.remove("unevaluatedProperties");
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::{Value, json};

    #[test]
    fn a_map_with_numbers_as_keys_is_described_as_any_map() {
        let schema: Value = serde_json::from_str(&super::of::<Vec<BTreeMap<u32, bool>>>()).unwrap();
        assert_eq!(schema["items"], json!({"type": "object"}));
    }
}
