//! What the API server would refuse is an error or a warning, never a guess.

use crate::{assert_refused, load, object, pod};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

#[test]
fn error_names_the_file_object_field_and_value() {
    assert_refused(
        pod("containers: [{name: a, resources: {requests: {memory: 2GB}}}]"),
        "in.yaml:2: Pod default/web: spec.containers[0].resources.requests.memory: \"2GB\": not a quantity",
    );
}

#[test]
fn malformed_constraints_are_refused() {
    let resources = |text: &str| format!("containers: [{{name: a, resources: {{{text}}}}}]");
    let node_term = |text: &str| format!("affinity: {{nodeAffinity: {{{REQUIRED}: {{nodeSelectorTerms: [{text}]}}}}}}");
    let spread = |text: &str| format!("topologySpreadConstraints: [{{topologyKey: zone, {text}}}]");
    for (spec, error) in [
        (resources("requests: {cpu: -1}"), "cpu: -1: must not be negative"),
        (resources("requests: {cpu: '1,5'}"), "not a quantity"),
        (resources("requests: {memroy: 1Gi}"), "did you mean \"memory\"?"),
        (resources("limits: {gpu: 1}"), "needs a domain"),
        (resources("limits: {nvidia.com/gpu: 0.5}"), "must be a whole number"),
        (resources("requests: {cpu: 2}, limits: {cpu: 1500m}"), "is above the limit of 1500m"),
        (node_term(""), "needs at least one term"),
        (
            node_term("{matchExpressions: [{key: a, operator: in, values: [b]}]}"),
            "operator: \"in\": must be one of In,",
        ),
        (node_term("{matchExpressions: [{key: a, operator: NotIn}]}"), "NotIn needs at least one value"),
        (node_term("{matchExpressions: [{key: a, operator: In, values: b}]}"), "values: \"b\": must be a list"),
        (node_term("{matchFields: [{key: name, operator: In, values: [b]}]}"), "must be one of metadata.name"),
        (spread("maxSkew: 0, whenUnsatisfiable: DoNotSchedule"), "maxSkew: 0: must be at least 1"),
        (spread("maxSkew: 1, whenUnsatisfiable: DontSchedule"), "must be one of DoNotSchedule"),
        (
            format!("affinity: {{podAntiAffinity: {{{REQUIRED}: [{{labelSelector: {{}}}}]}}}}"),
            "topologyKey: is required",
        ),
        ("tolerations: [{key: a, effect: NoSchedul}]".to_owned(), "tolerations[0].effect: \"NoSchedul\""),
        ("tolerations: [{value: a}]".to_owned(), "key: is required unless"),
        ("nodeSelector: {gpu: yes}".to_owned(), "nodeSelector.gpu: true: must be text, so put it in quotes"),
        ("nodeSelector: [gpu]".to_owned(), "must be a map"),
        ("containers: [{name: a, ports: [{hostPort: 65536}]}]".to_owned(), "must be from 0 to 65535"),
        ("containers: []".to_owned(), "spec.containers: is required"),
    ] {
        assert_refused(pod(&spec), error);
    }
}

#[test]
fn malformed_objects_are_refused() {
    for (input, error) in [
        (object("v1", "Node", "a", "spec: {taints: [{key: a, effect: Never}]}"), "Node a: spec.taints[0].effect"),
        (object("v1", "Deployment", "a", ""), "must be apps/v1 for a Deployment"),
        (object("extensions/v1beta1", "DaemonSet", "a", ""), "must be apps/v1"),
        (object("apps/v1", "Deploymnet", "a", ""), "did you mean \"Deployment\"?"),
        (object("v1", "pod", "a", ""), "did you mean \"Pod\"?"),
        (object("v1", "PersistentVolumeClaim", "a", ""), "spec.resources.requests.storage: is required"),
        (
            object("storage.k8s.io/v1", "StorageClass", "a", "provisioner: a, volumeBindingMode: Wait"),
            "volumeBindingMode",
        ),
        (object("v1", "Node", "''", ""), "metadata.name: is required"),
        (object("v1", "Node", "a/b", ""), "without slashes"),
        (object("v1", "Node", "a\u{a0}", ""), r#"metadata.name: "a\u00a0": must be at most 253 ASCII"#),
        ("metadata: {name: a}".to_owned(), "kind: is required"),
        (
            r#"{"kind": "List", "items": [{"kind": "Node"}]}"#.to_owned(),
            "in.yaml, item 1: Node: apiVersion: is required",
        ),
    ] {
        assert_refused(input, error);
    }
}

#[test]
fn object_given_twice_must_be_the_same_both_times() {
    assert_eq!(load(pod("") + &pod("")).all("Pod").len(), 1);
    assert_refused(
        pod("") + &pod("nodeName: a"),
        "in.yaml:7: Pod default/web: is also defined, differently, at in.yaml:2",
    );
}

#[test]
fn misspelt_field_gets_one_warning_however_often_it_occurs() {
    let misspelt = pod("nodeSelecter: {disk: ssd}");
    assert_eq!(
        load(misspelt.clone() + &misspelt.replace("name: web", "name: other, uid: '1'")).warnings,
        [
            "in.yaml:2: Pod default/web: spec.nodeSelecter: unknown field; did you mean \"nodeSelector\"? (and 1 more like it)"
        ]
    );
}

#[test]
fn likely_mistakes_that_a_cluster_accepts_get_a_warning() {
    for (input, warning) in [
        (pod("containers: [{name: a, resources: {requests: {memory: 512m}}}]"), "did you mean `Mi`?"),
        (object("v1", "Node", "a", "status: {allocatable: {cpu: 1}}"), "so the node takes no pods"),
        (
            object("v1", "Node", "a", "status: {allocatable: {pods: 1}}")
                + &pod(&format!(
                    "affinity: {{podAntiAffinity: {{{REQUIRED}: [{{topologyKey: kubernetes.io/hostname}}]}}}}"
                )),
            "Node a: metadata.labels: lacks kubernetes.io/hostname",
        ),
        (object("policy/v1beta1", "PodDisruptionBudget", "a", ""), "read as policy/v1"),
        (object("kubescheduler.config.k8s.io/v1", "KubeSchedulerConfiguration", "a", ""), "pass it with --config"),
    ] {
        let warnings = load(input).warnings;
        assert!(warnings.len() == 1 && warnings[0].contains(warning), "{warnings:?}");
    }
}

#[test]
fn oddity_in_a_dump_is_fatal_only_in_a_pod_that_we_would_place() {
    let live = |spec: &str| {
        pod(&format!("tolerations: [{{key: a, operator: Near}}], {spec}")).replace("name: web", "name: web, uid: '1'")
    };
    assert_eq!(load(live("nodeName: a")).warnings.len(), 1);
    assert_refused(live(""), "must be one of Equal, Exists");
}
