//! The resource `pod-query`. A handle is an index into the call's table of queries.

use std::sync::Arc;

use wasched_cluster::{PodFilter, Query, ReadError, View};

use super::bindings::cluster::HostPodQueryWithStore;
use super::bindings::wit;
use super::dispatch::host_functions;
use super::types::{PodQuery, requirements};
use crate::holdings::Holdings;

host_functions!(
    impl HostPodQueryWithStore for Contract {
        fn new(view: &mut View, held: &mut Holdings, selector: wit::Selector) -> Result<PodQuery> {
            let query = view.query(requirements(selector))?;
            let bytes = bytes(&query);
            Ok(PodQuery::new_own(held.handles.queries.insert(Arc::new(query), bytes)))
        }

        fn in_namespaces(view: &mut View, held: &mut Holdings, query: PodQuery, names: Vec<String>, selector: Option<wit::Selector>) -> Result<()> {
            change(view, held, &query, |view, query| view.in_namespaces(query, names, selector.map(requirements)))
        }

        fn with_field(view: &mut View, held: &mut Holdings, query: PodQuery, pointer: String, present: bool) -> Result<()> {
            narrow(view, held, &query, PodFilter::has_field(&pointer, present)?)
        }

        fn requesting(view: &mut View, held: &mut Holdings, query: PodQuery, resource: String) -> Result<()> {
            narrow(view, held, &query, PodFilter::Requesting(resource))
        }

        fn in_workload(view: &mut View, held: &mut Holdings, query: PodQuery, workload: String) -> Result<()> {
            narrow(view, held, &query, PodFilter::InWorkload(workload))
        }

        fn with_value(view: &mut View, held: &mut Holdings, query: PodQuery, pointer: String, value: String) -> Result<()> {
            narrow(view, held, &query, PodFilter::has_value(&pointer, value)?)
        }

        #[delivery(Free)]
        fn drop(_: &mut View, held: &mut Holdings, query: PodQuery) -> Result<()> {
            held.handles.queries.remove(query.rep());
            Ok(())
        }
    }
);

fn narrow(view: &mut View, held: &mut Holdings, query: &PodQuery, condition: PodFilter) -> Result<(), ReadError> {
    change(view, held, query, |_, query| {
        query.narrow(condition);
        Ok(())
    })
}

fn change(
    view: &mut View,
    held: &mut Holdings,
    query: &PodQuery,
    edit: impl FnOnce(&mut View, &mut Query) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    // The guest pays for a copy, which `make_mut` makes if a recorded read still refers to the query.
    view.spend(bytes(held.handles.queries.get(query.rep())?))?;
    held.handles.queries.update(query.rep(), |query| {
        edit(view, Arc::make_mut(query))?;
        Ok(bytes(query))
    })
}

/// An upper bound on the memory that a query takes up.
fn bytes(query: &Query) -> usize {
    256 * query.weight()
}
