use serde_json::{Value, json};

use super::{given, node, pod, puppet};
use crate::support::{assert_contains, json, stdout, wasched};

#[test]
fn counts_what_fits_on_each_node_and_says_what_stops_the_next() {
    let input = node("a", 4) + &node("b", 2) + &node("c", 1) + &pod("p", "1500m", "");
    let report = json(&mut given(input.clone(), "capacity p"));
    assert_eq!(
        report,
        json!({
            "pod": "default/p",
            "count": 3,
            "nodes": {"a": 2, "b": 1},
            "message": "0/3 nodes are available: 3 Insufficient cpu.",
            "reasons": {"Insufficient cpu": 3},
        })
    );
    let text = stdout(&mut given(input, "capacity p"));
    assert_contains(&text, "3 more like default/p fit, on 2 nodes.\n");
    assert_contains(&text, "a        2  cpu: needs 1500m");
}

#[test]
fn running_pod_keeps_its_room_and_nobody_is_preempted() {
    let input = node("a", 4) + &pod("p", "1", "nodeName: a, priority: 9") + &pod("lowly", "1", "nodeName: a");
    assert_eq!(json(&mut given(input, "capacity p"))["count"], 2);
}

#[test]
fn pending_pods_take_room_only_on_request() {
    let input = node("a", 5) + &pod("p", "1", "") + &pod("other", "2", "");
    assert_eq!(json(&mut given(input.clone(), "capacity p"))["count"], 5);
    assert_contains(&stdout(&mut given(input.clone(), "capacity p")), "leaves out 1 other pending pod;");
    assert_eq!(json(&mut given(input, "capacity p --after-pending"))["count"], 2);
}

#[test]
fn copies_repel_each_other_as_replicas_would() {
    let alone = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
        [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: p}}}]}}";
    let report = json(&mut given(node("a", 9) + &node("b", 9) + &pod("p", "1", alone), "capacity p"));
    assert_eq!(report["nodes"], json!({"a": 1, "b": 1}));
}

#[test]
fn copies_of_a_stateful_pod_get_claims_of_their_own() {
    // A replica takes 220Gi, and the groups have 500Gi, 300Gi and 210Gi free.
    let capacity =
        |flags: &[&str]| json(wasched().args(["capacity", "postgres", "-f", "examples/clusters/lvm"]).args(flags));
    assert_eq!(capacity(&[])["nodes"], json!({"db-a": 2, "db-b": 1}));
    assert_eq!(capacity(&["--after-pending"])["count"], 0);
}

#[test]
fn each_ephemeral_claim_takes_a_volume_and_a_named_claim_is_shared() {
    let claim = "spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    let mut cluster = node("a", 5)
        + "---\n{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: local},
            provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}\n";
    for name in ["v1", "v2"] {
        cluster += &format!(
            "---\n{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {name}}},
              spec: {{storageClassName: local, accessModes: [ReadWriteOnce], capacity: {{storage: 1Gi}}}}}}\n"
        );
    }
    let count = |rest: String| json(&mut given(cluster.clone() + &rest, "capacity p"))["count"].take();
    assert_eq!(
        count(pod("p", "1", &format!("volumes: [{{name: tmp, ephemeral: {{volumeClaimTemplate: {{{claim}}}}}}}]"))),
        2
    );
    let shared = format!("---\n{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: c}}, {claim}}}\n");
    assert_eq!(count(shared + &pod("p", "1", "volumes: [{name: data, persistentVolumeClaim: {claimName: c}}]")), 5);
}

#[test]
fn third_partys_policy_bounds_the_count() {
    let licensed = pod("p", "1", "").replace("labels:", "annotations: {licence: x}, labels:");
    let report = json(&mut given(
        node("a", 9) + &node("b", 9) + &licensed + &puppet("filter: {quota: [licence, 3]}"),
        "capacity p",
    ));
    assert_eq!((&report["count"], &report["reasons"]), (&json!(3), &json!({"the quota was used up": 2})));
}

#[test]
fn max_stops_the_count_and_says_so() {
    let input = node("a", 9) + &pod("p", "1", "");
    let report = json(&mut given(input.clone(), "capacity p --max 4"));
    assert_eq!((&report["count"], &report["message"]), (&json!(4), &Value::Null));
    assert_contains(&stdout(&mut given(input, "capacity p --max 4")), "At least 4 more");
}
