//! `wasched extender`, asked by a real kube-scheduler and by hand.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::guests::{PUPPET, without_reserve};
use crate::support::*;

static JUDGE: LazyLock<PathBuf> = LazyLock::new(without_reserve);

fn policy(name: &str, args: Value) -> Value {
    puppet_policy(name, args).with(json!({"spec": {"source": *JUDGE}}))
}

fn start(kubeconfig: &Path, args: &[&str]) -> Wasched {
    Wasched::start(Wasched::command("extender", kubeconfig, args))
}

/// A pod for kube-scheduler.
fn stock(name: &str, cpu: &str) -> Value {
    pod(name, cpu).with(json!({"spec": {"schedulerName": "default-scheduler"}}))
}

/// The entry of `extenders` that the manual gives.
fn documented_entry(extender: &Wasched) -> Value {
    let page = include_str!("../../docs/extender.md");
    let yaml = page.split("```").find_map(|block| block.strip_prefix("yaml")).unwrap();
    let mut config = wasched_manifests::parse_documents("the manual", yaml.as_bytes()).unwrap().remove(0).value;
    config["extenders"][0].take().with(json!({"urlPrefix": extender.url}))
}

/// Asks until the extender, which follows the cluster by itself, gives a wanted answer.
#[track_caller]
fn ask(extender: &Wasched, verb: &str, args: &Value, is_wanted: impl Fn(&Value) -> bool) -> Value {
    eventually(verb, || {
        let (status, body) = extender.post(verb, args);
        serde_json::from_str(&body).ok().filter(|answer| status == 200 && is_wanted(answer)).ok_or((status, body))
    })
}

#[test]
fn kube_scheduler_places_and_preempts_by_a_policy_with_and_without_its_node_cache() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    plane.install_crds();
    // Left alone, kube-scheduler picks the roomiest: `hdd`, and after that `ssd`.
    api.create(node("hdd", 64).labelled("tier", "gold"));
    api.create(node("ssd", 16).labelled("disk", "ssd"));
    api.create(node("ssd-gold", 2).labelled("disk", "ssd").labelled("tier", "gold"));
    api.create(policy("fast", json!({"filter": {"require": ["disk", "ssd"]}, "score": {"require": ["tier", "gold"]}})));
    let never = policy("never", json!({"filter": {"say": "node(s) were not to its taste"}}));
    api.create(never.with(json!({"spec": {"podSelector": {"matchLabels": {"picky": "yes"}}}})));
    api.create(object("PriorityClass", "high").with(json!({"value": 1000})));
    let (proxy, kubeconfig) = plane.proxy();
    let mut extender = start(&kubeconfig, &[]).ready();
    let probe = json!({"Pod": pod("probe", "1"), "NodeNames": ["ssd"]});
    ask(&extender, "/filter", &probe, |answer| answer["NodeNames"] == json!(["ssd"]));

    for has_cache in [true, false] {
        let entry = documented_entry(&extender).with(json!({"nodeCacheCapable": has_cache, "weight": 5}));
        let _scheduler = plane.kube_scheduler(json!({"extenders": [entry]}));
        api.create(stock("small", "1"));
        assert_eq!(api.wait_until_bound("small"), "ssd-gold", "the filter and the score both count");
        api.create(stock("large", "16"));
        assert_eq!(api.wait_until_bound("large"), "ssd");
        api.create(stock("picky", "1").labelled("picky", "yes"));
        api.wait_until_refused("picky", "1 node(s) were not to its taste (never)");

        // kube-scheduler would rather evict the youngest victim, which is on a node that the policy refuses.
        api.create(stock("bystander", "64").with(json!({"spec": {"nodeName": "hdd"}})));
        api.patch_status("Pod", "large", json!({"startTime": "2020-01-01T00:00:00Z"}));
        api.create(stock("urgent", "16").with(json!({"spec": {"priorityClassName": "high"}})));
        assert_eq!(api.wait_until_bound("urgent"), "ssd");
        assert!(api.try_get("Pod", "large").is_none());
        ["bystander", "small", "picky", "urgent"].into_iter().for_each(|name| api.delete("Pod", name));
    }

    assert!(extender.metric("wasched_policy_calls_total", &["policy=\"fast\"", "hook=\"score\""]) > 0.0);
    let writes = proxy.requests().into_iter().filter(|line| !line.starts_with("GET ") && !line.starts_with("WATCH "));
    assert_eq!(writes.collect::<Vec<_>>(), [""; 0]);
    extender.signal(Signal::TERM);
    assert!(extender.wait_for_exit().success());
}

