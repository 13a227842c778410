//! The table of the objects of one kind. Each object keeps its slot until it is removed, and an inverted index finds
//! objects by their tags.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};

use crate::term_keys::TermKeys;
use crate::{AffinityKind, Key, Object};

/// An object's index in its kind's table. Slots are reused, and plugins never see them.
pub type Slot = u32;

/// A node's slot in the table of nodes. It does not change while the node exists.
pub type Row = Slot;

/// The index of a kind's table.
pub type TableId = usize;

pub const NODES: TableId = 0;
pub const PODS: TableId = 1;
pub const CLAIMS: TableId = 2;

/// A key of the inverted index, by which objects are found without scanning the table.
#[derive(Hash)]
pub enum Tag<'a> {
    Namespace(&'a str),
    Label(&'a str, &'a str),
    Annotation(&'a str),
    Requests(&'a str),
    Claim(&'a str, &'a str),
    /// The driver and name of a slice's pool, or of one in which a claim holds a device.
    Pool(&'a str, &'a str),
    /// The driver, pool and name of a device that a claim holds.
    Device(&'a str, &'a str, &'a str),
    /// The node that a slice names.
    SliceOn(&'a str),
    /// The pod has an affinity term that selects only pods with this label. `None` stands for a term that requires no
    /// particular label.
    Term(AffinityKind, Option<(&'a str, &'a str)>),
}

#[derive(Default)]
pub struct Table {
    slots: Vec<Option<Arc<Object>>>,
    /// For each slot, the length of the object's text, so that a read can be priced without visiting the object.
    sizes: Vec<u32>,
    /// The slot that was freed last is used first, so undoing writes in reverse gives objects their old slots.
    free: Vec<Slot>,
    by_key: HashMap<Key, Slot>,
    ordered: BTreeMap<Key, Slot>,
    /// The slots that have each tag, by the tag's hash. A collision only adds candidates, and callers check every
    /// candidate.
    postings: HashMap<u64, HashSet<Slot>>,
    hasher: RandomState,
    term_keys: TermKeys,
    /// Counts insertions and removals. While it is unchanged, every key keeps its slot.
    membership: u64,
}

impl Table {
    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    /// One more than the greatest slot ever used.
    pub fn capacity(&self) -> usize {
        self.slots.len()
    }

    pub fn membership(&self) -> u64 {
        self.membership
    }

    pub fn slot_of(&self, key: &Key) -> Option<Slot> {
        self.by_key.get(key).copied()
    }

    pub fn at(&self, slot: Slot) -> Option<&Arc<Object>> {
        self.slots.get(slot as usize)?.as_ref()
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.at(self.slot_of(key)?)
    }

    /// The objects of one namespace or of all, sorted by key.
    pub fn iter<'a>(&'a self, namespace: Option<&'a str>) -> impl Iterator<Item = (Slot, &'a Arc<Object>)> {
        let from = self.ordered.range(Key::new(namespace.unwrap_or(""), "")..);
        let within = from.take_while(move |(key, _)| namespace.is_none_or(|namespace| *key.namespace == *namespace));
        within.filter_map(|(_, &slot)| Some((slot, self.at(slot)?)))
    }

    pub fn slots_by_key(&self) -> impl Iterator<Item = Slot> {
        self.ordered.values().copied()
    }

    /// The length of the text of the objects in `slots`. A slot without an object counts for nothing.
    pub fn size_of(&self, slots: &[Slot]) -> usize {
        slots.iter().map(|&slot| self.sizes.get(slot as usize).map_or(0, |&size| size as usize)).sum()
    }

    /// Whether the objects of this kind live in namespaces.
    pub fn is_namespaced(&self) -> bool {
        self.ordered.last_key_value().is_some_and(|(key, _)| !key.namespace.is_empty())
    }

    /// Every object that has the tag, and perhaps others, in no particular order.
    pub fn tagged(&self, tag: &Tag) -> impl ExactSizeIterator<Item = Slot> + use<'_> {
        self.postings.get(&self.hasher.hash_one(tag)).map(HashSet::iter).unwrap_or_default().copied()
    }

    pub fn term_keys(&self) -> &TermKeys {
        &self.term_keys
    }

    /// Sorts occupied slots by the keys of their objects.
    pub fn sort(&self, slots: &mut [Slot]) {
        slots.sort_unstable_by_key(|&slot| self.at(slot).map(|object| object.key()));
    }

    /// Adds an occupied slot to a list that is sorted by key.
    pub fn insert_sorted(&self, list: &mut Vec<Slot>, slot: Slot) {
        let key = |slot| self.at(slot).map(|object| object.key());
        list.insert(list.partition_point(|&other| key(other) < key(slot)), slot);
    }

    /// Stores an object in the slot that its key already has, or else in a free one.
    pub fn put(&mut self, object: Arc<Object>) -> Slot {
        let slot = self.slot_of(object.key()).unwrap_or_else(|| {
            let slot = self.free.pop().unwrap_or_else(|| {
                self.slots.push(None);
                self.sizes.push(0);
                self.slots.len() as Slot - 1
            });
            self.by_key.insert(object.key().clone(), slot);
            self.ordered.insert(object.key().clone(), slot);
            self.membership += 1;
            slot
        });
        if !self.at(slot).is_some_and(|old| has_same_tags(old, &object)) {
            self.vacate(slot);
            tags(&object, |tag| {
                self.postings.entry(self.hasher.hash_one(&tag)).or_default().insert(slot);
            });
            self.term_keys.add(&object);
        }
        self.sizes[slot as usize] = object.size() as u32;
        self.slots[slot as usize] = Some(object);
        slot
    }

    /// Replaces an object with an equal one. `Committed::revert` compares pointers, and so can tell that the object has
    /// been written since.
    pub fn swap_equal(&mut self, slot: Slot, object: Arc<Object>) {
        self.slots[slot as usize] = Some(object);
    }

    pub fn remove(&mut self, key: &Key) -> Option<Slot> {
        let slot = self.by_key.remove(key)?;
        self.ordered.remove(key);
        self.vacate(slot);
        self.free.push(slot);
        self.membership += 1;
        Some(slot)
    }

    fn vacate(&mut self, slot: Slot) {
        let Some(object) = self.slots[slot as usize].take() else { return };
        self.sizes[slot as usize] = 0;
        tags(&object, |tag| {
            let hash = self.hasher.hash_one(&tag);
            if self.postings.get_mut(&hash).is_some_and(|slots| slots.remove(&slot) && slots.is_empty()) {
                self.postings.remove(&hash);
            }
        });
        self.term_keys.remove(&object);
    }
}

/// Takes `slot` out of `list`, and returns whether that left it empty.
pub fn remove_slot(list: &mut Vec<Slot>, slot: Slot) -> bool {
    list.retain(|&other| other != slot);
    list.is_empty()
}

/// Whether both versions have the same tags. They do after most updates of a pod's status, which then leave the index
/// alone.
fn has_same_tags(old: &Object, new: &Object) -> bool {
    old.resident_of().is_some() == new.resident_of().is_some()
        && old.labels() == new.labels()
        && old.annotations() == new.annotations()
        && old.pod().requests == new.pod().requests
        && old.pod().claims == new.pod().claims
        && old.pod().affinity_terms == new.pod().affinity_terms
        && old.resource_claim().allocation == new.resource_claim().allocation
        && old.pool().is_none()
}

/// Passes each of the object's tags to `each`. Residents are tagged with everything that a query or an affinity term
/// can ask for, and slices and claims with their pools.
fn tags<'a>(object: &'a Object, mut each: impl FnMut(Tag<'a>)) {
    if let Some(pool) = object.pool() {
        each(Tag::Pool(&pool.driver, &pool.name));
        if let Some(node) = object.node_name() {
            each(Tag::SliceOn(node));
        }
    }
    for device in object.resource_claim().devices() {
        each(Tag::Pool(&device.driver, &device.pool));
        each(Tag::Device(&device.driver, &device.pool, &device.device));
    }
    if object.resident_of().is_none() {
        return;
    }
    let pod = object.pod();
    each(Tag::Namespace(object.namespace()));
    object.labels().iter().for_each(|(key, value)| each(Tag::Label(key, value)));
    object.annotations().iter().for_each(|(key, _)| each(Tag::Annotation(key)));
    pod.requests.iter().for_each(|(resource, _)| each(Tag::Requests(resource)));
    pod.claims.iter().for_each(|claim| each(Tag::Claim(object.namespace(), &claim.name)));
    for (kind, term) in &pod.affinity_terms {
        match term.label_selector.as_ref().map(|selector| selector.in_requirements().next()) {
            Some(Some(required)) => {
                required.values.iter().for_each(|value| each(Tag::Term(*kind, Some((&required.key, value)))))
            }
            Some(None) => each(Tag::Term(*kind, None)),
            None => {}
        }
    }
}
