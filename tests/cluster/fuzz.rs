//! Damaged pods and quantities, shown to a real API server. What it would store, we must read, and read as it does.

use wasched_cluster::quantity::Quantity;
use wasched_cluster::{Cluster, Object, Pod};
use wasched_manifests::{Loader, Origin};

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
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    let preferred = "preferredDuringSchedulingIgnoredDuringExecution";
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

/// Reads a pod as a watch delivers it, and as a manifest that is not applied yet.
fn read_both(stored: Value, written: Value) -> anyhow::Result<()> {
    let live = Object::from_json(stored)?;
    let mut cluster = Cluster::default();
    {
        let mut loader = Loader::new("default", &mut cluster);
        loader.add(&Origin::file("pod"), written)?;
        loader.finish()?;
    }
    let loaded = cluster.get("Pod", live.key()).unwrap();
    let facts = |pod: &Pod| {
        let requests = Vec::from_iter(pod.requests.iter());
        let Pod { node_selector, required_node_terms, preferred_node_terms, affinity_terms, .. } = pod;
        format!("{requests:?} {node_selector:?} {required_node_terms:?} {preferred_node_terms:?} {affinity_terms:?}")
    };
    let [ours, theirs] = [loaded.pod(), live.pod()].map(facts);
    anyhow::ensure!(ours == theirs, "{ours} is not {theirs}");
    Ok(())
}

#[test]
fn what_the_api_server_accepts_is_read_as_it_reads_it() {
    let Some(plane) = Plane::start() else { return };
    let parts = parts();
    let mut accepted = [0, 0];
    let mut disagreements = Vec::new();
    rounds(300, |rng| {
        let mut part = pick(rng, &parts).clone();
        damage(rng, &mut part);
        // To us a null field is absent, as it is to `kubectl apply`. The API server does not check this enumeration.
        let text = part.to_string();
        if text.contains(":null") || text.contains("restartPolicy") && !text.contains(r#":"Always""#) {
            return;
        }
        let written = pod("p", "1").with(json!({"spec": part}));
        let Some(stored) = stored(&plane.api, &written) else { return };
        accepted[0] += 1;
        disagreements.extend(read_both(stored, written).err().map(|error| format!("{error} in {part}")));
    });

    rounds(300, |rng| {
        let sound = *pick(rng, &["250m", "1.5Gi", "12e3", "+.5k", "100"]);
        let text = damaged(rng, sound);
        // The API server works exponents out in full, which for long ones takes it minutes.
        if text.split(['e', 'E']).skip(1).any(|exponent| exponent.len() > 3) {
            return;
        }
        let quota = object("ResourceQuota", "q").with(json!({"spec": {"hard": {"cpu": text}}}));
        let Some(quota) = stored(&plane.api, &quota) else { return };
        accepted[1] += 1;
        let millis = |value: &Value| serde_json::from_value::<Quantity>(value.clone()).ok().map(|it| it.scaled(3));
        let ours = millis(&json!(text));
        let theirs = &quota["spec"]["hard"]["cpu"];
        // It reads a bare suffix such as `Gi` as 0, which can only be a slip.
        let has_number = text.trim().trim_start_matches(['+', '-', '.']).starts_with(|c: char| c.is_ascii_digit());
        // Past its largest suffix it drops zeros.
        let is_alike = ours == millis(theirs).filter(|_| has_number) || ours == Some(i64::MAX);
        if millis(theirs).is_none() || !is_alike {
            disagreements.push(format!("{text:?} is {theirs}, and we read {ours:?} thousandths"));
        }
    });
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert!(accepted.iter().all(|count| *count > 40), "{accepted:?}");
}
