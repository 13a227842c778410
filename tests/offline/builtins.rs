//! What the recorded cases do not show about the built-ins: refused arguments, details and extreme amounts.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use wasched_engine::{Options, Outcome};

use crate::engine;
use crate::support::{self, Files, wasched};

const ZONE: &str = "topology.kubernetes.io/zone";
const HOSTNAME: &str = "kubernetes.io/hostname";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

fn merged(mut base: Value, patch: Value) -> Value {
    match patch {
        Value::Object(fields) if base.is_object() => {
            for (key, value) in fields {
                base[&key] = merged(base[&key].take(), value);
            }
            base
        }
        other => other,
    }
}

fn node(name: &str, patch: Value) -> Value {
    let base = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name}},
        "status": {"allocatable": {"cpu": "4", "memory": "8Gi", "pods": "110"}},
    });
    merged(base, patch)
}

fn node_in(zone: &str, name: &str) -> Value {
    node(name, json!({"metadata": {"labels": {ZONE: zone}}}))
}

fn node_offering(name: &str, allocatable: Value) -> Value {
    node(name, json!({"status": {"allocatable": allocatable}}))
}

/// A pod with the label `app`. The one that tests explain is named `web`.
fn pod(name: &str, app: &str, spec: Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "labels": {"app": app}},
        "spec": merged(container(json!({})), spec),
    })
}

fn container(fields: Value) -> Value {
    json!({"containers": [merged(json!({"name": "main", "image": "app:1"}), fields)]})
}

fn requesting(requests: Value) -> Value {
    container(json!({"resources": {"requests": requests, "limits": requests}}))
}

fn on(node: &str, spec: Value) -> Value {
    merged(spec, json!({"nodeName": node}))
}

fn term(app: &str, key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key})
}

fn explain_command(files: &Files, objects: &[Value], plugin_config: Value) -> assert_cmd::Command {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"pluginConfig": plugin_config}],
    });
    let mut command = wasched();
    command.args(["explain", "default/web", "-f"]).arg(files.write("cluster.json", list.to_string()));
    command.arg("--config").arg(files.write("config.json", config.to_string()));
    command
}

fn explain_with(objects: &[Value], plugin_config: Value) -> Value {
    let files = Files::new();
    support::json(&mut explain_command(&files, objects, plugin_config))
}

fn explain(objects: &[Value]) -> Value {
    explain_with(objects, json!([]))
}

#[track_caller]
fn assert_rejected(result: &Value, node: &str, plugin: &str, detail: &str) {
    let rejection = &result["rejected"][node];
    assert_eq!((&rejection["plugin"], &rejection["detail"]), (&json!(plugin), &json!(detail)), "{result:#}");
}

#[track_caller]
fn assert_refused(plugin: &str, args: Value, problems: &[&str]) {
    let files = Files::new();
    let objects = [node("a", json!({})), pod("web", "web", json!({}))];
    let stderr = support::stderr(&mut explain_command(&files, &objects, json!([{"name": plugin, "args": args}])), 2);
    for expected in problems.iter().chain([&plugin]) {
        support::assert_contains(&stderr, expected);
    }
}

#[test]
fn a_misspelt_argument_is_refused_at_any_depth() {
    assert_refused("TaintToleration", json!({"strict": true}), &["unknown field `strict`"]);
    assert_refused("InterPodAffinity", json!({"hardAffinityWeight": 2}), &["expected one of `hardPodAffinityWeight`"]);
    let terms = json!({"nodeSelectorTerms": [{"matchExpression": []}]});
    assert_refused(
        "NodeAffinity",
        json!({"addedAffinity": {REQUIRED: terms}}),
        &["nodeSelectorTerms[0].matchExpression"],
    );
}

