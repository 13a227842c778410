//! The resource `pod-query`. A handle is an index into the call's table of queries.

use std::sync::Arc;

use wasched_cluster::{PodFilter, Query, ReadError, View};

use super::bindings::cluster::HostPodQueryWithStore;
use super::bindings::wit;
use super::dispatch::host_functions;
use super::types::{PodQuery, requirements};
use crate::host_state::HostState;

host_functions!(
    impl HostPodQueryWithStore for Contract {
        fn new(view: &mut View, state: &mut HostState, selector: wit::Selector) -> Result<PodQuery> {
            let query = view.query(requirements(selector))?;
            let bytes = bytes(&query);
            Ok(PodQuery::new_own(state.handles.queries.insert(Arc::new(query), bytes)))
        }

        fn in_namespaces(view: &mut View, state: &mut HostState, query: PodQuery, names: Vec<String>, selector: Option<wit::Selector>) -> Result<()> {
            change(view, state, &query, |view, query| view.in_namespaces(query, names, selector.map(requirements)))
        }

        fn with_field(view: &mut View, state: &mut HostState, query: PodQuery, pointer: String, present: bool) -> Result<()> {
            narrow(view, state, &query, PodFilter::has_field(&pointer, present)?)
        }

        fn requesting(view: &mut View, state: &mut HostState, query: PodQuery, resource: String) -> Result<()> {
            narrow(view, state, &query, PodFilter::Requesting(resource))
        }

        fn in_workload(view: &mut View, state: &mut HostState, query: PodQuery, workload: String) -> Result<()> {
            narrow(view, state, &query, PodFilter::InWorkload(workload))
        }

        fn with_value(view: &mut View, state: &mut HostState, query: PodQuery, pointer: String, value: String) -> Result<()> {
            narrow(view, state, &query, PodFilter::has_value(&pointer, value)?)
        }

        #[delivery(Free)]
        fn drop(_: &mut View, state: &mut HostState, query: PodQuery) -> Result<()> {
            state.handles.queries.remove(query.rep());
            Ok(())
        }
    }
);

fn narrow(view: &mut View, state: &mut HostState, query: &PodQuery, condition: PodFilter) -> Result<(), ReadError> {
    change(view, state, query, |_, query| {
        query.narrow(condition);
        Ok(())
    })
}

fn change(
    view: &mut View,
    state: &mut HostState,
    query: &PodQuery,
    edit: impl FnOnce(&mut View, &mut Query) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    // The guest pays for a copy, which `make_mut` makes if a recorded read still refers to the query.
    view.spend(bytes(state.handles.queries.get(query.rep())?))?;
    state.handles.queries.update(query.rep(), |query| {
        edit(view, Arc::make_mut(query))?;
        Ok(bytes(query))
    })
}

/// An upper bound on the memory that a query takes up.
fn bytes(query: &Query) -> usize {
    256 * query.weight()
}
