//! Components that `wasched plugin push` has put into a namespace's ConfigMaps.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::servers::Registry;
use super::*;

const SOURCE: &str = "configmap://shop/code/policy.wasm";

/// The puppet, with so much noise in a custom section that it takes three parts. No two editions share one.
fn large_puppet(edition: u8) -> Vec<u8> {
    let mut noise = vec![0; 1 << 21];
    fastrand::Rng::with_seed(edition.into()).fill(&mut noise);
    // The section's length is 2^21 + 2, as LEB128.
    [&puppet(edition)[..], &[0, 0x82, 0x80, 0x80, 0x01, 1, b'n'], &noise].concat()
}

fn plugin(kubeconfig: &Path, words: &str) -> assert_cmd::Command {
    let mut command = wasched();
    command.arg("plugin").args(words.split(' ')).arg("--kubeconfig").arg(kubeconfig);
    command
}

/// Pushes to [`SOURCE`].
fn push(plane: &Plane, kubeconfig: &Path, wasm: &[u8]) -> assert_cmd::Command {
    let mut command = plugin(kubeconfig, "push -n shop configmap://code");
    command.arg(plane.write(wasm));
    command
}

#[track_caller]
fn pull(plane: &Plane, source: &str) -> Vec<u8> {
    let out = plane.write("");
    assert_eq!(stdout(plugin(&plane.kubeconfig(), &format!("pull {source}")).arg("--out").arg(&out)).trim(), source);
    std::fs::read(out).unwrap()
}

/// The kubeconfig of an account that has the `edit` role in `shop`, and no other.
fn editor(plane: &Plane) -> PathBuf {
    let account = plane.service_account("shop/editor");
    stdout(&mut plane.kubectl("create rolebinding editor -n shop --clusterrole edit --serviceaccount shop:editor"));
    eventually("the editor's rights", || account.request("GET", &Api::collection("ConfigMap", Some("shop")), None));
    plane.kubeconfig_for(&account)
}

/// The ConfigMaps of `shop` whose names start with `code-`.
fn parts(api: &Api) -> BTreeSet<String> {
    let is_in_shop = |map: &Value| map["metadata"]["namespace"] == "shop";
    let name = |map: Value| format!("shop/{}", map["metadata"]["name"].as_str().unwrap());
    api.list("ConfigMap").into_iter().filter(is_in_shop).map(name).filter(|it| it.starts_with("shop/code-")).collect()
}

#[track_caller]
fn wait_until_in_force(api: &Api, wasm: &[u8]) {
    let wanted = digest(wasm);
    api.wait_for("SchedulingPolicy", "shop/rule", |found| found["status"]["inForce"]["digest"] == wanted);
    api.wait_for_reason("shop/rule", "Loaded");
}

#[test]
fn an_editor_pushes_a_large_component_that_is_followed_dumped_and_deleted_as_one() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    let _controllers = plane.controller_manager("clusterrole-aggregation-controller,garbage-collector-controller");
    let editor = editor(&plane);
    let _wasched = Wasched::run(&plane.kubeconfig(), &[]);

    let output = push(&plane, &editor, &large_puppet(0)).assert().success().get_output().clone();
    assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), SOURCE);
    assert_contains(&String::from_utf8_lossy(&output.stderr), &format!("digest: {}", digest(&large_puppet(0))));
    let first_parts = parts(api);
    assert_eq!(first_parts.len(), 3);
    let status = api.enforce(policy("shop/rule", SOURCE, require("ssd")));
    assert_eq!(status["inForce"]["digest"], digest(&large_puppet(0)));
    assert_placed_on(api, "shop", "any", "ssd");

    // A second key keeps its own part, and its owner's key stays too.
    let small = plane.write(puppet(7));
    stdout(&mut plugin(&editor, &format!("push {} configmap://shop/code/small", small.display())));
    api.patch("ConfigMap", "shop/code", json!({"data": {"note": "mine"}}));
    stdout(&mut push(&plane, &editor, &large_puppet(1)));
    wait_until_in_force(api, &large_puppet(1));
    assert!(parts(api).len() == 4 && parts(api).is_disjoint(&first_parts), "{:?}", parts(api));
    assert_eq!(api.get("ConfigMap", "shop/code")["data"]["note"], "mine");
    assert!(pull(&plane, SOURCE) == large_puppet(1));
    assert!(pull(&plane, "configmap://shop/code/small") == puppet(7));

    let dump = plane.write(stdout(&mut plane.kubectl("get nodes,configmaps,schedulingpolicies -A -o yaml")));
    let probe = plane.write(pod("shop/probe", "0").to_string());
    let report = json(wasched().args(["explain", "shop/probe", "-f"]).arg(dump).arg("-f").arg(probe));
    assert_eq!(report["node"], "ssd");

    let elsewhere = stderr(plugin(&editor, "push -n bank configmap://code").arg(small), 1);
    assert_contains(&elsewhere, "cannot get ConfigMap bank/code: configmaps \"code\" is forbidden");
    api.delete("ConfigMap", "shop/code");
    wait_until("the parts to go with their head", || parts(api).is_empty());
}

