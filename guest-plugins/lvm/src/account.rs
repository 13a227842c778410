//! One pool on each node: what the node publishes, and what has been promised out of it.

use wasched_sdk::prelude::*;
use wasched_sdk::{Column, reached};

use crate::needs::{CLAIM, CLASS_NAME, sizes};
use crate::pool::{CLASS, Class, Kind, Pool};
use crate::{Lvm, home};

/// Columns of bytes, by row of the nodes that it was read for.
pub struct Account {
    pub published: Vec<Option<i64>>,
    pub total: Vec<Option<i64>>,
    /// The claims whose home is the node. Summed only if some node publishes a total to hold it against.
    pub homed: Vec<i64>,
    /// Those of them that `published` may not show yet.
    pub outstanding: Vec<i64>,
}

impl Account {
    pub fn read(pool: &Pool, nodes: &Nodes, args: &Lvm) -> Self {
        let published = pool.free_key().bytes(nodes);
        let total = pool.total_key().map_or_else(|| vec![None; nodes.len()], |key| key.bytes(nodes));
        let mut homed = Tally::new(nodes);
        let mut outstanding = Tally::new(nodes);
        if published.iter().any(Option::is_some) {
            let needs_homed = total.iter().any(Option::is_some);
            let classes = Class::read(&Objects::list(CLASS, None, &[]), args);
            for class in classes.iter().flatten().filter(|class| class.pool == *pool) {
                let claims = Objects::find(CLAIM, CLASS_NAME, &class.name);
                match pool.kind {
                    Kind::TopoLvm { provisioner } => {
                        let fresh = claims.select(&unsettled(&home::volumes_of(&claims), args.settle_seconds));
                        outstanding.add(&home::topolvm_positions(&fresh, provisioner), &sizes(&fresh));
                    }
                    Kind::Thick | Kind::Thin => {
                        let (mounted, unmounted) = home::mounted_positions(&home::volumes_of(&claims));
                        if needs_homed {
                            homed.add(&mounted, &sizes(&claims));
                        }
                        let unmounted = claims.select(&unmounted);
                        let (homes, sizes) = (home::promised_positions(&unmounted), sizes(&unmounted));
                        homed.add(&homes, &sizes);
                        // A thin volume takes physical space as it is written, not when it is made.
                        if pool.kind == Kind::Thick {
                            outstanding.add(&homes, &sizes);
                        }
                    }
                }
            }
        }
        Self { published, total, homed: homed.by_row(nodes), outstanding: outstanding.by_row(nodes) }
    }

    /// The space that a new volume can count on, in a pool that is not thin.
    #[inline]
    pub fn free(&self, row: usize) -> i64 {
        let unpromised = self.published[row].unwrap_or(0) - self.outstanding[row];
        self.total[row].map_or(unpromised, |total| unpromised.min(total - self.homed[row])).max(0)
    }

    /// The most that a thin pool may promise.
    #[inline]
    pub fn limit(&self, row: usize, multiplier: i64) -> i64 {
        self.total[row].unwrap_or(0).saturating_mul(multiplier)
    }

    /// What a thin pool could still promise after `demand`; negative if the demand is too much.
    #[inline]
    pub fn room(&self, row: usize, multiplier: i64, demand: i64) -> i64 {
        (self.limit(row, multiplier) - self.homed[row]).saturating_sub(demand)
    }
}

/// Bytes by position in the cluster.
struct Tally(Vec<i64>);

impl Tally {
    fn new(nodes: &Nodes) -> Self {
        Self(vec![0; nodes.positions().iter().max().map_or(0, |&last| last as usize + 1)])
    }

    fn add(&mut self, homes: &[Option<u32>], sizes: &Column<i64>) {
        for (home, &size) in homes.iter().zip(sizes.iter()) {
            if let Some(sum) = home.and_then(|position| self.0.get_mut(position as usize)) {
                *sum = sum.saturating_add(size);
            }
        }
    }

    fn by_row(&self, nodes: &Nodes) -> Vec<i64> {
        nodes.positions().iter().map(|&position| self.0[position as usize]).collect()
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

/// The earliest of these times that is less than `settle` seconds ago.
///
/// It takes a few questions to the clock, not one per volume. The moment when that volume settles is among them, so
/// the host asks again then.
fn oldest_unsettled(created: &[Option<i64>], settle: i64) -> Option<i64> {
    let newest = created.iter().flatten().copied().max().filter(|newest| !reached(newest + settle))?;
    // Unless clocks disagree the newest volume is not from the future, which leaves few in doubt.
    let settled_up_to = if reached(newest) { newest - settle } else { i64::MIN };
    let mut doubtful: Vec<i64> = created.iter().flatten().copied().filter(|&time| time > settled_up_to).collect();
    doubtful.sort_unstable();
    doubtful.get(doubtful.partition_point(|time| reached(time + settle))).copied()
}
