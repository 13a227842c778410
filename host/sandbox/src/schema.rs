//! The JSON Schema of a plugin's arguments.
//!
//! A tenant writes both the schema and the arguments, and the check runs in the scheduler. The checker therefore
//! supports only keywords whose cost it can count, refuses a schema that has others, and gives up after a fixed number
//! of steps.

mod check;

use serde_json::Value;

pub use self::check::check;
use self::check::resolve;

const MAX_SCHEMA_BYTES: usize = 64 << 10;
const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];

/// Parses a schema and checks its keywords. The error is worded as a breach of the contract by the plugin.
pub fn parse(text: &str) -> Result<Value, String> {
    if text.len() > MAX_SCHEMA_BYTES {
        return Err("the schema of its arguments is longer than 64 KiB".into());
    }
    let schema =
        serde_json::from_str(text).map_err(|error| format!("the schema of its arguments is not JSON: {error}"))?;
    check_keywords(&schema, &schema).map_err(|why| format!("the schema of its arguments {why}"))?;
    Ok(schema)
}

/// Checks that every keyword is supported and well formed. The JSON parser's limit on nesting bounds the recursion.
fn check_keywords(root: &Value, schema: &Value) -> Result<(), String> {
    let keywords = match schema {
        Value::Bool(_) => return Ok(()),
        Value::Object(keywords) => keywords,
        other => return Err(format!("has {other} in place of a schema")),
    };
    for (keyword, value) in keywords {
        let is_type = |name: &Value| name.as_str().is_some_and(|name| TYPES.contains(&name));
        let is_list_of = |holds: &dyn Fn(&Value) -> bool| value.as_array().is_some_and(|list| list.iter().all(holds));
        let (is_well_formed, inner): (bool, Vec<&Value>) = match keyword.as_str() {
            "properties" | "$defs" | "definitions" => {
                (value.is_object(), value.as_object().into_iter().flat_map(|schemas| schemas.values()).collect())
            }
            "allOf" | "anyOf" | "oneOf" | "prefixItems" => {
                let schemas: Vec<&Value> = value.as_array().into_iter().flatten().collect();
                (!schemas.is_empty(), schemas)
            }
            "additionalProperties" | "items" => (true, vec![value]),
            "type" => (is_type(value) || is_list_of(&is_type), Vec::new()),
            "required" => (is_list_of(&Value::is_string), Vec::new()),
            "enum" => (value.is_array(), Vec::new()),
            "uniqueItems" => (value.is_boolean(), Vec::new()),
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => (value.is_number(), Vec::new()),
            "minLength" | "maxLength" | "minItems" | "maxItems" => (value.is_u64(), Vec::new()),
            "$ref" => (resolve(root, value).is_some(), Vec::new()),
            "const" => continue,
            // These say nothing about which values are allowed.
            "$schema" | "$id" | "$comment" | "title" | "description" | "default" | "examples" | "format" => continue,
            "deprecated" | "readOnly" | "writeOnly" => continue,
            extension if extension.starts_with("x-") => continue,
            _ => {
                return Err(format!(
                    "has the keyword {keyword:?}, which the host does not check; use `validate` for that"
                ));
            }
        };
        if !is_well_formed {
            return Err(format!("has a malformed {keyword:?}: {value}"));
        }
        inner.into_iter().try_for_each(|schema| check_keywords(root, schema))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn problem(schema: &Value, args: &Value) -> Option<String> {
        check(&parse(&schema.to_string()).unwrap(), args).err()
    }

    #[test]
    fn a_mismatch_names_the_field_and_what_it_must_be() {
        let schema = json!({
            "type": "object",
            "required": ["label"],
            "additionalProperties": false,
            "properties": {
                "label": {"type": "string", "minLength": 1, "maxLength": 3},
                "limit": {"type": ["integer", "null"], "minimum": 0, "exclusiveMaximum": 10},
                "mode": {"oneOf": [{"const": "pack"}, {"enum": ["spread", 1]}]},
                "either": {"oneOf": [{"type": "number"}, {"type": "integer"}]},
                "pools": {"items": {"anyOf": [{"$ref": "#/$defs/pool"}, {"type": "null"}]}, "maxItems": 2},
                "pair": {"prefixItems": [{"type": "string"}], "items": {"type": "number"}, "uniqueItems": true},
                "prices": {"additionalProperties": {"allOf": [{"type": "number"}, {"exclusiveMinimum": 0}]}},
            },
            "$defs": {"pool": {"type": "object", "properties": {"size": {"type": "integer"}}}},
        });
        let cases = [
            (
                json!({"limit": null, "mode": 1.0, "pools": [null, {"size": 2.0}], "pair": ["a", 1], "either": 0.5}),
                None,
            ),
            (json!({"label": 3}), Some("label is 3: must be a string")),
            (json!({"label": ""}), Some(r#"label is "": must have at least 1 character(s)"#)),
            (json!({"label": "\u{e9}\u{e9}\u{e9}"}), None),
            (json!({"limt": 1}), Some(r#"limt: no such argument; did you mean "limit"?"#)),
            (json!({"limit": 1.5}), Some("limit is 1.5: must be a whole number or null")),
            (json!({"limit": -1}), Some("limit is -1: must be at least 0")),
            (json!({"limit": 10}), Some("limit is 10: must be less than 10")),
            (json!({"mode": "x"}), Some(r#"mode is "x": must be "pack", or must be one of ["spread",1]"#)),
            (json!({"either": 1}), Some("either is 1: fits more than one of the forms that are allowed")),
            (json!({"pools": [{"size": "2"}]}), Some(r#"pools[0].size is "2": must be a whole number"#)),
            (json!({"pools": [null, null, null]}), Some("pools: must have at most 2 item(s)")),
            (json!({"pair": ["a", "b"]}), Some(r#"pair[1] is "b": must be a number"#)),
            (json!({"pair": ["a", 1, 1]}), Some("pair: must not hold 1 twice")),
            (json!({"prices": {"large": 0}}), Some("prices.large is 0: must be more than 0")),
        ];
        for (mut args, expected) in cases {
            args.as_object_mut().unwrap().entry("label").or_insert("a".into());
            assert_eq!(problem(&schema, &args).as_deref(), expected, "{args}");
        }
        assert_eq!(problem(&schema, &json!({})).as_deref(), Some("label: is required"));
    }

    #[test]
    fn every_wrong_argument_is_named_up_to_a_limit() {
        let properties = json!({"limit": {"type": "integer"}, "pools": {"items": {"type": "string"}}});
        let schema = json!({"required": ["label"], "additionalProperties": false, "properties": properties});
        let all = "limit is true: must be a whole number; also other: no such argument; \
            also pools[0] is 1: must be a string; also pools[2] is 3: must be a string; also label: is required";
        assert_eq!(problem(&schema, &json!({"limit": true, "other": 1, "pools": [1, "b", 3]})).as_deref(), Some(all));
        let many = problem(&schema, &json!({"pools": vec![1; 1000]})).unwrap();
        assert_eq!(many.matches("must be a string").count(), 16);
    }

    #[test]
    fn a_schema_that_cannot_be_enforced_is_refused() {
        let cases = [
            (json!({"properties": {"a": {"pattern": "^a"}}}), r#"has the keyword "pattern""#),
            (json!({"$ref": "https://example.com/schema"}), r#"has a malformed "$ref""#),
            (json!({"$ref": "#/default", "default": {"not": {}}}), r#"has a malformed "$ref""#),
            (json!({"type": "text"}), r#"has a malformed "type""#),
            (json!({"items": 3}), "has 3 in place of a schema"),
        ];
        for (schema, expected) in cases {
            let error = parse(&schema.to_string()).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn only_short_names_are_compared_for_a_hint() {
        let name = "a".repeat(100);
        let schema = json!({"additionalProperties": false, "properties": {&name: true}});
        assert!(problem(&schema, &json!({&name[1..]: 1})).unwrap().ends_with("a: no such argument"));
    }

    #[test]
    fn a_schema_that_never_ends_or_doubles_at_each_level_is_given_up_on() {
        let level = |depth: usize| {
            let next = json!({"$ref": format!("#/$defs/{}", depth + 1)});
            (depth.to_string(), if depth < 25 { json!({"anyOf": [next, next]}) } else { json!(false) })
        };
        let doubling = json!({"$ref": "#/$defs/0", "$defs": Value::from_iter((0..=25).map(level))});
        for schema in [json!({"$ref": "#"}), json!({"anyOf": [{"$ref": "#"}, true]}), doubling] {
            assert_eq!(
                problem(&schema, &json!({})).as_deref(),
                Some("checking them against its schema takes too many steps")
            );
        }
    }
}
