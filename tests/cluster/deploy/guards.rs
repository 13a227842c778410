//! What the roles and the admission policy of the plain manifests allow and refuse.

use super::{CHART, MANIFESTS};
use crate::support::*;

const RECORDS: [&str; 6] = [
    "wasched.io/policies",
    "wasched.io/reserved",
    "wasched.io/selected-devices",
    "wasched.io/selected-networks",
    "wasched.io/selected-storages",
    "mine.shop.tenant.wasched.io/note",
];
const REQUESTS: [&str; 8] = ["hypervisor", "vcpus", "memory", "disks", "nics", "device-requests", "groups", "batch"];
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

#[track_caller]
fn assert_refused(answer: Result<Value, Refused>, part: &str) {
    let refused = answer.unwrap_err();
    assert!(refused.code == 403 && refused.message.contains(part), "expected {part:?} in {refused:?}");
}

/// A patch that sets or removes an annotation.
fn writing(key: &str, value: Option<&str>) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

#[test]
fn tenants_manage_their_policies_and_cannot_touch_the_accounts() {
    let Some(plane) = Plane::start() else { return };
    stdout(&mut plane.kubectl(&format!("apply -f {CHART}/crds -f {MANIFESTS}")));
    plane.wait_for_crds();
    let _controllers = plane.controller_manager("clusterrole-aggregation-controller");
    plane.api.create(namespace("shop"));
    let member = |name: &str, role: &str| {
        let words = format!("create rolebinding {name} -n shop --clusterrole {role} --serviceaccount shop:{name}");
        stdout(&mut plane.kubectl(&words));
        let member = plane.service_account(&format!("shop/{name}"));
        eventually(role, || member.request("GET", &Api::collection("SchedulingPolicy", Some("shop")), None));
        member
    };

    editors_manage_policies(&member("editor", "edit"), &member("viewer", "view"));
    // Not even every right in the namespace makes an exception.
    let owner = member("owner", "cluster-admin");
    wait_until("the admission policy", || {
        let forged = pod("shop/probe", "1").annotated(RECORDS[0], "forged");
        owner.request("POST", "/api/v1/namespaces/shop/pods?dryRun=All", Some(&forged)).is_err()
    });
    pods_keep_their_records(&plane.api, &owner);
    claims_keep_their_node(&plane, &owner);
    the_scheduler_has_no_further_rights(&plane.service_account("kube-system/wasched-scheduler"));
}

fn editors_manage_policies(editor: &Api, viewer: &Api) {
    let policy = |kind, name| object(kind, name).with(json!({"spec": {"source": "configmap://code/key"}}));
    eventually("the editor's rights", || editor.try_create(&policy("SchedulingPolicy", "shop/mine")));
    editor.patch("SchedulingPolicy", "shop/mine", json!({"spec": {"weight": 2}}));
    assert_eq!(viewer.get("SchedulingPolicy", "shop/mine")["spec"]["weight"], 2);

    let status = format!("{}/status", Api::path("SchedulingPolicy", "shop/mine"));
    assert_refused(editor.request("PATCH", &status, Some(&json!({"status": {}}))), "schedulingpolicies/status");
    assert_refused(editor.try_create(&policy("SchedulingPolicy", "default/theirs")), "cannot create");
    assert_refused(editor.try_create(&policy("ClusterSchedulingPolicy", "all")), "cannot create");
    assert_refused(viewer.try_create(&policy("SchedulingPolicy", "shop/other")), "cannot create");
    editor.delete("SchedulingPolicy", "shop/mine");
}

