//! A cache that finds the entry of an earlier pod if a plugin could not tell that pod from the current one.
//!
//! A plugin is deterministic, so the answers to its first questions about a pod decide which it asks next. The memo is
//! the tree of those questions: finding an entry costs one hash for each question that the plugin would have asked.
//!
//! Pods therefore share an entry when they differ only in what the plugin did not read. For example, asking for
//! residents' affinity terms reads only those of the pod's labels that such terms select on in its namespace.

use foldhash::HashMap;
use siphasher::sip128::{Hasher128, SipHasher13};
use wasched_cluster::{Cluster, Object, PodRead};

/// A plugin's next question may also depend on the cluster, which forks the tree. A look-up tries every fork, so few
/// are kept.
const MAX_FORKS: usize = 4;
/// The most entries for the same pods. Such entries differ in the batch that they were asked about.
const MAX_VARIANTS: usize = 8;
/// What a branch takes up, roughly, besides its question.
const BRANCH_BYTES: usize = 512;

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
    /// An upper bound on the memory of the entries and branches.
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
    /// Finds an entry that `accept` allows and whose questions `pod` answers in the same way. Returns the entry's list
    /// and index, so that the caller can remove it.
    pub fn find(
        &mut self,
        pod: &Object,
        cluster: &Cluster,
        accept: impl Fn(&E) -> bool,
    ) -> Option<(&mut Vec<E>, usize)> {
        self.root.find(&|read| fingerprint(self.hasher, read, pod, cluster), &accept)
    }

    /// Keeps `entry` for the pods that answer `reads` as `pod` does, unless it alone is larger than `max_bytes`.
    pub fn insert(&mut self, pod: &Object, cluster: &Cluster, reads: &[PodRead], entry: E, max_bytes: usize) {
        if entry.bytes() > max_bytes {
            return;
        }
        if self.bytes + entry.bytes() > max_bytes {
            self.shrink_to(max_bytes / 4 * 3);
        }
        self.bytes += entry.bytes();
        let branch = reads.iter().fold(&mut self.root, |branch, read| {
            let fork = branch.forks.iter().position(|(known, _)| known == read).unwrap_or_else(|| {
                branch.forks.truncate(MAX_FORKS - 1);
                branch.forks.insert(0, (read.clone(), HashMap::default()));
                0
            });
            branch.forks[fork].1.entry(fingerprint(self.hasher, read, pod, cluster)).or_insert_with(|| {
                self.bytes += BRANCH_BYTES + read.bytes();
                Branch::default()
            })
        });
        if branch.entries.len() == MAX_VARIANTS {
            branch.entries.sort_unstable_by_key(|entry| std::cmp::Reverse(entry.last_use()));
            branch.entries.pop();
        }
        branch.entries.push(entry);
    }

    /// Drops the least recently used entries, until about `wanted_bytes` are left.
    fn shrink_to(&mut self, wanted_bytes: usize) {
        let mut entries = Vec::new();
        self.root.visit(&mut 0, &mut |entry, bytes| entries.push((entry.last_use(), bytes)));
        entries.sort_unstable_by(|left, right| right.cmp(left));
        let mut total = 0;
        let kept = entries.into_iter().take_while(|(_, bytes)| {
            total += bytes;
            total <= wanted_bytes
        });
        self.root.prune(kept.last().map_or(u64::MAX, |(last_use, _)| last_use));
        self.bytes = 0;
        self.root.visit(&mut 0, &mut |_, bytes| self.bytes += bytes);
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

    /// Calls `each` with every entry and its size. A branch's own size is added to `uncounted`, and counted with the
    /// next entry.
    fn visit(&self, uncounted: &mut usize, each: &mut impl FnMut(&E, usize)) {
        self.entries.iter().for_each(|entry| each(entry, entry.bytes() + std::mem::take(uncounted)));
        for (read, branches) in &self.forks {
            for branch in branches.values() {
                *uncounted += BRANCH_BYTES + read.bytes();
                branch.visit(uncounted, each);
            }
        }
    }

    /// Drops the entries that were last used before `oldest_kept`. Returns whether the branch still has any.
    fn prune(&mut self, oldest_kept: u64) -> bool {
        self.entries.retain(|entry| entry.last_use() >= oldest_kept);
        self.forks.retain_mut(|(_, branches)| {
            branches.retain(|_, branch| branch.prune(oldest_kept));
            branches.shrink_to_fit();
            !branches.is_empty()
        });
        !self.entries.is_empty() || !self.forks.is_empty()
    }
}

fn fingerprint(mut hasher: SipHasher13, read: &PodRead, pod: &Object, cluster: &Cluster) -> u128 {
    read.hash_answer(pod, cluster, &mut hasher);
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
        memo.find(pod, &Cluster::default(), |_| true).map(|(entries, index)| entries[index])
    }

    #[test]
    fn pods_share_an_entry_when_they_differ_only_in_what_was_not_read() {
        let mut memo = Memo::default();
        memo.insert(&pod(1, 5), &Cluster::default(), &[PodRead::Priority], 7, usize::MAX);
        assert_eq!((found(&mut memo, &pod(2, 5)), found(&mut memo, &pod(1, 6))), (Some(7), None));
    }

    #[test]
    fn memory_is_bounded_and_the_newest_entries_stay() {
        let mut memo = Memo::default();
        (0..1000).for_each(|name| memo.insert(&pod(name, 0), &Cluster::default(), &[PodRead::Name], name, 30_000));
        let kept: Vec<u64> = (0..1000).filter_map(|name| found(&mut memo, &pod(name, 0))).collect();
        assert!((14..=19).contains(&kept.len()), "{kept:?}"); // 30,000 bytes hold 19 entries of 1,576
        assert_eq!(kept, (1000 - kept.len() as u64..1000).collect::<Vec<_>>());
    }

    #[test]
    fn an_entry_is_as_large_as_the_questions_that_lead_to_it_alone() {
        let kept_of_a_hundred = |reads: &[PodRead]| {
            let mut memo = Memo::default();
            (0..100).for_each(|name| memo.insert(&pod(name, 0), &Cluster::default(), reads, name, 300_000));
            (0..100).filter_map(|name| found(&mut memo, &pod(name, 0))).count()
        };
        let mut reads = Vec::from_iter((0..100).map(|fallback| PodRead::RequestOr("cpu".into(), fallback)));
        reads.push(PodRead::Name);
        assert_eq!(kept_of_a_hundred(&reads), 100);
        reads.reverse();
        assert!((3..=6).contains(&kept_of_a_hundred(&reads)));
    }
}
