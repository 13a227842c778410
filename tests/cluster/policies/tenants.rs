//! What a tenant's policy cannot do. Where it matters, the same component does it as the administrator's.

use super::*;

const CODE: &str = "configmap://shop/code/p.wasm";

fn start(settings: Value) -> Option<(Wasched, Plane)> {
    let plane = two_disks()?;
    plane.install_crds();
    plane.api.create(config_map("shop/code", "p.wasm", &puppet(0)));
    Some((Wasched::start(scheduler(&plane, settings)).ready(), plane))
}

#[test]
fn a_tenant_sees_its_own_namespace_and_gets_no_more_than_the_settings_allow() {
    let tenants = json!({"kinds": ["ConfigMap", "Deployment.apps", "Namespace"], "nodeFields": ["/spec/providerID"], "maxPolicies": 2});
    let Some((wasched, plane)) = start(json!({"tenants": tenants})) else { return };
    let api = &plane.api;
    api.patch("Node", "ssd", json!({"metadata": {"annotations": {"rack": "r7"}}, "spec": {"providerID": "cloud://1"}}));
    let containers = json!([{"name": "main", "image": "app", "env": [{"name": "PASSWORD", "value": "hunter2"}]}]);
    for team in ["shop", "bank"] {
        let labels = json!({"app": "db"});
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
        let items = [
            pod(&format!("{team}/{team}-db"), "0").with(json!({"spec": {"nodeName": "ssd", "containers": containers}})),
            object("Deployment", &format!("{team}/db"))
                .with(json!({"spec": {"selector": {"matchLabels": labels}, "template": template}})),
            object("ConfigMap", &format!("{team}/plans")).with(json!({"data": {"plan": format!("{team}-plan")}})),
        ];
        // kubectl also copies each manifest into an annotation.
        plane.apply(json!({"apiVersion": "v1", "kind": "List", "items": items}));
    }
    let spy = |name: &str| {
        policy(name, CODE, json!({"obeyPod": true}))
            .with(only(&name.replace('/', "-")))
            .with(json!({"spec": {"kinds": tenants["kinds"]}}))
    };
    api.enforce(spy("spy"));
    api.enforce(spy("shop/spy"));
    let number = std::cell::Cell::new(0);
    // Each look ends in a failure that tells what was seen, and a new version is not resting from the last.
    let look = |name: &str, act: &Value| {
        number.set(number.get() + 1);
        api.enforce(spy(name).with(json!({"spec": {"budget": {"fuel": 10_000_000 + number.get()}}})));
        let probe = format!("shop/probe-{}", number.get());
        api.create(
            pod(&probe, "0").labelled("case", &name.replace('/', "-")).annotated("puppet/filter", &act.to_string()),
        );
        let message = api.wait_until_refused(&probe, " in filter: ");
        api.delete("Pod", &probe);
        if name.contains('/') {
            return message;
        }
        let sample = |found: &Value| found["status"]["failures"]["samples"][0].clone();
        let found = api.wait_for(kind_of(name), name, |found| sample(found)["pod"] == probe);
        sample(&found)["message"].as_str().unwrap().to_owned()
    };
    let hidden = [
        (json!({"leakResidents": "/metadata/name"}), "bank-db", "saw [shop-db]"),
        (json!({"leakObjects": ["ConfigMap", "/data/plan"]}), "bank-plan", "saw [shop-plan]"),
        (json!({"leakObjects": ["Namespace", "/metadata/name"]}), "bank", "saw []"),
        (json!({"leakObjects": ["Service", "/metadata/name"]}), "kubernetes", "is not granted the kind \"Service\""),
        (json!({"leakNodes": "/metadata/annotations/rack"}), "r7", "is not granted the node field"),
    ];
    for (act, by_administrator, by_tenant) in hidden {
        assert_contains(&look("spy", &act), by_administrator);
        assert_contains(&look("shop/spy", &act), by_tenant);
    }
    assert_contains(&look("shop/spy", &json!({"leakNodes": "/spec/providerID"})), "saw [cloud://1]");
    let nobodys = [
        (json!({"leakResidents": "/spec/containers/0/env"}), "PASSWORD"),
        (json!({"leakResidents": "/metadata/annotations"}), "saw ["),
        (json!({"leakObjects": ["Deployment.apps", "/spec/template/spec/containers/0/env"]}), "PASSWORD"),
        (json!({"leakObjects": ["Deployment.apps", "/metadata/annotations"]}), "saw ["),
        (json!({"leakObjects": ["Secret", "/data"]}), "no policy may read Secrets"),
    ];
    for (act, seen) in nobodys {
        let message = look("shop/spy", &act);
        assert_contains(&message, seen);
        assert!(!message.contains("hunter2") && !message.contains("last-applied"), "{message}");
    }

    let wants = [
        (json!({"weight": 3}), "spec.weight"),
        (json!({"budget": {"fuel": "1G"}}), "spec.budget.fuel"),
        (json!({"budget": {"memory": "128Mi"}}), "spec.budget.memory"),
        (json!({"kinds": ["Service"]}), "spec.kinds[0]"),
    ];
    for (spec, field) in wants {
        api.declare(policy("shop/wants", CODE, json!({})).with(only("wants")).with(json!({"spec": spec})));
        api.assert_refused("shop/wants", "Forbidden", field);
    }
    api.declare(policy("shop/yet-another", CODE, require("ssd")).with(only("surplus")));
    api.assert_refused("shop/yet-another", "Forbidden", "allows a namespace at most 2 policies");
    let waiting = api.pod_of("shop", "surplus");
    api.wait_until_refused(&waiting, "at most 2 policies");
    assert_contains(&wasched.get("/metrics").1, "wasched_policy_ready{policy=\"shop/yet-another\"} 0");
    api.place("shop", "other");
    api.delete("SchedulingPolicy", "shop/wants");
    assert_eq!(api.wait_until_bound(&waiting), "ssd");
}

