//! The index of the label keys that residents' affinity terms test.
//!
//! Pods that agree on those labels are selected by the same terms, and can share answers. Keys are counted by the
//! namespace that a term selects in, so one namespace's terms do not stop another's pods from sharing.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::object::Object;
use crate::pod::AffinityKind;

/// With more labels than this, hashing all of a pod's labels is cheaper than looking up each.
const MAX_KEYS: usize = 16;
/// Stands for the namespace of terms that may select in any.
const ANY_NAMESPACE: &str = "*";

/// For each label key, the number of requirements that test it.
type Counts = BTreeMap<Arc<str>, usize>;

/// By [`AffinityKind`], and then by namespace.
#[derive(Default)]
pub struct TermKeys([HashMap<Box<str>, Counts>; 4]);

impl TermKeys {
    /// The label keys that terms of one kind test for pods of `namespace`, sorted. `None` if there are more than
    /// [`MAX_KEYS`].
    pub fn of(&self, kind: AffinityKind, namespace: &str) -> Option<Box<[Arc<str>]>> {
        let counts = [namespace, ANY_NAMESPACE].into_iter().filter_map(|name| self.0[kind as usize].get(name));
        let mut keys: Vec<_> = counts.flat_map(|counts| counts.keys().take(MAX_KEYS + 1)).cloned().collect();
        keys.sort_unstable();
        keys.dedup();
        (keys.len() <= MAX_KEYS).then(|| keys.into())
    }

    pub fn add(&mut self, pod: &Object) {
        for_each_key(pod, |kind, namespace, key| {
            let counts = self.0[kind as usize].entry(namespace.into()).or_default();
            *counts.entry(key.into()).or_default() += 1;
        });
    }

    pub fn remove(&mut self, pod: &Object) {
        for_each_key(pod, |kind, namespace, key| {
            let Some(counts) = self.0[kind as usize].get_mut(namespace) else { return };
            match counts.get_mut(key) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(counts.remove(key)),
            }
            if counts.is_empty() {
                self.0[kind as usize].remove(namespace);
            }
        });
    }
}

/// Passes the kind, namespace and label key of every requirement in a resident's terms to `each`.
fn for_each_key(pod: &Object, mut each: impl FnMut(AffinityKind, &str, &str)) {
    for (kind, term) in pod.pod().affinity_terms.iter().filter(|_| pod.resident_of().is_some()) {
        let mut each_in = |namespace: &str| term.label_keys().for_each(|key| each(*kind, namespace, key));
        match term.few_namespaces() {
            Some(names) => names.iter().for_each(|name| each_in(name)),
            None => each_in(ANY_NAMESPACE),
        }
    }
}
