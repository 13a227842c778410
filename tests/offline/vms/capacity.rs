//! The plugin counts copies with shortcuts. These tests count them the slow way, on random hosts.

use fastrand::Rng;

use super::*;

const HOSTS: usize = 40;
const HOLD: u64 = 50;

/// Holds the plugin's capacities against the expected ones, and returns how many hosts were feasible.
fn compare(mut hosts: Vec<(Value, u64)>, request: Value) -> usize {
    hosts.iter_mut().zip(0..).for_each(|((host, _), at)| host["metadata"]["name"] = format!("h{at:03}").into());
    let feasible = hosts.iter().filter(|(_, capacity)| *capacity > 0);
    let expected: Vec<_> =
        feasible.map(|(host, capacity)| (host["metadata"]["name"].as_str().unwrap(), *capacity)).collect();
    let hold = json!({"holdPerDevice": {"memory": 0, "disk": HOLD}});
    let cluster = cluster(hosts.iter().map(|(host, _)| host.clone())).args(hold);
    assert_eq!(ask(&cluster, request.clone()).capacities(), expected, "{request}");
    expected.len()
}

/// Storage number `n` is named `s<n>`, and its backend is `n % 2`.
struct Disk {
    size: u64,
    storage: Option<usize>,
    backend: usize,
}

/// `disks` are in the order that they are placed.
fn copies_in_a_row(disks: &[Disk], mut free: Vec<u64>, shared: usize, hold: u64) -> u64 {
    let mut place_copy = || {
        let mut took_unshared = false;
        for disk in disks {
            let suits = |index: &usize| disk.storage.map_or(index % 2 == disk.backend, |named| named == *index);
            let index = (0..free.len()).filter(suits).rev().max_by_key(|&index| free[index])?;
            free[index] = free[index].checked_sub(disk.size)?;
            took_unshared |= index != shared;
        }
        let unshared = free.iter().sum::<u64>() - free.get(shared).unwrap_or(&0);
        (!took_unshared || unshared >= hold).then_some(())
    };
    (0..UNBOUNDED).map_while(|_| place_copy()).count() as u64
}

#[test]
fn storage_capacity_is_how_many_copies_can_be_placed_in_a_row() {
    let mut feasible = 0;
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        let count = rng.usize(1..=4);
        let disk = |_| Disk {
            size: rng.u64(1..=20),
            storage: (rng.u8(..4) == 0).then(|| rng.usize(..3)),
            backend: rng.usize(..2),
        };
        let mut disks: Vec<Disk> = (0..count).map(disk).collect();
        let described = |disk: &Disk| {
            let storage = disk.storage.map(|index| format!("s{index}"));
            json!({"size": disk.size, "storage": storage, "backend": disk.backend.to_string()})
        };
        let request = json!({"memory": "1", "disks": disks.iter().map(described).collect::<Vec<_>>()});
        disks.sort_by_key(|disk| if disk.storage.is_some() { 0 } else { 100 - disk.size });

        let mut hosts = Vec::new();
        for _ in 0..HOSTS {
            let scale = [30, 300, 3000][rng.usize(..3)];
            let shared = rng.usize(..5);
            let free: Vec<u64> = (0..rng.usize(1..=5)).map(|_| rng.u64(..scale)).collect();
            let storage = |(index, size): (usize, &u64)| {
                let name = format!("s{index}");
                let backend = (index % 2).to_string();
                json!({"name": name, "capacity": size, "backend": backend, "shared": index == shared})
            };
            let storages: Vec<_> = free.iter().enumerate().map(storage).collect();
            // Hosts with equal storages share an outcome, so these differ in their hold and in their memory's bound.
            for _ in 0..4 {
                let (devices, hold) = if rng.bool() { (json!([{"id": "g0"}]), HOLD) } else { (json!([]), 0) };
                let copies = copies_in_a_row(&disks, free.clone(), shared, hold);
                let memory = [copies.saturating_sub(1), copies, copies + 1, UNBOUNDED][rng.usize(..4)];
                let host = host("", json!({"storages": storages, "devices": devices}));
                hosts.push((offering(host, "memory", memory), copies.min(memory)));
            }
        }
        feasible += compare(hosts, request);
    }
    assert!(feasible > 600, "only {feasible} hosts had enough storage");
}

#[test]
fn device_capacity_is_the_largest_number_of_copies_that_can_be_matched() {
    let mut feasible = 0;
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        // A device is a type, a vendor and a model, each 0 or 1. A request may leave each open.
        let described = |fields: [Option<u8>; 3]| {
            let [kind, vendor, model] = fields.map(|field| field.map(|value| value.to_string()));
            json!({"type": kind, "vendor": vendor, "model": model})
        };
        let requests: Vec<[Option<u8>; 3]> =
            (0..rng.usize(1..=5)).map(|_| [(); 3].map(|()| (rng.u8(..3) == 0).then(|| rng.u8(..2)))).collect();
        let host = |_| {
            let most = if rng.u8(..8) == 0 { 150 } else { 16 };
            let devices: Vec<[Option<u8>; 3]> =
                (0..rng.usize(..most)).map(|_| [(); 3].map(|()| Some(rng.u8(..2)))).collect();
            let suits = |request: usize, device: &[Option<u8>; 3]| {
                (0..3).all(|at| requests[request][at].is_none_or(|_| requests[request][at] == device[at]))
            };
            // By Hall's theorem, k copies can be matched if every subset of the requests is suited by k devices apiece.
            let copies = (1_u32..1 << requests.len()).map(|subset| {
                let suited = |device: &&_| {
                    (0..requests.len()).any(|request| subset >> request & 1 == 1 && suits(request, device))
                };
                devices.iter().filter(suited).count() as u64 / u64::from(subset.count_ones())
            });
            let mut listed: Vec<_> = devices.iter().copied().map(described).collect();
            listed.iter_mut().zip(0..).for_each(|(device, id)| device["id"] = format!("d{id}").into());
            (super::host("", json!({"devices": listed})), copies.min().unwrap())
        };
        let hosts = (0..HOSTS).map(host).collect();
        feasible +=
            compare(hosts, json!({"device-requests": requests.iter().copied().map(described).collect::<Vec<_>>()}));
    }
    assert!(feasible > 150, "only {feasible} hosts had enough devices");
}
