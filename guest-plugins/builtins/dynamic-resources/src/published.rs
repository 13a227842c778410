//! Builds the value that other policies read: for each node, a JSON array of the devices that the pod would have there.

use serde::Deserialize;
use serde_json::{Value, json};
use wasched_sdk::Column;

use crate::allocator::{NodeResult, Outcome};
use crate::needs::Needs;

/// For each row, the devices that the pod would have there.
pub struct Published {
    /// The index that stands for the claim which is yet to be created for extended resources.
    next_index: usize,
    /// The devices of the claims that are allocated already.
    allocated: Vec<Value>,
    /// Each row's JSON. It is empty where nothing more is allocated.
    by_row: Vec<String>,
}

impl Published {
    pub fn new(needs: &Needs, rows: usize) -> Self {
        #[derive(Deserialize)]
        struct Held {
            request: String,
            driver: String,
            pool: String,
            device: String,
        }
        let mut allocated = Vec::new();
        for (index, claim) in needs.claims.iter().enumerate() {
            let allocation: Value =
                claim.allocation.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
            for held in Vec::<Held>::deserialize(&allocation["devices"]["results"]).unwrap_or_default() {
                allocated.push(entry(index, [&held.request, &held.driver, &held.pool, &held.device]));
            }
        }
        Self { next_index: needs.claims.len(), allocated, by_row: vec![String::new(); rows] }
    }

    pub fn add(&mut self, visit: &NodeResult) {
        let Outcome::Fits(picks) = visit.outcome else { return };
        let entries = picks.iter().map(|pick| {
            let device = pick.candidate.device;
            let claim = visit.group.demand.claims[pick.claim].index.unwrap_or(self.next_index);
            entry(claim, [&pick.alternative.name, device.slice.driver(), device.slice.pool(), device.name()])
        });
        self.by_row[visit.row] = Value::from_iter(self.allocated.iter().cloned().chain(entries)).to_string();
    }

    pub fn finish(self, is_rejected: impl Iterator<Item = bool>) -> Column<Option<String>> {
        let mut values = vec![None, Some(Value::from(self.allocated).to_string())];
        let mut index = Vec::new();
        for (text, is_rejected) in self.by_row.into_iter().zip(is_rejected) {
            index.push(match is_rejected {
                true => 0,
                false if text.is_empty() => 1,
                false => {
                    values.push(Some(text));
                    values.len() as u32 - 1
                }
            });
        }
        Column::new(values, index)
    }
}

fn entry(claim: usize, [request, driver, pool, device]: [&str; 4]) -> Value {
    json!({"claim": claim, "request": request, "driver": driver, "pool": pool, "device": device})
}
