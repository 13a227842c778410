//! The resource `objects`. A handle is an index into the call's table of object sets.

use wasched_cluster::{Key, ObjectSet, ReadError, View};
use wasmtime::Result;

use super::bindings::cluster::HostObjectsWithStore;
use super::bindings::{Contract, Store, wit};
use super::meter::metered;
use super::size::Size;
use super::types::{Objects, requirements};
use crate::call::Call;

impl HostObjectsWithStore<Call> for Contract {
    fn get(store: Store, kind: String, names: Vec<wit::ObjectName>) -> Result<Objects> {
        new_objects(store, kind.size() + names.size(), |call| {
            call.view.get(&kind, names.into_iter().map(Key::from).collect())
        })
    }

    fn list(store: Store, kind: String, namespace: Option<String>, selector: wit::Selector) -> Result<Objects> {
        new_objects(store, kind.size() + namespace.size() + selector.size(), |call| {
            call.view.list(&kind, namespace.as_deref(), requirements(selector))
        })
    }

    fn find(store: Store, kind: String, pointer: String, value: String) -> Result<Objects> {
        new_objects(store, kind.size() + pointer.size() + value.size(), |call| call.view.find(&kind, &pointer, value))
    }

    fn len(store: Store, objects: Objects) -> Result<u32> {
        read(store, objects, 0, |_, objects| Ok(objects.count()))
    }

    fn exists(store: Store, objects: Objects) -> Result<Vec<bool>> {
        read(store, objects, 0, View::exists)
    }

    fn select(store: Store, objects: Objects, rows: Vec<u32>) -> Result<Objects> {
        new_objects(store, objects.size() + rows.size(), |call| {
            call.view.select_objects(call.objects.get(objects.rep())?, rows)
        })
    }

    fn parents(store: Store, objects: Objects) -> Result<Vec<u32>> {
        read(store, objects, 0, View::parents)
    }

    fn text(store: Store, objects: Objects, pointer: String) -> Result<wit::TextColumn> {
        read(store, objects, pointer.size(), |view, objects| view.text(objects, &pointer).map(Into::into))
    }

    fn quantity(store: Store, objects: Objects, pointer: String) -> Result<Vec<Option<i64>>> {
        read(store, objects, pointer.size(), |view, objects| view.quantity(objects, &pointer))
    }

    fn timestamp(store: Store, objects: Objects, pointer: String) -> Result<Vec<Option<i64>>> {
        read(store, objects, pointer.size(), |view, objects| view.timestamp(objects, &pointer))
    }

    fn node_position(store: Store, objects: Objects, pointer: String) -> Result<Vec<Option<u32>>> {
        read(store, objects, pointer.size(), |view, objects| view.node_position(objects, &pointer))
    }

    fn request(store: Store, objects: Objects, resource: String) -> Result<Vec<i64>> {
        read(store, objects, resource.size(), |view, objects| view.request(objects, &resource))
    }

    fn follow(store: Store, objects: Objects, pointer: String, kind: String) -> Result<Objects> {
        new_objects(store, objects.size() + pointer.size() + kind.size(), |call| {
            call.view.follow(call.objects.get(objects.rep())?, &pointer, &kind)
        })
    }

    fn users(store: Store, claims: Objects) -> Result<Objects> {
        new_objects(store, claims.size(), |call| call.view.users(call.objects.get(claims.rep())?))
    }

    fn drop(mut store: Store, objects: Objects) -> Result<()> {
        store.data_mut().objects.remove(objects.rep());
        Ok(())
    }
}

/// Runs a metered lookup, and gives the guest a handle to the objects. They count as its memory until it drops that.
pub fn new_objects(
    store: Store,
    argument_size: usize,
    find: impl FnOnce(&mut Call) -> Result<ObjectSet, ReadError>,
) -> Result<Objects> {
    metered(store, argument_size, |call| {
        let objects = find(call)?;
        let bytes = objects.bytes();
        Ok(Objects::new_own(call.objects.insert(objects, bytes)))
    })
}

/// Runs a metered read of the objects behind a handle. `other_argument_size` covers every argument but that handle.
fn read<R>(
    store: Store,
    objects: Objects,
    other_argument_size: usize,
    body: impl FnOnce(&mut View<'static>, &ObjectSet) -> Result<R, ReadError>,
) -> Result<R> {
    metered(store, objects.size() + other_argument_size, |call| body(&mut call.view, call.objects.get(objects.rep())?))
}
