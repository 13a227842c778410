//! The resource `nodes`. A handle is an index into the call's table of node sets.

use wasched_cluster::View;

use super::bindings::cluster::HostNodesWithStore;
use super::bindings::wit;
use super::dispatch::host_functions;
use super::objects::hand_out;
use super::types::{Nodes, Objects, Pod, PodQuery};
use crate::holdings::Holdings;

host_functions!(
    impl HostNodesWithStore for Contract {
        fn all(view: &mut View, held: &mut Holdings) -> Result<Nodes> {
            Ok(Nodes::new_own(held.handles.nodes.insert(view.all(), 0)))
        }

        fn len(view: &mut View, held: &mut Holdings, nodes: Nodes) -> Result<u32> {
            Ok(view.node_count(held.handles.nodes.get(nodes.rep())?))
        }

        fn select(view: &mut View, held: &mut Holdings, nodes: Nodes, rows: Vec<u32>) -> Result<Nodes> {
            let selected = view.select_nodes(held.handles.nodes.get(nodes.rep())?, &rows)?;
            Ok(Nodes::new_own(held.handles.nodes.insert(selected, size_of_val(rows.as_slice()))))
        }

        fn positions(view: &mut View, held: &mut Holdings, nodes: Nodes) -> Result<Vec<u32>> {
            view.positions(held.handles.nodes.get(nodes.rep())?)
        }

        fn names(view: &mut View, held: &mut Holdings, nodes: Nodes) -> Result<Vec<String>> {
            view.names(held.handles.nodes.get(nodes.rep())?)
        }

        fn named(view: &mut View, held: &mut Holdings, nodes: Nodes, names: Vec<String>) -> Result<Vec<u32>> {
            view.named(held.handles.nodes.get(nodes.rep())?, &names)
        }

        fn label(view: &mut View, held: &mut Holdings, nodes: Nodes, key: String) -> Result<wit::TextColumn> {
            view.node_label(held.handles.nodes.get(nodes.rep())?, &key).map(Into::into)
        }

        fn domains(view: &mut View, held: &mut Holdings, nodes: Nodes, key: String) -> Result<Vec<u32>> {
            view.domains(held.handles.nodes.get(nodes.rep())?, &key)
        }

        fn selected_by(view: &mut View, held: &mut Holdings, nodes: Nodes, objects: Objects, pointer: String) -> Result<wit::Selections> {
            view.selected_by(held.handles.nodes.get(nodes.rep())?, held.handles.objects.get(objects.rep())?, &pointer).map(Into::into)
        }

        fn annotation(view: &mut View, held: &mut Holdings, nodes: Nodes, key: String) -> Result<wit::TextColumn> {
            view.node_annotation(held.handles.nodes.get(nodes.rep())?, &key).map(Into::into)
        }

        fn field(view: &mut View, held: &mut Holdings, nodes: Nodes, pointer: String) -> Result<wit::TextColumn> {
            view.node_field(held.handles.nodes.get(nodes.rep())?, &pointer).map(Into::into)
        }

        fn quantity(view: &mut View, held: &mut Holdings, nodes: Nodes, pointer: String) -> Result<Vec<Option<i64>>> {
            view.node_quantity(held.handles.nodes.get(nodes.rep())?, &pointer)
        }

        fn taints(view: &mut View, held: &mut Holdings, nodes: Nodes) -> Result<wit::TaintColumn> {
            view.taints(held.handles.nodes.get(nodes.rep())?).map(Into::into)
        }

        fn allocatable(view: &mut View, held: &mut Holdings, nodes: Nodes, resource: String) -> Result<Vec<i64>> {
            view.allocatable(held.handles.nodes.get(nodes.rep())?, &resource)
        }

        fn requested(view: &mut View, held: &mut Holdings, nodes: Nodes, resource: String) -> Result<Vec<i64>> {
            view.requested(held.handles.nodes.get(nodes.rep())?, &resource, 0)
        }

        fn requested_or(view: &mut View, held: &mut Holdings, nodes: Nodes, resource: String, fallback: i64) -> Result<Vec<i64>> {
            view.requested(held.handles.nodes.get(nodes.rep())?, &resource, fallback)
        }

        fn image(view: &mut View, held: &mut Holdings, nodes: Nodes, name: String) -> Result<Vec<(u32, i64)>> {
            view.image(held.handles.nodes.get(nodes.rep())?, &name)
        }

        fn count_pods(view: &mut View, held: &mut Holdings, nodes: Nodes, query: PodQuery) -> Result<Vec<u32>> {
            view.count_pods(held.handles.nodes.get(nodes.rep())?, held.handles.queries.get(query.rep())?)
        }

        fn terms_selecting(view: &mut View, held: &mut Holdings, nodes: Nodes, _pod: Pod, kind: wit::AffinityKind) -> Result<Vec<wit::TermGroup>> {
            let groups = view.terms_selecting(held.handles.nodes.get(nodes.rep())?, kind.into())?;
            Ok(groups.into_iter().map(Into::into).collect())
        }

        fn capacity(view: &mut View, held: &mut Holdings, nodes: Nodes) -> Result<Vec<u32>> {
            view.capacity(held.handles.nodes.get(nodes.rep())?)
        }

        fn residents(view: &mut View, held: &mut Holdings, nodes: Nodes, query: PodQuery) -> Result<Objects> {
            let found = view.residents(held.handles.nodes.get(nodes.rep())?, held.handles.queries.get(query.rep())?)?;
            Ok(hand_out(held, found))
        }

        fn claims(view: &mut View, held: &mut Holdings, nodes: Nodes) -> Result<Objects> {
            let found = view.claims(held.handles.nodes.get(nodes.rep())?)?;
            Ok(hand_out(held, found))
        }

        fn related(view: &mut View, held: &mut Holdings, nodes: Nodes, kind: String, node_name: String) -> Result<Objects> {
            let found = view.related(held.handles.nodes.get(nodes.rep())?, &kind, &node_name)?;
            Ok(hand_out(held, found))
        }

        fn field_json(view: &mut View, held: &mut Holdings, nodes: Nodes, pointer: String) -> Result<wit::TextColumn> {
            view.node_field_json(held.handles.nodes.get(nodes.rep())?, &pointer).map(Into::into)
        }

        fn total_pods(view: &mut View, held: &mut Holdings, nodes: Nodes, query: PodQuery) -> Result<u32> {
            view.total_pods(held.handles.nodes.get(nodes.rep())?, held.handles.queries.get(query.rep())?)
        }

        fn total_pods_by(view: &mut View, held: &mut Holdings, nodes: Nodes, query: PodQuery, key: String) -> Result<Vec<(String, u32)>> {
            view.total_pods_by(held.handles.nodes.get(nodes.rep())?, held.handles.queries.get(query.rep())?, &key)
        }

        fn total_request(view: &mut View, held: &mut Holdings, nodes: Nodes, query: PodQuery, resource: String) -> Result<i64> {
            view.total_request(held.handles.nodes.get(nodes.rep())?, held.handles.queries.get(query.rep())?, &resource)
        }

        fn local_slices(view: &mut View, held: &mut Holdings, nodes: Nodes) -> Result<Objects> {
            let found = view.local_slices(held.handles.nodes.get(nodes.rep())?)?;
            Ok(hand_out(held, found))
        }

        fn local_claims(view: &mut View, held: &mut Holdings, nodes: Nodes) -> Result<Objects> {
            let found = view.local_claims(held.handles.nodes.get(nodes.rep())?)?;
            Ok(hand_out(held, found))
        }

        fn released_claims(view: &mut View, held: &mut Holdings, nodes: Nodes) -> Result<Objects> {
            let found = view.released_claims(held.handles.nodes.get(nodes.rep())?)?;
            Ok(hand_out(held, found))
        }

        fn published(view: &mut View, held: &mut Holdings, nodes: Nodes, key: String) -> Result<wit::TextColumn> {
            view.published(held.handles.nodes.get(nodes.rep())?, &key).map(Into::into)
        }

        #[delivery(Free)]
        fn drop(_: &mut View, held: &mut Holdings, nodes: Nodes) -> Result<()> {
            held.handles.nodes.remove(nodes.rep());
            Ok(())
        }
    }
);
