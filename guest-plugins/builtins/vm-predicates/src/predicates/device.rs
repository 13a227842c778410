//! IsolatedDevice: each device request gets a passthrough device of its own, and device plugins have enough of theirs.

use wasched_sdk::{Nodes, Result};

use crate::context::Context;
use crate::guest::{self, DeviceRequest};
use crate::hosts::{Hosts, Preemption, times};
use crate::keys;
use crate::matching::{DeviceSet, Matcher};
use crate::offer::{self, Device};
use crate::residents::Residents;
use crate::usage::{FreeAmounts, Usage};

pub fn check(context: &Context, hosts: &mut Hosts) {
    if !context.guest.devices.is_empty() {
        check_listed(context, hosts);
    }
    let is_device = |resource: &str| context.args.device_prefixes.iter().any(|prefix| resource.starts_with(prefix));
    for (resource, request) in
        context.pod.requests().into_iter().filter(|(name, request)| *request > 0 && is_device(name))
    {
        let allocatable = context.nodes.allocatable(&resource);
        let requested = context.nodes.requested(&resource);
        let free = |row: usize| allocatable[row].saturating_sub(requested[row]).max(0);
        hosts.limit(
            &format!("too few free {resource}"),
            |row, bound| times(free(row), request, bound),
            |row| format!("requested {request}, free {}", free(row)),
        );
    }
}

/// Checks the requests for the devices that hosts list in their annotation.
fn check_listed(context: &Context, hosts: &mut Hosts) {
    let offers = context.devices();
    hosts.reject_malformed(keys::DEVICES, offers);
    let suits = offers.map(|offer| suitable(context, offer::entries(offer)));
    let unsuited = |suits: &Vec<DeviceSet>| suits.iter().position(|devices| *devices == DeviceSet::default());
    hosts.reject(
        suits.rows_where(|suits| unsuited(suits).is_some()),
        "no such device",
        Preemption::NeverHelps,
        |row| format!("no listed device matches request {}", unsuited(suits.get(row)).unwrap_or(0) + 1),
    );

    let available = FreeAmounts::read(context.nodes, offers, false, record);
    let mut matcher = Matcher::default();
    hosts.limit(
        "too few unused devices",
        |row, bound| matcher.copies(suits.get(row), unused(&available, row), bound),
        |row| explain(context, row, suits.get(row), unused(&available, row)),
    );
}

pub fn select(context: &Context) -> Result<Option<Vec<String>>> {
    if context.guest.devices.is_empty() {
        return Ok(None);
    }
    let devices = offer::entries(context.devices().get(0));
    let available = FreeAmounts::read(context.nodes, context.devices(), false, record);
    let chosen = Matcher::default().select(&suitable(context, devices), unused(&available, 0));
    let chosen = chosen.ok_or("the chosen node has too few unused devices")?;
    Ok(Some(chosen.into_iter().map(|at| devices[at].id.clone()).collect()))
}

/// For each request, the devices that match it.
fn suitable(context: &Context, devices: &[Device]) -> Vec<DeviceSet> {
    let agrees = |wanted: &Option<String>, actual: Option<&String>| wanted.is_none() || wanted.as_ref() == actual;
    let matches = |request: &DeviceRequest, device: &Device| {
        agrees(&request.id, Some(&device.id))
            && agrees(&request.kind, device.kind.as_ref())
            && agrees(&request.vendor, device.vendor.as_ref())
            && agrees(&request.model, device.model.as_ref())
    };
    context
        .guest
        .devices
        .iter()
        .map(|request| DeviceSet::of(devices.len(), |at| matches(request, &devices[at])))
        .collect()
}

#[inline]
fn unused(available: &FreeAmounts, row: usize) -> DeviceSet {
    let free = available.free(row);
    DeviceSet::of(free.len(), |at| free[at] > 0)
}

/// Adds the devices that residents hold to the usage.
fn record(nodes: &Nodes, usage: &mut Usage) {
    for residents in holders(nodes) {
        let ids = residents.ids.map(|ids| ids.iter().flatten().map(|id| usage.name(id)).collect::<Vec<_>>());
        for (host, ids) in residents.pods.by_host(&ids) {
            ids.iter().for_each(|&id| usage.charge(host, id, 1));
        }
    }
}

/// Residents, with the ids of the devices that each holds.
struct Holders {
    pods: Residents,
    ids: wasched_sdk::Column<Option<Vec<String>>>,
}

/// Finds the residents that hold devices. A resident holds its selection, or without a valid one, the ids that its
/// requests name.
fn holders(nodes: &Nodes) -> [Holders; 3] {
    let naming = |pods: Residents| {
        let named =
            |text: &str| Ok(guest::device_requests(text)?.into_iter().filter_map(|request| request.id).collect());
        Holders { ids: pods.parse(keys::DEVICE_REQUESTS, named), pods }
    };
    let selected = Residents::with(nodes, keys::SELECTED_DEVICES);
    let ids = selected.parse(keys::SELECTED_DEVICES, guest::selection);
    let malformed = selected.select(&ids.rows_where(Option::is_none));
    let unselected = Residents::on(nodes, |query| {
        query.with_annotation(keys::DEVICE_REQUESTS, true);
        query.with_annotation(keys::SELECTED_DEVICES, false);
    });
    [Holders { pods: selected, ids }, naming(malformed), naming(unselected)]
}

fn explain(context: &Context, row: usize, suits: &[DeviceSet], unused: DeviceSet) -> String {
    let free = |request: usize| suits[request].count_in(&unused);
    let mut named = context.guest.devices.iter().enumerate().filter(|(request, _)| free(*request) == 0);
    if let Some(id) = named.find_map(|(_, request)| request.id.as_ref())
        && let Some(holder) = holder_of(id, &context.nodes.select(&[row as u32]))
    {
        return format!("device {id} is used by {holder}");
    }
    let counts: Vec<String> = (0..suits.len()).map(|request| free(request).to_string()).collect();
    format!("requested {}, free matches per request: {}", suits.len(), counts.join(", "))
}

fn holder_of(id: &String, node: &Nodes) -> Option<String> {
    holders(node).into_iter().find_map(|Holders { pods, ids }| {
        let row = ids.iter().position(|ids| ids.as_ref().is_some_and(|ids| ids.contains(id)))?;
        Some(format!("{}/{}", pods.namespaces().text(row)?, pods.pods.text("/metadata/name").text(row)?))
    })
}
