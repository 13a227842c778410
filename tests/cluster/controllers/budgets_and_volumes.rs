//! Budgets get the status, and claims the volumes, that the real controllers give them.

use wasched_cluster::{Key, kind};

use super::{load, start_bound_pods, workload};
use crate::support::*;

#[test]
fn budgets_get_the_same_status() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let _controllers = plane.controller_manager(
        "deployment-controller,replicaset-controller,statefulset-controller,job-controller,disruption-controller",
    );
    api.create(node("a", 64));
    let on_node = json!({"spec": {"template": {"spec": {"nodeName": "a"}}}});
    api.create(workload("Deployment", "web", "1").with(on_node.clone()).with(json!({"spec": {"replicas": 7}})));
    let parallel = json!({"spec": {"replicas": 3, "podManagementPolicy": "Parallel"}});
    api.create(workload("StatefulSet", "db", "1").with(on_node.clone()).with(parallel));
    let job = json!({"spec": {"selector": null, "parallelism": 2, "template": {"spec": {"restartPolicy": "Never"}}}});
    api.create(workload("Job", "batch", "1").with(on_node).with(job));
    api.create(pod("bare", "1").labelled("app", "bare").with(json!({"spec": {"nodeName": "a"}})));
    wait_until("all pods to run", || {
        let pods = start_bound_pods(api, |pod| pod["metadata"]["name"] == "db-1");
        pods.len() == 13 && pods.iter().all(|pod| pod["status"]["phase"] == "Running")
    });

    let mut budgets = Vec::new();
    for apps in [&["web"][..], &["db"], &["web", "db"], &["web", "bare"], &["bare"], &["batch"], &["none"]] {
        for bound in [
            json!({"minAvailable": 1}),
            json!({"minAvailable": "50%"}),
            json!({"maxUnavailable": 2}),
            json!({"maxUnavailable": "30%"}),
            json!({}),
        ] {
            let selector = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": apps}]});
            let name = format!("budget-{}", budgets.len());
            budgets.push(
                object("PodDisruptionBudget", &name).with(json!({"spec": bound.with(json!({"selector": selector}))})),
            );
        }
    }
    let dump = json(&mut plane.kubectl("get nodes,pods,deployments,replicasets,statefulsets,jobs"));
    let (cluster, _) = load(&[vec![dump], budgets.clone()].concat());
    budgets.iter().for_each(|budget| drop(api.create(budget.clone())));
    for budget in &budgets {
        let name = budget["metadata"]["name"].as_str().unwrap();
        let theirs = api.wait_for("PodDisruptionBudget", name, |budget| budget["status"]["conditions"].is_array());
        let ours = cluster.get(kind::DISRUPTION_BUDGET, &Key::new("default", name)).unwrap().to_json();
        let [ours, theirs] = [ours, theirs].map(|budget| {
            ["disruptionsAllowed", "desiredHealthy", "expectedPods"]
                .map(|field| budget["status"][field].as_u64().unwrap_or_default())
        });
        assert_eq!(ours, theirs, "{}", budget["spec"]);
    }
}

#[test]
fn claims_get_the_same_volumes() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let _controllers = plane.controller_manager("persistentvolume-binder-controller");
    let mut rng = fastrand::Rng::with_seed(19);
    let traits = |rng: &mut fastrand::Rng| {
        let modes = [json!(["ReadWriteOnce"]), json!(["ReadWriteOnce"]), json!(["ReadWriteOnce", "ReadWriteMany"])];
        let volume_mode = if rng.u8(..6) == 0 { "Block" } else { "Filesystem" };
        json!({"accessModes": rng.choice(modes), "storageClassName": rng.choice(["", "manual", "manual", "late"]), "volumeMode": volume_mode})
    };
    let late = json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"});
    let mut input = vec![object("StorageClass", "late").with(late)];
    for number in 1..=30 {
        // No two are of one size, since the controller may take either of those.
        let own = json!({"capacity": {"storage": format!("{number}Gi")}, "hostPath": {"path": "/data"}});
        let reserved = json!({"claimRef": (number % 6 == 0).then(|| json!({"namespace": "default", "name": format!("claim-{number}")}))});
        let volume = object("PersistentVolume", &format!("volume-{number}")).labelled("tier", ["a", "b"][number % 2]);
        input.push(volume.with(json!({"spec": traits(&mut rng).with(own).with(reserved)})));
    }
    input.iter().for_each(|object| drop(api.create(object.clone())));
    wait_until("the volumes", || {
        api.list("PersistentVolume").iter().all(|volume| volume["status"]["phase"] == "Available")
    });

    let mut claims = Vec::new();
    for number in 1..=30 {
        let own = json!({
            "resources": {"requests": {"storage": format!("{}Gi", rng.u32(1..25))}},
            "selector": (number % 4 == 0).then(|| json!({"matchLabels": {"tier": "a"}})),
        });
        claims.push(
            object("PersistentVolumeClaim", &format!("claim-{number}"))
                .with(json!({"spec": traits(&mut rng).with(own)})),
        );
    }
    let (cluster, _) = load(&[input, claims.clone()].concat());
    let mut bound = 0;
    for claim in claims {
        let name = claim["metadata"]["name"].as_str().unwrap().to_owned();
        api.create(claim.clone());
        // A claim that gets no volume gets an event.
        let has_event = || api.list("Event").iter().any(|event| event["involvedObject"]["name"] == name);
        let theirs =
            api.wait_for("PersistentVolumeClaim", &name, |claim| claim["status"]["phase"] == "Bound" || has_event());
        let ours = cluster.get(kind::CLAIM, &Key::new("default", &name)).unwrap().to_json();
        assert_eq!(ours["spec"]["volumeName"], theirs["spec"]["volumeName"], "{claim}");
        bound += usize::from(theirs["spec"]["volumeName"].is_string());
    }
    assert!((10..25).contains(&bound), "{bound}");
}
