//! A plugin's description of itself, and the checks of a policy's grants and arguments against it.

use std::collections::BTreeSet;

use serde_json::Value;
use wasched_cluster::Access;

use crate::contract::Hook;
use crate::failure::FailureKind;
use crate::schema;
use crate::text::line;

/// The answer of `describe`. All of it is empty for a component that lacks that hook.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    /// The plugin's own name, which need not be its policy's.
    pub name: Option<String>,
    /// The plugin's version.
    pub version: Option<String>,
    /// A JSON Schema of the plugin's arguments.
    pub arguments: Option<Value>,
    /// The kinds that the plugin reads.
    pub kinds: BTreeSet<String>,
    /// The node fields that the plugin reads, as JSON Pointers.
    pub node_fields: BTreeSet<String>,
    /// The extended resources that the plugin's `filter` accounts for, so that nodes need not offer them.
    pub accounts_for: BTreeSet<String>,
    /// The hooks that the plugin exports but that do not apply with its arguments.
    pub omitted_hooks: BTreeSet<Hook>,
    /// The keys under which the plugin's `filter` publishes per-node values for other policies.
    pub publishes: BTreeSet<String>,
    /// The published keys that the plugin reads.
    pub needs_published: BTreeSet<String>,
}

impl Description {
    pub(crate) fn check_grants(&self, access: &Access) -> Result<(), FailureKind> {
        if let Some(kinds) = listed(self.kinds.iter().filter(|kind| access.check_kind(kind).is_err())) {
            return Err(FailureKind::NeedsKind(kinds));
        }
        if let Some(keys) = listed(self.needs_published.iter()).filter(|_| access.namespace.is_some()) {
            let why =
                format!("it needs what is published as {keys}, which tells of other namespaces; a tenant's may not");
            return Err(FailureKind::Violation(why));
        }
        let refused = listed(self.node_fields.iter().filter(|pointer| access.check_node_pointer(pointer).is_err()));
        refused.map_or(Ok(()), |pointers| Err(FailureKind::NeedsNodeField(pointers)))
    }

    pub(crate) fn check_arguments(&self, args: &str) -> Result<(), FailureKind> {
        let Some(schema) = &self.arguments else { return Ok(()) };
        let args = serde_json::from_str(args).map_err(|error| error.to_string());
        args.and_then(|args| schema::check(schema, &args)).map_err(|why| FailureKind::Arguments(line(&why)))
    }
}

/// The names in one line, if there are any.
fn listed<'a>(names: impl Iterator<Item = &'a String>) -> Option<String> {
    let names: Vec<&str> = names.map(String::as_str).collect();
    (!names.is_empty()).then(|| line(&names.join(", ")))
}
