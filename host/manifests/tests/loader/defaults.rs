//! What an object without a uid gains, and that one with a uid gains nothing.

use serde_json::{Value, json};

use crate::{assert_refused, load, object, pod};

fn spec(input: String) -> Value {
    load(input).one("Pod")["spec"].clone()
}

fn priority_class(name: &str, rest: &str) -> String {
    object("scheduling.k8s.io/v1", "PriorityClass", name, rest)
}

#[test]
fn requests_come_from_limits_and_then_from_the_limit_range() {
    let range = object(
        "v1",
        "LimitRange",
        "l",
        "spec: {limits: [{type: Container, defaultRequest: {cpu: 50m}, max: {memory: 2Gi}}]}",
    );
    let spec = spec(
        pod(
            "containers: [{name: a, resources: {limits: {cpu: 0.5, memory: 1Gi}, requests: {memory: 0}}}], initContainers: [{name: b}]",
        ) + &range,
    );
    assert_eq!(spec["containers"][0]["resources"]["requests"], json!({"cpu": 0.5, "memory": 0}));
    assert_eq!(spec["initContainers"][0]["resources"]["requests"], json!({"cpu": "50m", "memory": "2Gi"}));
}

#[test]
fn pod_level_requests_come_from_the_containers_or_else_the_limit() {
    let spec = spec(pod(
        "resources: {limits: {cpu: 4, memory: 1Gi}}, containers: [{name: a, resources: {requests: {cpu: 300m}}}],
         initContainers: [{name: side, restartPolicy: Always, resources: {requests: {cpu: 200m}}},
                          {name: init, resources: {requests: {cpu: 1}}}]",
    ));
    // The init container runs beside the sidecar: 1000 + 200 is more than 300 + 200.
    assert_eq!(spec["resources"]["requests"], json!({"cpu": "1200m", "memory": "1Gi"}));
}

#[test]
fn priority_comes_from_a_class_anywhere_in_the_input() {
    let classes = priority_class("high", "value: 9, preemptionPolicy: Never")
        + &priority_class("usual", "value: 2, globalDefault: true");
    let high = spec(pod("priorityClassName: high") + &classes);
    assert_eq!((&high["priority"], &high["preemptionPolicy"]), (&json!(9), &json!("Never")));
    assert_eq!(spec(pod("") + &classes)["priority"], 2);
    assert_eq!(spec(pod("priority: 5") + &classes)["priority"], 5);
    assert_eq!(spec(pod("priorityClassName: system-node-critical"))["priority"], 2_000_001_000);
    assert_refused(pod("priorityClassName: hihg") + &classes, "no such PriorityClass; did you mean \"high\"?");
    assert_refused(
        pod("priorityClassName: high, priority: 1") + &classes,
        "spec.priority: 1: PriorityClass high has the value 9",
    );
}

#[test]
fn runtime_class_adds_overhead_selector_and_tolerations() {
    let rest = "overhead: {podFixed: {cpu: 250m}}, scheduling: {nodeSelector: {vm: kata}, tolerations: [{key: vm}]}";
    let class = object("node.k8s.io/v1", "RuntimeClass", "kata", rest);
    let spec = spec(pod("runtimeClassName: kata, nodeSelector: {zone: a}") + &class);
    assert_eq!(spec["overhead"], json!({"cpu": "250m"}));
    assert_eq!(spec["nodeSelector"], json!({"vm": "kata", "zone": "a"}));
    assert_eq!(spec["tolerations"][0], json!({"key": "vm"}));
    assert_refused(
        pod("runtimeClassName: kata, nodeSelector: {vm: other}") + &class,
        "RuntimeClass kata requires \"kata\"",
    );
    assert_refused(
        pod("runtimeClassName: gvisor"),
        "spec.runtimeClassName: \"gvisor\": the input has no such RuntimeClass",
    );
}

#[test]
fn ports_on_the_hosts_network_are_host_ports() {
    let port = |rest: &str| {
        spec(pod(&format!("containers: [{{name: a, ports: [{{containerPort: 53}}]}}], {rest}")))["containers"][0]["ports"][0].take()
    };
    assert_eq!(port("hostNetwork: true"), json!({"containerPort": 53, "hostPort": 53, "protocol": "TCP"}));
    assert_eq!(port(""), json!({"containerPort": 53, "protocol": "TCP"}));
}

