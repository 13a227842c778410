//! The account of one pool on each node: the free space that the node publishes, and the space promised to claims.
//!
//! A claim's *home* is the node that holds its space or has been promised for it; see [`crate::home`]. The account is
//! summed from claims, volumes and pods on every call. While a claim passes from one stage to the next it may count
//! twice, which at worst delays a pod.

use std::collections::BTreeMap;

use wasched_sdk::prelude::*;
use wasched_sdk::reached;

use crate::needs::{CLAIM, CLASS_NAME, Demand};
use crate::pool::{CLASS, Class, Kind, Pool};
use crate::record::Records;
use crate::{Lvm, home, size};

/// One pool's figures in bytes. Each column has an entry for each of the nodes that the account was read for.
pub struct Account {
    /// The free space that the node's agent reports.
    pub published: Vec<Option<i64>>,
    /// The pool's size: as the node publishes it, or for TopoLVM as residents have recorded it.
    pub total: Vec<Option<i64>>,
    /// The size of the claims whose home is the node, plus its retained volumes. It is summed only if some node has a
    /// `total` to compare it with.
    pub homed: Vec<i64>,
    /// The space that `published` may not show yet: claims that are being provisioned or resized.
    pub outstanding: Vec<i64>,
    /// The pool's own name and its aliases. Each has a flag per node that says whether the name means this pool there.
    names: BTreeMap<Pool, Vec<bool>>,
}

impl Account {
    pub fn read(pool: &Pool, nodes: &Nodes, args: &Lvm) -> Self {
        Self::sum(pool, nodes, args, false)
    }

    /// As [`read`](Self::read), but sums `homed` even if no node has a total.
    pub fn read_with_homed(pool: &Pool, nodes: &Nodes, args: &Lvm) -> Self {
        Self::sum(pool, nodes, args, true)
    }

    fn sum(pool: &Pool, nodes: &Nodes, args: &Lvm, is_homed_wanted: bool) -> Self {
        let mut account = Self {
            published: pool.free_key().bytes(nodes),
            total: pool.total_key().map_or_else(|| vec![None; nodes.len()], |key| key.bytes(nodes)),
            homed: vec![0; nodes.len()],
            outstanding: vec![0; nodes.len()],
            names: BTreeMap::from([(pool.clone(), vec![true; nodes.len()])]),
        };
        if account.published.iter().all(Option::is_none) {
            return account;
        }
        let classes = Class::read(&Objects::list(CLASS, None, &[]), args);
        if let Kind::TopoLvm { .. } = pool.kind {
            account.find_aliases(pool, classes.iter().flatten(), nodes);
            account.read_recorded_sizes(nodes);
        }
        let needs_homed = is_homed_wanted || account.total.iter().any(Option::is_some);
        for class in classes.iter().flatten() {
            if let Some(rows) = account.names.get(&class.pool) {
                let (homed, outstanding) = tally_claims(class, nodes, args, needs_homed);
                homed.add_to(&mut account.homed, nodes, rows);
                outstanding.add_to(&mut account.outstanding, nodes, rows);
            }
        }
        account
    }

    /// TopoLVM publishes its default device class twice, as `00default` and by name, and does not say by which name.
    /// The two figures are written together, so any class with the same figure on a node may be the default there.
    fn find_aliases<'a>(&mut self, pool: &Pool, classes: impl Iterator<Item = &'a Class>, nodes: &Nodes) {
        for other in classes.map(|class| &class.pool) {
            if other.kind == pool.kind && other.is_default() != pool.is_default() && !self.names.contains_key(other) {
                let figures = other.free_key().bytes(nodes);
                let rows = Vec::from_iter(figures.iter().zip(&self.published).map(|(its, own)| its == own));
                self.names.extend(rows.contains(&true).then(|| (other.clone(), rows)));
            }
        }
    }

    fn read_recorded_sizes(&mut self, nodes: &Nodes) {
        for (name, rows) in &self.names {
            let sizes = Records::of(name).sizes_while_unchanged(nodes, &self.published);
            for row in (0..rows.len()).filter(|&row| rows[row]) {
                self.total[row] = self.total[row].max(sizes[row]);
            }
        }
    }

    /// Counts the space that the same pod needs under the pool's aliases as already promised.
    pub fn add_demands_on_aliases(&mut self, pool: &Pool, demands: &BTreeMap<Pool, Demand>) {
        for (name, demand) in demands.iter().filter(|(name, _)| *name != pool) {
            let Some(rows) = self.names.get(name) else { continue };
            for row in (0..rows.len()).filter(|&row| rows[row]) {
                self.outstanding[row] = self.outstanding[row].saturating_add(demand.bytes);
                self.homed[row] = self.homed[row].saturating_add(demand.bytes);
            }
        }
    }

    /// The space that a new volume can count on, in a pool that is not thin; negative if too much is promised.
    #[inline]
    pub fn free(&self, node: Node) -> i64 {
        let row = node.row();
        let unpromised = self.published[row].unwrap_or(0) - self.outstanding[row];
        self.total[row].map_or(unpromised, |total| unpromised.min(total - self.homed[row]))
    }

    /// Whether at least this share of a thin pool's physical space is free.
    #[inline]
    pub fn has_percent_free(&self, node: Node, percent: i64) -> bool {
        let published = self.published[node.row()].unwrap_or(0);
        let total = self.total[node.row()].unwrap_or(0);
        i128::from(published) * 100 >= i128::from(total) * i128::from(percent)
    }

    /// The most that a thin pool may promise.
    #[inline]
    pub fn limit(&self, node: Node, multiplier: i64) -> i64 {
        self.total[node.row()].unwrap_or(0).saturating_mul(multiplier)
    }

    /// What a thin pool could still promise after `demand`; negative if the demand is too much.
    #[inline]
    pub fn room(&self, node: Node, multiplier: i64, demand: i64) -> i64 {
        (self.limit(node, multiplier) - self.homed[node.row()]).saturating_sub(demand)
    }

    /// Copies out one node's figures.
    pub fn on(&self, node: Node) -> Figures {
        let row = node.row();
        Figures {
            published: self.published[row],
            total: self.total[row],
            homed: self.homed[row],
            outstanding: self.outstanding[row],
        }
    }
}