#[test]
fn a_push_that_fails_or_is_overtaken_leaves_one_whole_version() {
    let Some(plane) = two_disks() else { return };
    let direct = plane.kubeconfig();
    let (proxy, proxied) = plane.proxy();
    stdout(&mut push(&plane, &direct, &large_puppet(0)));

    for (verb, part) in [("POST", "configmaps"), ("PUT", "configmaps/code")] {
        let _fault = proxy.inject(verb, part, 1, Fault::Refuse(500));
        assert_contains(&stderr(&mut push(&plane, &proxied, &large_puppet(1)), 1), "ConfigMap shop/code");
        assert!(pull(&plane, SOURCE) == large_puppet(0));
    }

    // Holds one request of a command while another push runs from start to end.
    let overtake = |verb: &str, part: &str, mut slow: assert_cmd::Command, edition: u8| {
        let hold = proxy.inject(verb, part, 1, Fault::Hold);
        let slow = std::thread::spawn(move || slow.output().unwrap());
        hold.wait_for_hits(1);
        stdout(&mut push(&plane, &direct, &large_puppet(edition)));
        hold.release();
        slow.join().unwrap()
    };
    let loser = overtake("PUT", "configmaps/code", push(&plane, &proxied, &large_puppet(1)), 2);
    assert_contains(&String::from_utf8_lossy(&loser.stderr), "was changed during the push; push again");
    assert!(pull(&plane, SOURCE) == large_puppet(2));
    assert_eq!(parts(&plane.api).len(), 3);

    // The later push goes back to the very parts that the earlier one is about to delete.
    let earlier = overtake("DELETE", "configmaps/code-", push(&plane, &proxied, &large_puppet(3)), 2);
    assert!(earlier.status.success(), "{earlier:?}");
    assert!(pull(&plane, SOURCE) == large_puppet(2));

    let out = plane.write("");
    let reader =
        overtake("GET", "configmaps/code-", plugin(&proxied, &format!("pull {SOURCE} --out {}", out.display())), 0);
    assert!(reader.status.success(), "{reader:?}");
    assert!(std::fs::read(out).unwrap() == large_puppet(0));
}

#[test]
fn a_push_overwrites_and_deletes_nothing_that_it_did_not_make() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    let admin = plane.kubeconfig();
    let refusal = |wasm: &[u8]| stderr(&mut push(&plane, &admin, wasm), 2);

    let plain = api.create(config_map("shop/code", "policy.wasm", &puppet(0)));
    assert_contains(&refusal(&puppet(1)), "ConfigMap shop/code exists and lacks the label wasched.io/pushed=head");
    assert_eq!(api.get("ConfigMap", "shop/code"), plain);
    assert!(pull(&plane, SOURCE) == puppet(0));
    api.patch("ConfigMap", "shop/code", json!({}).labelled("wasched.io/pushed", "head"));
    assert_contains(&refusal(&puppet(1)), "has a key policy.wasm that `wasched plugin push` did not write");
    api.delete("ConfigMap", "shop/code");

    stdout(&mut push(&plane, &admin, &puppet(0)));
    let part = parts(api).pop_first().unwrap();
    let disowned = api.patch("ConfigMap", &part, json!({"metadata": {"labels": null}}));
    assert_contains(&refusal(&puppet(0)), &format!("ConfigMap {part} exists and lacks the label"));
    stdout(&mut push(&plane, &admin, &puppet(1)));
    assert_eq!(api.get("ConfigMap", &part), disowned);

    assert_contains(&refusal(b"rubbish"), "it is not WebAssembly");
    for (words, part) in [
        ("configmap://Code".to_owned(), "must be configmap://NAME[/KEY]"),
        ("configmap://../secrets/x".to_owned(), "must be configmap://NAME[/KEY]"),
        (format!("configmap://{}", "a".repeat(237)), "at most 236 characters"),
        (format!("{SOURCE} -n bank"), "it is not in the namespace bank"),
        (format!("{SOURCE} --plain-http"), "--plain-http is only for a registry"),
        ("localhost:1/code".to_owned(), "only for configmap://NAME"),
    ] {
        assert_contains(&stderr(plugin(&admin, &format!("push {words}")).arg(&*PUPPET), 2), part);
    }
    assert!(pull(&plane, SOURCE) == puppet(1));
}

