//! What LimitRanges and ResourceQuotas refuse. `tests/cluster/controllers` holds many more pods against a real API server.

use crate::{dumped, load, node, object, owned_pod, pod, workload};

const ONE_CORE: &str = "containers: [{name: a, resources: {requests: {cpu: 1}}}]";

fn quota(spec: &str) -> String {
    object("v1", "ResourceQuota", "team", &format!("spec: {{{spec}}}"))
}

#[test]
fn quota_counts_the_pods_that_exist_and_those_before_in_the_input() {
    let running = owned_pod("other", "apps/v1 ReplicaSet other", &format!("nodeName: a, {ONE_CORE}"), "phase: Running");
    let finished = running.replace("other", "done").replace("Running", "Succeeded");
    let outcome = load(
        workload("Deployment", "replicas: 5", ONE_CORE) + &running + &finished + &node("a") + &quota("hard: {cpu: 3}"),
    );
    assert_eq!([outcome.pending().len(), outcome.refusals.len()], [2, 3]);
    assert!(outcome.refusals[0].ends_with("exceeded quota: team, requested: cpu=1, used: cpu=3, limited: cpu=3"));
}

#[test]
fn stated_use_counts_unless_it_is_that_of_the_exported_workloads() {
    let used = dumped(&object("v1", "ResourceQuota", "team", "spec: {hard: {cpu: 3}}, status: {used: {cpu: 2}}"));
    let deployment = workload("Deployment", "replicas: 2", ONE_CORE);
    assert_eq!(load(used.clone() + &deployment).pending().len(), 1);
    assert_eq!(load(used + &dumped(&deployment)).pending().len(), 2);
}

#[test]
fn manifest_of_a_quota_or_a_limit_range_replaces_the_dumps() {
    let deployment = workload("Deployment", "replicas: 3", ONE_CORE);
    assert_eq!(load(dumped(&quota("hard: {pods: 1}")) + &quota("hard: {pods: 2}") + &deployment).pending().len(), 2);
    let range = |most: &str| {
        object("v1", "LimitRange", "bounds", &format!("spec: {{limits: [{{type: Container, max: {{cpu: {most}}}}}]}}"))
    };
    assert_eq!(load(range("2") + &dumped(&range("500m")) + &deployment).pending().len(), 3);
}

#[test]
fn snapshot_written_by_hand_is_never_refused() {
    let outcome = load(node("a") + &quota("hard: {pods: 0}") + &pod("nodeName: a"));
    assert_eq!((outcome.all("Pod").len(), outcome.refusals), (1, vec![]));
}

#[test]
fn stateful_pod_is_not_created_without_its_claim() {
    let claims =
        "replicas: 3, volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 4Gi}}}}]";
    let outcome = load(workload("StatefulSet", claims, "") + &quota("hard: {requests.storage: 10Gi}"));
    assert_eq!(outcome.names("Pod"), ["web-0", "web-1"]);
    assert_eq!(
        outcome.refusals,
        ["Pod web-2: its claim data-web-2 is refused: exceeded quota: team, \
          requested: requests.storage=4Gi, used: requests.storage=8Gi, limited: requests.storage=10Gi"]
    );
}

#[test]
fn workload_that_a_quota_refuses_makes_no_pods() {
    let outcome = load(workload("Deployment", "", "") + &quota("hard: {count/deployments.apps: 0}"));
    assert_eq!(outcome.pending().len(), 0);
    assert!(outcome.refusals[0].starts_with("Deployment web: exceeded quota"), "{:?}", outcome.refusals);
}

#[test]
fn extended_resource_without_an_equal_limit_is_refused_and_placed_only_if_the_amount_is_plain() {
    for (resources, refusal, pods) in [
        ("requests: {a.io/gpu: 1}", "needs a limit equal to its request", 1),
        ("requests: {hugepages-2Mi: 2Mi, memory: 1Gi}", "needs a limit equal to its request", 1),
        ("requests: {a.io/gpu: 1}, limits: {a.io/gpu: 2}", "the a.io/gpu request of 1 must equal the limit of 2", 0),
    ] {
        let outcome = load(pod(&format!("containers: [{{name: a, resources: {{{resources}}}}}]")));
        assert!(outcome.refusals[0].contains(refusal), "{:?}", outcome.refusals);
        assert_eq!(outcome.pending().len(), pods, "{resources}");
    }
}
