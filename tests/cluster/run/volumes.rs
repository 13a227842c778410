//! Claims that wait for their first consumer. The volume controller is real, and the tests stand in for provisioners.

use super::*;

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const CLAIM: &str = "PersistentVolumeClaim";
const BINDER: &str = "persistentvolume-binder-controller";

fn class(name: &str, provisioner: &str) -> Value {
    object("StorageClass", name).with(json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}))
}

fn claim(name: &str, class: &str, size: &str) -> Value {
    let resources = json!({"requests": {"storage": size}});
    object(CLAIM, name)
        .with(json!({"spec": {"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": resources}}))
}

fn volume(name: &str, class: &str, size: &str, (key, node): (&str, &str)) -> Value {
    let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [node]}]});
    object("PersistentVolume", name).with(json!({"spec": {
        "storageClassName": class, "capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"],
        "csi": {"driver": "example.com", "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }}))
}

fn host(node: &str) -> (&'static str, &str) {
    ("kubernetes.io/hostname", node)
}

/// Makes a volume of the class `local` available, as the volume controller would.
fn offer(api: &Api, name: &str, node: &str) -> Value {
    api.create(volume(name, "local", "1Gi", host(node)));
    api.patch_status("PersistentVolume", name, json!({"phase": "Available"}))
}

fn user(name: &str, cpu: &str, claims: &[&str]) -> Value {
    let volumes = claims.iter().map(|claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}}));
    pod(name, cpu).with(json!({"spec": {"volumes": Vec::from_iter(volumes)}}))
}

fn selected(claim: &Value) -> Option<&str> {
    claim["metadata"]["annotations"][SELECTED_NODE].as_str()
}

#[track_caller]
fn wait_for_selection(api: &Api, claim: &str, node: Option<&str>) -> Value {
    api.wait_for(CLAIM, claim, |claim| selected(claim) == node)
}

fn provision(api: &Api, claim: &Value, place: (&str, &str)) {
    let metadata = &claim["metadata"];
    let spec = &claim["spec"];
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let class = text(&spec["storageClassName"]);
    let size = text(&spec["resources"]["requests"]["storage"]);
    let reference = json!({"namespace": "default", "name": metadata["name"], "uid": metadata["uid"]});
    api.create(volume(&text(&metadata["name"]), &class, &size, place).with(json!({"spec": {"claimRef": reference}})));
}

#[test]
fn a_pod_is_bound_after_its_claims_and_only_where_they_turn_out_to_be() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    priorities(api, &[10]);
    api.create(class("local", "kubernetes.io/no-provisioner"));
    api.create(class("made", "example.com"));
    api.create(node("a", 1).labelled("a", "yes"));
    api.create(node("b", 0));
    offer(api, "only", "b");
    for name in ["winner", "loser"] {
        api.create(claim(name, "local", "1Gi"));
    }
    api.create(user("loser", "0", &["loser"]));
    api.create(user("winner", "0", &["winner"]).of_priority(10));
    let _wasched = Wasched::run(&plane.kubeconfig(), &[]);
    api.wait_until_refused("loser", "didn't find available persistent volumes");
    api.wait_for("PersistentVolume", "only", |volume| volume["spec"]["claimRef"]["name"] == "winner");
    settle(api);
    assert_eq!(api.node_of("winner"), None);
    let _controllers = plane.controller_manager(BINDER);
    assert_eq!(api.wait_until_bound("winner"), "b");
    assert_eq!(api.get(CLAIM, "winner")["spec"]["volumeName"], "only");

    // A pod holds its room while it waits, and its provisioner may give up.
    api.create(claim("data", "made", "1Gi"));
    api.create(user("waits", "1", &["data"]));
    wait_for_selection(api, "data", Some("a"));
    api.create(pod("squeezed", "1"));
    api.wait_until_refused("squeezed", "2 Insufficient cpu");
    api.delete("Pod", "squeezed");
    api.patch(CLAIM, "data", json!({"metadata": {"annotations": {SELECTED_NODE: null}}}));
    wait_until("the event", || {
        let wanted = "binding volumes for a failed: claim data was not provisioned there";
        api.list("Event").iter().any(|event| event["message"] == wanted)
    });
    wait_for_selection(api, "data", Some("a"));

    // A more urgent pod takes its place, and does not need to delete it for that.
    api.create(pod("urgent", "1").of_priority(10));
    assert_eq!(api.wait_until_bound("urgent"), "a");
    wait_for_selection(api, "data", None);
    api.wait_until_refused("waits", "Insufficient cpu");
    api.delete("Pod", "urgent");

    // The volume is made where the node cannot reach it.
    provision(api, &wait_for_selection(api, "data", Some("a")), host("c"));
    api.wait_until_refused("waits", "didn't match PersistentVolume's node affinity");
    api.create(node("c", 1));
    assert_eq!(api.wait_until_bound("waits"), "c");
}

