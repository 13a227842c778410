//! The chart is installed, and the test stands in for the kubelet.

use super::container::launch;
use super::{CHART, helm};
use crate::guests::PUPPET;
use crate::support::*;

#[test]
fn with_the_charts_rights_and_arguments_everything_works() {
    let Some(mut install) = helm(&format!("install wasched {CHART} --namespace system")) else { return };
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let root = Files::new();
    api.create(namespace("system").labelled("pod-security.kubernetes.io/enforce", "restricted"));
    let values = json!({
        "scheduler": {"config": {"profiles": [{"plugins": {"filter": {"disabled": [{"name": "NodeUnschedulable"}]}}}]}},
        "extender": {"enabled": true, "clusterIP": "10.96.0.81", "allowFrom": [{"ipBlock": {"cidr": "192.0.2.0/28"}}]},
        "policies": {
            "settings": {"tenants": {"maxWeight": 7}},
            "extraKinds": [{"apiGroup": "apps", "resources": ["deployments"]}],
            "pullSecrets": [{"namespace": "default", "names": ["login"]}],
        },
        "admission": {"extraAnnotations": ["example.com/listed"]},
    });
    stdout(install.arg("--kubeconfig").arg(plane.kubeconfig()).arg("--values").arg(plane.write(values.to_string())));
    plane.wait_for_crds();
    assert_eq!(api.get("Deployment", "system/wasched-scheduler")["spec"]["replicas"], 2);
    let peers = "get networkpolicy wasched-extender -n system -o jsonpath={..cidr}";
    assert_eq!(stdout(&mut plane.kubectl(peers)), "192.0.2.0/28");
    let _controllers = plane.controller_manager("persistentvolume-binder-controller");
    // Only the configuration among the values lets pods onto a cordoned node.
    api.create(node("a", 4).with(json!({"spec": {"unschedulable": true}})));
    let mut scheduler = launch(&plane, "wasched-scheduler", &root);

    api.create(pod("low", "3"));
    assert_eq!(api.wait_until_bound("low"), "a");
    api.wait_for_event("low", "Scheduled");
    api.create(object("PriorityClass", "high").with(json!({"value": 1000})));
    eventually("the class", || api.try_create(&pod("high", "3").with(json!({"spec": {"priorityClassName": "high"}}))));
    assert_eq!(api.wait_until_bound("high"), "a");
    api.wait_for_event("low", "Preempted");
    api.create(pod("huge", "9"));
    api.wait_until_refused("huge", "Insufficient cpu");
    api.wait_for_event("huge", "FailedScheduling");

    volumes_are_bound_and_provisioned(api);
    a_claim_that_is_in_the_way_is_deallocated_and_gets_a_device(api);

    let source = std::fs::read(&*PUPPET).unwrap();
    let extender = launch(&plane, "wasched-extender", &root);
    let question = json!({"Pod": pod("p", "1"), "NodeNames": ["a"]});
    assert_contains(&extender.post("/filter", question).1, r#""NodeNames":["a"]"#);
    assert!(!extender.log().contains("forbidden"));
    for (wasched, path) in [(&scheduler, "/metrics"), (&extender, "/metrics"), (&extender, "/filter")] {
        assert_eq!([wasched.status_for_stranger(path), wasched.status_for_stranger("/readyz")], [403, 200], "{path}");
    }
    let admitted = "get networkpolicy wasched-scheduler -n system -o jsonpath={.spec.policyTypes}{.spec.ingress}";
    assert_eq!(stdout(&mut plane.kubectl(admitted)), r#"["Ingress"]"#);

    api.create(config_map("code", "puppet.wasm", &source));
    let tenants = json!({"spec": {"source": "configmap://code/puppet.wasm", "weight": 7}});
    api.create(object("SchedulingPolicy", "own").with(tenants));
    let recorder = puppet_policy("recorder", json!({"reserve": {"annotate": ["example.com/gpu-devices", "0"]}}));
    api.create(recorder.with(json!({"spec": {"kinds": ["Deployment.apps"]}})));
    for (kind, name) in [("SchedulingPolicy", "own"), ("ClusterSchedulingPolicy", "recorder")] {
        api.wait_for(kind, name, |policy| policy["status"]["conditions"][0]["status"] == "True");
    }
    api.create(pod("recorded", "0"));
    api.wait_until_bound("recorded");
    let annotations = api.get("Pod", "recorded")["metadata"]["annotations"].take();
    assert_eq!(annotations["example.com/gpu-devices"], "0");
    assert_contains(annotations["wasched.io/policies"].as_str().unwrap(), "default/own@sha256:");

    wait_until("the recording", || {
        let mut explain = wasched();
        explain.args(["explain", "low", "--recording"]).arg(root.path("var/lib/wasched/recording"));
        String::from_utf8_lossy(&explain.output().unwrap().stdout)
            .contains("was evicted from a to make room for default/high")
    });
    wait_until("the last good version", || json!(api.list("ConfigMap")).to_string().contains("version.json"));
    for account in ["scheduler", "extender"].map(|name| plane.service_account(&format!("system/wasched-{name}"))) {
        let refusals = [
            account.try_patch("ConfigMap", "system/wasched", json!({"data": {"policy-settings.yaml": "{}"}})),
            account.request("DELETE", &Api::path("ConfigMap", "system/wasched"), None),
            account.try_create(&config_map("system/aws-auth", "key", b"")),
        ];
        refusals.into_iter().for_each(|refusal| assert_contains(&refusal.unwrap_err().message, "may write only"));
        assert_eq!(account.try_create(&config_map("wasched-last-good-elsewhere", "key", b"")).unwrap_err().code, 403);
    }

    let owner = plane.service_account("owner");
    stdout(&mut plane.kubectl("create rolebinding owner --clusterrole cluster-admin --serviceaccount default:owner"));
    let rewrite = || owner.try_patch("Pod", "recorded", json!({}).annotated("example.com/gpu-devices", "1"));
    eventually("the owner's rights", || owner.request("GET", &Api::path("Pod", "recorded"), None));
    assert_contains(&rewrite().unwrap_err().message, "only a scheduler may");
    let forged = owner.try_create(&pod("forged", "0").annotated("example.com/listed", "1"));
    assert_contains(&forged.unwrap_err().message, "only a scheduler may");
    owner.patch("Pod", "recorded", json!({}).annotated("example.com/note", "free"));

    for account in ["scheduler", "extender"].map(|name| plane.service_account(&format!("system/wasched-{name}"))) {
        let code = |name| account.request("GET", &Api::path("Secret", name), None).unwrap_err().code;
        assert_eq!((code("login"), code("other")), (404, 403));
    }
    let binding = json!({"metadata": {"name": "huge"}, "target": {"name": "a"}});
    let path = format!("{}/binding", Api::path("Pod", "huge"));
    let account = plane.service_account("system/wasched-extender");
    assert_eq!(account.request("POST", &path, Some(&binding)).unwrap_err().code, 403);
    account.patch_status("SchedulingPolicy", "own", json!({"extenderRefusals": {"count": 1}}));
    let path = format!("{}/status", Api::path("ClusterSchedulingPolicy", "recorder"));
    assert_eq!(account.request("PATCH", &path, Some(&json!({}))).unwrap_err().code, 403);

    let lease = || api.get("Lease", "system/wasched-scheduler")["spec"].take();
    let held = lease();
    wait_until("a renewal", || lease()["renewTime"] != held["renewTime"]);
    scheduler.signal(Signal::TERM);
    assert!(scheduler.wait_for_exit().success());
    assert_ne!(lease()["holderIdentity"], held["holderIdentity"], "the lease is given up");
    for line in scheduler.log().lines() {
        assert!(serde_json::from_str::<Value>(line).is_ok() && !line.contains("forbidden"), "{line}");
    }
}

fn volumes_are_bound_and_provisioned(api: &Api) {
    let volume = |name, class| {
        object("PersistentVolume", name).with(json!({"spec": {
            "storageClassName": class, "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"],
            "csi": {"driver": "example.com", "volumeHandle": name},
        }}))
    };
    api.create(volume("spare", "static"));
    for (name, provisioner) in [("static", "kubernetes.io/no-provisioner"), ("dynamic", "example.com")] {
        let class = json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"});
        api.create(object("StorageClass", name).with(class));
        api.create(object("PersistentVolumeClaim", name).with(json!({"spec": {
            "storageClassName": name, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}},
        }})));
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}]);
        api.create(pod(name, "0").with(json!({"spec": {"volumes": volumes}})));
    }
    api.wait_until_bound("static");
    assert_eq!(api.get("PersistentVolumeClaim", "static")["spec"]["volumeName"], "spare");

    let is_asked = |claim: &Value| claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"] == "a";
    let uid = api.wait_for("PersistentVolumeClaim", "dynamic", is_asked)["metadata"]["uid"].take();
    let reference = json!({"namespace": "default", "name": "dynamic", "uid": uid});
    api.create(volume("made", "dynamic").with(json!({"spec": {"claimRef": reference}})));
    api.wait_until_bound("dynamic");
}

