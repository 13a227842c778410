//! Sums what residents use of each host's storages, networks or devices, and works out what is free.

use std::collections::BTreeMap;

use wasched_sdk::Nodes;

use crate::offer::{self, Entry, Offers};

/// The interned name of an entry, so that no text is compared per resident.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Name(usize);

/// Usage, summed per host and entry.
pub struct Usage<'a> {
    names: BTreeMap<&'a str, Name>,
    /// The names in each distinct list, and which list each host has.
    lists: Vec<Vec<Name>>,
    list_of: &'a [u32],
    used: PerEntry,
    /// For each distinct list, whether it is malformed.
    malformed: Vec<bool>,
    /// By name, the usage on hosts with a malformed list. It still counts against shared entries, so that one host's
    /// typo does not free what its guests hold.
    unlisted: Vec<i64>,
    /// For each name, the last host seen that lists it, and the index of its amount in `used`. Residents arrive host by
    /// host, so this saves a search for each.
    open: Vec<(usize, usize)>,
    open_host: usize,
}

const NO_HOST: usize = usize::MAX;

impl<'a> Usage<'a> {
    pub fn new<E: Entry>(offers: &'a Offers<E>) -> Self {
        let mut names = BTreeMap::new();
        let mut intern = |entry: &'a E| {
            let next = Name(names.len());
            *names.entry(entry.name()).or_insert(next)
        };
        let lists: Vec<Vec<Name>> =
            offers.values().iter().map(|offer| offer::entries(offer).iter().map(&mut intern).collect()).collect();
        let mut end = 0;
        let ends = offers.index().iter().map(|&list| {
            end += lists[list as usize].len();
            end
        });
        let bounds = std::iter::once(0).chain(ends).collect();
        let used = PerEntry { bounds, amounts: vec![0; end] };
        let malformed = offers.values().iter().map(Result::is_err).collect();
        let unlisted = vec![0; names.len()];
        let open = vec![(NO_HOST, 0); names.len()];
        Self { names, lists, list_of: offers.index(), used, malformed, unlisted, open, open_host: NO_HOST }
    }

    /// Looks a name up. Returns `None` if no host lists it.
    pub fn name(&self, name: &str) -> Option<Name> {
        self.names.get(name).copied()
    }

    /// Adds to a host's use of an entry. Does nothing if the host has a valid list that lacks the name.
    #[inline]
    pub fn charge(&mut self, host: usize, name: Option<Name>, amount: i64) {
        let Some(name) = name else { return };
        if host != self.open_host {
            self.open_host = host;
            for (at, name) in (self.used.bounds[host]..).zip(&self.lists[self.list_of[host] as usize]) {
                self.open[name.0] = (host, at);
            }
        }
        let used = match self.open[name.0] {
            (lister, at) if lister == host => &mut self.used.amounts[at],
            _ if self.malformed[self.list_of[host] as usize] => &mut self.unlisted[name.0],
            _ => return,
        };
        *used = used.saturating_add(amount);
    }

    /// What has been charged to each entry of a host.
    pub fn used(&self, host: usize) -> &[i64] {
        self.used.of(host)
    }

    /// Turns usage into free amounts. With `pooled`, a shared entry is charged with the usage of that name on all
    /// hosts.
    fn into_free<E: Entry>(mut self, offers: &Offers<E>, pooled: bool) -> PerEntry {
        let mut everywhere = self.unlisted;
        if pooled {
            for (host, &list) in self.list_of.iter().enumerate() {
                for (name, &used) in self.lists[list as usize].iter().zip(self.used.of(host)) {
                    everywhere[name.0] = everywhere[name.0].saturating_add(used);
                }
            }
        }
        // For each entry of each distinct list: what it has before a host's own use, and whether that use counts.
        let supply = |(offer, names): (_, &Vec<Name>)| -> Vec<(i64, bool)> {
            let supply = |(entry, name): (&E, &Name)| match pooled && entry.is_shared() {
                true => (entry.amount() - everywhere[name.0], false),
                false => (entry.amount(), true),
            };
            offer::entries(offer).iter().zip(names).map(supply).collect()
        };
        let supplies: Vec<_> = offers.values().iter().zip(&self.lists).map(supply).collect();
        for (&list, &start) in self.list_of.iter().zip(&self.used.bounds) {
            for (&(amount, own), used) in supplies[list as usize].iter().zip(&mut self.used.amounts[start..]) {
                *used = (amount - if own { *used } else { 0 }).max(0);
            }
        }
        self.used
    }
}

/// A number for each entry of each host, in one allocation.
struct PerEntry {
    /// Host `i` has the amounts from `bounds[i]` up to `bounds[i + 1]`.
    bounds: Vec<usize>,
    amounts: Vec<i64>,
}

impl PerEntry {
    #[inline]
    fn of(&self, host: usize) -> &[i64] {
        &self.amounts[self.bounds[host]..self.bounds[host + 1]]
    }
}

/// The free amount of each entry of each host. None is below 0.
pub struct FreeAmounts<'a> {
    free: PerEntry,
    /// Present if `free` covers the whole cluster rather than the batch.
    positions: Option<&'a [u32]>,
}

impl<'a> FreeAmounts<'a> {
    /// Works out what is free of the `offers` of `nodes`. `record` adds what the residents of the given nodes use.
    ///
    /// The amounts of shared entries are right only with `pooled`. That reads every node, so leave it off unless the
    /// guest could use a shared entry.
    pub fn read<E: Entry>(nodes: &'a Nodes, offers: &Offers<E>, pooled: bool, record: fn(&Nodes, &mut Usage)) -> Self {
        let count = |nodes: &Nodes, offers: &Offers<E>| {
            let mut usage = Usage::new(offers);
            record(nodes, &mut usage);
            usage.into_free(offers, pooled)
        };
        if pooled {
            let all = Nodes::all();
            Self { free: count(&all, &offer::read(&all)), positions: Some(nodes.positions()) }
        } else {
            Self { free: count(nodes, offers), positions: None }
        }
    }

    /// A host's free amounts, in the order of its list.
    #[inline]
    pub fn free(&self, row: usize) -> &[i64] {
        self.free.of(self.positions.map_or(row, |positions| positions[row] as usize))
    }
}
