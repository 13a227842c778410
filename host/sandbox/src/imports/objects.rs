//! The resource `objects`. A handle is an index into the call's table of object sets.

use wasched_cluster::{Key, ObjectSet, View};

use super::bindings::cluster::HostObjectsWithStore;
use super::bindings::wit;
use super::dispatch::host_functions;
use super::types::{Objects, requirements};
use crate::host_state::HostState;

host_functions!(
    impl HostObjectsWithStore for Contract {
        fn get(view: &mut View, state: &mut HostState, kind: String, names: Vec<wit::ObjectName>) -> Result<Objects> {
            let found = view.get(&kind, names.into_iter().map(Key::from).collect())?;
            Ok(hand_out(state, found))
        }

        fn list(view: &mut View, state: &mut HostState, kind: String, namespace: Option<String>, selector: wit::Selector) -> Result<Objects> {
            let found = view.list(&kind, namespace.as_deref(), requirements(selector))?;
            Ok(hand_out(state, found))
        }

        fn find(view: &mut View, state: &mut HostState, kind: String, pointer: String, value: String) -> Result<Objects> {
            let found = view.find(&kind, &pointer, value)?;
            Ok(hand_out(state, found))
        }

        fn len(_: &mut View, state: &mut HostState, objects: Objects) -> Result<u32> {
            Ok(state.handles.objects.get(objects.rep())?.count())
        }

        fn exists(view: &mut View, state: &mut HostState, objects: Objects) -> Result<Vec<bool>> {
            view.exists(state.handles.objects.get(objects.rep())?)
        }

        fn select(view: &mut View, state: &mut HostState, objects: Objects, rows: Vec<u32>) -> Result<Objects> {
            let found = view.select_objects(state.handles.objects.get(objects.rep())?, rows)?;
            Ok(hand_out(state, found))
        }

        fn parents(view: &mut View, state: &mut HostState, objects: Objects) -> Result<Vec<u32>> {
            view.parents(state.handles.objects.get(objects.rep())?)
        }

        fn text(view: &mut View, state: &mut HostState, objects: Objects, pointer: String) -> Result<wit::TextColumn> {
            view.text(state.handles.objects.get(objects.rep())?, &pointer).map(Into::into)
        }

        fn quantity(view: &mut View, state: &mut HostState, objects: Objects, pointer: String) -> Result<Vec<Option<i64>>> {
            view.quantity(state.handles.objects.get(objects.rep())?, &pointer)
        }

        fn timestamp(view: &mut View, state: &mut HostState, objects: Objects, pointer: String) -> Result<Vec<Option<i64>>> {
            view.timestamp(state.handles.objects.get(objects.rep())?, &pointer)
        }

        fn node_position(view: &mut View, state: &mut HostState, objects: Objects, pointer: String) -> Result<Vec<Option<u32>>> {
            view.node_position(state.handles.objects.get(objects.rep())?, &pointer)
        }

        fn request(view: &mut View, state: &mut HostState, objects: Objects, resource: String) -> Result<Vec<i64>> {
            view.request(state.handles.objects.get(objects.rep())?, &resource)
        }

        fn follow(view: &mut View, state: &mut HostState, objects: Objects, pointer: String, kind: String) -> Result<Objects> {
            let found = view.follow(state.handles.objects.get(objects.rep())?, &pointer, &kind)?;
            Ok(hand_out(state, found))
        }

        fn users(view: &mut View, state: &mut HostState, claims: Objects) -> Result<Objects> {
            let found = view.users(state.handles.objects.get(claims.rep())?)?;
            Ok(hand_out(state, found))
        }

        fn field_json(view: &mut View, state: &mut HostState, objects: Objects, pointer: String) -> Result<wit::TextColumn> {
            view.field_json(state.handles.objects.get(objects.rep())?, &pointer).map(Into::into)
        }

        fn network_slices(view: &mut View, state: &mut HostState) -> Result<Objects> {
            let found = view.network_slices()?;
            Ok(hand_out(state, found))
        }

        fn network_claims(view: &mut View, state: &mut HostState) -> Result<Objects> {
            let found = view.network_claims()?;
            Ok(hand_out(state, found))
        }

        #[delivery(Free)]
        fn drop(_: &mut View, state: &mut HostState, objects: Objects) -> Result<()> {
            state.handles.objects.remove(objects.rep());
            Ok(())
        }
    }
);

/// Gives the guest a handle to `objects`. They count towards its memory budget until it drops the handle.
pub fn hand_out(state: &mut HostState, objects: ObjectSet) -> Objects {
    let bytes = objects.bytes();
    Objects::new_own(state.handles.objects.insert(objects, bytes))
}
