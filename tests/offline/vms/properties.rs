//! Random bursts of guests on random fleets. Between bursts some guests leave, and the scheduler is rebuilt from the
//! objects. A checker that sees only manifests and selections then adds everything up.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

const HOSTS: [&str; 4] = ["a", "b", "c", "d"];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn some(rng: &mut Rng, most: usize, mut one: impl FnMut(&mut Rng) -> Value) -> Vec<Value> {
    (0..rng.usize(..=most)).map(|_| one(rng)).collect()
}

/// Sizes are plain numbers throughout, so that the checker need not read quantities.
fn random_host(name: &str, rng: &mut Rng) -> Value {
    let mut storages =
        vec![json!({"name": "s0", "capacity": rng.u64(50..300)}), json!({"name": "s1", "capacity": rng.u64(50..300)})];
    let mut networks = vec![
        json!({"name": "n/local", "addresses": rng.u64(..6)}),
        json!({"name": "t1/own", "addresses": rng.u64(..4), "owner": "t1"}),
    ];
    if rng.u8(..4) > 0 {
        storages
            .push(json!({"name": "ceph", "capacity": 300, "backend": pick(rng, &["rbd", "local"]), "shared": true}));
        networks.push(json!({"name": "n/shared", "addresses": 9, "shared": true}));
    }
    let devices: Vec<_> =
        (0..rng.usize(..5)).map(|at| json!({"id": format!("d{at}"), "type": pick(rng, &["GPU", "USB"])})).collect();
    let host =
        host(name, json!({"storages": storages, "networks": networks, "devices": devices, "cpu-overcommit": "2"}));
    offering(offering(host, "cpu", rng.u64(8..24)), "memory", rng.u64(40..100))
}

fn random_guest(name: &str, rng: &mut Rng) -> Value {
    let disks = some(rng, 3, |rng| match rng.u8(..5) {
        0 => json!({"size": rng.u64(1..60), "storage": pick(rng, &["s0", "ceph"])}),
        1 => json!({"size": rng.u64(1..60), "backend": "rbd"}),
        _ => json!({"size": rng.u64(1..60)}),
    });
    let nics = some(rng, 2, |rng| match rng.u8(..5) {
        0 => json!({"network": pick(rng, &["n/shared", "n/local", "t1/own"])}),
        1 => json!({"private": true}),
        _ => json!({}),
    });
    let most_devices = pick(rng, &[0, 2]);
    let devices =
        some(rng, most_devices, |rng| [json!({}), json!({"type": "GPU"}), json!({"id": "d1"})][rng.usize(..3)].clone());
    let annotations = json!({
        "vcpus": rng.u64(..8), "memory": rng.u64(..16), "disks": disks, "nics": nics, "device-requests": devices,
    });
    in_namespace(guest(name, annotations), pick(rng, &["t1", "t1", "t2"]))
}

fn annotation(object: &Value, key: &str) -> Value {
    let text = object["metadata"]["annotations"][format!("wasched.io/{key}")].as_str();
    text.map_or(json!([]), |text| serde_json::from_str(text).unwrap())
}

/// Panics if a guest got what it did not ask for, or more of anything is in use than exists.
fn check(hosts: &[Value], residents: &[Value]) {
    let mut used: BTreeMap<(String, String), u64> = BTreeMap::new();
    let mut take = |place: &str, name: &str, amount: u64, limit: u64| {
        let used = used.entry((place.to_owned(), name.to_owned())).or_default();
        *used += amount;
        assert!(*used <= limit, "{used} of {name} are in use on {place}, which has {limit}");
    };
    for guest in residents {
        let place = guest["spec"]["nodeName"].as_str().unwrap();
        let host = hosts.iter().find(|host| host["metadata"]["name"] == place).unwrap();
        for (size, resource, ratio) in [("vcpus", "cpu", 2), ("memory", "memory", 1)] {
            let allocatable: u64 = host["status"]["allocatable"][resource].as_str().unwrap().parse().unwrap();
            take(place, resource, annotation(guest, size).as_u64().unwrap(), ratio * allocatable);
        }
        for (asked, kind, name_field) in
            [("disks", "storages", "name"), ("nics", "networks", "name"), ("device-requests", "devices", "id")]
        {
            let [requests, selected] =
                [asked, &format!("selected-{kind}")].map(|key| annotation(guest, key).as_array().unwrap().clone());
            assert_eq!(requests.len(), selected.len(), "{guest}");
            for (request, name) in requests.iter().zip(&selected) {
                let listed = annotation(host, kind);
                let entry = listed.as_array().unwrap().iter().find(|entry| entry[name_field] == *name).unwrap();
                assert!(suits(request, entry, guest), "{request} got {entry}");
                let limit = entry["capacity"].as_u64().or(entry["addresses"].as_u64()).unwrap_or(1);
                let place = if entry["shared"] == true { "all hosts" } else { place };
                take(place, name.as_str().unwrap(), request["size"].as_u64().unwrap_or(1), limit);
            }
        }
    }
}

fn suits(request: &Value, entry: &Value, guest: &Value) -> bool {
    let fields = [("storage", "name"), ("network", "name"), ("backend", "backend"), ("id", "id"), ("type", "type")];
    fields.iter().all(|(asked, offered)| request[asked].is_null() || request[asked] == entry[offered])
        && (entry["owner"].is_null() || entry["owner"] == guest["metadata"]["namespace"])
        && (request["network"].is_string() || (request["private"] == true) == entry["owner"].is_string())
}

#[test]
fn no_sequence_of_bursts_and_restarts_overcommits_anything_or_hands_out_a_device_twice() {
    let mut messages = String::new();
    let mut placed = 0;
    for seed in 0..8 {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let hosts = HOSTS.map(|name| random_host(name, &mut rng));
        let mut residents: Vec<Value> = Vec::new();
        for round in 0..5 {
            let guests: Vec<_> = (0..30).map(|at| random_guest(&format!("r{round}-{at:02}"), &mut rng)).collect();
            let hold = json!({"holdPerDevice": {"vcpus": seed % 2, "memory": 0, "disk": 10 * (seed % 3)}});
            for placement in cluster(hosts.clone()).args(hold).with(residents.clone()).schedule(&guests) {
                placed += usize::from(placement.node.is_some());
                messages += &placement.message;
                residents.extend(placement.resident());
            }
            check(&hosts, &residents);
            residents.retain(|_| rng.u8(..3) > 0);
        }
    }
    assert!(placed > 300, "only {placed} guests were placed");
    for shortage in ["free vCPUs", "free memory", "free space", "free address", "unused devices"] {
        assert!(messages.matches(shortage).count() > 10, "the fleets hardly ran out of {shortage}");
    }
}
