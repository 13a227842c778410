//! The resource `description`, through which `describe` answers.

use wasched_cluster::syntax::is_label_key;
use wasched_cluster::{ReadError, View};
use wasmtime::component::Resource;

use super::bindings::describer_types::{self, HostDescriptionWithStore};
use super::dispatch::host_functions;
use crate::contract::Hook;
use crate::description::Description;
use crate::host_state::HostState;
use crate::schema;
use crate::text::line;

type Out = Resource<describer_types::Description>;

const MAX_ENTRIES: usize = 256;
/// Parsing and checking a byte of a schema takes about as long as this many instructions.
const SCHEMA_FUEL_PER_BYTE: usize = 64;

host_functions!(
    impl HostDescriptionWithStore for Contract {
        fn name(_: &mut View, state: &mut HostState, _out: Out, name: String) -> Result<()> {
            description(state)?.name = Some(line(&name));
            Ok(())
        }

        fn version(_: &mut View, state: &mut HostState, _out: Out, version: String) -> Result<()> {
            description(state)?.version = Some(line(&version));
            Ok(())
        }

        fn arguments(view: &mut View, state: &mut HostState, _out: Out, text: String) -> Result<()> {
            view.spend(SCHEMA_FUEL_PER_BYTE * text.len())?;
            description(state)?.arguments = Some(schema::parse(&text)?);
            Ok(())
        }

        fn needs_kind(_: &mut View, state: &mut HostState, _out: Out, kind: String) -> Result<()> {
            add(&mut description(state)?.kinds, &kind)
        }

        fn needs_node_field(_: &mut View, state: &mut HostState, _out: Out, pointer: String) -> Result<()> {
            if !pointer.starts_with('/') {
                return Err(format!("the node field that it needs, {pointer:?}, is not a JSON Pointer").into());
            }
            add(&mut description(state)?.node_fields, &pointer)
        }

        fn accounts_for(_: &mut View, state: &mut HostState, _out: Out, resource: String) -> Result<()> {
            let is_extended = resource.split_once('/').is_some_and(|(domain, _)| !domain.ends_with("kubernetes.io"));
            if !is_extended || !is_label_key(&resource) {
                return Err(format!("it accounts for {resource:?}, which is not an extended resource").into());
            }
            add(&mut description(state)?.accounts_for, &resource)
        }

        fn omit_hook(_: &mut View, state: &mut HostState, _out: Out, name: String) -> Result<()> {
            let hook = Hook::OF_PLACEMENT.into_iter().find(|hook| hook.name() == name);
            let hook = hook.ok_or_else(|| format!("it omits {name:?}, which is not `filter`, `score`, `reserve`, `assign` or `propose`"))?;
            description(state)?.omitted_hooks.insert(hook);
            Ok(())
        }

        fn publishes(_: &mut View, state: &mut HostState, _out: Out, key: String) -> Result<()> {
            add(&mut description(state)?.publishes, &key)
        }

        fn needs_published(_: &mut View, state: &mut HostState, _out: Out, key: String) -> Result<()> {
            add(&mut description(state)?.needs_published, &key)
        }

        #[delivery(Free)]
        fn drop(_: &mut View, _: &mut HostState, _out: Out) -> Result<()> {
            Ok(())
        }
    }
);

fn description(state: &mut HostState) -> Result<&mut Description, ReadError> {
    Ok(state.description.as_mut().ok_or_else(|| "it described itself outside `describe`".to_owned())?)
}

fn add(entries: &mut std::collections::BTreeSet<String>, entry: &str) -> Result<(), ReadError> {
    entries.insert(line(entry));
    if entries.len() > MAX_ENTRIES {
        return Err(format!("its description lists more than {MAX_ENTRIES} kinds, fields, resources or keys").into());
    }
    Ok(())
}
