//! The resources `pod` and `pod-query`.

use std::sync::Arc;

use wasched_cluster::{Condition, Object, PodRead, Query, ReadError, View};
use wasmtime::Result;
use wasmtime::component::{ComponentNamedList, Lower, Resource};

use super::types::{each, pairs, requirements, wit};
use super::{Interface, PodHandle, QueryHandle};
use crate::call::Call;

type Pod = Resource<PodHandle>;
type QueryRef = Resource<QueryHandle>;

pub fn define(cluster: &mut Interface) -> Result<()> {
    define_pod(cluster)?;
    define_query(cluster)
}

fn define_pod(cluster: &mut Interface) -> Result<()> {
    cluster.resource::<PodHandle>("pod", |_, _| {})?;
    getter(cluster, "name", PodRead::Name, |pod| pod.name().to_owned())?;
    getter(cluster, "namespace", PodRead::Namespace, |pod| pod.namespace().to_owned())?;
    getter(cluster, "labels", PodRead::Labels, |pod| pairs(pod.labels()))?;
    getter(cluster, "controller", PodRead::Controller, |pod| pod.pod().controller.as_deref().map(wit::Owner::from))?;
    getter(cluster, "priority", PodRead::Priority, |pod| pod.pod().priority)?;
    getter(cluster, "requests", PodRead::Requests, |pod| {
        pod.pod().requests.iter().map(|(resource, amount)| (resource.to_owned(), amount)).collect::<Vec<_>>()
    })?;
    getter(cluster, "tolerations", PodRead::Tolerations, |pod| each::<_, wit::Toleration>(&pod.pod().tolerations))?;
    getter(cluster, "node-selector", PodRead::NodeSelector, |pod| pairs(&pod.pod().node_selector))?;
    getter(cluster, "required-node-terms", PodRead::RequiredNodeTerms, |pod| {
        pod.pod().required_node_terms.as_ref().map(each::<_, wit::NodeSelectorTerm>)
    })?;
    getter(cluster, "preferred-node-terms", PodRead::PreferredNodeTerms, |pod| {
        each::<_, wit::PreferredNodeTerm>(&pod.pod().preferred_node_terms)
    })?;
    getter(cluster, "claims", PodRead::Claims, |pod| each::<_, wit::Claim>(&pod.pod().claims))?;
    cluster.function("[method]pod.label", |call, (_, key): (Pod, String)| call.view.pod_label(&key))?;
    cluster.function("[method]pod.annotation", |call, (_, key): (Pod, String)| call.view.pod_annotation(&key))?;
    cluster.function("[method]pod.field", |call, (_, pointer): (Pod, String)| call.view.pod_field(&pointer))?;
    cluster.function("[method]pod.request-or", |call, (_, resource, fallback): (Pod, String, i64)| {
        call.view.pod_request_or(&resource, fallback)
    })?;
    cluster.function("[method]pod.matches", |call, (_, query): (Pod, QueryRef)| {
        call.view.pod_matches(call.queries.get(query.rep())?)
    })
}

fn getter<R: 'static>(cluster: &mut Interface, name: &str, read: PodRead, get: fn(&Object) -> R) -> Result<()>
where
    (R,): ComponentNamedList + Lower,
{
    cluster.function(&format!("[method]pod.{name}"), move |call, _: (Pod,)| Ok(get(paid_pod(call, read.clone())?)))
}

/// No one fact is larger than the whole pod, so that is what each costs.
fn paid_pod(call: &mut Call, read: PodRead) -> Result<&Object, ReadError> {
    let pod = call.view.pod(read);
    call.spend(pod.size())?;
    Ok(pod)
}

fn define_query(cluster: &mut Interface) -> Result<()> {
    cluster.resource::<QueryHandle>("pod-query", |call, index| call.queries.remove(index))?;
    cluster.function("[constructor]pod-query", |call, (selector,): (wit::Selector,)| {
        let query = call.view.query(requirements(selector))?;
        let bytes = bytes(&query);
        Ok(QueryRef::new_own(call.queries.insert(Arc::new(query), bytes)))
    })?;
    cluster.procedure(
        "[method]pod-query.in-namespaces",
        |call, (query, names, selector): (QueryRef, Vec<String>, Option<wit::Selector>)| {
            change(call, &query, |view, query| view.in_namespaces(query, names, selector.map(requirements)))
        },
    )?;
    cluster.procedure(
        "[method]pod-query.with-field",
        |call, (query, pointer, present): (QueryRef, String, bool)| {
            narrow(call, &query, Condition::has_field(&pointer, present)?)
        },
    )?;
    cluster.procedure("[method]pod-query.requesting", |call, (query, resource): (QueryRef, String)| {
        narrow(call, &query, Condition::Requesting(resource))
    })
}

fn narrow(call: &mut Call, query: &QueryRef, condition: Condition) -> Result<(), ReadError> {
    change(call, query, |_, query| {
        query.narrow(condition);
        Ok(())
    })
}

fn change(
    call: &mut Call,
    query: &QueryRef,
    edit: impl FnOnce(&mut View, &mut Query) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    // A query that a read has recorded is copied before it changes.
    call.spend(bytes(call.queries.get(query.rep())?))?;
    call.queries.update(query.rep(), |query| {
        edit(&mut call.view, Arc::make_mut(query))?;
        Ok(bytes(query))
    })
}

/// At least the memory that a query takes up.
fn bytes(query: &Query) -> usize {
    256 * query.weight()
}