#[test]
fn effects_on_volumes_are_undone_when_a_write_fails_time_runs_out_or_the_pod_or_node_goes() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();
    api.create(class("local", "kubernetes.io/no-provisioner"));
    api.create(class("made", "example.com"));
    api.create(node("a", 1));
    let unclaimed = offer(api, "disk", "a");
    for (name, class) in [("static", "local"), ("dynamic", "made"), ("other", "made")] {
        api.create(claim(name, class, "1Gi"));
    }
    let impatient = json!([{"name": "VolumeBinding", "args": {"bindTimeoutSeconds": 1}}]);
    let config = plane.write(
        json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "profiles": [{"schedulerName": "wasched"}, {"schedulerName": "impatient", "pluginConfig": impatient}],
        })
        .to_string(),
    );
    let wasched = Wasched::run(&kubeconfig, &["--config", config.to_str().unwrap()]);
    let is_as_it_was = |volume: &Value| {
        let metadata = &volume["metadata"];
        volume["spec"] == unclaimed["spec"]
            && metadata["annotations"].is_null()
            && metadata["resourceVersion"] != unclaimed["metadata"]["resourceVersion"]
    };

    // The volume's write is committed and answered 504, and the claim's is refused.
    let _unclear = proxy.inject("PATCH", "/persistentvolumes/disk", 1, Fault::ForwardThenAnswer(504));
    let refusal = proxy.inject("PATCH", "/persistentvolumeclaims/dynamic", ALWAYS, Fault::Refuse(403));
    api.create(user("both", "1", &["static", "dynamic"]));
    assert_contains(&api.wait_until_refused("both", "binding volumes for a failed"), "HTTP 403");
    api.wait_for("PersistentVolume", "disk", is_as_it_was);
    refusal.release();
    wait_for_selection(api, "dynamic", Some("a"));
    api.delete("Pod", "both");
    wait_for_selection(api, "dynamic", None);
    api.wait_for("PersistentVolume", "disk", is_as_it_was);

    // The pod goes while the write is under way.
    let held = proxy.inject("PATCH", "/persistentvolumeclaims/other", 1, Fault::HoldAnswer);
    api.create(user("brief", "1", &["other"]));
    wait_for_selection(api, "other", Some("a"));
    api.delete("Pod", "brief");
    settle(api);
    held.release();
    wait_for_selection(api, "other", None);

    api.create(user("late", "1", &["other"]).with(json!({"spec": {"schedulerName": "impatient"}})));
    api.wait_until_refused("late", "its claims were not bound in 1 s");
    api.delete("Pod", "late");

    api.create(user("moves", "1", &["dynamic"]));
    wait_for_selection(api, "dynamic", Some("a"));
    api.delete("Node", "a");
    api.create(node("b", 1));
    wait_for_selection(api, "dynamic", Some("b"));
    wait_for_selection(api, "other", None);
    wait_for_metric(&wasched, "scheduler_cache_size", &["assumed_pods"], 1);
    assert_eq!(count_requests(&proxy, "/binding"), 1, "only the marker's");
}

#[test]
fn a_write_to_a_claim_that_had_no_clear_answer_cannot_land_after_it_is_given_up() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();
    api.create(class("made", "example.com"));
    api.create(node("a", 1));
    let first_version = api.create(claim("data", "made", "1Gi"))["metadata"]["resourceVersion"].clone();
    let _wasched = Wasched::run(&kubeconfig, &[]);

    // The first try times out, and the second is refused. The fence is the third request.
    let _timeout = proxy.inject("PATCH", "/persistentvolumeclaims/data", 1, Fault::Refuse(504));
    let _refusal = proxy.inject("PATCH", "/persistentvolumeclaims/data", 1, Fault::Refuse(403));
    api.create(user("db", "1", &["data"]));
    let selected = wait_for_selection(api, "data", Some("a"));
    assert_eq!(selected["metadata"]["annotations"]["wasched.io/fenced-version"], first_version);
}