#[test]
fn a_tenant_overrules_nobody_evicts_nobody_and_annotates_only_under_its_own_prefix() {
    let Some((_wasched, plane)) = start(json!({})) else { return };
    let api = &plane.api;
    let rule = |args| policy("shop/rule", CODE, args).with(json!({"spec": {"weight": 2}}));

    api.enforce(policy("fence", CODE, require("hdd")).with(only("fenced")));
    api.enforce(rule(json!({"score": {"require": ["disk", "ssd"]}})));
    assert_placed_on(api, "shop", "free", "ssd");
    assert_placed_on(api, "shop", "fenced", "hdd");
    api.enforce(rule(require("ssd")));
    api.wait_until_refused(&api.pod_of("shop", "fenced"), "0/2 nodes are available");
    assert_eq!(api.place("bank", "fenced"), "hdd");
    api.patch("ClusterSchedulingPolicy", "fence", only("none"));

    let own = "rule.shop.tenant.wasched.io/note";
    api.enforce(rule(json!({"reserve": {"annotate": [own, "mine"]}})));
    let annotated = api.pod_of("shop", "free");
    api.wait_until_bound(&annotated);
    let annotations = &api.get("Pod", &annotated)["metadata"]["annotations"];
    assert_eq!(*annotations, json!({own: "mine", PLACED_BY: format!("shop/rule@{}", digest(&puppet(0)))}));
    for key in ["rule.bank.tenant.wasched.io/note", "other.shop.tenant.wasched.io/note", PLACED_BY, "example.com/gpu"] {
        // As an update it would not get past its trial.
        api.delete("SchedulingPolicy", "shop/rule");
        api.enforce(rule(json!({"reserve": {"annotate": [key, "mine"]}})));
        let refused = api.pod_of("shop", "free");
        api.wait_until_refused(&refused, "failed in reserve");
        assert_eq!(api.get("Pod", &refused)["metadata"]["annotations"], Value::Null);
        api.delete("Pod", &refused);
    }

    // `ssd` is full of a pod that an urgent one may preempt, and `hdd` has room beside a rival.
    api.create(object("PriorityClass", "urgent").with(json!({"value": 1000})));
    let residents = [("bank/filler", "4", "ssd"), ("shop/rival", "0", "hdd")];
    for (name, cpu, node) in residents {
        api.create(pod(name, cpu).annotated("rival", "yes").with(json!({"spec": {"nodeName": node}})));
    }
    let urgent = |name: &str| pod(name, "1").with(json!({"spec": {"priorityClassName": "urgent"}}));
    for (name, args) in [("shop/avoids", json!({"filter": {"avoid": "rival"}})), ("shop/steered", require("ssd"))] {
        api.enforce(rule(args));
        eventually("the priority class", || api.try_create(&urgent(name)));
        api.wait_until_refused(name, "0/2 nodes are available");
        api.place("bank", "free");
        assert_eq!(api.get("Pod", name)["status"]["nominatedNodeName"], Value::Null);
        assert!(residents.iter().all(|(name, ..)| api.try_get("Pod", name).is_some()));
        api.delete("Pod", name);
    }
    api.enforce(policy("steer", CODE, require("ssd")));
    api.create(urgent("shop/allowed"));
    assert_eq!(api.wait_until_bound("shop/allowed"), "ssd");
    assert_eq!(api.try_get("Pod", "bank/filler"), None);
}

