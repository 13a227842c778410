//! Finds the pools of devices that each node of a batch reaches.
//!
//! A *local* pool belongs to one node. A *network* pool may serve several.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use support::rows::rows_where;
use wasched_sdk::node_affinity::LazyErrorNodeSelector;
use wasched_sdk::{Nodes, Objects, kubernetes_minor_version};

use crate::columns::children;
use crate::layout::Layout;
use crate::pool::{ClaimSource, Generation, Pool, Reached};
use crate::slices::{Reach, Slice, Slices};
use crate::usage::{AllocatedClaims, ClaimName};

/// The slices and claims of one call. Claims are read only when needed, since a change to any claim that was read
/// outdates the answer.
pub struct Sources<'n> {
    nodes: &'n Nodes<'n>,
    local_slices: Slices,
    network_slices: Slices,
    local_claims: OnceCell<AllocatedClaims>,
    network_claims: OnceCell<AllocatedClaims>,
    /// The claims that a preemption trial frees. `None` unless `preemptForDevices` is set.
    released_claims: Option<AllocatedClaims>,
}

impl<'n> Sources<'n> {
    pub fn read(nodes: &'n Nodes<'n>, counts_evictions: bool) -> Self {
        Self {
            nodes,
            local_slices: Slices::new(nodes.local_slices()),
            network_slices: Slices::new(Objects::network_slices()),
            local_claims: OnceCell::new(),
            network_claims: OnceCell::new(),
            released_claims: counts_evictions.then(|| AllocatedClaims::new(nodes.released_claims(), true)),
        }
    }

    fn claims(&self, is_local: bool) -> &AllocatedClaims {
        match is_local {
            true => self.local_claims.get_or_init(|| AllocatedClaims::new(self.nodes.local_claims(), true)),
            false => self.network_claims.get_or_init(|| AllocatedClaims::new(Objects::network_claims(), false)),
        }
    }
}

/// The key under which pools share a layout: whether the pool is local, and the [`Slice::shape`] of each slice.
type Shape = (bool, Vec<[u32; 3]>);

pub struct Inventory<'a> {
    sources: &'a Sources<'a>,
    /// For each local slice, the row of the node that it was found for.
    local_parents: Vec<u32>,
    /// The slices of each network pool.
    network_pools: Vec<Vec<Slice<'a>>>,
    /// For each row, what the node reaches of each network pool, with the pool's index. Empty if there are no network
    /// pools.
    network_reach: Vec<Vec<(usize, Reached)>>,
    known_network_pools: RefCell<FxHashMap<Vec<Reached>, Option<Rc<Pool<'a>>>>>,
    layouts: RefCell<FxHashMap<Shape, Rc<Layout<'a>>>>,
    minor_version: OnceCell<u32>,
}

impl<'a> Inventory<'a> {
    pub fn new(sources: &'a Sources<'a>) -> Self {
        let network = &sources.network_slices;
        let network_pools = by_pool((0..network.objects.len()).map(|row| network.get(row)));
        Self {
            sources,
            local_parents: sources.local_slices.objects.parents(),
            network_reach: network_reach(&network_pools, sources.nodes),
            network_pools,
            known_network_pools: RefCell::default(),
            layouts: RefCell::default(),
            minor_version: OnceCell::new(),
        }
    }

    /// The cluster's Kubernetes release. It is read only where releases differ.
    pub fn minor_version(&self) -> u32 {
        *self.minor_version.get_or_init(kubernetes_minor_version)
    }

