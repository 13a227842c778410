//! `GangScheduling`: each dialect's mark, its minimum, and the constraints that are checked or refused.

use serde_json::{Value, json};

use super::{
    GPU, REQUIRED, Results, gang, given, gpu_node, member, object, pod_group, schedule, schedule_with_args, worker,
    workers,
};
use crate::scene::{annotated, labelled, on, pod, requesting, urgent};
use crate::support::{self, assert_contains};

const COSCHEDULING: &str = "scheduling.x-k8s.io/v1alpha1";
const OLD_COSCHEDULING: &str = "scheduling.sigs.k8s.io/v1alpha1";
const VOLCANO: &str = "scheduling.volcano.sh/v1beta1";
const KAI: &str = "scheduling.run.ai/v2alpha2";
const KUBERNETES_1_36: &str = "scheduling.k8s.io/v1alpha2";
const KUBERNETES_1_37: &str = "scheduling.k8s.io/v1beta1";

fn node(gpus: u64) -> Vec<Value> {
    vec![gpu_node("a", gpus)]
}

fn with_spec(mut pod: Value, field: &str, value: Value) -> Value {
    pod["spec"][field] = value;
    pod
}

/// Gives a pod the mark that goes with PodGroups of this version.
fn marked(pod: Value, api_version: &str, name: &str) -> Value {
    match api_version {
        COSCHEDULING => member(pod, name),
        OLD_COSCHEDULING => labelled(pod, "pod-group.scheduling.sigs.k8s.io", name),
        VOLCANO => annotated(pod, "scheduling.k8s.io/group-name", name),
        KAI => annotated(pod, "pod-group-name", name),
        _ => with_spec(pod, "schedulingGroup", json!({"podGroupName": name})),
    }
}

/// A PodGroup with `size` workers and that minimum, unless `fields` of its spec say otherwise.
fn described(api_version: &str, name: &str, size: u32, fields: Value) -> Vec<Value> {
    let mut spec = match api_version.starts_with("scheduling.k8s.io/") {
        true => json!({"schedulingPolicy": {"gang": {"minCount": size}}}),
        false => json!({"minMember": size}),
    };
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let pods = workers(name, size, |pod| marked(pod, api_version, name));
    [vec![object(api_version, "PodGroup", name, spec)], pods].concat()
}

fn koordinator(pod: Value, name: &str, annotations: &[(&str, &str)]) -> Value {
    let add =
        |pod, (key, value): &(&str, &str)| annotated(pod, &format!("gang.scheduling.koordinator.sh/{key}"), *value);
    [("name", name)].iter().chain(annotations).fold(pod, add)
}

fn workload(name: &str, minimum: u32) -> Value {
    let groups = json!([
        {"name": "driver", "policy": {"basic": {}}},
        {"name": "workers", "policy": {"gang": {"minCount": minimum}}},
    ]);
    object("scheduling.k8s.io/v1alpha1", "Workload", name, json!({"podGroups": groups}))
}

