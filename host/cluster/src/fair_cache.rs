//! The bounded cache that holds field columns, per-node columns and derived values. All policies share its entries, and
//! no namespace can evict another's.
//!
//! An entry stays while at least one user holds it. All cluster policies count as one user, with a limit of their own.
//! Tenants share a second limit. When they exceed it, the namespace that holds the most gives up its least recently
//! used entry.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::HashMap;

/// Every write to the cluster visits all cached columns, so their number must stay small.
const MAX_ENTRIES: usize = 512;

/// A cached value that can estimate its own memory.
pub trait Measured {
    fn bytes(&self) -> usize;
}

/// Who uses the cache, and the limit that applies: that of cluster policies, or that of all tenants.
#[derive(Clone, Copy)]
pub struct CacheUser<'a> {
    /// `None` for a cluster policy.
    pub namespace: Option<&'a str>,
    pub max_bytes: usize,
}

pub struct FairCache<K, V> {
    entries: HashMap<K, Entry<V>>,
    uses: u64,
}

struct Entry<V> {
    value: V,
    /// The value's size when it was last used.
    bytes: usize,
    holds: Vec<Hold>,
}

/// One user's claim on an entry.
struct Hold {
    namespace: Option<Box<str>>,
    last_use: u64,
}

/// The totals of the entries that one user holds.
struct Usage {
    entries: usize,
    bytes: usize,
    oldest_use: u64,
}

impl<K, V> Default for FairCache<K, V> {
    fn default() -> Self {
        Self { entries: HashMap::default(), uses: 0 }
    }
}

impl<K: Clone + Eq + Hash, V: Measured> FairCache<K, V> {
    /// Passes the value under `key` to `read`, which may fill it in. If there is no such value, `empty` creates it.
    pub fn with<T>(
        &mut self,
        key: &K,
        user: CacheUser,
        empty: impl FnOnce() -> V,
        read: impl FnOnce(&mut V) -> T,
    ) -> T {
        let entry = match self.entries.get_mut(key) {
            Some(entry) => entry,
            None => self.entries.entry(key.clone()).or_insert(Entry { value: empty(), bytes: 0, holds: Vec::new() }),
        };
        self.uses += 1;
        let holds_before = entry.holds.len();
        match entry.holds.iter_mut().find(|hold| hold.namespace.as_deref() == user.namespace) {
            Some(hold) => hold.last_use = self.uses,
            None => entry.holds.push(Hold { namespace: user.namespace.map(Box::from), last_use: self.uses }),
        }
        let answer = read(&mut entry.value);
        let bytes_before = std::mem::replace(&mut entry.bytes, entry.value.bytes());
        if entry.bytes > bytes_before || entry.holds.len() > holds_before {
            self.trim(user);
        }
        answer
    }

    /// Passes every value to `keep`, which may change it, and drops those for which `keep` returns false.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, &mut V) -> bool) {
        self.entries.retain(|key, entry| keep(key, &mut entry.value));
    }

    /// Evicts entries until the user's side of the cache, cluster policies or tenants, is within its limits.
    fn trim(&mut self, user: CacheUser) {
        let is_on_side = |hold: &Hold| hold.namespace.is_some() == user.namespace.is_some();
        loop {
            let held = || self.entries.values().filter(|entry| entry.holds.iter().any(is_on_side));
            let has_too_many = held().count() > MAX_ENTRIES;
            if !has_too_many && held().map(|entry| entry.bytes).sum::<usize>() <= user.max_bytes {
                return;
            }
            let mut by_user = BTreeMap::new();
            for entry in held() {
                for hold in entry.holds.iter().filter(|hold| is_on_side(hold)) {
                    let nothing = Usage { entries: 0, bytes: 0, oldest_use: u64::MAX };
                    let usage = by_user.entry(&hold.namespace).or_insert(nothing);
                    usage.entries += 1;
                    usage.bytes += entry.bytes;
                    usage.oldest_use = usage.oldest_use.min(hold.last_use);
                }
            }
            let amount = |usage: &Usage| if has_too_many { usage.entries } else { usage.bytes };
            let Some(largest_user) = by_user.into_values().max_by_key(amount) else { return };
            self.entries.retain(|_, entry| {
                entry.holds.retain(|hold| hold.last_use != largest_user.oldest_use);
                !entry.holds.is_empty()
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Measured for usize {
        fn bytes(&self) -> usize {
            *self
        }
    }

    /// Reads a value of this many `bytes`, and returns whether it was cached.
    fn read(cache: &mut FairCache<usize, usize>, namespace: Option<&str>, key: usize, bytes: usize) -> bool {
        let user = CacheUser { namespace, max_bytes: 100_000 };
        cache.with(&key, user, || 0, |value| std::mem::replace(value, bytes) > 0)
    }

    #[test]
    fn a_namespace_that_reads_too_many_or_too_large_columns_loses_only_its_own() {
        for bytes in [1, 9000] {
            let mut cache = FairCache::default();
            // The greedy namespace is the first to read what the others rely on.
            read(&mut cache, Some("greedy"), 0, 100);
            read(&mut cache, Some("modest"), 0, 100);
            (1..MAX_ENTRIES).for_each(|key| assert!(!read(&mut cache, None, key, 100)));
            (1000..2000).for_each(|key| assert!(!read(&mut cache, Some("greedy"), key, bytes)));

            assert!(read(&mut cache, Some("modest"), 0, 100));
            assert!((1..MAX_ENTRIES).all(|key| read(&mut cache, None, key, 100)));
            assert!(read(&mut cache, Some("greedy"), 1999, bytes));
            assert!(!read(&mut cache, Some("greedy"), 1000, bytes));
        }
    }
}
