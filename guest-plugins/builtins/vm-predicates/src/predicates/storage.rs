//! Storage: each of the guest's disks fits whole on one of the host's storages.

use std::cmp::Reverse;

use wasched_sdk::{Nodes, Result};

use crate::context::Context;
use crate::guest::{self, Disk};
use crate::hosts::{Hosts, Preemption};
use crate::keys;
use crate::offer::{self, Offers, Storage};
use crate::packing::{CopyCounter, Item, Plan, Shortage};
use crate::residents::Residents;
use crate::usage::{FreeAmounts, Usage};
use crate::values::show_bytes;

fn applies(context: &Context) -> bool {
    !context.guest.disks.is_empty() && !context.is_cloud()
}

pub fn check(context: &Context, hosts: &mut Hosts) {
    if !applies(context) {
        return;
    }
    let disks = &context.guest.disks;
    let offers: Offers<Storage> = offer::read(context.nodes);
    hosts.reject_malformed(keys::STORAGES, &offers);
    let plans = offers.map(|offer| plan(context, offer::entries(offer)));
    hosts.reject(plans.rows_where(|plan| plan.is_err()), "no storage for a disk", Preemption::NeverHelps, |row| {
        plans.get(row).as_ref().err().map(|disk| format!("{} is not listed", target(disk))).unwrap_or_default()
    });

    let pooled = plans.values().iter().flatten().any(Plan::draws_on_shared);
    let available = FreeAmounts::read(context.nodes, &offers, pooled, record);
    let hold = context.hold(context.args.hold_per_device.disk.0, |guests, sums| add_unshared(&offers, guests, sums));
    let held = |row: usize| hold.as_ref().map_or(0, |hold| hold[row]);
    let mut counter = CopyCounter::default();
    hosts.limit(
        "too little free space",
        |row, bound| {
            plans.get(row).as_ref().map_or(0, |plan| plan.copies(available.free(row), held(row), bound, &mut counter))
        },
        |row| match plans.get(row).as_ref().ok().and_then(|plan| plan.shortage(available.free(row), held(row))) {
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

pub fn select(context: &Context) -> Result<Option<Vec<String>>> {
    if !applies(context) {
        return Ok(None);
    }
    let offers: Offers<Storage> = offer::read(context.nodes);
    let storages = offer::entries(offers.get(0));
    let chosen = plan(context, storages).ok().and_then(|plan| {
        plan.select(|| FreeAmounts::read(context.nodes, &offers, plan.draws_on_shared(), record).free(0).to_vec())
    });
    let chosen = chosen.ok_or("the guest's disks do not fit the chosen node")?;
    Ok(Some(chosen.into_iter().map(|at| storages[at].name.clone()).collect()))
}

/// Plans the disks. An error is a disk that none of `storages` could hold, even when empty.
fn plan<'a>(context: &'a Context, storages: &[Storage]) -> std::result::Result<Plan, &'a Disk> {
    let mut disks: Vec<(usize, &Disk)> = context.guest.disks.iter().enumerate().collect();
    // Disks that name a storage go first, and then the others from the largest.
    disks.sort_by_key(|(_, disk)| disk.storage.is_none().then_some(Reverse(disk.size.0)));
    let item = |(request, disk): (usize, &'a Disk)| {
        let named = |storage: &Storage| disk.storage.as_ref() == Some(&storage.name);
        // A disk on shared storage does not move with its guest.
        let stays = context.guest.is_migrating() && storages.iter().any(|storage| storage.shared && named(storage));
        let fits = |storage: &Storage| named(storage) || (disk.storage.is_none() && storage.backend == disk.backend);
        Item::new(request, if stays { 0 } else { disk.size.0 }, storages, fits).ok_or(disk)
    };
    Ok(Plan::new(disks.into_iter().map(item).collect::<std::result::Result<_, _>>()?, storages))
}

fn target(disk: &Disk) -> String {
    disk.storage.as_ref().map_or_else(|| format!("backend {}", disk.backend), |name| format!("storage {name}"))
}

fn record(nodes: &Nodes, usage: &mut Usage) {
    charge(&Residents::with(nodes, keys::DISKS), usage);
}

/// Charges each disk to the storage that was selected for it, or else to the one that it names.
fn charge(residents: &Residents, usage: &mut Usage) {
    let disks = residents.pods.annotation(keys::DISKS).map(|text| {
        let disks = text.as_deref().and_then(|text| guest::disks(text).ok()).unwrap_or_default();
        let named = |disk: &Disk| disk.storage.as_ref().and_then(|name| usage.name(name));
        disks.iter().map(|disk| (disk.size.0, named(disk))).collect::<Vec<_>>()
    });
    let selections = residents.parse(keys::SELECTED_STORAGES, |text| {
        Ok(guest::selection(text)?.iter().map(|name| usage.name(name)).collect::<Vec<_>>())
    });
    for ((host, disks), selection) in residents.by_host(&disks).zip(selections.iter()) {
        let selection = selection.as_ref().filter(|selection| selection.len() == disks.len());
        for (at, &(size, named)) in disks.iter().enumerate() {
            usage.charge(host, selection.map_or(named, |selection| selection[at]), size);
        }
    }
}

/// Adds to each host's sum what these guests have on its unshared storages.
fn add_unshared(offers: &Offers<Storage>, guests: &Residents, sums: &mut [i64]) {
    let mut usage = Usage::new(offers);
    charge(guests, &mut usage);
    for host in guests.hosts.chunk_by(|one, next| one == next).map(|run| run[0] as usize) {
        let unshared =
            offer::entries(offers.get(host)).iter().zip(usage.used(host)).filter(|(storage, _)| !storage.shared);
        sums[host] = unshared.fold(sums[host], |sum, (_, &used)| sum.saturating_add(used));
    }
}
