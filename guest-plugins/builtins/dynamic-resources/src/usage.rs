//! Reads the allocated claims, and works out which devices and counters of a pool they use.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::de::IgnoredAny;
use wasched_sdk::Objects;

use crate::amount::Amount;
use crate::columns::{ByElement, Parsed, children};
use crate::layout::Layout;

/// The namespace and name of a claim.
pub type ClaimName = (String, String);

/// Allocated claims, read a field at a time.
pub struct AllocatedClaims {
    objects: Objects,
    /// If the claims were looked up by node, the row of each claim's node.
    node_rows: Option<Vec<u32>>,
    /// Otherwise, the claims that use each pool, by the pool's name.
    by_pool: OnceCell<FxHashMap<String, Vec<usize>>>,
    namespace: Parsed<String>,
    name: Parsed<String>,
    drivers: ByElement<String>,
    pools: ByElement<String>,
    devices: ByElement<String>,
    is_admin: ByElement<bool>,
    share_ids: ByElement<IgnoredAny>,
    consumed: ByElement<BTreeMap<String, Amount>>,
}

/// What is left of a pool.
pub struct Usage<'a> {
    /// By position in the pool's layout.
    pub devices: Vec<Use<'a>>,
    /// What is left of each of the layout's `counters`. An overdrawn counter is negative.
    pub counters_left: Vec<Amount>,
}

/// How other claims use one device.
#[derive(Clone, Default)]
pub enum Use<'a> {
    #[default]
    Free,
    /// The capacities that each share consumes.
    Shared(Vec<&'a BTreeMap<String, Amount>>),
    Taken,
}

impl Use<'_> {
    pub fn consumed(&self, capacity: &str) -> Amount {
        let Self::Shared(shares) = self else { return Amount(0) };
        Amount(shares.iter().filter_map(|share| share.get(capacity)).map(|amount| amount.0.max(0)).sum())
    }
}

impl AllocatedClaims {
    pub fn new(objects: Objects, is_by_node: bool) -> Self {
        fn of_results<T: serde::de::DeserializeOwned>(field: &str) -> ByElement<T> {
            Parsed::at(["/status/allocation/devices/results/*/", field].concat())
        }
        Self {
            node_rows: is_by_node.then(|| objects.parents()),
            objects,
            by_pool: OnceCell::new(),
            namespace: Parsed::at("/metadata/namespace"),
            name: Parsed::at("/metadata/name"),
            drivers: of_results("driver"),
            pools: of_results("pool"),
            devices: of_results("device"),
            is_admin: of_results("adminAccess"),
            share_ids: of_results("shareID"),
            consumed: of_results("consumedCapacity"),
        }
    }

    /// The names of the claims that were found for the node in this row.
    pub fn names_on(&self, node_row: usize) -> Vec<ClaimName> {
        children(self.node_rows.as_deref().unwrap_or_default(), node_row).map(|claim| self.name_of(claim)).collect()
    }

    /// The usage of a pool that the node in this row reaches, as if the `released` claims held nothing.
    pub fn usage(
        &self,
        driver: &str,
        pool: &str,
        layout: &Layout,
        node_row: usize,
        released: &[ClaimName],
    ) -> Usage<'_> {
        static NOTHING: BTreeMap<String, Amount> = BTreeMap::new();
        let objects = &self.objects;
        let mut devices = vec![Use::Free; layout.consumption.len()];
        for claim in self.claims_of(pool, node_row) {
            if !released.is_empty() && released.contains(&self.name_of(claim)) {
                continue;
            }
            for (result, device) in self.devices.of(objects, claim).into_iter().flatten().enumerate() {
                let is = |column: &ByElement<String>, wanted| {
                    column.element(objects, claim, result).is_some_and(|text| text == wanted)
                };
                let is_admin = self.is_admin.element(objects, claim, result) == Some(&true);
                let position = device.as_deref().and_then(|name| layout.positions.get(name));
                let Some(&position) =
                    position.filter(|_| !is_admin && is(&self.pools, pool) && is(&self.drivers, driver))
                else {
                    continue;
                };
                let share = self.share_ids.element(objects, claim, result);
                let share = share.map(|_| self.consumed.element(objects, claim, result).unwrap_or(&NOTHING));
                match (&mut devices[position], share) {
                    (Use::Shared(shares), Some(share)) => shares.push(share),
                    (free @ Use::Free, Some(share)) => *free = Use::Shared(vec![share]),
                    (other, _) => *other = Use::Taken,
                }
            }
        }
        let mut counters_left = layout.counters.clone();
        let in_use = devices.iter().zip(&layout.consumption).filter(|(device, _)| !matches!(device, Use::Free));
        for &(counter, amount) in in_use.flat_map(|(_, consumption)| consumption) {
            counters_left[counter].0 -= amount.0;
        }
        Usage { devices, counters_left }
    }

    /// The claims that may hold a device of a pool with this name.
    fn claims_of(&self, pool: &str, node_row: usize) -> Vec<usize> {
        if let Some(node_rows) = &self.node_rows {
            return children(node_rows, node_row).collect();
        }
        let by_pool = self.by_pool.get_or_init(|| {
            let mut by_pool = FxHashMap::<String, Vec<usize>>::default();
            for claim in 0..self.objects.len() {
                for name in self.pools.of(&self.objects, claim).into_iter().flatten().flatten() {
                    let claims = by_pool.entry(name.clone()).or_default();
                    claims.extend((claims.last() != Some(&claim)).then_some(claim));
                }
            }
            by_pool
        });
        by_pool.get(pool).cloned().unwrap_or_default()
    }

    fn name_of(&self, claim: usize) -> ClaimName {
        let text = |column: &Parsed<String>| column.of(&self.objects, claim).cloned().unwrap_or_default();
        (text(&self.namespace), text(&self.name))
    }
}
