//! `schedule`, `explain`, `capacity` and `compare` without `-f`.

use std::path::Path;

use crate::guests::PUPPET;
use crate::support::*;

fn against(kubeconfig: &Path, words: &str) -> assert_cmd::Command {
    let mut command = wasched();
    command.args(words.split_whitespace()).arg("--kubeconfig").arg(kubeconfig);
    command
}

#[test]
fn the_four_commands_read_a_cluster_with_its_policies_and_write_nothing() {
    let Some(plane) = Plane::start() else { return };
    let (api, (proxy, kubeconfig)) = (&plane.api, plane.proxy());
    api.create(namespace("shop"));
    api.create(node("hdd", 8));
    api.create(node("ssd", 4).labelled("disk", "ssd"));
    api.create(pod("resident", "1").with(json!({"spec": {"nodeName": "ssd"}})));
    api.create(pod("finished", "3").with(json!({"spec": {"nodeName": "ssd"}})));
    api.patch_status("Pod", "finished", json!({"phase": "Succeeded"}));
    api.create(pod("shop/web", "1"));
    let run = |words| json(&mut against(&kubeconfig, words));
    assert_eq!(run("schedule")["results"], json!([{"pod": "shop/web", "node": "hdd", "message": null}]));

    plane.install_crds();
    api.create(config_map("shop/code", "puppet.wasm", &std::fs::read(&*PUPPET).unwrap()));
    let spec = json!({"source": "configmap://code/puppet.wasm", "args": {"filter": {"require": ["disk", "ssd"]}}});
    api.create(object("SchedulingPolicy", "shop/fast").with(json!({"spec": spec})));
    assert_eq!(run("schedule")["results"][0]["node"], "ssd");
    assert_eq!(run("explain web -n shop")["rejected"]["hdd"]["plugin"], "shop/fast");
    assert_eq!(run("capacity shop/web")["nodes"], json!({"ssd": 3}));

    // A granted kind is read, also if only one side of a comparison has the policy. This one quotes it as its error.
    api.create(object("Lease", "shop/held").with(json!({"spec": {"holderIdentity": "a-holder"}})));
    let (files, leases) = (Files::new(), "Lease.coordination.k8s.io");
    let quoting = puppet_policy("quoting", json!({"filter": {"leakObjects": [leases, "/spec/holderIdentity"]}}));
    let candidate = files.write("quoting.json", quoting.with(json!({"spec": {"kinds": [leases]}})).to_string());
    let compared = json(against(&kubeconfig, "compare").arg("--candidate").arg(candidate));
    assert_eq!(compared["moved"], json!([{"pod": "shop/web", "baseline": "ssd", "candidate": null}]));
    assert_contains(compared["candidate"]["results"][0]["message"].as_str().unwrap(), "a-holder");

    // Somebody else's broken policy holds their pods alone.
    api.create(pod("other", "1"));
    api.create(object("SchedulingPolicy", "broken").with(json!({"spec": {"source": "configmap://absent/key"}})));
    assert_contains(&stderr(&mut against(&kubeconfig, "schedule"), 0), "SchedulingPolicy default/broken: spec.source");
    assert_eq!(run("explain shop/web")["node"], "ssd");
    assert_contains(run("explain other")["message"].as_str().unwrap(), "waiting for policy \"default/broken\"");

    // As with kubectl, the kubeconfig can come from the environment, and a context has a namespace.
    let mut config: Value = serde_json::from_slice(&std::fs::read(&kubeconfig).unwrap()).unwrap();
    config["contexts"][0] = config["contexts"][0].take().with(json!({"name": "b", "context": {"namespace": "shop"}}));
    let mut command = wasched();
    command.env("KUBECONFIG", plane.write(config.to_string())).args(["explain", "web", "--context", "b"]);
    assert_eq!(json(&mut command)["pod"], "shop/web");

    let requests = proxy.requests();
    assert!(requests.iter().any(|line| line.starts_with("GET /api/v1/nodes")), "{requests:?}");
    for line in requests {
        assert!((line.starts_with("GET ") || line.starts_with("WATCH ")) && !line.contains("secrets"), "{line}");
    }
}

#[test]
fn a_cluster_that_cannot_be_read_is_an_error_that_says_why() {
    let error = stderr(wasched().arg("schedule"), 2);
    assert_contains(&error, "give --kubeconfig");
    assert_contains(&error, "with -f");
    assert_contains(&stderr(&mut against(Path::new("absent.yaml"), "schedule"), 2), "absent.yaml");
    assert_contains(&stderr(&mut against(Path::new("absent.yaml"), "schedule -f examples"), 2), "cannot be used with");

    let Some(mut plane) = Plane::start() else { return };
    plane.install_crds();
    plane.api.create(node("a", 1));
    assert_contains(&stderr(&mut against(&plane.kubeconfig(), "schedule --context nowhere"), 2), "nowhere");

    let reader = plane.service_account("reader");
    let kubeconfig = plane.kubeconfig_for(&reader);
    assert_contains(&stderr(&mut against(&kubeconfig, "schedule"), 1), "default:reader\" cannot list resource");
    // The right to list is enough, but an answer without the cluster's policies would be wrong.
    let rules = |groups: Value| json!({"rules": [{"apiGroups": groups, "resources": ["*"], "verbs": ["list"]}]});
    plane.api.create(object("ClusterRole", "reader").with(rules(json!(["", "apps", "policy", "storage.k8s.io"]))));
    stdout(&mut plane.kubectl("create clusterrolebinding reader --clusterrole reader --serviceaccount default:reader"));
    eventually("the role", || reader.request("GET", "/api/v1/nodes", None));
    assert_contains(&stderr(&mut against(&kubeconfig, "schedule"), 1), "cannot read policy objects: clusterscheduling");
    plane.api.patch("ClusterRole", "reader", rules(json!(["*"])));
    eventually("the role", || reader.request("GET", &Api::collection("SchedulingPolicy", None), None));
    assert_eq!(json(&mut against(&kubeconfig, "schedule"))["summary"]["nodes"], 1);
    let mut proxied = against(&kubeconfig, "schedule");
    assert_contains(&stderr(proxied.env("HTTPS_PROXY", format!("http://127.0.0.1:{}", free_port())), 2), "NO_PROXY");
    assert_eq!(json(proxied.env("NO_PROXY", "127.0.0.1"))["summary"]["nodes"], 1);

    plane.stop_api_server();
    let error = stderr(&mut against(&kubeconfig, "schedule"), 1);
    assert_contains(&error, &plane.api.url);
    assert_contains(&error, "Connection refused");
}
