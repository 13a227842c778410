//! `schedule --drain`.

use serde_json::{Value, json};

use super::{fields, given, labelled, node, owned, pod, puppet, replicas, totals, workload};
use crate::support::{assert_contains, json, stderr, stdout};

fn drain(input: String, nodes: &str) -> Value {
    json(given(input, "schedule").args(["--drain", nodes]))
}

fn budget(name: &str, bound: &str) -> String {
    format!(
        "---\n{{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{name: {name}}},
          spec: {{selector: {{matchLabels: {{app: web}}}}, {bound}}}}}\n"
    )
}

fn zones() -> String {
    labelled(node("a1", 4), "zone: a")
        + &labelled(node("a2", 4), "zone: a, spot: 'true'")
        + &labelled(node("b1", 4), "zone: b")
}

#[test]
fn pods_are_placed_again_under_their_own_names_and_daemons_go_with_their_node() {
    let input =
        zones() + &replicas("web", "1", &["a1", "a2", "b1"], "") + &owned("DaemonSet", "agent", 0, "1", "nodeName: a1");
    let run = drain(input.clone(), "zone=a");
    assert_eq!(fields(&run["results"], ["pod", "node"]), json!([["default/web-0", "b1"], ["default/web-1", "b1"]]));
    assert_eq!([&run["summary"]["nodes"], &run["drain"]["evicted"]], [1, 2]);
    given(input, "schedule --drain zone=a --fail-on-pending").assert().success();
}

#[test]
fn nodes_are_chosen_by_name_or_by_any_label_selector() {
    for (choice, nodes) in [
        ("a1", json!(["a1"])),
        ("node/a1,b1", json!(["a1", "b1"])),
        ("zone==a,!spot", json!(["a1"])),
        ("zone!=a", json!(["b1"])),
        ("spot", json!(["a2"])),
        ("zone in (a, c), spot notin (true)", json!(["a1"])),
    ] {
        assert_eq!(drain(zones(), choice)["drain"]["nodes"], nodes, "{choice}");
    }
    assert_eq!(json(&mut given(zones(), "schedule --drain a1 --drain spot"))["drain"]["nodes"], json!(["a1", "a2"]));
    assert_contains(&stderr(&mut given(zones(), "schedule --drain b11"), 2), "did you mean b1?");
    assert_contains(
        &stderr(&mut given(zones(), "schedule --drain zone=c"), 2),
        "no node has this name or these labels",
    );
    assert_contains(
        &stderr(&mut given(zones(), "schedule --drain zone>a"), 2),
        "neither a node's name nor a requirement",
    );
}

#[test]
fn each_pod_that_would_not_come_back_has_its_cause() {
    let disk = "---\n{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {capacity: {storage: 1Gi}, nodeAffinity:
                  {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}}}}
                \n---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
                  spec: {volumeName: disk, resources: {requests: {storage: 1Gi}}}}\n";
    let input = zones()
        + disk
        + &pod("bare", "0", "nodeName: a1")
        + &owned(
            "StatefulSet",
            "db",
            0,
            "0",
            "nodeName: a1, volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]",
        )
        + &replicas("web", "3", &["a2", "b1"], "volumes: [{name: cache, emptyDir: {}}]");
    let run = drain(input.clone(), "zone=a");
    assert_eq!(
        fields(&run["drain"]["stranded"], ["pod", "node", "cause"]),
        json!([
            ["default/bare", "a1", "no controller"],
            ["default/db-0", "a1", "local volume"],
            ["default/web-0", "a2", "no room"]
        ])
    );
    assert_eq!(run["drain"]["empty_dirs"], json!(["default/web-0"]));
    // The volume is reachable from the zone's other node.
    assert_eq!(fields(&drain(input.clone(), "a1")["drain"]["stranded"], ["pod"]), json!([["default/bare"]]));
    given(input, "schedule --drain a1 --fail-on-pending").assert().code(3);
}

