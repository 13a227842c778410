//! Helpers that read and validate a plugin's arguments as kube-scheduler does.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

/// For `deserialize_with`: null means the same as leaving the field out. Tell the schema so too, with
/// `#[schemars(with = "Option<…>")]`.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(field: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(field)?.unwrap_or_default())
}

/// The type of `apiVersion` and `kind`, which a configuration may state in any plugin's arguments.
pub type TypeMeta = Option<Ignored>;

/// Any value, which is not kept.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Ignored(IgnoredAny);

impl JsonSchema for Ignored {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Ignored".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        true.into()
    }
}

/// Declares a policy that has no arguments of its own.
#[macro_export]
macro_rules! policy_without_arguments {
    ($name:ident) => {
        /// The policy, which has no arguments.
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            #[serde(rename = "apiVersion")]
            _api_version: $crate::args::TypeMeta,
            #[serde(rename = "kind")]
            _kind: $crate::args::TypeMeta,
        }
    };
}

/// Collects every problem with a plugin's arguments, so that one error reports them all.
#[derive(Default)]
pub struct Problems(Vec<String>);

impl Problems {
    /// Notes a problem, given as `field: what is wrong`, unless `holds`.
    pub fn check(&mut self, holds: bool, problem: impl FnOnce() -> String) {
        if !holds {
            self.0.push(problem());
        }
    }

    /// An error with every problem, if there was any.
    pub fn finish(self) -> wasched_sdk::Result {
        if self.0.is_empty() { Ok(()) } else { Err(self.0.join("; ").into()) }
    }
}
