//! A change to running workloads ends, or hangs, where it does under the real controllers and kube-scheduler.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::{start_bound_pods, workload};
use crate::support::*;

const CONTROLLERS: &str = "deployment-controller,replicaset-controller,statefulset-controller,daemonset-controller,\
                           resourcequota-controller";
const DUMPED_KINDS: &str = "nodes,pods,deployments,replicasets,statefulsets,daemonsets,resourcequotas";
/// A rollout passes through states that look like another's end, but it stays in none of them for this long.
const STANDSTILL: Duration = Duration::from_secs(4);

/// A workload in a namespace and on nodes of its own, and a change to it.
struct Scenario {
    kind: &'static str,
    /// The cores of each node.
    nodes: &'static [u32],
    /// Each pod takes one core before the change.
    replicas: u32,
    new_cores: &'static str,
    new_spec: Value,
    quota: Option<u32>,
}

fn scenarios() -> Vec<Scenario> {
    let scenario = |kind, nodes, replicas, new_cores, new_spec| Scenario {
        kind,
        nodes,
        replicas,
        new_cores,
        new_spec,
        quota: None,
    };
    let rolling =
        |surge: Value, unavailable: Value| json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
    let only_surge = json!({"strategy": rolling(json!(1), json!(0))});
    vec![
        scenario("Deployment", &[9], 4, "2", only_surge.clone()),
        scenario("Deployment", &[8], 4, "2", only_surge.clone()),
        scenario("Deployment", &[10], 10, "20", json!({})),
        scenario("Deployment", &[14], 10, "2", json!({})),
        scenario("Deployment", &[5], 4, "2", json!({"strategy": rolling(json!(0), json!("30%"))})),
        scenario("Deployment", &[5], 4, "2", json!({"strategy": {"type": "Recreate"}})),
        scenario("Deployment", &[8], 5, "1", json!({"replicas": 2})),
        scenario("Deployment", &[4], 2, "1", json!({"replicas": 6})),
        scenario("Deployment", &[4], 4, "2", json!({"replicas": 2})),
        Scenario { quota: Some(4), ..scenario("Deployment", &[16], 4, "2", only_surge) },
        Scenario { quota: Some(4), ..scenario("Deployment", &[16], 4, "2", json!({})) },
        scenario("StatefulSet", &[6], 3, "2", json!({})),
        scenario("StatefulSet", &[4], 3, "2", json!({})),
        scenario("StatefulSet", &[9], 3, "2", json!({"updateStrategy": {"rollingUpdate": {"partition": 2}}})),
        scenario("StatefulSet", &[9], 3, "2", json!({"updateStrategy": {"type": "OnDelete"}})),
        scenario("StatefulSet", &[9], 3, "1", json!({"replicas": 1})),
        scenario("DaemonSet", &[2, 2, 2], 3, "2", json!({})),
        scenario("DaemonSet", &[1, 1, 1], 3, "2", json!({})),
        scenario("DaemonSet", &[1, 1, 1], 3, "2", json!({"updateStrategy": rolling(json!(0), json!("50%"))})),
        scenario("DaemonSet", &[3, 3, 3], 3, "2", json!({"updateStrategy": rolling(json!(1), json!(0))})),
        scenario("DaemonSet", &[2, 2, 2], 3, "2", json!({"updateStrategy": rolling(json!(1), json!(0))})),
    ]
}

impl Scenario {
    /// It has fields that the API server defaults or rewrites, and that must not be taken for a change.
    fn manifest(&self, namespace: &str, cores: &str) -> Value {
        let mut manifest = workload(self.kind, &format!("{namespace}/app"), cores);
        let spec = &mut manifest["spec"]["template"]["spec"];
        spec["nodeSelector"] = json!({"scenario": namespace});
        spec["volumes"] = json!([{"name": "settings", "configMap": {"name": "settings"}}, {"name": "tmp", "emptyDir": {"sizeLimit": "0.5Gi"}}]);
        spec["containers"][0] = spec["containers"][0].take().with(json!({
            "resources": {"requests": {"memory": "1024Mi"}},
            "ports": [{"containerPort": 80}],
            "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}, {"name": "EMPTY", "value": ""}],
            "readinessProbe": {"httpGet": {"port": 80}, "initialDelaySeconds": 0},
        }));
        let replicas = (self.kind != "DaemonSet").then_some(self.replicas);
        manifest.with(json!({"spec": {"replicas": replicas, "updateStrategy": self.new_spec["updateStrategy"]}}))
    }
}

