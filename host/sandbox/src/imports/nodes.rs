//! The resource `nodes`. A handle is an index into the call's table of node sets.

use wasched_cluster::View;

use super::bindings::cluster::HostNodesWithStore;
use super::bindings::wit;
use super::dispatch::host_functions;
use super::objects::hand_out;
use super::types::{Nodes, Objects, Pod, PodQuery};
use crate::host_state::HostState;

host_functions!(
    impl HostNodesWithStore for Contract {
        fn all(view: &mut View, state: &mut HostState) -> Result<Nodes> {
            Ok(Nodes::new_own(state.handles.nodes.insert(view.all(), 0)))
        }

        fn len(view: &mut View, state: &mut HostState, nodes: Nodes) -> Result<u32> {
            Ok(view.node_count(state.handles.nodes.get(nodes.rep())?))
        }

        fn select(view: &mut View, state: &mut HostState, nodes: Nodes, rows: Vec<u32>) -> Result<Nodes> {
            let selected = view.select_nodes(state.handles.nodes.get(nodes.rep())?, &rows)?;
            Ok(Nodes::new_own(state.handles.nodes.insert(selected, size_of_val(rows.as_slice()))))
        }

        fn positions(view: &mut View, state: &mut HostState, nodes: Nodes) -> Result<Vec<u32>> {
            view.positions(state.handles.nodes.get(nodes.rep())?)
        }

        fn names(view: &mut View, state: &mut HostState, nodes: Nodes) -> Result<Vec<String>> {
            view.names(state.handles.nodes.get(nodes.rep())?)
        }

        fn named(view: &mut View, state: &mut HostState, nodes: Nodes, names: Vec<String>) -> Result<Vec<u32>> {
            view.named(state.handles.nodes.get(nodes.rep())?, &names)
        }

        fn label(view: &mut View, state: &mut HostState, nodes: Nodes, key: String) -> Result<wit::TextColumn> {
            view.node_label(state.handles.nodes.get(nodes.rep())?, &key).map(Into::into)
        }

        fn domains(view: &mut View, state: &mut HostState, nodes: Nodes, key: String) -> Result<Vec<u32>> {
            view.domains(state.handles.nodes.get(nodes.rep())?, &key)
        }

        fn selected_by(view: &mut View, state: &mut HostState, nodes: Nodes, objects: Objects, pointer: String) -> Result<wit::Selections> {
            view.selected_by(state.handles.nodes.get(nodes.rep())?, state.handles.objects.get(objects.rep())?, &pointer).map(Into::into)
        }

        fn annotation(view: &mut View, state: &mut HostState, nodes: Nodes, key: String) -> Result<wit::TextColumn> {
            view.node_annotation(state.handles.nodes.get(nodes.rep())?, &key).map(Into::into)
        }

        fn field(view: &mut View, state: &mut HostState, nodes: Nodes, pointer: String) -> Result<wit::TextColumn> {
            view.node_field(state.handles.nodes.get(nodes.rep())?, &pointer).map(Into::into)
        }

        fn quantity(view: &mut View, state: &mut HostState, nodes: Nodes, pointer: String) -> Result<Vec<Option<i64>>> {
            view.node_quantity(state.handles.nodes.get(nodes.rep())?, &pointer)
        }

        fn taints(view: &mut View, state: &mut HostState, nodes: Nodes) -> Result<wit::TaintColumn> {
            view.taints(state.handles.nodes.get(nodes.rep())?).map(Into::into)
        }

        fn allocatable(view: &mut View, state: &mut HostState, nodes: Nodes, resource: String) -> Result<Vec<i64>> {
            view.allocatable(state.handles.nodes.get(nodes.rep())?, &resource)
        }

        fn requested(view: &mut View, state: &mut HostState, nodes: Nodes, resource: String) -> Result<Vec<i64>> {
            view.requested(state.handles.nodes.get(nodes.rep())?, &resource, 0)
        }

        fn requested_or(view: &mut View, state: &mut HostState, nodes: Nodes, resource: String, fallback: i64) -> Result<Vec<i64>> {
            view.requested(state.handles.nodes.get(nodes.rep())?, &resource, fallback)
        }

        fn image(view: &mut View, state: &mut HostState, nodes: Nodes, name: String) -> Result<Vec<(u32, i64)>> {
            view.image(state.handles.nodes.get(nodes.rep())?, &name)
        }

        fn count_pods(view: &mut View, state: &mut HostState, nodes: Nodes, query: PodQuery) -> Result<Vec<u32>> {
            view.count_pods(state.handles.nodes.get(nodes.rep())?, state.handles.queries.get(query.rep())?)
        }

        fn terms_selecting(view: &mut View, state: &mut HostState, nodes: Nodes, _pod: Pod, kind: wit::AffinityKind) -> Result<Vec<wit::TermGroup>> {
            let groups = view.terms_selecting(state.handles.nodes.get(nodes.rep())?, kind.into())?;
            Ok(groups.into_iter().map(Into::into).collect())
        }

        fn capacity(view: &mut View, state: &mut HostState, nodes: Nodes) -> Result<Vec<u32>> {
            view.capacity(state.handles.nodes.get(nodes.rep())?)
        }

        fn residents(view: &mut View, state: &mut HostState, nodes: Nodes, query: PodQuery) -> Result<Objects> {
            let found = view.residents(state.handles.nodes.get(nodes.rep())?, state.handles.queries.get(query.rep())?)?;
            Ok(hand_out(state, found))
        }

        fn claims(view: &mut View, state: &mut HostState, nodes: Nodes) -> Result<Objects> {
            let found = view.claims(state.handles.nodes.get(nodes.rep())?)?;
            Ok(hand_out(state, found))
        }

        fn related(view: &mut View, state: &mut HostState, nodes: Nodes, kind: String, node_name: String) -> Result<Objects> {
            let found = view.related(state.handles.nodes.get(nodes.rep())?, &kind, &node_name)?;
            Ok(hand_out(state, found))
        }

        fn field_json(view: &mut View, state: &mut HostState, nodes: Nodes, pointer: String) -> Result<wit::TextColumn> {
            view.node_field_json(state.handles.nodes.get(nodes.rep())?, &pointer).map(Into::into)
        }

        fn total_pods(view: &mut View, state: &mut HostState, nodes: Nodes, query: PodQuery) -> Result<u32> {
            view.total_pods(state.handles.nodes.get(nodes.rep())?, state.handles.queries.get(query.rep())?)
        }

        fn total_pods_by(view: &mut View, state: &mut HostState, nodes: Nodes, query: PodQuery, key: String) -> Result<Vec<(String, u32)>> {
            view.total_pods_by(state.handles.nodes.get(nodes.rep())?, state.handles.queries.get(query.rep())?, &key)
        }

        fn total_request(view: &mut View, state: &mut HostState, nodes: Nodes, query: PodQuery, resource: String) -> Result<i64> {
            view.total_request(state.handles.nodes.get(nodes.rep())?, state.handles.queries.get(query.rep())?, &resource)
        }

        fn local_slices(view: &mut View, state: &mut HostState, nodes: Nodes) -> Result<Objects> {
            let found = view.local_slices(state.handles.nodes.get(nodes.rep())?)?;
            Ok(hand_out(state, found))
        }

        fn local_claims(view: &mut View, state: &mut HostState, nodes: Nodes) -> Result<Objects> {
            let found = view.local_claims(state.handles.nodes.get(nodes.rep())?)?;
            Ok(hand_out(state, found))
        }

        fn released_claims(view: &mut View, state: &mut HostState, nodes: Nodes) -> Result<Objects> {
            let found = view.released_claims(state.handles.nodes.get(nodes.rep())?)?;
            Ok(hand_out(state, found))
        }

        fn published(view: &mut View, state: &mut HostState, nodes: Nodes, key: String) -> Result<wit::TextColumn> {
            view.published(state.handles.nodes.get(nodes.rep())?, &key).map(Into::into)
        }

        #[delivery(Free)]
        fn drop(_: &mut View, state: &mut HostState, nodes: Nodes) -> Result<()> {
            state.handles.nodes.remove(nodes.rep());
            Ok(())
        }
    }
);
