//! IsolatedDevice: each device request gets a passthrough device of its own, and device plugins have enough of theirs.

use wasched_sdk::{Nodes, Result};

use crate::case::Case;
use crate::guest::{self, DeviceRequest};
use crate::hosts::{Cure, Hosts, times};
use crate::keys;
use crate::matching::{Matcher, Set};
use crate::offer::{self, Device};
use crate::residents::Residents;
use crate::stock::{Ledger, Stock};

pub fn check(case: &Case, hosts: &mut Hosts) {
    if !case.guest.devices.is_empty() {
        check_listed(case, hosts);
    }
    let is_device = |resource: &str| case.args.device_prefixes.iter().any(|prefix| resource.starts_with(prefix));
    for (resource, request) in case.pod.requests().into_iter().filter(|(name, request)| *request > 0 && is_device(name))
    {
        let allocatable = case.nodes.allocatable(&resource);
        let requested = case.nodes.requested(&resource);
        let free = |row: usize| allocatable[row].saturating_sub(requested[row]).max(0);
        hosts.limit(
            &format!("too few free {resource}"),
            |row, bound| times(free(row), request, bound),
            |row| format!("requested {request}, free {}", free(row)),
        );
    }
}

fn check_listed(case: &Case, hosts: &mut Hosts) {
    let offers = case.devices();
    hosts.fail_malformed(keys::DEVICES, offers);
    let suits = offers.map(|offer| suitable(case, offer::entries(offer)));
    let unsuited = |suits: &Vec<Set>| suits.iter().position(|devices| *devices == Set::default());
    hosts.fail(suits.rows_where(|suits| unsuited(suits).is_some()), "no such device", Cure::Never, |row| {
        format!("no listed device matches request {}", unsuited(suits.get(row)).unwrap_or(0) + 1)
    });

    let stock = Stock::take(case.nodes, offers, false, record);
    let mut matcher = Matcher::default();
    hosts.limit(
        "too few unused devices",
        |row, bound| matcher.copies(suits.get(row), unused(&stock, row), bound),
        |row| explain(case, row, suits.get(row), unused(&stock, row)),
    );
}

pub fn select(case: &Case) -> Result<Option<Vec<String>>> {
    if case.guest.devices.is_empty() {
        return Ok(None);
    }
    let devices = offer::entries(case.devices().get(0));
    let stock = Stock::take(case.nodes, case.devices(), false, record);
    let chosen = Matcher::default().select(&suitable(case, devices), unused(&stock, 0));
    let chosen = chosen.ok_or("the chosen node has too few unused devices")?;
    Ok(Some(chosen.into_iter().map(|at| devices[at].id.clone()).collect()))
}

/// For each request, the devices that match it.
fn suitable(case: &Case, devices: &[Device]) -> Vec<Set> {
    let agrees = |wanted: &Option<String>, actual: Option<&String>| wanted.is_none() || wanted.as_ref() == actual;
    let matches = |request: &DeviceRequest, device: &Device| {
        agrees(&request.id, Some(&device.id))
            && agrees(&request.kind, device.kind.as_ref())
            && agrees(&request.vendor, device.vendor.as_ref())
            && agrees(&request.model, device.model.as_ref())
    };
    case.guest.devices.iter().map(|request| Set::of(devices.len(), |at| matches(request, &devices[at]))).collect()
}

#[inline]
fn unused(stock: &Stock, row: usize) -> Set {
    let free = stock.free(row);
    Set::of(free.len(), |at| free[at] > 0)
}

fn record(nodes: &Nodes, ledger: &mut Ledger) {
    for residents in holders(nodes) {
        let ids = residents.ids.map(|ids| ids.iter().flatten().map(|id| ledger.name(id)).collect::<Vec<_>>());
        for (host, ids) in residents.pods.by_host(&ids) {
            ids.iter().for_each(|&id| ledger.charge(host, id, 1));
        }
    }
}

struct Holders {
    pods: Residents,
    ids: wasched_sdk::Column<Option<Vec<String>>>,
}

/// The residents with a selection of devices, and those without one that name devices in their requests.
fn holders(nodes: &Nodes) -> [Holders; 3] {
    let naming = |pods: Residents| {
        let named =
            |text: &str| Ok(guest::device_requests(text)?.into_iter().filter_map(|request| request.id).collect());
        Holders { ids: pods.parse(keys::DEVICE_REQUESTS, named), pods }
    };
    let selected = Residents::with(nodes, keys::SELECTED_DEVICES);
    let ids = selected.parse(keys::SELECTED_DEVICES, guest::selection);
    let garbled = selected.select(&ids.rows_where(Option::is_none));
    let unselected = Residents::on(nodes, |query| {
        query.with_annotation(keys::DEVICE_REQUESTS, true);
        query.with_annotation(keys::SELECTED_DEVICES, false);
    });
    [Holders { pods: selected, ids }, naming(garbled), naming(unselected)]
}

fn explain(case: &Case, row: usize, suits: &[Set], unused: Set) -> String {
    let free = |request: usize| suits[request].count_in(&unused);
    let mut named = case.guest.devices.iter().enumerate().filter(|(request, _)| free(*request) == 0);
    if let Some(id) = named.find_map(|(_, request)| request.id.as_ref())
        && let Some(holder) = holder_of(id, &case.nodes.select(&[row as u32]))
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