#[test]
fn an_lvm_burst_against_a_frozen_annotation_binds_only_what_fits_also_across_a_restart() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();
    let topology = "topology.topolvm.io/node";
    api.create(class("thick", "topolvm.io"));
    for (name, gibibytes) in [("a", 100_u64), ("b", 50)] {
        let free = (gibibytes << 30).to_string();
        api.create(node(name, 4).labelled(topology, name).annotated("capacity.topolvm.io/00default", &free));
    }
    for name in (0..8).map(|number| format!("db-{number}")) {
        api.create(claim(&name, "thick", "30Gi"));
        api.create(user(&name, "0", &[&name]));
    }
    let config = plane.write(
        json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "profiles": [{"pluginConfig": [{"name": "lvm", "args": {"settleSeconds": 3600}}]}],
        })
        .to_string(),
    );
    // Each start has another seed, and ends when four pods are refused and the others have room.
    let start = |seed: &str, assumed: u32| {
        let wasched = Wasched::run(&kubeconfig, &["--config", config.to_str().unwrap(), "--seed", seed]);
        wait_for_metric(&wasched, "scheduler_unschedulable_pods", &["plugin=\"lvm\""], 4);
        wait_for_metric(&wasched, "scheduler_cache_size", &["assumed_pods"], assumed);
        wasched
    };
    let homes = || {
        let claims = api.list(CLAIM);
        let mut homes = Vec::from_iter(claims.iter().filter_map(selected).map(str::to_owned));
        homes.sort();
        if homes == ["a", "a", "a", "b"] { Ok(claims) } else { Err(homes) }
    };

    // The first sees none of its own writes, and dies when half of them have been made.
    let lag = proxy.hold_watches("/persistentvolumeclaims");
    let made = proxy.inject("PATCH", "/persistentvolumeclaims/", 2, Fault::HoldAnswer);
    let lost = proxy.inject("PATCH", "/persistentvolumeclaims/", ALWAYS, Fault::Refuse(503));
    let first = start("1", 4);
    wait_until("two writes", || api.list(CLAIM).iter().filter_map(selected).count() == 2);
    drop((first, made, lost, lag));

    let second = start("2", 4);
    for claim in eventually("four claims to have nodes", homes) {
        selected(&claim).into_iter().for_each(|node| provision(api, &claim, (topology, node)));
    }
    let _controllers = plane.controller_manager(BINDER);
    let fits = BTreeMap::from([("a".to_owned(), 3), ("b".to_owned(), 1)]);
    wait_until("their pods to be bound", || census(api) == fits);
    drop(second);

    let _third = start("3", 0);
    homes().unwrap();
    assert_eq!(census(api), fits);
}

#[test]
fn a_policy_that_comes_while_a_pod_waits_for_its_volume_has_its_say_and_its_reserve_step() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    plane.install_crds();
    api.create(node("a", 4));
    api.create(class("dynamic", "example.com"));
    let _controllers = plane.controller_manager(BINDER);
    let _wasched = Wasched::run(&plane.kubeconfig(), &[]);
    let enforce = |name: &str, key: &str| {
        api.create(puppet_policy(name, json!({"reserve": {"annotate": [key, "1"]}})));
        api.wait_for("ClusterSchedulingPolicy", name, |found| found["status"]["inForce"].is_object());
    };
    enforce("early", "example.com/early");
    api.create(claim("data", "dynamic", "1Gi"));
    api.create(user("db", "1", &["data"]));
    let asked = wait_for_selection(api, "data", Some("a"));

    api.delete("ClusterSchedulingPolicy", "early");
    enforce("late", "example.com/late");
    provision(api, &asked, host("a"));
    api.wait_until_bound("db");
    let annotations = api.get("Pod", "db")["metadata"]["annotations"].take();
    assert_eq!([&annotations["example.com/late"], &annotations["example.com/early"]], [&json!("1"), &Value::Null]);
    assert!(annotations["wasched.io/policies"].as_str().unwrap().starts_with("late@sha256:"), "{annotations}");
}

#[test]
fn a_tenants_worker_judges_a_pod_again_once_its_volume_is_there_and_does_not_count_the_pod_itself() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    plane.install_crds();
    api.create(class("made", "example.com"));
    api.create(node("a", 4));
    api.create(config_map("default/code", "p.wasm", &std::fs::read(&*crate::guests::PUPPET).unwrap()));
    let spec = json!({"source": "configmap://code/p.wasm", "args": {"filter": {"quota": ["counted", 1]}}});
    api.create(object("SchedulingPolicy", "default/one").with(json!({"spec": spec})));
    let _binder = plane.controller_manager(BINDER);
    let _wasched = Wasched::run(&plane.kubeconfig(), &[]);
    let waiting_claim = |name: &str| {
        api.create(claim(name, "made", "1Gi"));
        api.create(user(name, "0", &[name]).annotated("counted", "yes"));
        wait_for_selection(api, name, Some("a"))
    };

    provision(api, &waiting_claim("alone"), host("a"));
    assert_eq!(api.wait_until_bound("alone"), "a");
    api.delete("Pod", "alone");
    let overtaken = waiting_claim("overtaken");
    api.create(pod("rival", "0").annotated("counted", "yes").with(json!({"spec": {"nodeName": "a"}})));
    provision(api, &overtaken, host("a"));
    api.wait_until_refused("overtaken", "the quota was used up");
}
