//! Shares a few slots fairly.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

/// Each party holds or queues for one slot at a time, so parties take turns however much each of them asks.
pub struct Lane {
    slots: Arc<Semaphore>,
    parties: Mutex<HashMap<String, Weak<Mutex<()>>>>,
}

/// A slot, which is given up when this is dropped.
pub struct Turn {
    _slot: OwnedSemaphorePermit,
    _party: OwnedMutexGuard<()>,
}

impl Lane {
    pub fn new(slots: usize) -> Self {
        Self { slots: Arc::new(Semaphore::new(slots)), parties: Mutex::default() }
    }

    pub async fn enter(&self, party: &str) -> Turn {
        let mut parties = self.parties.lock().await;
        parties.retain(|_, queue| queue.strong_count() > 0);
        let queue = parties.get(party).and_then(Weak::upgrade).unwrap_or_default();
        parties.insert(party.to_owned(), Arc::downgrade(&queue));
        drop(parties);
        let party = queue.lock_owned().await;
        Turn { _slot: self.slots.clone().acquire_owned().await.expect("the semaphore is never closed"), _party: party }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_party_that_asks_much_delays_another_by_one_turn() {
        let (lane, order) = (Lane::new(1), Mutex::new(String::new()));
        let work = async |party: &str| {
            let _turn = lane.enter(party).await;
            order.lock().await.push_str(party);
            tokio::task::yield_now().await;
        };
        futures::future::join_all(["a", "a", "a", "a", "b", "c", "b"].map(work)).await;
        assert_eq!(*order.lock().await, "abcabaa");
    }
}