#[test]
fn pod_gets_a_fresh_ephemeral_volume_and_its_devices_anew() {
    let slice = |node: &str| {
        format!(
            "---\n{{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {{name: {node}}},
              spec: {{nodeName: {node}, driver: a.io, pool: {{name: {node}, generation: 1, resourceSliceCount: 1}}, devices: [{{name: gpu}}]}}}}\n"
        )
    };
    let on_a = "{nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [a]}]}]}";
    let owner = "ownerReferences: [{apiVersion: v1, kind: Pod, name: web-0, uid: web-0, controller: true}]";
    let size = "resources: {requests: {storage: 1Gi}}";
    let objects = format!(
        "---\n{{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {{name: gpu}}, spec: {{}}}}
         \n---\n{{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {{name: gpu}},
           spec: {{devices: {{requests: [{{name: gpu, exactly: {{deviceClassName: gpu}}}}]}}}},
           status: {{reservedFor: [{{resource: pods, name: web-0, uid: web-0}}],
             allocation: {{nodeSelector: {on_a}, devices: {{results: [{{request: gpu, driver: a.io, pool: a, device: gpu}}]}}}}}}}}
         \n---\n{{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {{name: local}}, provisioner: a.io, volumeBindingMode: WaitForFirstConsumer}}
         \n---\n{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: old}}, spec: {{capacity: {{storage: 1Gi}},
           nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: [{{key: kubernetes.io/hostname, operator: In, values: [a]}}]}}]}}}}}}}}
         \n---\n{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: web-0-tmp, {owner}}},
           spec: {{storageClassName: local, volumeName: old, {size}}}}}\n"
    );
    let spec = format!(
        "resourceClaims: [{{name: gpu, resourceClaimName: gpu}}], volumes: [{{name: tmp, ephemeral: {{volumeClaimTemplate: {{spec: {{{size}}}}}}}}}]"
    );
    let run = drain(
        node("a", 4) + &node("b", 4) + &slice("a") + &slice("b") + &objects + &replicas("web", "1", &["a"], &spec),
        "a",
    );
    let result = &run["results"][0];
    assert_eq!([&result["node"], &result["devices"]["default/gpu"][0]["pool"]], ["b", "b"], "{result}");
    assert_eq!(result["claims"], json!({"web-0-tmp": null}));
    assert_eq!(run["summary"]["devices"]["a.io"], json!({"allocated": 1, "total": 1}));
}

#[test]
fn budget_blocks_if_it_allows_nothing_or_pods_that_stay_away_use_it_up() {
    // Two of three replicas are evicted, and `room` says how many fit again.
    let blocking = |room: u32, budgets: String| {
        let input = node("a", 2) + &node("b", 1 + room) + &replicas("web", "1", &["a", "a", "b"], "") + &budgets;
        fields(&drain(input, "a")["drain"]["blocking_budgets"], ["budget", "disruptions_allowed"])
    };
    assert_eq!(blocking(2, budget("web", "minAvailable: 3")), json!([["default/web", 0]]));
    assert_eq!(blocking(2, budget("web", "maxUnavailable: 1")), json!([]), "one after the other");
    assert_eq!(blocking(1, budget("web", "maxUnavailable: 1")), json!([["default/web", 1]]));
    assert_eq!(blocking(0, budget("web", "maxUnavailable: 1")), json!([["default/web", 1]]));
    assert_eq!(blocking(0, budget("web", "maxUnavailable: 2")), json!([]));
    let both = budget("one", "maxUnavailable: 3") + &budget("two", "maxUnavailable: 3");
    assert_eq!(blocking(2, both), json!([["default/one", 3], ["default/two", 3]]));
}

#[test]
fn budget_counts_the_pending_pods_that_would_be_running_by_then() {
    let input = node("a", 1) + &node("b", 2) + &replicas("web", "1", &["a"], "") + &budget("web", "minAvailable: 1");
    assert_eq!(drain(input.clone(), "a")["drain"]["blocking_budgets"].as_array().unwrap().len(), 1);
    assert_eq!(drain(input + &owned("ReplicaSet", "web", 1, "1", ""), "a")["drain"]["blocking_budgets"], json!([]));
}

#[test]
fn unready_pod_is_held_only_by_a_budget_that_is_short_and_does_not_let_it_go() {
    let crashing = replicas("web", "1", &["a"], "").replacen(
        "spec:",
        "status: {conditions: [{type: Ready, status: 'False'}]}, spec:",
        1,
    );
    for (bound, blocks) in [
        ("minAvailable: 1", 1),
        ("minAvailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow", 0),
        ("minAvailable: 0", 0),
    ] {
        let run = drain(node("a", 1) + &node("b", 1) + &crashing + &budget("web", bound), "a");
        assert_eq!(run["drain"]["blocking_budgets"].as_array().unwrap().len(), blocks, "{bound}");
    }
}

