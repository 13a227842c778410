//! A running scheduler and the servers that its components come from.

use super::servers::{PASSWORD, Registry, alter};
use super::*;

#[test]
fn an_unsigned_or_altered_artifact_is_refused_and_the_last_good_version_outlasts_its_registry() {
    let (Some(mut registry), Some(plane)) = (Registry::start(), two_disks()) else { return };
    let api = &plane.api;
    plane.install_crds();
    let settings = json!({"signingKeys": [registry.generate_key("trusted")], "plainHTTP": [registry.host]});
    let mut wasched = Wasched::start(scheduler(&plane, settings.clone())).ready();

    let good = registry.push("rule:good", &puppet(0));
    api.declare(policy("rule", &good, require("ssd")));
    api.assert_refused("rule", "Unverified", "is not signed, and the administrator requires a signature");
    let waiting = api.pod_of("shop", "any");
    assert_contains(&api.wait_until_refused(&waiting, "is not signed"), "waiting for policy \"rule\"");
    registry.cosign("sign", "trusted", &good);
    assert_eq!(api.wait_until_bound(&waiting), "ssd");

    let altered = registry.push("rule:altered", &puppet(1));
    registry.cosign("sign", "trusted", &altered);
    alter(&registry.stored(&digest(&puppet(1))));
    api.declare(policy("rule", &altered, require("hdd")));
    let status = api.assert_refused("rule", "Unverified", "the component has been altered");
    assert_eq!(status["inForce"]["digest"], digest(&puppet(0)));
    assert_placed_on(api, "shop", "any", "ssd");

    api.enforce(policy("pinned", &good, json!({})));
    api.enforce(policy("tagged", &format!("oci://{}/rule:good", registry.host), json!({})));
    wasched.kill();
    registry.stop();
    let early = api.pod_of("shop", "any");
    let mut wasched = Wasched::start(scheduler(&plane, settings.clone())).ready();
    assert_eq!(api.wait_until_bound(&early), "ssd");
    let placed_by = ["pinned", "rule", "tagged"].map(|name| format!("{name}@{}", digest(&puppet(0)))).join(",");
    assert_eq!(api.get("Pod", &early)["metadata"]["annotations"][PLACED_BY], placed_by);
    for name in ["rule", "tagged"] {
        let status = api.assert_refused(name, "Unavailable", "the last good version is in force");
        assert_eq!(status["inForce"]["generation"], 1);
    }
    // New arguments for a pinned component need no registry.
    api.enforce(policy("pinned", &good, json!({"obeyPod": true})));

    // What a key has signed lapses with the key, even where it is on disk.
    wasched.kill();
    let settings = settings.with(json!({"signingKeys": [registry.generate_key("next")]}));
    let _wasched = Wasched::start(scheduler(&plane, settings)).ready();
    let status = api.assert_refused("pinned", "Unavailable", "the pods that it selects wait");
    assert_eq!(status["inForce"], Value::Null);
    api.wait_until_refused(&api.pod_of("shop", "any"), "which is not loaded");
}