#[test]
fn a_tenants_policy_makes_kube_scheduler_evict_nobody() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    plane.install_crds();
    api.create(node("free", 4));
    api.create(node("full", 4).labelled("disk", "ssd"));
    api.create(pod("victim", "4").with(json!({"spec": {"nodeName": "full"}})));
    api.create(object("PriorityClass", "high").with(json!({"value": 1000})));
    api.create(config_map("code", "judge.wasm", &std::fs::read(&*JUDGE).unwrap()));
    let spec = json!({"source": "configmap://code/judge.wasm", "args": {"filter": {"require": ["disk", "ssd"]}}});
    api.create(object("SchedulingPolicy", "fast").with(json!({"spec": spec})));
    let extender = start(&plane.kubeconfig(), &[]).ready();
    let _scheduler = plane.kube_scheduler(json!({"extenders": [documented_entry(&extender)]}));

    api.create(stock("urgent", "4").with(json!({"spec": {"priorityClassName": "high"}})));
    api.wait_until_refused("urgent", "lacked the label (default/fast); a namespace's policy causes no preemption");
    // A pod that could evict nobody is refused in the ordinary way.
    api.create(stock("modest", "4"));
    api.wait_until_refused("modest", "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) lacked the label");
    assert!(api.try_get("Pod", "victim").is_some());
    api.delete("SchedulingPolicy", "fast");
    assert_eq!(api.wait_until_bound("urgent"), "free");
}

