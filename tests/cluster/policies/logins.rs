//! Registries that want a token, list signatures by the page, or count each pull. Mocks stand in for them.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::servers::Registry;
use super::*;

fn manifest_of(component: &[u8]) -> String {
    json!({"layers": [{"mediaType": "application/wasm", "digest": digest(component)}]}).to_string()
}

/// A registry with the puppet in every repository, for whoever has the refresh token `fresh` or is the user `team`.
fn registry_with_tokens() -> Mock {
    let component = puppet(0);
    Mock::serve(move |request| {
        if request.path.starts_with("/token") {
            let has_token = request.text.starts_with("POST")
                && ["grant_type=refresh_token", "refresh_token=fresh", "scope=repository"]
                    .iter()
                    .all(|part| request.text.contains(part));
            let has_password = request.text.contains(&BASE64_STANDARD.encode("team:secret"));
            return if has_token || has_password {
                Reply::ok(r#"{"access_token": "entry"}"#)
            } else {
                Reply::status(401)
            };
        }
        if !request.text.contains("Bearer entry") {
            return Reply::status(401)
                .header("www-authenticate", &format!(r#"Bearer realm="http://{}/token""#, request.host));
        }
        if request.path.contains("/manifests/") {
            Reply::ok(manifest_of(&component))
        } else {
            Reply::ok(component.clone())
        }
    })
}

#[test]
fn an_identity_token_is_exchanged_for_access_whether_it_is_in_the_file_or_with_a_helper() {
    let registry = registry_with_tokens();
    let files = Files::new();
    let helper = files.write(
        "docker-credential-test",
        "#!/bin/sh\nread -r _\necho '{\"Username\": \"<token>\", \"Secret\": \"fresh\"}'",
    );
    std::fs::set_permissions(helper, std::fs::Permissions::from_mode(0o700)).unwrap();
    let entry =
        json!({"auth": BASE64_STANDARD.encode("00000000-0000-0000-0000-000000000000:"), "identitytoken": "fresh"});
    for config in [json!({"auths": {&registry.host: entry}}), json!({"credsStore": "test"})] {
        files.write("config.json", config.to_string());
        let mut command = wasched();
        command.env("DOCKER_CONFIG", files.path("")).env("PATH", files.path(""));
        command.args(["plugin", "pull", "--plain-http", &format!("{}/rule:1", registry.host), "--out"]);
        stdout(command.arg(files.path("pulled.wasm")));
        assert!(std::fs::read(files.path("pulled.wasm")).unwrap() == puppet(0));
    }
}

#[test]
fn a_pull_secret_may_be_keyed_by_a_path_or_a_wildcard_and_retries_download_the_manifest_once() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    let registry = registry_with_tokens();
    let has_blobs = Arc::new(AtomicBool::new(false));
    let flaky = Mock::serve({
        let has_blobs = has_blobs.clone();
        let component = puppet(1);
        move |request| match manifest_of(&component) {
            manifest if request.path.contains("/manifests/") => {
                Reply::ok(manifest.clone()).header("docker-content-digest", &digest(manifest.as_bytes()))
            }
            _ if has_blobs.load(Ordering::SeqCst) => Reply::ok(component.clone()),
            _ => Reply::status(503),
        }
    });
    let _wasched = Wasched::start(scheduler(&plane, json!({"plainHTTP": [registry.host, flaky.host]}))).ready();

    let login = |user: &str| json!({"username": user, "password": "secret"});
    let host = &registry.host;
    for (name, auths) in [
        ("path", json!({format!("{host}/others"): login("other"), format!("{host}/team"): login("team")})),
        ("wildcard", json!({host.replace("0.0.1", "0.*.1"): login("team")})),
    ] {
        let data = json!({".dockerconfigjson": json!({"auths": auths}).to_string()});
        api.create(object("Secret", name).with(json!({"type": "kubernetes.io/dockerconfigjson", "stringData": data})));
        let rule = policy(name, &format!("oci://{host}/team/rule:1"), json!({}));
        api.declare(rule.with(json!({"spec": {"pullSecret": format!("default/{name}")}})));
        let is_settled =
            |found: &Value| found["status"]["conditions"][0]["reason"].as_str().is_some_and(|it| it != "Loading");
        let status = api.wait_for("ClusterSchedulingPolicy", name, is_settled)["status"].take();
        assert_eq!(status["conditions"][0]["reason"], "Loaded", "{status}");
    }

    let pinned = digest(manifest_of(&puppet(1)).as_bytes());
    api.declare(policy("tagged", &format!("oci://{}/tagged:1", flaky.host), json!({})));
    api.declare(policy("pinned", &format!("oci://{}/pinned@{pinned}", flaky.host), json!({})));
    wait_until("retries", || flaky.count("/tagged/blobs/") >= 2 && flaky.count("/pinned/blobs/") >= 2);
    has_blobs.store(true, Ordering::SeqCst);
    for name in ["tagged", "pinned"] {
        api.wait_for_reason(name, "Loaded");
        assert_eq!(flaky.count(&format!("GET /v2/{name}/manifests/")), 1);
    }
    let in_force = api.wait_for_reason("tagged", "Loaded")["inForce"].take();
    assert_contains(in_force["spec"].as_str().unwrap(), &format!("/tagged:1@{pinned}"));
}

#[test]
fn a_signature_is_found_on_a_later_page_of_referrers_and_a_failed_list_is_not_taken_for_none() {
    let Some(registry) = Registry::start() else { return };
    let key = registry.generate_key("trusted");
    let signed = registry.push("rule", &puppet(0));
    registry.cosign("sign", "trusted", &format!("--new-bundle-format=true {signed}"));
    let manifest = signed.rsplit('@').next().unwrap().to_owned();
    let referrers =
        registry.tool(&format!("oras manifest fetch --plain-http HOST/rule:{}", manifest.replace(':', "-")));
    let blobs = registry.files.path("storage/docker/registry/v2/blobs/sha256");
    let front = Mock::serve(move |request| match request.path.rsplit_once("/sha256:") {
        Some(("/v2/failing/referrers", _)) => Reply::status(503),
        Some(("/v2/paged/referrers", _)) => {
            Reply::ok(r#"{"manifests": []}"#).header("link", r#"</second>; rel="next""#)
        }
        Some((_, hex)) => Reply::ok(std::fs::read(blobs.join(&hex[..2]).join(hex).join("data")).unwrap()),
        None if request.path == "/second" => Reply::ok(referrers.clone()),
        None => Reply::status(404),
    });
    registry.files.write("settings.json", json!({"signingKeys": [key], "plainHTTP": [front.host]}).to_string());
    let load = |repository: &str, status| {
        let rule = policy("rule", &format!("oci://{}/{repository}@{manifest}", front.host), json!({}));
        registry.files.write("input.json", json!([node("a", 1), pod("p", "1"), rule]).to_string());
        stderr(registry.wasched().args(["schedule", "-f", "input.json", "--policy-settings", "settings.json"]), status)
    };
    load("paged", 0);
    assert_contains(&load("failing", 2), "answered 503 Service Unavailable for the list of signatures");
}
