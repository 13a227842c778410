//! Records a TopoLVM pool's published free space and size in two annotations of each pod that is placed on it.
//!
//! Nothing says whether a node's published figure includes a volume yet. If the figure still equals the one that a
//! resident recorded, the agent may have been silent ever since. The recorded size then limits all homed claims
//! together. That limit is also right if the figure has returned to its old value because another volume was deleted.

use wasched_sdk::prelude::*;
use wasched_sdk::reached;

use crate::pool::{Key, Pool};

/// A record expires this long after its pod has started. Extending a volume group by just the promised space also
/// restores the old figure, and would otherwise hide the new space for ever.
const LIFETIME_SECONDS: i64 = 24 * 60 * 60;
/// Leaves room for the rest of an annotation's name, which has at most 63 characters.
const MAX_POOL_NAME_BYTES: usize = 40;

/// The annotation keys of one pool's records. The chart lets only a scheduler write keys that start with
/// `wasched.io/selected-`.
pub struct Records {
    published: String,
    size: String,
}

impl Records {
    pub fn of(pool: &Pool) -> Self {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
        let fits = pool.name.len() <= MAX_POOL_NAME_BYTES && pool.name.chars().all(is_plain);
        let name = if fits { pool.name.clone() } else { format!("{:016x}", fingerprint(&pool.name)) };
        Self { published: format!("wasched.io/selected-{name}-free"), size: format!("wasched.io/selected-{name}-size") }
    }

    /// For each node, the greatest pool size among the unexpired records whose free space equals `published`.
    pub fn sizes_while_unchanged(&self, nodes: &Nodes, published: &[Option<i64>]) -> Vec<Option<i64>> {
        let mut sizes = vec![None; nodes.len()];
        let pods = self.pods_on(nodes);
        let hosts = pods.parents();
        let recorded = pods.quantity(&pointer(&self.published));
        let is_unchanged = recorded.iter().zip(&hosts).map(|(figure, &host)| *figure == published[host as usize]);
        let rows = support::rows::rows_where(is_unchanged);
        if rows.is_empty() {
            return sizes;
        }
        let pods = pods.select(&rows);
        let starts = pods.timestamp("/status/startTime");
        for ((row, size), start) in rows.into_iter().zip(pods.quantity(&pointer(&self.size))).zip(starts) {
            if !start.is_some_and(|start| reached(start.saturating_add(LIFETIME_SECONDS))) {
                let host = hosts[row as usize] as usize;
                sizes[host] = sizes[host].max(size.filter(|&bytes| bytes >= 0));
            }
        }
        sizes
    }

    /// Annotates the pod. `size` is too small while a volume counts twice, so a resident's greater size takes its
    /// place.
    pub fn write(&self, chosen: &Nodes, published: i64, size: i64, effects: &Effects) {
        let earlier = self.pods_on(chosen).quantity(&pointer(&self.size));
        let size = earlier.into_iter().flatten().fold(size, i64::max);
        effects.annotate_pod(&self.published, &published.to_string());
        effects.annotate_pod(&self.size, &size.to_string());
    }

    fn pods_on(&self, nodes: &Nodes) -> Objects {
        let query = PodQuery::new(&[]);
        query.with_annotation(&self.published, true);
        nodes.residents(&query)
    }
}

fn pointer(annotation: &str) -> String {
    Key::Annotation(annotation.to_owned()).pointer()
}

/// Hashes with FNV-1a. The result is part of an annotation's key, so it must be the same in every release.
fn fingerprint(name: &str) -> u64 {
    name.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}
