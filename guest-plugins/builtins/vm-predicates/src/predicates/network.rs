//! Network: each of the guest's NICs gets an address on a network that the host lists.

use std::collections::BTreeMap;

use wasched_sdk::{Nodes, Result, wants_detail};

use crate::context::Context;
use crate::guest::{self, NetworkName, Nic};
use crate::hosts::{Hosts, Preemption};
use crate::keys;
use crate::offer::{self, Network, Offers};
use crate::packing::{CopyCounter, Item, Plan, Shortage};
use crate::residents::Residents;
use crate::usage::{FreeAmounts, Name, Usage};
use crate::values::Parsed;

pub fn check(context: &Context, hosts: &mut Hosts) {
    let Some(request) = Request::of(context) else { return };
    let offers: Offers<Network> = offer::read(context.nodes);
    hosts.reject_malformed(keys::NETWORKS, &offers);
    let plans = offers.map(|offer| request.plan(offer::entries(offer)));
    hosts.reject(plans.rows_where(|plan| plan.is_err()), "no network for a NIC", Preemption::NeverHelps, |row| {
        plans.get(row).as_ref().err().cloned().unwrap_or_default()
    });

    let pooled = plans.values().iter().flatten().any(Plan::draws_on_shared);
    let available = FreeAmounts::read(context.nodes, &offers, pooled, record);
    let mut counter = CopyCounter::default();
    hosts.limit(
        "no free address",
        |row, bound| plans.get(row).as_ref().map_or(0, |plan| plan.copies(available.free(row), 0, bound, &mut counter)),
        |row| match plans.get(row).as_ref().ok().and_then(|plan| plan.shortage(available.free(row), 0)) {
            Some(Shortage::Item { request: nic, .. }) => request.explain(nic, offer::entries(offers.get(row))),
            _ => String::new(),
        },
    );
}

pub fn select(context: &Context) -> Result<Option<Vec<String>>> {
    let Some(request) = Request::of(context) else { return Ok(None) };
    let offers: Offers<Network> = offer::read(context.nodes);
    let networks = offer::entries(offers.get(0));
    let chosen = request.plan(networks).ok().and_then(|plan| {
        plan.select(|| FreeAmounts::read(context.nodes, &offers, plan.draws_on_shared(), record).free(0).to_vec())
    });
    let chosen = chosen.ok_or("the guest's NICs do not fit the chosen node")?;
    Ok(Some(chosen.into_iter().map(|at| networks[at].name.clone()).collect()))
}

/// The NICs to be placed, Multus' first.
struct Request {
    nics: Vec<Nic>,
    namespace: String,
    migrating: bool,
}

impl Request {
    /// Returns `None` if the guest has no NIC to place.
    fn of(context: &Context) -> Option<Self> {
        let guest = &context.guest;
        if guest.multus.is_empty() && guest.nics.is_empty() {
            return None;
        }
        let namespace = context.pod.namespace();
        let mut multus = guest.multus.clone();
        if !multus.is_empty() {
            // A Multus network that no host lists is not ours to manage.
            let everywhere: Offers<Network> = offer::read(&Nodes::all());
            let listed = |name: String| everywhere.values().iter().flat_map(offer::entries).any(|one| one.name == name);
            multus.retain(|name| listed(name.qualified(&namespace)));
        }
        let nics: Vec<Nic> = multus.into_iter().map(Nic::Named).chain(guest.nics.iter().cloned()).collect();
        (!nics.is_empty()).then(|| Self { nics, namespace, migrating: guest.is_migrating() })
    }

    /// Plans the NICs, named ones first. An error describes a NIC that none of `networks` could serve, even when empty.
    fn plan(&self, networks: &[Network]) -> Parsed<Plan> {
        let mut nics: Vec<(usize, &Nic)> = self.nics.iter().enumerate().collect();
        nics.sort_by_key(|(_, nic)| !matches!(nic, Nic::Named(_)));
        let item = |(at, nic): (usize, &Nic)| {
            let item = Item::new(at, 1, networks, |network| self.mismatch(nic, network).is_none());
            let mut item =
                item.ok_or_else(|| if wants_detail() { self.explain(at, networks) } else { String::new() })?;
            // On a shared network a migrating guest keeps the address that it has.
            if self.migrating && matches!(nic, Nic::Named(_)) && networks[item.candidates[0]].shared {
                item.size = 0;
            }
            Ok(item)
        };
        Ok(Plan::new(nics.into_iter().map(item).collect::<Parsed<_>>()?, networks))
    }

