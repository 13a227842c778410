//! Reads of objects other than nodes.

use std::sync::Arc;

use super::{Column, Members, Result, View, bounded, pick};
use crate::field::Field;
use crate::field_columns::Interned;
use crate::fuel::Fuel;
use crate::object::Time;
use crate::reads::ObjectRead;
use crate::table::{CLAIMS, NODES, PODS, TableId, Tag};
use crate::{Key, Object, Requirement, Row, Selector, Slot};

/// The slot of a row whose object does not exist.
const MISSING: Slot = Slot::MAX;

/// A read of more objects than this is recorded as a read of their whole kind.
const TRACKED_BY_NAME: usize = 32;

/// The price of looking up a value in the index of a field.
pub(super) const INDEX_LOOKUP: usize = 4 * Fuel::VISIT;

/// A list of objects of one kind that a guest holds a handle to.
///
/// The read that made the set is touched by any change to a member, so reads of the members' fields need not be
/// recorded.
#[derive(Clone, Debug)]
pub struct ObjectSet {
    pub(super) table: TableId,
    pub(super) slots: Vec<Slot>,
    pub(super) parents: Vec<u32>,
}

impl ObjectSet {
    fn in_order(table: TableId, slots: Vec<Slot>) -> Self {
        Self { table, parents: (0..slots.len() as u32).collect(), slots }
    }

    pub fn count(&self) -> u32 {
        self.slots.len() as u32
    }

    /// The number of rows whose object does not exist.
    pub fn missing(&self) -> usize {
        self.slots.iter().filter(|&&slot| slot == MISSING).count()
    }

    /// The memory that the set takes up.
    pub fn bytes(&self) -> usize {
        8 * self.slots.len()
    }
}

impl<'a> View<'a> {
    pub fn get(&mut self, kind: &str, keys: Vec<Key>) -> Result<ObjectSet> {
        let table = self.granted(kind)?;
        self.fuel.spend(4 * Fuel::VISIT * keys.len())?;
        let slots = keys.iter().map(|key| self.visible_slot(table, key)).collect();
        self.note_named(kind, keys.len(), keys.into_iter());
        Ok(ObjectSet::in_order(table, slots))
    }

    pub fn list(&mut self, kind: &str, namespace: Option<&str>, selector: Vec<Requirement>) -> Result<ObjectSet> {
        let table = self.granted(kind)?;
        let selector = Selector::new(selector)?;
        let namespace = namespace.or(self.access.namespace.as_deref()).map(bounded).transpose()?;
        let mut slots = Vec::new();
        if namespace.as_ref().is_none_or(|namespace| self.access.sees_namespace(namespace)) {
            let cost = Fuel::VISIT + 8 * selector.weight();
            for (slot, object) in self.scene.cluster.table(table).iter(namespace.as_deref()) {
                self.fuel.spend(cost)?;
                if selector.matches(object.labels()) {
                    slots.push(slot);
                }
            }
        }
        self.reads.note_objects(ObjectRead::Listed(kind.into(), namespace.as_deref().map(String::from), selector));
        Ok(ObjectSet::in_order(table, slots))
    }

    pub fn find(&mut self, kind: &str, pointer: &str, value: String) -> Result<ObjectSet> {
        let table = self.granted(kind)?;
        let field = Field::parse(pointer)?;
        let holders = self.with_holders(table, &field, &value, |all| self.visible_part(table, all).to_vec());
        self.reads.note_objects(ObjectRead::Found(kind.into(), field, value));
        let visible = ObjectSet::in_order(table, holders);
        self.fuel.spend(INDEX_LOOKUP + visible.bytes())?;
        Ok(visible)
    }

    /// No read is recorded, because the answer of `propose` is never reused, and a change to a member wakes its gang
    /// anyway.
    pub fn pending_members(&mut self) -> Result<ObjectSet> {
        let pending = ObjectSet::in_order(PODS, self.members_to_place()?.pending.to_vec());
        self.fuel.spend(pending.bytes())?;
        Ok(pending)
    }

