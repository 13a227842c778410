//! Finds what was kept for earlier pods that would have been told the same as this one.
//!
//! A plugin is deterministic, so the answers to its first questions about a pod decide which it asks next. The memo is
//! the tree of those questions: finding an entry costs one hash for each question that the plugin would have asked.

use foldhash::HashMap;
use siphasher::sip128::{Hasher128, SipHasher13};
use wasched_cluster::{Object, PodRead};

/// What a plugin asks next may also depend on the cluster, which forks the tree. Every fork is tried, so few are kept.
const MAX_FORKS: usize = 4;
/// Entries for the same pods differ in the batch that they were asked about.
const MAX_VARIANTS: usize = 8;
/// What an entry's place in the tree takes up, roughly.
const PLACE_BYTES: usize = 512;

/// What the memo needs to know of an entry.
pub trait MemoEntry {
    fn bytes(&self) -> usize;
    /// A number that rises with every use of any entry.
    fn last_use(&self) -> u64;
}

pub struct Memo<E> {
    root: Branch<E>,
    /// Answers are compared by a 128-bit hash. Its key is secret, so that nobody can craft pods that collide.
    hasher: SipHasher13,
    /// At least what the entries take up.
    bytes: usize,
}

struct Branch<E> {
    entries: Vec<E>,
    /// Newest first.
    forks: Vec<(PodRead, HashMap<u128, Branch<E>>)>,
}

impl<E> Default for Branch<E> {
    fn default() -> Self {
        Self { entries: Vec::new(), forks: Vec::new() }
    }
}

impl<E> Default for Memo<E> {
    fn default() -> Self {
        use std::hash::{BuildHasher, RandomState};
        let secret = RandomState::new();
        Self {
            root: Branch::default(),
            hasher: SipHasher13::new_with_keys(secret.hash_one(0), secret.hash_one(1)),
            bytes: 0,
        }
    }
}

impl<E: MemoEntry> Memo<E> {
    /// An acceptable entry whose questions `pod` answers alike, as a list and an index so that it can be removed.
    pub fn find(&mut self, pod: &Object, accept: impl Fn(&E) -> bool) -> Option<(&mut Vec<E>, usize)> {
        self.root.find(&|read| fingerprint(self.hasher, read, pod), &accept)
    }

    /// Keeps `entry` for the pods that answer `reads` as `pod` does.
    pub fn insert(&mut self, pod: &Object, reads: &[PodRead], entry: E, max_bytes: usize) {
        self.grew(entry.bytes() + PLACE_BYTES, max_bytes);
        let branch = reads.iter().fold(&mut self.root, |branch, read| {
            let fork = branch.forks.iter().position(|(known, _)| known == read).unwrap_or_else(|| {
                branch.forks.truncate(MAX_FORKS - 1);
                branch.forks.insert(0, (read.clone(), HashMap::default()));
                0
            });
            branch.forks[fork].1.entry(fingerprint(self.hasher, read, pod)).or_default()
        });
        if branch.entries.len() == MAX_VARIANTS {
            branch.entries.sort_unstable_by_key(|entry| std::cmp::Reverse(entry.last_use()));
            branch.entries.pop();
        }
        branch.entries.push(entry);
    }

    /// Counts more memory. Beyond `max_bytes`, the entries that were used last are kept, up to three quarters of that.
    fn grew(&mut self, bytes: usize, max_bytes: usize) {
        if self.bytes + bytes > max_bytes {
            let mut entries = Vec::new();
            self.root.visit(&mut |entry| entries.push((entry.last_use(), entry.bytes() + PLACE_BYTES)));
            entries.sort_unstable_by(|left, right| right.cmp(left));
            let mut oldest_kept = u64::MAX;
            self.bytes = 0;
            for (last_use, bytes) in entries {
                if self.bytes + bytes > max_bytes / 4 * 3 {
                    break;
                }
                self.bytes += bytes;
                oldest_kept = last_use;
            }
            self.root.prune(oldest_kept);
        }
        self.bytes += bytes;
    }
}

impl<E: MemoEntry> Branch<E> {
    fn find(
        &mut self,
        answer: &impl Fn(&PodRead) -> u128,
        accept: &impl Fn(&E) -> bool,
    ) -> Option<(&mut Vec<E>, usize)> {
        match self.entries.iter().position(accept) {
            Some(index) => Some((&mut self.entries, index)),
            None => {
                self.forks.iter_mut().find_map(|(read, branches)| branches.get_mut(&answer(read))?.find(answer, accept))
            }
        }
    }

    fn visit(&self, each: &mut impl FnMut(&E)) {
        self.entries.iter().for_each(&mut *each);
        self.forks.iter().flat_map(|(_, branches)| branches.values()).for_each(|branch| branch.visit(each));
    }

    /// Returns whether anything is left.
    fn prune(&mut self, oldest_kept: u64) -> bool {
        self.entries.retain(|entry| entry.last_use() >= oldest_kept);
        self.forks.retain_mut(|(_, branches)| {
            branches.retain(|_, branch| branch.prune(oldest_kept));
            !branches.is_empty()
        });
        !self.entries.is_empty() || !self.forks.is_empty()
    }
}

fn fingerprint(mut hasher: SipHasher13, read: &PodRead, pod: &Object) -> u128 {
    read.hash_answer(pod, &mut hasher);
    hasher.finish128().as_u128()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    impl MemoEntry for u64 {
        fn bytes(&self) -> usize {
            1000
        }

        fn last_use(&self) -> u64 {
            *self
        }
    }

    fn pod(name: u64, priority: i32) -> Object {
        let metadata = json!({"name": name.to_string()});
        Object::from_json(
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"priority": priority}}),
        )
        .unwrap()
    }

    fn found(memo: &mut Memo<u64>, pod: &Object) -> Option<u64> {
        memo.find(pod, |_| true).map(|(entries, index)| entries[index])
    }

    #[test]
    fn pods_share_an_entry_when_they_differ_only_in_what_was_not_read() {
        let mut memo = Memo::default();
        memo.insert(&pod(1, 5), &[PodRead::Priority], 7, usize::MAX);
        assert_eq!((found(&mut memo, &pod(2, 5)), found(&mut memo, &pod(1, 6))), (Some(7), None));
    }

    #[test]
    fn memory_is_bounded_and_the_newest_entries_stay() {
        let mut memo = Memo::default();
        (0..1000).for_each(|name| memo.insert(&pod(name, 0), &[PodRead::Name], name, 30_000));
        let kept: Vec<u64> = (0..1000).filter_map(|name| found(&mut memo, &pod(name, 0))).collect();
        assert!((14..=19).contains(&kept.len()), "{kept:?}"); // 30,000 bytes hold 19 entries of 1,512
        assert_eq!(kept, (1000 - kept.len() as u64..1000).collect::<Vec<_>>());
    }
}
