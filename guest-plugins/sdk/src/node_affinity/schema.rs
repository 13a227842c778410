//! Schemas of the types that can stand in a policy's arguments. Each allows what its `Deserialize` reads.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::{LazyErrorNodeSelector, NodeSelector, PreferredSchedulingTerms};
use crate::{NodeSelectorTerm, PreferredNodeTerm, Requirement};

impl JsonSchema for Requirement {
    fn schema_name() -> Cow<'static, str> {
        "Requirement".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = object([
            ("key", generator.subschema_for::<String>()),
            ("operator", generator.subschema_for::<String>()),
            ("values", generator.subschema_for::<Option<Vec<String>>>()),
        ]);
        schema.insert("required".into(), ["key", "operator"].into());
        schema
    }
}

impl JsonSchema for NodeSelectorTerm {
    fn schema_name() -> Cow<'static, str> {
        "NodeSelectorTerm".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let requirements = generator.subschema_for::<Option<Vec<Requirement>>>();
        object([("matchExpressions", requirements.clone()), ("matchFields", requirements)])
    }
}

impl JsonSchema for PreferredNodeTerm {
    fn schema_name() -> Cow<'static, str> {
        "PreferredSchedulingTerm".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        object([
            ("weight", generator.subschema_for::<Option<i32>>()),
            ("preference", generator.subschema_for::<Option<NodeSelectorTerm>>()),
        ])
    }
}

impl JsonSchema for NodeSelector {
    fn schema_name() -> Cow<'static, str> {
        "NodeSelector".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        object([("nodeSelectorTerms", generator.subschema_for::<Option<Vec<NodeSelectorTerm>>>())])
    }
}

impl JsonSchema for LazyErrorNodeSelector {
    fn schema_name() -> Cow<'static, str> {
        NodeSelector::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        NodeSelector::json_schema(generator)
    }
}

impl JsonSchema for PreferredSchedulingTerms {
    fn schema_name() -> Cow<'static, str> {
        "PreferredSchedulingTerms".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Vec::<PreferredNodeTerm>::json_schema(generator)
    }
}

/// An object with these properties and no others.
fn object<const N: usize>(properties: [(&str, Schema); N]) -> Schema {
    let mut schema = json_schema!({"type": "object", "additionalProperties": false});
    schema.insert("properties".into(), properties.into_iter().collect());
    schema
}