fn pods_keep_their_records(admin: &Api, owner: &Api) {
    owner.create(pod("shop/bare", "1"));
    admin.create(RECORDS.into_iter().fold(pod("shop/placed", "1"), |pod, key| pod.annotated(key, "true")));
    let status = format!("{}/status", Api::path("Pod", "shop/placed"));
    for key in RECORDS {
        let part = format!("only a scheduler may set, change or remove the annotation {key}");
        assert_refused(owner.try_create(&pod("shop/forged", "1").annotated(key, "false")), &part);
        assert_refused(owner.try_patch("Pod", "shop/bare", writing(key, Some("false"))), &part);
        assert_refused(owner.try_patch("Pod", "shop/placed", writing(key, Some("false"))), &part);
        assert_refused(owner.try_patch("Pod", "shop/placed", writing(key, None)), &part);
        assert_refused(owner.request("PATCH", &status, Some(&writing(key, None))), &part);
    }
    assert_refused(owner.try_patch("Pod", "shop/placed", json!({"metadata": {"annotations": null}})), "only a");
    owner.patch("Pod", "shop/placed", writing("example.com/note", Some("free")).labelled("tier", "web"));
    owner.patch_status("Pod", "shop/placed", json!({"phase": "Running"}));

    let keys = REQUESTS.map(|name| format!("wasched.io/{name}"));
    let guest = |name| keys.iter().fold(pod(name, "1"), |pod, key| pod.annotated(key, "8"));
    owner.create(guest("shop/guest"));
    owner.create(guest("shop/gated").with(json!({"spec": {"schedulingGates": [{"name": "wait"}]}})));
    for key in &keys {
        assert_refused(owner.try_patch("Pod", "shop/guest", writing(key, Some("1"))), &format!("{key} is fixed"));
        assert_refused(owner.try_patch("Pod", "shop/guest", writing(key, None)), "is fixed");
        assert_refused(owner.try_patch("Pod", "shop/bare", writing(key, Some("1"))), "is fixed");
        owner.patch("Pod", "shop/gated", writing(key, Some("1")));
    }
    for path in ["pods/bare/binding", "bindings"].map(|path| format!("/api/v1/namespaces/shop/{path}")) {
        for (key, part) in [(RECORDS[1], "only a scheduler"), (&keys[1], "is fixed")] {
            let binding = json!({"metadata": {"name": "bare"}, "target": {"name": "a"}}).annotated(key, "1");
            assert_refused(owner.request("POST", &path, Some(&binding)), part);
        }
    }
    owner.delete("Pod", "shop/placed");
}

fn claims_keep_their_node(plane: &Plane, owner: &Api) {
    let kind = "PersistentVolumeClaim";
    let name = "shop/data";
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = object(kind, name).with(json!({"spec": spec}));
    assert_refused(owner.try_create(&claim.clone().annotated(SELECTED_NODE, "a")), SELECTED_NODE);
    owner.create(claim);
    plane.service_account("kube-system/wasched-scheduler").patch(kind, name, writing(SELECTED_NODE, Some("a")));
    assert_refused(owner.try_patch(kind, name, writing(SELECTED_NODE, Some("b"))), SELECTED_NODE);
    assert_refused(owner.try_patch(kind, name, writing(SELECTED_NODE, None)), SELECTED_NODE);
    owner.patch(kind, name, writing("example.com/note", Some("free")));

    // Volcano's scheduler and KubeVirt's CDI may update volumes, and neither create nor patch them.
    stdout(&mut plane.kubectl("create clusterrole updater --verb get,update --resource pv,pvc"));
    stdout(
        &mut plane.kubectl("create clusterrolebinding updater --clusterrole updater --serviceaccount default:updater"),
    );
    let updater = plane.service_account("updater");
    let present = eventually("the role", || updater.request("GET", &Api::path(kind, name), None));
    updater.request("PUT", &Api::path(kind, name), Some(&present.annotated(SELECTED_NODE, "c"))).unwrap();
    // A controller that makes claims from a tenant's template gets no exception.
    let mut create = plane.kubectl("create -f - --as system:serviceaccount:kube-system:statefulset-controller");
    let templated = object(kind, "shop/templated").annotated(SELECTED_NODE, "a").with(json!({"spec": spec}));
    assert_contains(&stderr(create.write_stdin(templated.to_string()), 1), SELECTED_NODE);

    // kube-scheduler sets it too, and a provisioner that fails takes it away.
    let words = "create clusterrolebinding csi --clusterrole system:persistent-volume-provisioner --user csi";
    stdout(&mut plane.kubectl(words));
    let annotate = format!("annotate -n shop pvc data --overwrite {SELECTED_NODE}=b --as system:kube-scheduler");
    stdout(&mut plane.kubectl(&annotate));
    let released = plane.api.get(kind, name).with(writing(SELECTED_NODE, None));
    stdout(plane.kubectl("replace --as csi -f -").write_stdin(released.to_string()));
}

fn the_scheduler_has_no_further_rights(scheduler: &Api) {
    for (method, path) in [
        ("GET", Api::collection("Secret", None)),
        ("POST", Api::collection("Pod", Some("shop"))),
        ("PATCH", Api::path("Pod", "shop/bare")),
        ("PATCH", Api::path("Node", "a")),
        ("PUT", Api::path("Lease", "kube-system/kube-scheduler")),
        ("PATCH", Api::path("SchedulingPolicy", "shop/mine")),
        ("PATCH", Api::path("ConfigMap", "shop/wasched-last-good-any")),
        ("DELETE", Api::path("PersistentVolumeClaim", "shop/data")),
        ("PATCH", "/apis/scheduling.k8s.io/v1beta1/namespaces/shop/podgroups/any".into()),
        ("DELETE", "/apis/scheduling.volcano.sh/v1beta1/namespaces/shop/podgroups/any".into()),
    ] {
        assert_refused(scheduler.request(method, &path, Some(&json!({}))), "cannot");
    }
    assert_refused(scheduler.try_patch("ConfigMap", "kube-system/wasched", json!({})), "may write only");
}