    /// The pools that a node reaches, in the order in which they are tried: by driver and name, with pools that have
    /// binding conditions last.
    pub fn pools_on(&'a self, row: usize) -> Vec<Rc<Pool<'a>>> {
        let released = self.sources.released_claims.as_ref().map(|claims| claims.names_on(row));
        let released: Rc<[ClaimName]> = released.unwrap_or_default().into();
        let mut pools = Vec::new();
        for slices in by_pool(children(&self.local_parents, row).map(|slice| self.sources.local_slices.get(slice))) {
            let reached = slices.iter().map(|slice| Reached { slice_row: slice.row, device: None });
            pools.extend(self.pool(&slices, &Vec::from_iter(reached), true, row, &released).map(Rc::new));
        }
        for run in
            self.network_reach.get(row).into_iter().flat_map(|reach| reach.chunk_by(|left, right| left.0 == right.0))
        {
            let slices = &self.network_pools[run[0].0];
            let reached: Vec<Reached> = run.iter().map(|(_, reached)| *reached).collect();
            if !released.is_empty() {
                pools.extend(self.pool(slices, &reached, false, row, &released).map(Rc::new));
                continue;
            }
            let build = |reached: &Vec<Reached>| {
                let mut pool = self.pool(slices, reached, false, row, &released)?;
                pool.is_shared_by_nodes = true;
                Some(Rc::new(pool))
            };
            pools.extend(self.known_network_pools.borrow_mut().entry(reached).or_insert_with_key(build).clone());
        }
        pools.sort_by_key(|pool| (pool.has_binding_conditions, pool.driver, pool.name));
        pools
    }

    fn pool(
        &'a self,
        slices: &[Slice<'a>],
        reached: &[Reached],
        is_local: bool,
        node_row: usize,
        released: &Rc<[ClaimName]>,
    ) -> Option<Pool<'a>> {
        let generation = Generation::of(slices, reached, || self.minor_version())?;
        let shape = (is_local, generation.slices.iter().map(|slice| slice.shape()).collect());
        let new_layout = || {
            let has_several_sets =
                generation.slices.iter().filter(|slice| !slice.shared_counters().is_empty()).count() > 1;
            Rc::new(Layout::new(&generation.slices, has_several_sets && self.minor_version() < 35))
        };
        let layout = self.layouts.borrow_mut().entry(shape).or_insert_with(new_layout).clone();
        let sources = self.sources;
        let claim_source =
            ClaimSource { claims: Box::new(move || sources.claims(is_local)), node_row, released: released.clone() };
        Some(Pool::new(&generation, reached, layout, claim_source))
    }
}

/// Groups slices by pool. Each pool's slices stay in the order of their names.
fn by_pool<'a>(slices: impl Iterator<Item = Slice<'a>>) -> Vec<Vec<Slice<'a>>> {
    let mut slices: Vec<Slice> = slices.collect();
    let id = |slice: &Slice<'a>| (slice.driver(), slice.pool());
    slices.sort_by_key(id);
    slices.chunk_by(|left, right| id(left) == id(right)).map(<[Slice]>::to_vec).collect()
}

fn network_reach(pools: &[Vec<Slice>], nodes: &Nodes) -> Vec<Vec<(usize, Reached)>> {
    let mut by_row = vec![Vec::new(); if pools.is_empty() { 0 } else { nodes.len() }];
    let mut rows_by_name = None;
    let mut rows_by_selector = BTreeMap::new();
    let mut add = |reach: Reach, entry: (usize, Reached)| match reach {
        Reach::Node(name) => {
            let rows: &FxHashMap<&str, usize> =
                rows_by_name.get_or_insert_with(|| nodes.names().iter().map(String::as_str).zip(0..).collect());
            rows.get(name).into_iter().for_each(|&row| by_row[row].push(entry));
        }
        Reach::Selector(json) => {
            let rows = rows_by_selector.entry(json.to_string()).or_insert_with(|| {
                let selector = LazyErrorNodeSelector::deserialize(json);
                selector.map(|selector| rows_where(selector.matches(nodes).into_iter())).unwrap_or_default()
            });
            rows.iter().for_each(|&row| by_row[row as usize].push(entry));
        }
        Reach::AllNodes => by_row.iter_mut().for_each(|reached| reached.push(entry)),
        Reach::PerDevice | Reach::Nowhere => {}
    };
    for (pool, slice) in
        pools.iter().enumerate().flat_map(|(pool, slices)| slices.iter().map(move |slice| (pool, *slice)))
    {
        let entry = |device| (pool, Reached { slice_row: slice.row, device });
        match slice.reach() {
            Reach::PerDevice => slice.devices().for_each(|device| add(device.reach(), entry(Some(device.index)))),
            reach => add(reach, entry(None)),
        }
    }
    by_row
}
