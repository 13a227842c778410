//! LimitRanges and ResourceQuotas refuse the same pods and claims as in a real API server.

use std::collections::BTreeSet;

use super::{key_of, load};
use crate::support::*;

fn limit_range(entry: Value) -> Value {
    object("LimitRange", "bounds").with(json!({"spec": {"limits": [entry]}}))
}

fn quota(spec: Value) -> Value {
    object("ResourceQuota", "team").with(json!({"spec": spec}))
}

/// Each is tried in a namespace of its own.
fn rules() -> Vec<Value> {
    let in_class = |operator| json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": ["gold"]}]});
    vec![
        limit_range(json!({"type": "Container", "max": {"cpu": "1"}})),
        limit_range(json!({"type": "Container", "min": {"cpu": "1"}})),
        limit_range(json!({"type": "Container", "default": {"cpu": "1"}, "defaultRequest": {"cpu": "500m"}})),
        limit_range(json!({"type": "Container", "default": {"example.com/gpu": "1"}})),
        limit_range(json!({"type": "Container", "maxLimitRequestRatio": {"cpu": "1500m"}})),
        limit_range(json!({"type": "Pod", "max": {"cpu": "2"}})),
        limit_range(json!({"type": "Pod", "min": {"cpu": "1", "memory": "1Gi"}})),
        limit_range(json!({"type": "Pod", "maxLimitRequestRatio": {"cpu": "2"}})),
        limit_range(json!({"type": "PersistentVolumeClaim", "min": {"storage": "2Gi"}, "max": {"storage": "4Gi"}})),
        quota(json!({"hard": {"pods": "7"}})),
        quota(json!({"hard": {"count/pods": "3", "persistentvolumeclaims": "2"}})),
        quota(json!({"hard": {"cpu": "6"}})),
        quota(json!({"hard": {"limits.cpu": "8", "requests.storage": "6Gi"}})),
        quota(json!({"hard": {"requests.memory": "3Gi"}})),
        quota(json!({"hard": {"requests.example.com/gpu": "2", "ephemeral-storage": "1Gi"}})),
        quota(json!({"hard": {"fast.storageclass.storage.k8s.io/requests.storage": "4Gi"}})),
        quota(json!({"hard": {"pods": "2"}, "scopes": ["BestEffort"]})),
        quota(json!({"hard": {"pods": "5"}, "scopes": ["NotBestEffort", "NotTerminating"]})),
        quota(json!({"hard": {"pods": "1"}, "scopes": ["Terminating"]})),
        quota(json!({"hard": {"pods": "0"}, "scopes": ["CrossNamespacePodAffinity"]})),
        quota(json!({"hard": {"pods": "1"}, "scopeSelector": in_class("In")})),
        quota(json!({"hard": {"pods": "9"}, "scopeSelector": in_class("NotIn")})),
    ]
}

fn random_pod(rng: &mut fastrand::Rng) -> Value {
    let choices = [
        json!({}),
        json!({"requests": {"cpu": "250m"}}),
        json!({"requests": {"cpu": "2", "memory": "1Gi"}}),
        json!({"limits": {"cpu": "1", "memory": "1Gi"}}),
        json!({"requests": {"cpu": "500m", "memory": "512Mi"}, "limits": {"cpu": "1"}}),
        json!({"requests": {"cpu": "1"}, "limits": {"cpu": "1500m", "ephemeral-storage": "600Mi"}}),
        json!({"limits": {"example.com/gpu": "1"}}),
        json!({"requests": {"example.com/gpu": "1"}, "limits": {"example.com/gpu": "2"}}),
    ];
    let mut container = |name: &str| json!({"name": name, "image": "app", "resources": rng.choice(&choices)});
    let [main, second, init] = ["main", "second", "init"].map(&mut container);
    let term = json!({"topologyKey": "zone", "namespaces": ["other"]});
    let extras = [
        json!({}),
        json!({}),
        json!({"containers": [main, second]}),
        json!({"initContainers": [init]}),
        json!({"initContainers": [init.clone().with(json!({"restartPolicy": "Always"}))]}),
        json!({"activeDeadlineSeconds": 60}),
        json!({"priorityClassName": "gold"}),
        json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}),
    ];
    object("Pod", "any").with(json!({"spec": {"containers": [main]}})).with(json!({"spec": rng.choice(extras)}))
}

fn random_claim(rng: &mut fastrand::Rng) -> Value {
    let resources = json!({"requests": {"storage": format!("{}Gi", rng.u32(1..6))}});
    let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": rng.choice(["fast", "slow"]), "resources": resources});
    object("PersistentVolumeClaim", "any").with(json!({"spec": spec}))
}

#[test]
fn the_same_objects_are_refused() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let _controllers = plane.controller_manager("resourcequota-controller");
    let mut rng = fastrand::Rng::with_seed(19);
    let mut input = vec![object("PriorityClass", "gold").with(json!({"value": 9}))];
    let mut candidates = Vec::new();
    for (index, rule) in rules().into_iter().enumerate() {
        let name = format!("rule-{index}");
        input.extend([namespace(&name), rule.with(json!({"metadata": {"namespace": name}}))]);
        for number in 0..24 {
            let candidate = if number < 4 { random_claim(&mut rng) } else { random_pod(&mut rng) };
            candidates
                .push(candidate.with(json!({"metadata": {"namespace": name, "name": format!("object-{number}")}})));
        }
    }
    input.iter().for_each(|object| drop(api.create(object.clone())));
    wait_until("the quotas' status", || {
        api.list("ResourceQuota").iter().all(|quota| quota["status"]["used"].is_object())
    });
    // The API server's admission reads quotas from a cache. Once that has the last one, it has all.
    api.create(quota(json!({"hard": {"pods": "0"}})));
    wait_until("the last quota", || {
        let tried = api.request("POST", "/api/v1/namespaces/default/pods?dryRun=All", Some(&pod("probe", "1")));
        tried.is_err_and(|refused| refused.message.contains("exceeded quota"))
    });

    let theirs: BTreeSet<String> =
        candidates.iter().filter(|object| api.try_create(object).is_err()).map(key_of).collect();
    let (_, loaded) = load(&[input, candidates.clone()].concat());
    let ours: BTreeSet<String> =
        loaded.control_plane.refusals().iter().map(|refusal| refusal.key.to_string()).collect();
    let differing =
        candidates.iter().filter(|object| ours.contains(&key_of(object)) != theirs.contains(&key_of(object)));
    let differing = Vec::from_iter(differing.map(|object| {
        format!("refused only by {}: {object}", if ours.contains(&key_of(object)) { "us" } else { "them" })
    }));
    assert!(differing.is_empty(), "{}", differing.join("\n"));
    assert!(theirs.len() > 100 && candidates.len() - theirs.len() > 100, "{}", theirs.len());
}