/// A gang of `size` in each dialect, with its name.
fn in_every_dialect(size: u32) -> Vec<(&'static str, Vec<Value>)> {
    let minimum = size.to_string();
    let by_labels = |pod| {
        let pod = labelled(pod, "pod-group.scheduling.sigs.k8s.io/name", "labels");
        labelled(pod, "pod-group.scheduling.sigs.k8s.io/min-available", &minimum)
    };
    let by_workload = |pod| with_spec(pod, "workloadRef", json!({"name": "v135", "podGroup": "workers"}));
    let respelt = |pod| annotated(pod, "scheduling.volcano.sh/group-name", "respelt");
    let respelt_group = object(VOLCANO, "PodGroup", "respelt", json!({"minMember": size}));
    let with_objects = [
        ("coscheduling", COSCHEDULING, json!({"scheduleTimeoutSeconds": 10})),
        ("old", OLD_COSCHEDULING, json!({})),
        (
            "v136",
            KUBERNETES_1_36,
            json!({"disruptionMode": "Pod", "priority": 0, "podGroupTemplateRef": {"workload": {}}}),
        ),
        (
            "v137",
            KUBERNETES_1_37,
            json!({"disruptionMode": {"single": {}}, "preemptionPolicy": "PreemptLowerPriority"}),
        ),
        ("alpha", "scheduling.k8s.io/v1alpha3", json!({"workloadRef": {"workloadName": "w"}})),
        ("volcano", VOLCANO, json!({"queue": "default", "minResources": {GPU: size}})),
        (
            "kai",
            KAI,
            json!({"queue": "default-queue", "priorityClassName": "train", "topologyConstraint": {}, "backoffLimit": 6}),
        ),
    ];
    let mut gangs =
        Vec::from(with_objects.map(|(name, version, fields)| (name, described(version, name, size, fields))));
    let harmless = [("min-available", minimum.as_str()), ("mode", "NonStrict"), ("groups", r#"["t1/koordinator"]"#)];
    gangs.extend([
        ("v135", [vec![workload("v135", size)], workers("v135", size, by_workload)].concat()),
        ("respelt", [vec![respelt_group], workers("respelt", size, respelt)].concat()),
        ("koordinator", workers("koordinator", size, |pod| koordinator(pod, "koordinator", &harmless))),
        ("labels", workers("labels", size, by_labels)),
    ]);
    gangs
}

fn schedule_all(gpus: u64, gangs: &[(&str, Vec<Value>)]) -> Results {
    schedule(&[node(gpus), gangs.iter().flat_map(|(_, objects)| objects.clone()).collect()])
}

#[test]
fn a_gang_of_any_dialect_is_placed_whole_or_not_at_all() {
    let gangs = in_every_dialect(3);
    let with_room = schedule_all(100, &gangs);
    let without = schedule_all(2, &gangs);
    for (name, _) in gangs {
        let title = if name == "v135" { "t1/v135-workers".to_owned() } else { format!("t1/{name}") };
        assert_eq!(with_room.nodes(name), ["a"; 3], "{:?}", with_room.all(name));
        assert_eq!(with_room.field(name, "gang"), title);
        assert_contains(without.message(name), &format!("gang {title}: 2 of 3 fit; the rest: Insufficient {GPU}"));
    }
}

#[test]
fn a_gang_of_one_is_a_plain_pod() {
    let gangs = in_every_dialect(1);
    let results = schedule_all(100, &gangs);
    for (name, _) in gangs {
        assert_eq!((results.nodes(name), results.field(name, "gang")), (vec!["a"], ""), "{name}");
    }
}

#[test]
fn empty_marks_the_basic_policy_and_the_labels_of_jobs_and_kueue_make_no_gang() {
    let empty = [COSCHEDULING, OLD_COSCHEDULING, VOLCANO, KAI, KUBERNETES_1_37];
    let empty = empty.iter().enumerate().map(|(index, version)| marked(worker(&format!("empty-{index}")), version, ""));
    let queued = |pod| {
        let pod =
            labelled(labelled(pod, "batch.kubernetes.io/job-name", "job"), "kueue.x-k8s.io/pod-group-name", "job");
        annotated(pod, "kueue.x-k8s.io/pod-group-total-count", "8")
    };
    let driver = with_spec(worker("driver"), "workloadRef", json!({"name": "job", "podGroup": "driver"}));
    let basic = described(KUBERNETES_1_37, "basic", 2, json!({"schedulingPolicy": {"basic": {}}}));
    let results =
        schedule(&[node(100), empty.collect(), workers("job", 2, queued), vec![workload("job", 8), driver], basic]);
    for name in ["empty", "job", "driver", "basic"] {
        assert_eq!((results.racks(name), results.field(name, "gang")), (vec!["a"], ""), "{name}");
    }
}

#[test]
fn the_first_of_several_marks_counts() {
    let order = [COSCHEDULING, KUBERNETES_1_37, VOLCANO, OLD_COSCHEDULING, KAI];
    // The pod `pN` has the marks from the Nth on, and none of their objects exists.
    let pod = |first: usize| {
        order[first..].iter().fold(worker(&format!("p{first}")), |pod, version| marked(pod, version, "g"))
    };
    let results = schedule(&[node(8), (0..order.len()).map(pod).collect()]);
    for (first, version) in order.iter().enumerate() {
        let group = version.split('/').next().unwrap();
        let expected =
            format!("waiting for PodGroup.{group} t1/g: it does not exist, or wasched lacks the right to read it");
        assert_contains(results.message(&format!("p{first}")), &expected);
    }
}

#[test]
fn a_gang_waits_for_its_members_and_takes_more_than_its_minimum() {
    let few = [vec![pod_group("few", 3)], workers("few", 2, |pod| member(pod, "few"))].concat();
    let many = [vec![pod_group("many", 2)], workers("many", 4, |pod| member(pod, "many"))].concat();
    let results = schedule(&[node(3), few, many]);
    assert_eq!(results.message("few"), "gang t1/few: waiting for members: 2 of 3 exist");
    assert_eq!(results.nodes("many"), ["a"; 3]);
}

#[test]
fn members_that_run_or_have_succeeded_count() {
    let mut objects = gang("g", 3);
    objects[1] = on(objects[1].take(), "a");
    objects[2] = on(objects[2].take(), "a");
    objects[2]["metadata"]["uid"] = "done".into();
    objects[2]["status"]["phase"] = "Succeeded".into();
    assert_eq!(schedule(&[node(2), objects]).nodes("g"), ["a"]);
}

#[test]
fn each_replica_of_a_workloads_group_is_a_gang() {
    let replica = |key: &'static str| {
        move |pod| with_spec(pod, "workloadRef", json!({"name": "w", "podGroup": "workers", "podGroupReplicaKey": key}))
    };
    let results = schedule(&[
        node(8),
        vec![workload("w", 2)],
        workers("whole", 2, replica("0")),
        workers("half", 1, replica("1")),
    ]);
    assert_eq!(results.nodes("whole"), ["a"; 2]);
    assert_eq!(results.message("half"), "gang t1/w-workers-1: waiting for members: 1 of 2 exist");
}

#[test]
fn a_wrong_or_unimplemented_field_of_a_pod_group_is_named() {
    let policy = |policy: Value| json!({"schedulingPolicy": policy});
    let cases = [
        (COSCHEDULING, json!({"minMember": -1}), "minMember is -1, but must be a number of pods"),
        (COSCHEDULING, json!({"minMember": "2"}), r#"minMember is "2", but must be a number of pods"#),
        (COSCHEDULING, json!({"minMembers": 2}), "minMembers is not implemented"),
        (
            COSCHEDULING,
            json!({"minResources": {"cpu": "lots"}}),
            r#"minResources.cpu is "lots", but must be a quantity"#,
        ),
        (COSCHEDULING, json!({"minResources": 4}), "minResources is 4, but must be an object"),
        (VOLCANO, json!({"queue": "research"}), r#"queue is "research", and queues are not implemented"#),
        (VOLCANO, json!({"queue": "research", "minMember": 1}), r#"queue is "research""#),
        (VOLCANO, json!({"subGroupPolicy": [{"name": "s"}]}), "subGroupPolicy is not implemented"),
        (VOLCANO, json!({"networkTopology": {"mode": "hard"}}), "networkTopology is not implemented"),
        (VOLCANO, json!({"priorityClassName": "high"}), r#"priorityClassName is "high", but the pod has none"#),
        (VOLCANO, json!({"minTaskMember": {"ps": -1}}), "minTaskMember.ps must be a number of pods"),
        (KAI, json!({"queue": "research"}), r#"queue is "research""#),
        (KAI, json!({"subGroups": [{"name": "s"}]}), "subGroups is not implemented"),
        (
            KAI,
            json!({"topologyConstraint": {"requiredTopologyLevel": "rack"}}),
            "topologyConstraint is not implemented",
        ),
        (KAI, json!({"preemptibility": "non-preemptible"}), r#"preemptibility is "non-preemptible""#),
        (KAI, json!({"priorityClassName": "inference"}), r#"priorityClassName is "inference""#),
        (KUBERNETES_1_36, json!({"priority": 5}), "priority is 5, but the pod has 0"),
        (KUBERNETES_1_36, json!({"resourceClaims": [{"name": "c"}]}), "resourceClaims is not implemented"),
        (
            KUBERNETES_1_37,
            json!({"parentCompositePodGroupName": "p"}),
            "parentCompositePodGroupName is not implemented",
        ),
        (KUBERNETES_1_37, json!({"preemptionPolicy": "Never"}), r#"preemptionPolicy is "Never""#),
        (KUBERNETES_1_37, json!({"disruptionMode": {"half": {}}}), r#"disruptionMode is {"half":{}}"#),
        (
            KUBERNETES_1_37,
            json!({"schedulingConstraints": {"spread": 1}}),
            "schedulingConstraints.spread is not implemented",
        ),
        (
            KUBERNETES_1_37,
            json!({"schedulingConstraints": {"topology": [{}]}}),
            "schedulingConstraints.topology[0].key must",
        ),
        (KUBERNETES_1_37, policy(json!({"gang": {}})), "schedulingPolicy.gang.minCount must be at least 1"),
        (
            KUBERNETES_1_37,
            policy(json!({"gang": {"minCount": 2, "step": 2}})),
            "schedulingPolicy.gang.step is not implemented",
        ),
        (KUBERNETES_1_37, policy(json!({})), "schedulingPolicy must have either gang or basic"),
    ];
    let gangs =
        cases.iter().enumerate().flat_map(|(index, case)| described(case.0, &format!("g{index}"), 2, case.1.clone()));
    let results = schedule(&[node(100), gangs.collect()]);
    for (index, (version, _, expected)) in cases.into_iter().enumerate() {
        let group = version.split('/').next().unwrap();
        assert_contains(
            results.message(&format!("g{index}")),
            &format!("PodGroup.{group} t1/g{index}: spec.{expected}"),
        );
    }
}

#[test]
fn a_wrong_or_unimplemented_mark_on_a_pod_is_named() {
    let two = |name, key, value| koordinator(worker(name), name, &[("min-available", "2"), (key, value)]);
    let cases = [
        (koordinator(worker("bare"), "g", &[]), "lacks the annotation gang.scheduling.koordinator.sh/min-available"),
        (two("word", "min-available", "two"), r#"min-available is "two", but must be a number of pods"#),
        (two("tied", "groups", r#"["t1/tied", "t1/other"]"#), "groups names other gangs, which is not implemented"),
        (two("garbled", "groups", "t1/other"), "groups must be a JSON list"),
        (two("strict", "match-policy", "only-waiting"), r#"match-policy is "only-waiting", which is not implemented"#),
        (two("near", "network-topology-spec", "{}"), "network-topology-spec is not implemented"),
        (
            annotated(worker("yunikorn"), "yunikorn.apache.org/task-group-name", "g"),
            "yunikorn.apache.org/task-group-name",
        ),
        (
            annotated(worker("alone"), REQUIRED, "rack"),
            "has the annotation wasched.io/required-topology, but is in no gang",
        ),
        (with_spec(worker("vague"), "workloadRef", json!({"name": "w"})), "spec.workloadRef.podGroup must name"),
        (
            with_spec(worker("lost"), "workloadRef", json!({"name": "w", "podGroup": "x"})),
            r#"Workload.scheduling.k8s.io t1/w: spec.podGroups has no group "x""#,
        ),
    ];
    let results = schedule(&[node(100), vec![workload("w", 2)], cases.iter().map(|(pod, _)| pod.clone()).collect()]);
    for (pod, expected) in &cases {
        assert_contains(results.message(pod["metadata"]["name"].as_str().unwrap()), expected);
    }
}

#[test]
fn koordinators_annotations_on_a_pod_group_are_checked_too() {
    let mut objects = described(OLD_COSCHEDULING, "g", 2, json!({}));
    objects[0] = annotated(objects[0].take(), "gang.scheduling.koordinator.sh/groups", r#"["t1/g", "t1/other"]"#);
    assert_contains(
        schedule(&[node(8), objects]).message("g"),
        "t1/g: annotation gang.scheduling.koordinator.sh/groups names other",
    );
}

#[test]
fn the_argument_lets_queues_pass() {
    let objects = [
        node(8),
        described(VOLCANO, "listed", 2, json!({"queue": "research"})),
        described(KAI, "other", 2, json!({"queue": "sales"})),
    ];
    let results = schedule_with_args("GangScheduling", json!({"ignoreQueues": ["research"]}), &objects);
    assert_eq!(results.nodes("listed"), ["a"; 2]);
    assert_contains(results.message("other"), "list the queue in GangScheduling's ignoreQueues");
    assert_eq!(schedule_with_args("GangScheduling", json!({"ignoreQueues": ["*"]}), &objects).nodes("other"), ["a"; 2]);
}

/// How many of a gang's three running workers an urgent pod evicts to get one GPU.
fn victims(mut objects: Vec<Value>) -> usize {
    for pod in objects.iter_mut().filter(|object| object["kind"] == "Pod") {
        *pod = on(pod.take(), "a");
    }
    schedule(&[node(3), objects, vec![urgent(worker("urgent"))]]).all("urgent")[0]["preempted"]
        .as_array()
        .unwrap()
        .len()
}

#[test]
fn the_disruption_mode_says_whether_members_are_evicted_together() {
    let cases = [
        (KUBERNETES_1_36, json!("Pod"), 1),
        (KUBERNETES_1_36, json!("PodGroup"), 3),
        (KUBERNETES_1_37, json!({"single": {}}), 1),
        (KUBERNETES_1_37, json!({"all": {}}), 3),
    ];
    for (version, mode, expected) in cases {
        let fields = json!({"schedulingPolicy": {"gang": {"minCount": 1}}, "disruptionMode": mode});
        assert_eq!(victims(described(version, "g", 3, fields)), expected, "{mode}");
    }
}

#[test]
fn running_members_of_a_refused_gang_are_still_evicted_as_a_gang() {
    assert_eq!(victims(described(VOLCANO, "g", 3, json!({"queue": "research"}))), 3);
    let in_task_group = |pod| {
        let pod = annotated(labelled(pod, "applicationId", "app"), "yunikorn.apache.org/task-group-name", "workers");
        annotated(pod, "yunikorn.apache.org/task-groups", r#"[{"name": "workers", "minMember": 3}]"#)
    };
    assert_eq!(victims(workers("g", 3, in_task_group)), 3);
}

#[test]
fn min_resources_beyond_the_members_requests_must_be_free_in_the_cluster() {
    // The nodes have 32 cores and 4 GPUs between them. A Spark driver's PodGroup counts executors that do not exist yet.
    let nodes = vec![gpu_node("a", 2), gpu_node("b", 2)];
    let outcome =
        |resources: Value| schedule(&[nodes.clone(), described(VOLCANO, "g", 1, json!({"minResources": resources}))]);
    let quota = json!({"cpu": 32, "requests.cpu": "32000m", "limits.cpu": 64, "count/pods": 500, "pods": 5, GPU: "4"});
    assert_eq!(outcome(quota).nodes("g").len(), 1);
    assert_contains(outcome(json!({"requests.cpu": "32001m"})).message("g"), "minResources ask for 32001m cpu");
    assert_contains(outcome(json!({GPU: 5})).message("g"), "minResources ask for 5 nvidia.com/gpu");
    assert_contains(outcome(json!({"pods": 221})).message("g"), "minResources ask for 221 pods");
}

#[test]
fn min_resources_keep_neither_a_started_gang_nor_preemption_waiting() {
    let started = described(COSCHEDULING, "g", 1, json!({"minResources": {GPU: 4}}));
    let driver = on(member(worker("driver"), "g"), "a");
    assert_eq!(schedule(&[node(2), started, vec![driver]]).nodes("g"), ["a"]);

    let mut covered = described(COSCHEDULING, "g", 2, json!({"minResources": {GPU: 2}}));
    covered[1..].iter_mut().for_each(|pod| *pod = urgent(pod.take()));
    let resident = on(requesting(pod("resident"), GPU, "2"), "a");
    assert_eq!(schedule(&[node(2), covered, vec![resident]]).nodes("g"), ["a"; 2]);
}

#[test]
fn min_task_member_decides_which_members_make_up_the_minimum() {
    let outcome = |gpus, tasks: Value, servers| {
        let group = object(VOLCANO, "PodGroup", "g", json!({"minMember": 2, "minTaskMember": tasks}));
        let of_task =
            |task: &'static str| move |pod| annotated(marked(pod, VOLCANO, "g"), "volcano.sh/task-spec", task);
        schedule(&[
            node(gpus),
            vec![group],
            workers("early", 3, of_task("worker")),
            workers("late", servers, of_task("ps")),
        ])
    };
    let results = outcome(2, json!({"ps": 1, "worker": 1}), 1);
    assert_eq!((results.nodes("early").len(), results.nodes("late").len()), (1, 1));
    assert_contains(
        outcome(8, json!({"ps": 1}), 0).message("early"),
        "waiting for members of the task ps: 0 of 1 exist",
    );
    // Their sum is above the gang's minimum.
    assert_eq!(outcome(8, json!({"ps": 1, "worker": 2}), 0).nodes("early").len(), 3);
}

#[test]
fn one_call_serves_all_pods_that_have_no_mark() {
    let unlike = |index: u32| {
        let name = format!("plain-{index}");
        requesting(labelled(annotated(worker(&name), "note", &name), "app", &name), "cpu", &format!("{}m", index + 1))
    };
    let report = support::json(&mut given("schedule", &[node(20), (0..20).map(unlike).collect()]));
    assert_eq!(report["summary"]["placed"], 20);
    assert_eq!(report["summary"]["policies"]["GangScheduling"]["calls"], 1);
}
