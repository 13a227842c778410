//! Matches label selectors that are stored in objects' fields against nodes.

use std::sync::Arc;

use super::nodes::NodeSet;
use super::objects::{INDEX_LOOKUP, ObjectSet};
use super::{Column, Result, View, bounded, renumber};
use crate::Selector;
use crate::field::Field;
use crate::field_columns::{Interned, Selected};
use crate::fuel::Fuel;
use crate::node_read::NodeRead;
use crate::table::NODES;

/// Object `i` has selector `index[i]`, which selects the range of `rows` that ends at `ends[index[i]]`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selections {
    pub index: Vec<u32>,
    pub ends: Vec<u32>,
    pub rows: Vec<u32>,
}

/// What the cache knows about one distinct selector.
enum Lookup {
    Absent,
    Cached(Selected),
    Unknown(Arc<str>),
}

impl Lookup {
    fn of(value: &Interned, labels_version: u64) -> Self {
        match (value.selected.get(), &value.text) {
            (Some(selected), _) if selected.labels_version == labels_version => Self::Cached(selected),
            (_, Some(text)) => Self::Unknown(text.clone()),
            (_, None) => Self::Absent,
        }
    }
}

impl View<'_> {
    pub fn selected_by(&mut self, nodes: &NodeSet, objects: &ObjectSet, pointer: &str) -> Result<Selections> {
        self.note(nodes, &NodeRead::Field(Field::parse("/metadata/labels")?));
        self.fuel.spend(nodes.bytes())?;
        let cluster = self.scene.cluster;
        let field = Field::parse(pointer)?;
        let labels_version = cluster.node_labels_version();
        let (index, lookups) = self.field_with(objects.table, &objects.slots, &field, |_, ids, values| {
            let Column { values: used, index } = renumber(ids, values.len());
            Ok((index, Vec::from_iter(used.iter().map(|&id| Lookup::of(&values[id as usize], labels_version)))))
        })?;

        // Pairs of a node's position among all nodes and its index in `nodes`. `None` if the two are always equal.
        let places = (!self.is_whole(nodes)).then(|| {
            let positions = nodes.rows.iter().map(|&row| cluster.positions()[row as usize]);
            let mut places: Vec<(u32, u32)> = positions.zip(0..).collect();
            places.sort_unstable();
            places
        });
        let mut found = Selections { index, ends: Vec::with_capacity(lookups.len()), rows: Vec::new() };
        let mut to_cache = Vec::new();
        for (number, lookup) in lookups.iter().enumerate() {
            let computed;
            let picked = match lookup {
                Lookup::Absent => &[],
                Lookup::Cached(selected) => {
                    self.fuel.spend(selected.price)?;
                    selected.position.as_slice()
                }
                Lookup::Unknown(text) => {
                    let fuel_before = self.fuel.0;
                    computed = self.picked(text)?;
                    // When there are thousands of selectors, each usually selects one node, so only such results are
                    // cached.
                    if computed.len() <= 1
                        && let Ok(price) = u32::try_from(fuel_before - self.fuel.0)
                    {
                        let position = computed.first().copied();
                        to_cache.push((number, Selected { labels_version, position, price }));
                    }
                    &computed
                }
            };
            match &places {
                None => found.rows.extend_from_slice(picked),
                Some(places) => self.add_places(picked, places, &mut found.rows)?,
            }
            found.ends.push(found.rows.len() as u32);
        }
        self.cache_results(objects, &field, to_cache);
        Ok(found)
    }

    /// Caches the results of distinct selectors, which are given by their numbers. Updating the cache costs no fuel.
    fn cache_results(&mut self, objects: &ObjectSet, field: &Field, to_cache: Vec<(usize, Selected)>) {
        if to_cache.is_empty() {
            return;
        }
        let fuel = std::mem::replace(&mut self.fuel, Fuel(u64::MAX));
        let _ = self.field_with(objects.table, &objects.slots, field, |_, ids, values| {
            let used = renumber(ids, values.len()).values;
            for (number, selected) in to_cache {
                values[used[number] as usize].selected.set(Some(selected));
            }
            Ok(())
        });
        self.fuel = fuel;
    }

    /// The positions of the nodes that a selector selects, in ascending order. Empty if the text is not a selector.
    fn picked(&mut self, text: &str) -> Result<Vec<u32>> {
        self.fuel.spend(8 * text.len())?;
        let cluster = self.scene.cluster;
        let selector = Some(text).filter(|text| text.starts_with('{')).map(serde_json::from_str::<Selector>);
        let Some(Ok(selector)) = selector else { return Ok(Vec::new()) };
        let mut fewest: Option<Vec<_>> = None;
        for required in selector.in_requirements() {
            let field = Field::Label(bounded(&required.key)?);
            let mut rows = Vec::new();
            for value in &required.values {
                let holders = self.holders(NODES, &field, value);
                self.fuel.spend(INDEX_LOOKUP + 8 * holders.len())?;
                rows.extend(holders);
            }
            fewest = Some(fewest.filter(|fewest| fewest.len() <= rows.len()).unwrap_or(rows));
        }
        let needs_matching = fewest.is_none() || selector.requirements().len() > 1;
        let rows = fewest.as_deref().unwrap_or(cluster.rows());
        self.fuel.spend(rows.len().saturating_mul(Fuel::VISIT + 8 * selector.weight()))?;
        let picked = rows.iter().filter(|&&row| !needs_matching || selector.matches(cluster.node(row).labels()));
        let mut positions: Vec<u32> = picked.map(|&row| cluster.positions()[row as usize]).collect();
        positions.sort_unstable();
        positions.dedup();
        Ok(positions)
    }

    fn add_places(&mut self, picked: &[u32], places: &[(u32, u32)], rows: &mut Vec<u32>) -> Result<()> {
        let start = rows.len();
        for &row in picked {
            let from = &places[places.partition_point(|&(other, _)| other < row)..];
            for &(_, place) in from.iter().take_while(|&&(other, _)| other == row) {
                self.fuel.spend(Fuel::VISIT)?;
                rows.push(place);
            }
        }
        rows[start..].sort_unstable();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{Access, Cluster, Key, Object, Scene, kind};

    fn object(kind: &str, name: usize, labels: Value, spec: Value) -> Object {
        let metadata = json!({"name": format!("n{name}"), "labels": labels});
        Object::from_json(json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec})).unwrap()
    }

    fn any_selector(rng: &mut fastrand::Rng) -> Value {
        let requirement = |rng: &mut fastrand::Rng| {
            let operator = rng.choice(["In", "In", "In", "NotIn", "Exists", "DoesNotExist", "Gt"]);
            let values: Vec<_> = (0..rng.usize(1..3)).map(|_| rng.u8(0..6).to_string()).collect();
            json!({"key": rng.choice(["host", "zone"]), "operator": operator, "values": values})
        };
        match rng.u8(0..8) {
            0 => Value::Null,
            1 | 2 => json!({"matchLabels": {"host": rng.u8(0..6).to_string()}}),
            _ => json!({"matchExpressions": (0..rng.usize(0..3)).map(|_| requirement(rng)).collect::<Vec<_>>()}),
        }
    }

    #[test]
    fn selections_follow_nodes_that_come_go_and_are_relabelled() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut cluster = Cluster::default();
        let selectors: Vec<Value> = (0..10).map(|_| any_selector(&mut rng)).collect();
        for (name, selector) in selectors.iter().enumerate() {
            cluster.apply(object("Service", name, json!({}), json!({"nodes": selector})));
        }
        let pod = object("Pod", 0, json!({}), json!({}));
        let access = Access::default();
        for _ in 0..300 {
            let name = rng.usize(0..6);
            let zone = rng.bool().then(|| rng.u8(0..2).to_string());
            match rng.u8(0..4) {
                0 => drop(cluster.remove(kind::NODE, &Key::new("", &format!("n{name}")))),
                1 => {}
                _ => {
                    let labels = json!({"host": rng.u8(0..6).to_string(), "zone": zone});
                    cluster.apply(object(kind::NODE, name, labels, json!({})));
                }
            }
            let some = cluster.rows().iter().filter_map(|_| rng.choice(cluster.rows().iter().copied())).collect();
            for batch in [cluster.rows(), &some] {
                let scene = Scene::new(&cluster, &pod, batch, 0);
                let mut view = View::new(scene, &access);
                *view.fuel() = u64::MAX;
                let services = view.list("Service", None, Vec::new()).unwrap();
                let found = view.selected_by(&view.batch(), &services, "/spec/nodes").unwrap();
                for (selector, at) in selectors.iter().zip(found.index.iter().map(|&at| at as usize)) {
                    let selector = serde_json::from_value::<Selector>(selector.clone()).ok();
                    let picks = |row| selector.as_ref().is_some_and(|one| one.matches(cluster.node(row).labels()));
                    let expected: Vec<u32> = (0..batch.len() as u32).filter(|&at| picks(batch[at as usize])).collect();
                    let start = at.checked_sub(1).map_or(0, |before| found.ends[before]);
                    assert_eq!(found.rows[start as usize..found.ends[at] as usize], expected);
                }
            }
        }
    }
}