#[test]
fn pod_that_spreads_over_zones_comes_back_only_once_its_zone_is_deleted() {
    let spread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]";
    let run = drain(zones() + &replicas("web", "1", &["a1", "b1"], spread), "zone=b");
    assert_eq!(totals(&run), [1, 0]);
    assert_eq!(run["drain"]["after_deletion"], json!(["default/web-1"]));
}

#[test]
fn pod_that_tolerates_everything_does_not_stay() {
    let run =
        drain(node("a", 64) + &node("b", 1) + &replicas("web", "1", &["a"], "tolerations: [{operator: Exists}]"), "a");
    assert_eq!(fields(&run["results"], ["node"]), json!([["b"]]));
}

#[test]
fn victim_of_an_evicted_pod_must_find_room_too() {
    let input =
        node("a", 2) + &node("b", 2) + &replicas("web", "2", &["a"], "priority: 9") + &replicas("low", "1", &["b"], "");
    let run = drain(input.clone(), "a");
    assert_eq!(fields(&run["drain"]["stranded"], ["pod", "cause"]), json!([["default/low-0", "preempted"]]));
    let run = drain(input + &node("c", 1), "a");
    assert_eq!(fields(&run["results"], ["pod", "node"]), json!([["default/web-0", "b"], ["default/low-0", "c"]]));
    assert_eq!(run["drain"]["stranded"], json!([]));
}

#[test]
fn policies_have_their_say() {
    let input = zones() + &replicas("web", "1", &["b1"], "") + &puppet("filter: {require: [zone, b]}");
    assert_contains(drain(input, "b1")["drain"]["stranded"][0]["message"].as_str().unwrap(), "0/2 nodes are available");
}

#[test]
fn pod_is_not_replaced_past_a_jobs_limit_an_overdrawn_quota_or_a_template_that_names_its_node() {
    let job = |spec: &str| {
        format!(
            "---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: web, uid: web}},
              spec: {{{spec}, template: {{spec: {{containers: [{{name: main}}]}}}}}}}}\n"
        ) + &owned("Job", "web", 0, "1", "nodeName: a").replace("apps/v1", "batch/v1")
    };
    let quota = |cores: u32| {
        format!(
            "---\n{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: team}}, spec: {{hard: {{cpu: {cores}}}}}}}\n"
        ) + &replicas("web", "1", &["a", "b"], "")
    };
    let pinned = workload("ReplicaSet", "web", "1", "", "nodeName: a") + &replicas("web", "1", &["a"], "");
    for (input, why) in [
        (job("backoffLimit: 0"), Some("backoff limit")),
        (job("backoffLimit: 1"), None),
        (quota(1), Some("exceeded quota")),
        (quota(2), None),
        (pinned, Some("names its node")),
    ] {
        let run = drain(node("a", 4) + &node("b", 4) + &input, "a");
        let stranded = &run["drain"]["stranded"][0];
        assert_eq!(stranded["cause"], json!(why.map(|_| "not replaced")), "{input}");
        why.iter().for_each(|why| assert_contains(stranded["message"].as_str().unwrap(), why));
    }
}

#[test]
fn pod_that_waits_for_its_deletion_comes_back_with_the_new_template() {
    let set = workload("StatefulSet", "db", "8", "updateStrategy: {type: OnDelete}", "");
    let run = drain(node("a", 4) + &node("b", 4) + &set + &owned("StatefulSet", "db", 0, "1", "nodeName: a"), "a");
    assert_eq!(fields(&run["drain"]["stranded"], ["pod", "cause"]), json!([["default/db-0", "no room"]]));
}

#[test]
fn node_cannot_go_if_a_pending_pod_needs_it() {
    let input = node("a", 4) + &node("b", 4) + &pod("first", "3", "") + &pod("second", "3", "") + &pod("huge", "9", "");
    assert_eq!(drain(input.clone(), "a")["drain"]["turned_away"], json!(["default/second"]));
    let text = stdout(&mut given(input, "schedule --drain a"));
    assert_contains(&text, "Node a cannot go as things stand: 1 pending pod would fit nowhere else.");
}
