//! No pod gets past a policy that was applied before it, whatever becomes of the scheduler's lists and watches.

use super::*;

const POLICIES: &str = "schedulingpolicies";

fn refusing(name: &str) -> Value {
    let source = if name.contains('/') { "configmap://code/p.wasm".into() } else { PUPPET.display().to_string() };
    policy(name, &source, json!({"filter": {"say": format!("{name} said no")}}))
}

/// Waits until each of some new pods is bound or turned down, and checks that it was turned down for good.
#[track_caller]
fn assert_stopped(api: &Api, pods: &[String], reason: &str) {
    for pod in pods {
        let is_settled =
            |found: &Value| found["spec"]["nodeName"].is_string() || found["status"].to_string().contains(reason);
        assert_eq!(api.wait_for("Pod", pod, is_settled)["spec"]["nodeName"], Value::Null, "{pod} got past the policy");
    }
}

fn pods_of(api: &Api, namespace: &str, case: &str) -> [String; 4] {
    [(); 4].map(|()| api.pod_of(namespace, case))
}

#[test]
fn a_404_does_not_mean_that_a_kind_is_absent_unless_discovery_agrees() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();

    let silence = proxy.inject("GET", "/apis", ALWAYS, Fault::Refuse(404));
    let wasched = Wasched::start(Wasched::command("run", &kubeconfig, &[]));
    let early = api.pod_of("bank", "any");
    silence.wait_for_hits(40);
    assert_eq!((wasched.get("/readyz").0, api.node_of(&early)), (503, None));
    silence.release();
    api.wait_until_bound(&early);
    drop(wasched);

    plane.install_crds();
    api.create(refusing("rule").with(only("first")));
    let leases = "Lease.coordination.k8s.io";
    api.create(object("Lease", "shop/marker").with(json!({"spec": {"holderIdentity": "marked"}})));
    let quoting = json!({"source": "configmap://code/p.wasm", "kinds": [leases],
        "args": {"filter": {"leakObjects": [leases, "/spec/holderIdentity"]}}});
    api.create(config_map("shop/code", "p.wasm", &puppet(0)));
    api.create(object("SchedulingPolicy", "shop/reader").with(json!({"spec": quoting})).with(only("reads")));
    let pods = pods_of(api, "bank", "first");
    let reading = api.pod_of("shop", "reads");
    let _once = [proxy.inject("GET", "/clusterschedulingpolicies", 1, Fault::Refuse(404))];
    let _twice = proxy.inject("GET", "/leases?limit=500", 2, Fault::Refuse(404));
    let settings = plane.write(json!({"tenants": {"kinds": [leases]}}).to_string());
    let _wasched = Wasched::run(&kubeconfig, &["--policy-settings", settings.to_str().unwrap()]);
    assert_stopped(api, &pods, "rule said no");
    assert_contains(&api.wait_until_refused(&reading, "saw ["), "saw [marked]");
}

#[test]
fn a_watch_that_lags_fails_or_is_cut_by_a_restart_lets_no_pod_through() {
    let Some(mut plane) = two_disks() else { return };
    let (proxy, kubeconfig) = plane.proxy();
    plane.install_crds();
    plane.api.create(config_map("shop/code", "p.wasm", &puppet(0)));
    let wasched = Wasched::run(&kubeconfig, &[]);
    let api = &plane.api;
    api.place("shop", "any");

    let lag = proxy.hold_watches(POLICIES);
    for (name, case) in [("lagging", "one"), ("shop/lagging", "two")] {
        api.create(refusing(name).with(only(case)));
        assert_stopped(api, &pods_of(api, "shop", case), "lagging said no");
    }
    // When the watch's old events come at last, they do not bring back a policy that has since been deleted.
    api.delete("ClusterSchedulingPolicy", "lagging");
    api.place("shop", "one");
    lag.release();
    api.enforce(puppet_policy("marker", json!({})));
    assert_eq!(wasched.log().matches(r#"policy is in force policy="lagging""#).count(), 1);

    let outage = proxy.inject("WATCH", POLICIES, ALWAYS, Fault::Refuse(500));
    proxy.break_watches(POLICIES);
    wait_until("the reason", || wasched.get("/readyz").1.contains("cannot watch"));
    api.create(refusing("unwatched").with(only("three")));
    assert_stopped(api, &pods_of(api, "shop", "three"), "unwatched said no");
    api.place("shop", "any");

    let unreadable = proxy.inject("GET", POLICIES, ALWAYS, Fault::Refuse(500));
    let waiting = api.pod_of("shop", "any");
    unreadable.wait_for_hits(6);
    assert_eq!((wasched.get("/readyz").0, api.node_of(&waiting)), (503, None));
    drop((outage, unreadable));
    api.wait_until_bound(&waiting);
    wait_until("it to be ready", || wasched.get("/readyz").0 == 200);

    plane.restart_api_server();
    let api = &plane.api;
    eventually("the CRD", || api.try_create(&refusing("restarted").with(only("four"))));
    assert_stopped(api, &pods_of(api, "shop", "four"), "restarted said no");
}