    pub fn members_to_place(&self) -> Result<Members<'a>> {
        Ok(self.scene.members.ok_or_else(|| "it asked about a group's members outside `propose`".to_owned())?)
    }

    pub fn exists(&mut self, objects: &ObjectSet) -> Result<Vec<bool>> {
        self.fuel.spend(objects.bytes())?;
        Ok(objects.slots.iter().map(|&slot| slot != MISSING).collect())
    }

    pub fn select_objects(&mut self, objects: &ObjectSet, rows: Vec<u32>) -> Result<ObjectSet> {
        self.fuel.spend(8 * rows.len())?;
        Ok(ObjectSet { table: objects.table, slots: pick(&objects.slots, &rows)?, parents: rows })
    }

    pub fn parents(&mut self, objects: &ObjectSet) -> Result<Vec<u32>> {
        self.fuel.spend(objects.bytes())?;
        Ok(objects.parents.clone())
    }

    pub fn text(&mut self, objects: &ObjectSet, pointer: &str) -> Result<Column<Option<String>>> {
        self.field_with(objects.table, &objects.slots, &Field::parse(pointer)?, Self::text_column)
    }

    pub fn field_json(&mut self, objects: &ObjectSet, pointer: &str) -> Result<Column<Option<String>>> {
        self.field_with(objects.table, &objects.slots, &Field::parse(pointer)?.quoted(), Self::text_column)
    }

    pub fn quantity(&mut self, objects: &ObjectSet, pointer: &str) -> Result<Vec<Option<i64>>> {
        self.field_with(objects.table, &objects.slots, &Field::parse(pointer)?, Self::quantities)
    }

    pub fn timestamp(&mut self, objects: &ObjectSet, pointer: &str) -> Result<Vec<Option<i64>>> {
        self.field_with(objects.table, &objects.slots, &Field::parse(pointer)?, |view, ids, values| {
            view.convert(&ids, values, |value| {
                *value.timestamp.get_or_init(|| Some(Time::parse(value.text.as_ref()?)?.0))
            })
        })
    }

    pub fn node_position(&mut self, objects: &ObjectSet, pointer: &str) -> Result<Vec<Option<u32>>> {
        self.reads.saw_all = true;
        let cluster = self.scene.cluster;
        let positions = cluster.positions();
        self.field_with(objects.table, &objects.slots, &Field::parse(pointer)?, |view, ids, values| {
            view.convert(&ids, values, |name| Some(positions[named_by(name, cluster, NODES)? as usize]))
        })
    }

    pub fn request(&mut self, objects: &ObjectSet, resource: &str) -> Result<Vec<i64>> {
        self.field_with(objects.table, &objects.slots, &Field::Request(bounded(resource)?), |view, ids, values| {
            view.convert(&ids, values, |value| value.as_quantity().unwrap_or(0))
        })
    }

    pub fn follow(&mut self, objects: &ObjectSet, pointer: &str, kind: &str) -> Result<ObjectSet> {
        let table = self.granted(kind)?;
        let cluster = self.scene.cluster;
        self.field_with(objects.table, &objects.slots, &Field::parse(pointer)?, |view, ids, values| {
            let names = ids.iter().map(|&id| values[id as usize].text.as_ref());
            // A name refers to an object in the same namespace or, failing that, to a cluster-scoped one.
            let keys = view.members(objects).zip(names).map(|(object, name)| {
                let namespaces = [object?.key().namespace.clone(), Arc::default()];
                Some(namespaces.map(|namespace| Some(Key { namespace, name: name?.clone() })))
            });
            view.note_named(kind, 2 * ids.len(), keys.clone().flatten().flatten().flatten());
            let slots = if cluster.table(table).is_namespaced() || view.access.namespace.is_some() {
                view.fuel.spend(4 * Fuel::VISIT * ids.len())?;
                let found = |keys: [Option<Key>; 2]| {
                    keys.iter().flatten().map(|key| view.visible_slot(table, key)).find(|&slot| slot != MISSING)
                };
                keys.map(|keys| keys.and_then(found).unwrap_or(MISSING)).collect()
            } else {
                view.convert(&ids, values, |name| named_by(name, cluster, table).unwrap_or(MISSING))?
            };
            Ok(ObjectSet::in_order(table, slots))
        })
    }

    pub fn users(&mut self, claims: &ObjectSet) -> Result<ObjectSet> {
        if claims.table != CLAIMS {
            return Err("`users` applies to PersistentVolumeClaims alone".to_owned().into());
        }
        let pods = self.scene.cluster.table(PODS);
        let mut found = ObjectSet { table: PODS, slots: Vec::new(), parents: Vec::new() };
        self.fuel.spend(4 * Fuel::VISIT * claims.slots.len())?;
        let added = self.added_in_trials();
        for (row, claim) in (0..).zip(self.members(claims)).filter_map(|(row, claim)| Some((row, claim?))) {
            let tracked = (claims.slots.len() <= TRACKED_BY_NAME).then(|| claim.key().clone());
            self.reads.note_objects(ObjectRead::Users(tracked));
            let uses = |pod: &Arc<Object>| {
                pod.namespace() == claim.namespace() && pod.pod().claims.iter().any(|own| *own.name == *claim.name())
            };
            let candidates = self.placed(pods.tagged(&Tag::Claim(claim.namespace(), claim.name())).collect(), &added);
            self.fuel.spend(4 * Fuel::VISIT * candidates.len())?;
            let mut users: Vec<Slot> =
                candidates.into_iter().map(|(_, slot)| slot).filter(|&slot| pods.at(slot).is_some_and(uses)).collect();
            pods.sort(&mut users);
            found.parents.extend(users.iter().map(|_| row));
            found.slots.extend(users);
        }
        Ok(found)
    }

    /// The row and slot of each candidate that is a resident and that no preemption trial has removed, followed by all
    /// of `added`.
    pub(super) fn placed(&self, candidates: Vec<Slot>, added: &[(Row, Slot)]) -> Vec<(Row, Slot)> {
        let cluster = self.scene.cluster;
        let located = candidates.into_iter().filter_map(|slot| Some((cluster.residents.row_of_pod(slot)?, slot)));
        let stays = |(row, slot): &(Row, Slot)| cluster.trial_residents_on(*row).is_none_or(|pods| pods.contains(slot));
        located.filter(stays).chain(added.iter().copied()).collect()
    }

    /// The pods that preemption trials have put on nodes, each with its row. The indexes do not include them.
    pub(super) fn added_in_trials(&self) -> Vec<(Row, Slot)> {
        let cluster = self.scene.cluster;
        let tried = cluster.trial_residents.iter().flat_map(|(row, pods)| pods.iter().map(|&slot| (*row, slot)));
        tried.filter(|&(row, slot)| cluster.residents.row_of_pod(slot) != Some(row)).collect()
    }

    /// The part of `slots` that the policy may see. `slots` must be sorted by key.
    pub(super) fn visible_part<'s>(&self, table: TableId, slots: &'s [Slot]) -> &'s [Slot] {
        let Some(own) = self.access.namespace.as_deref() else { return slots };
        let namespace = |slot: &Slot| self.scene.cluster.table(table).at(*slot).map(|object| object.namespace());
        let start = slots.partition_point(|slot| namespace(slot) < Some(own));
        let end = slots.partition_point(|slot| namespace(slot) <= Some(own));
        &slots[start..end]
    }

    fn members<'s>(
        &self,
        objects: &'s ObjectSet,
    ) -> impl Iterator<Item = Option<&'a Arc<Object>>> + Clone + use<'a, 's> {
        let table = self.scene.cluster.table(objects.table);
        objects.slots.iter().map(move |&slot| table.at(slot))
    }

    fn granted(&self, kind: &str) -> Result<TableId> {
        self.access.check_kind(kind)?;
        Ok(self.scene.cluster.table_id(kind))
    }

    fn visible_slot(&self, table: TableId, key: &Key) -> Slot {
        let slot = self.scene.cluster.table(table).slot_of(key);
        slot.filter(|_| self.access.sees_namespace(&key.namespace)).unwrap_or(MISSING)
    }

    fn note_named(&mut self, kind: &str, at_most: usize, keys: impl Iterator<Item = Key>) {
        if at_most > TRACKED_BY_NAME {
            return self.reads.note_objects(ObjectRead::Any(kind.into()));
        }
        // A name that is longer than any object's can never come to exist.
        for key in keys.filter(|key| key.namespace.len() + key.name.len() <= super::MAX_KEY_BYTES) {
            self.reads.note_objects(ObjectRead::Named(kind.into(), key));
        }
    }
}

/// The slot of the cluster-scoped object whose name is this value.
fn named_by(name: &Interned, cluster: &crate::Cluster, id: TableId) -> Option<Slot> {
    let table = cluster.table(id);
    match name.named.get() {
        Some((known, membership, slot)) if (known, membership) == (id, table.membership()) => slot,
        _ => {
            let slot = name.text.clone().and_then(|name| table.slot_of(&Key { namespace: Arc::default(), name }));
            name.named.set(Some((id, table.membership(), slot)));
            slot
        }
    }
}