#[test]
fn label_keys_become_requirements_on_the_pods_own_labels() {
    let spec = spec(pod(
        "topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [app, absent]}],
         affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
           {weight: 1, podAffinityTerm: {topologyKey: zone, labelSelector: {}, mismatchLabelKeys: [app]}}]}}",
    ));
    let selector = |operator| json!({"matchExpressions": [{"key": "app", "operator": operator, "values": ["web"]}]});
    assert_eq!(spec["topologySpreadConstraints"][0]["labelSelector"], selector("In"));
    let weighted = &spec["affinity"]["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"][0];
    assert_eq!(weighted["podAffinityTerm"]["labelSelector"], selector("NotIn"));
}

#[test]
fn claim_gets_the_default_class_unless_it_names_one_or_none() {
    let class = "---\n{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: a.io/b,
        metadata: {name: fast, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}}\n";
    for (stated, expected) in [("", "fast"), ("storageClassName: ''", ""), ("storageClassName: slow", "slow")] {
        let rest = format!("spec: {{resources: {{requests: {{storage: 1Gi}}}}, {stated}}}");
        let outcome = load(object("v1", "PersistentVolumeClaim", "c", &rest) + class);
        assert_eq!(outcome.one("PersistentVolumeClaim")["spec"]["storageClassName"], expected);
        assert_eq!(outcome.one("StorageClass")["volumeBindingMode"], "Immediate");
    }
}

#[test]
fn first_claim_that_names_a_volume_is_bound_to_it() {
    let volume = |name| object("v1", "PersistentVolume", name, "spec: {capacity: {storage: 1Gi}}");
    let claim = |name| {
        object("v1", "PersistentVolumeClaim", name, "spec: {volumeName: taken, resources: {requests: {storage: 1Gi}}}")
    };
    let outcome = load(volume("taken") + &volume("free") + &claim("first") + &claim("second"));
    let phases = |kind| Vec::from_iter(outcome.all(kind).into_iter().map(|object| &object["status"]["phase"]));
    assert_eq!(phases("PersistentVolume"), ["Available", "Bound"]);
    assert_eq!(phases("PersistentVolumeClaim"), ["Bound", "Pending"]);
    assert_eq!(outcome.all("PersistentVolume")[1]["spec"]["claimRef"]["name"], "first");
}

#[test]
fn node_offers_its_capacity_and_namespaces_exist_with_their_name_label() {
    let outcome = load(object("v1", "Node", "a", "status: {capacity: {cpu: 2, pods: 9}}") + &pod(""));
    assert_eq!(outcome.one("Node")["status"]["allocatable"], json!({"cpu": 2, "pods": 9}));
    assert_eq!(outcome.one("Namespace")["metadata"]["labels"], json!({"kubernetes.io/metadata.name": "default"}));
}

#[test]
fn object_from_a_dump_is_left_as_it_is() {
    let live = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "shop", "uid": "1"},
        "spec": {"nodeName": "a", "priorityClassName": "gone", "fromTheFuture": 1, "containers": [{"resources": {"limits": {"cpu": "1"}}}]},
    });
    let outcome = load(live.to_string());
    assert_eq!((outcome.one("Pod"), outcome.warnings.len()), (&live, 0));
}

#[test]
fn objects_that_describe_gangs_get_the_namespace_and_marks_cause_no_warning() {
    let objects = [
        object("scheduling.x-k8s.io/v1alpha1", "PodGroup", "a", "spec: {minMember: 2}"),
        object("scheduling.k8s.io/v1beta1", "PodGroup", "b", "spec: {schedulingPolicy: {basic: {}}}"),
        object("scheduling.k8s.io/v1alpha1", "Workload", "c", "spec: {podGroups: []}"),
        pod("workloadRef: {name: c, podGroup: workers}, schedulingGroup: {podGroupName: b}"),
    ];
    let outcome = load(objects.concat());
    let described = outcome.all("PodGroup").into_iter().chain(outcome.all("Workload"));
    assert_eq!(Vec::from_iter(described.map(|object| &object["metadata"]["namespace"])), ["default"; 3]);
    assert_eq!(outcome.one("Pod")["spec"]["workloadRef"]["podGroup"], "workers");
    assert_eq!(outcome.warnings, [""; 0]);
}
