//! The resources `nodes` and `objects`.

use wasched_cluster::{Key, NodeSet, ObjectSet, ReadError, Selections, View};
use wasmtime::Result;
use wasmtime::component::{ComponentNamedList, Lower, Resource};

use super::types::{requirements, wit};
use super::{Interface, NodesHandle, ObjectsHandle, PodHandle, QueryHandle};
use crate::call::Call;

type Nodes = Resource<NodesHandle>;
type Objects = Resource<ObjectsHandle>;
type Query = Resource<QueryHandle>;
type Read<T> = Result<T, ReadError>;

pub fn define(cluster: &mut Interface) -> Result<()> {
    define_nodes(cluster)?;
    define_objects(cluster)
}

fn define_nodes(cluster: &mut Interface) -> Result<()> {
    cluster.resource::<NodesHandle>("nodes", |call, index| call.nodes.remove(index))?;
    cluster.function("[static]nodes.all", |call, (): ()| Ok(Nodes::new_own(call.nodes.insert(call.view.all(), 0))))?;
    cluster.function("[method]nodes.select", |call, (nodes, rows): (Nodes, Vec<u32>)| {
        let selected = call.view.select_nodes(call.nodes.get(nodes.rep())?, &rows)?;
        Ok(Nodes::new_own(call.nodes.insert(selected, size_of_val(&*rows))))
    })?;
    of_nodes(cluster, "len", |view, nodes| Ok(view.node_count(nodes)))?;
    of_nodes(cluster, "positions", View::positions)?;
    of_nodes(cluster, "names", View::names)?;
    of_nodes(cluster, "capacity", View::capacity)?;
    of_nodes(cluster, "taints", |view, nodes| view.taints(nodes).map(wit::TaintColumn::from))?;
    of_nodes_by(cluster, "label", |view, nodes, key| view.node_label(nodes, key).map(wit::TextColumn::from))?;
    of_nodes_by(cluster, "annotation", |view, nodes, key| view.node_annotation(nodes, key).map(wit::TextColumn::from))?;
    of_nodes_by(cluster, "field", |view, nodes, pointer| view.node_field(nodes, pointer).map(wit::TextColumn::from))?;
    of_nodes_by(cluster, "domains", View::domains)?;
    of_nodes_by(cluster, "quantity", View::node_quantity)?;
    of_nodes_by(cluster, "allocatable", View::allocatable)?;
    of_nodes_by(cluster, "requested", |view, nodes, resource| view.requested(nodes, resource, 0))?;
    of_nodes_by(cluster, "image", View::image)?;
    cluster.function("[method]nodes.named", |call, (nodes, names): (Nodes, Vec<String>)| {
        call.view.named(call.nodes.get(nodes.rep())?, &names)
    })?;
    cluster.function("[method]nodes.requested-or", |call, (nodes, resource, fallback): (Nodes, String, i64)| {
        call.view.requested(call.nodes.get(nodes.rep())?, &resource, fallback)
    })?;
    cluster.function("[method]nodes.count-pods", |call, (nodes, query): (Nodes, Query)| {
        call.view.count_pods(call.nodes.get(nodes.rep())?, call.queries.get(query.rep())?)
    })?;
    cluster.function(
        "[method]nodes.terms-selecting",
        |call, (nodes, _, kind): (Nodes, Resource<PodHandle>, wit::AffinityKind)| {
            let groups = call.view.terms_selecting(call.nodes.get(nodes.rep())?, kind.into())?;
            Ok(groups.into_iter().map(wit::TermGroup::from).collect::<Vec<_>>())
        },
    )?;
    cluster.function("[method]nodes.selected-by", |call, (nodes, objects, pointer): (Nodes, Objects, String)| {
        let (nodes, objects) = (call.nodes.get(nodes.rep())?, call.objects.get(objects.rep())?);
        let Selections { index, ends, rows } = call.view.selected_by(nodes, objects, &pointer)?;
        Ok(wit::Selections { index, ends, rows })
    })?;
    cluster.function("[method]nodes.residents", |call, (nodes, query): (Nodes, Query)| {
        lend(call, |call| call.view.residents(call.nodes.get(nodes.rep())?, call.queries.get(query.rep())?))
    })?;
    cluster.function("[method]nodes.claims", |call, (nodes,): (Nodes,)| {
        lend(call, |call| call.view.claims(call.nodes.get(nodes.rep())?))
    })?;
    cluster.function("[method]nodes.related", |call, (nodes, kind, pointer): (Nodes, String, String)| {
        lend(call, |call| call.view.related(call.nodes.get(nodes.rep())?, &kind, &pointer))
    })
}