/// For each namespace that has any, how many of these pods are placed and how many pending.
fn by_namespace<'a>(pods: impl Iterator<Item = (&'a str, bool)>) -> BTreeMap<String, [usize; 2]> {
    let mut counts = BTreeMap::<String, [usize; 2]>::new();
    for (namespace, is_pending) in pods {
        counts.entry(namespace.to_owned()).or_default()[usize::from(is_pending)] += 1;
    }
    counts
}

#[test]
fn each_change_ends_as_the_dump_foretold() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let _controllers = plane.controller_manager(CONTROLLERS);
    let _scheduler = plane.kube_scheduler(json!({"podInitialBackoffSeconds": 1, "podMaxBackoffSeconds": 1}));
    let mut running = Vec::new();
    let mut changes = Vec::new();
    for (index, scenario) in scenarios().iter().enumerate() {
        let name = format!("scenario-{index:02}");
        api.create(namespace(&name));
        for (number, cores) in scenario.nodes.iter().enumerate() {
            api.create(node(&format!("{name}-{number}"), *cores).labelled("scenario", &name));
        }
        if let Some(pods) = scenario.quota {
            api.create(
                object("ResourceQuota", &format!("{name}/team")).with(json!({"spec": {"hard": {"pods": pods}}})),
            );
        }
        running.push(scenario.manifest(&name, "1"));
        changes.push(scenario.manifest(&name, scenario.new_cores).with(json!({"spec": scenario.new_spec})));
    }
    let list = |items: &[Value]| json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    plane.apply(list(&running));
    let replicas: u32 = scenarios().iter().map(|scenario| scenario.replicas).sum();
    let old_pods = eventually("the old pods", || {
        let pods = start_bound_pods(api, |_| false);
        let started = pods.iter().filter(|pod| pod["status"]["phase"] == "Running").count();
        if started == replicas as usize { Ok(pods) } else { Err(started) }
    });
    let old_uids: BTreeSet<&str> = old_pods.iter().filter_map(|pod| pod["metadata"]["uid"].as_str()).collect();

    let foretell = |kinds: &str, manifests: &[Value]| {
        let dump = plane.write(stdout(&mut plane.kubectl(&format!("get {kinds} -A -o json"))));
        json(wasched().args(["schedule", "-f"]).arg(dump).arg("-f").arg(plane.write(list(manifests))))
    };
    let outcome_of = |run: &Value| {
        let results = run["results"].as_array().unwrap().iter();
        let counts = by_namespace(
            results
                .map(|result| (result["pod"].as_str().unwrap().split('/').next().unwrap(), result["node"].is_null())),
        );
        (counts, run["summary"]["allocation"]["pods"]["requested"].as_u64().unwrap() as usize)
    };
    let foretold = outcome_of(&foretell(DUMPED_KINDS, &changes));
    for kinds in [DUMPED_KINDS, "nodes,pods,replicasets,resourcequotas", "nodes,pods,resourcequotas"] {
        assert_eq!(foretell(kinds, &running)["results"], json!([]), "the manifests that run, over {kinds}");
        assert_eq!(outcome_of(&foretell(kinds, &changes)), foretold, "{kinds}");
    }

    plane.apply(list(&changes));
    let mut since = Instant::now();
    eventually("the rollouts to stand where they were foretold to", || {
        let pods = start_bound_pods(api, |_| false);
        let new = pods.iter().filter(|pod| !old_uids.contains(pod["metadata"]["uid"].as_str().unwrap()));
        let counts = by_namespace(
            new.map(|pod| (pod["metadata"]["namespace"].as_str().unwrap(), pod["spec"]["nodeName"].is_null())),
        );
        let outcome = (counts, pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string()).count());
        if outcome != foretold {
            since = Instant::now();
        }
        if since.elapsed() > STANDSTILL { Ok(()) } else { Err(format!("{outcome:?} is not {foretold:?}")) }
    });

    // A dump of rollouts that hang has its pending pods, and nothing else to do.
    let pending = foretold.0.values().map(|[_, pending]| pending).sum::<usize>();
    let (counts, residents) = outcome_of(&foretell(DUMPED_KINDS, &[]));
    assert_eq!(counts.values().fold([0, 0], |sum, own| [sum[0] + own[0], sum[1] + own[1]]), [0, pending], "{counts:?}");
    assert_eq!(residents, foretold.1);
}
