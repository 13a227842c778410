//! Storage: each of the guest's disks fits whole on one of the host's storages.

use std::cmp::Reverse;

use wasched_sdk::{Nodes, Result};

use crate::case::Case;
use crate::guest::{self, Disk};
use crate::hosts::{Cure, Hosts};
use crate::keys;
use crate::offer::{self, Offers, Storage};
use crate::packing::{Item, Plan, Shortage, Trials};
use crate::residents::Residents;
use crate::stock::{Ledger, Stock};
use crate::values::show_bytes;

fn applies(case: &Case) -> bool {
    !case.guest.disks.is_empty() && !case.is_cloud()
}

pub fn check(case: &Case, hosts: &mut Hosts) {
    if !applies(case) {
        return;
    }
    let disks = &case.guest.disks;
    let offers: Offers<Storage> = offer::read(case.nodes);
    hosts.fail_malformed(keys::STORAGES, &offers);
    let plans = offers.map(|offer| plan(case, offer::entries(offer)));
    hosts.fail(plans.rows_where(|plan| plan.is_err()), "no storage for a disk", Cure::Never, |row| {
        plans.get(row).as_ref().err().map(|disk| format!("{} is not listed", target(disk))).unwrap_or_default()
    });

    let pooled = plans.values().iter().flatten().any(Plan::draws_on_shared);
    let stock = Stock::take(case.nodes, &offers, pooled, record);
    let hold = case.hold(case.args.hold_per_device.disk.0, |guests, sums| add_unshared(&offers, guests, sums));
    let held = |row: usize| hold.as_ref().map_or(0, |hold| hold[row]);
    let mut trials = Trials::default();
    hosts.limit(
        "too little free space",
        |row, bound| {
            plans.get(row).as_ref().map_or(0, |plan| plan.copies(stock.free(row), held(row), bound, &mut trials))
        },
        |row| match plans.get(row).as_ref().ok().and_then(|plan| plan.shortage(stock.free(row), held(row))) {
            Some(Shortage::Item { request, most_free }) => {
                let disk = &disks[request];
                format!("{}: requested {}, free {}", target(disk), show_bytes(disk.size.0), show_bytes(most_free))
            }
            Some(Shortage::Hold { kept }) => {
                format!("unshared storages would keep {}, held for devices {}", show_bytes(kept), show_bytes(held(row)))
            }
            None => String::new(),
        },
    );
}

pub fn select(case: &Case) -> Result<Option<Vec<String>>> {
    if !applies(case) {
        return Ok(None);
    }
    let offers: Offers<Storage> = offer::read(case.nodes);
    let storages = offer::entries(offers.get(0));
    let chosen = plan(case, storages).ok().and_then(|plan| {
        plan.select(|| Stock::take(case.nodes, &offers, plan.draws_on_shared(), record).free(0).to_vec())
    });
    let chosen = chosen.ok_or("the guest's disks do not fit the chosen node")?;
    Ok(Some(chosen.into_iter().map(|at| storages[at].name.clone()).collect()))
}

/// The error is a disk that none of `storages` could hold, however empty.
fn plan<'a>(case: &'a Case, storages: &[Storage]) -> std::result::Result<Plan, &'a Disk> {
    let mut disks: Vec<(usize, &Disk)> = case.guest.disks.iter().enumerate().collect();
    // Those that name a storage first, then the rest from the largest.
    disks.sort_by_key(|(_, disk)| disk.storage.is_none().then_some(Reverse(disk.size.0)));
    let item = |(request, disk): (usize, &'a Disk)| {
        let named = |storage: &Storage| disk.storage.as_ref() == Some(&storage.name);
        // A disk on shared storage does not move with its guest.
        let stays = case.guest.is_migrating() && storages.iter().any(|storage| storage.shared && named(storage));
        let fits = |storage: &Storage| named(storage) || (disk.storage.is_none() && storage.backend == disk.backend);
        Item::new(request, if stays { 0 } else { disk.size.0 }, storages, fits).ok_or(disk)
    };
    Ok(Plan::new(disks.into_iter().map(item).collect::<std::result::Result<_, _>>()?, storages))
}

fn target(disk: &Disk) -> String {
    disk.storage.as_ref().map_or_else(|| format!("backend {}", disk.backend), |name| format!("storage {name}"))
}

fn record(nodes: &Nodes, ledger: &mut Ledger) {
    charge(&Residents::with(nodes, keys::DISKS), ledger);
}

/// Charges each disk to the storage that was selected for it, or else to the one that it names.
fn charge(residents: &Residents, ledger: &mut Ledger) {
    let disks = residents.pods.annotation(keys::DISKS).map(|text| {
        let disks = text.as_deref().and_then(|text| guest::disks(text).ok()).unwrap_or_default();
        let named = |disk: &Disk| disk.storage.as_ref().and_then(|name| ledger.name(name));
        disks.iter().map(|disk| (disk.size.0, named(disk))).collect::<Vec<_>>()
    });
    let selections = residents.parse(keys::SELECTED_STORAGES, |text| {
        Ok(guest::selection(text)?.iter().map(|name| ledger.name(name)).collect::<Vec<_>>())
    });
    for ((host, disks), selection) in residents.by_host(&disks).zip(selections.iter()) {
        let selection = selection.as_ref().filter(|selection| selection.len() == disks.len());
        for (at, &(size, named)) in disks.iter().enumerate() {
            ledger.charge(host, selection.map_or(named, |selection| selection[at]), size);
        }
    }
}

/// Adds to each host's sum what these guests have on its unshared storages.
fn add_unshared(offers: &Offers<Storage>, guests: &Residents, sums: &mut [i64]) {
    let mut ledger = Ledger::new(offers);
    charge(guests, &mut ledger);
    for host in guests.hosts.chunk_by(|one, next| one == next).map(|run| run[0] as usize) {
        let unshared =
            offer::entries(offers.get(host)).iter().zip(ledger.used(host)).filter(|(storage, _)| !storage.shared);
        sums[host] = unshared.fold(sums[host], |sum, (_, &used)| sum.saturating_add(used));
    }
}