#[test]
fn a_namespace_over_its_share_of_time_waits_and_others_do_not() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    let mut command = scheduler(&plane, json!({"tenants": {"timeSharePercent": 1, "maxBudget": {"fuel": "1G"}}}));
    command.arg("--no-reuse");
    let _wasched = Wasched::start(command).ready();

    // The flood gathers while the component is missing, so all of it is ahead of the other tenant's pods.
    api.declare(policy("shop/rule", CODE, json!({"filter": "remember"})).with(only("costly")));
    api.create(config_map("bank/code", "p.wasm", &puppet(0)));
    api.enforce(policy("bank/rule", "configmap://code/p.wasm", require("ssd")));
    let flood = [(); 200].map(|()| api.pod_of("shop", "costly"));
    api.create(config_map("shop/code", "p.wasm", &puppet(0)));
    let bound = || {
        let pods = api.list("Pod");
        pods.iter().filter(|pod| pod["metadata"]["namespace"] == "shop" && pod["spec"]["nodeName"].is_string()).count()
    };
    wait_until("the flood to move", || bound() >= 3);
    assert_placed_on(api, "bank", "any", "ssd");
    assert!(bound() < flood.len() / 2, "{} pods went first", bound());
    api.delete("SchedulingPolicy", "shop/rule");
    wait_until("the rest of the flood", || bound() == flood.len());
}

#[test]
fn a_component_that_is_costly_to_compile_is_stopped_and_keeps_no_other_from_loading() {
    let Some((_wasched, plane)) = start(json!({"tenants": {"maxCompileSeconds": 1}})) else { return };
    let api = &plane.api;
    // Each level instantiates the one below twice.
    let doubling = |inner, _| format!("(component {inner} (instance (instantiate 0)) (instance (instantiate 0)))");
    let bomb = (0..40).fold("(component (core module) (core instance (instantiate 0)))".to_owned(), doubling);
    let bomb = wat::parse_str(bomb).unwrap();
    api.create(config_map("bank/code", "p.wasm", &bomb));
    api.declare(policy("bank/rule", "configmap://code/p.wasm", json!({})));
    api.enforce(policy("cluster", CODE, require("ssd")));
    assert_placed_on(api, "shop", "any", "ssd");
    api.assert_refused("bank/rule", "TooCostly", "1 s of CPU time");
}

#[test]
fn a_policy_that_is_nested_too_deeply_to_parse_is_refused_and_holds_up_no_other_namespace() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    api.create(config_map("shop/code", "p.wasm", &puppet(0)));
    let args = (0..200).fold(json!({}), |inner, _| json!({"a": inner}));
    let file = plane.write(policy("shop/deep", "configmap://code/p.wasm", args).to_string());
    // The tests' own client could not parse the API server's answer either.
    stdout(plane.kubectl("create -f").arg(file));

    let wasched = Wasched::run(&plane.kubeconfig(), &[]);
    api.place("bank", "any");
    api.wait_until_refused(&api.pod_of("shop", "any"), "shop/deep");
    let status = || stdout(&mut plane.kubectl("get schedulingpolicy deep -n shop -o jsonpath={.status}"));
    wait_until("its status", || status().contains("nested too deeply"));
    assert!(!wasched.log().contains("cannot write the status"), "{}", wasched.log());
}
