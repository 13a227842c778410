//! Policy objects in `-f` files and `--policy-dir`.

use assert_cmd::Command;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::guests::PUPPET;
use crate::support::{Files, assert_contains, json, stderr, wasched};

/// Nodes `hdd` and `ssd`, pods `shop/web`, `shop/batch` and `bank/web`, and the puppet as `policies/puppet.wasm`.
fn cluster() -> Files {
    let node = |disk: &str| {
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": disk, "labels": {"disk": disk}},
            "status": {"allocatable": {"cpu": "4", "memory": "4Gi", "pods": "10"}}})
    };
    let pod = |namespace: &str, tier: &str| {
        json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "c", "image": "i"}]},
            "metadata": {"name": tier, "namespace": namespace, "labels": {"tier": tier}}})
    };
    let objects = json!([node("hdd"), node("ssd"), pod("shop", "web"), pod("shop", "batch"), pod("bank", "web")]);
    let files = Files::new();
    files.write("cluster.json", objects.to_string());
    files.write("policies/puppet.wasm", std::fs::read(&*PUPPET).unwrap());
    files
}

/// A cluster policy, or with a namespace a tenant's, whose source is the puppet beside it unless `spec` has another.
fn policy(namespace: Option<&str>, mut spec: Value) -> Value {
    spec.as_object_mut().unwrap().entry("source").or_insert("puppet.wasm".into());
    let kind = if namespace.is_some() { "SchedulingPolicy" } else { "ClusterSchedulingPolicy" };
    json!({"apiVersion": "wasched.io/v1alpha1", "kind": kind, "metadata": {"name": "rule", "namespace": namespace},
        "spec": spec})
}

fn command(files: &Files, arguments: &[&str], objects: Value) -> Command {
    let mut command = wasched();
    command.args(arguments).arg("-f").arg(files.path("cluster.json"));
    command.arg("-f").arg(files.write("policies/rule.json", objects.to_string()));
    command
}

/// Whether each of `shop/web`, `shop/batch` and `bank/web` has a node.
fn placed(command: &mut Command) -> [bool; 3] {
    let report = json(command);
    let result = |pod| report["results"].as_array().unwrap().iter().find(|result| result["pod"] == pod).unwrap();
    ["shop/web", "shop/batch", "bank/web"].map(|pod| result(pod)["node"].is_string())
}

fn refuse_all() -> Value {
    json!({"filter": {"say": "no"}})
}

#[test]
fn a_policy_runs_for_the_pods_of_its_namespace_and_selector() {
    let files = cluster();
    let web = json!({"matchLabels": {"tier": "web"}});
    let cases = [
        (None, json!({"args": refuse_all()}), [false, false, false]),
        (None, json!({"args": refuse_all(), "podSelector": web}), [false, true, false]),
        (Some("shop"), json!({"args": refuse_all()}), [false, false, true]),
        (Some("shop"), json!({"args": refuse_all(), "podSelector": web}), [false, true, true]),
        (None, json!({"args": refuse_all(), "mode": "Shadow"}), [true, true, true]),
        (None, json!({"args": {"filter": "panic"}}), [false, false, false]),
        (None, json!({"args": {"filter": "panic"}, "failurePolicy": "Ignore"}), [true, true, true]),
    ];
    for (namespace, spec, wanted) in cases {
        assert_eq!(placed(&mut command(&files, &["schedule"], policy(namespace, spec.clone()))), wanted, "{spec}");
    }
}

#[test]
fn a_tenants_score_is_weighted_and_shown_under_its_namespace() {
    let rule = policy(Some("shop"), json!({"args": {"score": {"require": ["disk", "hdd"]}}, "weight": 2}));
    let report = json(&mut command(&cluster(), &["explain", "shop/web"], rule));
    assert_eq!((&report["node"], &report["scores"]["hdd"]["shop/rule"]), (&json!("hdd"), &json!(200)));
}