fn define_objects(cluster: &mut Interface) -> Result<()> {
    cluster.resource::<ObjectsHandle>("objects", |call, index| call.objects.remove(index))?;
    cluster.function("[static]objects.get", |call, (kind, names): (String, Vec<wit::ObjectName>)| {
        lend(call, |call| call.view.get(&kind, names.into_iter().map(Key::from).collect()))
    })?;
    cluster.function(
        "[static]objects.list",
        |call, (kind, namespace, selector): (String, Option<String>, wit::Selector)| {
            lend(call, |call| call.view.list(&kind, namespace.as_deref(), requirements(selector)))
        },
    )?;
    cluster.function("[static]objects.find", |call, (kind, pointer, value): (String, String, String)| {
        lend(call, |call| call.view.find(&kind, &pointer, value))
    })?;
    of_objects(cluster, "len", |_, objects| Ok(objects.count()))?;
    of_objects(cluster, "exists", View::exists)?;
    of_objects(cluster, "parents", View::parents)?;
    of_objects_by(cluster, "text", |view, objects, pointer| view.text(objects, pointer).map(wit::TextColumn::from))?;
    of_objects_by(cluster, "quantity", View::quantity)?;
    of_objects_by(cluster, "timestamp", View::timestamp)?;
    of_objects_by(cluster, "node-position", View::node_position)?;
    of_objects_by(cluster, "request", View::request)?;
    cluster.function("[method]objects.select", |call, (objects, rows): (Objects, Vec<u32>)| {
        lend(call, |call| call.view.select_objects(call.objects.get(objects.rep())?, rows))
    })?;
    cluster.function("[method]objects.follow", |call, (objects, pointer, kind): (Objects, String, String)| {
        lend(call, |call| call.view.follow(call.objects.get(objects.rep())?, &pointer, &kind))
    })?;
    cluster.function("[method]objects.users", |call, (claims,): (Objects,)| {
        lend(call, |call| call.view.users(call.objects.get(claims.rep())?))
    })
}

fn lend(call: &mut Call, find: impl FnOnce(&mut Call) -> Read<ObjectSet>) -> Read<Objects> {
    let objects = find(call)?;
    let bytes = objects.bytes();
    Ok(Objects::new_own(call.objects.insert(objects, bytes)))
}

/// Defines two helpers for the methods of one resource: without an argument, and with one string.
macro_rules! methods {
    ($plain:ident, $by_text:ident, $resource:ident, $handle:ty, $set:ty) => {
        fn $plain<R: 'static>(
            cluster: &mut Interface,
            name: &str,
            read: fn(&mut View<'static>, &$set) -> Read<R>,
        ) -> Result<()>
        where
            (R,): ComponentNamedList + Lower,
        {
            let name = format!("[method]{}.{name}", stringify!($resource));
            cluster
                .function(&name, move |call, (this,): ($handle,)| read(&mut call.view, call.$resource.get(this.rep())?))
        }

        fn $by_text<R: 'static>(
            cluster: &mut Interface,
            name: &str,
            read: fn(&mut View<'static>, &$set, &str) -> Read<R>,
        ) -> Result<()>
        where
            (R,): ComponentNamedList + Lower,
        {
            let name = format!("[method]{}.{name}", stringify!($resource));
            cluster.function(&name, move |call, (this, text): ($handle, String)| {
                read(&mut call.view, call.$resource.get(this.rep())?, &text)
            })
        }
    };
}
methods!(of_nodes, of_nodes_by, nodes, Nodes, NodeSet);
methods!(of_objects, of_objects_by, objects, Objects, ObjectSet);
