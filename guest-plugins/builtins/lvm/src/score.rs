//! Prefers the nodes with the most free space in the pools that the pod's new claims draw on.

use std::collections::BTreeMap;

use wasched_sdk::prelude::*;

use crate::Lvm;
use crate::account::Account;
use crate::needs::Demand;
use crate::pool::Pool;

/// With a thin pool in play, free space counts this many times as much as room for further promises.
const FREE_SPACE_WEIGHT: i64 = 5;

/// Each pool adds a node's free space as a percentage of the roomiest node's. The sums are scaled to 0 to 100.
pub fn rank(args: &Lvm, demands: &BTreeMap<Pool, Demand>, nodes: &Nodes) -> Scores {
    let weight = if demands.values().any(|demand| demand.thin.is_some()) { FREE_SPACE_WEIGHT } else { 1 };
    let mut raw = vec![0; nodes.len()];
    let mut add = |weight: i64, term: Vec<i64>| {
        for (sum, percent) in raw.iter_mut().zip(percent_of_greatest(term)) {
            *sum += weight * percent;
        }
    };
    for (pool, demand) in demands {
        let account = Account::read(pool, nodes, args);
        match demand.thin {
            None => add(weight, nodes.iter().map(|node| account.free(node).max(0)).collect()),
            Some(limits) => {
                add(weight, account.published.iter().map(|bytes| bytes.unwrap_or(0)).collect());
                add(1, nodes.iter().map(|node| account.room(node, limits.multiplier, demand.bytes).max(0)).collect());
            }
        }
    }
    percent_of_greatest(raw).into()
}

/// Scales the values, which must not be negative, so that the greatest is 100. It rounds down, and all zeros stay 0.
fn percent_of_greatest(mut values: Vec<i64>) -> Vec<i64> {
    let greatest = values.iter().copied().max().unwrap_or(0).max(1);
    if greatest <= i64::MAX / 100 {
        values.iter_mut().for_each(|value| *value = *value * 100 / greatest);
    } else {
        values.iter_mut().for_each(|value| *value = (i128::from(*value) * 100 / i128::from(greatest)) as i64);
    }
    values
}