#[test]
fn a_directory_gives_its_policies_and_nothing_else() {
    let files = cluster();
    files.write("policies/rule.yaml", policy(Some("bank"), json!({"args": refuse_all()})).to_string());
    files.write("policies/kustomization.yaml", "resources: [rule.yaml]");
    let mut command = wasched();
    command.args(["schedule", "-f"]).arg(files.path("cluster.json")).arg("--policy-dir").arg(files.path("policies"));
    assert_eq!(placed(&mut command), [true, true, false]);

    files.write("policies/slip.yaml", "{apiVersion: wasched.io/v1, kind: SchedulingPolicy}");
    assert_contains(&stderr(&mut command, 2), "apiVersion: \"wasched.io/v1\": must be wasched.io/v1alpha1");
}

#[test]
fn a_component_can_come_from_a_config_map_in_the_input() {
    let wasm = BASE64_STANDARD.encode(std::fs::read(&*PUPPET).unwrap());
    let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "binaryData": {"p.wasm": wasm},
        "metadata": {"name": "code", "namespace": "shop"}});
    let rule = |namespace| policy(Some(namespace), json!({"source": "configmap://code/p.wasm", "args": refuse_all()}));
    let schedule = |files, namespace| command(files, &["schedule"], json!([config_map, rule(namespace)]));
    let files = cluster();
    assert_eq!(placed(&mut schedule(&files, "shop")), [false, false, true]);
    assert_contains(&stderr(&mut schedule(&files, "bank"), 2), "ConfigMap bank/code is not in the input");
}

#[test]
fn a_written_policy_replaces_a_dumped_one_and_two_written_ones_must_agree() {
    let files = cluster();
    let lenient = policy(None, json!({}));
    let mut strict = policy(None, json!({"source": *PUPPET, "args": refuse_all()}));
    let both = json!([lenient, strict]);
    assert_contains(&stderr(&mut command(&files, &["schedule"], both), 2), "is also defined, differently");
    strict["metadata"]["uid"] = "1".into();
    assert_eq!(placed(&mut command(&files, &["schedule"], json!([strict]))), [false; 3]);
    for both in [json!([lenient, strict]), json!([strict, lenient])] {
        assert_eq!(placed(&mut command(&files, &["schedule"], both)), [true; 3]);
    }
}

