//! The commands that only ask, without `-f`.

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
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();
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
    let files = Files::new();
    let leases = "Lease.coordination.k8s.io";
    let quoting = puppet_policy("quoting", json!({"filter": {"leakObjects": [leases, "/spec/holderIdentity"]}}));
    let candidate = files.write("quoting.json", quoting.with(json!({"spec": {"kinds": [leases]}})).to_string());
    let compared = json(against(&kubeconfig, "compare").arg("--candidate").arg(candidate));
    assert_eq!([&compared["moved"][0]["baseline"], &compared["moved"][0]["candidate"]], [&json!("ssd"), &Value::Null]);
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
fn capacity_questions_get_the_same_answers_from_a_cluster_as_from_its_dump() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let owned = |name: &str, kind: &str, node: Option<&str>| {
        let app = name.split('-').next();
        let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": app, "uid": app, "controller": true});
        pod(name, "1")
            .with(json!({"metadata": {"ownerReferences": [owner], "labels": {"app": app}}, "spec": {"nodeName": node}}))
    };
    for name in ["a", "b"] {
        api.create(node(name, 3));
        api.create(owned(&format!("agent-{name}"), "DaemonSet", Some(name)));
        api.create(owned(&format!("web-{name}"), "ReplicaSet", Some(name)));
        api.patch_status("Pod", &format!("web-{name}"), json!({"phase": "Running"}));
    }
    api.create(pod("bare", "0").with(json!({"spec": {"nodeName": "a", "nodeSelector": {"disk": "ssd"}}})));
    (0..5).for_each(|number| drop(api.create(owned(&format!("batch-{number}"), "ReplicaSet", None))));
    api.create(
        object("PodDisruptionBudget", "web")
            .with(json!({"spec": {"minAvailable": 2, "selector": {"matchLabels": {"app": "web"}}}})),
    );
    api.patch_status(
        "PodDisruptionBudget",
        "web",
        json!({"currentHealthy": 2, "desiredHealthy": 2, "expectedPods": 2}),
    );
    api.create(object("ResourceQuota", "team").with(json!({"spec": {"hard": {"pods": "6"}}})));

    let dump = plane.write(stdout(&mut plane.kubectl("get nodes,pods,pdb,quota -A -o json")));
    let kubeconfig = plane.kubeconfig();
    let answer = |words: &str, pointers: &[&str]| {
        let live = json(&mut against(&kubeconfig, words));
        let dumped = json(wasched().args(words.split_whitespace()).arg("-f").arg(&dump));
        let [live, dumped] =
            [live, dumped].map(|answer| Value::from_iter(pointers.iter().map(|at| answer.pointer(at).cloned())));
        assert_eq!(live, dumped, "{words}");
        live
    };
    let drain = answer(
        "schedule --drain a",
        &["/drain/stranded/0/cause", "/drain/stranded/1/cause", "/drain/blocking_budgets/0/budget"],
    );
    // The quota is overdrawn, so it would not let an evicted pod back in.
    assert_eq!(drain, json!(["no controller", "not replaced", "default/web"]));
    // Two of the five fit now, and a copy has room for two beside its agent.
    assert_eq!(answer("schedule --grow a", &["/summary/nodes_added", "/summary/pending"]), json!([2, 0]));
    assert_eq!(answer("audit", &["/violations/0/pod", "/summary/refused"]), json!(["default/bare", 1]));
    let packing = "compare --all-pods --candidate examples/config/bin-packing.yaml";
    assert_eq!(answer(packing, &["/baseline/summary/placed", "/candidate/summary/pending"]), json!([4, 3]));
    for format in ["json", "yaml"] {
        let with_logs = plane.write(stdout(&mut plane.kubectl(&format!("cluster-info dump -A -o {format}"))));
        assert_eq!(json(wasched().args(["schedule", "-f"]).arg(with_logs))["summary"]["pending"], 3, "{format}");
    }
    // Two would fit, but five pods run already.
    assert_eq!(answer("capacity web", &["/count"]), json!([1]));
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