#[test]
fn a_tenant_reaches_only_listed_servers_and_only_with_its_own_login() {
    let (Some(mut registry), Some(plane)) = (Registry::start(), two_disks()) else { return };
    let api = &plane.api;
    plane.install_crds();
    let open = registry.push("tenants/rule", &puppet(0));
    let private = registry.push("admin/rule", &puppet(0));
    // Both would give whatever is asked for, and plain HTTP is allowed to both.
    let [listed, unlisted] = [(); 2].map(|()| {
        let storage = registry.files.path("storage");
        Mock::start(move |path| match path.starts_with("/token") {
            true => Some(br#"{"token": "granted"}"#.into()),
            false => std::fs::read(storage.join(&path[1..])).ok(),
        })
    });
    let tenants = json!({"registries": [format!("{}/tenants", registry.host)], "redirectHosts": [listed.host]});
    let settings = json!({"tenants": tenants, "plainHTTP": [registry.host, listed.host, unlisted.host]});
    let _wasched = Wasched::start(scheduler(&plane, settings)).ready();
    let refuse = |source: &str, spec: Value, reason: &str, part: &str| {
        api.declare(policy("shop/rule", source, json!({})).with(json!({"spec": spec})));
        assert_eq!(api.assert_refused("shop/rule", reason, part)["inForce"], Value::Null);
        api.delete("SchedulingPolicy", "shop/rule");
    };

    // From here on the scheduler has these very bytes in memory and on disk, which must be of no use to a tenant.
    api.enforce(policy("admin", &private, json!({})));
    api.create(config_map("bank/code", "p.wasm", &puppet(0)));
    let not_listed = "not in a registry that the administrator lists";
    let not_a_tenants = "must come from a ConfigMap";
    let sources = [
        (private.clone(), not_listed),
        (open.replace(&registry.host, &unlisted.host), not_listed),
        (format!("oci://{}/tenants/rule:latest", registry.host), "must be named by digest"),
        (PUPPET.display().to_string(), not_a_tenants),
        ("configmap://bank/code/p.wasm".to_owned(), "must be in the policy's own namespace"),
    ];
    for (source, part) in sources {
        refuse(&source, json!({}), "Forbidden", part);
    }
    let pinned = json!({"digest": digest(&puppet(0))});
    refuse(&format!("https://{}/p.wasm", unlisted.host), pinned.clone(), "Forbidden", not_a_tenants);
    refuse(&private.replace("/admin/", "/tenants/other/"), pinned, "Unavailable", "no such artifact");

    registry.require_login();
    api.create(registry.secret("bank/login", PASSWORD));
    api.create(registry.secret("shop/guess", "guess"));
    api.enforce(policy("bank/rule", &open, require("ssd")).with(json!({"spec": {"pullSecret": "login"}})));
    assert_placed_on(api, "bank", "any", "ssd");
    refuse(&open, json!({}), "Unavailable", "wants a login");
    refuse(&open, json!({"pullSecret": "guess"}), "Unavailable", "refused the login");
    refuse(&open, json!({"pullSecret": "login"}), "Unavailable", "Secret shop/login does not exist");
    refuse(&open, json!({"pullSecret": "bank/login"}), "Forbidden", "must be in the policy's own namespace");
    api.delete("SchedulingPolicy", "bank/rule");

    let tokens_from =
        |mock: &Mock| json!({"auth": {"silly": {"realm": format!("http://{}/token", mock.host), "service": "s"}}});
    let blobs_from = |mock: &Mock| json!({"middleware": {"storage": [{"name": "redirect", "options": {"baseurl": format!("http://{}", mock.host)}}]}});
    for config in [tokens_from(&unlisted), blobs_from(&unlisted)] {
        registry.restart(config);
        refuse(
            &open,
            json!({}),
            "Forbidden",
            &format!("refers to {}, which the administrator does not", unlisted.host),
        );
    }
    registry.restart(tokens_from(&listed).with(blobs_from(&listed)));
    api.enforce(policy("bank/rule", &open, json!({})).with(json!({"spec": {"pullSecret": "login"}})));
    let [token, blob] = &listed.requests()[..] else { panic!("{:?}", listed.requests()) };
    assert_contains(token, "scope=repository%3Atenants%2Frule%3Apull");
    assert_contains(token, "authorization: Basic");
    assert!(!blob.contains("authorization"), "{blob}");
    assert_eq!(unlisted.requests(), [""; 0]);
}

#[test]
fn a_component_comes_from_https_or_a_config_map_and_its_pods_wait_for_it() {
    let (Some(mut registry), Some(plane)) = (Registry::start(), two_disks()) else { return };
    let api = &plane.api;
    plane.install_crds();
    let pushed = registry.push("rule", &puppet(0));
    // The API server's certificate is one for loopback.
    let (certificate, key) = plane.tls_files();
    registry.restart(json!({"http": {"tls": {"certificate": certificate, "key": key}}}));
    assert_contains(&stderr(registry.wasched().args(["plugin", "pull", &pushed]), 1), "certificate");
    let mut command = scheduler(&plane, json!({}));
    command.env("SSL_CERT_FILE", &certificate);
    let _wasched = Wasched::start(command).ready();

    let url = format!("https://{}/v2/rule/blobs/{}", registry.host, digest(&puppet(0)));
    let web = |edition| {
        policy("web", &url, require("hdd"))
            .with(only("web"))
            .with(json!({"spec": {"digest": digest(&puppet(edition))}}))
    };
    api.assert_refused(&api.declare(web(1)), "Unverified", "spec.digest: the component has been altered");
    api.enforce(web(0));
    assert_placed_on(api, "shop", "web", "hdd");
    api.enforce(policy("oci", &pushed, json!({})).with(only("oci")));

    let absent =
        |name: &str| policy(&format!("shop/{name}"), "configmap://code/p.wasm", require("ssd")).with(only(name));
    let lenient = [("shadow", json!({"mode": "Shadow"})), ("ignore", json!({"failurePolicy": "Ignore"}))];
    for (name, spec) in [("strict", json!({}))].into_iter().chain(lenient) {
        let name = api.declare(absent(name).with(json!({"spec": spec})));
        api.assert_refused(&name, "Unavailable", "ConfigMap shop/code does not exist");
    }
    let waiting = api.pod_of("shop", "strict");
    api.wait_until_refused(&waiting, "waiting for policy \"shop/strict\"");
    for (namespace, case) in [("shop", "shadow"), ("shop", "ignore"), ("shop", "other"), ("bank", "strict")] {
        api.place(namespace, case);
    }
    assert_eq!(api.node_of(&waiting), None);
    api.create(config_map("shop/code", "p.wasm", &puppet(0)));
    assert_eq!(api.wait_until_bound(&waiting), "ssd");

    api.patch("ConfigMap", "shop/code", config_map("shop/code", "p.wasm", &puppet(1)));
    api.wait_for("SchedulingPolicy", "shop/strict", |found| found["status"]["inForce"]["digest"] == digest(&puppet(1)));
    api.patch("ConfigMap", "shop/code", config_map("shop/code", "p.wasm", b"rubbish"));
    api.assert_refused("shop/strict", "InvalidComponent", "it is not WebAssembly");
    assert_placed_on(api, "shop", "strict", "ssd");

    // A server that takes the connection and never answers keeps the policy loading.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let source = json!({"spec": {"source": format!("https://{}/p.wasm", silent.local_addr().unwrap())}});
    api.declare(web(0).with(source).with(json!({"spec": {"podSelector": null}})));
    api.wait_for("ClusterSchedulingPolicy", "web", |found| found["status"]["observedGeneration"] == 3);
    let newly_selected = api.pod_of("bank", "other");
    api.wait_until_refused(&newly_selected, "waiting for policy \"web\"");
    assert_placed_on(api, "shop", "web", "hdd");
    api.patch("ClusterSchedulingPolicy", "web", json!({"spec": {"failurePolicy": "Ignore"}}));
    api.wait_until_bound(&newly_selected);
}
