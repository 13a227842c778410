//! ResourceClaims. The claim controller is real, and the tests stand in for drivers and for another scheduler.

use std::collections::BTreeSet;

use super::*;

const CLAIM: &str = "ResourceClaim";
const DRIVER: &str = "gpu.example.com";
const CLAIM_CONTROLLER: &str = "resourceclaim-controller";
const GATES: [&str; 2] = [
    "--feature-gates=DRAExtendedResource=true,DRADeviceBindingConditions=true,DRADeviceTaints=true",
    "--runtime-config=resource.k8s.io/v1alpha3=true",
];

/// A node with a pool of its name, whose devices are `gpu-0` and so on and have the fields of `model`.
pub fn node_with_devices(api: &Api, name: &str, count: usize, model: &Value) {
    let devices = Vec::from_iter((0..count).map(|index| model.clone().with(json!({"name": format!("gpu-{index}")}))));
    let pool = json!({"name": name, "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices});
    api.create(node(name, 64));
    api.create(object("ResourceSlice", name).with(json!({"spec": spec})));
}

pub fn class() -> Value {
    object("DeviceClass", "gpu").with(json!({"spec": {}}))
}

fn one_device() -> Value {
    json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}})
}

pub fn claim(name: &str) -> Value {
    object(CLAIM, name).with(json!({"spec": one_device()}))
}

fn user(name: &str, claim: &str) -> Value {
    pod(name, "0").with(json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimName": claim}]}}))
}

/// As `pool/device`.
pub fn device_of(claim: &Value) -> Option<String> {
    let result = &claim["status"]["allocation"]["devices"]["results"][0];
    Some(format!("{}/{}", result["pool"].as_str()?, result["device"].as_str()?))
}

pub fn consumers(claim: &Value) -> BTreeSet<&str> {
    claim["status"]["reservedFor"].as_array().into_iter().flatten().filter_map(|one| one["name"].as_str()).collect()
}

/// What another scheduler writes.
fn allocate(api: &Api, claim: &str, device: &str, pod: &Value) {
    let result = json!({"request": "gpu", "driver": DRIVER, "pool": "a", "device": device});
    let consumer = json!({"resource": "pods", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]});
    api.patch_status(
        CLAIM,
        claim,
        json!({"allocation": {"devices": {"results": [result]}}, "reservedFor": [consumer]}),
    );
}

#[test]
fn of_24_pods_12_get_the_12_devices_although_the_scheduler_is_killed_half_way() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();
    let _controllers = plane.controller_manager(CLAIM_CONTROLLER);
    api.create(class());
    ["a", "b", "c"].into_iter().for_each(|name| node_with_devices(api, name, 4, &json!({})));
    api.create(object("ResourceClaimTemplate", "gpu").with(json!({"spec": {"spec": one_device()}})));

    // At the kill, some claims have only their finalizer, some an allocation, and some a pod that is bound.
    let unwritten = proxy.inject("PATCH", "0-gpu-", 2, Fault::Refuse(500));
    let unanswered = proxy.inject("PATCH", "/resourceclaims/", 3, Fault::HoldAnswer);
    let unbound = proxy.inject("POST", "/binding", 3, Fault::Refuse(504));
    let mut first = Wasched::run(&kubeconfig, &[]);
    for index in 0..24 {
        let claims = json!([{"name": "gpu", "resourceClaimTemplateName": "gpu"}]);
        api.create(pod(&format!("p{index}"), "0").with(json!({"spec": {"resourceClaims": claims}})));
        if index == 15 {
            [(&unwritten, 1), (&unanswered, 3), (&unbound, 3)]
                .into_iter()
                .for_each(|(rule, hits)| rule.wait_for_hits(hits));
            first.kill();
        }
    }
    let wasched = Wasched::run(&plane.kubeconfig(), &[]);

    let assert_full = |waiting: u32| {
        wait_until("12 pods to be bound", || census(api).values().sum::<usize>() >= 12);
        wait_for_metric(&wasched, "scheduler_pending_pods", &[r#"queue="unschedulable""#], waiting);
        assert_eq!(Vec::from_iter(census(api).into_values()), [4, 4, 4]);
        let claims = api.list(CLAIM);
        let allocated = Vec::from_iter(claims.iter().filter_map(|claim| Some((device_of(claim)?, claim))));
        assert_eq!(allocated.len(), 12);
        assert_eq!(BTreeSet::from_iter(allocated.iter().map(|(device, _)| device)).len(), 12);
        for (device, claim) in &allocated {
            let [pod] = Vec::from_iter(consumers(claim))[..] else { panic!("{claim}") };
            assert_eq!(api.node_of(pod).as_deref(), device.split('/').next());
            assert_eq!(claim["metadata"]["finalizers"], json!(["resource.kubernetes.io/delete-protection"]));
        }
    };
    assert_full(12);

    // The controller frees the device of a pod that has gone, and one that has waited gets it.
    let bound = (0..24).map(|index| format!("p{index}")).find(|pod| api.node_of(pod).is_some()).unwrap();
    api.delete("Pod", &bound);
    assert_full(11);
    assert_eq!(wasched.metric("wasched_double_allocations_total", &[]), 0.0);
}

#[test]
fn pods_share_a_claim_with_a_drivers_parameters_and_leave_it_when_their_binding_fails() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();
    api.create(class());
    node_with_devices(api, "a", 1, &json!({}));
    // The API server keeps these bytes as they are, and does not print them so.
    let config = json!([{"opaque": {"driver": DRIVER, "parameters": {"mode": "<shared>", "slices": 2.50e20}}}]);
    api.create(claim("shared").with(json!({"spec": {"devices": {"config": config}}})));
    let _wasched = Wasched::run(&kubeconfig, &[]);

    let refusal = proxy.inject("POST", "/binding", ALWAYS, Fault::Refuse(403));
    api.create(user("first", "shared"));
    api.wait_until_refused("first", "binding to a failed");
    api.wait_for(CLAIM, "shared", |claim| device_of(claim).is_none() && consumers(claim).is_empty());
    refusal.release();
    api.wait_until_bound("first");

    let _refusal = proxy.inject("POST", "/pods/refused/binding", ALWAYS, Fault::Refuse(403));
    for name in ["second", "third", "refused"] {
        api.create(user(name, "shared"));
    }
    ["second", "third"].into_iter().for_each(|pod| assert_eq!(api.wait_until_bound(pod), "a"));
    api.wait_until_refused("refused", "binding to a failed");
    let shared = api.wait_for(CLAIM, "shared", |claim| consumers(claim) == ["first", "second", "third"].into());
    assert_eq!(shared["status"]["allocation"]["devices"]["config"][0]["opaque"]["parameters"]["mode"], "<shared>");
    assert!(count_requests(&proxy, "PUT /apis/resource.k8s.io") > 0, "no write had to be made in protobuf");
}