#[test]
fn every_fault_in_the_fit_arguments_is_named_at_once() {
    let shape = json!([{"utilization": 50, "score": 11}, {"utilization": 50, "score": 0}, {"utilization": 101}]);
    let args = json!({
        "ignoredResources": ["two words"],
        "ignoredResourceGroups": ["example.com/gpu"],
        "scoringStrategy": {
            "type": "RequestedToCapacityRatio",
            "resources": [{"name": "cpu", "weight": 101}],
            "requestedToCapacityRatio": {"shape": shape},
        },
    });
    let problems = [
        "ignoredResources[0]: \"two words\" is not a resource name",
        "ignoredResourceGroups[0]: \"example.com/gpu\"",
        "scoringStrategy.resources[0].weight: 101 is not from 1 to 100",
        "shape[0].score: 11 is not from 0 to 10",
        "shape[2].utilization: 101 is not from 0 to 100",
        "shape: utilization must rise, but 50 follows 50",
    ];
    assert_refused("NodeResourcesFit", args, &problems);
}

#[test]
fn a_scoring_strategy_needs_a_known_type_and_a_ratio_its_shape() {
    let refused =
        |strategy, problem| assert_refused("NodeResourcesFit", json!({"scoringStrategy": strategy}), &[problem]);
    refused(json!({"type": "Emptiest"}), "scoringStrategy.type: unknown variant `Emptiest`");
    refused(json!({"resources": []}), "missing field `type`");
    refused(json!({"type": "RequestedToCapacityRatio"}), "requestedToCapacityRatio.shape: needs at least one point");
}

#[test]
fn balanced_resources_may_neither_repeat_nor_be_weighted() {
    let args = json!({"resources": [{"name": "cpu"}, {"name": "cpu", "weight": 2}]});
    let problems = ["resources[1].name: \"cpu\" is listed twice", "resources[1].weight: must be 1, not 2"];
    assert_refused("NodeResourcesBalancedAllocation", args, &problems);
}

#[test]
fn default_spread_constraints_are_checked_as_kube_scheduler_checks_them() {
    let sound = json!({"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway"});
    let faulty = merged(sound.clone(), json!({"maxSkew": 0, "topologyKey": "", "labelSelector": {}}));
    let problems = [
        "defaultingType: must be List",
        "defaultConstraints[1]: repeats",
        "defaultConstraints[2].maxSkew: must be at least 1, not 0",
        "defaultConstraints[2].topologyKey",
        "defaultConstraints[2].labelSelector: must be left out",
    ];
    assert_refused("PodTopologySpread", json!({"defaultConstraints": [sound, sound, faulty]}), &problems);
}

