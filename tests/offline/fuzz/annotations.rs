//! The labels, annotations and parameters that `lvm` and `VMPredicates` parse. A scene fails when its plugin does, so
//! one malformed value that stopped every pod would show.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::mutation::{damage, pick, rounds};
use crate::scene::{self, NAMESPACE, Scene, on};

/// A copy of a map of strings, of which some are damaged.
fn spoilt(rng: &mut Rng, sound: &Value) -> Value {
    let mut map = sound.as_object().unwrap().clone();
    for _ in 0..rng.usize(..3) {
        let value = rng.choice(map.values_mut()).unwrap();
        damage(rng, value);
        *value = value.as_str().map_or_else(|| value.to_string(), String::from).into();
    }
    map.into()
}

fn having(mut object: Value, labels: Value, annotations: Value) -> Value {
    (object["metadata"]["labels"], object["metadata"]["annotations"]) = (labels, annotations);
    object
}

/// Under `wasched.io/`, unless a key has a prefix, and with lists as text.
fn keyed(map: Value) -> Value {
    let entry = |(key, value): (&String, &Value)| {
        let key = if key.contains('/') { key.clone() } else { format!("wasched.io/{key}") };
        (key, value.as_str().map_or_else(|| value.to_string(), String::from))
    };
    map.as_object().unwrap().iter().map(entry).collect()
}

#[test]
fn no_description_of_a_guest_or_a_host_stops_the_others() {
    let labels = keyed(json!({"hypervisor": "kvm", "nested": "true", "allow-containers": "false"}));
    let offers = |site: &str| {
        keyed(json!({
            "cpu-overcommit": "4.5", "memory-overcommit": "2",
            "storages": [
                {"name": "ssd", "capacity": "900Gi", "overcommit": 1.5},
                {"name": site, "capacity": "4Ti", "backend": "rbd", "shared": true},
            ],
            "networks": [
                {"name": format!("n/{site}"), "addresses": 20, "wire": "w", "shared": true},
                {"name": "n/own", "addresses": 9, "exit": true, "owner": NAMESPACE},
            ],
            "devices": (0..3).map(|id| json!({"id": format!("g{id}"), "type": "GPU"})).collect::<Vec<_>>(),
        }))
    };
    let requests = keyed(json!({
        "hypervisor": "kvm", "vcpus": "2", "memory": "4Gi", "nested": "true", "migrate-from": "gone", "batch": "b",
        "groups": "db,web", "group-relations": "cache=exclude,web=prefer,db=avoid",
        "disks": [{"size": "40Gi", "storage": "ssd"}, {"size": "1Gi", "backend": "rbd"}],
        "nics": [{"wire": "w"}, {"private": true, "exit": true}], "device-requests": [{"type": "GPU"}],
        "k8s.v1.cni.cncf.io/networks": "n/own@eth1, other",
        "selected-storages": ["ssd", "east"], "selected-networks": ["n/own", "n/east", "n/own"], "selected-devices": ["g0"],
    }));
    let host = |name, labels, offers| {
        let mut host = having(scene::node(name), labels, offers);
        host["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
        host
    };
    let guest = |name, requests| having(scene::pod(name), json!({}), requests);
    rounds(100, |rng| {
        let cluster = Scene::of_builtin("VMPredicates").with([
            host("a", spoilt(rng, &labels), spoilt(rng, &offers("east"))),
            host("b", labels.clone(), spoilt(rng, &offers("east"))),
            host("sound", labels.clone(), offers("west")),
            on(guest("old", spoilt(rng, &requests)), "a"),
            on(guest("older", spoilt(rng, &requests)), "b"),
        ]);
        let odd = guest("odd", spoilt(rng, &requests));
        let placed = cluster.schedule(&[guest("sound", requests.clone()), odd.clone()]);
        assert!(placed[0].node.is_some(), "{}", placed[0].message);
        assert!(placed[1].node.is_none() || !cluster.explain(odd).feasible().is_empty(), "{placed:?}");
    });
}

#[test]
fn no_figure_of_a_pool_or_a_class_stops_the_others() {
    let labels = json!({"vg": "100Gi", "total/vg": "200Gi", "vg/thin": "50Gi", "vg/thin-total": "80Gi"});
    let annotations = json!({"capacity.topolvm.io/ssd": "107374182400"});
    let kinds = [
        ("example.com", json!({"vgName": "vg"})),
        (
            "example.com",
            json!({"vgName": "vg", "thinpool": "thin", "storageMinAvaiER": "20", "overProvisioningPer": "2"}),
        ),
        ("topolvm.io", json!({"topolvm.io/device-class": "ssd"})),
    ];
    // A pod with a claim of each kind, from classes of its own.
    let user = |name: &str, parameters: &mut dyn FnMut(&Value) -> Value, size: &str, home: Option<&str>| {
        let mut pod = scene::pod(name);
        let mut storage = Vec::new();
        let mut volumes = Vec::new();
        for (at, (provisioner, sound)) in kinds.iter().enumerate() {
            let name = format!("lvm-{name}-{at}");
            storage.push(json!({
                "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name},
                "provisioner": provisioner, "parameters": parameters(sound), "volumeBindingMode": "WaitForFirstConsumer",
            }));
            storage.push(json!({
                "apiVersion": "v1", "kind": "PersistentVolumeClaim",
                "metadata": {"name": name, "annotations": {"volume.kubernetes.io/selected-node": home}},
                "spec": {"storageClassName": name, "resources": {"requests": {"storage": size}}},
            }));
            volumes.push(json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
        }
        pod["spec"]["volumes"] = volumes.into();
        (pod, storage)
    };
    rounds(100, |rng| {
        let [size, held] = [(); 2].map(|()| *pick(rng, &["1", "10Gi", "10Gi", "7Ei", "9223372036854775807"]));
        let (sound, its) = user("sound", &mut Value::clone, "10Gi", None);
        let (odd, odds) = user("odd", &mut |sound| spoilt(rng, sound), size, None);
        let (_, homed) = user("homed", &mut |sound| spoilt(rng, sound), held, Some("a"));
        let cluster = Scene::of_builtin("lvm").with([its, odds, homed].concat()).with([
            having(scene::node("a"), spoilt(rng, &labels), spoilt(rng, &annotations)),
            having(scene::node("b"), spoilt(rng, &labels), spoilt(rng, &annotations)),
            having(scene::node("sound"), labels.clone(), annotations.clone()),
        ]);
        let placed = cluster.schedule(&[sound, odd.clone()]);
        assert!(placed[0].node.is_some(), "{}", placed[0].message);
        assert!(placed[1].node.is_none() || !cluster.explain(odd).feasible().is_empty(), "{placed:?}");
    });
}