#[test]
fn we_give_way_to_another_scheduler_and_report_a_device_that_it_gives_twice() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();
    api.create(class());
    node_with_devices(api, "a", 2, &json!({}));
    for name in ["ours", "theirs", "late"] {
        api.create(claim(name));
    }
    let wasched = Wasched::run(&kubeconfig, &[]);

    let on_its_way = proxy.inject("PATCH", "/resourceclaims/ours/status", 1, Fault::Hold);
    api.create(user("ours", "ours"));
    on_its_way.wait_for_hits(1);
    allocate(api, "theirs", "gpu-0", &api.create(user("theirs", "theirs").on("a")));
    on_its_way.release();
    api.wait_until_bound("ours");
    assert_eq!(device_of(&api.get(CLAIM, "ours")).unwrap(), "a/gpu-1");

    let seen = wasched.metric("wasched_double_allocations_total", &[]);
    allocate(api, "late", "gpu-1", &api.create(user("late", "late").on("a")));
    let message = api.wait_for_event("late", "DeviceAllocatedTwice");
    assert_eq!(message, "device gpu.example.com/a/gpu-1 of ResourceClaim late is allocated to another claim too");
    assert_eq!(wasched.metric("wasched_double_allocations_total", &[]), seen + 1.0);
}

#[test]
fn a_pod_is_nominated_while_its_device_is_attached_and_gets_another_try_if_that_fails() {
    let Some(plane) = Plane::start_with(&GATES) else { return };
    let api = &plane.api;
    api.create(class());
    let conditions =
        json!({"bindsToNode": true, "bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"]});
    node_with_devices(api, "a", 2, &conditions);
    let rule =
        json!({"deviceSelector": {"device": "gpu-0"}, "taint": {"key": "example.com/hot", "effect": "NoSchedule"}});
    api.create(object("DeviceTaintRule", "hot").with(json!({"spec": rule})));
    api.create(claim("gpu"));
    api.create(user("waits", "gpu"));
    let _wasched = Wasched::run(&plane.kubeconfig(), &[]);
    let report = |kind: &str| {
        let claim =
            api.wait_for(CLAIM, "gpu", |claim| device_of(claim).is_some() && claim["status"]["devices"].is_null());
        assert_eq!(device_of(&claim).unwrap(), "a/gpu-1");
        assert!(claim["status"]["allocation"]["allocationTimestamp"].is_string());
        api.wait_for("Pod", "waits", |pod| pod["status"]["nominatedNodeName"] == "a");
        settle(api);
        assert_eq!(api.node_of("waits"), None);
        let condition =
            json!({"type": kind, "status": "True", "reason": "Test", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let status = json!({"driver": DRIVER, "pool": "a", "device": "gpu-1", "conditions": [condition]});
        api.patch_status(CLAIM, "gpu", json!({"devices": [status]}));
    };

    report("Broken");
    api.wait_until_refused("waits", "device gpu.example.com/a/gpu-1 has condition Broken");
    report("Attached");
    assert_eq!(api.wait_until_bound("waits"), "a");
}

#[test]
fn an_extended_resource_gets_a_claim_of_its_own_which_goes_if_the_pod_is_not_bound() {
    let Some(plane) = Plane::start_with(&GATES) else { return };
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();
    api.create(class().with(json!({"spec": {"extendedResourceName": "example.com/gpu"}})));
    node_with_devices(api, "a", 2, &json!({}));
    let _wasched = Wasched::run(&kubeconfig, &[]);
    let needing_gpus = |name: &str| {
        let container = json!({"name": "main", "image": "app", "resources": {"limits": {"example.com/gpu": "2"}}});
        pod(name, "0").with(json!({"spec": {"containers": [container]}}))
    };

    let refusal = proxy.inject("POST", "/binding", ALWAYS, Fault::Refuse(403));
    api.create(needing_gpus("first"));
    api.wait_until_refused("first", "binding to a failed");
    wait_until("the claim to be deleted", || api.list(CLAIM).is_empty());
    refusal.release();
    api.wait_until_bound("first");

    let [claim] = &api.list(CLAIM)[..] else { panic!("{:?}", api.list(CLAIM)) };
    let status = &api.get("Pod", "first")["status"]["extendedResourceClaimStatus"];
    assert_eq!(status["resourceClaimName"], claim["metadata"]["name"]);
    assert_eq!(status["requestMappings"][0]["requestName"], claim["spec"]["devices"]["requests"][0]["name"]);
    assert_eq!(claim["status"]["allocation"]["devices"]["results"].as_array().unwrap().len(), 2);
    api.create(needing_gpus("second"));
    api.wait_until_refused("second", "cannot allocate all claims");
}

#[test]
fn claims_that_the_api_server_should_have_refused_keep_only_their_own_pods_pending() {
    let Some(plane) = Plane::start_with(&["--feature-gates=DRAConsumableCapacity=true"]) else { return };
    let api = &plane.api;
    api.create(class());
    node_with_devices(
        api,
        "a",
        1,
        &json!({"allowMultipleAllocations": true, "capacity": {"memory": {"value": "10Gi"}}}),
    );
    let exactly = json!({"deviceClassName": "gpu", "capacity": {"requests": {"memory": "-100Gi"}}});
    api.create(
        claim("negative").with(json!({"spec": {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}})),
    );
    let nested = (0..200).fold(json!(1), |inner, _| json!({"x": inner}));
    let config = json!([{"opaque": {"driver": DRIVER, "parameters": nested}}]);
    api.create(claim("deep").with(json!({"spec": {"devices": {"config": config}}})));
    api.create(claim("plain"));
    let _wasched = Wasched::run(&plane.kubeconfig(), &[]);

    ["negative", "deep", "plain"].into_iter().for_each(|name| drop(api.create(user(name, name))));
    api.wait_until_refused("negative", "capacity memory must not be negative");
    api.wait_until_refused("deep", "nestedTooDeeplyOrMalformed");
    assert_eq!(api.wait_until_bound("plain"), "a");
}

#[test]
fn only_pods_that_need_devices_wait_while_claims_may_not_be_read() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();
    api.create(class());
    node_with_devices(api, "a", 1, &json!({}));
    api.create(claim("gpu"));
    let refusal = proxy.inject("GET", "/resourceclaims", ALWAYS, Fault::Refuse(403));
    let _wasched = Wasched::run(&kubeconfig, &[]);

    api.create(user("waits", "gpu"));
    api.wait_until_refused("waits", "wasched cannot follow the cluster's devices: cannot read ResourceClaim");
    settle(api);
    refusal.release();
    assert_eq!(api.wait_until_bound("waits"), "a");
}

#[test]
fn a_pod_preempts_for_a_device_and_gets_it_once_the_controller_has_freed_it() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let _controllers = plane.controller_manager(CLAIM_CONTROLLER);
    priorities(api, &[10]);
    api.create(class());
    node_with_devices(api, "a", 2, &json!({}));
    let arguments = json!([{"name": "DynamicResources", "args": {"preemptForDevices": true}}]);
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "profiles": [{"pluginConfig": arguments}],
    });
    let _wasched = Wasched::run(&plane.kubeconfig(), &["--config", plane.write(config.to_string()).to_str().unwrap()]);
    for name in ["low-1", "low-2"] {
        api.create(claim(name));
        api.create(user(name, name));
        api.wait_until_bound(name);
    }

    api.create(claim("urgent"));
    api.create(user("urgent", "urgent").of_priority(10));
    assert_eq!(api.wait_until_bound("urgent"), "a");
    assert_eq!(census(api)["a"], 2);
    assert_eq!(BTreeSet::from_iter(api.list(CLAIM).iter().filter_map(device_of)).len(), 2);
}
