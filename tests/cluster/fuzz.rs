//! Damaged pods and nodes, shown to a real API server. What it would store, we must read, and read as it does.

use wasched_cluster::quantity::Quantity;
use wasched_cluster::{Cluster, Object};
use wasched_manifests::{Loader, Origin, into_cluster};

use crate::mutation::{damage, damaged, pick, rounds};
use crate::support::*;

/// The object as the API server would store it.
fn stored(api: &Api, object: &Value) -> Option<Value> {
    let path = Api::collection(object["kind"].as_str().unwrap(), Some("default"));
    match api.request("POST", &format!("{path}?dryRun=All"), Some(object)) {
        Err(Refused { code: 400 | 403 | 422, .. }) => None,
        answer => Some(answer.unwrap()),
    }
}

fn parts() -> Vec<Value> {
    let selector = json!({
        "matchLabels": {"app": "web"},
        "matchExpressions": [{"key": "a.io/b", "operator": "NotIn", "values": ["1"]}, {"key": "c", "operator": "Exists"}],
    });
    let term = json!({"labelSelector": selector, "namespaceSelector": {}, "namespaces": ["n1"], "topologyKey": "zone"});
    let node_term = json!({
        "matchExpressions": [{"key": "cores", "operator": "Gt", "values": ["4"]}],
        "matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}],
    });
    let (required, preferred) =
        ("requiredDuringSchedulingIgnoredDuringExecution", "preferredDuringSchedulingIgnoredDuringExecution");
    let resources = json!({"requests": {"cpu": "250m", "memory": "1.5Gi"}, "limits": {"memory": 4e9, "a.io/gpu": 1}});
    let ports = json!([{"containerPort": 80, "hostPort": 8080, "hostIP": "192.0.2.1", "protocol": "UDP"}]);
    vec![
        json!({"affinity": {"podAntiAffinity": {required: [term], preferred: [{"weight": 5, "podAffinityTerm": term}]}}}),
        json!({"affinity": {"nodeAffinity": {
            required: {"nodeSelectorTerms": [node_term]}, preferred: [{"weight": 5, "preference": node_term}],
        }}}),
        json!({"topologySpreadConstraints": [{
            "maxSkew": 1, "minDomains": 2, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": selector, "matchLabelKeys": ["tier"],
        }]}),
        json!({"tolerations": [{"key": "a", "value": "1", "effect": "NoExecute", "tolerationSeconds": 5}]}),
        json!({"initContainers": [{"name": "i", "image": "i", "restartPolicy": "Always", "resources": resources, "ports": ports}]}),
        json!({"resources": {"requests": {"cpu": "2", "memory": "1e9"}}, "nodeSelector": {"zone": "z1"}}),
    ]
}

#[test]
fn what_the_api_server_accepts_is_read_as_it_reads_it() {
    let Some(plane) = Plane::start() else { return };
    let (parts, mut accepted) = (parts(), [0, 0]);
    rounds(400, |rng| {
        let mut part = pick(rng, &parts).clone();
        damage(rng, &mut part);
        let written = pod("p", "1").with(json!({"spec": part}));
        let Some(stored) = stored(&plane.api, &written) else { return };
        accepted[0] += 1;
        let live = Object::from_json(stored).unwrap_or_else(|error| panic!("{error} in {written}"));

        let mut cluster = Cluster::default();
        {
            let mut sink = into_cluster(&mut cluster);
            let mut loader = Loader::new("default", &mut sink);
            let loaded = loader.add(&Origin::file("pod"), written.clone()).and_then(|()| loader.finish());
            loaded.unwrap_or_else(|error| panic!("{error} in {written}"));
        }
        assert_eq!(cluster.get("Pod", live.key()).unwrap().pod().requests, live.pod().requests, "{written}");
    });

    rounds(400, |rng| {
        let sound = *pick(rng, &["250m", "1.5Gi", "12e3", "+.5k", "100"]);
        let text = damaged(rng, sound);
        // The API server works exponents out in full, which for long ones takes it minutes.
        if text.split(['e', 'E']).skip(1).any(|exponent| exponent.len() > 3) {
            return;
        }
        let quota = object("ResourceQuota", "q").with(json!({"spec": {"hard": {"cpu": text}}}));
        let millis = |value: &Value| serde_json::from_value::<Quantity>(value.clone()).ok().map(|it| it.scaled(3));
        let theirs = stored(&plane.api, &quota).map(|quota| millis(&quota["spec"]["hard"]["cpu"]).unwrap());
        accepted[1] += usize::from(theirs.is_some());
        // It reads a bare suffix such as `Gi` as 0, which can only be a slip.
        let has_number = text.trim().trim_start_matches(['+', '-', '.']).starts_with(|c: char| c.is_ascii_digit());
        assert_eq!(millis(&json!(text)).filter(|millis| *millis >= 0), theirs.filter(|_| has_number), "{text:?}");
    });
    assert!(accepted.iter().all(|count| *count > 50), "{accepted:?}");
}