#[test]
fn answers_keep_to_the_protocol_and_let_no_pod_past_a_policy() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    plane.install_crds();
    let nodes = [api.create(node("a", 4).labelled("disk", "ssd")), api.create(node("b", 4))];
    api.create(pod("rival", "1").annotated("rival", "").with(json!({"spec": {"nodeName": "b"}})));
    api.create(policy("obedient", json!({"obeyPod": true})).with(json!({"spec": {"failurePolicy": "Fail"}})));
    api.create(policy("flat", json!({"score": {"require": ["no", "such"]}})).with(json!({"spec": {"weight": 3}})));
    // As kube-scheduler sends it: without a kind.
    let asking = |hook: &str, act: Value| {
        let pod = pod("p", "1").annotated(&format!("puppet/{hook}"), &act.to_string());
        json!({"Pod": pod.with(json!({"apiVersion": null, "kind": null})), "Nodes": null, "NodeNames": ["b", "a"]})
    };
    let has_no_error = |answer: &Value| answer["Error"] == "";
    let fails_with = |part| move |answer: &Value| answer["Error"].as_str().unwrap().contains(part);
    let ssd = asking("filter", json!({"require": ["disk", "ssd"]}));

    let (proxy, kubeconfig) = plane.proxy();
    let unlisted = proxy.inject("GET", "/pods", ALWAYS, Fault::Hold);
    let extender = start(&kubeconfig, &[]);
    ask(&extender, "/filter", &ssd, fails_with("not ready: Pod objects are still being read"));
    assert_eq!(extender.get("/readyz").0, 503);
    unlisted.release();

    assert_eq!(
        ask(&extender, "/filter", &ssd, has_no_error),
        json!({"Nodes": null, "NodeNames": ["a"], "FailedNodes": {}, "Error": "",
            "FailedAndUnresolvableNodes": {"b": "node(s) lacked the label (obedient)"}})
    );
    let whole = ssd.clone().with(json!({"NodeNames": null, "Nodes": {"items": nodes}}));
    let answer = ask(&extender, "/filter", &whole, has_no_error);
    assert_eq!((&answer["Nodes"]["items"], &answer["NodeNames"]), (&json!([nodes[0]]), &Value::Null));

    // Residents are in no request: they come from its own watch.
    let avoid = asking("filter", json!({"avoid": "rival"}));
    let answer = ask(&extender, "/filter", &avoid, has_no_error);
    assert_eq!(answer["FailedNodes"], json!({"b": "node(s) held a rival (obedient)"}));
    api.delete("Pod", "rival");
    ask(&extender, "/filter", &avoid, |answer| answer["NodeNames"] == json!(["b", "a"]));

    // 100 of a possible 100 + 3 * 100, rounded.
    let prefer = asking("score", json!({"require": ["disk", "ssd"]})).with(json!({"NodeNames": ["b", "new", "a"]}));
    assert_eq!(
        ask(&extender, "/prioritize", &prefer, |_| true),
        json!([{"Host": "b", "Score": 0}, {"Host": "new", "Score": 0}, {"Host": "a", "Score": 3}])
    );

    let answer = ask(&extender, "/filter", &ssd.clone().with(json!({"NodeNames": ["new", "a"]})), has_no_error);
    assert_eq!(answer["NodeNames"], json!(["a"]));
    ask(&extender, "/filter", &ssd.clone().with(json!({"NodeNames": ["new", "b"]})), fails_with("node \"new\" yet"));
    ask(&extender, "/filter", &asking("filter", json!("panic")), fails_with("\"obedient\" failed in filter"));
    ask(&extender, "/filter", &asking("score", json!("error")), fails_with("\"obedient\" failed in score"));

    for (path, body, status, part) in [
        ("/filter", "{".to_owned(), 400, "EOF"),
        ("/filter", "[".repeat(100_000), 400, "line 1"),
        ("/filter", json!({"NodeNames": []}).to_string(), 400, "Pod"),
        ("/filter", json!({"Pod": pod("p", "1")}).to_string(), 400, "Nodes or NodeNames is required"),
        ("/filter", json!({"Pod": pod("p", "lots"), "NodeNames": []}).to_string(), 400, "requests.cpu"),
        ("/filter", json!({"Pod": pod("p", "1"), "Nodes": {"items": [{}]}}).to_string(), 400, "metadata.name"),
        ("/filter", json!({"Pod": pod("p", "1"), "NodeNames": vec![""; 2 << 20]}).to_string(), 400, "limit of 4 MiB"),
        ("/preempt", ssd.to_string(), 400, "NodeNameToMetaVictims is required"),
        ("/bind", ssd.to_string(), 404, "the verbs are"),
    ] {
        let answer = extender.post(path, body);
        assert!(answer.0 == status && answer.1.contains(part), "expected {part:?}, got {answer:?}");
    }
    assert_eq!(extender.get("/filter").0, 405);
    let over = (64 << 20) + 1;
    assert_contains(&status_line(&extender, &format!("content-length: {over}\r\n\r\n")), "413");
    let chunked = format!("transfer-encoding: chunked\r\n\r\n{over:x}\r\n{}", " ".repeat(over));
    assert_contains(&status_line(&extender, &chunked), "413");

    // A policy with a reserve step that comes later holds its pods.
    api.create(puppet_policy("late", json!({})));
    let answer = ask(&extender, "/filter", &ssd, fails_with("reserve"));
    assert_contains(answer["Error"].as_str().unwrap(), "waiting for policy \"late\"");
}

/// Posts to `/filter` with these last headers and whatever follows them.
fn status_line(extender: &Wasched, rest: &str) -> String {
    let mut socket = TcpStream::connect(extender.url.trim_start_matches("http://")).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(format!("POST /filter HTTP/1.1\r\nhost: test\r\n{rest}").as_bytes()).unwrap();
    BufReader::new(socket).lines().next().unwrap().unwrap()
}

