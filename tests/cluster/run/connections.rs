//! Credentials that end, requests that are slow, and an API server that has gone back in time.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::*;

/// A service account with every right. Deleting it ends its tokens.
fn administrator(plane: &Plane, name: &str) -> Api {
    let words = format!("create clusterrolebinding {name} --clusterrole cluster-admin --serviceaccount default:{name}");
    stdout(&mut plane.kubectl(&words));
    plane.service_account(name)
}

#[test]
fn an_exec_plugin_is_run_again_when_its_token_is_refused() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    api.create(node("a", 4));
    let version = "client.authentication.k8s.io/v1";
    let answer = |account: &Api| {
        json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": account.token}}).to_string()
    };
    let first = administrator(&plane, "first");
    let file = plane.write(answer(&first));
    let exec = json!({"apiVersion": version, "command": "/bin/cat", "args": [file], "interactiveMode": "Never"});
    let _wasched = Wasched::run(&plane.kubeconfig_with(&api.url, json!({"exec": exec})), &[]);
    settle(api);

    std::fs::write(&file, answer(&administrator(&plane, "second"))).unwrap();
    api.delete("ServiceAccount", "first");
    wait_until("the token to end", || first.request("GET", "/api", None).is_err_and(|refused| refused.code == 401));
    settle(api);
}

#[test]
fn an_expired_oidc_token_is_refreshed_once_for_all_connections() {
    let Some(plane) = Plane::start() else { return };
    plane.api.create(node("a", 4));
    // A service account's token is a JWT too, so it can stand for the provider's.
    let token = administrator(&plane, "user").token;
    let provider = Mock::serve_tls(plane.tls_files(), move |request| match request.path.as_str() {
        "/token" if request.text.contains("refresh_token=once") => Reply::ok(json!({"id_token": token}).to_string()),
        "/token" => Reply::status(400),
        _ => Reply::ok(json!({"token_endpoint": format!("https://{}/token", request.host)}).to_string()),
    });
    let config = json!({
        "id-token": format!("e30.{}.e30", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 1}"#)),
        "idp-issuer-url": format!("https://{}", provider.host),
        "client-id": "wasched", "client-secret": "none", "refresh-token": "once",
    });
    let kubeconfig =
        plane.kubeconfig_with(&plane.api.url, json!({"auth-provider": {"name": "oidc", "config": config}}));
    let mut command = Wasched::command("run", &kubeconfig, &[]);
    command.env("SSL_CERT_FILE", plane.tls_files().0);
    let _wasched = Wasched::start(command).ready();
    settle(&plane.api);
    assert_eq!(provider.count("POST /token"), 1);
}

#[test]
fn after_etcd_is_restored_the_scheduler_sees_the_cluster_as_it_is_again() {
    let Some(mut plane) = Plane::start() else { return };
    plane.install_crds();
    plane.api.create(node("a", 1));
    plane.back_up();
    let _wasched = Wasched::run(&plane.kubeconfig(), &[]);

    // All of this is lost, and takes the watches far beyond any revision that the restored etcd reaches.
    for number in 0..400 {
        plane.api.patch("Node", "a", json!({}).labelled("revision", &number.to_string()));
    }
    plane.api.create(pod("lost", "1"));
    plane.api.wait_until_bound("lost");
    plane.api.create(puppet_policy("lost", json!({"filter": {"say": "it no longer exists"}})));
    plane.api.wait_for("ClusterSchedulingPolicy", "lost", |found| found["status"]["inForce"].is_object());

    plane.restore();
    plane.api.create(pod("new", "1"));
    assert_eq!(plane.api.wait_until_bound("new"), "a");
}