#[test]
fn a_part_that_is_late_altered_or_a_bomb_is_named_and_the_last_good_version_stays() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    let _wasched = Wasched::run(&plane.kubeconfig(), &[]);
    stdout(&mut push(&plane, &plane.kubeconfig(), &large_puppet(0)));
    let late = parts(api).pop_first().unwrap();
    let saved = api.get("ConfigMap", &late)["binaryData"].take();
    api.delete("ConfigMap", &late);

    api.declare(policy("shop/rule", SOURCE, require("ssd")));
    api.assert_refused("shop/rule", "Unavailable", &format!("]: ConfigMap {late} does not exist"));
    let waiting = api.pod_of("shop", "any");
    api.create(config_map(&late, "part", b"rubbish"));
    api.assert_refused("shop/rule", "Unverified", &format!("]: ConfigMap {late} has been altered"));
    api.patch("ConfigMap", &late, json!({"binaryData": saved}));
    assert_eq!(api.wait_until_bound(&waiting), "ssd");

    let bomb = miniz_oxide::deflate::compress_to_vec_zlib(&vec![0; 65 << 20], 1);
    let bombs_digest = digest(&bomb);
    api.create(config_map(&format!("shop/code-{}", &bombs_digest[7..23]), "part", &bomb));
    let sound: Value =
        serde_json::from_str(api.get("ConfigMap", "shop/code")["data"]["policy.wasm"].as_str().unwrap()).unwrap();
    for (edit, part) in [
        (
            json!({"parts": [bombs_digest], "size": 64 << 20}),
            "its parts unpack to more than its size of 67108864 bytes",
        ),
        (json!({"parts": [bombs_digest], "size": 65 << 20}), "size must be a number of bytes up to 67108864"),
        (json!({"parts": vec![&bombs_digest; 67]}), "parts must list from 1 to 66 digests"),
        (json!({"parts": [sound["parts"][0]]}), "its parts are not one whole zlib stream"),
        (json!({"digest": digest(b"")}), "digest is sha256:e3b0"),
    ] {
        api.patch("ConfigMap", "shop/code", json!({"data": {"policy.wasm": sound.clone().with(edit).to_string()}}));
        let wanted = format!("spec.source: ConfigMap shop/code, key policy.wasm: {part}");
        let says_so = |found: &Value| found["status"]["conditions"][0]["message"].to_string().contains(&wanted);
        let status = api.wait_for("SchedulingPolicy", "shop/rule", says_so)["status"].take();
        assert_eq!(status["conditions"][0]["reason"], "InvalidComponent");
        assert_eq!(status["inForce"]["digest"], digest(&large_puppet(0)));
    }
    assert_placed_on(api, "shop", "any", "ssd");
}

#[test]
fn a_signature_beside_the_file_is_pushed_with_it_and_checked() {
    let (Some(registry), Some(plane)) = (Registry::start(), two_disks()) else { return };
    let api = &plane.api;
    plane.install_crds();
    let _wasched =
        Wasched::start(scheduler(&plane, json!({"signingKeys": [registry.generate_key("trusted")]}))).ready();
    let push_signed = |edition: u8| {
        let name = format!("{edition}.wasm");
        let file = registry.files.write(&name, large_puppet(edition));
        registry.cosign("sign-blob", "trusted", &format!("--bundle {name}.sig {name}"));
        let mut command = plugin(&plane.kubeconfig(), &format!("push {SOURCE}"));
        command.arg(file);
        command
    };

    api.declare(policy("shop/rule", SOURCE, require("ssd")));
    for edition in [0, 1] {
        stdout(&mut push_signed(edition));
        wait_until_in_force(api, &large_puppet(edition));
    }
    stdout(&mut push(&plane, &plane.kubeconfig(), &large_puppet(1)));
    assert!(api.get("ConfigMap", "shop/code")["binaryData"]["policy.wasm.sig"].is_string(), "it still holds");
    let warned = stderr(&mut push(&plane, &plane.kubeconfig(), &large_puppet(2)), 0);
    assert_contains(&warned, "the earlier version was signed, and this one is not");
    let status = api.assert_refused("shop/rule", "Unverified", "the component is not signed");
    assert_eq!(status["inForce"]["digest"], digest(&large_puppet(1)));

    // Whoever holds the key may add the signature afterwards, and no push replaces that one.
    let mut next_push = push_signed(2);
    let signature = std::fs::read(registry.files.path("2.wasm.sig")).unwrap();
    api.patch("ConfigMap", "shop/code", config_map("shop/code", "policy.wasm.sig", &signature));
    wait_until_in_force(api, &large_puppet(2));
    assert_contains(&stderr(&mut push_signed(3), 2), "has a key policy.wasm.sig that");
    stdout(&mut next_push);
}