#[test]
fn a_policy_that_cannot_load_is_bad_input_that_names_file_object_and_field() {
    let files = cluster();
    let zeros = format!("sha256:{}", "0".repeat(64));
    let cases = [
        (json!({"wieght": 2}), "spec.wieght: unknown field; did you mean \"weight\"?"),
        (json!({"podSelector": {"tier": "web"}}), "spec.podSelector.tier: unknown field"),
        (json!({"podSelector": {"matchLabels": {"a b": "c"}}}), "spec.podSelector: \"a b\": not a label's key"),
        (json!({"podSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}), "spec.podSelector.match"),
        (json!({"weight": 0}), "spec.weight: 0: must be from 1 to 100000"),
        (json!({"mode": "shadow"}), "spec.mode: \"shadow\": must be one of Enforce, Shadow"),
        (json!({"args": [1]}), "spec.args: [1]: must be a map"),
        (json!({"args": {"filtre": 1}}), "spec.args: when the plugin was checked, it reported an error"),
        (json!({"args": {"validate": "loop"}, "budget": {"fuel": "1M"}}), "spec.budget: when the plugin was checked"),
        (json!({"budget": {"memory": "1Gi"}}), "spec.budget.memory: 1073741824: must be more than 0 and at most 512Mi"),
        (json!({"kinds": ["Secret"]}), "spec.kinds[0]: \"Secret\": no policy may read Secrets"),
        (json!({"kinds": ["configmaps"]}), "spec.kinds[0]: \"configmaps\": must be a kind"),
        (json!({"kinds": ["Deployment"]}), "spec.kinds[0]: \"Deployment\": must be a kind and its API group"),
        (json!({"kinds": ["Quota.-example.com"]}), "spec.kinds[0]: \"Quota.-example.com\": must be a kind"),
        (json!({"source": null}), "spec.source: is required"),
        (json!({"source": "absent.wasm"}), "spec.source: cannot read"),
        (json!({"source": "/dev/zero"}), "spec.source: cannot read /dev/zero: it is not a regular file"),
        (json!({"source": "rule.json"}), "spec.source: it is not WebAssembly"),
        (json!({"source": "https://127.0.0.1/p.wasm"}), "spec.digest: is required for an https source"),
        (json!({"source": "builtin://CEL"}), "spec.source: \"builtin://CEL\": no such built-in plugin; there are "),
        (json!({"source": "builtin://lvm", "digest": zeros}), "spec.digest: must be left out for a built-in plugin"),
        (
            json!({"args": {"describe": {"kinds": ["ConfigMap"]}}}),
            "spec.kinds: when the plugin was checked, it needs to read",
        ),
        (
            json!({"args": {"describe": {"schema": {"required": ["a"]}}}}),
            "spec.args: when the plugin was checked, it refused",
        ),
        (json!({"digest": zeros}), "spec.digest: the component has been altered"),
        (json!({"pullSecret": "a/b"}), "spec.pullSecret: is only for an oci:// source"),
    ];
    for (spec, wanted) in cases {
        let error = stderr(&mut command(&files, &["schedule"], policy(None, spec)), 2);
        assert_contains(&error, "rule.json");
        assert_contains(&error, &format!("ClusterSchedulingPolicy rule: {wanted}"));
    }
    let mut rule = policy(None, json!({}));
    rule["metadata"]["name"] = "lvm".into();
    assert_contains(&stderr(&mut command(&files, &["schedule"], rule), 2), "another plugin has this name");
    let mut rule = policy(Some("shop"), json!({}));
    rule["metadata"] = json!({"name": "rule", "namepsace": "shop"});
    let error = stderr(&mut command(&files, &["schedule"], rule), 2);
    assert_contains(&error, "metadata.namepsace: unknown field; did you mean \"namespace\"?");
}

#[test]
fn a_built_in_plugin_is_a_source_for_administrators_and_tenants_and_leaves_its_name_free() {
    let files = cluster();
    let spec = json!({"source": "builtin://cel", "args": {"filter": "pod.metadata.labels.tier != 'web'"}});
    let mut named_cel = policy(None, spec.clone());
    named_cel["metadata"]["name"] = "cel".into();
    assert_eq!(placed(&mut command(&files, &["schedule"], named_cel)), [false, true, false]);
    assert_eq!(placed(&mut command(&files, &["schedule"], policy(Some("shop"), spec))), [false, true, true]);
}

#[test]
fn signing_keys_that_a_template_left_without_a_value_are_refused() {
    let files = cluster();
    let mut command = command(&files, &["schedule"], policy(None, json!({})));
    command.arg("--policy-settings").arg(files.write("settings.yaml", "signingKeys:\n"));
    assert_contains(&stderr(&mut command, 2), "signingKeys: has no value");
}

#[test]
fn a_custom_resource_of_unknown_scope_gets_a_warning_if_a_policy_reads_its_kind() {
    let quota = json!({"apiVersion": "example.com/v1", "kind": "Quota", "metadata": {"name": "q"}});
    let definition = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "quotas"}, "spec": {"group": "example.com", "names": {"kind": "Quota"}, "scope": "Cluster"}});
    let files = cluster();
    let reader = policy(None, json!({"kinds": ["Quota.example.com"]}));
    let warned = [json!([quota, reader]), json!([quota, reader, definition]), json!([quota, policy(None, json!({}))])]
        .map(|objects| stderr(&mut command(&files, &["schedule"], objects), 0).contains("Quota q: has no namespace"));
    assert_eq!(warned, [true, false, false]);
}

#[test]
fn a_tenant_gets_no_more_than_the_settings_allow() {
    let files = cluster();
    let wants = [
        (json!({"weight": 3}), "spec.weight: 3: the administrator allows tenants at most 2"),
        (json!({"budget": {"fuel": "1G"}}), "spec.budget.fuel: 1000000000: the administrator allows"),
        (json!({"budget": {"memory": "128Mi"}}), "spec.budget.memory: 134217728: the administrator allows"),
        (json!({"kinds": ["Service"]}), "spec.kinds[0]: \"Service\": not among the kinds"),
    ];
    let generous = "tenants: {maxWeight: 3, maxBudget: {fuel: 1G, memory: 128Mi}, kinds: [Service]}";
    let generous = files.write("settings.yaml", generous);
    for (spec, wanted) in wants {
        let mut command = command(&files, &["schedule"], policy(Some("shop"), spec));
        assert_contains(&stderr(&mut command, 2), wanted);
        assert_eq!(placed(command.arg("--policy-settings").arg(&generous)), [true; 3]);
    }

    let mut command = command(&files, &["schedule"], policy(Some("shop"), json!({})));
    command.arg("--policy-settings").arg(files.write("settings.yaml", "tenants: {maxPolicies: 0}"));
    assert_contains(&stderr(&mut command, 2), "allows a namespace at most 0 policies");
    files.write("settings.yaml", "tenants: {registry: [r.example]}");
    assert_contains(&stderr(&mut command, 2), "settings.yaml: tenants.registry: unknown field");
    files.write("settings.yaml", "");
    assert_contains(&stderr(&mut command, 2), "settings.yaml: is empty");
    files.write("settings.yaml", "signingKeys: [cosign.pub]");
    assert_contains(&stderr(&mut command, 2), "signingKeys[0]: must be the text of an ECDSA P-256 public key");
}