/// One node's row of an [`Account`].
pub struct Figures {
    pub published: Option<i64>,
    pub total: Option<i64>,
    pub homed: i64,
    pub outstanding: i64,
}

/// Sums one class's claims by node, and returns the tallies for `homed` and `outstanding`. The first is complete only
/// with `needs_homed`.
fn tally_claims(class: &Class, nodes: &Nodes, args: &Lvm, needs_homed: bool) -> (Tally, Tally) {
    let mut homed = Tally::new(nodes);
    let mut outstanding = Tally::new(nodes);
    let claims = Objects::find(CLAIM, CLASS_NAME, &class.name);
    let volumes = home::volumes_of(&claims);
    let sizes = |claims: &Objects| size::of_claims(claims, class, args);
    if let Kind::TopoLvm { provisioner } = class.pool.kind {
        let homes = |claims: &Objects| home::topolvm_positions(claims, provisioner);
        let mut fresh_rows = unsettled(&volumes, args.settle_seconds);
        let fresh = claims.select(&fresh_rows);
        outstanding.add(homes(&fresh), sizes(&fresh));
        let (growing, mut growth) = size::pending_growth(&claims, &volumes);
        if !growing.is_empty() {
            // A fresh claim has been counted at its new size.
            fresh_rows.sort_unstable();
            for (row, growth) in growing.iter().zip(&mut growth) {
                if fresh_rows.binary_search(row).is_ok() {
                    *growth = 0;
                }
            }
            outstanding.add(homes(&claims.select(&growing)), growth);
        }
        if needs_homed {
            homed.add(homes(&claims), sizes(&claims));
        }
        return (homed, outstanding);
    }

    let (mounted, unmounted) = home::mounted_positions(&volumes);
    if needs_homed {
        homed.add(mounted.iter().copied(), sizes(&claims));
        for retained in home::volumes_without_claim(&class.name) {
            homed.add(home::mounted_positions(&retained).0, size::of_volumes(&retained));
        }
    }
    let unmounted = claims.select(&unmounted);
    let promised = home::promised_positions(&unmounted);
    let promised_sizes = sizes(&unmounted);
    // A thin volume takes physical space as it is written, not when it is made.
    if class.pool.kind == Kind::Thick {
        outstanding.add(promised.iter().copied(), promised_sizes.iter().copied());
        let (growing, growth) = size::pending_growth(&claims, &volumes);
        outstanding.add(growing.into_iter().map(|row| mounted[row as usize]), growth);
    }
    homed.add(promised, promised_sizes);
    (homed, outstanding)
}

/// A sum of bytes for each node, indexed by the node's position in the cluster.
struct Tally(Vec<i64>);

impl Tally {
    fn new(nodes: &Nodes) -> Self {
        Self(vec![0; nodes.positions().iter().max().map_or(0, |&last| last as usize + 1)])
    }

    fn add(&mut self, homes: impl IntoIterator<Item = Option<u32>>, sizes: impl IntoIterator<Item = i64>) {
        for (home, size) in homes.into_iter().zip(sizes) {
            if let Some(sum) = home.and_then(|position| self.0.get_mut(position as usize)) {
                *sum = sum.saturating_add(size);
            }
        }
    }

    /// Adds each node's sum to its entry in `column`, on the rows that are `wanted`.
    fn add_to(&self, column: &mut [i64], nodes: &Nodes, wanted: &[bool]) {
        for ((sum, &position), _) in column.iter_mut().zip(nodes.positions()).zip(wanted).filter(|(_, wanted)| **wanted)
        {
            *sum = sum.saturating_add(self.0[position as usize]);
        }
    }
}

/// The rows whose volume does not exist yet, or is younger than `settle_seconds`.
fn unsettled(volumes: &Objects, settle_seconds: u32) -> Vec<u32> {
    let created = volumes.timestamp("/metadata/creationTimestamp");
    let mut rows = home::rows_without(&created);
    // A volume without a date comes from a manifest that was written by hand, and is taken to be old.
    let mut exists = volumes.select(&rows).exists().into_iter();
    rows.retain(|_| exists.next() == Some(false));
    if let Some(since) = oldest_unsettled(&created, i64::from(settle_seconds)) {
        rows.extend((0..).zip(&created).filter(|(_, created)| **created >= Some(since)).map(|(row, _)| row));
    }
    rows
}

/// Returns the earliest creation time that is less than `settle` seconds ago.
///
/// A binary search calls `reached` a few times, and not once per volume. One of those calls names the moment at which
/// that volume settles, so the host calls the plugin again then.
fn oldest_unsettled(created: &[Option<i64>], settle: i64) -> Option<i64> {
    let newest = created.iter().flatten().copied().max().filter(|newest| !reached(newest + settle))?;
    // Unless clocks disagree, the newest volume is not from the future, so volumes `settle` seconds older have settled.
    let settled_up_to = if reached(newest) { newest - settle } else { i64::MIN };
    let mut recent: Vec<i64> = created.iter().flatten().copied().filter(|&time| time > settled_up_to).collect();
    recent.sort_unstable();
    recent.get(recent.partition_point(|time| reached(time + settle))).copied()
}
