//! The resource `pod`. Its handle always stands for the pod being placed.

use wasched_cluster::{Object, PodRead};
use wasmtime::Result;

use super::bindings::cluster::HostPodWithStore;
use super::bindings::{Contract, Store, wit};
use super::meter::metered;
use super::size::Size;
use super::types::{Pod, PodQuery, each, pairs};
use crate::call::Call;

impl HostPodWithStore<Call> for Contract {
    fn name(store: Store, pod: Pod) -> Result<String> {
        read(store, pod, PodRead::Name, |pod| pod.name().to_owned())
    }

    fn namespace(store: Store, pod: Pod) -> Result<String> {
        read(store, pod, PodRead::Namespace, |pod| pod.namespace().to_owned())
    }

    fn label(store: Store, pod: Pod, key: String) -> Result<Option<String>> {
        metered(store, pod.size() + key.size(), |call| call.view.pod_label(&key))
    }

    fn labels(store: Store, pod: Pod) -> Result<Vec<(String, String)>> {
        read(store, pod, PodRead::Labels, |pod| pairs(pod.labels()))
    }

    fn annotation(store: Store, pod: Pod, key: String) -> Result<Option<String>> {
        metered(store, pod.size() + key.size(), |call| call.view.pod_annotation(&key))
    }

    fn controller(store: Store, pod: Pod) -> Result<Option<wit::Owner>> {
        read(store, pod, PodRead::Controller, |pod| pod.pod().controller.as_deref().map(Into::into))
    }

    fn priority(store: Store, pod: Pod) -> Result<i32> {
        read(store, pod, PodRead::Priority, |pod| pod.pod().priority)
    }

    fn requests(store: Store, pod: Pod) -> Result<Vec<(String, i64)>> {
        read(store, pod, PodRead::Requests, |pod| {
            pod.pod().requests.iter().map(|(resource, amount)| (resource.to_owned(), amount)).collect()
        })
    }

    fn request_or(store: Store, pod: Pod, resource: String, fallback: i64) -> Result<i64> {
        metered(store, pod.size() + resource.size() + fallback.size(), |call| {
            call.view.pod_request_or(&resource, fallback)
        })
    }

    fn tolerations(store: Store, pod: Pod) -> Result<Vec<wit::Toleration>> {
        read(store, pod, PodRead::Tolerations, |pod| each(&pod.pod().tolerations))
    }

    fn node_selector(store: Store, pod: Pod) -> Result<Vec<(String, String)>> {
        read(store, pod, PodRead::NodeSelector, |pod| pairs(&pod.pod().node_selector))
    }

    fn required_node_terms(store: Store, pod: Pod) -> Result<Option<Vec<wit::NodeSelectorTerm>>> {
        read(store, pod, PodRead::RequiredNodeTerms, |pod| pod.pod().required_node_terms.as_ref().map(each))
    }

    fn preferred_node_terms(store: Store, pod: Pod) -> Result<Vec<wit::PreferredNodeTerm>> {
        read(store, pod, PodRead::PreferredNodeTerms, |pod| each(&pod.pod().preferred_node_terms))
    }

    fn claims(store: Store, pod: Pod) -> Result<Vec<wit::Claim>> {
        read(store, pod, PodRead::Claims, |pod| each(&pod.pod().claims))
    }

    fn matches(store: Store, pod: Pod, query: PodQuery) -> Result<bool> {
        metered(store, pod.size() + query.size(), |call| call.view.pod_matches(call.queries.get(query.rep())?))
    }

    fn field(store: Store, pod: Pod, pointer: String) -> Result<Option<String>> {
        metered(store, pod.size() + pointer.size(), |call| call.view.pod_field(&pointer))
    }

    fn drop(_: Store, _: Pod) -> Result<()> {
        Ok(())
    }
}

/// Records that the call depends on `field`, and copies it out of the pod. The guest pays for the whole pod, since no
/// field is larger than that.
fn read<R>(store: Store, handle: Pod, field: PodRead, copy: impl FnOnce(&Object) -> R) -> Result<R> {
    metered(store, handle.size(), |call| {
        let pod = call.view.pod(field);
        call.spend(pod.size())?;
        Ok(copy(pod))
    })
}
