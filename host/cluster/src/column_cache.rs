//! A bounded cache of columns that all policies share, and that no namespace can empty for another.
//!
//! A column stays for as long as one of its users holds it. Cluster policies count as one user, with a limit of their
//! own. Tenants together have a second limit, and beyond it the namespace that holds the most lets go first.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::HashMap;

/// Every write to the cluster goes through all columns, so there cannot be many.
const MAX_COLUMNS: usize = 512;

/// A column that knows roughly how much memory it takes up.
pub trait Measured {
    fn bytes(&self) -> usize;
}

/// Who reads a column, and how much its side of the cache may hold.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    /// `None` for a cluster policy.
    pub namespace: Option<&'a str>,
    pub max_bytes: usize,
}

pub struct ColumnCache<K, C> {
    entries: HashMap<K, Entry<C>>,
    uses: u64,
}

struct Entry<C> {
    column: C,
    /// As of its last use.
    bytes: usize,
    holds: Vec<Hold>,
}

struct Hold {
    namespace: Option<Box<str>>,
    last_use: u64,
}

/// What one user holds.
struct Holdings {
    columns: usize,
    bytes: usize,
    oldest_use: u64,
}

impl<K, C> Default for ColumnCache<K, C> {
    fn default() -> Self {
        Self { entries: HashMap::default(), uses: 0 }
    }
}

impl<K: Clone + Eq + Hash, C: Measured> ColumnCache<K, C> {
    /// Lends a column to `read`, which may fill it. A column that is not there starts as `empty` makes it.
    pub fn with<T>(&mut self, key: &K, reader: Reader, empty: impl FnOnce() -> C, read: impl FnOnce(&mut C) -> T) -> T {
        let entry = match self.entries.get_mut(key) {
            Some(entry) => entry,
            None => self.entries.entry(key.clone()).or_insert(Entry { column: empty(), bytes: 0, holds: Vec::new() }),
        };
        self.uses += 1;
        let holds_before = entry.holds.len();
        match entry.holds.iter_mut().find(|hold| hold.namespace.as_deref() == reader.namespace) {
            Some(hold) => hold.last_use = self.uses,
            None => entry.holds.push(Hold { namespace: reader.namespace.map(Box::from), last_use: self.uses }),
        }
        let answer = read(&mut entry.column);
        let bytes_before = std::mem::replace(&mut entry.bytes, entry.column.bytes());
        if entry.bytes > bytes_before || entry.holds.len() > holds_before {
            self.trim(reader);
        }
        answer
    }

    /// Shows every column to `keep`, which may change it, and drops those for which that returns false.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, &mut C) -> bool) {
        self.entries.retain(|key, entry| keep(key, &mut entry.column));
    }

    /// Brings the reader's side of the cache within its limits.
    fn trim(&mut self, reader: Reader) {
        let is_on_side = |hold: &Hold| hold.namespace.is_some() == reader.namespace.is_some();
        loop {
            let held = || self.entries.values().filter(|entry| entry.holds.iter().any(is_on_side));
            let has_too_many = held().count() > MAX_COLUMNS;
            if !has_too_many && held().map(|entry| entry.bytes).sum::<usize>() <= reader.max_bytes {
                return;
            }
            let mut by_user = BTreeMap::new();
            for entry in held() {
                for hold in entry.holds.iter().filter(|hold| is_on_side(hold)) {
                    let nothing = Holdings { columns: 0, bytes: 0, oldest_use: u64::MAX };
                    let holdings = by_user.entry(&hold.namespace).or_insert(nothing);
                    holdings.columns += 1;
                    holdings.bytes += entry.bytes;
                    holdings.oldest_use = holdings.oldest_use.min(hold.last_use);
                }
            }
            let amount = |holdings: &Holdings| if has_too_many { holdings.columns } else { holdings.bytes };
            let Some(greediest) = by_user.into_values().max_by_key(amount) else { return };
            self.entries.retain(|_, entry| {
                entry.holds.retain(|hold| hold.last_use != greediest.oldest_use);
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

    /// Reads a column of `bytes`, and returns whether it was cached.
    fn read(cache: &mut ColumnCache<usize, usize>, namespace: Option<&str>, key: usize, bytes: usize) -> bool {
        let reader = Reader { namespace, max_bytes: 100_000 };
        cache.with(&key, reader, || 0, |column| std::mem::replace(column, bytes) > 0)
    }

    #[test]
    fn a_namespace_that_reads_too_many_or_too_large_columns_loses_only_its_own() {
        for bytes in [1, 9000] {
            let mut cache = ColumnCache::default();
            // The greedy namespace is the first to read what the others rely on.
            read(&mut cache, Some("greedy"), 0, 100);
            read(&mut cache, Some("modest"), 0, 100);
            (1..MAX_COLUMNS).for_each(|key| assert!(!read(&mut cache, None, key, 100)));
            (1000..2000).for_each(|key| assert!(!read(&mut cache, Some("greedy"), key, bytes)));

            assert!(read(&mut cache, Some("modest"), 0, 100));
            assert!((1..MAX_COLUMNS).all(|key| read(&mut cache, None, key, 100)));
            assert!(read(&mut cache, Some("greedy"), 1999, bytes));
            assert!(!read(&mut cache, Some("greedy"), 1000, bytes));
        }
    }
}
