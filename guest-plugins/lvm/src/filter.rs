//! Which nodes can hold a pod's claims. Evicting pods frees no volume, so preemption cures none of these rejections.

use wasched_sdk::prelude::*;

use crate::Lvm;
use crate::account::Account;
use crate::needs::{Demand, Needs, Pin};
use crate::pool::{Key, Pool};

pub fn judge(args: &Lvm, needs: &Needs, nodes: &Nodes, verdicts: &Verdicts) {
    if needs.pins.is_empty() && needs.demands.is_empty() {
        return;
    }
    let mut sieve = Sieve { nodes, verdicts, left: (0..nodes.len() as u32).collect() };
    for Pin { claim, node } in &needs.pins {
        let home = nodes.named(std::slice::from_ref(node)).first().map(|&row| row as usize);
        sieve.keep(
            "node(s) did not hold the pod's LVM volumes".to_owned(),
            |row| Some(row) == home,
            |_| format!("claim {claim} is on node {node}"),
        );
    }
    for (pool, demand) in &needs.demands {
        if !sieve.left.is_empty() {
            let mut account = Account::read(pool, nodes, args);
            account.add_demands_under_other_names(pool, &needs.demands);
            sieve.keep_with_room(pool, demand, &account);
        }
    }
}

/// The rows that have passed so far. A row is rejected once, for the first test that it fails.
struct Sieve<'a> {
    nodes: &'a Nodes<'a>,
    verdicts: &'a Verdicts<'a>,
    left: Vec<u32>,
}

impl Sieve<'_> {
    fn keep(&mut self, reason: String, passes: impl Fn(usize) -> bool, detail: impl Fn(usize) -> String) {
        let failed: Vec<u32> = self.left.extract_if(.., |row| !passes(*row as usize)).collect();
        self.verdicts.reject(&failed, &Rejection::new(reason));
        self.verdicts.details(&failed, detail);
    }

    fn keep_publishing(&mut self, pool: &Pool, key: &Key, figures: &[Option<i64>]) {
        let nodes = self.nodes;
        self.keep(
            format!("node(s) had no valid {key} for LVM pool {}", pool.name),
            |row| figures[row].is_some(),
            |row| match nodes.field(&key.pointer()).text(row) {
                Some(text) => format!("{key} is {text:?}, not a quantity of 0 or more"),
                None => format!("{key} is absent"),
            },
        );
    }

    fn keep_with_room(&mut self, pool: &Pool, demand: &Demand, account: &Account) {
        let (name, bytes) = (&pool.name, demand.bytes);
        let published = |row: usize| account.published[row].unwrap_or(0);
        self.keep_publishing(pool, &pool.free_key(), &account.published);

        let (Some(limits), Some(total_key)) = (demand.thin, pool.total_key()) else {
            let detail = |row: usize| {
                let [bytes, published, outstanding] = [bytes, published(row), account.outstanding[row]].map(show);
                let mut text = format!("pool {name}: demand {bytes}, published {published}, outstanding {outstanding}");
                if let Some(total) = account.total[row] {
                    text += &format!(", total {}, homed {}", show(total), show(account.homed[row]));
                }
                text
            };
            let reason = format!("node(s) had too little free space in LVM pool {name}");
            return self.keep(reason, |row| bytes <= account.free(row), detail);
        };

        self.keep_publishing(pool, &total_key, &account.total);
        let total = |row: usize| account.total[row].unwrap_or(0);
        self.keep(
            format!("node(s) had too little physical space in LVM thin pool {name}"),
            |row| i128::from(published(row)) * 100 >= i128::from(total(row)) * i128::from(limits.minimum_free),
            |row| {
                let [published, total] = [published(row), total(row)].map(show);
                format!("pool {name}: published {published}, minimum {}% of {total}", limits.minimum_free)
            },
        );
        self.keep(
            format!("node(s) would overprovision LVM thin pool {name}"),
            |row| account.room(row, limits.multiplier, bytes) >= 0,
            |row| {
                let [bytes, homed, limit] =
                    [bytes, account.homed[row], account.limit(row, limits.multiplier)].map(show);
                format!("pool {name}: demand {bytes}, homed {homed}, limit {limit}")
            },
        );
    }
}

fn show(bytes: i64) -> String {
    support::resources::amount("ephemeral-storage", bytes)
}
