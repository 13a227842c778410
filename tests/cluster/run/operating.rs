//! What operators read, and what they may get wrong.

use super::*;

fn events_about(api: &Api, pod: &str) -> Vec<Value> {
    let path = format!("/apis/events.k8s.io/v1/namespaces/default/events?fieldSelector=regarding.name={pod}");
    serde_json::from_value(api.request("GET", &path, None).unwrap()["items"].take()).unwrap()
}

#[test]
fn events_conditions_metrics_and_logs_tell_what_happened() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    plane.install_crds();
    api.create(node("a", 2));
    api.create(pod("foreign", "1").with(json!({"spec": {"schedulerName": "default-scheduler"}})));
    let config =
        json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "parallelism": 4});
    let config = plane.write(config.to_string());
    let flags = ["--log-format=json", "--log-level=debug", "--config", config.to_str().unwrap()];
    let mut wasched = Wasched::run(&plane.kubeconfig(), &flags);

    let longest = format!("{}-{}", "x".repeat(235), "y".repeat(17));
    let uid = api.create(pod(&longest, "1").annotated("wasched.io/policies", "forged"))["metadata"]["uid"].take();
    api.wait_for_event(&longest, "Scheduled");
    let [event] = &events_about(api, &longest)[..] else { panic!("there is one event") };
    let fields = ["type", "action", "reportingController"].map(|field| event[field].as_str().unwrap());
    assert_eq!((fields, &event["regarding"]["uid"]), (["Normal", "Binding", "wasched"], &uid));
    assert_eq!(api.get("Pod", &longest)["metadata"]["annotations"]["wasched.io/policies"], "");

    api.create(pod("large", "2"));
    let message = api.wait_for_event("large", "FailedScheduling");
    assert!(message.starts_with("0/1 nodes are available: 1 Insufficient cpu. preemption: "), "{message}");
    assert_eq!(api.wait_until_refused("large", ""), message);
    let refused = api.get("Pod", "large");
    assert_eq!(condition(&refused, "PodScheduled")["reason"], "Unschedulable");
    assert!(condition(&refused, "PodScheduled")["lastTransitionTime"].is_string());
    assert_eq!(events_about(api, "large")[0]["type"], "Warning");
    // A further attempt with the same outcome writes nothing.
    let edited = api.patch("Pod", "large", json!({}).labelled("new", "label"));
    wait_for_metric(&wasched, "scheduler_schedule_attempts_total", &["profile=\"wasched\"", "unschedulable"], 2);
    settle(api);
    assert_eq!((api.get("Pod", "large"), events_about(api, "large").len()), (edited, 1));

    api.create(pod("gang", "0").annotated("yunikorn.apache.org/task-group-name", "team"));
    api.wait_until_refused("gang", "yunikorn.apache.org/task-group-name");
    assert_eq!(condition(&api.get("Pod", "gang"), "PodScheduled")["reason"], "SchedulerError");
    assert_eq!((api.node_of("foreign"), events_about(api, "foreign").len()), (None, 0));

    let metrics: [(&str, &[&str], u32); 9] = [
        ("scheduler_schedule_attempts_total", &["result=\"scheduled\""], 2),
        ("scheduler_schedule_attempts_total", &["result=\"error\""], 1),
        ("scheduler_scheduling_attempt_duration_seconds_count", &[], 5),
        ("scheduler_scheduling_algorithm_duration_seconds_count", &[], 5),
        ("scheduler_pod_scheduling_attempts_sum", &[], 2),
        ("scheduler_pending_pods", &["queue=\"unschedulable\""], 2),
        ("scheduler_unschedulable_pods", &["plugin=\"NodeResourcesFit\"", "profile=\"wasched\""], 1),
        ("wasched_policy_failures_total", &[], 0),
        ("wasched_events_dropped_total", &[], 0),
    ];
    for (name, labels, value) in metrics {
        wait_for_metric(&wasched, name, labels, value);
        assert_contains(&wasched.get("/metrics").1, &format!("\n{name}"));
    }
    for figure in ["calls", "reused", "seconds", "fuel"] {
        assert!(wasched.metric(&format!("wasched_policy_{figure}_total"), &["NodeResourcesFit", "filter"]) > 0.0);
    }
    assert_eq!(wasched.get("/debug/pprof").0, 404);

    // A plugin's text is cut to what an event may hold, and stays text.
    api.create(puppet_policy("loud", json!({"filter": {"say": format!("\x1b[31m\n{}", "é".repeat(600))}})));
    api.wait_for("ClusterSchedulingPolicy", "loud", |it| it["status"]["conditions"][0]["status"] == "True");
    api.create(pod("shouted-at", "0"));
    let note = api.wait_for_event("shouted-at", "FailedScheduling");
    assert!(note.ends_with("é ...") && note.contains(r"\u{1b}[31m\n"), "{note}");

    wasched.signal(Signal::TERM);
    assert!(wasched.wait_for_exit().success());
    let lines: Vec<Value> = wasched.log().lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(lines.iter().any(|line| line["level"] == "WARN" && line.to_string().contains("parallelism")));
    let placed = lines.iter().find(|line| line["message"] == "scheduled").unwrap();
    assert_eq!((&placed["pod"], &placed["node"]), (&json!(format!("default/{longest}")), &json!("a")));
}

