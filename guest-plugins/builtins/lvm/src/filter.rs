//! Rejects the nodes that cannot hold a pod's claims. Evicting pods frees no volume, so preemption never helps.

use wasched_sdk::prelude::*;

use crate::Lvm;
use crate::account::Account;
use crate::needs::{Demand, Needs, Pin};
use crate::pool::{Key, Pool};

pub fn reject_nodes(args: &Lvm, needs: &Needs, nodes: &Nodes, verdicts: &Verdicts) {
    if needs.pins.is_empty() && needs.demands.is_empty() {
        return;
    }
    let mut passing = PassingNodes { nodes, verdicts, rows: (0..nodes.len() as u32).collect() };
    for Pin { claim, node: home_name } in &needs.pins {
        let home = nodes.named(std::slice::from_ref(home_name)).first().map(|&row| row as usize);
        passing.keep(
            "node(s) did not hold the pod's LVM volumes".to_owned(),
            |node| Some(node.row()) == home,
            |_| format!("claim {claim} is on node {home_name}"),
        );
    }
    for (pool, demand) in &needs.demands {
        if !passing.rows.is_empty() {
            let mut account = Account::read(pool, nodes, args);
            account.add_demands_on_aliases(pool, &needs.demands);
            passing.keep_with_room(pool, demand, &account);
        }
    }
}

/// The nodes that have passed so far. A node is rejected once, for the first test that it fails.
///
/// Nearly all nodes differ in their free space, so [`Verdicts::check`] could share no work between them.
struct PassingNodes<'a> {
    nodes: &'a Nodes<'a>,
    verdicts: &'a Verdicts<'a>,
    rows: Vec<u32>,
}

impl PassingNodes<'_> {
    /// Rejects the remaining nodes for which `passes` is false.
    fn keep(&mut self, reason: String, passes: impl Fn(Node) -> bool, detail: impl Fn(Node) -> String) {
        let nodes = self.nodes;
        let failed: Vec<u32> = self.rows.extract_if(.., |row| !passes(nodes.get(*row as usize))).collect();
        self.verdicts.reject(&failed, &Rejection::new(reason));
        self.verdicts.details(&failed, |row| detail(nodes.get(row)));
    }

    /// Rejects the nodes that have no valid figure under `key`.
    fn keep_with_figure(&mut self, pool: &Pool, key: &Key, figures: &[Option<i64>]) {
        self.keep(
            format!("node(s) had no valid {key} for LVM pool {}", pool.name),
            |node| figures[node.row()].is_some(),
            |node| match node.field(&key.pointer()) {
                Some(text) => format!("{key} is {text:?}, not a quantity of 0 or more"),
                None => format!("{key} is absent"),
            },
        );
    }

    /// Rejects the nodes on which the pool has too little room for `demand`.
    fn keep_with_room(&mut self, pool: &Pool, demand: &Demand, account: &Account) {
        let name = &pool.name;
        let bytes = demand.bytes;
        self.keep_with_figure(pool, &pool.free_key(), &account.published);

        let (Some(limits), Some(total_key)) = (demand.thin, pool.total_key()) else {
            let detail = |node: Node| {
                let figures = account.on(node);
                let [bytes, published, outstanding] =
                    [bytes, figures.published.unwrap_or(0), figures.outstanding].map(show);
                let mut text = format!("pool {name}: demand {bytes}, published {published}, outstanding {outstanding}");
                if let Some(total) = figures.total {
                    text += &format!(", total {}, homed {}", show(total), show(figures.homed));
                }
                text
            };
            let reason = format!("node(s) had too little free space in LVM pool {name}");
            return self.keep(reason, |node| bytes <= account.free(node), detail);
        };

        self.keep_with_figure(pool, &total_key, &account.total);
        self.keep(
            format!("node(s) had too little physical space in LVM thin pool {name}"),
            |node| account.has_percent_free(node, limits.minimum_free),
            |node| {
                let figures = account.on(node);
                let [published, total] = [figures.published, figures.total].map(|bytes| show(bytes.unwrap_or(0)));
                format!("pool {name}: published {published}, minimum {}% of {total}", limits.minimum_free)
            },
        );
        self.keep(
            format!("node(s) would overprovision LVM thin pool {name}"),
            |node| account.room(node, limits.multiplier, bytes) >= 0,
            |node| {
                let [bytes, homed, limit] =
                    [bytes, account.on(node).homed, account.limit(node, limits.multiplier)].map(show);
                format!("pool {name}: demand {bytes}, homed {homed}, limit {limit}")
            },
        );
    }
}

fn show(bytes: i64) -> String {
    support::resources::amount("ephemeral-storage", bytes)
}