fn a_claim_that_is_in_the_way_is_deallocated_and_gets_a_device(api: &Api) {
    let pool = json!({"name": "a", "generation": 1, "resourceSliceCount": 1});
    let slice = json!({"driver": "example.com", "nodeName": "a", "pool": pool, "devices": [{"name": "here"}]});
    api.create(object("ResourceSlice", "a").with(json!({"spec": slice})));
    api.create(object("DeviceClass", "gpu").with(json!({"spec": {}})));
    let requests = json!([{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]);
    let finalizers = json!(["resource.kubernetes.io/delete-protection"]);
    let claim = json!({"metadata": {"finalizers": finalizers}, "spec": {"devices": {"requests": requests}}});
    api.create(object("ResourceClaim", "gpu").with(claim));
    let result = json!({"request": "gpu", "driver": "example.com", "pool": "gone", "device": "elsewhere"});
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["gone"]}]});
    let allocation = json!({"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [term]}});
    api.patch_status("ResourceClaim", "gpu", json!({"allocation": allocation}));

    api.create(
        pod("trains", "0").with(json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}})),
    );
    assert_eq!(api.wait_until_bound("trains"), "a");
    assert_eq!(api.get("ResourceClaim", "gpu")["status"]["allocation"]["devices"]["results"][0]["device"], "here");
}