#[test]
fn more_watches_than_one_connection_has_streams_all_work() {
    let Some(plane) = Plane::start_with(&["--http2-max-streams-per-connection=35"]) else { return };
    let api = &plane.api;
    plane.install_crds();
    api.create(node("a", 4));
    // With the fifteen that are always watched, these make thirty-nine.
    let kinds = "ConfigMap Endpoints LimitRange PodTemplate ResourceQuota ServiceAccount Deployment.apps DaemonSet.apps \
        ControllerRevision.apps Job.batch CronJob.batch HorizontalPodAutoscaler.autoscaling Ingress.networking.k8s.io \
        IngressClass.networking.k8s.io NetworkPolicy.networking.k8s.io Role.rbac.authorization.k8s.io \
        RoleBinding.rbac.authorization.k8s.io PriorityClass.scheduling.k8s.io RuntimeClass.node.k8s.io \
        Lease.coordination.k8s.io EndpointSlice.discovery.k8s.io CertificateSigningRequest.certificates.k8s.io \
        MutatingWebhookConfiguration.admissionregistration.k8s.io ValidatingWebhookConfiguration.admissionregistration.k8s.io";
    api.create(puppet_policy("curious", json!({})).with(json!({"spec": {"kinds": Vec::from_iter(kinds.split(' '))}})));
    let open_watches = || -> u32 {
        let metrics = stdout(&mut plane.kubectl("get --raw /metrics"));
        let is_watch = |line: &&str| line.starts_with("apiserver_longrunning_requests{") && line.contains("WATCH");
        metrics.lines().filter(is_watch).map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap()).sum()
    };
    let servers_own = open_watches();
    let _wasched = Wasched::run(&plane.kubeconfig(), &[]);
    wait_until("every watch to be open", || open_watches() >= servers_own + 39);
    api.create(pod("p", "1"));
    wait_until("the pod to be bound", || api.node_of("p").is_some());
}

#[test]
fn a_namespace_whose_writes_hang_holds_up_no_other_and_keeps_its_place_in_the_queue() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();
    api.create(namespace("slow"));
    api.create(node("a", 101));
    for number in 0..100 {
        api.create(pod(&format!("slow/fits-{number}"), "1"));
        api.create(pod(&format!("slow/huge-{number}"), "200"));
    }
    let webhook = proxy.inject("*", "/api/v1/namespaces/slow/pods/", ALWAYS, Fault::Hold);
    let events = proxy.inject("POST", "/namespaces/slow/events", ALWAYS, Fault::Hold);
    let _wasched = Wasched::run(&kubeconfig, &[]);
    webhook.wait_for_hits(64);

    api.create(pod("quick", "1"));
    api.wait_for_event("quick", "Scheduled");
    // The older pods have their room, although most of their bindings have not been sent yet.
    api.create(pod("late", "1"));
    api.wait_until_refused("late", "Insufficient cpu");
    assert_eq!(count_requests(&proxy, "/binding"), 64 + 1, "a binding had timed out by then");
    drop((webhook, events));
    wait_until("the others", || census(api)["a"] == 101);
}

#[test]
fn compiled_code_that_is_cut_short_on_disk_does_not_disturb_a_running_scheduler() {
    let Some(plane) = Plane::start() else { return };
    let files = Files::new();
    plane.api.create(node("a", 4));
    let others = ["*", "GangScheduling", "TopologyPlacementGenerator"].map(|name| json!({"name": name}));
    let only_fit = json!({"disabled": others, "enabled": [{"name": "NodeResourcesFit"}]});
    let config = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "profiles": [{"plugins": {"multiPoint": only_fit}}]});
    let mut command = Wasched::command("run", &plane.kubeconfig(), &[]);
    command.env("WASCHED_CACHE_DIR", files.path("cache")).arg("--config").arg(plane.write(config.to_string()));
    let mut wasched = Wasched::start(command).ready();

    let cached = std::fs::read_dir(files.path("cache")).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(cached.filter(|path| path.is_file()).map(|path| std::fs::write(path, "").unwrap()).count(), 1);
    plane.api.create(pod("p", "1"));
    wait_until("the pod to be bound", || {
        wasched.assert_running();
        plane.api.node_of("p").is_some()
    });
}
