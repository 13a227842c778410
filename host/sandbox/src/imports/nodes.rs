//! The resource `nodes`. A handle is an index into the call's table of node sets.

use wasched_cluster::{NodeSet, ReadError, View};
use wasmtime::Result;

use super::bindings::cluster::HostNodesWithStore;
use super::bindings::{Contract, Store, wit};
use super::meter::metered;
use super::objects::new_objects;
use super::size::Size;
use super::types::{Nodes, Objects, Pod, PodQuery};
use crate::call::Call;

impl HostNodesWithStore<Call> for Contract {
    fn all(store: Store) -> Result<Nodes> {
        metered(store, 0, |call| Ok(Nodes::new_own(call.nodes.insert(call.view.all(), 0))))
    }

    fn len(store: Store, nodes: Nodes) -> Result<u32> {
        read(store, nodes, 0, |view, nodes| Ok(view.node_count(nodes)))
    }

    fn select(store: Store, nodes: Nodes, rows: Vec<u32>) -> Result<Nodes> {
        metered(store, nodes.size() + rows.size(), |call| {
            let selected = call.view.select_nodes(call.nodes.get(nodes.rep())?, &rows)?;
            Ok(Nodes::new_own(call.nodes.insert(selected, size_of_val(rows.as_slice()))))
        })
    }

    fn positions(store: Store, nodes: Nodes) -> Result<Vec<u32>> {
        read(store, nodes, 0, View::positions)
    }

    fn names(store: Store, nodes: Nodes) -> Result<Vec<String>> {
        read(store, nodes, 0, View::names)
    }

    fn named(store: Store, nodes: Nodes, names: Vec<String>) -> Result<Vec<u32>> {
        read(store, nodes, names.size(), |view, nodes| view.named(nodes, &names))
    }

    fn label(store: Store, nodes: Nodes, key: String) -> Result<wit::TextColumn> {
        read(store, nodes, key.size(), |view, nodes| view.node_label(nodes, &key).map(Into::into))
    }

    fn domains(store: Store, nodes: Nodes, key: String) -> Result<Vec<u32>> {
        read(store, nodes, key.size(), |view, nodes| view.domains(nodes, &key))
    }

    fn selected_by(store: Store, nodes: Nodes, objects: Objects, pointer: String) -> Result<wit::Selections> {
        metered(store, nodes.size() + objects.size() + pointer.size(), |call| {
            let nodes = call.nodes.get(nodes.rep())?;
            let objects = call.objects.get(objects.rep())?;
            call.view.selected_by(nodes, objects, &pointer).map(Into::into)
        })
    }

    fn annotation(store: Store, nodes: Nodes, key: String) -> Result<wit::TextColumn> {
        read(store, nodes, key.size(), |view, nodes| view.node_annotation(nodes, &key).map(Into::into))
    }

    fn field(store: Store, nodes: Nodes, pointer: String) -> Result<wit::TextColumn> {
        read(store, nodes, pointer.size(), |view, nodes| view.node_field(nodes, &pointer).map(Into::into))
    }

    fn quantity(store: Store, nodes: Nodes, pointer: String) -> Result<Vec<Option<i64>>> {
        read(store, nodes, pointer.size(), |view, nodes| view.node_quantity(nodes, &pointer))
    }

    fn taints(store: Store, nodes: Nodes) -> Result<wit::TaintColumn> {
        read(store, nodes, 0, |view, nodes| view.taints(nodes).map(Into::into))
    }

    fn allocatable(store: Store, nodes: Nodes, resource: String) -> Result<Vec<i64>> {
        read(store, nodes, resource.size(), |view, nodes| view.allocatable(nodes, &resource))
    }

    fn requested(store: Store, nodes: Nodes, resource: String) -> Result<Vec<i64>> {
        read(store, nodes, resource.size(), |view, nodes| view.requested(nodes, &resource, 0))
    }

    fn requested_or(store: Store, nodes: Nodes, resource: String, fallback: i64) -> Result<Vec<i64>> {
        read(store, nodes, resource.size() + fallback.size(), |view, nodes| view.requested(nodes, &resource, fallback))
    }

    fn image(store: Store, nodes: Nodes, name: String) -> Result<Vec<(u32, i64)>> {
        read(store, nodes, name.size(), |view, nodes| view.image(nodes, &name))
    }

    fn count_pods(store: Store, nodes: Nodes, query: PodQuery) -> Result<Vec<u32>> {
        metered(store, nodes.size() + query.size(), |call| {
            call.view.count_pods(call.nodes.get(nodes.rep())?, call.queries.get(query.rep())?)
        })
    }

    fn terms_selecting(store: Store, nodes: Nodes, pod: Pod, kind: wit::AffinityKind) -> Result<Vec<wit::TermGroup>> {
        read(store, nodes, pod.size() + kind.size(), |view, nodes| {
            let groups = view.terms_selecting(nodes, kind.into())?;
            Ok(groups.into_iter().map(Into::into).collect())
        })
    }

    fn capacity(store: Store, nodes: Nodes) -> Result<Vec<u32>> {
        read(store, nodes, 0, View::capacity)
    }

    fn residents(store: Store, nodes: Nodes, query: PodQuery) -> Result<Objects> {
        new_objects(store, nodes.size() + query.size(), |call| {
            call.view.residents(call.nodes.get(nodes.rep())?, call.queries.get(query.rep())?)
        })
    }

    fn claims(store: Store, nodes: Nodes) -> Result<Objects> {
        new_objects(store, nodes.size(), |call| call.view.claims(call.nodes.get(nodes.rep())?))
    }

    fn related(store: Store, nodes: Nodes, kind: String, node_name: String) -> Result<Objects> {
        new_objects(store, nodes.size() + kind.size() + node_name.size(), |call| {
            call.view.related(call.nodes.get(nodes.rep())?, &kind, &node_name)
        })
    }

    fn drop(mut store: Store, nodes: Nodes) -> Result<()> {
        store.data_mut().nodes.remove(nodes.rep());
        Ok(())
    }
}

/// Runs a metered read of the nodes behind a handle. `other_argument_size` covers every argument but that handle.
fn read<R>(
    store: Store,
    nodes: Nodes,
    other_argument_size: usize,
    body: impl FnOnce(&mut View<'static>, &NodeSet) -> Result<R, ReadError>,
) -> Result<R> {
    metered(store, nodes.size() + other_argument_size, |call| body(&mut call.view, call.nodes.get(nodes.rep())?))
}