#[test]
fn a_tenants_policy_reads_no_file_but_those_beside_its_own() {
    let files = cluster();
    let outside = files.write("outside.wasm", std::fs::read(&*PUPPET).unwrap());
    std::os::unix::fs::symlink(&outside, files.path("policies/link.wasm")).unwrap();
    for source in [json!(outside), json!("../outside.wasm"), json!("../absent.wasm"), json!("link.wasm")] {
        let error = stderr(&mut command(&files, &["schedule"], policy(Some("shop"), json!({"source": source}))), 2);
        assert_contains(&error, "must be in or under the directory of its policy's file");
    }
    // In a dump it is as the tenant wrote it, wherever the dump is kept.
    let mut dumped = policy(Some("shop"), json!({}));
    dumped["metadata"]["uid"] = "1".into();
    let error = stderr(&mut command(&files, &["schedule"], dumped), 2);
    assert_contains(&error, "must come from a ConfigMap or a listed registry");
}

#[test]
fn a_refused_policy_lists_every_wrong_field_and_every_limit_that_it_exceeds() {
    let expressions = json!([{"key": "a", "operator": "In"}, {"key": "b", "operator": "Is", "valeus": []}, 3]);
    let spec = json!({"source": "oci://registry.example/rule:1", "wieght": 1, "colour": 1, "digest": "abc", "args": [],
        "pullSecret": "bank/login", "podSelector": {"matchLabels": {"a b": "c", "d": 1}, "matchExpressions": expressions},
        "weight": 3, "mode": "shadow", "failurePolicy": true, "kinds": ["Secret", 4, "Service"],
        "budget": {"fuel": "1G", "memory": "lots", "time": 1}});
    let error = stderr(&mut command(&cluster(), &["schedule"], policy(Some("shop"), spec)), 2);
    let (_, message) = error.split_once("SchedulingPolicy shop/rule: ").unwrap();
    let wanted = [
        "spec.colour: unknown field.",
        "spec.wieght: unknown field; did you mean \"weight\"?",
        "spec.digest: \"abc\": must be sha256:",
        "spec.args: []: must be a map",
        "spec.podSelector.matchLabels.d: 1: must be text",
        "spec.podSelector.matchExpressions[0].values: must not be empty",
        "spec.podSelector.matchExpressions[1].valeus: unknown field",
        "spec.podSelector.matchExpressions: operator \"Is\" is not one of",
        "spec.podSelector.matchExpressions[2]: 3: must be a map",
        "spec.podSelector: \"a b\": not a label's key",
        "spec.mode: \"shadow\": must be one of",
        "spec.failurePolicy: true: must be one of",
        "spec.kinds[0]: \"Secret\": no policy may read Secrets",
        "spec.kinds[1]: 4: must be text",
        "spec.budget.time: unknown field",
        "spec.budget.memory: \"lots\": ",
        "spec.pullSecret: must be in the policy's own namespace",
        "spec.source: \"oci://registry.example/rule:1\": not in a registry",
        "spec.source: \"oci://registry.example/rule:1\": a tenant's artifact must be named by digest",
        "spec.weight: 3: the administrator allows tenants at most 2",
        "spec.budget.fuel: 1000000000: the administrator allows",
        "spec.kinds[2]: \"Service\": not among the kinds",
    ];
    let parts: Vec<&str> = message.split(" Also ").collect();
    assert_eq!(parts.len(), wanted.len(), "{message}");
    for (part, wanted) in parts.into_iter().zip(wanted) {
        assert!(part.starts_with(wanted), "expected {wanted:?}, got {part:?}");
    }
}