#[test]
fn affinity_arguments_are_refused_with_the_path_of_the_fault() {
    assert_refused("InterPodAffinity", json!({"hardPodAffinityWeight": 101}), &["101 is not from 0 to 100"]);
    let term = json!({"matchExpressions": [{"key": "cores", "operator": "Gt", "values": ["many"]}]});
    let required = json!({"addedAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}});
    assert_refused("NodeAffinity", required, &["nodeSelectorTerms[0].matchExpressions[0].values: Gt needs an integer"]);
    let preferred = json!({"addedAffinity": {PREFERRED: [{"weight": 1, "preference": term}]}});
    assert_refused(
        "NodeAffinity",
        preferred,
        &[&format!("addedAffinity.{PREFERRED}[0].preference.matchExpressions[0]")],
    );
}

#[test]
fn null_arguments_and_zero_weights_mean_the_defaults() {
    let objects = [
        node("a", json!({})),
        node_offering("b", json!({"cpu": "2"})),
        pod("web", "web", requesting(json!({"cpu": "1"}))),
    ];
    let resources = json!([{"name": "cpu", "weight": 0}, {"name": "memory", "weight": null}]);
    let config = json!([
        {"name": "NodeResourcesFit", "args": {"ignoredResourceGroups": null, "scoringStrategy": null}},
        {"name": "NodeResourcesBalancedAllocation", "args": {"resources": resources}},
        {"name": "NodeAffinity", "args": {"addedAffinity": {REQUIRED: null, PREFERRED: null}}},
        {"name": "PodTopologySpread", "args": {"defaultingType": "", "defaultConstraints": null}},
        {"name": "InterPodAffinity", "args": {"hardPodAffinityWeight": null}},
    ]);
    let scores = &explain_with(&objects, config)["scores"];
    assert_eq!(*scores, explain(&objects)["scores"]);
    // Half of the CPU and none of the memory deviate by a quarter.
    assert_eq!(scores["b"]["NodeResourcesBalancedAllocation"], 75);
}

#[test]
fn a_schema_allows_null_wherever_the_plugin_does() {
    let requirement = json!({"key": "gpu", "operator": "DoesNotExist", "values": null});
    let terms = json!([{"matchExpressions": [requirement], "matchFields": null}]);
    let affinity = json!({REQUIRED: {"nodeSelectorTerms": terms}, PREFERRED: [{"weight": null, "preference": null}]});
    let strategy = json!({"type": "MostAllocated", "resources": null, "requestedToCapacityRatio": null});
    let constraint = json!({
        "maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway", "minDomains": null,
        "nodeAffinityPolicy": null, "nodeTaintsPolicy": null, "labelSelector": null, "matchLabelKeys": null,
    });
    let config = [
        ("NodeAffinity", json!({"addedAffinity": affinity})),
        ("NodeResourcesFit", json!({"ignoredResources": null, "scoringStrategy": strategy})),
        ("NodeResourcesBalancedAllocation", json!({"resources": null})),
        ("PodTopologySpread", json!({"defaultingType": "List", "defaultConstraints": [constraint]})),
        ("InterPodAffinity", json!({"ignorePreferredTermsOfExistingPods": null})),
        ("VolumeBinding", json!({"bindTimeoutSeconds": null, "shape": null})),
    ];
    let config = config.map(|(name, args)| {
        let type_meta = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": format!("{name}Args")});
        json!({"name": name, "args": merged(args, type_meta)})
    });
    let result = explain_with(&[node("a", json!({})), pod("web", "web", json!({}))], json!(config));
    assert!(result["rejected"]["a"].is_null(), "{result:#}");
}

#[test]
fn each_plugin_of_the_default_profile_describes_itself_by_its_name() {
    let profile = &engine::DEFAULT_PROFILE[0];
    let mut with_schema = BTreeSet::new();
    for policy in profile.predicates.iter().chain(profile.scorers.iter().map(|(policy, _)| policy)) {
        let description = policy.plugin.description();
        assert_eq!(description.name.as_ref(), Some(&policy.name));
        let properties = description.arguments.iter().flat_map(|schema| schema["properties"].as_object().unwrap());
        for (argument, schema) in properties {
            assert!(schema["description"].is_string(), "{} does not describe {argument}", policy.name);
            with_schema.insert(&policy.name);
        }
    }
    assert_eq!(with_schema.len(), 9, "{with_schema:?}");
}

#[test]
fn a_pod_that_names_its_node_fits_that_one_alone() {
    let mut cluster = engine::cluster(["a", "b", "c", "d", "e", "f"].map(|name| node(name, json!({}))));
    let mut scheduler = engine::scheduler([], Options::default());
    for (name, expected) in [("a", Some("a")), ("e", Some("e")), ("gone", None)] {
        let pod = engine::object(pod("web", "web", on(name, json!({}))));
        match scheduler.decide(&mut cluster, &pod, 0).outcome {
            Outcome::Placed(placed) => assert_eq!((Some(&*placed.node), placed.feasible), (expected, 1)),
            Outcome::Pending(pending) => {
                assert_eq!(expected, None, "{}", pending.message);
                support::assert_contains(&pending.message, "6 node(s) didn't match the requested node name");
            }
        }
    }
}

#[test]
fn details_name_the_cordon_the_taints_and_the_port() {
    let taints = json!([
        {"key": "tolerated", "effect": "NoSchedule"},
        {"key": "pool", "value": "db", "effect": "NoSchedule"},
        {"key": "soft", "effect": "PreferNoSchedule"},
        {"key": "draining", "effect": "NoExecute"},
    ]);
    let ports = |ports: Value| container(json!({"ports": ports}));
    let wanted = ports(json!([{"containerPort": 1, "hostPort": 80}, {"containerPort": 2, "hostPort": 443}]));
    let result = explain(&[
        node("cordoned", json!({"spec": {"unschedulable": true}})),
        node("tainted", json!({"spec": {"taints": taints}})),
        node("busy", json!({})),
        pod("proxy", "proxy", on("busy", ports(json!([{"containerPort": 1, "hostPort": 443, "hostIP": "10.0.0.1"}])))),
        pod("web", "web", merged(wanted, json!({"tolerations": [{"key": "tolerated", "operator": "Exists"}]}))),
    ]);
    assert_rejected(&result, "cordoned", "NodeUnschedulable", "the node is cordoned (spec.unschedulable)");
    assert_rejected(&result, "tainted", "TaintToleration", "does not tolerate pool=db:NoSchedule, draining:NoExecute");
    assert_rejected(&result, "busy", "NodePorts", "host port 443/TCP is in use");
}

#[test]
fn details_name_the_requirement_that_each_node_term_misses() {
    let terms = json!([
        {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["x", "y"]}]},
        {"matchExpressions": [{"key": "gpu", "operator": "Exists"}]},
    ]);
    let spec = json!({"nodeSelector": {"disk": "ssd"}, "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}});
    let labelled = |name, labels| node(name, json!({"metadata": {"labels": labels}}));
    let result = explain(&[
        labelled("slow", json!({"disk": "hdd"})),
        labelled("far", json!({"disk": "ssd", ZONE: "z"})),
        pod("web", "web", spec),
    ]);
    assert_rejected(&result, "slow", "NodeAffinity", "nodeSelector needs disk=ssd, but the node has \"hdd\"");
    let both = format!(
        "nodeSelectorTerms[0] needs {ZONE} In [x, y], but the node has \"z\"; \
         nodeSelectorTerms[1] needs gpu Exists, but the node lacks the label"
    );
    assert_rejected(&result, "far", "NodeAffinity", &both);
}

#[test]
fn details_give_each_shortfall_in_readable_amounts() {
    let result = explain(&[
        node_offering("used", json!({"example.com/gpu": "1"})),
        node_offering("small", json!({"cpu": "250m", "example.com/gpu": "1"})),
        node_offering("crowded", json!({"pods": "1", "example.com/gpu": "1"})),
        node("plain", json!({})),
        pod("big", "big", on("used", requesting(json!({"memory": "7Gi"})))),
        pod("tiny", "tiny", on("crowded", json!({}))),
        pod("web", "web", requesting(json!({"cpu": "500m", "memory": "1536Mi", "example.com/gpu": "1"}))),
    ]);
    for (node, detail) in [
        ("used", "memory: needs 1.5Gi, but 1Gi of 8Gi is free (512Mi short)"),
        ("small", "cpu: needs 500m, but the node has only 250m in all"),
        ("crowded", "holds 1 pod(s), and allows 1"),
        ("plain", "example.com/gpu: needs 1, but the node has none"),
    ] {
        assert_rejected(&result, node, "NodeResourcesFit", detail);
    }
}

#[test]
fn details_give_the_skew_and_what_it_is_measured_from() {
    let explain_spread = |fields| {
        let constraint = merged(term("web", ZONE), json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
        explain(&[
            node_in("x", "a"),
            node_in("y", "b"),
            node("nowhere", json!({})),
            pod("web-1", "web", on("a", json!({}))),
            pod("web", "web", json!({"topologySpreadConstraints": [merged(constraint, fields)]})),
        ])
    };
    let skewed = |baseline| format!("{ZONE}=x has 1 matching pod(s) and {baseline}: skew 2 would exceed maxSkew 1");
    let result = explain_spread(json!({}));
    assert_rejected(&result, "a", "PodTopologySpread", &skewed("the emptiest domain has 0"));
    assert_rejected(&result, "nowhere", "PodTopologySpread", &format!("the node lacks the label {ZONE}"));
    let result = explain_spread(json!({"minDomains": 3}));
    assert_rejected(&result, "a", "PodTopologySpread", &skewed("there are 2 domain(s) where minDomains is 3"));
}

#[test]
fn details_name_the_pod_affinity_term_and_the_domain() {
    let repelled_by = |app| json!({"affinity": {"podAntiAffinity": {REQUIRED: [term(app, HOSTNAME)]}}});
    let drawn = json!({"affinity": {"podAffinity": {REQUIRED: [term("cache", ZONE)]}}});
    let result = explain(&[
        node_in("x", "a"),
        node_in("x", "b"),
        node_in("x", "c"),
        node_in("y", "d"),
        pod("cache", "cache", on("a", json!({}))),
        pod("web-1", "web", on("b", json!({}))),
        pod("loner", "loner", on("c", repelled_by("web"))),
        pod("web", "web", merged(drawn, repelled_by("web"))),
    ]);
    assert_eq!(result["feasible"], json!(["a"]));
    for (node, detail) in [
        ("b", format!("{HOSTNAME}=b has a pod that matches {{app=web}} in namespace default")),
        ("c", format!("{HOSTNAME}=c has a pod whose anti-affinity selects this one")),
        ("d", format!("{ZONE}=y has no pod that matches {{app=cache}} in namespace default")),
    ] {
        assert_rejected(&result, node, "InterPodAffinity", &detail);
    }
}

#[test]
fn nodes_that_share_a_hostname_label_are_one_domain() {
    let result = explain(&[
        node("a", json!({})),
        node("b", json!({"metadata": {"labels": {HOSTNAME: "a"}}})),
        node("c", json!({})),
        pod("web-1", "web", on("a", json!({}))),
        pod("web", "web", json!({"affinity": {"podAntiAffinity": {REQUIRED: [term("web", HOSTNAME)]}}})),
    ]);
    assert_eq!(result["feasible"], json!(["c"]));
}

#[test]
fn exbibytes_are_scored_exactly() {
    let result = explain(&[
        node_offering("a", json!({"memory": "4Ei"})),
        node_offering("b", json!({"memory": "2Ei"})),
        pod("web", "web", requesting(json!({"cpu": "1", "memory": "1Ei"}))),
    ]);
    let scores = |node: &str| {
        ["NodeResourcesFit", "NodeResourcesBalancedAllocation"].map(|plugin| result["scores"][node][plugin].clone())
    };
    // A quarter of each is in use: (75 + 75) / 2, and no deviation.
    assert_eq!(scores("a"), [75, 100]);
    // A quarter and a half: (75 + 50) / 2, and a deviation of an eighth.
    assert_eq!(scores("b"), [62, 87]);
}

#[test]
fn requests_whose_sum_overflows_leave_no_room() {
    let hog = |name| pod(name, "hog", on("a", requesting(json!({"memory": "7Ei"}))));
    let objects = [
        node_offering("a", json!({"memory": "7Ei"})),
        hog("hog-1"),
        hog("hog-2"),
        hog("hog-3"),
        pod("web", "web", requesting(json!({"memory": "6Ei"}))),
    ];
    assert_eq!(explain(&objects)["rejected"]["a"]["reasons"], json!(["Insufficient memory"]));
}

#[test]
fn the_largest_image_sizes_and_skews_still_score_in_range() {
    let holder = |name| node(name, json!({"status": {"images": [{"names": ["app:1"], "sizeBytes": i64::MAX}]}}));
    let constraint = merged(term("web", HOSTNAME), json!({"maxSkew": i32::MAX, "whenUnsatisfiable": "ScheduleAnyway"}));
    let spec =
        json!({"initContainers": [{"name": "init", "image": "app:1"}], "topologySpreadConstraints": [constraint]});
    let result = explain(&[
        holder("a"),
        holder("b"),
        node("c", json!({})),
        pod("web-1", "web", on("a", json!({}))),
        pod("web", "web", spec),
    ]);
    let scores = |plugin: &str| ["a", "b", "c"].map(|node| result["scores"][node][plugin].clone());
    assert_eq!(scores("ImageLocality"), [100, 100, 0]);
    // One pod is next to nothing beside such a skew, but the score is rounded down. The weight is 2.
    assert_eq!(scores("PodTopologySpread"), [198, 200, 200]);
}
