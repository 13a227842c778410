//! The resource `pod`. Its handle always stands for the pod being placed.

use wasched_cluster::{Object, PodRead, ReadError, View};

use super::bindings::cluster::HostPodWithStore;
use super::bindings::wit;
use super::dispatch::host_functions;
use super::types::{Pod, PodQuery, each, pairs};
use crate::host_state::HostState;

host_functions!(
    impl HostPodWithStore for Contract {
        #[delivery(Remembered)]
        fn name(view: &mut View, _: &mut HostState, _pod: Pod) -> Result<String> {
            read(view, PodRead::Name, |pod| pod.name().to_owned())
        }

        #[delivery(Remembered)]
        fn namespace(view: &mut View, _: &mut HostState, _pod: Pod) -> Result<String> {
            read(view, PodRead::Namespace, |pod| pod.namespace().to_owned())
        }

        #[delivery(Remembered)]
        fn label(view: &mut View, _: &mut HostState, _pod: Pod, key: String) -> Result<Option<String>> {
            view.pod_label(&key)
        }

        #[delivery(Remembered)]
        fn labels(view: &mut View, _: &mut HostState, _pod: Pod) -> Result<Vec<(String, String)>> {
            read(view, PodRead::Labels, |pod| pairs(pod.labels()))
        }

        #[delivery(Remembered)]
        fn annotation(view: &mut View, _: &mut HostState, _pod: Pod, key: String) -> Result<Option<String>> {
            view.pod_annotation(&key)
        }

        #[delivery(Remembered)]
        fn controller(view: &mut View, _: &mut HostState, _pod: Pod) -> Result<Option<wit::Owner>> {
            read(view, PodRead::Controller, |pod| pod.pod().controller.as_deref().map(Into::into))
        }

        #[delivery(Remembered)]
        fn priority(view: &mut View, _: &mut HostState, _pod: Pod) -> Result<i32> {
            read(view, PodRead::Priority, |pod| pod.pod().priority)
        }

        #[delivery(Remembered)]
        fn requests(view: &mut View, _: &mut HostState, _pod: Pod) -> Result<Vec<(String, i64)>> {
            read(view, PodRead::Requests, |pod| { pod.pod().requests.iter().map(|(resource, amount)| (resource.to_owned(), amount)).collect() })
        }

        #[delivery(Remembered)]
        fn request_or(view: &mut View, _: &mut HostState, _pod: Pod, resource: String, fallback: i64) -> Result<i64> {
            view.pod_request_or(&resource, fallback)
        }

        #[delivery(Remembered)]
        fn tolerations(view: &mut View, _: &mut HostState, _pod: Pod) -> Result<Vec<wit::Toleration>> {
            read(view, PodRead::Tolerations, |pod| each(&pod.pod().tolerations))
        }

        #[delivery(Remembered)]
        fn node_selector(view: &mut View, _: &mut HostState, _pod: Pod) -> Result<Vec<(String, String)>> {
            read(view, PodRead::NodeSelector, |pod| pairs(&pod.pod().node_selector))
        }

        #[delivery(Remembered)]
        fn required_node_terms(view: &mut View, _: &mut HostState, _pod: Pod) -> Result<Option<Vec<wit::NodeSelectorTerm>>> {
            read(view, PodRead::RequiredNodeTerms, |pod| pod.pod().required_node_terms.as_ref().map(each))
        }

        #[delivery(Remembered)]
        fn preferred_node_terms(view: &mut View, _: &mut HostState, _pod: Pod) -> Result<Vec<wit::PreferredNodeTerm>> {
            read(view, PodRead::PreferredNodeTerms, |pod| each(&pod.pod().preferred_node_terms))
        }

        #[delivery(Remembered)]
        fn claims(view: &mut View, _: &mut HostState, _pod: Pod) -> Result<Vec<wit::Claim>> {
            read(view, PodRead::Claims, |pod| each(&pod.pod().claims))
        }

        fn matches(view: &mut View, state: &mut HostState, _pod: Pod, query: PodQuery) -> Result<bool> {
            view.pod_matches(state.handles.queries.get(query.rep())?)
        }

        #[delivery(Remembered)]
        fn field(view: &mut View, _: &mut HostState, _pod: Pod, pointer: String) -> Result<Option<String>> {
            view.pod_field(&pointer)
        }

        #[delivery(Remembered)]
        fn field_json(view: &mut View, _: &mut HostState, _pod: Pod, pointer: String) -> Result<Option<String>> {
            view.pod_field_json(&pointer)
        }

        #[delivery(Remembered)]
        fn workload(view: &mut View, _: &mut HostState, _pod: Pod) -> Result<String> {
            let (kind, name) = view.pod(PodRead::Workload).workload();
            view.spend(kind.len() + name.len())?;
            Ok(format!("{kind}/{name}"))
        }

        #[delivery(Remembered)]
        fn accounted_resources(view: &mut View, _: &mut HostState, _pod: Pod) -> Result<Vec<String>> {
            read(view, PodRead::AccountedResources, |pod| pod.accounted_resources().to_vec())
        }

        #[delivery(Remembered)]
        fn extended_resources(view: &mut View, _: &mut HostState, _pod: Pod) -> Result<Vec<String>> {
            read(view, PodRead::ExtendedResources, |pod| pod.pod().requests.extended().map(String::from).collect())
        }

        fn resource_claims(view: &mut View, _: &mut HostState, _pod: Pod) -> Result<Vec<wit::ResourceClaim>> {
            Ok(each(&view.pod_claims(PodRead::ResourceClaims)?))
        }

        fn resource_claim_names(view: &mut View, _: &mut HostState, _pod: Pod) -> Result<Vec<String>> {
            let claims = view.pod_claims(PodRead::ResourceClaimNames)?;
            Ok(claims.iter().map(|claim| claim.key.name.to_string()).collect())
        }

        #[delivery(Remembered)]
        fn group(view: &mut View, _: &mut HostState, _pod: Pod) -> Result<Option<wit::Group>> {
            read(view, PodRead::Group, |pod| pod.group().map(|group| group.as_ref().into()))
        }

        #[delivery(Free)]
        fn drop(_: &mut View, _: &mut HostState, _pod: Pod) -> Result<()> {
            Ok(())
        }
    }
);

/// Records that the call depends on `field`, and copies it out of the pod. The guest pays for the whole pod, since no
/// field is larger than that.
fn read<R>(view: &mut View, field: PodRead, copy: impl FnOnce(&Object) -> R) -> Result<R, ReadError> {
    let pod = view.pod(field);
    view.spend(pod.size())?;
    Ok(copy(pod))
}
