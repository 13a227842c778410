//! The resource `objects`. A handle is an index into the call's table of object sets.

use wasched_cluster::{Key, ObjectSet, View};

use super::bindings::cluster::HostObjectsWithStore;
use super::bindings::wit;
use super::dispatch::host_functions;
use super::types::{Objects, requirements};
use crate::holdings::Holdings;

host_functions!(
    impl HostObjectsWithStore for Contract {
        fn get(view: &mut View, held: &mut Holdings, kind: String, names: Vec<wit::ObjectName>) -> Result<Objects> {
            let found = view.get(&kind, names.into_iter().map(Key::from).collect())?;
            Ok(hand_out(held, found))
        }

        fn list(view: &mut View, held: &mut Holdings, kind: String, namespace: Option<String>, selector: wit::Selector) -> Result<Objects> {
            let found = view.list(&kind, namespace.as_deref(), requirements(selector))?;
            Ok(hand_out(held, found))
        }

        fn find(view: &mut View, held: &mut Holdings, kind: String, pointer: String, value: String) -> Result<Objects> {
            let found = view.find(&kind, &pointer, value)?;
            Ok(hand_out(held, found))
        }

        fn len(_: &mut View, held: &mut Holdings, objects: Objects) -> Result<u32> {
            Ok(held.handles.objects.get(objects.rep())?.count())
        }

        fn exists(view: &mut View, held: &mut Holdings, objects: Objects) -> Result<Vec<bool>> {
            view.exists(held.handles.objects.get(objects.rep())?)
        }

        fn select(view: &mut View, held: &mut Holdings, objects: Objects, rows: Vec<u32>) -> Result<Objects> {
            let found = view.select_objects(held.handles.objects.get(objects.rep())?, rows)?;
            Ok(hand_out(held, found))
        }

        fn parents(view: &mut View, held: &mut Holdings, objects: Objects) -> Result<Vec<u32>> {
            view.parents(held.handles.objects.get(objects.rep())?)
        }

        fn text(view: &mut View, held: &mut Holdings, objects: Objects, pointer: String) -> Result<wit::TextColumn> {
            view.text(held.handles.objects.get(objects.rep())?, &pointer).map(Into::into)
        }

        fn quantity(view: &mut View, held: &mut Holdings, objects: Objects, pointer: String) -> Result<Vec<Option<i64>>> {
            view.quantity(held.handles.objects.get(objects.rep())?, &pointer)
        }

        fn timestamp(view: &mut View, held: &mut Holdings, objects: Objects, pointer: String) -> Result<Vec<Option<i64>>> {
            view.timestamp(held.handles.objects.get(objects.rep())?, &pointer)
        }

        fn node_position(view: &mut View, held: &mut Holdings, objects: Objects, pointer: String) -> Result<Vec<Option<u32>>> {
            view.node_position(held.handles.objects.get(objects.rep())?, &pointer)
        }

        fn request(view: &mut View, held: &mut Holdings, objects: Objects, resource: String) -> Result<Vec<i64>> {
            view.request(held.handles.objects.get(objects.rep())?, &resource)
        }

        fn follow(view: &mut View, held: &mut Holdings, objects: Objects, pointer: String, kind: String) -> Result<Objects> {
            let found = view.follow(held.handles.objects.get(objects.rep())?, &pointer, &kind)?;
            Ok(hand_out(held, found))
        }

        fn users(view: &mut View, held: &mut Holdings, claims: Objects) -> Result<Objects> {
            let found = view.users(held.handles.objects.get(claims.rep())?)?;
            Ok(hand_out(held, found))
        }

        fn field_json(view: &mut View, held: &mut Holdings, objects: Objects, pointer: String) -> Result<wit::TextColumn> {
            view.field_json(held.handles.objects.get(objects.rep())?, &pointer).map(Into::into)
        }

        fn network_slices(view: &mut View, held: &mut Holdings) -> Result<Objects> {
            let found = view.network_slices()?;
            Ok(hand_out(held, found))
        }

        fn network_claims(view: &mut View, held: &mut Holdings) -> Result<Objects> {
            let found = view.network_claims()?;
            Ok(hand_out(held, found))
        }

        #[delivery(Free)]
        fn drop(_: &mut View, held: &mut Holdings, objects: Objects) -> Result<()> {
            held.handles.objects.remove(objects.rep());
            Ok(())
        }
    }
);

/// Gives the guest a handle to objects. They count as its memory until it drops that.
pub fn hand_out(held: &mut Holdings, objects: ObjectSet) -> Objects {
    let bytes = objects.bytes();
    Objects::new_own(held.handles.objects.insert(objects, bytes))
}