#[test]
fn bad_flags_are_refused_and_an_absent_server_is_waited_for() {
    let files = Files::new();
    let kubeconfig = files.write(
        "kubeconfig",
        json!({
            "clusters": [{"name": "c", "cluster": {"server": format!("http://127.0.0.1:{}", free_port())}}],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "current-context": "c",
        })
        .to_string(),
    );
    let config = files.write(
        "config.yaml",
        "\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles: [{schedulerName: Mine}]",
    );
    let refusals: [(&[&str], &str); 8] = [
        (&["--leader-elect=perhaps"], "--leader-elect"),
        (&["--allow-from", "10.0.0.0/33"], "must be an IP address"),
        (&["--leader-elect", "--lease-duration", "61m"], "must be from 2s to 3600s"),
        (
            &["--config", config.to_str().unwrap(), "--scheduler-name", "other"],
            "no profile has the schedulerName other",
        ),
        (&["--leader-elect", "--lease-namespace", "a/b"], "must be lower-case letters"),
        (&["--config", config.to_str().unwrap()], "config.yaml: profiles[0].schedulerName must be lower-case"),
        (&["--context", "missing"], "missing"),
        (&["--policy-dir", "missing"], "missing"),
    ];
    for (flags, part) in refusals {
        let mut command = wasched();
        command.arg("run").arg("--kubeconfig").arg(&kubeconfig).args(flags).timeout(PATIENCE);
        assert_contains(&stderr(&mut command, 2), part);
    }
    assert_contains(&stderr(wasched().arg("run"), 2), "give --kubeconfig");

    let mut waiting = Wasched::start(Wasched::command("run", &kubeconfig, &["--leader-elect", "--lease-duration=1m"]));
    wait_until("the reason", || waiting.get("/readyz").1.contains("no answer from the API server"));
    let taken = waiting.url.trim_start_matches("http://");
    // Idle connections keep no probe out. Had the newest waited for others to time out, the middle one would be gone.
    let mut idle = Vec::from_iter((0..300).map(|_| std::net::TcpStream::connect(taken).unwrap()));
    for index in [299, 150] {
        std::io::Write::write_all(&mut idle[index], b"GET /healthz HTTP/1.0\r\n\r\n").unwrap();
        assert_contains(&std::io::read_to_string(&idle[index]).unwrap(), "200 OK");
    }
    let second = stderr(wasched().arg("run").arg("--kubeconfig").arg(&kubeconfig).args(["--listen", taken]), 1);
    assert_contains(&second, "choose another address with --listen");
    waiting.signal(Signal::TERM);
    assert!(waiting.wait_for_exit().success());
}

#[test]
fn a_configuration_cannot_quietly_take_kube_schedulers_pods_or_drop_its_extenders() {
    let Some(plane) = Plane::start() else { return };
    plane.api.create(node("a", 4));
    let start = |fields: Value, flags: &[&str]| {
        let header = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"});
        let mut command = Wasched::command("run", &plane.kubeconfig(), flags);
        command.arg("--config").arg(plane.write(header.with(fields).to_string()));
        let mut wasched = Wasched::start(command);
        wait_until("it to end or be ready", || wasched.exit_status().is_some() || wasched.get("/readyz").0 == 200);
        wasched
    };
    let stock = json!({"profiles": [{"schedulerName": "default-scheduler"}]});
    let both = json!({"profiles": [{"schedulerName": "wasched"}, {"schedulerName": "default-scheduler"}]});
    let extenders = |ignorable: Value| json!({"extenders": [{"ignorable": true}, {"filterVerb": "filter", "ignorable": ignorable}]});
    let refusals: [(Value, &[&str], &str); 4] = [
        (stock.clone(), &[], "profiles[0].schedulerName: default-scheduler would take kube-scheduler's pods"),
        (both, &["--scheduler-name=wasched"], "give --scheduler-name default-scheduler"),
        (extenders(json!(false)), &[], "extenders[1]: wasched calls no extender"),
        (extenders(Value::Null), &[], "set `ignorable: true`"),
    ];
    for (fields, flags, part) in refusals {
        let mut refused = start(fields, flags);
        assert_eq!(refused.exit_status().and_then(|status| status.code()), Some(2), "{part}");
        assert_contains(&refused.log(), part);
    }

    let _wasched = start(stock.with(extenders(json!(true))), &["--scheduler-name=default-scheduler"]);
    plane.api.create(pod("stock", "1").with(json!({"spec": {"schedulerName": "default-scheduler"}})));
    plane.api.wait_until_bound("stock");
}

#[test]
fn a_scheduler_takes_the_lease_unless_it_is_told_not_to_and_is_not_ready_if_it_may_not() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();
    api.create(node("a", 4));
    let lone = Wasched::run(&kubeconfig, &["--leader-elect=false"]);
    settle(api);
    assert_eq!(count_requests(&proxy, "/leases"), 0);
    drop(lone);

    let denial = proxy.inject("*", "/leases", ALWAYS, Fault::Refuse(403));
    let mut without_flags = wasched_process();
    without_flags.args(["run", "--kubeconfig"]).arg(&kubeconfig);
    let wasched = Wasched::start(without_flags);
    wait_until("the reason", || wasched.get("/readyz").1.contains("run a lone replica with --leader-elect=false"));
    denial.release();
    settle(api);
    assert!(api.get("Lease", "kube-system/wasched")["spec"]["holderIdentity"].is_string());
}
