//! The plugin counts copies with shortcuts. These tests count them the slow way, on random hosts.

use fastrand::Rng;

use super::*;

const HOSTS: usize = 40;

/// Holds the plugin's capacities against the expected ones, and returns how many were neither 0 nor unbounded.
fn compare(hosts: Vec<(Value, u64)>, request: Value) -> usize {
    let names: Vec<_> = (0..hosts.len()).map(|at| format!("h{at:02}")).collect();
    let cluster = cluster(names.iter().zip(&hosts).map(|(name, (offer, _))| host(name, offer.clone())));
    let expected: Vec<_> =
        names.iter().zip(&hosts).map(|(name, host)| (name.as_str(), host.1)).filter(|host| host.1 > 0).collect();
    assert_eq!(
        ask(&cluster.args(json!({"holdPerDevice": {"disk": "50"}})), request.clone()).capacities(),
        expected,
        "{request}"
    );
    expected.iter().filter(|host| host.1 < UNBOUNDED).count()
}

#[test]
fn storage_capacity_is_how_many_copies_can_be_placed_in_a_row() {
    let mut bounded = 0;
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        // Storage `at` is named `s<at>`, and its backend is `at % 2`.
        let mut disks: Vec<(u64, Option<usize>, usize)> = (0..rng.usize(1..=4))
            .map(|_| (rng.u64(1..=20), (rng.u8(..4) == 0).then(|| rng.usize(..3)), rng.usize(..2)))
            .collect();
        let disk = |&(size, named, backend): &(u64, Option<usize>, usize)| json!({"size": size, "storage": named.map(|at| format!("s{at}")), "backend": backend.to_string()});
        let request = json!({"disks": disks.iter().map(disk).collect::<Vec<_>>()});
        disks.sort_by_key(|&(size, named, _)| if named.is_some() { 0 } else { 100 - size });

        let host = |at: usize| {
            let scale = [30, 300, 3000][rng.usize(..3)];
            let mut free: Vec<u64> = (0..rng.usize(1..=5)).map(|_| rng.u64(..scale)).collect();
            let (hold, shared) = (50 * rng.u64(..2), rng.usize(..5));
            let storage = |(index, size): (usize, _)| json!({"name": format!("s{index}"), "capacity": size, "backend": (index % 2).to_string(), "shared": index == shared});
            let devices = if hold > 0 { json!([{"id": at.to_string()}]) } else { json!([]) };
            let offer =
                json!({"storages": free.iter().enumerate().map(storage).collect::<Vec<_>>(), "devices": devices});
            let mut place_copy = || {
                let mut took_unshared = false;
                for &(size, named, backend) in &disks {
                    let suits =
                        (0..free.len()).filter(|&index| named.map_or(index % 2 == backend, |named| named == index));
                    let index = suits.rev().max_by_key(|&index| free[index])?;
                    free[index] = free[index].checked_sub(size)?;
                    took_unshared |= index != shared;
                }
                let unshared = free.iter().sum::<u64>() - free.get(shared).unwrap_or(&0);
                (!took_unshared || unshared >= hold).then_some(())
            };
            (offer, (0..UNBOUNDED).map_while(|_| place_copy()).count() as u64)
        };
        bounded += compare((0..HOSTS).map(host).collect(), request);
    }
    assert!(bounded > 150, "only {bounded} hosts were bounded by storage");
}

#[test]
fn device_capacity_is_the_largest_number_of_copies_that_can_be_matched() {
    let mut bounded = 0;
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
            (json!({"devices": listed}), copies.min().unwrap())
        };
        let hosts = (0..HOSTS).map(host).collect();
        bounded +=
            compare(hosts, json!({"device-requests": requests.iter().copied().map(described).collect::<Vec<_>>()}));
    }
    assert!(bounded > 150, "only {bounded} hosts had enough devices");
}