#[test]
fn a_list_of_problems_fits_in_a_status_and_counts_those_that_it_leaves_out() {
    let spec = Value::from_iter((0..1000).map(|number| (format!("{number:04}{}", "\u{e9}".repeat(500)), 1)));
    let error = stderr(&mut command(&cluster(), &["schedule"], policy(None, spec)), 2);
    let (_, message) = error.split_once("ClusterSchedulingPolicy rule: ").unwrap();
    assert!(message.len() < 2048, "{message}");
    assert_contains(message, &format!(" And {} more.", 1000 - message.matches("spec.").count()));
}

#[test]
fn a_misspelt_field_is_not_also_called_missing_and_a_plugin_names_all_that_it_lacks() {
    let files = cluster();
    let mut rule = policy(None, json!({}));
    rule["spec"] = json!({"sorce": "puppet.wasm"});
    let error = stderr(&mut command(&files, &["schedule"], rule), 2);
    assert!(error.ends_with("rule: spec.sorce: unknown field; did you mean \"source\"?\n"), "{error}");

    let cases = [
        (json!({"kinds": ["ConfigMap", "Service"]}), "needs to read ConfigMap, Service, which"),
        (json!({"nodeFields": ["/spec/podCIDR", "/status/images"]}), "read /spec/podCIDR, /status/images of nodes"),
    ];
    for (needs, wanted) in cases {
        let rule = policy(Some("shop"), json!({"args": {"describe": needs}}));
        assert_contains(&stderr(&mut command(&files, &["schedule"], rule), 2), wanted);
    }
}

#[test]
fn a_namespace_has_its_own_limits_and_wrong_settings_list_every_problem() {
    let files = cluster();
    let settings = "{tenants: {maxWeight: 3}, namespaces: {shop: {kinds: [Service], maxBudget: {fuel: 1G}}}}";
    let settings = files.write("settings.yaml", settings);
    let schedule = |namespace| {
        let spec = json!({"weight": 3, "kinds": ["Service"], "budget": {"fuel": "1G"}});
        let mut command = command(&files, &["schedule"], policy(Some(namespace), spec));
        command.arg("--policy-settings").arg(&settings);
        command
    };
    assert_eq!(placed(&mut schedule("shop")), [true; 3]);
    let wanted =
        "rule: spec.budget.fuel: 1000000000: the administrator allows tenants at most 400000000. Also spec.kinds";
    assert_contains(&stderr(&mut schedule("bank"), 2), wanted);

    files.write("settings.yaml", "{tenants: {maxWeight: 0}, namespaces: {shop: {kinds: Service}}}");
    let wanted = "settings.yaml: tenants.maxWeight: 0: must be from 1 to 100000. \
        Also namespaces.shop.kinds: \"Service\": must be a list.";
    assert_contains(&stderr(&mut schedule("shop"), 2), wanted);
}

#[test]
fn an_authors_test_has_the_limits_of_its_pods_namespace() {
    let files = Files::new();
    let settings = "{tenants: {maxBudget: {fuel: 5M}}, namespaces: {shop: {kinds: [Service], maxBudget: {fuel: 7M}}}}";
    let settings = files.write("settings.yaml", settings);
    let test = |namespace: &str, kinds: Value, fuel: &str| {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": namespace},
            "spec": {"containers": [{"name": "c", "image": "i"}]}});
        let cases = json!({"tenant": true, "kinds": kinds, "args": {"filter": "loop"}, "nodes": {"a": {}},
            "cases": [{"name": "loops", "pod": pod, "expect": {"error": format!("({fuel} units")}}]});
        let mut command = wasched();
        command.args(["plugin", "test"]).arg(&*PUPPET).arg("-f").arg(files.write("cases.json", cases.to_string()));
        command.arg("--policy-settings").arg(&settings);
        command
    };
    stderr(&mut test("shop", json!(["Service"]), "7000000"), 0);
    stderr(&mut test("bank", json!([]), "5000000"), 0);
    assert_contains(&stderr(&mut test("bank", json!(["Service"]), ""), 2), "list it under tenants.kinds");
    assert_contains(&stderr(&mut test("shop", json!(["ConfigMap"]), ""), 2), "list it under namespaces.shop.kinds");
}