#[test]
fn what_keeps_accounts_is_refused_at_the_start_and_other_built_ins_can_be_served() {
    let Some(plane) = Plane::start() else { return };
    let files = Files::new();
    let kubeconfig = plane.kubeconfig();
    let config = |plugins: Value| {
        let file = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "profiles": [{"plugins": {"multiPoint": plugins}}]});
        plane.write(file.to_string())
    };
    let only = |name| config(json!({"disabled": [{"name": "*"}], "enabled": [{"name": name}]}));
    files.write("policies/mine.json", puppet_policy("mine", json!({})).to_string());

    for (flag, path, part) in [
        ("--config", config(json!({})), "runs VMPredicates, VolumeBinding, lvm, but"),
        ("--config", only("lvm"), "runs lvm, but"),
        ("--config", only("VMPredicates"), "runs VMPredicates, but"),
        ("--plugin", PUPPET.clone(), "puppet.wasm: puppet has a reserve step"),
        ("--policy-dir", files.path("policies"), "mine.json: mine has a reserve step"),
    ] {
        let mut refused = start(&kubeconfig, &[flag, path.to_str().unwrap()]);
        assert_eq!(refused.wait_for_exit().code(), Some(2));
        assert_contains(&refused.log(), part);
    }

    // This cluster lacks the CRDs.
    plane.api.create(node("small", 1));
    plane.api.create(node("large", 4));
    let extender = start(&kubeconfig, &["--config", only("NodeResourcesFit").to_str().unwrap()]).ready();
    let args = json!({"Pod": pod("p", "2"), "NodeNames": ["small", "large"]});
    assert_eq!(ask(&extender, "/filter", &args, |_| true)["NodeNames"], json!(["large"]));
}

#[test]
fn a_burst_does_not_overrun_a_rule_that_counts_residents() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    plane.install_crds();
    api.create(node("a", 100));
    api.create(node("b", 100));
    api.create(policy("quota", json!({"filter": {"quota": ["licensed", 3]}})));
    let names = Vec::from_iter((0..20).map(|number| format!("p{number}")));
    names.iter().for_each(|name| drop(api.create(stock(name, "1").annotated("licensed", ""))));
    let extender = start(&plane.kubeconfig(), &[]).ready();
    let probe = json!({"Pod": pod("probe", "1"), "NodeNames": ["a"]});
    ask(&extender, "/filter", &probe, |answer| answer["NodeNames"] == json!(["a"]));

    let _scheduler = plane.kube_scheduler(json!({"extenders": [documented_entry(&extender)]}));
    let is_settled =
        |pod: &Value| pod["spec"]["nodeName"].is_string() || pod["status"].to_string().contains("quota was used up");
    let settled = Vec::from_iter(names.iter().map(|name| api.wait_for("Pod", name, is_settled)));
    assert_eq!(settled.iter().filter(|pod| pod["spec"]["nodeName"].is_string()).count(), 3);
}

#[test]
fn only_a_pod_in_flight_that_a_policy_counts_is_waited_for_and_no_policy_is_missed() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();
    plane.install_crds();
    api.create(node("a", 4));
    api.create(node("b", 4));
    api.create(policy("apart", json!({"filter": {"avoid": "rival"}})));
    let extender = start(&kubeconfig, &[]).ready();
    let about = |pod: Value| json!({"Pod": api.create(pod), "NodeNames": ["a", "b"]});
    let ask_once = |question: &Value| serde_json::from_str::<Value>(&extender.post("/filter", question).1).unwrap();
    let passes = |nodes: Value| move |answer: &Value| answer["NodeNames"] == nodes;
    ask(&extender, "/filter", &about(stock("uncounted", "1")), passes(json!(["a", "b"])));

    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    api.create(object("PersistentVolumeClaim", "data").with(json!({"spec": spec})));
    let volumes = json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}});
    let first = about(stock("first", "1").annotated("rival", "").with(volumes));
    assert_eq!(ask_once(&first)["NodeNames"], json!(["a", "b"]));
    let second = about(stock("second", "1").annotated("rival", ""));
    assert_contains(ask_once(&second)["Error"].as_str().unwrap(), "kube-scheduler has not bound that one yet");
    // A pod that waits for its volume is counted where that is being made, and one that is turned down is forgotten.
    api.patch("PersistentVolumeClaim", "data", json!({}).annotated("volume.kubernetes.io/selected-node", "b"));
    ask(&extender, "/filter", &second, passes(json!(["a"])));
    let turned_down = json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]});
    api.patch_status("Pod", "first", turned_down);
    ask(&extender, "/filter", &second, passes(json!(["a", "b"])));
    api.delete("Pod", "second");

    let _lag = proxy.hold_watches("schedulingpolicies");
    api.create(policy("late", json!({"filter": {"say": "it said no"}})));
    assert_contains(&ask_once(&about(stock("third", "1"))).to_string(), "late");
}