    /// Says why a network does not suit a NIC. Free addresses are not considered.
    fn mismatch(&self, nic: &Nic, network: &Network) -> Option<&'static str> {
        let foreign = network.owner.as_ref().is_some_and(|owner| *owner != self.namespace);
        match nic {
            Nic::Named(name) if !self.is_called(name, network) => Some("another name"),
            _ if foreign => Some("another owner"),
            Nic::Named(_) => None,
            Nic::Unnamed { exit, .. } if *exit != network.exit => Some("another exit flag"),
            Nic::Unnamed { wire, .. } if wire.is_some() && *wire != network.wire => Some("another wire"),
            Nic::Unnamed { private: true, .. } => network.owner.is_none().then_some("no owner"),
            Nic::Unnamed { private: false, .. } => network.owner.is_some().then_some("an owner"),
        }
    }

    fn is_called(&self, name: &NetworkName, network: &Network) -> bool {
        network.name.split_once('/') == Some((name.namespace.as_ref().unwrap_or(&self.namespace), &name.name))
    }

    /// For a NIC that got no network, says what was wrong with each.
    fn explain(&self, at: usize, networks: &[Network]) -> String {
        let nic = &self.nics[at];
        let problem = |network: &Network| {
            format!("{} has {}", network.name, self.mismatch(nic, network).unwrap_or("no free address"))
        };
        let problems = match nic {
            Nic::Named(name) => {
                let network = networks.iter().find(|network| self.is_called(name, network));
                network.map_or_else(|| format!("{} is not listed", name.qualified(&self.namespace)), problem)
            }
            Nic::Unnamed { .. } if networks.is_empty() => "no network is listed".to_owned(),
            Nic::Unnamed { .. } => networks.iter().map(problem).collect::<Vec<_>>().join(", "),
        };
        format!("NIC {}: {problems}", at + 1)
    }
}

/// Charges an address per selected network, or per named NIC of a resident that has no selection.
fn record(nodes: &Nodes, usage: &mut Usage) {
    let selected = Residents::with(nodes, keys::SELECTED_NETWORKS);
    let selections = selected.parse(keys::SELECTED_NETWORKS, |text| {
        Ok(guest::selection(text)?.iter().map(|name| usage.name(name)).collect::<Vec<_>>())
    });
    for (host, names) in selected.by_host(&selections) {
        names.iter().flatten().for_each(|&name| usage.charge(host, name, 1));
    }

    let malformed = selected.select(&selections.rows_where(Option::is_none));
    let sources: [(&str, NamedNics); 2] = [(keys::MULTUS_NETWORKS, guest::multus), (keys::NICS, named_nics)];
    for (key, parse) in sources {
        let unselected = Residents::on(nodes, |query| {
            query.with_annotation(key, true);
            query.with_annotation(keys::SELECTED_NETWORKS, false);
        });
        for residents in [&unselected, &malformed].into_iter().filter(|residents| !residents.is_empty()) {
            charge_named(residents, key, parse, usage);
        }
    }
}

type NamedNics = fn(&str) -> Parsed<Vec<NetworkName>>;

fn named_nics(text: &str) -> Parsed<Vec<NetworkName>> {
    Ok(guest::nics(text)?
        .into_iter()
        .filter_map(|nic| if let Nic::Named(name) = nic { Some(name) } else { None })
        .collect())
}

fn charge_named(residents: &Residents, key: &str, parse: NamedNics, usage: &mut Usage) {
    let nics = residents.parse(key, parse);
    let namespaces = residents.namespaces();
    // A name without a namespace means the resident's own, so names are resolved per annotation and namespace.
    let mut resolved: BTreeMap<(u32, u32), Vec<Option<Name>>> = BTreeMap::new();
    for (row, &host) in residents.hosts.iter().enumerate() {
        let names = resolved.entry((nics.index()[row], namespaces.index()[row])).or_insert_with(|| {
            let namespace = namespaces.text(row).unwrap_or_default();
            nics.get(row).iter().flatten().map(|name| usage.name(&name.qualified(namespace))).collect()
        });
        names.iter().for_each(|&name| usage.charge(host as usize, name, 1));
    }
}
