//! An index from each victim to the preemptors that wait for it, so that a pod's watch event need not scan them all.

use std::sync::Arc;

use foldhash::HashMap;
use wasched_cluster::{Key, Object};

/// Each victim's preemptors, in the order in which they chose it. No list is empty.
#[derive(Default)]
pub struct Preemptors(HashMap<Key, Vec<Key>>);

impl Preemptors {
    pub fn of(&self, victim: &Key) -> Vec<Key> {
        self.0.get(victim).cloned().unwrap_or_default()
    }

    /// The victims that preemptors wait for, in no particular order.
    pub fn victims(&self) -> impl Iterator<Item = &Key> {
        self.0.keys()
    }

    pub fn insert(&mut self, preemptor: &Key, victims: &[Arc<Object>]) {
        for victim in victims {
            self.0.entry(victim.key().clone()).or_default().push(preemptor.clone());
        }
    }

    pub fn remove(&mut self, preemptor: &Key, victims: &[Arc<Object>]) {
        for victim in victims {
            let Some(preemptors) = self.0.get_mut(victim.key()) else { continue };
            preemptors.retain(|other| other != preemptor);
            if preemptors.is_empty() {
                self.0.remove(victim.key());
            }
        }
    }
}
