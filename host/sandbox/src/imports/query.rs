//! The resource `pod-query`. A handle is an index into the call's table of queries.

use std::sync::Arc;

use wasched_cluster::{PodFilter, Query, ReadError, View};
use wasmtime::Result;

use super::bindings::cluster::HostPodQueryWithStore;
use super::bindings::{Contract, Store, wit};
use super::meter::metered;
use super::size::Size;
use super::types::{PodQuery, requirements};
use crate::call::Call;

impl HostPodQueryWithStore<Call> for Contract {
    fn new(store: Store, selector: wit::Selector) -> Result<PodQuery> {
        metered(store, selector.size(), |call| {
            let query = call.view.query(requirements(selector))?;
            let bytes = bytes(&query);
            Ok(PodQuery::new_own(call.queries.insert(Arc::new(query), bytes)))
        })
    }

    fn in_namespaces(store: Store, query: PodQuery, names: Vec<String>, selector: Option<wit::Selector>) -> Result<()> {
        metered(store, query.size() + names.size() + selector.size(), |call| {
            change(call, &query, |view, query| view.in_namespaces(query, names, selector.map(requirements)))
        })
    }

    fn with_field(store: Store, query: PodQuery, pointer: String, present: bool) -> Result<()> {
        metered(store, query.size() + pointer.size() + present.size(), |call| {
            narrow(call, &query, PodFilter::has_field(&pointer, present)?)
        })
    }

    fn requesting(store: Store, query: PodQuery, resource: String) -> Result<()> {
        metered(store, query.size() + resource.size(), |call| narrow(call, &query, PodFilter::Requesting(resource)))
    }

    fn drop(mut store: Store, query: PodQuery) -> Result<()> {
        store.data_mut().queries.remove(query.rep());
        Ok(())
    }
}

fn narrow(call: &mut Call, query: &PodQuery, condition: PodFilter) -> Result<(), ReadError> {
    change(call, query, |_, query| {
        query.narrow(condition);
        Ok(())
    })
}

fn change(
    call: &mut Call,
    query: &PodQuery,
    edit: impl FnOnce(&mut View, &mut Query) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    // The guest pays for a copy, which `make_mut` makes if a recorded read still refers to the query.
    call.spend(bytes(call.queries.get(query.rep())?))?;
    call.queries.update(query.rep(), |query| {
        edit(&mut call.view, Arc::make_mut(query))?;
        Ok(bytes(query))
    })
}

/// An upper bound on the memory that a query takes up.
fn bytes(query: &Query) -> usize {
    256 * query.weight()
}
