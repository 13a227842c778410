//! Shows the JSON Schema of a plugin's arguments as a table. `-o json` prints the whole schema.

use serde_json::Value;

use crate::output::Table;

/// How deep nested types are spelt out. The limit also ends the recursion in a schema that refers to itself.
const MAX_DEPTH: usize = 3;
/// A longer list of alternatives is cut.
const MAX_ALTERNATIVES: usize = 12;

/// Returns a table with a row for each argument, or `None` if the schema names no arguments.
pub fn schema_table(schema: &Value) -> Option<Table> {
    let properties = schema["properties"].as_object().filter(|properties| !properties.is_empty())?;
    let mut table = Table::new(["ARGUMENT", "TYPE", "DEFAULT", "DESCRIPTION"]);
    for (name, property) in properties {
        let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&Value::from(&**name)));
        let default = match &property["default"] {
            _ if is_required => "required".to_owned(),
            Value::Null => "-".to_owned(),
            default => default.to_string(),
        };
        let description = property["description"].as_str().unwrap_or_default();
        let one_line = description.split_whitespace().collect::<Vec<_>>().join(" ");
        table.row([name.clone(), type_name(schema, property, 0), default, one_line]);
    }
    Some(table)
}

fn type_name(root: &Value, schema: &Value, depth: usize) -> String {
    if depth > MAX_DEPTH {
        return "...".into();
    }
    let inner = |schema: &Value| type_name(root, schema, depth + 1);
    if let Some(target) = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?)) {
        return inner(target);
    }
    let simple = |name: &Value| match name.as_str().unwrap_or_default() {
        "array" if schema["items"].is_object() => format!("list of {}", inner(&schema["items"])),
        "array" => "list".to_owned(),
        "object" if schema["additionalProperties"].is_object() => {
            format!("map of {}", inner(&schema["additionalProperties"]))
        }
        "object" => "map".to_owned(),
        name => name.to_owned(),
    };
    let listed = |keyword: &str| schema[keyword].as_array().map(|list| list.iter().take(MAX_ALTERNATIVES));
    let mut names: Vec<String> = if let Some(values) = listed("enum") {
        values.map(Value::to_string).collect()
    } else if let Some(value) = schema.get("const") {
        vec![value.to_string()]
    } else if let Some(forms) = listed("anyOf").or(listed("oneOf")) {
        forms.map(inner).collect()
    } else if let Some(types) = listed("type") {
        types.map(simple).collect()
    } else {
        Vec::from_iter(schema.get("type").map(simple))
    };
    let is_cut = |keyword: &str| schema[keyword].as_array().is_some_and(|list| list.len() > MAX_ALTERNATIVES);
    if ["enum", "anyOf", "oneOf"].into_iter().any(is_cut) {
        names.push("...".into());
    }
    // Null only says that the argument may be left out.
    if names.len() > 1 {
        names.retain(|name| name != "null");
    }
    if names.is_empty() { "any".into() } else { names.join(" | ") }
}
