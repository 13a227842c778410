//! Label selectors that stand in objects' fields, held against nodes.

use super::{Column, Fuel, NodeSet, ObjectSet, Result, View, renumber};
use crate::Selector;
use crate::cluster::NODES;
use crate::field::Field;
use crate::reads::NodeRead;

/// Object `i` has selector `index[i]`, which picks the stretch of `rows` that stops at `ends[index[i]]`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selections {
    pub index: Vec<u32>,
    pub ends: Vec<u32>,
    pub rows: Vec<u32>,
}

impl View<'_> {
    pub fn selected_by(&mut self, nodes: &NodeSet, objects: &ObjectSet, pointer: &str) -> Result<Selections> {
        self.note(nodes, &NodeRead::Field(Field::parse("/metadata/labels")?));
        self.fuel.spend(Fuel::VISIT * objects.slots.len() + nodes.bytes())?;
        let (field, version) = (Field::parse(pointer)?, self.scene.cluster.node_labels_version());
        // Selectors that come by the thousand pick a node each, so just those are remembered.
        let (index, known, unknown) = self.field_with(objects.table, &objects.slots, &field, |_, ids, values| {
            let Column { values: used, index } = renumber(ids, values.len());
            let (mut known, mut unknown) = (vec![None; used.len()], Vec::new());
            for (at, value) in used.iter().map(|&id| &values[id as usize]).enumerate() {
                match (value.selected.get(), &value.text) {
                    (Some((since, row)), _) if since == version => known[at] = row,
                    (_, Some(text)) => unknown.push((at, text.clone())),
                    (_, None) => {}
                }
            }
            Ok((index, known, unknown))
        })?;

        // Each of the cluster's rows with its places in `nodes`, unless those are the same.
        let places = (!self.is_whole(nodes)).then(|| {
            let mut places: Vec<(u32, u32)> = nodes.rows.iter().copied().zip(0..).collect();
            places.sort_unstable();
            places
        });
        let mut found = Selections { index, ends: Vec::with_capacity(known.len()), rows: Vec::new() };
        let (mut unknown, mut learnt) = (unknown.into_iter().peekable(), Vec::new());
        for (at, known) in known.iter().enumerate() {
            let worked_out =
                unknown.next_if(|(next, _)| *next == at).map(|(_, text)| self.picked(&text)).transpose()?;
            learnt.extend(worked_out.iter().filter(|rows| rows.len() <= 1).map(|rows| (at, rows.first().copied())));
            let picked = worked_out.as_deref().unwrap_or(known.as_slice());
            match &places {
                None => found.rows.extend_from_slice(picked),
                Some(places) => self.add_places(picked, places, &mut found.rows)?,
            }
            found.ends.push(found.rows.len() as u32);
        }
        if !learnt.is_empty() {
            self.field_with(objects.table, &objects.slots, &field, |_, ids, values| {
                let used = renumber(ids, values.len()).values;
                learnt.into_iter().for_each(|(at, row)| values[used[at] as usize].selected.set(Some((version, row))));
                Ok(())
            })?;
        }
        Ok(found)
    }

    /// The cluster's rows that a selector picks, in ascending order. None, if the text is not a selector.
    fn picked(&mut self, text: &str) -> Result<Vec<u32>> {
        self.fuel.spend(Fuel::VISIT * text.len())?;
        let cluster = self.scene.cluster;
        let selector = Some(text).filter(|text| text.starts_with('{')).map(serde_json::from_str::<Selector>);
        let Some(Ok(selector)) = selector else { return Ok(Vec::new()) };
        let mut fewest: Option<Vec<_>> = None;
        for anchor in selector.anchors() {
            let (field, mut slots) = (Field::Label(super::bounded(&anchor.key)?), Vec::new());
            for value in &anchor.values {
                slots.extend(self.holders(NODES, &field, value)?);
            }
            fewest = Some(fewest.filter(|fewest| fewest.len() <= slots.len()).unwrap_or(slots));
        }
        let layout = cluster.layout();
        let slots = fewest.as_ref().unwrap_or(&layout.slots);
        self.fuel.spend(slots.len().saturating_mul(Fuel::VISIT + 8 * selector.weight()))?;
        let mut rows: Vec<u32> = slots.iter().map(|&slot| layout.rows[slot as usize]).collect();
        if fewest.is_none() || selector.requirements().len() > 1 {
            rows.retain(|&row| selector.matches(cluster.node(row).labels()));
        }
        rows.sort_unstable();
        rows.dedup();
        Ok(rows)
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
    use crate::{Access, Cluster, Key, Object, Scene, Trial, kind};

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
        let (mut rng, mut cluster) = (fastrand::Rng::with_seed(1), Cluster::default());
        let selectors: Vec<Value> = (0..10).map(|_| any_selector(&mut rng)).collect();
        for (name, selector) in selectors.iter().enumerate() {
            cluster.apply(object("Service", name, json!({}), json!({"nodes": selector})));
        }
        let (pod, access, trial) = (object("Pod", 0, json!({}), json!({})), Access::default(), Trial::default());
        for _ in 0..300 {
            let (name, zone) = (rng.usize(0..6), rng.bool().then(|| rng.u8(0..2).to_string()));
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
                let scene = Scene { cluster: &cluster, trial: &trial, pod: &pod, batch, capacity: None, now: 0 };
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
